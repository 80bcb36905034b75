"""The reconciler's parts, what each is handed, and the loops that drive them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from desired_state.app import App
from desired_state.names import AppName
from desired_state.repository import StateRepository
from desired_state.sealing import SealingKeys
from reconciler.builds.builder import Builder
from reconciler.builds.sources import Sources
from reconciler.connections.connections import Connections
from reconciler.control.admission import Admission
from reconciler.control.apply import Applier
from reconciler.control.controller import Controller
from reconciler.control.data import Data
from reconciler.control.database_watcher import DatabaseWatcher
from reconciler.control.disk_watcher import DiskWatcher
from reconciler.control.grants import GrantPublisher
from reconciler.control.headroom import Headroom
from reconciler.control.network_watch import NetworkWatch
from reconciler.control.observe import Observer, Signals
from reconciler.control.pending_builds import PendingBuilds
from reconciler.control.progress import Progress
from reconciler.control.publisher import Publisher
from reconciler.control.queries import Queries
from reconciler.control.refusals import Refusals
from reconciler.control.restarts import Restarts
from reconciler.control.resync import Resync
from reconciler.control.reverting import Reverter
from reconciler.control.rollout import Rollout
from reconciler.control.starts import Starts
from reconciler.control.triggers import Triggers
from reconciler.databases.reaching import policy_for_database
from reconciler.egress.image_registries import ImageRegistries
from reconciler.egress.policy_files import PolicyFiles
from reconciler.instances.disk_accounts import DiskAccounts
from reconciler.instances.lifecycle import Lifecycle
from reconciler.instances.migrating import Migrator
from reconciler.jobs.commands import Commands
from reconciler.jobs.runner import JobRunner
from reconciler.jobs.scheduler import JobScheduler
from reconciler.ledger.backlog import Backlog
from reconciler.ledger.changes import RevisionReader
from reconciler.ledger.merges import Merges
from reconciler.ledger.writer import LedgerWriter
from reconciler.logs.collector import Collector
from reconciler.logs.traffic import TrafficLog
from reconciler.logs.visits import VisitLog
from reconciler.logs.watcher import LogWatcher
from reconciler.packages.packages import Packages
from reconciler.planning.plan import should_run
from reconciler.routes.caddy import Caddy
from reconciler.routes.door_link import DoorLink
from reconciler.routes.table import RouteTable
from reconciler.runtimes.contract import Runtime
from reconciler.settings import ReconcilerSettings
from reconciler.stacks.container.stack import ContainerStack
from reconciler.stacks.node.stack import NodeStack
from reconciler.stacks.python.stack import PythonStack
from reconciler.stacks.static import StaticStack
from reconciler.state.desired import Desired
from reconciler.state.records import Records
from reconciler.state.secrets import Secrets
from reconciler.state.used_secrets import UsedSecrets
from reconciler.system.disk import Disk
from reconciler.system.faults import PlatformFault
from reconciler.system.reserve import Reserve
from reconciler.system.tasks import Queue, every, supervise
from reconciler.volumes.store import Volumes

RESYNC_SECONDS = 2
CONNECTIONS_SECONDS = 5
STOP_POLL_SECONDS = 0.5
NETWORK_POLL_SECONDS = 1
COLLECTION_HOURS = 1
SHUTDOWN_GRACE_SECONDS = 5
RUNS_PER_LANE = 8
MEMORY_POLL_SECONDS = 1
DATABASE_POLL_SECONDS = 1


class Parts:
    def __init__(
        self,
        settings: ReconcilerSettings,
        *,
        repository: StateRepository,
        keys: SealingKeys,
        runtime: Runtime,
        sources: Sources,
        repository_name: Callable[[AppName], str],
        erase: Callable[[App], Awaitable[None]],
        scheduler: AsyncIOScheduler,
        merges: Merges | None = None,
    ) -> None:
        home = settings.home
        self._settings = settings
        self._runtime = runtime
        self._scheduler = scheduler
        self._caddy = Caddy(settings)

        records = self.records = Records(home.records)
        desired = self.desired = Desired(repository, records, home)
        queue = self.queue = Queue(
            "converge", self._run, retry=True, width=RUNS_PER_LANE, on_run=self._progressed
        )
        signals = self.signals = Signals()
        door = self._door = DoorLink(home, on_wake=self._wake, admin_socket=settings.admin_socket)
        self.registries = ImageRegistries(settings, keys)
        containers = ContainerStack(self.registries, lambda: desired.applied.platform)
        builder = self.builder = Builder(
            settings,
            runtime,
            sources,
            [PythonStack(settings), NodeStack(settings), StaticStack(), containers],
            runtimes=lambda: desired.applied.platform.runtimes,
            live_releases=self._live_releases,
            relatives=desired.relatives,
            recorded_images=lambda: desired.applied.platform.images,
            on_unused_image=lambda: scheduler.add_job(self._collect, id="collect", replace_existing=True),
        )
        self.packages = Packages(settings, records, builder)
        volumes = self._volumes = Volumes(settings, runtime.owner)
        routes = RouteTable(home.routes)
        publisher = self.publisher = Publisher(desired, records, routes)
        self._grants = GrantPublisher(desired, PolicyFiles(home), policy_for_database(settings))
        refusals = self.refusals = Refusals(desired, home)
        self._used_secrets = UsedSecrets(home.logs)
        secrets = Secrets(keys, self._used_secrets, volumes.databases.secrets)
        pending_builds = self._pending_builds = PendingBuilds(builder, secrets, on_end=queue.add)
        self.ledger = LedgerWriter(
            RevisionReader(repository, repository_name),
            desired,
            records,
            Backlog(home.ledger_backlog),
            queue.is_busy,
            merges,
        )
        disk_accounts = self.disk_accounts = DiskAccounts(
            records, volumes, runtime, note=self.ledger.note, on_change=queue.add
        )
        connections = self.connections = Connections(settings, desired, keys, isolated=runtime.isolated)
        self.traffic = TrafficLog(home.logs)
        self.visits = VisitLog(home.door)
        logs = Collector(home.logs, runtime, secrets, self.traffic)
        self._log_watcher = LogWatcher(records, logs, self.traffic, self.ledger.note)
        lifecycle = self._lifecycle = Lifecycle(
            settings, runtime, builder, volumes, secrets, disk_accounts, connections, logs
        )
        jobs = self.jobs = JobRunner(
            desired=desired,
            records=records,
            builder=builder,
            lifecycle=lifecycle,
            runtime=runtime,
            volumes=volumes,
            disk_accounts=disk_accounts,
            secrets=secrets,
            logs=home.logs,
            report=self.ledger.report_run,
            on_end=queue.add,
        )
        admission = self.admission = Admission(jobs, Starts(settings.memory_reserve, on_turn=queue.add))
        self._job_scheduler = JobScheduler(scheduler, jobs)
        self.commands = Commands(jobs, secrets, home.logs)
        self.data = Data(
            records=records,
            volumes=volumes,
            disk_accounts=disk_accounts,
            runtime=runtime,
            jobs=jobs,
            door=door,
            publisher=publisher,
            queue=queue,
        )
        self.disk_watcher = DiskWatcher(
            records, volumes, disk_accounts, lambda label: queue.is_busy(label) or jobs.is_running(label)
        )
        self.database_watcher = DatabaseWatcher(records, volumes.databases, partial(Disk.of, home.data))

        observer = self.observer = Observer(
            desired=desired,
            records=records,
            runtime=runtime,
            routes=routes,
            builder=builder,
            volumes=volumes,
            disk_accounts=disk_accounts,
            signals=signals,
            retention=settings.retention,
        )
        rollout = self.rollout = Rollout(
            settings=settings,
            desired=desired,
            records=records,
            secrets=secrets,
            pending_builds=pending_builds,
            admission=admission,
            lifecycle=lifecycle,
            migrator=Migrator(builder, lifecycle, runtime),
            runtime=runtime,
            volumes=volumes,
            disk_accounts=disk_accounts,
            publisher=publisher,
            door=door,
            jobs=jobs,
            signals=signals,
            refusals=refusals,
        )
        restarts = Restarts(
            desired=desired,
            records=records,
            lifecycle=lifecycle,
            volumes=volumes,
            disk_accounts=disk_accounts,
            publisher=publisher,
            door=door,
            signals=signals,
        )
        applier = Applier(
            desired=desired,
            records=records,
            secrets=secrets,
            builder=builder,
            pending_builds=pending_builds,
            admission=admission,
            lifecycle=lifecycle,
            rollout=rollout,
            restarts=restarts,
            reverter=Reverter(records=records, volumes=volumes, door=door, jobs=jobs),
            runtime=runtime,
            volumes=volumes,
            disk_accounts=disk_accounts,
            publisher=publisher,
            refusals=refusals,
            note=self.ledger.note,
            erase=erase,
            visits=self.visits,
        )
        self._controller = Controller(
            desired=desired,
            records=records,
            observer=observer,
            applier=applier,
            publisher=publisher,
            builder=builder,
            pending_builds=pending_builds,
            volumes=volumes,
            jobs=jobs,
            job_scheduler=self._job_scheduler,
            runtime=runtime,
            reserve=Reserve(home),
            on_step=self._progressed,
        )
        self.resync = Resync(
            desired=desired,
            records=records,
            routes=routes,
            runtime=runtime,
            observer=observer,
            signals=signals,
            queue=queue,
            lifecycle=lifecycle,
            caddy=self._caddy,
            headroom=Headroom(home, self._largest_labels, self.ledger.note),
            door=door,
        )
        self.network = NetworkWatch(runtime, self.ledger.note)
        self.triggers = Triggers(
            desired=desired,
            runtime=runtime,
            queue=queue,
            resync=self.resync,
            publisher=publisher,
            grants=self._grants,
            connections=connections,
            ledger=self.ledger,
            on_step=self._progressed,
        )
        self.queries = Queries(
            desired=desired,
            records=records,
            builder=builder,
            runtime=runtime,
            logs=logs,
            traffic=self.traffic,
            secrets=secrets,
            retention=settings.retention,
        )
        self.progress = Progress(
            desired=desired, records=records, routes=routes, queries=self.queries, queue=queue
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._runtime.close)
            stack.push_async_callback(self._caddy.close)
            # Before the runtime closes the network of apps that are running already.
            await self.desired.refresh()
            await self.resync.check("grants", self._grants.publish)
            # Static sites and the gateway work without an engine, so a stopped one does not stop us.
            await self.resync.check("runtime", self._runtime.open)
            await self._volumes.migrate()
            stack.callback(self._volumes.databases.server.close)
            await self.builder.open()
            stack.push_async_callback(self.builder.close)
            await stack.enter_async_context(self._door.running())
            stack.push_async_callback(self.disk_watcher.close)
            stack.push_async_callback(self.jobs.close)
            stack.push_async_callback(self._pending_builds.close)
            # A hand-over that is cut short leaves its app down until we are back.
            stack.push_async_callback(self.queue.close, SHUTDOWN_GRACE_SECONDS)

            await self._resume()
            loops: dict[str, Callable[[], Awaitable[None]]] = {
                "follow commits": self.triggers.follow_commits,
                "follow holds": every(STOP_POLL_SECONDS, self.triggers.read_stops),
                "follow the runtime": self.triggers.follow_runtime,
                "write the ledger": self.ledger.keep_up,
                "take snapshots": partial(
                    self.data.keep_snapshotting, self._settings.snapshot_every_minutes * 60
                ),
                "watch the disk": self.disk_watcher.keep_watching,
                "measure all apps' data": self.disk_watcher.keep_making_rounds,
                "watch apps' databases": every(DATABASE_POLL_SECONDS, self.database_watcher.check),
                "look for free memory": every(MEMORY_POLL_SECONDS, self._advance_starts),
                "look for drift": every(RESYNC_SECONDS, self.resync.check_drift),
                "repair grants": every(RESYNC_SECONDS, self._repair_grants),
                "check the connections": every(
                    CONNECTIONS_SECONDS, partial(self.resync.check, "connections", self.connections.resync)
                ),
                "mend the network": every(
                    NETWORK_POLL_SECONDS, partial(self.resync.check, "network", self.network.check)
                ),
                **self._log_watcher.loops(),
                **self.packages.loops(),
                "look for hung apps": every(self._settings.liveness_seconds, self.resync.check_liveness),
            }
            for purpose, loop in loops.items():
                await stack.enter_async_context(supervise(purpose, loop))
            self._scheduler.add_job(self._collect, "interval", hours=COLLECTION_HOURS)
            yield

    async def _resume(self) -> None:
        """At start-up, schedule the apps' jobs and queue the apps that have work to do."""
        await self.desired.refresh()
        for record in self.records:
            if should_run(record) and record.live:
                with self.resync.isolating(record.app.name.label):
                    self._job_scheduler.resume(record.app)
                    # It may have been started before its secrets were kept.
                    self._used_secrets.add(record.live.app)
                    if record.live.app.spec.database:
                        self._volumes.databases.resume(record.app.id)

        await self.resync.check_caddy()
        await self.resync.partial_pass()
        self.triggers.note_held_removals()

    async def _collect(self) -> None:
        with suppress(PlatformFault):
            await self._runtime.collect(await asyncio.to_thread(self.builder.images_in_use))

    async def _run(self, label: str) -> float | None:
        before = self.records.get(label)
        with self.admission.during_run(label):
            pause = await self._controller.run(label)

        # While a file moves, its two names wait for each other.
        after = self.records.get(label)
        if after is not before:
            for app_id in {record.app.id for record in (before, after) if record}:
                for other in self.records.with_id(app_id):
                    if other is not after:
                        self.queue.add(other.app.name.label)
        return pause

    async def _repair_grants(self) -> None:
        await self.resync.check("grants", self._grants.repair)

    async def _advance_starts(self) -> None:
        self.admission.starts.advance()

    def _largest_labels(self, count: int) -> list[tuple[str, int]]:
        return [(app.name.label, standing.used.bytes) for app, standing in self.disk_watcher.largest(count)]

    def _live_releases(self, app_id: str) -> list[str]:
        return [each.release for record in self.records.with_id(app_id) for each in record.versions]

    def _progressed(self, label: str) -> None:
        self.progress.notify(label)
        self.ledger.touch(label)
        self.packages.lister.touch(label)

    def _wake(self, label: str) -> None:
        self.signals.visitors_waiting.add(label)
        self.signals.unanswered.add(label)
        record = self.records.get(label)
        self.admission.expect_visitor(label, is_asleep=record is not None and record.asleep)
        self.queue.add(label)
