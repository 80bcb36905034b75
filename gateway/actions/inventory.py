"""Everyone's apps, for admins."""

import asyncio
import time
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, get_args

from desired_state.app import App
from desired_state.employee import Employee
from desired_state.platform import Platform
from desired_state.snapshot import Snapshot
from gateway.actions.event_queries import EmployeeSlug
from gateway.actions.ownership import Ownership
from gateway.actions.paging import Page, Paging, Search
from gateway.actions.usage import Metering, ResourceUse
from gateway.actions.views import Access, AppSummary, who_can_open
from gateway.core.actor import Actor
from gateway.core.permissions import require_admin
from reconciler.planning.status import Status
from reconciler.service import Reconciler
from reconciler.system.settings import PlatformSettings

EXPIRING_STATUSES: tuple[Status, ...] = ("DISABLED", "FAILED")
STATUS_CACHE_SECONDS = 5
APPS_AT_ONCE = 100
"""How many apps are handled before yielding to the event loop."""
LABEL = attrgetter("label")

ListName = Status | Literal["unpurged", "ownerless"]


class AppQuery(Paging):
    employee_slug: EmployeeSlug | None = None
    status: Status | None = None
    """Purged apps are listed only when asked for."""
    search: Search = ""
    """Words that must all occur in the app's address, name or id, or in its owner's name or email."""
    owner_left: bool | None = None


class ListedApp(AppSummary):
    employee_slug: str
    owner_email: str | None
    owner_name: str | None
    owner_left: bool
    """The owner is disabled or has no file. The app runs on until an admin transfers or destroys it."""
    state_reason: str | None
    is_preview: bool
    asleep: bool
    access: Access
    public_paths: tuple[str, ...]
    """Anyone can open these without signing in, whatever `access` says."""
    maintainers: tuple[str, ...]
    who_can_open: str
    purge_ordered: bool
    """Its file says `purged`. It counts as destroyed until its data is deleted, but cannot be restored."""
    resource_usage: ResourceUse


@dataclass(frozen=True, slots=True)
class Entry:
    """An app, with what a filter needs of it worked out ahead."""

    app: App
    label: str
    owner: Employee | None
    words: str
    status: Status

    @property
    def owner_left(self) -> bool:
        return self.owner is None or self.owner.disabled

    @property
    def lists(self) -> Iterator[ListName]:
        yield self.status
        if self.status != "PURGED":
            yield "unpurged"
        if self.owner_left and self.app.spec.state == "running" and not self.app.spec.is_preview:
            yield "ownerless"


class Inventory:
    """It reads again only the apps that have changed. Call `catch_up` before anything that is not async."""

    def __init__(
        self, settings: PlatformSettings, ownership: Ownership, reconciler: Reconciler, metering: Metering
    ) -> None:
        self._settings = settings
        self._ownership = ownership
        self._reconciler = reconciler
        self._metering = metering
        self._entries: dict[str, Entry] = {}
        self._lists: defaultdict[ListName, list[Entry]] = defaultdict(list)
        """Each is sorted by label."""
        self._snapshot = Snapshot()
        self._platform = Platform()
        self._aged_at = 0.0
        self._stale: set[str] = set()
        reconciler.watch_records(self._stale)

    async def page(self, actor: Actor, query: AppQuery) -> Page[ListedApp]:
        require_admin(actor)
        await self.catch_up()
        matching = self._matching(query)
        shown, total = query.cut(matching), len(matching)

        await self._metering.measure([entry.app for entry in shown])
        return Page[ListedApp].of([self._listed(entry) for entry in shown], total, query)

    async def catch_up(self) -> None:
        self._notice_changes()
        for count, label in enumerate(sorted(self._stale), start=1):
            if label in self._stale:
                self._stale.remove(label)
                self._read(label)
            if count % APPS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def statuses(self) -> Counter[Status]:
        return +Counter({status: len(self._lists[status]) for status in get_args(Status)})

    def failed(self) -> list[str]:
        """The labels of the apps that have failed, without previews."""
        return [each.label for each in self._lists["FAILED"] if not each.app.spec.is_preview]

    def ownerless(self) -> list[str]:
        """The labels of the apps that still run although their owner has left."""
        return [each.label for each in self._lists["ownerless"]]

    def unpurged(self) -> list[Entry]:
        """Sorted by label. The list changes as apps do."""
        return self._lists["unpurged"]

    def _matching(self, query: AppQuery) -> list[Entry]:
        wanted: ListName = query.status or "unpurged"
        entries = self._lists[wanted]
        if query.employee_slug:
            owned = self._ownership.owned_by(query.employee_slug, self._snapshot)
            found = filter(None, map(self._entries.get, sorted({app.name.label for app in owned})))
            entries = [entry for entry in found if wanted in entry.lists]

        for word in query.search.casefold().split():
            entries = [entry for entry in entries if word in entry.words]
        if query.owner_left is not None:
            entries = [entry for entry in entries if entry.owner_left is query.owner_left]
        return entries

    def _notice_changes(self) -> None:
        before, snapshot = self._snapshot, self._ownership.state.snapshot
        if snapshot is not before:
            self._snapshot = snapshot
            self._stale.update(name.label for name in snapshot.changed_since(before))
            if (employees := snapshot.employees) != before.employees:
                entries = self._entries.values()
                self._stale.update(
                    each.label for each in entries if each.owner is not employees.get(each.app.owner)
                )

        platform = self._reconciler.overview().platform
        if not platform.completes_like(self._platform):
            self._stale.update(self._entries)
        self._platform = platform

        if time.monotonic() - self._aged_at > STATUS_CACHE_SECONDS:
            self._aged_at = time.monotonic()
            self._stale.update(entry.label for status in EXPIRING_STATUSES for entry in self._lists[status])

    def _read(self, label: str) -> None:
        if old := self._entries.pop(label, None):
            for entries in map(self._lists.__getitem__, old.lists):
                del entries[bisect_left(entries, label, key=LABEL)]

        if app := self._ownership.at_label(self._snapshot, label):
            owner = self._snapshot.employees.get(app.owner)
            words = [label, app.id, app.spec.display_name, app.owner]
            words += [owner.name, owner.email] if owner else []
            text = " ".join(filter(None, words)).casefold()

            new = self._entries[label] = Entry(app, label, owner, text, self._reconciler.status(app).status)
            for name in new.lists:
                insort(self._lists[name], new, key=LABEL)

    def _listed(self, entry: Entry) -> ListedApp:
        app, owner = entry.app, entry.owner
        observed, spec = self._reconciler.status(app), self._reconciler.resolve(app).spec
        return ListedApp.of(
            app,
            observed,
            self._settings.app_url(entry.label),
            employee_slug=app.owner,
            owner_email=owner.email if owner else None,
            owner_name=owner.name if owner else None,
            owner_left=entry.owner_left,
            state_reason=app.spec.state_reason,
            is_preview=app.spec.is_preview,
            asleep=observed.asleep,
            access=spec.access,
            public_paths=spec.public_paths,
            maintainers=spec.maintainers,
            who_can_open=who_can_open(spec),
            purge_ordered=app.spec.state == "purged",
            resource_usage=self._metering.current(app),
        )
