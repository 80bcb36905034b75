"""Whether a server may start now, or must wait for its jobs, for its turn or for memory.

A step that is refused ends its run, and the app is queued again when the wait is over. So a wait never
blocks a repair, a hold or a newer change. It lasts for as long as each run of the app asks again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from reconciler.control.starts import Starts
from reconciler.jobs.runner import JobRunner
from reconciler.state.records import Record


@dataclass(frozen=True, slots=True)
class Admission:
    jobs: JobRunner
    starts: Starts
    _awaited: set[str] = field(default_factory=set)
    """Labels of the apps that a visitor is waiting for."""
    _woken: set[str] = field(default_factory=set)
    """Labels of those among them that were asleep."""
    _queued: set[str] = field(default_factory=set)
    """Labels of those whose latest run was refused a start."""
    _deferred: set[str] = field(default_factory=set)
    """Labels of those whose latest run was refused a deploy that their jobs must not overtake."""

    def admits_restart(self, record: Record) -> bool:
        if record.live is None or not record.live.is_server:
            return True

        # One that we stopped ourselves, as for a deploy that then failed, takes back the memory that it had.
        has_died = record.crashes is not None and record.crashes.last_at > record.live.since
        was_stopped = not has_died and record.app.name.label not in self._woken
        return self._admits_start(record, is_repair=True, replaces=was_stopped)

    def admits_deploy(self, record: Record, *, is_serving: bool) -> bool:
        """For a server's release that is built. A stateless one shares no data with its jobs."""
        label = record.app.name.label
        is_down = not is_serving and not record.asleep

        if not record.app.spec.stateless and self.jobs.defer_deploy(label, is_down=is_down):
            self._deferred.add(label)
            return False
        if self._admits_start(record, is_repair=False, replaces=is_serving):
            return True

        # Memory may be short for days, and jobs are not kept back for that long.
        if not self.starts.lacks_memory(label):
            self._deferred.add(label)
        return False

    def expect_visitor(self, label: str, *, is_asleep: bool) -> None:
        self._awaited.add(label)
        if is_asleep:
            self._woken.add(label)

    @contextmanager
    def during_run(self, label: str) -> Iterator[None]:
        """Afterwards, gives up the run's turn, and the waits that it has not renewed."""
        self._queued.discard(label)
        self._deferred.discard(label)
        was_awaited = label in self._awaited
        try:
            yield
        finally:
            if label not in self._deferred:
                self.jobs.end_deferral(label)
            if label not in self._queued:
                self.starts.withdraw(label)
                self.starts.finish(label)
                if was_awaited:
                    self._awaited.discard(label)
                    self._woken.discard(label)

    def problems(self, label: str) -> Iterator[str]:
        yield from self.jobs.problems(label)
        yield from self.starts.problems(label)

    def _admits_start(self, record: Record, *, is_repair: bool, replaces: bool) -> bool:
        label = record.app.name.label
        if self.starts.ask(
            record.app, is_repair=is_repair, is_awaited=label in self._awaited, replaces=replaces
        ):
            return True

        self._queued.add(label)
        return False
