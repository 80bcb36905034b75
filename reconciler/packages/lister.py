"""Keeps the index in step with the live releases. It follows a deploy, which never waits for it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Literal

from reconciler.builds.builder import Builder
from reconciler.builds.contents import Gap
from reconciler.packages.index import Listed, PackageIndex
from reconciler.state.records import Record, Records
from reconciler.system.faults import PlatformFault
from reconciler.system.tasks import KeyedLock
from reconciler.system.threads import in_thread

log = logging.getLogger(__name__)

# A delay, so that listing does not compete with a deploy's hand-over and first requests.
GATHER_SECONDS = 2
APPS_AT_ONCE = 100
"""How many apps are handled before yielding to the event loop."""

Reason = Gap | Literal["pending"]


def live_release(record: Record | None) -> Listed | None:
    """A disabled app counts, since enabling it starts this very release."""
    if not (record and record.live) or record.removed or record.app.spec.state not in ("running", "disabled"):
        return None
    app, live = record.app, record.live
    return Listed(app.name.label, app.id, str(app.name), app.owner, live.release, live.commit)


def gaps(live: Iterable[Listed], indexed: Mapping[str, Listed]) -> dict[Listed, Reason]:
    """The apps that may have packages which the index lacks."""
    reasons: dict[Listed, Reason | None] = {}
    for app in live:
        known = indexed.get(app.label)
        reasons[app] = (
            known.gap if known and (known.id, known.release) == (app.id, app.release) else "pending"
        )
    return {app: reason for app, reason in reasons.items() if reason}


class Lister:
    def __init__(
        self, index: PackageIndex, records: Records, builder: Builder, on_refresh: Callable[[], None]
    ) -> None:
        self._index = index
        self._records = records
        self._builder = builder
        self._on_refresh = on_refresh
        self._touched: set[str] = set()
        self._behind = asyncio.Event()
        self._locks = KeyedLock()
        self._unsure = records.labels()
        """The apps that have changed since the index was last seen to have them right."""
        records.watch(self._unsure)

    def touch(self, label: str) -> None:
        self._touched.add(label)
        self._behind.set()

    async def resync(self) -> None:
        """Touch each app that the index has wrong, as after an upgrade or the loss of its file."""
        with suppress(PlatformFault):
            indexed = await in_thread(self._index.apps)
            self._unsure |= self._records.labels() | indexed.keys()
            labels = iter(list(self._unsure))
            while some := set(islice(labels, APPS_AT_ONCE)):
                self._touch_unsure(some, indexed)
                await asyncio.sleep(0)

    async def doubtful(self, seconds: float) -> list[Listed]:
        """Catch up for this long at most, and return the live apps that may have unlisted packages.

        It costs as much as there are of those, unless the index has lost some.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.catch_up()
                if await in_thread(self._index.count_apps) != self._records.count(live_release):
                    await self.resync()
                    await self.catch_up()

        unsure = self._unsure.copy()
        self._touch_unsure(unsure, await in_thread(self._index.apps, unsure))
        labels = self._unsure | await in_thread(self._index.labels_with_gaps)
        return [*filter(None, (live_release(self._records.get(label)) for label in labels))]

    def _touch_unsure(self, labels: set[str], indexed: Mapping[str, Listed]) -> None:
        for label in labels:
            known = indexed[label]._replace(made=0, gap=None) if label in indexed else None
            if known == live_release(self._records.get(label)):
                self._unsure.discard(label)
            else:
                self.touch(label)

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(GATHER_SECONDS)
            self._behind.clear()
            await self.catch_up()
            await self._behind.wait()

    async def catch_up(self) -> None:
        while self._touched:
            await self.refresh(self._touched.pop())

    async def refresh(self, label: str) -> None:
        """An app that cannot be listed now shows as a gap, until the next `resync`."""
        async with self._locks[label]:
            try:
                await in_thread(self._store, label, live_release(self._records.get(label)))
            except (PlatformFault, OSError) as error:
                log.warning("The packages of %s cannot be listed: %s", label, error)
        self._on_refresh()

    def _store(self, label: str, live: Listed | None) -> None:
        known = self._index.apps([label]).get(label)
        app = live and live._replace(made=self._builder.made_at(live.id, live.release))
        if known and known._replace(gap=None) == app:
            return

        if app and (contents := self._builder.contents(app.id, app.release)):
            self._index.put(app, contents)
        elif known:
            self._index.remove(label)
