"""Deployments: each is opened by a commit, and closed by an attempt or by being overtaken."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal, cast
from uuid import UUID, uuid4

from desired_state.app import App
from reconciler.ledger import events
from reconciler.ledger.events import Event
from reconciler.ledger.models import DeploymentRow
from reconciler.state.fingerprint import deployment_id
from reconciler.state.records import Attempt, Record
from reconciler.system.faults import Failure

DeploymentStatus = Literal["BUILDING", "HEALTHY", "FAILED", "SUPERSEDED"]
IDS_PER_QUERY = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Requested:
    id: str
    app: App
    fingerprint: str
    state_commit: str
    source_commit: str
    trigger: str
    author: str | None
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    id: str
    status: DeploymentStatus
    source_commit: str
    state_commit: str
    trigger: str
    author: str | None
    phases: dict[str, int]
    failure: Failure | None
    created_at: datetime
    finished_at: datetime | None


async def deployments_of(app_id: str, limit: int) -> list[Deployment]:
    """Newest first."""
    rows = await DeploymentRow.filter(app_id=app_id).order_by("-sequence").limit(limit)
    return [_deployment(row) for row in rows]


async def deployments_by(state_commit: str) -> dict[str, Deployment]:
    """The deployments that one commit caused, by label."""
    return {row.label: _deployment(row) for row in await DeploymentRow.filter(state_commit=state_commit)}


async def open_deployments(requests: list[Requested]) -> None:
    await DeploymentRow.bulk_create([_row(request) for request in requests], ignore_conflicts=True)


async def unfinished_deployments(*, unless_alone_and: Callable[[str], bool]) -> list[DeploymentRow]:
    """Oldest first. Without an app's only one, if its label passes the test: there may be thousands."""
    unfinished = DeploymentRow.filter(status="BUILDING")
    found = await unfinished.values_list("app_id", "label")
    counts = Counter(app_id for app_id, _ in found)
    wanted = list({app_id for app_id, label in found if counts[app_id] > 1 or not unless_alone_and(label)})

    rows: list[DeploymentRow] = []
    for start in range(0, len(wanted), IDS_PER_QUERY):
        rows += await unfinished.filter(app_id__in=wanted[start : start + IDS_PER_QUERY]).order_by("sequence")
    return rows


async def supersede(rows: list[DeploymentRow]) -> None:
    for row in rows:
        row.status, row.finished_at = "SUPERSEDED", datetime.now(UTC)
        await row.save(update_fields=["status", "finished_at"])


async def close_like(row: DeploymentRow, attempt: Attempt) -> None:
    """Close a deployment with the outcome of an attempt."""
    row.status = "FAILED" if attempt.failure else "HEALTHY"
    row.failure = asdict(attempt.failure) if attempt.failure else None
    row.finished_at = max(attempt.finished_at, row.created_at)
    await row.save()


async def unreported(records: Iterable[Record]) -> list[tuple[App, Attempt]]:
    """The attempts whose outcome the ledger lacks."""
    attempts = {each.id: (record.app, each) for record in records for each in record.decided_attempts}
    reported = await DeploymentRow.filter(attempt_id__in=list(attempts)).values_list("attempt_id")
    for (attempt_id,) in reported:
        attempts.pop(attempt_id, None)
    return list(attempts.values())


async def report_attempts(attempts: Iterable[tuple[App, Attempt]]) -> None:
    for app, attempt in attempts:
        row = await _row_for(app, attempt)
        row.attempt_id, row.phases = attempt.id, attempt.phases
        await close_like(row, attempt)
        await events.record(_outcome(app, row, attempt))


async def _row_for(app: App, attempt: Attempt) -> DeploymentRow:
    if attempt.overturns and (row := await DeploymentRow.filter(attempt_id=attempt.overturns).first()):
        return row

    requested = DeploymentRow.filter(app_id=app.id, fingerprint=attempt.fingerprint, attempt_id=None)
    if row := await requested.order_by("-sequence").first():
        return row

    # No commit asked for it: the app was enabled with changes waiting, or this host is new.
    derived = deployment_id(app.id, attempt.state_commit)
    request = Requested(
        id=str(uuid4()) if await DeploymentRow.exists(id=derived) else derived,
        app=app,
        fingerprint=attempt.fingerprint,
        state_commit=attempt.state_commit,
        source_commit=attempt.source_commit,
        trigger="reconcile",
        author=None,
        at=attempt.finished_at,
    )
    return _row(request)


def _outcome(app: App, row: DeploymentRow, attempt: Attempt) -> Event:
    payload = {
        "appId": app.id,
        "deploymentId": row.id,
        "commitSha": row.source_commit,
        "stateCommit": row.state_commit,
        "trigger": row.trigger,
    }
    failure = attempt.failure
    if failure:
        payload |= {"failureReason": failure.message, "cause": failure.cause}

    return Event(
        id=UUID(attempt.id),
        type="app.deploy_failed" if failure else "app.deployed",
        app=app,
        outcome="FAIL" if failure else "OK",
        error_code=failure.code if failure else None,
        duration_ms=sum(attempt.phases.values()),
        payload=payload,
        at=attempt.finished_at,
    )


def _row(request: Requested) -> DeploymentRow:
    return DeploymentRow(
        id=request.id,
        app_id=request.app.id,
        label=request.app.name.label,
        fingerprint=request.fingerprint,
        state_commit=request.state_commit,
        source_commit=request.source_commit,
        trigger=request.trigger,
        author=request.author,
        status="BUILDING",
        created_at=request.at,
    )


def _deployment(row: DeploymentRow) -> Deployment:
    return Deployment(
        id=row.id,
        status=cast(DeploymentStatus, row.status),
        source_commit=row.source_commit,
        state_commit=row.state_commit,
        trigger=row.trigger,
        author=row.author,
        phases=row.phases,
        failure=Failure(**row.failure) if row.failure else None,
        created_at=row.created_at,
        finished_at=row.finished_at,
    )
