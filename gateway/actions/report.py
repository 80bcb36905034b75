"""One row for each app, with what an auditor asks about it. `trueup report` builds the same from files."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from desired_state.employee import Employee
from desired_state.env import Sealed
from desired_state.fields import RuntimeName
from desired_state.platform import ResolvedApp
from gateway.actions.exports import Download, table
from gateway.actions.idleness import unused_since
from gateway.actions.inventory import Entry, Inventory
from gateway.actions.paging import Page, Paging, Search
from gateway.actions.usage import Metering
from gateway.actions.views import Access, who_can_open
from gateway.actions.visitors import moment_of, nanoseconds_of
from gateway.core.actor import Actor
from gateway.core.permissions import require_admin
from gateway.core.wire import Answer, Request
from reconciler.builds.base_images import load_references
from reconciler.builds.store import Store, StoredServer
from reconciler.egress.call_totals import CallTotals
from reconciler.logs.visits import Reach, VisitLog
from reconciler.planning.status import ObservedStatus, Status
from reconciler.service import Reconciler
from reconciler.system.settings import PlatformSettings
from reconciler.volumes.limits import Standing

MONTH = timedelta(days=30)
STOPPED = ("DISABLED", "DISABLED_ARCHIVED", "DESTROYED")
NOBODY = "Nobody, while it is stopped."
APPS_AT_ONCE = 100
"""How many apps are handled before yielding to the event loop."""

Column = Literal["app", "owner", "status", "access", "runtime", "memory", "disk", "lastOpened", "people"]
Finding = Literal["public", "failed", "ownerless", "idle"]


class ReportSelection(Request):
    search: Search = ""
    """Words that must all occur in an app's name, people, groups, secrets' names, hosts or image."""
    only: Finding | None = None
    """Open to strangers at all; failed; its owner has left; or not opened or deployed for 90 days."""
    sort: Column = "app"
    order: Literal["asc", "desc"] = "asc"


class ReportQuery(Paging, ReportSelection):
    pass


class ReportRow(Answer):
    app: str
    id: str
    display_name: str | None
    url: str
    status: Status
    owner: str
    owner_email: str | None
    owner_left: bool
    maintainers: tuple[str, ...]
    open_to_strangers: bool
    """All of it or some of its paths, without signing in."""
    who_can_open: str
    access: Access
    public_paths: tuple[str, ...]
    secrets: list[str]
    """The names of its sealed variables, its previews' too."""
    plain_variables: list[str]
    hosts_called: list[str]
    """In the last 30 days, without those that were refused."""
    grants: tuple[str, ...]
    connections: tuple[str, ...]
    runtime: RuntimeName
    image: str | None
    """Its base image, with the digest that its live version runs if the image came from a registry."""
    memory_bytes: int | None
    """As last measured, by a running gateway."""
    memory_limit_bytes: int | None
    disk_bytes: int | None
    last_deployed_at: datetime | None
    last_opened_at: datetime | None
    """By someone who signed in."""
    unused_since: datetime | None
    """Set once it is known to have been neither opened nor deployed for 90 days."""
    people_this_month: int
    """In the last 30 days."""


@dataclass(frozen=True, slots=True)
class Observed:
    app: ResolvedApp
    status: ObservedStatus
    disk: Standing | None
    memory_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Reporter:
    settings: PlatformSettings
    images: Mapping[RuntimeName, str]
    """The default of each runtime that has one."""

    def rows(
        self, apps: Iterable[Observed], employees: Mapping[str, Employee], wanted: ReportSelection
    ) -> list[ReportRow]:
        """Without purged apps. It blocks."""
        home, since = self.settings.home, datetime.now(UTC) - MONTH
        log = VisitLog(home.door)
        reach, logged_since = log.reach(nanoseconds_of(since)), log.complete_since()
        hosts = CallTotals(home).hosts_by_app(since.date())
        references = load_references(home)

        rows = [
            self._row(
                each,
                employees.get(each.app.owner),
                reach.get(each.app.id),
                logged_since,
                hosts.get(each.app.name.label, []),
                self._image(each, references),
            )
            for each in apps
            if each.status.status != "PURGED"
        ]
        return _selected(rows, wanted)

    def _image(self, seen: Observed, references: Mapping[str, str]) -> str | None:
        runtime, release = seen.status.runtime, seen.status.live_release
        if references and release and runtime != "static":
            stored = Store(self.settings.home.builds / seen.app.id).record(release)
            if isinstance(stored, StoredServer) and stored.image in references:
                return references[stored.image]
        if runtime == "container":
            return seen.app.spec.image
        return (seen.app.spec.node_image if runtime == "node" else None) or self.images.get(runtime)

    def _row(
        self,
        seen: Observed,
        owner: Employee | None,
        reach: Reach | None,
        logged_since: int | None,
        hosts: list[str],
        image: str | None,
    ) -> ReportRow:
        app, spec, runtime = seen.app, seen.app.spec, seen.status.runtime
        is_stopped = seen.status.status in STOPPED
        variables = [*spec.env.items(), *spec.preview_env.items()]
        return ReportRow(
            app=str(app.name),
            id=app.id,
            display_name=spec.display_name,
            url=self.settings.app_url(app.name.label),
            status=seen.status.status,
            owner=app.owner,
            owner_email=owner.email if owner else None,
            owner_left=owner is None or owner.disabled,
            maintainers=spec.maintainers,
            open_to_strangers=not is_stopped and (spec.access == "public" or bool(spec.public_paths)),
            who_can_open=NOBODY if is_stopped else who_can_open(spec),
            access=spec.access,
            public_paths=spec.public_paths,
            secrets=sorted({key for key, value in variables if isinstance(value, Sealed)}),
            plain_variables=sorted({key for key, value in variables if isinstance(value, str)}),
            hosts_called=hosts,
            grants=spec.egress,
            connections=spec.connections,
            runtime=runtime,
            image=image,
            memory_bytes=seen.memory_bytes,
            memory_limit_bytes=None if runtime == "static" else spec.resources.memory,
            disk_bytes=seen.disk.used.bytes if seen.disk else None,
            last_deployed_at=seen.status.last_deployed_at,
            last_opened_at=moment_of(reach.last_opened) if reach else None,
            unused_since=unused_since(app, seen.status, reach.last_opened if reach else None, logged_since),
            people_this_month=reach.people if reach else 0,
        )


@dataclass(frozen=True, slots=True)
class Reports:
    reporter: Reporter
    inventory: Inventory
    reconciler: Reconciler
    metering: Metering

    async def page(self, actor: Actor, query: ReportQuery) -> Page[ReportRow]:
        entries = await self._entries(actor)
        if query.search or query.only or query.sort != "app":
            rows = await self._rows(entries, query)
            return Page[ReportRow].of(query.cut(rows), len(rows), query)

        # The entries are in this order already, so only the page's own need rows.
        shown, total = query.cut(entries if query.order == "asc" else entries[::-1]), len(entries)
        return Page[ReportRow].of(await self._rows(shown, query), total, query)

    async def export(self, actor: Actor, query: ReportSelection) -> Download:
        return table("apps.csv", ReportRow, await self._rows(await self._entries(actor), query))

    async def _entries(self, actor: Actor) -> list[Entry]:
        require_admin(actor)
        await self.inventory.catch_up()
        return self.inventory.unpurged()

    async def _rows(self, entries: list[Entry], wanted: ReportSelection) -> list[ReportRow]:
        reconciler, apps = self.reconciler, []
        employees = {entry.app.owner: entry.owner for entry in entries if entry.owner}
        for entry in entries.copy():
            app, memory = entry.app, self.metering.memory_bytes(entry.app)
            apps.append(
                Observed(reconciler.resolve(app), reconciler.status(app), reconciler.disk_use(app), memory)
            )
            if len(apps) % APPS_AT_ONCE == 0:
                await asyncio.sleep(0)
        return await asyncio.to_thread(self.reporter.rows, apps, employees, wanted)


def _openness(row: ReportRow) -> tuple[bool, bool, int]:
    audience = {"owner": 0, "company": 2, "public": 3}[row.access] if isinstance(row.access, str) else 1
    return row.status not in STOPPED, row.open_to_strangers, audience


SORT_KEYS: dict[Column, Callable[[ReportRow], Any]] = {
    "app": lambda row: row.app.replace("/", "-"),
    "owner": lambda row: row.owner,
    "status": lambda row: row.status,
    "access": _openness,
    "runtime": lambda row: (row.runtime, row.image or ""),
    "memory": lambda row: (row.memory_bytes or 0, row.memory_limit_bytes or 0),
    "disk": lambda row: row.disk_bytes or 0,
    "lastOpened": lambda row: row.last_opened_at.timestamp() if row.last_opened_at else 0,
    "people": lambda row: row.people_this_month,
}
FINDINGS: dict[Finding, Callable[[ReportRow], bool]] = {
    "public": lambda row: row.open_to_strangers,
    "failed": lambda row: row.status == "FAILED",
    "ownerless": lambda row: row.owner_left and row.status not in STOPPED,
    "idle": lambda row: row.unused_since is not None,
}


def _selected(rows: list[ReportRow], wanted: ReportSelection) -> list[ReportRow]:
    if wanted.only:
        rows = list(filter(FINDINGS[wanted.only], rows))
    if words := wanted.search.casefold().split():
        rows = [row for row in rows if all(map(_text(row).__contains__, words))]

    by_name = sorted(rows, key=SORT_KEYS["app"])
    return sorted(by_name, key=SORT_KEYS[wanted.sort], reverse=wanted.order == "desc")


def _text(row: ReportRow) -> str:
    parts = [row.app, row.id, row.url, row.display_name, row.owner, row.owner_email, row.runtime, row.image]
    parts += [*row.secrets, *row.plain_variables, *row.hosts_called, *row.grants, *row.connections]
    parts += [
        *row.maintainers,
        *row.public_paths,
        *([row.access] if isinstance(row.access, str) else row.access),
    ]
    return " ".join(filter(None, parts)).casefold()
