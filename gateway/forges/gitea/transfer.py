"""Moves Git objects between Gitea and a local bare repository.

Git gets the token and the proxy in its environment, so no command line or file holds them. It never
writes a local ref, so a killed transfer leaves no lock.
"""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import cached_property
from pathlib import Path

from desired_state.changes import one_line
from gateway.forges.bare import BareRepository
from gateway.forges.gitea.client import LONGEST_CAUSE, STALL_SECONDS, Gitea, GiteaFault
from gateway.forges.packs import TOLERATED
from gateway.forges.program import GitFailed, configured, run_git
from gateway.forges.wire import DATA_BAND, FLUSH, NO_COMMIT, packet, packets_in
from reconciler.egress.authorities import public_and_company
from reconciler.system.files import replace_file

CAPABILITIES = "\0report-status side-band-64k atomic quiet"


class Transfers:
    def __init__(self, gitea: Gitea) -> None:
        self._gitea = gitea

    async def fetch(self, local: Path, repository: str, commits: Collection[str]) -> None:
        """Fetch those of the commits that the local repository lacks."""
        if wanted := await asyncio.to_thread(BareRepository(local).lacks, commits):
            options = (
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--no-auto-gc",
                "--no-recurse-submodules",
            )
            with self._explaining("fetch", repository) as url:
                async with run_git(local, "fetch", *options, url, *wanted, env=self._environment) as git:
                    await git.finish()

    async def push(
        self, local: Path, repository: str, refs: Mapping[str, str | None], current: Mapping[str, str]
    ) -> None:
        """Set all of these refs or none, provided that Gitea still has them as in `current`. None deletes.

        It is one request on a connection that is open already. `git push` would start four programs,
        and first ask for the refs that we know.
        """
        changed = {ref: new for ref, new in refs.items() if new != current.get(ref)}
        if not changed:
            return

        known = current or await self._gitea.refs(repository) or {}
        shared = set(known.values()).difference(
            await asyncio.to_thread(BareRepository(local).lacks, known.values())
        )
        commands = [f"{current.get(ref, NO_COMMIT)} {new or NO_COMMIT} {ref}" for ref, new in changed.items()]
        commands[0] += CAPABILITIES

        with self._explaining("push", repository):
            async with aclosing(
                _request(local, commands, set(filter(None, changed.values())), shared)
            ) as request:
                _require_accepted(changed, await self._gitea.receive_pack(repository, request))

    @contextmanager
    def _explaining(self, verb: str, repository: str) -> Iterator[str]:
        url = f"{self._gitea.web_url(repository)}.git"
        try:
            yield url
        except (GitFailed, TimeoutError) as failure:
            cause = one_line(str(failure))[:LONGEST_CAUSE] or "it took too long"
            raise GiteaFault(f"Git could not {verb} at {url}: {cause}", cause=cause) from None

    @cached_property
    def _environment(self) -> dict[str, str]:
        config = {
            "http.extraHeader": f"Authorization: {self._gitea.authorization}",
            "http.followRedirects": "false",
            "http.proxy": self._gitea.proxy or "",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": str(STALL_SECONDS),
            # A pack appears whole or not at all, so a commit that is here is complete.
            "fetch.unpackLimit": "1",
            "fetch.fsckObjects": "true",
            **{f"fetch.fsck.{flaw}": "ignore" for flaw in TOLERATED},
        }
        if ca_file := self._gitea.settings.ca_file:
            config["http.sslCAInfo"] = str(self._trusted_with(ca_file))
        return configured(config) | {"GIT_TERMINAL_PROMPT": "0"}

    def _trusted_with(self, ca_file: Path) -> Path:
        """Write a bundle of the public CAs and the company's, since Git reads only one such file."""
        bundle = self._gitea.settings.home.repositories / ".authorities.pem"
        replace_file(bundle, public_and_company(ca_file), durable=False)
        return bundle


async def _request(
    local: Path, commands: list[str], tips: set[str], shared: set[str]
) -> AsyncGenerator[bytes]:
    yield b"".join(packet(command.encode()) for command in commands) + FLUSH

    # A push that only deletes has no pack.
    if tips:
        options = ("--quiet", "--revs", "--stdout", "--thin", "--delta-base-offset")
        async with run_git(local, "pack-objects", *options) as git:
            await git.feed(
                "".join([*(f"{tip}\n" for tip in tips), *(f"^{tip}\n" for tip in shared)]).encode()
            )
            async for chunk in git.output():
                yield chunk


def _require_accepted(refs: Iterable[str], answer: bytes) -> None:
    packets = list(packets_in(answer))
    report = b"".join(each[1:] for each in packets if each.startswith(DATA_BAND))
    lines = [line.decode(errors="replace").strip() for line in packets_in(report)]

    if not all(f"ok {ref}" in lines for ref in refs):
        remarks = b"".join(each[1:] for each in packets if not each.startswith(DATA_BAND))
        raise GitFailed(" ".join([remarks.decode(errors="replace"), *lines]).strip() or "no report")
