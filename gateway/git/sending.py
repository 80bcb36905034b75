"""Serves clones and fetches, through `git upload-pack`."""

import asyncio
import re
from pathlib import Path

from gateway.core.errors import Refusal
from gateway.forges.bare import BareRepository
from gateway.forges.program import GitFailed, run_git
from gateway.forges.wire import remarks
from gateway.git.exchange import Exchange
from gateway.git.push_request import DEPLOY_COMMAND

RESULT = "application/x-git-upload-pack-result"
MOST_REQUEST_BYTES = 10_000_000
FIRST_ROUND_OF_HAVES = 16

UNRELATED_HISTORY = (
    "This app already has a history, and your repository shares none of it, so a pull cannot merge them.",
    f"To change the app: git clone <url>, edit and commit there, then {DEPLOY_COMMAND}",
    "To replace it with your files: git push --force <url> HEAD:main (what it replaces is kept)",
)


def speaks_version_2(exchange: Exchange) -> bool:
    return "version=2" in exchange.headers.get("git-protocol", "").split(":")


async def advertise(exchange: Exchange, repository: Path) -> bytes:
    arguments = ("upload-pack", "--stateless-rpc", "--advertise-refs", ".")
    async with run_git(repository, *arguments, env=_protocol(exchange)) as git:
        return await git.finish()


async def read_request(exchange: Exchange) -> bytes:
    request = bytearray()
    async for chunk in exchange.body():
        request += chunk
        if len(request) > MOST_REQUEST_BYTES:
            raise Refusal("payload_too_large", "The fetch names too many commits. Clone afresh.")
    return bytes(request)


async def send_objects(exchange: Exchange, repository: Path, request: bytes) -> None:
    """Stream Git's answer to a fetch, and stop Git as soon as the client hangs up."""
    sending = asyncio.create_task(_stream(exchange, repository, request))
    hung_up = asyncio.create_task(exchange.disconnected())
    try:
        done, _ = await asyncio.wait([sending, hung_up], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        sending.cancel()
        hung_up.cancel()
        await asyncio.wait([sending, hung_up])


async def _stream(exchange: Exchange, repository: Path, request: bytes) -> None:
    opening = remarks(UNRELATED_HISTORY) if await _is_unrelated(repository, request) else b""
    try:
        async with run_git(repository, "upload-pack", "--stateless-rpc", ".", env=_protocol(exchange)) as git:
            # Not awaited, since Git may answer before it has read everything.
            git.stdin.write(request)
            async for chunk in git.output():
                if not exchange.answering:
                    await exchange.begin(RESULT)
                    chunk = opening + chunk
                await exchange.write(chunk)
    except GitFailed as failure:
        # Once it has begun to answer, Git tells the client of a failure by itself.
        if not exchange.answering:
            raise Refusal("invalid_request", f"Git refused the fetch: {failure}") from failure

    if not exchange.answering:
        await exchange.begin(RESULT)
    await exchange.write(b"", last=True)


async def _is_unrelated(repository: Path, request: bytes) -> bool:
    """Whether the client has offered its last commits, and we know none of them.

    Git turns down a push from a fresh `git init` without sending it, and advises a pull. That pull is
    our first chance to say what to do. Only with `sideband-all` can a remark come before the pack.
    """
    haves = [commit.decode() for commit in re.findall(rb"have ([0-9a-f]{40})\n", request)]
    if b"sideband-all" not in request or not 0 < len(haves) < FIRST_ROUND_OF_HAVES:
        return False
    return not await asyncio.to_thread(BareRepository(repository).has_any, haves)


def _protocol(exchange: Exchange) -> dict[str, str]:
    return {"GIT_PROTOCOL": "version=2"} if speaks_version_2(exchange) else {}
