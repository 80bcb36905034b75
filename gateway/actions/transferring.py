"""What changes when an app gets a new owner. Its file, URL, repository, data and secrets stay as they are."""

from desired_state.app import ENDED, App, AppSpec
from desired_state.names import AppName
from desired_state.snapshot import Snapshot
from gateway.actions.ownership import Revise
from gateway.core.errors import Refusal
from gateway.core.permissions import require_existing
from gateway.core.state import Edit
from gateway.core.wire import refusing_invalid


def transferring(to: str, *, keep_former_owner: bool = False) -> Revise:
    """With `keep_former_owner`, they stay on as a maintainer. Commit `empty_namesakes` with the result."""

    def revise(app: App, snapshot: Snapshot) -> tuple[AppSpec, str]:
        if require_existing(app).spec.is_preview:
            raise Refusal("invalid_request", "A preview has its app's owner. Transfer the app.")
        if (employee := snapshot.employees.get(to)) is None or employee.disabled:
            raise Refusal("employee_not_found", f"{to} has just left.")
        if any(each.spec.revision for each in _namesakes(snapshot, app, to)):
            raise Refusal("conflict", f"{to} already has an app named {app.name.slug}. Rename one of them.")

        team = [*app.spec.maintainers, *([app.owner] if keep_former_owner else [])]
        spec = app.spec.changed(
            owner=None if to == app.name.employee else to,
            maintainers=[each for each in team if each != to],
            offered_to=None,
        )
        return spec, f"Transfer {app.name} to {to}"

    return revise


def empty_namesakes(snapshot: Snapshot, app: App, to: str) -> dict[AppName, None]:
    """The files that a transfer removes.

    They are the new owner's apps of the same name that have no code, and so no data. An agent often creates
    one by mistake while it looks for a colleague's app.
    """
    return {each.name: None for each in _namesakes(snapshot, app, to) if each.spec.revision is None}


def transfer(snapshot: Snapshot, app: App, to: str, *, keep_former_owner: bool = False) -> Edit:
    with refusing_invalid():
        spec, subject = transferring(to, keep_former_owner=keep_former_owner)(app, snapshot)
    return Edit(subject, apps={**empty_namesakes(snapshot, app, to), app.name: spec})


def active_employee(snapshot: Snapshot, given: str) -> str:
    """The slug of the one with this user name or email address."""
    wanted = given.strip().lower()
    slugs = [wanted] if wanted in snapshot.employees else snapshot.employees_at(wanted)
    found = [slug for slug in slugs if not snapshot.employees[slug].disabled]
    if len(found) > 1:
        raise Refusal("conflict", f"{' and '.join(sorted(found))} share that address. Give a user name.")
    if not found:
        message = f"{given[:80]!r} is no active employee's user name or address. They must sign in first."
        raise Refusal("employee_not_found", message)
    return found[0]


def _namesakes(snapshot: Snapshot, app: App, employee: str) -> list[App]:
    """Without destroyed ones, which can be neither renamed nor mistaken for the app."""
    others = (each for each in snapshot.owned_by(employee) if each.id != app.id)
    return [each for each in others if each.name.slug == app.name.slug and each.spec.state not in ENDED]
