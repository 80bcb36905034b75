"""Git's smart HTTP protocol, at `/git/<employee>-<app>.git`.

Git shows the body of an HTTP error only for its first request, the GET, and only if it is plain text.
For a POST it shows just the status, so there a refusal travels inside a 200, in Git's own protocol.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol
from urllib.parse import parse_qs

from desired_state.names import AppName
from gateway.core.actor import Actor
from gateway.core.errors import Refusal, as_refusal
from gateway.forges.contract import Forge, Update
from gateway.forges.wire import FLUSH, PacketReader, explain, packet
from gateway.git import sending
from gateway.git.credentials import USERNAME, Grant, PushCredentials
from gateway.git.exchange import ClientGone, Exchange, Message, Receive, Send
from gateway.git.push_request import PushRequest, advertisement
from gateway.git.receiving import Receiver
from gateway.git.settings import GitSettings

PUSH = "git-receive-pack"
FETCH = "git-upload-pack"
PATH = re.compile(rf"/git/(?P<label>[a-z0-9-]+)(?:\.git)?/(?P<resource>info/refs|{PUSH}|{FETCH})")
MOST_COMMAND_BYTES = 1_000_000


class Pushes(Protocol):
    async def admit(self, actor: Actor, name: AppName, app_id: str, *, writing: bool) -> None:
        """Raise `Refusal` if the person may no longer use the app. Called for every request."""

    def admit_updates(self, name: AppName, updates: Sequence[Update]) -> None:
        """Raise `Refusal` if a push may not make these. Called before anything of it is stored."""

    async def deploy(self, actor: Actor, name: AppName) -> Sequence[str]:
        """Deploy the branches that are unseen, and return lines to show the pusher."""


class GitEndpoint:
    def __init__(
        self, forge: Forge, credentials: PushCredentials, pushes: Pushes, settings: GitSettings
    ) -> None:
        self._forge = forge
        self._credentials = credentials
        self._pushes = pushes
        self._receiver = Receiver(forge, pushes.deploy, settings.max_push_size)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        with suppress(ClientGone):
            try:
                await self._route(exchange, scope)
            except ClientGone:
                raise
            except Exception as error:
                refusal = as_refusal(error)
                if not exchange.answering:
                    text = f"{explain(refusal)}\n".encode()
                    await exchange.answer("text/plain; charset=utf-8", text, refusal.status)

    async def _route(self, exchange: Exchange, scope: Message) -> None:
        if not (path := PATH.fullmatch(scope["path"])):
            raise Refusal("not_found", "No repository is here. Use the repoUrl that deploy_prepare returns.")
        if not exchange.token:
            raise Refusal(
                "unauthorized",
                f"Call deploy_prepare, and put its token in the URL: {USERNAME}:<token>@<host>.",
            )

        label = path["label"]
        service = parse_qs(scope["query_string"].decode("latin-1")).get("service", [""])[0]
        request = (scope["method"], path["resource"])
        if request == ("GET", "info/refs") and service in (PUSH, FETCH):
            await self._advertise(exchange, label, service)
        elif request == ("POST", PUSH):
            await self._push(exchange, label)
        elif request == ("POST", FETCH):
            await self._fetch(exchange, label)
        else:
            raise Refusal("invalid_request", "Only Git's smart HTTP protocol is served here.")

    def _verify(self, exchange: Exchange, label: str) -> Grant:
        return self._credentials.verify(exchange.token or "", label, exchange.address)

    async def _admit(self, exchange: Exchange, label: str, *, writing: bool) -> Grant:
        grant = self._verify(exchange, label)
        await self._pushes.admit(grant.actor, grant.name, grant.app_id, writing=writing)
        if not self._forge.path(grant.name).exists():
            raise Refusal("app_not_found", f"{grant.name} has no repository. Call deploy_prepare again.")
        return grant

    async def _advertise(self, exchange: Exchange, label: str, service: str) -> None:
        grant = await self._admit(exchange, label, writing=service == PUSH)
        await self._forge.head(grant.name)

        if service == PUSH:
            refs = advertisement(self._forge.branches(grant.name))
        else:
            refs = await sending.advertise(exchange, self._forge.path(grant.name))
        if service == PUSH or not sending.speaks_version_2(exchange):
            refs = packet(f"# service={service}\n".encode()) + FLUSH + refs
        await exchange.answer(f"application/x-{service}-advertisement", refs)

    async def _push(self, exchange: Exchange, label: str) -> None:
        self._require_credential(exchange, label)
        reader = PacketReader(exchange.body())
        request = PushRequest.parse(await reader.section(MOST_COMMAND_BYTES))

        # Before a large push, Git tries its credential on an empty one.
        report = b""
        if request.updates:
            try:
                grant = await self._admit(exchange, label, writing=True)
                request.check()
                self._pushes.admit_updates(grant.name, request.updates)
                report = request.accepted(await self._receiver.receive(grant, request, reader.rest()))
            except ClientGone:
                raise
            except Exception as error:
                report = request.refused(as_refusal(error))

        await exchange.discard_body()
        await exchange.answer(f"application/x-{PUSH}-result", report)

    async def _fetch(self, exchange: Exchange, label: str) -> None:
        self._require_credential(exchange, label)
        request = await sending.read_request(exchange)
        try:
            grant = await self._admit(exchange, label, writing=False)
        except Refusal as refusal:
            await exchange.answer(sending.RESULT, packet(f"ERR {explain(refusal)}".encode()))
        else:
            await sending.send_objects(exchange, self._forge.path(grant.name), request)

    def _require_credential(self, exchange: Exchange, label: str) -> None:
        """Refuse a bad credential. One that expired since the GET passes, to be told so in a report."""
        try:
            self._verify(exchange, label)
        except Refusal as refusal:
            if refusal.code != "credential_expired":
                raise
