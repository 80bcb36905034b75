"""The background work on logs. An app that has no visitors and prints nothing adds none."""

import asyncio
import heapq
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from uuid import NAMESPACE_URL, uuid5

from reconciler.ledger.events import Event
from reconciler.logs.collector import Collector
from reconciler.logs.lines import SECOND
from reconciler.logs.requests import AFTERMATH, output_around
from reconciler.logs.rise import rise_of
from reconciler.logs.traffic import TrafficLog
from reconciler.state.records import Record, Records, has_instance
from reconciler.system.faults import PlatformFault
from reconciler.system.tasks import every

log = logging.getLogger(__name__)

FAILURE_POLL_SECONDS = 2
ROUND_SECONDS = 60
TIDYING_SECONDS = 3600
QUIET_APPS_PER_ROUND = 10
PAUSE_PER_SECOND_OF_WORK = 4
LONGEST_PAUSE_SECONDS = 5


class LogWatcher:
    def __init__(
        self, records: Records, collector: Collector, traffic: TrafficLog, note: Callable[[Event], None]
    ) -> None:
        self._records = records
        self._collector = collector
        self._traffic = traffic
        self._note = note
        self._talking: set[str] = set()
        self._collected_at: dict[str, float] = {}
        self._reported: dict[str, datetime] = {}
        """By app id, the deploy whose rise in errors has been reported."""

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        return {
            "collect the apps' output": self._keep_collecting,
            "follow failed requests": every(FAILURE_POLL_SECONDS, self.follow_failures),
            "delete old logs": every(TIDYING_SECONDS, self.tidy),
        }

    async def _keep_collecting(self) -> None:
        """Collect output regularly, so that little is lost if a container or a node vanishes."""
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            await self.make_round()

    async def make_round(self) -> None:
        """Collect from the apps that have had visitors or printed lately, and from a few of the rest."""
        running = {each.app.id: each for each in self._records.where(has_instance).values()}
        self._collected_at = {app_id: self._collected_at.get(app_id, 0) for app_id in running}
        due = self._talking & running.keys()
        due |= {*heapq.nsmallest(QUIET_APPS_PER_ROUND, running, key=self._collected_at.__getitem__)}
        with _logging_faults():
            due |= await asyncio.to_thread(self._traffic.visited, time.time_ns() - ROUND_SECONDS * SECOND)

        self._talking.clear()
        for app_id in due & running.keys():
            async with _paced():
                await self._collect(app_id)

    async def follow_failures(self) -> None:
        """Keep the output around each new failure with it, where no later flood can push it out."""
        with _logging_faults():
            for app_id in await asyncio.to_thread(self._traffic.apps_without_output):
                async with _paced():
                    # One app's unreadable output must not hold up the apps after it.
                    with _logging_faults():
                        await self._follow(app_id)

    async def tidy(self) -> None:
        with _logging_faults():
            await asyncio.to_thread(self._collector.delete_stale)
            await asyncio.to_thread(self._traffic.delete_stale)

    async def _follow(self, app_id: str) -> None:
        complete_before = time.time_ns() - AFTERMATH
        await self._collect(app_id)
        for record in self._records.with_id(app_id):
            await self._report_rise(record)
        await asyncio.to_thread(self._keep_output, app_id, complete_before)

    async def _collect(self, app_id: str) -> None:
        self._collected_at[app_id] = time.monotonic()
        for record in self._records.with_id(app_id):
            if (await self._collector.collect_live(record)).has_news:
                self._talking.add(app_id)

    def _keep_output(self, app_id: str, before: int) -> None:
        output, requests = self._collector.output(app_id), self._traffic.without_output(app_id, before)
        self._traffic.add_output(app_id, {each.time: output_around(output, each) for each in requests})

    async def _report_rise(self, record: Record) -> None:
        # A preview is there to be tried, by someone who sees it fail.
        if record.live is None or record.app.spec.is_preview:
            return
        if self._reported.get(record.app.id) == record.live.deployed_at:
            return

        if rise := await asyncio.to_thread(rise_of, record, self._traffic):
            self._reported[record.app.id] = record.live.deployed_at
            self._note(
                Event(
                    id=uuid5(NAMESPACE_URL, f"trueup:errors:{record.app.id}:{record.live.deployed_at}"),
                    type="app.errors_rose",
                    app=record.app,
                    outcome="FAIL",
                    payload={"commitSha": rise.commit, "message": str(rise)},
                )
            )


@asynccontextmanager
async def _paced() -> AsyncIterator[None]:
    """Pause after the block in proportion to its duration, so that logs never keep the gateway busy."""
    started = time.monotonic()
    yield
    await asyncio.sleep(min((time.monotonic() - started) * PAUSE_PER_SECOND_OF_WORK, LONGEST_PAUSE_SECONDS))


@contextmanager
def _logging_faults() -> Iterator[None]:
    """Log and swallow a `PlatformFault`, so that unwritable logs do not fail the readiness check."""
    try:
        yield
    except PlatformFault as fault:
        log.debug("%s", fault)
