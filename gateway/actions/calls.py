"""What apps have called: hosts, counts and bytes by day."""

import asyncio
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta

from pydantic import Field

from desired_state.egress import InternetMode
from gateway.actions.ownership import Ownership
from gateway.actions.paging import Page, Paging, Search
from gateway.core.actor import Actor
from gateway.core.permissions import require_admin, require_existing
from gateway.core.wire import Answer
from reconciler.egress.call_totals import CallFilter, CallTotals, Grouping
from reconciler.egress.calls import KEPT_DAYS
from reconciler.egress.policy import Outcome, Reason
from reconciler.service import Reconciler

DEFAULT_DAYS = 7


class CallQuery(Paging):
    days: int = Field(default=DEFAULT_DAYS, ge=1, le=KEPT_DAYS)
    """How many days, in UTC, up to today."""
    by: Grouping = "day"
    """One item for each host, for each app and host, or for each day, app and host."""
    outcome: Outcome | None = None
    search: Search = ""
    """A part of `host:port`."""

    def filter(self, label: str | None) -> CallFilter:
        since = datetime.now(UTC).date() - timedelta(days=self.days - 1)
        return CallFilter(since=since, app=label, outcome=self.outcome, host=self.search.lower())


class CallView(Answer):
    day: date | None
    app: str | None
    """Its hostname label. Null if several apps made these calls."""
    apps: int
    host: str
    port: int | None
    """Null for `(others)`, the sum of an app's hosts past 300 in a day."""
    outcome: Outcome
    """`recorded` was let through only by record-only mode."""
    reason: Reason | None
    count: int
    """Of connections. One can carry many requests."""
    sent_bytes: int
    received_bytes: int
    last_at: datetime


class DayView(Answer):
    day: date
    count: int = 0
    refused: int = 0
    sent_bytes: int = 0
    received_bytes: int = 0


class SharedRules(Answer):
    allow: tuple[str, ...]
    internet: InternetMode
    record_only_until: date | None
    """Null unless record-only mode is on."""


class CallReport(Page[CallView]):
    model_config = Answer.model_config

    days: list[DayView]
    """The totals of all pages for each day, oldest first."""
    rules: SharedRules
    """What platform.yaml lets all apps call."""


@dataclass(frozen=True, slots=True)
class CallReports:
    totals: CallTotals
    ownership: Ownership
    reconciler: Reconciler

    async def of_app(self, actor: Actor, reference: str, query: CallQuery) -> CallReport:
        app = require_existing(self.ownership.find(actor, reference))
        return await asyncio.to_thread(self._report, query, app.name.label)

    async def of_all(self, actor: Actor, query: CallQuery) -> CallReport:
        require_admin(actor)
        return await asyncio.to_thread(self._report, query, None)

    def _report(self, query: CallQuery, label: str | None) -> CallReport:
        wanted = query.filter(label)
        items, total = self.totals.page(wanted, query.by, offset=query.offset, limit=query.page_size)
        busy = {each.day: DayView(**asdict(each)) for each in self.totals.days(wanted)}
        days = [wanted.since + timedelta(days=number) for number in range(query.days)]
        rules = self.reconciler.overview().platform.egress

        return CallReport(
            items=[CallView(**asdict(each)) for each in items],
            total=total,
            page=query.page,
            page_size=query.page_size,
            days=[busy.get(day) or DayView(day=day) for day in days],
            rules=SharedRules(
                allow=rules.allow,
                internet=rules.internet,
                record_only_until=rules.last_recording_day(days[-1]),
            ),
        )
