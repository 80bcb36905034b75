"""Sends mail about the ledger's events, so that a change made by hand is reported like any other."""

import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from gateway.core.database import OUTAGES
from gateway.core.state import State
from gateway.identity.groups.service import Groups
from gateway.notices import outbox
from gateway.notices.composer import TEMPLATES, Composer
from gateway.notices.settings import MailSettings
from reconciler.ledger.models import Bookmark
from reconciler.ledger.queries import events_after, last_sequence
from reconciler.service import Reconciler
from reconciler.state.records import Record
from reconciler.system.tasks import every, supervise
from reconciler.system.transactions import atomically

FOLLOWER = "mail"
ROUND_SECONDS = 2
# On PostgreSQL an event can appear after one with a higher number, so the bookmark trails by this much.
OVERLAP_SECONDS = 30
PURGE_WARNING = timedelta(days=7)


class Mailer:
    def __init__(
        self,
        settings: MailSettings,
        state: State,
        reconciler: Reconciler,
        groups: Groups,
        retention: timedelta,
    ) -> None:
        self._settings = settings
        self._state = state
        self._reconciler = reconciler
        self._groups = groups
        self._retention = retention
        self._position = 0
        self._has_resumed = False
        self._has_mail = True
        self._seen: deque[tuple[float, int]] = deque()
        self._warned: set[tuple[str, datetime]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if not self._settings.smtp_host:
            with suppress(*OUTAGES):
                await atomically(Bookmark.filter(follower=FOLLOWER).delete)
            yield
            return

        # A platform without mail never loads the library for it.
        from gateway.notices.smtp import send_due

        with suppress(*OUTAGES):
            await self._resume()
        async with supervise("send mail", every(ROUND_SECONDS, lambda: self._run_once(send_due))):
            yield

    async def _resume(self) -> None:
        if bookmark := await Bookmark.get_or_none(follower=FOLLOWER):
            self._position = int(bookmark.position)
        else:
            # The database is new or mail was off, so the events so far are too old to report.
            await self._reconciler.update_ledger()
            await self._advance(await last_sequence())
        self._has_resumed = True

    async def _run_once(self, send_due: Callable[[MailSettings], Awaitable[None]]) -> None:
        if not self._has_resumed:
            await self._resume()

        composer = Composer(self._settings, self._state.snapshot, self._groups.members)
        await self._follow_ledger(composer)
        await self._warn_of_purges(composer)
        if self._has_mail:
            await send_due(self._settings)
            self._has_mail = await outbox.count_waiting() > 0

    async def _follow_ledger(self, composer: Composer) -> None:
        now, last = time.monotonic(), await last_sequence()
        if last <= self._position:
            return

        events = await events_after(self._position, until=last, types=TEMPLATES)
        await self._queue([mail for event in events for mail in composer.about(event)])

        if not self._seen or self._seen[-1][1] < last:
            self._seen.append((now, last))
        while self._seen and now - self._seen[0][0] > OVERLAP_SECONDS:
            await self._advance(self._seen.popleft()[1])

    async def _queue(self, mails: list[outbox.Mail]) -> None:
        if mails:
            self._has_mail = True
            await outbox.queue(mails)

    async def _advance(self, position: int) -> None:
        await atomically(lambda: Bookmark.update_or_create({"position": str(position)}, follower=FOLLOWER))
        self._position = position
        await outbox.forget_old()

    async def _warn_of_purges(self, composer: Composer) -> None:
        horizon = datetime.now(UTC) + min(PURGE_WARNING, self._retention / 2)
        for record in self._reconciler.records_where(_awaits_purge):
            assert record.retired_at
            app = record.app
            purge_at = max(record.retired_at, app.spec.state_since or record.retired_at) + self._retention
            if purge_at <= horizon and (app.id, purge_at) not in self._warned:
                await self._queue(composer.ahead_of_purge(app, purge_at))
                self._warned.add((app.id, purge_at))


def _awaits_purge(record: Record) -> bool:
    return record.retired_at is not None and not record.purged and record.app.spec.state != "purged"
