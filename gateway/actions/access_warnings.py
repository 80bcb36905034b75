"""Warns of entries in `access` and `maintainers` that name nobody."""

from desired_state.app import AppSpec
from desired_state.groups import PREFIX, is_group
from desired_state.snapshot import Snapshot
from gateway.identity.groups.service import Groups

MOST_NAMED = 10


def access_warnings(spec: AppSpec, snapshot: Snapshot, groups: Groups) -> list[str]:
    access = spec.access if isinstance(spec.access, tuple) else ()
    if not (access or spec.maintainers):
        return []

    def is_staff(slug: str) -> bool:
        return slug in snapshot.employees and not snapshot.employees[slug].disabled

    addresses = (entry for entry in access if not is_group(entry))
    strangers = [entry for entry in addresses if not any(map(is_staff, snapshot.employees_at(entry)))]
    absent = [entry for entry in spec.maintainers if not is_group(entry) and not is_staff(entry)]
    named = filter(is_group, dict.fromkeys((*access, *spec.maintainers)))
    empty = [entry for entry in named if not groups.members(entry.removeprefix(PREFIX))]

    warnings = []
    if absent:
        warnings.append(f"No current employee has the user name {_some(absent)}. Take it out of maintainers.")
    if strangers:
        warnings.append(
            f"No current employee has signed in as {_some(strangers)}. A colleague gets in once they do, "
            "but a mailing list or an alias lets nobody in. For a team, use group:<name>."
        )
    if empty:
        warnings.append(f"Nobody who has signed in is known to be in {_some(empty)}. Check the name with IT.")
    return warnings


def _some(entries: list[str]) -> str:
    more = len(entries) - MOST_NAMED
    return ", ".join(entries[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
