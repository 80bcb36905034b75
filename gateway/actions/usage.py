"""What apps use of memory, CPU and disk, now and lately. The history is in memory, and lost on a restart."""

import asyncio
import heapq
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from desired_state.app import App
from gateway.actions.ownership import Ownership
from gateway.actions.views import DiskUse
from gateway.core.actor import Actor
from gateway.core.permissions import require_undestroyed
from gateway.core.wire import Answer
from reconciler.runtimes.contract import Usage
from reconciler.service import Reconciler
from reconciler.state.records import has_instance
from reconciler.system.faults import PlatformFault

ROUND_SECONDS = 60
# This caps what an unwatched platform spends on measuring, however many apps it has.
APPS_PER_ROUND = 10
FRESH_FOR = timedelta(seconds=5)
KEPT_FOR = timedelta(hours=6)
SAMPLES_KEPT = 360
FIRST_INTERVAL_SECONDS = 0.1
MEASURE_TIMEOUT_SECONDS = 3
MEASURED_AT_ONCE = 4
NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Reading:
    instance: str
    at: datetime
    usage: Usage


class Sample(Answer):
    at: datetime
    memory_bytes: int
    cpu_cores: float
    """The average since the sample before."""


class ResourceUse(Answer):
    memory_bytes: int | None
    """Null while no process runs, as for a static site or a sleeping app, or if it cannot be measured."""
    cpu_cores: float | None
    memory_limit_bytes: int | None
    cpu_limit_cores: float | None
    disk: DiskUse | None
    """Null for an app that keeps nothing on disk."""


class AppUsage(ResourceUse):
    app_slug: str
    samples: list[Sample]
    """Oldest first, over six hours at most. They are closer together while someone is looking."""


@dataclass(slots=True)
class History:
    tried_at: datetime = NEVER
    last: Reading | None = None
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=SAMPLES_KEPT))

    def add(self, before: Reading, after: Reading) -> None:
        spent = max(after.usage.cpu_seconds - before.usage.cpu_seconds, 0)
        cores = spent / max((after.at - before.at).total_seconds(), FIRST_INTERVAL_SECONDS)
        self.samples.append(
            Sample(at=after.at, memory_bytes=after.usage.memory_bytes, cpu_cores=round(cores, 4))
        )
        self.last = after


class Metering:
    def __init__(self, ownership: Ownership, reconciler: Reconciler) -> None:
        self._ownership = ownership
        self._reconciler = reconciler
        self._histories: dict[str, History] = {}
        self._asking = asyncio.Semaphore(MEASURED_AT_ONCE)

    async def history(self, actor: Actor, reference: str) -> AppUsage:
        app = require_undestroyed(self._ownership.find(actor, reference))
        await asyncio.gather(self.measure([app]), self._reconciler.measure_disk_use(app))

        samples = list(self._histories.get(app.id, History()).samples)
        return AppUsage(app_slug=app.name.slug, samples=samples, **dict(self.current(app)))

    def current(self, app: App) -> ResourceUse:
        """The app's last measured use, and its limits."""
        sample = self._latest(app)
        limits = self._reconciler.resolve(app).spec.resources
        has_process = self._reconciler.status(app).runtime != "static"
        return ResourceUse(
            memory_bytes=sample.memory_bytes if sample else None,
            cpu_cores=sample.cpu_cores if sample else None,
            memory_limit_bytes=limits.memory if has_process else None,
            cpu_limit_cores=limits.cpu if has_process else None,
            disk=DiskUse.of(self._reconciler.disk_use(app)),
        )

    def memory_bytes(self, app: App) -> int | None:
        sample = self._latest(app)
        return sample.memory_bytes if sample else None

    async def measure(self, apps: Collection[App]) -> None:
        """Sample the apps that are due. If the engine is slow or down, the old figures stay."""
        if due := [app for app in apps if self._is_due(app)]:
            with suppress(TimeoutError):
                async with asyncio.timeout(MEASURE_TIMEOUT_SECONDS):
                    await asyncio.gather(*map(self._sample, due))

    async def make_round(self) -> None:
        """Forget what is old, and measure the apps that have waited longest."""
        oldest = datetime.now(UTC) - KEPT_FOR
        self._histories = {key: each for key, each in self._histories.items() if each.tried_at > oldest}
        for history in self._histories.values():
            while history.samples and history.samples[0].at < oldest:
                history.samples.popleft()

        running = [record.app for record in self._reconciler.records_where(has_instance)]
        await self.measure(heapq.nsmallest(APPS_PER_ROUND, running, key=self._tried_at))

    def _latest(self, app: App) -> Sample | None:
        history = self._histories.get(app.id)
        is_current = history and history.last and history.last.instance == self._instance(app)
        return history.samples[-1] if history and history.samples and is_current else None

    def _tried_at(self, app: App) -> datetime:
        return self._histories[app.id].tried_at if app.id in self._histories else NEVER

    def _is_due(self, app: App) -> bool:
        instance = self._instance(app)
        last = self._histories[app.id].last if instance and app.id in self._histories else None
        is_fresh = last and last.instance == instance and datetime.now(UTC) - last.at < FRESH_FOR
        return instance is not None and not is_fresh

    async def _sample(self, app: App) -> None:
        history = self._histories.setdefault(app.id, History())
        history.tried_at = datetime.now(UTC)

        before = history.last
        if before is None or before.instance != self._instance(app):
            # CPU use is a difference, so a new instance is read twice.
            before = await self._read(app)
            await asyncio.sleep(FIRST_INTERVAL_SECONDS)

        if before and (after := await self._read(app)) and after.instance == before.instance:
            history.add(before, after)

    async def _read(self, app: App) -> Reading | None:
        async with self._asking:
            instance = self._instance(app)
            with suppress(PlatformFault):
                if instance and (usage := await self._reconciler.usage(app)):
                    return Reading(instance, datetime.now(UTC), usage)
        return None

    def _instance(self, app: App) -> str | None:
        record = self._reconciler.record(app)
        return record.live.instance if record and record.live else None
