"""What a change to the state repository would do, in plain words and with no secret.

The steps come from the planner itself, run against a platform that has converged on `before`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from itertools import chain
from operator import getitem
from pathlib import Path

from desired_state.diff import FieldChange, Severity, diff
from desired_state.egress import EgressRules
from desired_state.grants import parse_grant, uncovered
from desired_state.images import short
from desired_state.names import AppName
from desired_state.platform import ResolvedApp
from desired_state.snapshot import Snapshot
from reconciler.planning.plain_secrets import looks_secret
from reconciler.planning.plan import Observation, plan, route_to
from reconciler.planning.steps import Deploy, Publish, Restart
from reconciler.runtimes.contract import Instance
from reconciler.runtimes.release import Release, ServerRelease, StaticRelease
from reconciler.state.fingerprint import fingerprint
from reconciler.state.records import Attempt, Live, Record
from reconciler.state.removals import awaiting_go_ahead

DEFAULT_RETENTION = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    severity: Severity = Severity.ROUTINE


@dataclass(frozen=True, slots=True)
class AppPlan:
    name: AppName
    lines: tuple[Line, ...]


def explain(before: Snapshot, after: Snapshot, retention: timedelta) -> list[AppPlan]:
    period = f"{retention / timedelta(days=1):g} days"
    platform = after.platform
    changed = after.changed_since(before)
    known = {name: app for name in changed if (app := before.last_valid(name))}
    everyone = filter(None, map(before.last_valid, chain(before.apps, before.invalid)))
    waiting = {app.name for app in awaiting_go_ahead(known.values(), everyone, after)}
    names = [name for name in changed if name in after.apps or (name in known and name not in after.invalid)]

    plans = []
    for name in sorted(names):
        old = before.platform.complete(known[name]) if name in known else None
        new = platform.complete(after.apps[name]) if name in after.apps else None
        if old == new:
            continue

        if old and new is None and (moved := after.by_id(old.id)):
            fate = "leads there" if name.label in moved.spec.redirect_from else "stops answering"
            lines = [Line(f"moves to {moved.name} with its data, and its old address {fate}")]
        else:
            lines = [*map(Line, _effects(old, new)), *_differences(old, new, period)]
        if name in waiting:
            lines.append(Line("waits for an admin's go-ahead, because this removes most of the apps"))
        if lines:
            plans.append(AppPlan(name, tuple(lines)))
    return plans


def explain_egress(before: EgressRules, after: EgressRules, today: date) -> Iterator[Line]:
    """What a change to platform.yaml does to the calls of all apps."""
    for line in _grants(before.allow, after.allow):
        yield Line(f"every app {line.text}", line.severity)

    if (before.internet, after.internet) == ("allow-list", "open"):
        yield Line("every app CAN CALL THE WHOLE INTERNET", Severity.DANGER)
    elif before.internet != after.internet:
        yield Line("no app can call a host on the internet without a grant")

    was_until, until = before.last_recording_day(today), after.last_recording_day(today)
    if until and until != was_until:
        text = f"every app CAN CALL THE WHOLE COMPANY NETWORK until the end of {until}, UTC"
        yield Line(text, Severity.ROUTINE if was_until and until < was_until else Severity.DANGER)
    elif was_until and not until:
        yield Line("record-only mode ends, so a call that lacks a grant is refused")
    elif not until and after.record_only_until not in (None, before.record_only_until):
        yield Line("recordOnlyUntil is past, so it has no effect")


def _effects(old: ResolvedApp | None, new: ResolvedApp | None) -> Iterator[str]:
    was_serving = old is not None and old.spec.state == "running" and old.spec.revision is not None
    if old is None:
        yield "is created"

    for step in plan(_converged_on(old, new)):
        match step:
            case Deploy(app) if revision := app.spec.revision:
                is_same_code = was_serving and old is not None and old.spec.revision == revision
                if app.spec.image and not is_same_code:
                    yield f"deploys the image {app.spec.image}"
                elif not is_same_code:
                    yield f"deploys commit {revision[:7]}"
                elif app.spec.runtime != "static":
                    yield "restarts"
                else:
                    yield "is published again"
            case Restart():
                yield "starts again"
            case Publish(route) if was_serving and (route is None or route.state == "disabled"):
                yield "stops"


def _converged_on(old: ResolvedApp | None, new: ResolvedApp | None) -> Observation:
    now = datetime.now(UTC)
    if old is None or (commit := old.spec.revision) is None:
        return Observation(
            desired=new, record=Record(app=old) if old else None, now=now, retention=DEFAULT_RETENTION
        )

    release: Release = StaticRelease(key="", commit=commit, root=Path(), single_page=False)
    instance = None
    if old.spec.runtime != "static":
        release = ServerRelease(
            key="",
            commit=commit,
            stack=old.spec.runtime,
            image="",
            code=Path(),
            shipped_data=None,
            command=(),
        )
        if old.spec.state == "running":
            instance = Instance(id="live", app=old.name.label, address="127.0.0.1:3000", state="running")

    live = Live(
        app=old,
        runtime=old.spec.runtime,
        release="",
        commit=commit,
        since=now,
        deployed_at=now,
        instance=instance and instance.id,
    )
    attempt = Attempt(
        id="", fingerprint=fingerprint(old), source_commit=commit, state_commit="", finished_at=now, phases={}
    )
    return Observation(
        desired=new,
        record=Record(app=old, live=live, attempts=(attempt,)),
        now=now,
        retention=DEFAULT_RETENTION,
        instances=[instance] if instance else [],
        route=route_to(old, release, instance) if old.spec.state == "running" else None,
        release=release,
    )


def _differences(old: ResolvedApp | None, new: ResolvedApp | None, period: str) -> Iterator[Line]:
    """Fields with wording of their own are taken out of the diff, and all others are listed plainly."""
    if new is None and old and old.spec.is_preview:
        yield Line("is removed, with its copy of the app's data")
        return
    if new is None:
        yield Line(f"is removed, and LOSES ITS DATA after {period}", Severity.DANGER)
        return

    changes = diff(old, new)
    if old:
        yield from _data_effects(changes, period)
    yield from _plain_secrets(old, new)
    yield from _access_and_jobs(changes, new.spec.public_paths)
    if change := changes.pop("egress", None):
        yield from _grants(change.before, change.after)
    if change := changes.pop("connections", None):
        yield from _connections(change)
    if change := changes.pop("maintainers", None):
        yield from () if new.spec.is_preview else _maintainers(change)
    if old is None:
        return

    if change := changes.pop("owner", None):
        yield Line(f"passes from {change.before} to {change.after}")
    for field, scope in (("env", ""), ("previewEnv", " for its previews")):
        if change := changes.pop(field, None):
            for key in change.changed_keys:
                yield Line(f"{'sets' if key in change.after else 'unsets'} the variable {key}{scope}")

    if change := changes.pop("imageDigests", None):
        for image in change.changed_keys:
            if digest := change.after.get(image):
                yield Line(f"is set to the digest {short(digest)} of {image}")
            else:
                yield Line(f"follows the platform's digest of {image}")

    for name, change in changes.items():
        # The planner's steps and the data's effects have told of these.
        if name not in ("source", "restartedAt", "id", "state", "stateReason", "stateSince", "archived"):
            was, now = _as_written(old, name), _as_written(new, name)
            yield Line(f"changes {name} from {was or 'nothing'} to {now or 'nothing'}", change.severity)


def _plain_secrets(old: ResolvedApp | None, new: ResolvedApp) -> Iterator[Line]:
    def variables(app: ResolvedApp | None) -> set[tuple[str, str]]:
        given = [*app.spec.env.items(), *app.spec.preview_env.items()] if app else []
        return {(key, value) for key, value in given if isinstance(value, str)}

    # A preview's variables are its app's, which has the warning.
    added = set() if new.spec.is_preview else variables(new) - variables(old)
    for key in sorted({key for key, value in added if looks_secret(key, value)}):
        advice = "Git's history keeps it, so get a new one, and use `trueup seal`"
        yield Line(f"has {key} IN PLAIN TEXT, and it looks like a secret. {advice}", Severity.DANGER)


def _data_effects(changes: dict[str, FieldChange], period: str) -> Iterator[Line]:
    is_archived = "archived" in changes and changes["archived"].after
    if change := changes.get("id"):
        text = f"changes its id, so it STARTS WITH NO DATA; the old data is kept for {period}"
        yield Line(text, change.severity)
    elif (change := changes.get("state")) and change.after == "disabled" and is_archived:
        yield Line("is archived, and keeps its data")
    elif change:
        texts = {
            "running": "is enabled" if change.before == "disabled" else "is restored",
            "disabled": "is disabled, and keeps its data",
            "destroyed": f"is destroyed, and LOSES ITS DATA after {period}",
            "purged": f"is purged, and LOSES ITS DATA once it has been destroyed for {period}",
        }
        yield Line(texts[change.after], change.severity)

    if (change := changes.get("stateless")) and change.after:
        yield Line("becomes stateless, so it NO LONGER SEES ITS DATA, which is kept", change.severity)


def _access_and_jobs(changes: dict[str, FieldChange], public_paths: tuple[str, ...]) -> Iterator[Line]:
    if change := changes.pop("access", None):
        still_open = f", but anyone can open {', '.join(public_paths)}"
        exception = still_open if public_paths and change.after != "public" else ""
        yield Line(_audience(change.after) + exception, change.severity)

    if change := changes.pop("publicPaths", None):
        old, new = change.before, change.after
        yield from (Line(f"OPENS {path} TO THE PUBLIC", change.severity) for path in new if path not in old)
        yield from (Line(f"closes {path} to the public") for path in old if path not in new)

    if change := changes.pop("jobs", None):
        old_jobs = {job.name: job for job in change.before}
        for job in change.after:
            if old_jobs.pop(job.name, None) != job:
                yield Line(f"runs the job {job.name} at {job.schedule} ({job.timezone})")
        yield from (Line(f"no longer runs the job {name}") for name in old_jobs)


def _grants(old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[Line]:
    added, lost = uncovered(new, by=old), uncovered(old, by=new)
    for entry in added:
        yield Line(f"CAN CALL {_reach(entry)}, even inside the company network", Severity.DANGER)
    for entry in lost:
        yield Line(f"loses the grant for {entry}")
    if lost:
        yield from (Line(f"keeps a grant for {entry}") for entry in new if entry not in (*old, *added))


def _connections(change: FieldChange) -> Iterator[Line]:
    old, new = change.before, change.after
    for name in (name for name in new if name not in old):
        yield Line(f"CAN CALL the connection {name}, with the company's credential", change.severity)
    yield from (Line(f"loses the connection {name}") for name in old if name not in new)


def _maintainers(change: FieldChange) -> Iterator[Line]:
    old, new = change.before, change.after
    for name in (name for name in new if name not in old):
        yield Line(f"gains the maintainer {name}, who can deploy it and so reach its secrets")
    yield from (Line(f"loses the maintainer {name}") for name in old if name not in new)


def _reach(entry: str) -> str:
    grant = parse_grant(entry)
    if grant.is_one_host:
        hosts = grant.place
    elif isinstance(grant.host, str):
        hosts = f"EVERY HOST under {grant.host.removeprefix('*.')}"
    else:
        hosts = f"EVERY ADDRESS from {grant.host[0]} to {grant.host[-1]}"
    return f"{hosts} on port {grant.port}" if grant.port else f"{hosts} on EVERY PORT"


def _audience(access: object) -> str:
    match access:
        case "public":
            return "BECOMES PUBLIC: anyone can open it, without signing in"
        case "company":
            return "can be opened by everyone in the company"
        case tuple(emails):
            return f"can be opened by its owner and {', '.join(emails)}"
        case _:
            return "can be opened by its owner alone"


def _as_written(app: ResolvedApp, name: str) -> str:
    value: object = reduce(getitem, name.split("."), app.spec.model_dump(mode="json"))
    if value in (None, []):
        return ""
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
