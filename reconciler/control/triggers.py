"""What puts an app on the queue: a commit, a hold, a suspension, or an event of the runtime."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from uuid import NAMESPACE_URL, uuid5

from desired_state.snapshot import Snapshot
from reconciler.connections.connections import Connections
from reconciler.control.grants import GrantPublisher
from reconciler.control.publisher import Publisher
from reconciler.control.resync import APPS_BETWEEN_YIELDS, Resync
from reconciler.ledger.events import Event
from reconciler.ledger.writer import LedgerWriter
from reconciler.runtimes.contract import Runtime
from reconciler.state.desired import Desired
from reconciler.state.expectation import Expectation
from reconciler.system.lanes import Lane
from reconciler.system.tasks import Queue

# A commit that concerns more must not get in the way of one person's push, or of a repair.
MOST_PROMPT_APPS = 8
# Visitors wait for as long as a new version waits for its commit.
EXPECTATION_SECONDS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Triggers:
    desired: Desired
    runtime: Runtime
    queue: Queue[str]
    resync: Resync
    publisher: Publisher
    grants: GrantPublisher
    connections: Connections
    ledger: LedgerWriter
    on_step: Callable[[str], None]
    committed: asyncio.Event = field(default_factory=asyncio.Event)

    async def follow_commits(self) -> None:
        while True:
            self.committed.clear()
            await self.read_state()
            await self.committed.wait()

    @contextmanager
    def expecting(self, before: Snapshot, draft: Snapshot) -> Iterator[None]:
        """Begin a draft's deploys while the block commits it. It must raise if it does not."""
        expectation = Expectation.of(before, draft)

        def withdraw() -> None:
            if self.desired.expectation is expectation:
                self._expect(Expectation())

        if self.desired.applied.commit == before.commit and 0 < len(expectation.apps) <= MOST_PROMPT_APPS:
            self._expect(expectation)
            asyncio.get_running_loop().call_later(EXPECTATION_SECONDS, withdraw)
        try:
            yield
        except BaseException:
            withdraw()
            raise

    def _expect(self, expectation: Expectation) -> None:
        for label in self.desired.expect(expectation):
            self.queue.add(label)

    async def read_state(self) -> None:
        """Read new commits, and stops with them, so that no commit starts an app that was just stopped."""
        before = self.desired.applied
        changed = await self.desired.refresh()

        if self.desired.applied is not before:
            self.ledger.wake()
            self.connections.update(changed)
        if self.desired.applied.held != before.held:
            self.note_held_removals()
        try:
            # First, so that no build or start comes before its grants.
            await self.resync.check("grants", self.grants.publish)
        finally:
            await self.read_stops(also=changed)

    async def read_stops(self, also: Iterable[str] = ()) -> None:
        """Queue the apps whose hold or suspension began or ended, and `also` these."""
        stops = self.desired.refresh_stops()
        if stops:
            self.connections.update(stops)
        changed = stops.union(also)
        bulk = changed - stops if len(changed) > MOST_PROMPT_APPS else set()
        delayed = [*filter(self.queue.is_busy, changed - bulk), *bulk]
        for label in changed:
            self.queue.add(label, Lane.BULK if label in bulk else Lane.PROMPT)

        # Their runs may be long in coming, and a change of access cannot wait for them.
        for count, label in enumerate(delayed, start=1):
            # The app is queued, and its run reports the error.
            with suppress(Exception):
                await self.publisher.update_access(label)
            self.on_step(label)
            if count % APPS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)

    async def follow_runtime(self) -> None:
        async for label in self.runtime.changes():
            if label is None:
                await self.resync.partial_pass()
            else:
                self.queue.add(label)

    def note_held_removals(self) -> None:
        if held := self.desired.applied.held:
            self.ledger.note(
                Event(
                    id=uuid5(NAMESPACE_URL, f"trueup:held:{held.commit}"),
                    type="state.removals_held",
                    outcome="FAIL",
                    payload={"stateCommit": held.commit, "apps": sorted(held.labels)},
                )
            )
