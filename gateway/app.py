"""The one place that wires everything together."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, cast

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from quart import Quart
from starlette.types import ASGIApp, Receive, Scope, Send

from desired_state.repository import StateRepository, Unreadable, Unwritable
from desired_state.sealing import SealingKeys
from gateway.actions.access_requests import AccessRequests
from gateway.actions.activity import Activity
from gateway.actions.agent_tokens import AgentTokens
from gateway.actions.app_data import AppData
from gateway.actions.base_images import ImageUpdates
from gateway.actions.bulk import Bulk
from gateway.actions.calls import CallReports
from gateway.actions.catalogue import Actions
from gateway.actions.configuring import Configuring
from gateway.actions.data_transfers import DataTransfers
from gateway.actions.data_urls import DataUrls
from gateway.actions.deployments import Deployments
from gateway.actions.env import Env
from gateway.actions.front_page import FrontPages
from gateway.actions.grants import ConnectedAgents
from gateway.actions.home import HomePages
from gateway.actions.inquiries import Inquiries
from gateway.actions.inventory import Inventory
from gateway.actions.jobs import Jobs
from gateway.actions.lifecycle import Lifecycle
from gateway.actions.logs import LogReading
from gateway.actions.moves import Moves
from gateway.actions.offers import Offers
from gateway.actions.ownership import Ownership
from gateway.actions.packages import PackageReports
from gateway.actions.people import People
from gateway.actions.preparing import Preparing
from gateway.actions.proposing import Proposing
from gateway.actions.pushes import Pushes
from gateway.actions.reading import Reading
from gateway.actions.renaming import Renaming
from gateway.actions.report import Reporter, Reports
from gateway.actions.reviewing import Reviewing
from gateway.actions.running import Running
from gateway.actions.succession import Succession
from gateway.actions.sweeper import Sweeper, erase
from gateway.actions.syncing import Syncing
from gateway.actions.traffic import TrafficHistory
from gateway.actions.unused import UnusedApps
from gateway.actions.usage import ROUND_SECONDS, Metering
from gateway.actions.visitors import Visitors
from gateway.approvals.service import Approvals
from gateway.approvals.tools import approvals
from gateway.backup.schedule import BackupSchedule
from gateway.client.published import Published
from gateway.core.database import OUTAGES, open_database
from gateway.door.passes import Passes
from gateway.forges.choice import create_forge, create_gitea, create_state
from gateway.git.credentials import PushCredentials
from gateway.git.endpoint import GitEndpoint
from gateway.identity.oauth.server import AuthorizationServer
from gateway.identity.service import Identity
from gateway.leadership import abandon
from gateway.mcp.apps import apps
from gateway.mcp.endpoint import McpEndpoint
from gateway.mcp.tool import Toolbox
from gateway.notices.mailer import Mailer
from gateway.observability.monitoring import Monitoring
from gateway.proposals.check import ChangeCheck
from gateway.proposals.choice import create_proposals
from gateway.proposals.merges import GiteaMerges
from gateway.rest.api import create_api
from gateway.rest.route import TRANSFER_PATH
from gateway.rest.uploads import UploadEndpoint
from gateway.settings import Settings
from gateway.web.console import ApprovalsOffer, create_console
from gateway.webhooks.service import Reviews
from reconciler.egress.call_totals import CallTotals
from reconciler.runtimes.choice import create_runtime
from reconciler.service import Reconciler
from reconciler.system.home import Home
from reconciler.system.reserve import Reserve
from reconciler.system.tasks import every, supervise
from reconciler.wiring import Parts

MCP_PATH = "/api/v1/internal-apps/mcp"
APPROVALS_PATH = "/api/v1/approvals/mcp"
TOOLBOXES: Mapping[str, Toolbox[Any]] = {MCP_PATH: apps, APPROVALS_PATH: approvals}
"""The tools of each endpoint. A bridge release includes them, to list them while signed out."""
SIGN_IN_PATHS = ("/auth/", "/oauth/")
"""Where even a GET writes."""
STATE_POLL_SECONDS = 0.25
SWEEP_SECONDS = 3
COMPACTION_HOURS = 6
FIRST_IMAGE_CHECK = timedelta(hours=1)
"""After a start, so that a gateway which keeps restarting does not use up a registry's rate limit."""


class Gateway:
    """An ASGI app. MCP, Git and uploads are served beside Quart, which would buffer their bodies."""

    def __init__(self, settings: Settings) -> None:
        home = settings.home
        self.settings = settings
        self._reserve = Reserve(home)
        # Without these defaults a run that the event loop delays is dropped.
        self.scheduler = AsyncIOScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

        gitea = self.gitea = create_gitea(settings)
        repository = _open_repository(home, is_mirror=gitea is not None)
        keys = SealingKeys.load(home.keys)
        state = self.state = create_state(repository, gitea)
        forge = self.forge = create_forge(settings, gitea)
        self.moves = Moves(home, state, forge)
        identity = self.identity = Identity(settings, state)
        oauth = self.oauth = AuthorizationServer(settings, state, identity)
        runtime = create_runtime(settings)
        parts = Parts(
            settings,
            repository=repository,
            keys=keys,
            runtime=runtime,
            sources=self.moves,
            repository_name=forge.full_name,
            erase=partial(erase, forge),
            merges=GiteaMerges(settings, gitea, state) if gitea else None,
            scheduler=self.scheduler,
        )
        reconciler = self.reconciler = Reconciler(parts)
        state.subscribe(lambda _: reconciler.notice_commit())
        if state.origin:
            state.origin.expecting = reconciler.expecting

        credentials = PushCredentials(home.secret("git"), groups_of=identity.groups.of)
        ownership = Ownership(state, reconciler.record_at)
        check = ChangeCheck(repository, keys, forge, settings.retention, runtime, reconciler.registries)
        published = Published(settings)
        proposals = self.proposals = create_proposals(settings, state, check, gitea, identity.groups.of)
        self.pushes = Pushes(settings, state, ownership, reconciler, forge)
        self.sweeper = Sweeper(state, reconciler, forge, self.pushes, self.moves, settings.retention)
        self.succession = Succession(state, identity.groups.members)
        self.mailer = Mailer(settings, state, reconciler, identity.groups, settings.retention)
        actions = self.actions = self._create_actions(ownership, keys, credentials, published)

        self.approvals = Approvals(settings, actions.proposing, identity)
        self.mcp: Mapping[str, McpEndpoint[Any]] = {
            MCP_PATH: McpEndpoint(apps, actions, oauth.gate(MCP_PATH, "apps")),
            APPROVALS_PATH: McpEndpoint(
                approvals, self.approvals.inbox, oauth.gate(APPROVALS_PATH, "approvals")
            ),
        }
        self.git = GitEndpoint(forge, credentials, self.pushes, settings)

        self.api = create_api(actions, identity.authenticate, settings.cors_origins)
        self.uploads = UploadEndpoint(actions.transfers, settings.cors_origins, otherwise=self.api)
        self.reviews = (
            Reviews(gitea, state, reconciler, self.pushes, check, proposals.request_refresh)
            if gitea
            else None
        )
        if self.reviews:
            self.api.register_blueprint(self.reviews.blueprint)
        self.monitoring = Monitoring(actions.syncing, settings.public_url)
        self.web = self._create_web(published)

    def _create_actions(
        self, ownership: Ownership, keys: SealingKeys, credentials: PushCredentials, published: Published
    ) -> Actions:
        settings, home, state = self.settings, self.settings.home, self.state
        reconciler, forge, identity = self.reconciler, self.forge, self.identity

        front_pages = FrontPages(settings, state, reconciler)
        passes = Passes(home.secret("passes"))
        home_pages = HomePages(settings, state)
        reconciler.subscribe_to_routes(home_pages.notice_route)
        access_requests = AccessRequests(settings, ownership, reconciler, identity.groups)
        unused = UnusedApps(ownership, reconciler)
        inquiries = Inquiries(ownership, access_requests, unused, settings.console_url)
        reading = Reading(
            settings, state, ownership, reconciler, passes, front_pages, identity.groups, inquiries
        )
        metering = Metering(ownership, reconciler)
        inventory = Inventory(settings, ownership, reconciler, metering)
        proposing = Proposing(self.proposals, ownership, reconciler)
        renaming = Renaming(settings, ownership, reconciler, self.moves)
        data = AppData(ownership, reconciler)
        urls = DataUrls(state, settings.public_url + TRANSFER_PATH, groups_of=identity.groups.of)
        images = ImageUpdates(state, reconciler, self.proposals)
        return Actions(
            reading=reading,
            logs=LogReading(ownership, reconciler),
            preparing=Preparing(
                settings, state, ownership, reconciler, forge, credentials, self.pushes, proposing, renaming
            ),
            renaming=renaming,
            offers=Offers(settings, ownership, reconciler),
            env=Env(ownership, keys, reconciler),
            deployments=Deployments(ownership, reconciler, forge),
            configuring=Configuring(ownership, reconciler, proposing, identity.groups),
            proposing=proposing,
            jobs=Jobs(ownership, reconciler),
            running=Running(ownership, reconciler),
            tokens=AgentTokens(identity.tokens, settings.public_url + MCP_PATH),
            agents=ConnectedAgents(identity.grants, published),
            people=People(settings, state, ownership, identity.employees),
            activity=Activity(ownership, reconciler),
            metering=metering,
            visitors=Visitors(settings, ownership, reconciler.visits),
            traffic=TrafficHistory(ownership, reconciler),
            calls=CallReports(CallTotals(home), ownership, reconciler),
            data=data,
            transfers=DataTransfers(data, reconciler.data, urls),
            inventory=inventory,
            reports=Reports(Reporter(settings, settings.default_images), inventory, reconciler, metering),
            packages=PackageReports(ownership, reconciler),
            bulk=Bulk(ownership, reconciler, unused, settings.retention),
            unused=unused,
            home=home_pages,
            access_requests=access_requests,
            inquiries=inquiries,
            reviewing=Reviewing(ownership, proposing, forge),
            syncing=Syncing(state, reconciler, inventory, images),
            images=images,
            lifecycle=Lifecycle(ownership, reading, reconciler, self.pushes, settings.retention),
        )

    def _create_web(self, published: Published) -> Quart:
        offer = ApprovalsOffer(
            self.settings.public_url + APPROVALS_PATH, bool(self.settings.dingtalk_client_id)
        )

        web = Quart(__name__, static_folder=None)
        web.register_blueprint(self.identity.blueprint)
        web.register_blueprint(self.oauth.blueprint)
        web.register_blueprint(published.blueprint())
        web.register_blueprint(self.approvals.blueprint)
        web.register_blueprint(create_console(self.actions, self.identity.authenticate, offer))
        web.register_blueprint(self.monitoring.blueprint)
        web.add_url_rule("/healthz", view_func=self._health)
        return web

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET" or scope["path"].startswith(SIGN_IN_PATHS):
            self._reserve.draw()
        await self.monitoring.traffic.observe(
            cast(ASGIApp, self._serving(scope["path"])), scope, receive, send
        )

    def _serving(self, path: str) -> object:
        if self.oauth.serves(path):
            return self.oauth.app
        if path.rstrip("/") == TRANSFER_PATH:
            return self.uploads
        if path.startswith("/api/"):
            return self.mcp.get(path.rstrip("/"), self.api)
        return self.git if path.startswith("/git/") else self.web

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(open_database(self.settings, on_failure=abandon))
            if self.gitea:
                stack.push_async_callback(self.gitea.aclose)
            await self.forge.open()
            stack.push_async_callback(self.forge.close)
            await stack.enter_async_context(self.identity.running())
            for endpoint in self.mcp.values():
                await stack.enter_async_context(endpoint.running())
            await self.web.startup()
            stack.push_async_callback(self.web.shutdown)

            # Its first rounds read every app, and would slow whatever came after it.
            await stack.enter_async_context(self.reconciler.running())
            await stack.enter_async_context(self.mailer.running())
            stack.push_async_callback(self.proposals.close)
            self.proposals.request_refresh()
            await stack.enter_async_context(self.approvals.running(self.scheduler))
            if self.reviews:
                await stack.enter_async_context(self.reviews.running(self.scheduler))

            await stack.enter_async_context(
                supervise("read the state", every(STATE_POLL_SECONDS, self.state.refresh))
            )
            await stack.enter_async_context(supervise("sweep", every(SWEEP_SECONDS, self.sweeper.sweep)))
            await stack.enter_async_context(
                supervise("pass on leavers' apps", every(SWEEP_SECONDS, self.succession.catch_up))
            )
            await stack.enter_async_context(
                supervise("roll out base images", every(SWEEP_SECONDS, self.actions.images.advance))
            )
            self._schedule()
            self.scheduler.start()
            stack.callback(self.scheduler.shutdown, wait=False)
            yield

    def _schedule(self) -> None:
        now = datetime.now(UTC)
        self.scheduler.add_job(
            self.pushes.deploy_unseen, "interval", seconds=self.settings.push_check_seconds, next_run_time=now
        )
        self.scheduler.add_job(self.actions.metering.make_round, "interval", seconds=ROUND_SECONDS)
        self.scheduler.add_job(self.actions.visitors.tidy, "interval", hours=1, next_run_time=now)
        self.scheduler.add_job(
            self._upkeep, "interval", [self.actions.unused.make_round], hours=1, next_run_time=now
        )
        self.scheduler.add_job(self._upkeep, "interval", [self.actions.access_requests.settle], minutes=1)
        self.scheduler.add_job(self.state.repository.compact, "interval", hours=COMPACTION_HOURS)
        if hours := self.settings.image_check_hours:
            look, first = self.actions.images.look_for_newer, now + FIRST_IMAGE_CHECK
            self.scheduler.add_job(self._upkeep, "interval", [look], hours=hours, next_run_time=first)
        BackupSchedule(self.settings).schedule(self.scheduler)
        self.identity.schedule(self.scheduler)
        self.oauth.schedule(self.scheduler)

    async def _upkeep(self, work: Callable[[], Awaitable[object]]) -> None:
        """A round that finds the state or the database down is left to the next."""
        if not self.state.fault:
            with suppress(*OUTAGES):
                await work()

    async def _health(self) -> dict[str, str]:
        return {"status": "ok"}


def _open_repository(home: Home, *, is_mirror: bool) -> StateRepository:
    # If apps exist but the repository is lost, a fresh one would say that every employee has left.
    has_apps = any(home.records.glob("*.json"))
    repository = StateRepository.create(home.state_repository, empty=is_mirror or has_apps)
    repository.clear_stale_locks()
    with suppress(Unreadable, Unwritable):
        repository.refresh_schemas()
    return repository
