"""Carries out the steps of a plan."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import assert_never
from uuid import NAMESPACE_URL, uuid5

from desired_state.app import App
from reconciler.builds.builder import Builder
from reconciler.control.admission import Admission
from reconciler.control.interruption import Interrupted
from reconciler.control.pending_builds import PendingBuilds
from reconciler.control.publisher import Publisher
from reconciler.control.refusals import Refusals
from reconciler.control.restarts import Restarts
from reconciler.control.reverting import Reverter
from reconciler.control.rollout import Rollout
from reconciler.instances.disk_accounts import DiskAccounts
from reconciler.instances.health import Unhealthy, is_closed
from reconciler.instances.lifecycle import Lifecycle
from reconciler.ledger import events
from reconciler.ledger.events import Event
from reconciler.ledger.job_runs import forget_runs
from reconciler.logs.visits import VisitLog
from reconciler.planning import backoff, probation
from reconciler.planning.plan import Observation
from reconciler.planning.steps import (
    Deploy,
    Discard,
    Forget,
    Publish,
    Purge,
    RecordCrash,
    Restart,
    Revert,
    SaveRecord,
    SettleVolume,
    Sleep,
    Step,
    StopForRestart,
)
from reconciler.runtimes.contract import Instance, Runtime
from reconciler.runtimes.release import Release, ServerRelease
from reconciler.state.desired import Desired
from reconciler.state.records import Live, Record, Records
from reconciler.state.secrets import Secrets
from reconciler.system.faults import AppFault, Failure, MissingImage
from reconciler.volumes.store import Volumes

KILLED = Failure(
    code="app_crashed",
    cause="killed",
    message="The app was stopped from outside.",
    hint="If this goes on, it may be short of memory: raise resources.memory with configure.",
)
HUNG = Failure(
    code="app_crashed",
    cause="hung",
    message="The app stopped answering requests.",
    hint="Look for an endless loop, or long synchronous work that belongs in a scheduled job.",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Applier:
    desired: Desired
    records: Records
    secrets: Secrets
    builder: Builder
    pending_builds: PendingBuilds
    admission: Admission
    lifecycle: Lifecycle
    rollout: Rollout
    restarts: Restarts
    reverter: Reverter
    runtime: Runtime
    volumes: Volumes
    disk_accounts: DiskAccounts
    publisher: Publisher
    refusals: Refusals
    visits: VisitLog
    note: Callable[[Event], None]
    erase: Callable[[App], Awaitable[None]]
    """Deletes what the gateway keeps of an app whose file is gone."""

    async def apply(self, label: str, step: Step, seen: Observation) -> bool:
        """Apply one step. False if it waits for a build or for admission, which queues the app again."""
        match step:
            case SaveRecord(record):
                await self.records.put(record)
            case Publish(None):
                self.publisher.withdraw(label)
            case Publish(route) if route and route.moved_to and seen.instances:
                await self.restarts.redirect(label, route)
            case Publish(route):
                assert route is not None
                await self.publisher.publish(label, route)
            case RecordCrash():
                await self._record_crash(self._record(label), step, seen.release)
            case Discard(instance):
                await self._discard(instance, seen.record)
            case SettleVolume(keep):
                settle = self.volumes.commit if keep else self.volumes.undo
                await settle(self._record(label).app.id)
            case Restart():
                return await self._restart(self._record(label), seen.release)
            case StopForRestart():
                await self.restarts.stop_for_restart(self._record(label))
            case Revert():
                await self.reverter.revert(self._record(label))
            case Deploy(_, serving):
                return await self.rollout.deploy(self._record(label), serving)
            case Sleep():
                await self.restarts.put_to_sleep(self._record(label))
            case Purge(app_id):
                await self._purge(self._record(label), app_id)
            case Forget():
                await self.runtime.forget(label)
                self.records.remove(label)
            case _:
                assert_never(step)
        return True

    def _record(self, label: str) -> Record:
        record = self.records.get(label)
        assert record is not None, "a plan saves an app's record before it acts on the app"
        return record

    async def _discard(self, instance: Instance, record: Record | None) -> None:
        versions = () if record is None else (record.app, record.live.app) if record.live else (record.app,)
        await self.lifecycle.discard(instance, *versions)

    async def _record_crash(self, record: Record, crash: RecordCrash, release: Release | None) -> None:
        strikes, failure = backoff.KILLED, KILLED
        instance = crash.instance
        ending = await self._ending(crash)
        if ending and instance and record.live and isinstance(release, ServerRelease):
            diagnosis = await self.lifecycle.diagnose(
                record.live.app, release, instance, ending, has_served=True
            )
            strikes, failure = backoff.CRASHED, replace(diagnosis, code="app_crashed")
        elif crash.hung:
            strikes, failure = backoff.CRASHED, HUNG

        await self._count_crash(record, strikes, failure)

    async def _ending(self, crash: RecordCrash) -> Unhealthy | None:
        """None unless the app's server ended by itself."""
        if crash.instance and crash.instance.state == "exited":
            end = await self.runtime.exited(crash.instance)
            return None if backoff.is_a_kill(end) else Unhealthy(end, None)
        if crash.instance and crash.hung and await is_closed(crash.instance.address):
            return Unhealthy(None, None)
        return None

    async def _count_crash(self, record: Record, strikes: int, failure: Failure) -> None:
        failure = await self.refusals.explain(record.app, failure)
        now = datetime.now(UTC)
        after = record.without_instance().changed(crashes=backoff.count_crash(record, strikes, failure, now))
        if after.live and after.live.is_server:
            # Only a change from what it has just been tried with forgives its crashes.
            after = after.changed(live=after.live.changed(writes=self.disk_accounts.writes(after.live.app)))
        if strikes >= backoff.CRASHED or backoff.is_looping(after, now):
            after = probation.after_ending(after, failure, now)
        await self.records.put(after)

        if backoff.is_looping(after, now) and not backoff.is_looping(record, now):
            payload = {"cause": failure.cause, "message": failure.message}
            self.note(
                Event(
                    type="app.crash_looping",
                    app=record.app,
                    outcome="FAIL",
                    error_code=failure.code,
                    payload=payload,
                )
            )

    async def _restart(self, record: Record, release: Release | None) -> bool:
        live = record.live
        has_failed = record.probation and record.probation.failure
        if live is None or has_failed or backoff.pause_left(record, datetime.now(UTC)):
            return True
        if not self.admission.admits_restart(record):
            return False

        try:
            if not (release and await self._restarts_as_built(record, live, release)):
                build = await self.pending_builds.finished(live.app)
                if build is None:
                    return False
                await self.restarts.restart(record, live, build.task.result())
        except Interrupted:
            # The pause that follows is the newer version's turn.
            await self._count_crash(record, backoff.LOOP, HUNG)
            return True
        except AppFault as fault:
            failure = self.secrets.masked_failure(fault.failure, live.app)
            if failure.code == "health_check_failed":
                failure = replace(failure, code="app_crashed")
            await self._count_crash(record, backoff.CRASHED, failure)
            return True

        if record.crashes and record.crashes.last_at > live.since:
            self.note(
                Event(type="app.repaired", app=record.app, payload={"cause": record.crashes.failure.cause})
            )
        return True

    async def _restarts_as_built(self, record: Record, live: Live, release: Release) -> bool:
        try:
            await self.restarts.restart(record, live, release)
        except MissingImage:
            return False
        return True

    async def _purge(self, record: Record, app_id: str) -> None:
        label = record.app.name.label
        is_current = app_id == record.app.id

        if not self.desired.uses_data(app_id, except_by=label):
            await self.volumes.purge(app_id)
            self.disk_accounts.forget(app_id)
            await self.builder.forget(app_id)
            await forget_runs(app_id)
            await asyncio.to_thread(self.visits.forget, app_id)
            await self.lifecycle.forget(app_id)
            if record.removed and is_current:
                await self.erase(record.app)
            # Before the record says so: after a crash the purge is repeated, and so is this.
            await events.record(_purged(record, app_id))

        if is_current:
            await self.refusals.forget(label)
            await self.runtime.forget(label)
            await self.records.put(record.changed(purged=True, live=None, probation=None, attempts=()))
        else:
            former = {key: given_up for key, given_up in record.former_ids.items() if key != app_id}
            await self.records.put(record.changed(former_ids=former))


def _purged(record: Record, app_id: str) -> Event:
    since = record.former_ids.get(app_id, record.retired_at)
    return Event(
        id=uuid5(NAMESPACE_URL, f"trueup:purge:{app_id}:{since}"),
        type="app.purged",
        app=record.app.changed(spec=record.app.spec.changed(id=app_id)),
        payload={"appId": app_id, "purgedAt": datetime.now(UTC).isoformat()},
    )
