"""Putting a version live. Two versions of an app never write its data at once.

The order of the steps is what makes a crash harmless. The record names the new instance only once it is
healthy, and visitors reach it only after that. Until then it is a stray, which the next run discards,
putting the data back and restarting the last good release.
"""

import asyncio
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

from desired_state.platform import ResolvedApp
from reconciler.builds.causes import Cause, Step
from reconciler.control.admission import Admission
from reconciler.control.interruption import Interrupted, unless
from reconciler.control.observe import Signals
from reconciler.control.pending_builds import PendingBuilds
from reconciler.control.previews import PreviewData
from reconciler.control.publisher import Publisher
from reconciler.control.refusals import Refusals
from reconciler.control.stopwatch import Stopwatch
from reconciler.instances.disk_accounts import DiskAccounts
from reconciler.instances.lifecycle import Lifecycle
from reconciler.instances.migrating import Migrator
from reconciler.instances.settings import HealthSettings
from reconciler.jobs.runner import JobRunner
from reconciler.planning import probation
from reconciler.planning.plan import route_to, route_while, runtime_of
from reconciler.routes.door_link import DoorLink
from reconciler.routes.handover import Handover
from reconciler.runtimes.contract import Instance, Runtime
from reconciler.runtimes.release import Release, ServerRelease
from reconciler.state.desired import Desired
from reconciler.state.expectation import Expectation
from reconciler.state.fingerprint import fingerprint, runs_alike
from reconciler.state.records import Attempt, Conflicts, Live, Probation, Record, Records, Writes
from reconciler.state.secrets import Secrets
from reconciler.system.faults import AppFault, Failure, KilledAtStart, PlatformFault
from reconciler.volumes.store import CannotCopy, Volumes

ABANDONED_STOP_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Started:
    instance: Instance
    seconds: float | None
    conflicts: Conflicts | None = None
    writes: Writes | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rollout:
    settings: HealthSettings
    desired: Desired
    records: Records
    secrets: Secrets
    pending_builds: PendingBuilds
    admission: Admission
    lifecycle: Lifecycle
    migrator: Migrator
    runtime: Runtime
    volumes: Volumes
    disk_accounts: DiskAccounts
    publisher: Publisher
    door: DoorLink
    jobs: JobRunner
    signals: Signals
    refusals: Refusals
    _killed_once: dict[str, str] = field(default_factory=dict)
    """By label, the fingerprint of a version that has been given its second try."""
    _long_requests: dict[str, int] = field(default_factory=dict)
    """By label, how many a deploy is waiting for."""

    async def deploy(self, record: Record, serving: Instance | None) -> bool:
        """Deploy the record's spec, and record the attempt. False while it waits to be built or admitted."""
        app, expectation = record.app, self.desired.expectation
        if self.desired.app(app.name.label) != app:
            return True

        copies, building = PreviewData(self.volumes, self.runtime), self.pending_builds.finished(app)
        build = await (copies.provide_during(app, building) if app.spec.is_preview else building)
        if build is None:
            return False

        try:
            release = build.task.result()
            # Only a hand-over can be undone whole, so nothing else begins ahead of its commit.
            if not self._is_hand_over(record, release):
                await _require_commit(expectation, app)

            if app.spec.is_preview and isinstance(release, ServerRelease):
                await copies.provide(app)

            if not isinstance(release, ServerRelease):
                await self._swap_files(record, release, serving, build.stopwatch)
            elif serving is None and await self._has_strays(app.name.label):
                return True
            elif serving and self._runs_already(record, release):
                assert record.live is not None
                started = Started(serving, record.live.start_seconds, writes=record.live.writes)
                await self._go_live(record, release, build.stopwatch, started)
            elif not self.admission.admits_deploy(record, is_serving=serving is not None):
                self.pending_builds.put_back(app, build)
                return False
            elif app.spec.stateless:
                await self._overlap(record, release, serving, build.stopwatch)
            else:
                await self._hand_over(record, release, serving, build.stopwatch, expectation)
        except Interrupted:
            return True
        except CannotCopy as fault:
            failure = Cause.DISK_FULL.failure(Step.SNAPSHOT, str(fault))
            await self._fail(record, build.stopwatch, failure, expectation)
        except AppFault as fault:
            if isinstance(fault, KilledAtStart) and self._killed_once.get(app.name.label) != fingerprint(app):
                self._killed_once[app.name.label] = fingerprint(app)
                raise PlatformFault("The new version was stopped from outside as it started.") from fault
            failure = self.secrets.masked_failure(fault.failure, app)
            await self._fail(record, build.stopwatch, failure, expectation)

        self._killed_once.pop(app.name.label, None)
        return True

    def problems(self, label: str) -> Iterator[str]:
        if count := self._long_requests.get(label):
            yield f"The deploy waits up to a minute for long requests ({count}). The old version serves."

    async def _start(
        self, app: ResolvedApp, release: ServerRelease, new: Instance, replaced: Live | None
    ) -> float:
        start = self.lifecycle.start(app, release, new, self.lifecycle.patience(app, replaced))
        return await unless(partial(self._is_overtaken, app), start)

    async def _migrate(
        self, app: ResolvedApp, release: ServerRelease, commands: list[str], writes: Writes | None = None
    ) -> None:
        if commands:
            await unless(partial(self._is_overtaken, app), self.migrator.run(app, release, commands, writes))

    async def _migrate_while_serving(self, record: Record, release: ServerRelease) -> None:
        """The old version writes meanwhile, so nothing is put back by itself."""
        app = record.app
        if not (commands := await self.migrator.due(app, release, record.live)):
            return

        snapshot = await self.volumes.snapshot(app.id, f"before deploying {release.commit[:7]}", nullcontext)
        try:
            await self._migrate(app, release, commands)
        except AppFault as fault:
            hint = f"{fault.failure.hint} The snapshot {snapshot.id} has the database as it was."
            raise AppFault(replace(fault.failure, hint=hint)) from fault

    async def _pause(self, app: ResolvedApp, handover: Handover) -> None:
        label = app.name.label
        try:
            on_wait = partial(self._long_requests.__setitem__, label)
            await unless(partial(self._is_overtaken, app), handover.pause_and_drain(on_wait=on_wait))
        finally:
            self._long_requests.pop(label, None)

    def _is_overtaken(self, app: ResolvedApp) -> bool:
        latest = self.desired.running(app.name.label)
        return latest is None or fingerprint(latest) != fingerprint(app)

    def _is_hand_over(self, record: Record, release: Release) -> bool:
        has_data = isinstance(release, ServerRelease) and not record.app.spec.stateless
        return has_data and not self._runs_already(record, release)

    async def _has_strays(self, label: str) -> bool:
        """Ask the engine, which the observer skips until a build shows that the app is a server."""
        self.signals.with_instances.add(label)
        return bool(await self.runtime.instances(label))

    async def _hand_over(
        self,
        record: Record,
        release: ServerRelease,
        old: Instance | None,
        stopwatch: Stopwatch,
        expectation: Expectation,
    ) -> None:
        app = record.app
        label = app.name.label

        stopwatch.begin("stage")
        migrations = await self.migrator.due(app, release, record.live)
        async with (
            self.jobs.paused(label),
            self.door.handover(label) as handover,
            self.volumes.deploying(app.id, release) as begin,
        ):
            # Even at its limit, since this version may free space and then need to write.
            writes = (await self.disk_accounts.admit(app)).unrestricted_writes
            new = await self.lifecycle.stage(app, release, writes)

            if record.live:
                stopwatch.begin("drain")
                await self._pause(app, handover)
                await self.publisher.publish(label, route_while(app, "starting"))

            try:
                if old:
                    await self.runtime.stop(old)

                stopwatch.begin("start")
                async with self.disk_accounts.placing(app):
                    conflicts = await begin()
                async with self.disk_accounts.trial(app):
                    await self._migrate(app, release, migrations, writes)
                    seconds = await self._start(app, release, new, record.live)
                    standing = await self.disk_accounts.reconsider(app)

                if standing.is_restricted:
                    writes = standing.writes
                    await self.lifecycle.discard(new, app)
                    new = await self.lifecycle.stage(app, release, writes)
                    await self._start(app, release, new, record.live)
                await _require_commit(expectation, app)
            except Exception:
                # We stopped the old instance, so its exit must not count as a crash.
                await self.records.put(record.without_instance())
                async with self.disk_accounts.placing(app):
                    await self._abandon(new)
                    await self.volumes.undo(app.id)
                raise

            await self._go_live(record, release, stopwatch, Started(new, seconds, conflicts, writes))

    async def _abandon(self, new: Instance) -> None:
        """What it could still save is about to be undone, and visitors are waiting."""
        stopping = asyncio.create_task(self.runtime.stop(new))
        try:
            if not (await asyncio.wait([stopping], timeout=ABANDONED_STOP_SECONDS))[0]:
                await self.runtime.kill(new.app)
            await stopping
        finally:
            stopping.cancel()

    async def _overlap(
        self, record: Record, release: ServerRelease, old: Instance | None, stopwatch: Stopwatch
    ) -> None:
        """Deploy a stateless app: the old version serves until the new one is healthy."""
        app = record.app

        stopwatch.begin("stage")
        async with self.door.handover(app.name.label) as handover:
            new = await self.lifecycle.stage(app, release)

            stopwatch.begin("start")
            await self._migrate_while_serving(record, release)
            seconds = await self._start(app, release, new, None)

            if old:
                stopwatch.begin("drain")
                await self._pause(app, handover)
            await self._go_live(record, release, stopwatch, Started(new, seconds))

    async def _swap_files(
        self, record: Record, release: Release, old: Instance | None, stopwatch: Stopwatch
    ) -> None:
        if old is None:
            # Files have no data to protect, so visitors need not wait for the record to reach the disk.
            await self.publisher.publish(record.app.name.label, route_to(record.app, release, None))
            await self._go_live(record, release, stopwatch)
            return

        async with self.door.handover(old.app) as handover:
            await self._pause(record.app, handover)
            await self._go_live(record, release, stopwatch)

    async def _go_live(
        self, record: Record, release: Release, stopwatch: Stopwatch, started: Started | None = None
    ) -> None:
        """`started` is None for a static release."""
        app, instance = record.app, started.instance if started else None
        now = datetime.now(UTC)
        live = Live(
            app=app,
            release=release.key,
            runtime=runtime_of(release),
            commit=release.commit,
            since=now,
            deployed_at=now,
            instance=instance and instance.id,
            conflicts=started and started.conflicts,
            writes=started and started.writes,
            start_seconds=started.seconds if started else 0,
        )
        attempt = self._attempt(app, stopwatch, None)
        record = self._on_probation(record, release, attempt) if started else record.changed(probation=None)
        await self.records.put(record.with_attempt(attempt).changed(live=live, crashes=None, asleep=False))

        if self.volumes.pending(app.id):
            await self.volumes.commit(app.id)
        await self.publisher.publish(app.name.label, route_to(app, release, instance))

    def _on_probation(self, record: Record, release: Release, attempt: Attempt) -> Record:
        app, live = record.app, record.live
        but_for_restart = app.changed(spec=app.spec.changed(restarted_at=live and live.app.spec.restarted_at))
        if self._runs_already(record.changed(app=but_for_restart), release):
            return probation.continued(record, attempt)

        new = Probation(
            attempts=(attempt.id,),
            proven=live and live.changed(instance=None),
            snapshot=self.volumes.volume(app.id).pending_id(),
            since=attempt.finished_at,
            until=attempt.finished_at + timedelta(seconds=self.settings.probation_seconds),
            watch=timedelta(seconds=self.settings.watch_seconds) or None,
        )
        return probation.begun(record, new)

    async def _fail(
        self, record: Record, stopwatch: Stopwatch, failure: Failure, expectation: Expectation
    ) -> None:
        if not await expectation.confirms(record.app.name.label):
            return

        last_phase = timedelta(milliseconds=next(reversed(stopwatch.stop().values()), 0))
        failure = await self.refusals.explain(record.app, failure, within=last_phase)
        current = self.records.get(record.app.name.label) or record
        await self.records.put(current.with_attempt(self._attempt(record.app, stopwatch, failure)))

    def _runs_already(self, record: Record, release: Release) -> bool:
        """As after a rollback from a version that never went live, or once secrets are sealed anew."""
        live = record.live
        if live is None or live.release != release.key:
            return False

        try:
            return runs_alike(live.app, record.app, self.secrets.env_of)
        except AppFault:
            return False

    def _attempt(self, app: ResolvedApp, stopwatch: Stopwatch, failure: Failure | None) -> Attempt:
        assert app.spec.revision is not None
        return Attempt(
            id=str(uuid4()),
            fingerprint=fingerprint(app),
            source_commit=app.spec.revision,
            state_commit=self.desired.applied.commit or "",
            finished_at=datetime.now(UTC),
            phases=stopwatch.stop(),
            failure=failure,
            egress=app.spec.egress,
            outgrown_disk=app.spec.resources.disk if failure and failure.cause == Cause.DISK_FULL else None,
        )


async def _require_commit(expectation: Expectation, app: ResolvedApp) -> None:
    if not await expectation.confirms(app.name.label):
        raise Interrupted
