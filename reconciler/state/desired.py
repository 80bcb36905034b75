"""What each app should be: the state repository, read so that a bad revision can do no harm.

An invalid file leaves its app as it last was. So does an unreadable repository, and a revision that
drops too many apps at once or drops any by rewriting history, until an admin gives the go-ahead.
"""

import asyncio
import logging
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from desired_state.app import App
from desired_state.platform import Platform, ResolvedApp
from desired_state.repository import StateRepository, Unreadable
from desired_state.snapshot import Snapshot
from reconciler.state.expectation import Expectation
from reconciler.state.holds import Hold, Holds, Stop
from reconciler.state.records import Record, Records
from reconciler.state.removals import awaiting_go_ahead, is_removed
from reconciler.state.suspensions import suspensions
from reconciler.system.files import replace_file
from reconciler.system.home import Home

log = logging.getLogger(__name__)


class HeldRemovals(BaseModel):
    model_config = ConfigDict(frozen=True)

    commit: str
    """What `allowRemovalsOf` in platform.yaml must say for these to go ahead."""
    labels: frozenset[str]


class AppliedRevision(BaseModel):
    """The state commit that is being applied, saved so that it survives a restart."""

    model_config = ConfigDict(frozen=True)

    commit: str | None = None
    platform: Platform = Platform()
    held: HeldRemovals | None = None


def applied_path(records: Path) -> Path:
    return records / "state.reading"


def load_applied(records: Path) -> AppliedRevision:
    path = applied_path(records)
    try:
        return AppliedRevision.model_validate_json(path.read_bytes()) if path.exists() else AppliedRevision()
    except (OSError, ValidationError):
        log.error("%s is damaged. It is made again from the state repository.", path)
        return AppliedRevision()


def desired_app(
    label: str, snapshot: Snapshot | None, applied: AppliedRevision, record: Record | None
) -> ResolvedApp | None:
    """The app as it should be, with the platform's defaults filled in. None if its file is gone."""
    recorded = record.app if record and not record.removed else None
    if snapshot is None:
        return recorded
    if recorded and recorded.name in snapshot.invalid:
        # History comes first: the record may have missed the last valid commit, or be under a hold.
        app = snapshot.last_valid(recorded.name)
        return applied.platform.complete(app) if app and app.id == recorded.id else recorded
    if app := snapshot.by_label(label):
        return applied.platform.complete(app)

    # On a new host there is no record, and history says what a broken file last said.
    holder = snapshot.label_holder(label)
    if record is None and holder and (app := snapshot.last_valid(holder)):
        return None if snapshot.by_id(app.id) else applied.platform.complete(app)
    return recorded if applied.held and label in applied.held.labels else None


class Desired:
    def __init__(self, repository: StateRepository, records: Records, home: Home) -> None:
        self._repository = repository
        self._records = records
        self._home = home
        self._holds = Holds(home.holds)
        self._lock = asyncio.Lock()
        self._as_recorded: dict[str, Record] = {}
        """Records whose spec is known to be the desired one, until a commit concerns them."""
        self._stops: dict[str, Stop] = {}
        self.expectation = Expectation()
        self.holds: dict[str, Hold] = {}
        self.applied = load_applied(home.records)
        self.snapshot: Snapshot | None = None
        self.refresh_stops()

    def app(self, label: str) -> ResolvedApp | None:
        if expected := self.expectation.apps.get(label):
            return self.with_stop(expected)

        record = self._records.get(label)
        if record and self._as_recorded.get(label) is record:
            return self.with_stop(record.app)

        app = desired_app(label, self.snapshot, self.applied, record)
        if record and app == record.app:
            app, self._as_recorded[label] = record.app, record
        return self.with_stop(app) if app else None

    def expect(self, expectation: Expectation) -> set[str]:
        """Act on this in place of the one before, until a commit is read. Returns the labels of both."""
        former, self.expectation = self.expectation, expectation
        former.end(self.applied.commit)
        return {*former.apps, *expectation.apps}

    def with_stop(self, app: ResolvedApp) -> ResolvedApp:
        """The app as disabled, if it is on hold or suspended. A preview stops with its app."""
        stop = self._stops.get(app.name.label) or self._stops.get(app.main_name.label)
        return stop.over(app) if stop else app

    def refresh_stops(self) -> set[str]:
        """Read holds and suspensions, and return the labels whose stop began or ended."""
        self.holds = self._holds.all()
        stops = suspensions(self._home) | self.holds
        changed = stops.keys() ^ self._stops.keys()
        # A stop stays as it was first read: one with no date of its own would differ at each reading.
        self._stops = {label: self._stops.get(label, stop) for label, stop in stops.items()}
        return changed | {each.name.label for label in changed for each in self._previews_at(label)}

    def redirected_from(self, label: str) -> ResolvedApp | None:
        app = self.snapshot.redirected_from(label) if self.snapshot else None
        return self.with_stop(self.applied.platform.complete(app)) if app else None

    def relatives(self, app: App) -> list[str]:
        """The ids of a preview's app, or of an app's previews."""
        if app.spec.is_preview:
            return [app.main_id]
        return [each.id for each in self._previews_at(app.name.label) if each.main_id == app.id]

    def _previews_at(self, label: str) -> list[App]:
        name = self.snapshot.label_holder(label) if self.snapshot else None
        return self.snapshot.previews(name) if self.snapshot and name else []

    def lift_hold(self, label: str) -> None:
        self._holds.lift(label)

    def labels(self) -> set[str]:
        return self.snapshot.labels() if self.snapshot else set()

    def running(self, label: str) -> ResolvedApp | None:
        """None unless the app is to run."""
        app = self.app(label)
        return app if app and app.spec.state == "running" else None

    def is_unknown(self, label: str) -> bool:
        """Whether neither Git nor a record describes this app. If so, whatever runs is left alone."""
        if self._records.get(label) or self.app(label):
            return False
        return self.snapshot is None or self.snapshot.label_holder(label) is not None

    def uses_data(self, app_id: str, *, except_by: str) -> bool:
        """Whether an app under another name uses or retains the data of this id."""
        app = self.snapshot.by_id(app_id) if self.snapshot else None
        if app and app.name.label != except_by:
            return True
        others = (record for record in self._records.with_id(app_id) if record.app.name.label != except_by)
        return any(not record.purged for record in others) or any(
            app_id in record.former_ids
            for label, record in self._records.where(_has_former_ids).items()
            if label != except_by
        )

    async def refresh(self) -> set[str]:
        """Read the head of the repository, and return the labels that it may concern."""
        async with self._lock:
            try:
                if self.snapshot and self._repository.head() == self.snapshot.commit:
                    return set()
                snapshot, rewritten = await asyncio.to_thread(self._read)
            except Unreadable:
                return set()

            platform = snapshot.platform
            # What all apps may call is published in one place, and only builds read the images' digests.
            was = self.applied.platform
            concerns_all = platform != was and platform.changed(egress=was.egress, images=was.images) != was
            if self.snapshot is None or concerns_all:
                changed = self._records.labels() | snapshot.labels()
            else:
                names = snapshot.changed_since(self.snapshot)
                changed = {name.label for name in names}
                changed |= snapshot.former_labels(names) | self.snapshot.former_labels(names)

            previous = self.applied
            held = self._held_removals(snapshot, changed, rewritten)
            applied = AppliedRevision(commit=snapshot.commit, platform=platform, held=held)
            content = applied.model_dump_json(by_alias=True).encode()
            await asyncio.to_thread(replace_file, applied_path(self._home.records), content)

            self.snapshot, self.applied = snapshot, applied
            concerned = changed | self.expect(Expectation())
            concerned |= previous.held.labels if previous.held else set()
            for label in concerned:
                self._as_recorded.pop(label, None)
            return concerned

    def _read(self) -> tuple[Snapshot, bool]:
        snapshot = self._repository.snapshot()
        previous = self.applied.commit
        descends = previous in (None, snapshot.commit) or self._repository.is_ancestor(
            previous, snapshot.commit
        )
        return snapshot, not descends

    def _held_removals(self, snapshot: Snapshot, changed: set[str], rewritten: bool) -> HeldRemovals | None:
        held = self.applied.held
        already_held = held.labels if held else frozenset()
        still_held = frozenset(label for label in already_held if self._is_removed(label, snapshot))

        go_ahead = snapshot.platform.allow_removals_of
        if held and go_ahead and held.commit.startswith(go_ahead):
            still_held = frozenset()

        if removed := {label for label in changed - already_held if self._is_removed(label, snapshot)}:
            # An app that an earlier commit removed counts on neither side, even if it still runs.
            before = (
                record.app
                for record in self._records
                if not record.removed
                and (record.app.name.label in removed or not is_removed(record.app, snapshot))
            )
            gone = (record.app for record in map(self._records.get, removed) if record and not record.removed)
            if waiting := awaiting_go_ahead(gone, before, snapshot, rewritten=rewritten):
                labels = still_held | {app.name.label for app in waiting}
                return HeldRemovals(commit=snapshot.commit, labels=labels)
        return HeldRemovals(commit=held.commit, labels=still_held) if held and still_held else None

    def _is_removed(self, label: str, snapshot: Snapshot) -> bool:
        record = self._records.get(label)
        return record is not None and record.retired_at is None and is_removed(record.app, snapshot)


def _has_former_ids(record: Record) -> bool:
    return bool(record.former_ids)
