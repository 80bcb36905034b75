"""Periodic checks that find what no event announces: a hang, a deleted route or release, an idle app."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from reconciler.control.headroom import Headroom
from reconciler.control.observe import Observer, Signals
from reconciler.instances.lifecycle import Lifecycle
from reconciler.planning.plan import Observation, plan, should_run
from reconciler.routes.caddy import Caddy
from reconciler.routes.door_link import DoorLink
from reconciler.routes.table import RouteTable
from reconciler.runtimes.contract import Instance, Runtime
from reconciler.state.desired import Desired
from reconciler.state.records import Record, Records, has_instance, is_server
from reconciler.system.faults import PlatformFault
from reconciler.system.lanes import Lane
from reconciler.system.rota import Rota
from reconciler.system.tasks import Queue

log = logging.getLogger(__name__)

LIVENESS_FAILURE_THRESHOLD = 3
# A request needs some ten turns of the event loop, and waits for this many apps at each.
APPS_BETWEEN_YIELDS = 4
# These keep idle CPU use from growing with the number of apps. Beyond them, apps take turns.
PROBES_PER_ROUND = 40
QUIET_APPS_PER_PASS = 300
PAUSE_SECONDS_PER_APP = 0.1
SHORTEST_PAUSE_SECONDS = 3
LONGEST_PAUSE_SECONDS = 60


@dataclass(slots=True, kw_only=True)
class Resync:
    desired: Desired
    records: Records
    routes: RouteTable
    runtime: Runtime
    observer: Observer
    signals: Signals
    queue: Queue[str]
    lifecycle: Lifecycle
    caddy: Caddy
    headroom: Headroom
    door: DoorLink
    faults: dict[str, str] = field(default_factory=dict)
    """The current error of each failing part of the platform."""
    pass_seconds: float = 0
    """How long the latest pass took."""
    _misses: Counter[str] = field(default_factory=Counter)
    _next_pass: float = 0
    _to_probe: Rota[str] = field(default_factory=Rota)
    _to_check: Rota[str] = field(default_factory=Rota)
    _wants_full_pass: bool = True

    async def check_drift(self) -> None:
        await self.check("disk", self.headroom.check)
        await self.check_caddy()
        if self._wants_full_pass:
            await self.full_pass()
        elif time.monotonic() >= self._next_pass:
            await self.partial_pass()
        await self._check_idleness()

    async def full_pass(self) -> None:
        self._wants_full_pass = False
        await self._make_pass(self._labels())

    async def partial_pass(self) -> None:
        """Over servers that are awake, routes that are missing or stray, and the apps whose turn it is."""
        routed = self.routes.labels()
        urgent = (self.records.where(should_run).keys() - routed) | (routed - self.records.labels())
        quiet = self._to_check.take(QUIET_APPS_PER_PASS, self._labels)
        damaged = await self._make_pass({*self.records.where(_is_awake), *urgent, *quiet})

        # Whatever has damaged one quiet app has probably damaged others.
        if self._to_check.has_more and any(not self.observer.may_have_instances(each) for each in damaged):
            self._wants_full_pass = True

    def _labels(self) -> set[str]:
        return self.desired.labels() | self.records.labels() | self.routes.labels()

    async def _make_pass(self, labels: set[str]) -> list[str]:
        """Plan for these and for each app that has an instance, and queue those with something to do.

        The engine is asked for one listing. Returns the apps that were live, and need repair.
        """
        started = time.monotonic()
        instances: defaultdict[str, list[Instance]] = defaultdict(list)

        async def list_instances() -> None:
            for instance in await self.runtime.instances():
                instances[instance.app].append(instance)

        was_down = "runtime" in self.faults
        engine_answers = await self.check("runtime", list_instances)
        # No server was looked at meanwhile.
        self._wants_full_pass |= was_down and engine_answers
        self.signals.with_instances |= instances.keys()

        damaged = []
        for count, label in enumerate([*instances, *(labels - instances.keys())], start=1):
            if not self.queue.is_busy(label) and label not in self.queue.faults:
                with self.isolating(label):
                    if engine_answers or not self.observer.may_have_instances(label):
                        lane = _lane_for(self.observer.observation(label, instances.get(label, ())))
                        if lane is not None:
                            self.queue.add(label, lane)
                        if lane is Lane.REPAIR:
                            damaged.append(label)
            if count % APPS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)

        self.pass_seconds = time.monotonic() - started
        pause = len(labels) * PAUSE_SECONDS_PER_APP
        self._next_pass = time.monotonic() + min(max(pause, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        return damaged

    @contextmanager
    def isolating(self, label: str) -> Iterator[None]:
        """Keep one app's error from ending the work on the rest. The app's own run retries and reports it."""
        try:
            yield
        except Exception:
            if label not in self.queue.faults:
                log.exception("Could not check %s", label)
                self.queue.add(label)

    async def check_caddy(self) -> None:
        await self.check("caddy", self.caddy.converge)

    async def check_liveness(self) -> None:
        running = self.records.where(has_instance)
        due = set(self._to_probe.take(PROBES_PER_ROUND, running.keys))
        suspects = (
            record
            for label, record in running.items()
            if label in due or (record.live and record.live.instance in self._misses)
        )
        serving = [instance for _, instance in self._serving(suspects)]
        answers = await asyncio.gather(*map(self.lifecycle.responds, serving), return_exceptions=True)

        silent = [instance for instance, answer in zip(serving, answers, strict=True) if answer is False]
        self._misses = Counter({instance.id: self._misses[instance.id] + 1 for instance in silent})
        hung = [instance for instance in silent if self._misses[instance.id] >= LIVENESS_FAILURE_THRESHOLD]
        self.signals.hung = {instance.id for instance in hung}
        for instance in silent:
            self.signals.unanswered.add(instance.app)
            self.queue.add(instance.app)

    async def _check_idleness(self) -> None:
        sleepers = {
            instance.app: (instance.id, record.live.since, record.app.spec.sleep_after)
            for record, instance in self._serving(self.records.where(_may_fall_asleep).values())
            if record.live and record.app.spec.sleep_after
        }
        unvisited = await self.door.idle_seconds(sleepers) if sleepers else {}

        now = datetime.now(UTC)
        self.signals.idle_seconds = idle = {}
        for label, seconds in unvisited.items():
            instance_id, since, sleep_after = sleepers[label]
            idle[instance_id] = min(seconds, (now - since).total_seconds())
            if idle[instance_id] >= sleep_after.total_seconds():
                self.queue.add(label)

    def _serving(self, among: Iterable[Record]) -> Iterator[tuple[Record, Instance]]:
        """The serving instances, read from the routes: the engine's latest listing may be older."""
        for record in among:
            label, route = record.app.name.label, None
            with self.isolating(label):
                route = self.routes.get(label)
            if route and route.upstream and record.live and record.live.instance:
                yield (
                    record,
                    Instance(id=record.live.instance, app=label, address=route.upstream, state="running"),
                )

    async def check(self, part: str, check: Callable[[], Awaitable[object]]) -> bool:
        try:
            await check()
        except PlatformFault as fault:
            if self.faults.get(part) != str(fault):
                log.error("%s", fault)
            self.faults[part] = str(fault)
            return False

        self.faults.pop(part, None)
        return True


def _lane_for(observation: Observation) -> Lane | None:
    """None if there is nothing to do."""
    if not plan(observation):
        return None

    record = observation.record
    is_repair = record is not None and record.live is not None and record.app == observation.desired
    return Lane.REPAIR if is_repair else Lane.BULK


def _is_awake(record: Record) -> bool:
    return is_server(record) and should_run(record) and not record.asleep


def _may_fall_asleep(record: Record) -> bool:
    return has_instance(record) and record.app.spec.sleep_after is not None
