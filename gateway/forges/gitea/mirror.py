"""The state repository in Gitea, and the local mirror that everything reads.

The mirror only ever moves to a commit that Gitea has, by compare-and-swap, so any number of processes
can write and follow at once. A push to Gitea takes a few hundred milliseconds whatever it holds, so
the commits that queue up during one go together in the next.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from desired_state.repository import COMMIT_DEADLINE_SECONDS, Change, StateRepository, Unreadable
from desired_state.snapshot import Snapshot
from gateway.core.errors import Refusal
from gateway.core.state import Expecting
from gateway.forges.bare import BareRepository
from gateway.forges.contract import BRANCH
from gateway.forges.gitea.client import STATE_REPOSITORY, Gitea, GiteaFault
from gateway.forges.gitea.transfer import Transfers

PUSHES_REMEMBERED = 1000
PROMPT_PUSH_SECONDS = 1.5

Draft = Callable[[Snapshot], Snapshot]


@dataclass(frozen=True, slots=True)
class Write:
    draft: Draft
    outcome: asyncio.Future[Snapshot]

    def end(self, result: Snapshot | Exception) -> None:
        if self.outcome.cancelled():
            return
        if isinstance(result, Exception):
            self.outcome.set_exception(result)
        else:
            self.outcome.set_result(result)


class Mirror:
    def __init__(self, gitea: Gitea, repository: StateRepository) -> None:
        self.repository = repository
        self.fault: str | None = None
        self.pushed: deque[str] = deque(maxlen=PUSHES_REMEMBERED)
        """The latest commits that this process made, whose authors it has therefore checked."""
        self.expecting: Expecting | None = None
        """Hears of a commit as it is sent, but only while Gitea has been taking them promptly."""
        self._is_prompt = True
        self._gitea = gitea
        self._url = gitea.web_url(STATE_REPOSITORY)
        self._transfers = Transfers(gitea)
        self._queue: list[Write] = []
        self._writer: asyncio.Task[None] | None = None

    async def commit(self, edit: Callable[[Snapshot], Change | None]) -> Snapshot:
        return await self._write(lambda before: self.repository.draft(before, edit(before)))

    async def refresh_schemas(self) -> None:
        await self._write(self.repository.draft_schemas)

    async def pull(self) -> str:
        """Move the mirror to Gitea's head, and give that."""
        try:
            while not (head := await self._try_to_pull()):
                pass
        except GiteaFault as fault:
            self.fault = fault.message
            raise

        self.fault = None
        return head

    async def fetch(self, commit: str) -> None:
        await self._transfers.fetch(self.repository.path, STATE_REPOSITORY, [commit])

    async def push(self, before: str | None, after: str) -> None:
        current = {BRANCH: before} if before else {}
        await self._transfers.push(self.repository.path, STATE_REPOSITORY, {BRANCH: after}, current)

    def local_head(self) -> str | None:
        with suppress(Unreadable):
            return self.repository.head()
        return None

    async def remote_head(self) -> str | None:
        return (await self._gitea.refs(STATE_REPOSITORY) or {}).get(BRANCH)

    async def _try_to_pull(self) -> str | None:
        # Ours is read first, so the swap fails if Gitea's answer is older than the mirror by then.
        ours = self.local_head()
        theirs = await self.remote_head()
        if theirs is None:
            raise GiteaFault(f"{self._url} is missing or empty. IT must run `trueup init`.")

        await self.fetch(theirs)
        return theirs if await asyncio.to_thread(self._move, ours, theirs) else None

    def _move(self, ours: str | None, theirs: str) -> bool:
        descends = ours in (None, theirs) or self.repository.is_ancestor(ours, theirs)
        if self.repository.origin != self._url:
            if not descends:
                raise GiteaFault(f"{self._url} lacks this platform's history. IT must run `trueup init`.")
            self.repository.become_mirror(self._url)

        if ours and not descends:
            BareRepository(self.repository.path).keep(ours)
        return ours == theirs or self.repository.swap(ours, theirs)

    async def _write(self, draft: Draft) -> Snapshot:
        write = Write(draft, asyncio.get_running_loop().create_future())
        self._queue.append(write)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return await write.outcome

    async def _drain(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                await self._land(batch)
            except Exception as error:
                for write in batch:
                    if not write.outcome.done():
                        write.end(error)

    async def _land(self, batch: list[Write]) -> None:
        deadline = time.monotonic() + COMMIT_DEADLINE_SECONDS
        while time.monotonic() < deadline:
            before = await asyncio.to_thread(self.repository.snapshot, self.local_head() or await self.pull())
            after, results = await asyncio.to_thread(_draft_all, before, batch)
            drafts = [each for each in results if isinstance(each, Snapshot) and each is not before]
            self.pushed.extend(draft.commit for draft in drafts)

            if after is before or await self._publish(before, after):
                for write, result in zip(batch, results, strict=True):
                    write.end(result)
                return
        raise Refusal("platform_unavailable", "The state repository stayed busy. Nothing changed. Try again.")

    async def _publish(self, before: Snapshot, after: Snapshot) -> bool:
        """Push a commit to Gitea. False if someone else pushed first."""
        # A pull that fails has changed nothing, whereas nobody knows what a push that fails has done.
        is_up = self._gitea.has_just_answered and self.repository.origin == self._url
        if not is_up and await self.pull() != before.commit:
            return False

        expecting = self.expecting if self._is_prompt else None
        self._is_prompt, started = False, time.monotonic()
        try:
            with expecting(before, after) if expecting else nullcontext():
                await self.push(before.commit, after.commit)
        except GiteaFault as fault:
            return await self._has_arrived(before.commit, after.commit, fault)

        self._is_prompt, self.fault = time.monotonic() - started < PROMPT_PUSH_SECONDS, None
        if not await asyncio.to_thread(self.repository.swap, before.commit, after.commit):
            with suppress(GiteaFault):
                await self.pull()
        return True

    async def _has_arrived(self, before: str, after: str, fault: GiteaFault) -> bool:
        """A push that failed may have lost a race, or only its answer."""
        try:
            head = await self.pull()
        except GiteaFault:
            message = "Gitea went away during the change, which takes effect only if Gitea has it."
            raise GiteaFault(f"{message} Look again once it is back.", **fault.details) from fault
        if head == before:
            raise fault
        return await asyncio.to_thread(self.repository.is_ancestor, after, head)


def _draft_all(snapshot: Snapshot, batch: list[Write]) -> tuple[Snapshot, list[Snapshot | Exception]]:
    """Draft a commit for each write, on top of the one before. A refused one affects no other."""
    results: list[Snapshot | Exception] = []
    for write in batch:
        try:
            snapshot = write.draft(snapshot)
            results.append(snapshot)
        except Exception as error:
            results.append(error)
    return snapshot, results
