"""Decides when to measure which app. An app cannot have grown unless the disk's free room has moved."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from desired_state.app import App
from desired_state.platform import ResolvedApp
from reconciler.instances import disk_wording
from reconciler.instances.disk_accounts import Account, DiskAccounts
from reconciler.state.records import Records, has_instance
from reconciler.system.tasks import Queue
from reconciler.volumes.limits import Standing
from reconciler.volumes.store import Volumes
from reconciler.volumes.usage import has_lost, lost_between

SMALLEST_STEP_BYTES = 256 * 1024
STEPS_IN_A_LIMIT = 100
ALARMING_SHARE = 1 / 8
"""Of the disk's free room. A likely writer is killed if that goes between two of its measurements."""
AGAIN_SECONDS = 1
PAUSE_PER_WALK = 200
"""Measuring an app by the clock takes no more than one part in this many of a core."""
ROUND_SECONDS = 3600
ROUND_PAUSE_SECONDS = 0.05
REFRESH_WAIT_SECONDS = 1


class DiskWatcher:
    def __init__(
        self, records: Records, volumes: Volumes, accounts: DiskAccounts, is_at_work: Callable[[str], bool]
    ) -> None:
        """`is_at_work` says whether a label has a job running or a start under way."""
        self._records = records
        self._volumes = volumes
        self._accounts = accounts
        self._is_at_work = is_at_work
        self._queue: Queue[str] = Queue("measure", self._check, retry=True)
        self._brakes: Queue[str] = Queue("stop", lambda app_id: accounts.brake(accounts.by_id[app_id]))
        self._to_shrink: set[str] = set()

    async def close(self) -> None:
        await self._brakes.close()
        await self._queue.close()

    async def keep_watching(self) -> None:
        gauge = self._accounts.gauge
        swept_at = gauge.moved
        for account in self._with_volumes():
            account.may_have_written = self._is_running(account)
            await asyncio.sleep(0)

        while True:
            gauge.look()
            if gauge.moved - swept_at >= SMALLEST_STEP_BYTES:
                swept_at = gauge.moved
                self._sweep()
            while self._accounts.to_measure:
                self._queue.add(self._accounts.to_measure.pop())
            await asyncio.sleep(gauge.pause)

    async def keep_making_rounds(self) -> None:
        """For what the gauge misses, such as growth that another app's deletions hide."""
        while True:
            for account in self._with_volumes():
                self._to_shrink.add(account.app.id)
                await self._queue.run(account.app.id)
                await asyncio.sleep(ROUND_PAUSE_SECONDS)
            await asyncio.sleep(ROUND_SECONDS)

    async def refresh(self, app: App) -> None:
        """For someone who is looking. If measuring takes long, the last figure stands meanwhile."""
        account = self._accounts.by_id.get(app.id)
        if account and account.standing and not account.placings:
            age = time.monotonic() - account.measured_at
            if age >= account.walk_seconds * PAUSE_PER_WALK:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._queue.run(app.id), REFRESH_WAIT_SECONDS)

    def largest(self, count: int) -> list[tuple[ResolvedApp, Standing]]:
        measured = ((each.app, each.standing) for each in self._accounts.by_id.values() if each.standing)
        return heapq.nlargest(count, measured, key=lambda pair: pair[1].used.bytes)

    def problems(self, app: App) -> Iterator[str]:
        account = self._accounts.by_id.get(app.id)
        if account and account.standing:
            if problem := disk_wording.problem_of(account.app, account.standing):
                yield problem
            if account.is_too_deep:
                yield disk_wording.TOO_DEEP

    def _with_volumes(self) -> Iterator[Account]:
        ids = set(self._volumes.ids())
        return (self._accounts.account(record.app) for record in self._records if record.app.id in ids)

    def _sweep(self) -> None:
        writers = [each for each in self._accounts.by_id.values() if each.may_have_written]
        for account in filter(self._is_outrunning, writers):
            self._brakes.add(account.app.id)
        for account in sorted(filter(self._is_due, writers), key=lambda each: -each.growth):
            self._queue.add(account.app.id)

    def _is_outrunning(self, account: Account) -> bool:
        """An app makes empty files faster than they can be counted, which a small disk cannot wait for."""
        standing, before, now = account.standing, account.disk_then, self._accounts.gauge.disk
        if standing is None or before is None or standing.enforced or account.was_braked or account.placings:
            return False
        if not has_lost(ALARMING_SHARE, before, now):
            return False

        lost = lost_between(before, now)
        is_suspect = account.is_likely_writer and _is_growing(account)
        if standing.restriction == "no_growth" and not is_suspect:
            # It may be making empty files again. Lost bytes show in a measurement soon enough.
            is_suspect, lost = True, replace(lost, bytes=0)
        return is_suspect and (standing.used + lost).reaches(standing.ceiling)

    def _is_due(self, account: Account) -> bool:
        standing = account.standing
        if self._queue.is_busy(account.app.id):
            return False
        if standing is None:
            return True

        # At half, so that the one who writes is known, and comes first, before it gets there.
        step = max(0 if standing.is_restricted else standing.room // 2, _smallest_step(standing))
        return self._accounts.gauge.moved - account.moved_then >= step

    def _is_running(self, account: Account) -> bool:
        label = account.app.name.label
        record = self._records.get(label)
        return (record is not None and has_instance(record)) or self._is_at_work(label)

    async def _check(self, app_id: str) -> float | None:
        """Returns the seconds until the app is measured again, however the disk moves."""
        account = self._accounts.by_id.get(app_id)
        if account is None:
            return None
        if not self._volumes.exists(app_id):
            account.may_have_written = False
            return None

        account.may_have_written = self._is_running(account)
        shrink_inherited = app_id in self._to_shrink
        self._to_shrink.discard(app_id)
        await self._accounts.check(account, shrink_inherited=shrink_inherited)

        standing = account.standing
        if standing is None:
            return None
        if _is_growing(account):
            return AGAIN_SECONDS
        if standing.level == "full" and (account.may_have_written or account.held_until > time.monotonic()):
            return max(AGAIN_SECONDS, account.walk_seconds * PAUSE_PER_WALK)
        return None


def _is_growing(account: Account) -> bool:
    return account.standing is not None and account.growth >= _smallest_step(account.standing)


def _smallest_step(standing: Standing) -> int:
    return max(standing.allowed.bytes // STEPS_IN_A_LIMIT, SMALLEST_STEP_BYTES)
