"""What the reconciler remembers of each app. It is on disk, so healing needs neither Git nor the database."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from desired_state.fields import RuntimeName
from desired_state.platform import ResolvedApp
from reconciler.system.faults import Failure
from reconciler.system.files import replace_file

log = logging.getLogger(__name__)

ATTEMPTS_KEPT = 5


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


def _likely_runtime(live: dict[str, Any]) -> RuntimeName:
    """For a record that is older than the field. The planner corrects it from the release."""
    return "static" if live["app"].spec.runtime == "static" and not live["instance"] else "node"


class Conflicts(Stored):
    """Files that both the app and its repository have changed."""

    kept: tuple[str, ...]
    """The app's copy won."""
    replaced: tuple[str, ...]
    """These are code, so the release's won."""
    snapshot: str | None
    """Has the app's copies of those."""


class Writes(Stored):
    """What a process may write in its working folder. It is fixed when the process starts."""

    file_bytes: int | None = None
    """The size past which no file can be written."""
    writable: bool = True
    is_restricted: bool = False
    """It started over its limit on disk."""

    def calls_for_restart_from(self, had: "Writes | None") -> bool:
        """A lower cap on one file can wait for the next start, since measuring enforces the limit."""
        had = had or Writes()
        if (self.is_restricted, self.writable) != (had.is_restricted, had.writable):
            return True
        return had.file_bytes is not None and (self.file_bytes is None or self.file_bytes > had.file_bytes)


class Live(Stored):
    """The last version that answered."""

    app: ResolvedApp
    release: str
    commit: str
    since: datetime
    """When its instance, or the release if it is static, began to serve."""
    deployed_at: datetime
    instance: str | None = None
    """None for a static release, and while the app is asleep, stopped or awaiting a restart."""
    runtime: RuntimeName = Field(default_factory=_likely_runtime)
    """What the commit turned out to be, whatever the app's file says."""
    conflicts: Conflicts | None = None
    writes: Writes | None = None
    """What it was last started with."""
    start_seconds: float | None = None
    """How long it took to answer when it was deployed."""

    @property
    def is_server(self) -> bool:
        return self.runtime != "static"


class Attempt(Stored):
    """A deployment that ran to its end."""

    id: str
    fingerprint: str
    source_commit: str
    state_commit: str
    finished_at: datetime
    phases: dict[str, int]
    """Milliseconds."""
    failure: Failure | None = None
    outgrown_disk: int | None = None
    """The app's `resources.disk`, if it failed for want of room. With more, it is tried again."""
    egress: tuple[str, ...] = ()
    """The app's grants at the time. If it failed for a refused call, it is tried again with more."""
    overturns: str | None = None
    """The id that it had while it counted as a success."""


class Probation(Stored):
    """What it takes to go back from the live version, which has yet to prove itself."""

    attempts: tuple[str, ...]
    """Those that put it live."""
    proven: Live | None
    snapshot: str | None
    """The data from before `since`."""
    since: datetime
    """When visitors first reached a version after the proven one."""
    until: datetime
    watch: timedelta | None
    """How long it must stay up to be `HEALTHY`. None once it has."""
    endings: int = 0
    failure: Failure | None = None
    """Set once it has failed."""


class Crashes(Stored):
    """The crashes since the app last stayed up."""

    strikes: int
    last_at: datetime
    failure: Failure


class Record(Stored):
    version: Literal[1] = 1
    app: ResolvedApp
    """The last valid spec, with the platform's defaults filled in."""
    live: Live | None = None
    attempts: tuple[Attempt, ...] = ()
    crashes: Crashes | None = None
    probation: Probation | None = None
    asleep: bool = False
    removed: bool = False
    """Its file has left the state repository."""
    retired_at: datetime | None = None
    """When it was first seen destroyed or removed. Retention counts from here, whatever a file claims."""
    purged: bool = False
    former_ids: dict[str, datetime] = {}
    """Ids that this name used to have, whose data is retained, and when each was given up."""

    @property
    def attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def is_watched(self) -> bool:
        return self.probation is not None and self.probation.watch is not None

    @property
    def decided_attempts(self) -> tuple[Attempt, ...]:
        watched = self.probation.attempts if self.probation and self.probation.watch else ()
        return tuple(each for each in self.attempts if each.id not in watched)

    @property
    def outcome(self) -> Attempt | None:
        """The latest attempt, unless it is still being watched."""
        return self.attempt if self.attempt in self.decided_attempts else None

    @property
    def versions(self) -> tuple[Live, ...]:
        """Those that may have to start."""
        return tuple(filter(None, (self.live, self.probation.proven if self.probation else None)))

    def with_attempt(self, attempt: Attempt) -> Self:
        return self.changed(attempts=(*self.attempts, attempt)[-ATTEMPTS_KEPT:])

    def without_instance(self) -> Self:
        return self.changed(live=self.live.changed(instance=None)) if self.live else self


def has_instance(record: Record) -> bool:
    return record.live is not None and record.live.instance is not None


def is_server(record: Record) -> bool:
    return record.live is not None and record.live.is_server


class Records:
    """One file per app, by label, with all of them kept in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records: dict[str, Record] = {}
        self._labels_by_id: dict[str, tuple[str, ...]] = {}
        self._selections: dict[Callable[[Record], object], dict[str, Record]] = {}
        self._watchers: list[set[str]] = []
        for path in folder.glob("*.json"):
            try:
                self._index(path.stem, _parse(path.read_bytes()))
            except (OSError, ValueError, LookupError, TypeError, AttributeError):
                log.error("%s is damaged. Its app is deployed afresh and keeps its data.", path)

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self._records.values()))

    def labels(self) -> set[str]:
        return set(self._records)

    def get(self, label: str) -> Record | None:
        return self._records.get(label)

    def with_id(self, app_id: str) -> list[Record]:
        """More than one while an app's file is being moved to another name."""
        return [self._records[label] for label in self._labels_by_id.get(app_id, ())]

    def where(self, test: Callable[[Record], object]) -> Mapping[str, Record]:
        """By label, those that pass. It is kept up to date, so ask again with the same function."""
        return self._selection(test).copy()

    def count(self, test: Callable[[Record], object]) -> int:
        return len(self._selection(test))

    def watch(self, changed: set[str]) -> None:
        """From now on, add to this set the label of each record that is written or removed."""
        self._watchers.append(changed)

    async def put(self, record: Record) -> None:
        label = record.app.name.label
        content = record.model_dump_json(by_alias=True).encode()
        await asyncio.to_thread(replace_file, self._path(label), content, mode=0o600)
        self._unindex(label)
        self._index(label, record)

    def remove(self, label: str) -> None:
        self._path(label).unlink(missing_ok=True)
        self._unindex(label)

    def _selection(self, test: Callable[[Record], object]) -> dict[str, Record]:
        if test not in self._selections:
            self._selections[test] = {label: each for label, each in self._records.items() if test(each)}
        return self._selections[test]

    def _path(self, label: str) -> Path:
        return self._folder / f"{label}.json"

    def _index(self, label: str, record: Record) -> None:
        # Equal specs become one, which halves their memory and makes comparing them free.
        if record.live and record.live.app is not record.app and record.live.app == record.app:
            record = record.changed(live=record.live.changed(app=record.app))
        self._records[label] = record
        self._labels_by_id[record.app.id] = (*self._labels_by_id.get(record.app.id, ()), label)
        for test, selection in self._selections.items():
            if test(record):
                selection[label] = record

    def _unindex(self, label: str) -> None:
        if record := self._records.pop(label, None):
            labels = self._labels_by_id.pop(record.app.id)
            if others := tuple(each for each in labels if each != label):
                self._labels_by_id[record.app.id] = others

        for selection in self._selections.values():
            selection.pop(label, None)
        for changed in self._watchers:
            changed.add(label)


def _parse(content: bytes) -> Record:
    """A spec takes most of the time, so one that is there twice is validated once."""
    fields = from_json(content)
    if (live := fields.get("live")) and live["app"] == fields["app"]:
        live["app"] = fields["app"] = ResolvedApp.model_validate(fields["app"])
    return Record.model_validate(fields)
