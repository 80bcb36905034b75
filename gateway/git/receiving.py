"""Takes a push: store its objects, move the branch, deploy."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from pydantic import ByteSize

from desired_state.names import AppName
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.forges.contract import BadObjects, Forge, HeadMoved, MissingObjects, Replaced
from gateway.forges.wire import explain
from gateway.git.credentials import Grant
from gateway.git.push_request import DEPLOY_COMMAND, PushRequest

DEPLOY_SECONDS = 30
LONGEST_QUOTE = 72
DEPLOYED_LATER = "The push is stored, but its deploy has not begun yet. Call status to follow it."

log = logging.getLogger(__name__)


class Receiver:
    def __init__(
        self, forge: Forge, deploy: Callable[[Actor, AppName], Awaitable[Sequence[str]]], most: ByteSize
    ) -> None:
        self._forge = forge
        self._deploy = deploy
        self._most = most
        self._deploying: set[asyncio.Task[Sequence[str]]] = set()

    async def receive(self, grant: Grant, request: PushRequest, pack: AsyncIterator[bytes]) -> list[str]:
        """Store and deploy a push. Returns the lines to show the pusher."""
        try:
            # A push that only deletes has no pack.
            if any(update.new for update in request.updates):
                await self._forge.store(grant.name, self._limited(pack))
            replaced = await self._forge.advance(grant.name, *request.updates)
        except HeadMoved as error:
            branch = request.updates[0].ref.removeprefix("refs/heads/")
            raise Refusal(
                "conflict",
                f"Another push changed {branch} while this one was on its way.\n"
                f"Run: git pull --rebase <url> {branch} && git push <url> HEAD:{branch}",
            ) from error
        except BadObjects as error:
            raise _refuse_objects(error, request) from error

        lines = _recovery_hint(replaced) if replaced else []
        return [*lines, *await self._begin_deploy(grant)]

    async def _limited(self, pack: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in pack:
            size += len(chunk)
            if size > self._most:
                raise Refusal(
                    "payload_too_large",
                    f"A push may send at most {self._most.human_readable(decimal=True, separator=' ')}. "
                    "Leave node_modules, build output and large files out of the history, and push again.",
                )
            yield chunk

    async def _begin_deploy(self, grant: Grant) -> Sequence[str]:
        """Start the deploy. The branch has moved, so the push succeeds whatever happens here."""
        task = asyncio.create_task(self._deploy_or_explain(grant))
        self._deploying.add(task)
        task.add_done_callback(self._deploying.discard)

        await asyncio.wait([task], timeout=DEPLOY_SECONDS)
        return task.result() if task.done() else [DEPLOYED_LATER]

    async def _deploy_or_explain(self, grant: Grant) -> Sequence[str]:
        try:
            return await self._deploy(grant.actor, grant.name)
        except Refusal as refusal:
            return ["The push is stored, but not deployed.", explain(refusal)]
        except Exception:
            log.exception("Could not deploy the push to %s", grant.name)
            return [DEPLOYED_LATER]


def _refuse_objects(error: BadObjects, request: PushRequest) -> Refusal:
    afresh = f"git checkout --orphan deploy && git commit -m Deploy && {DEPLOY_COMMAND}"
    if request.shallow and isinstance(error, MissingObjects):
        return Refusal(
            "invalid_request",
            "This is a shallow clone of another repository, so part of its history is missing.\n"
            f"To push all of it, run: git fetch --unshallow && {DEPLOY_COMMAND}\n"
            f"To push only the files, run: {afresh}",
        )
    return Refusal(
        "invalid_request",
        f"Git's checks refused what was pushed:\n{error}\n"
        f"Mend that. If it is in an old commit, push the files without their history: {afresh}",
    )


def _recovery_hint(replaced: Replaced) -> list[str]:
    subject, author = replaced.subject[:LONGEST_QUOTE], replaced.author[:LONGEST_QUOTE]
    return [
        f'This force push replaced {replaced.commit[:12]} ("{subject}", by {author}), which is kept.',
        f"To get it back, run: git fetch <url> {replaced.commit} && git push --force <url> FETCH_HEAD:main",
    ]
