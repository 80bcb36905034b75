"""Brings the ledger up to date with Git and the records.

Those two are durable and the ledger follows them, so nothing waits for the database, and neither a
crash nor an outage leaves a gap in it. What cannot be derived from them waits in the backlog.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from desired_state.repository import Revision
from reconciler.ledger import deployments, events
from reconciler.ledger.backlog import Backlog, RunReport
from reconciler.ledger.changes import RevisionReader
from reconciler.ledger.deployments import Requested
from reconciler.ledger.events import Event
from reconciler.ledger.job_runs import close_interrupted_runs
from reconciler.ledger.merges import Merge, Merges
from reconciler.ledger.models import Bookmark, DeploymentRow
from reconciler.planning.plan import should_run
from reconciler.state.desired import Desired
from reconciler.state.fingerprint import fingerprint
from reconciler.state.records import Records
from reconciler.system.transactions import atomically

log = logging.getLogger(__name__)

FOLLOWER = "chronicle"
REVISIONS_PER_TRANSACTION = 100
APPS_PER_QUERY = 100
ATTEMPTS_PER_TRANSACTION = 25
# Rows are made on the event loop, and one commit can call for thousands.
ROWS_PER_INSERT = 200
# Long enough for a static deploy to finish first, and for a burst of changes to share a transaction.
GATHER_SECONDS = 0.1
FORGE_RETRY_SECONDS = 1


class LedgerWriter:
    def __init__(
        self,
        reader: RevisionReader,
        desired: Desired,
        records: Records,
        backlog: Backlog,
        is_busy: Callable[[str], bool],
        merges: Merges | None = None,
    ) -> None:
        self._merges = merges
        self._reader = reader
        self._desired = desired
        self._records = records
        self._is_busy = is_busy
        self._followed: str | None = None
        self._touched = records.labels()
        self._backlog = backlog
        self._restarted_at: datetime | None = datetime.now(UTC)
        """None once the runs that the restart interrupted have been closed."""
        self._behind = asyncio.Event()
        self._lock = asyncio.Lock()

    def touch(self, label: str) -> None:
        self._touched.add(label)
        self.wake()

    def note(self, event: Event) -> None:
        """Record an event that cannot be derived from a commit or a record."""
        self._backlog.add(event)
        self.wake()

    async def report_run(self, report: RunReport) -> None:
        """Record a job's run at once, or else when the database is back."""
        number = self._backlog.add(report)
        try:
            await self._backlog.write(number)
        except Exception as error:
            log.warning("A job's run is written down once the database answers: %r", error)
            self.wake()

    def wake(self) -> None:
        self._behind.set()

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(GATHER_SECONDS)
            self._behind.clear()
            if await self.catch_up():
                await self._behind.wait()
            else:
                await asyncio.sleep(FORGE_RETRY_SECONDS)

    async def catch_up(self) -> bool:
        """False if it has to wait for the forge to say who merged a commit."""
        async with self._lock:
            snapshot = self._desired.snapshot
            if snapshot and snapshot.commit != self._followed and not await self._follow(snapshot.commit):
                await self._backlog.write_all()
                return False

            # Only those touched so far, or a large commit's deploys would keep the caller to their end.
            touched = iter(list(self._touched))
            while labels := set(islice(touched, APPS_PER_QUERY)):
                self._touched -= labels
                try:
                    await self._report(labels)
                except BaseException:
                    self._touched |= labels
                    raise

            if unfinished := await deployments.unfinished_deployments(unless_alone_and=self._is_at_work):
                await atomically(partial(self._close_leftovers, unfinished))

            await self._backlog.write_all()
            if self._restarted_at:
                await close_interrupted_runs(self._restarted_at)
                self._restarted_at = None
            return True

    async def _follow(self, head: str) -> bool:
        bookmark = await Bookmark.get_or_none(follower=FOLLOWER)
        after = bookmark.position if bookmark else None
        merges = await self._merges.between(after, head) if self._merges else {}
        if merges is None:
            return False

        revisions = self._reader.repository.revisions(after, head)
        while batch := await asyncio.to_thread(self._read, revisions, merges, replaying=bookmark is None):
            await atomically(partial(_write, *batch))
        self._followed = head
        return True

    def _read(
        self, revisions: Iterator[Revision], merges: Mapping[str, Merge], *, replaying: bool
    ) -> tuple[str, list[Event], list[Requested]] | None:
        commit, happened, requested = None, [], []
        for revision in islice(revisions, REVISIONS_PER_TRANSACTION):
            # A commit's own date is whatever its author says, so it is used only when nothing better is left.
            new_events, new_requests = self._reader.read(
                revision, revision.time if replaying else datetime.now(UTC), merges.get(revision.commit)
            )
            commit = revision.commit
            happened += new_events
            requested += new_requests
        return (commit, happened, requested) if commit else None

    async def _report(self, labels: set[str]) -> None:
        attempts = iter(await deployments.unreported(filter(None, map(self._records.get, labels))))
        while batch := list(islice(attempts, ATTEMPTS_PER_TRANSACTION)):
            await atomically(partial(deployments.report_attempts, batch))

    def _is_at_work(self, label: str) -> bool:
        return self._is_busy(label) or label in self._touched

    async def _close_leftovers(self, unfinished: list[DeploymentRow]) -> None:
        """Close deployments that get no attempt: superseded ones, and repeats of what was tried."""
        newest = {row.app_id: row for row in unfinished}
        overtaken = [row for row in unfinished if row is not newest[row.app_id]]

        for row in newest.values():
            if self._is_at_work(row.label):
                continue

            app, record = self._desired.app(row.label), self._records.get(row.label)
            if app is None or fingerprint(app) != row.fingerprint or (record and not should_run(record)):
                overtaken.append(row)
            elif record and (attempt := record.outcome) and attempt.fingerprint == row.fingerprint:
                await deployments.close_like(row, attempt)

        await deployments.supersede(overtaken)


async def _write(commit: str, happened: list[Event], requested: list[Requested]) -> None:
    for start in range(0, len(happened), ROWS_PER_INSERT):
        await events.record(*happened[start : start + ROWS_PER_INSERT])
    for start in range(0, len(requested), ROWS_PER_INSERT):
        await deployments.open_deployments(requested[start : start + ROWS_PER_INSERT])
    await Bookmark.update_or_create({"position": commit}, follower=FOLLOWER)
