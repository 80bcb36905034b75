"""All that the gateway may ask of the reconciler."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from desired_state.app import App
from desired_state.platform import Platform, ResolvedApp, ResolvedJob
from desired_state.snapshot import Snapshot
from reconciler.builds.builder import UsedImage
from reconciler.builds.detection import Inspection
from reconciler.builds.runs_as import RunsAs
from reconciler.control.queries import LogSource
from reconciler.egress.calls import Calls
from reconciler.ledger.job_runs import JobRun
from reconciler.logs.paging import Page, Query
from reconciler.planning.status import ObservedStatus
from reconciler.runtimes.contract import Usage
from reconciler.state.desired import HeldRemovals
from reconciler.state.holds import Hold
from reconciler.state.records import Record
from reconciler.volumes.limits import Standing
from reconciler.wiring import Parts


@dataclass(frozen=True, slots=True, kw_only=True)
class Overview:
    commit: str | None
    """The state commit that is being applied."""
    platform: Platform
    held_removals: HeldRemovals | None
    holds: Mapping[str, Hold]
    """The holds that are not commits yet, by label."""
    faults: Mapping[str, str]
    """The current error of each failing part of the platform."""
    app_faults: Mapping[str, str]
    """The platform's faults that keep an app from converging, by label."""
    pass_seconds: float
    """How long the latest pass took."""
    rule_losses: int
    """How often the firewall's rules were lost and put back, since this process started."""


class Reconciler:
    """Makes the machine match the state repository. Call `notice_commit` after each commit to it."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.commands = parts.commands
        self.connections = parts.connections
        self.data = parts.data
        self.images = parts.builder.images
        self.registries = parts.registries
        self.packages = parts.packages
        self.traffic = parts.traffic
        self.visits = parts.visits

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._parts.running()

    def overview(self) -> Overview:
        applied = self._parts.desired.applied
        return Overview(
            commit=applied.commit,
            platform=applied.platform,
            held_removals=applied.held,
            holds=dict(self._parts.desired.holds),
            faults=dict(self._parts.resync.faults),
            app_faults=dict(self._parts.queue.faults),
            pass_seconds=self._parts.resync.pass_seconds,
            rule_losses=self._parts.network.losses,
        )

    def resolve(self, app: App) -> ResolvedApp:
        """The app with the platform's defaults filled in."""
        return self._parts.desired.applied.platform.complete(app)

    def status(self, app: App) -> ObservedStatus:
        return self._parts.queries.status(app)

    def fault(self, label: str) -> str | None:
        """The platform's fault that keeps the app from converging. It is being retried."""
        faults = self._parts.resync.faults if self._parts.observer.may_have_instances(label) else {}
        return self._parts.queue.faults.get(label) or faults.get("runtime") or faults.get("network")

    def problems(self, app: App) -> list[str]:
        """What its owner should know, beyond its status."""
        record, fault = self.record(app), self.fault(app.name.label)
        runs_as = self.runs_as(app)
        return [
            *(self.images.problems(app) if self.status(app).status == "BUILDING" else ()),
            *([fault] if fault else []),
            *(runs_as.problems if runs_as else ()),
            *self._parts.builder.problems(app),
            *self._parts.admission.problems(app.name.label),
            *self._parts.rollout.problems(app.name.label),
            *self._parts.disk_watcher.problems(app),
            *self.connections.problems(app),
            *self._parts.database_watcher.problems(app),
            *(self.data.problems(record) if record else ()),
        ]

    async def calls_not_allowed(self, app: App) -> list[Calls]:
        """Its recent calls that were refused or only recorded, and that no grant has covered since."""
        return await self._parts.refusals.outstanding(self.resolve(app))

    def variable_warnings(self, app: App, names: Collection[str]) -> list[str]:
        return list(self._parts.builder.variable_warnings(app, names))

    def runs_as(self, app: App) -> RunsAs | None:
        """What the live version was recognised as."""
        record = self.record(app)
        return self._parts.builder.runs_as(app.id, record.live.release) if record and record.live else None

    def base_image(self, record: Record) -> UsedImage | None:
        """What the live version runs on, if it is a server."""
        live = record.live
        return self._parts.builder.image_of(live.app, live.release) if live and live.is_server else None

    def disk_use(self, app: App) -> Standing | None:
        """As last measured. None for an app that has no working folder."""
        return self._parts.disk_accounts.standing(app.id)

    def largest_apps(self, count: int) -> list[tuple[ResolvedApp, Standing]]:
        """By their last measured use of the disk, largest first."""
        return self._parts.disk_watcher.largest(count)

    async def measure_disk_use(self, app: App) -> None:
        """Bring `disk_use` up to date, if that takes no more than a moment."""
        await self._parts.disk_watcher.refresh(app)

    def record(self, app: App) -> Record | None:
        return self._parts.queries.record(app)

    def record_at(self, label: str) -> Record | None:
        """The record of whichever app has this label, or last had it."""
        return self._parts.records.get(label)

    def records(self) -> Iterator[Record]:
        return iter(self._parts.records)

    def records_where(self, test: Callable[[Record], object]) -> Collection[Record]:
        """Costs only as much as there are of them, if `test` is the same function each time."""
        return self._parts.records.where(test).values()

    def watch_records(self, changed: set[str]) -> None:
        """From now on, add to this set the label of each record that is written or removed."""
        self._parts.records.watch(changed)

    async def log(self, app: App, source: LogSource, query: Query) -> Page:
        return await self._parts.queries.log(app, source, query)

    async def usage(self, app: App) -> Usage | None:
        return await self._parts.queries.usage(app)

    async def inspect(self, app: App, repository: Path, commit: str) -> Inspection:
        """What kind of app a commit is, without building it."""
        return await self._parts.builder.inspect(app, repository, commit)

    def subscribe_to_routes(self, callback: Callable[[str], None]) -> None:
        """`callback` gets the label of each route that is written or removed."""
        self._parts.publisher.subscribers.append(callback)

    def expecting(self, before: Snapshot, draft: Snapshot) -> AbstractContextManager[None]:
        """For a block that commits the draft or raises. Its deploys begin now, and go live if it lands."""
        return self._parts.triggers.expecting(before, draft)

    def notice_commit(self) -> None:
        self._parts.triggers.committed.set()

    async def settled(self, label: str, seconds: float) -> bool:
        """Wait until the latest commit, hold or suspension has been applied to the app, or has failed."""
        await self._parts.triggers.read_state()
        return await self._parts.progress.settled(label, seconds)

    async def routed(self, label: str, seconds: float) -> bool:
        """Wait until the app's route says who may open it now, or that it is closed."""
        await self._parts.triggers.read_state()
        return await self._parts.progress.routed(label, seconds)

    async def lift_hold(self, label: str) -> None:
        """Remove a hold that has been committed. The commit is read first, so the app never starts."""
        await self._parts.triggers.read_state()
        self._parts.desired.lift_hold(label)

    async def update_ledger(self) -> None:
        """Bring the ledger up to date, for a read that must show the latest change."""
        await self._parts.triggers.read_state()
        await self._parts.ledger.catch_up()

    async def run_job(self, app: ResolvedApp, job: ResolvedJob, wait_seconds: float) -> JobRun:
        return await self._parts.jobs.run_now(app, job, wait_seconds)
