"""Which removals of apps wait for an admin's go-ahead. The reconciler and `plan` both ask here."""

from collections.abc import Iterable

from desired_state.app import App
from desired_state.snapshot import Snapshot

REMOVALS_WITHOUT_ASKING = 3


def awaiting_go_ahead(
    changed: Iterable[App], everyone: Iterable[App], after: Snapshot, *, rewritten: bool = False
) -> list[App]:
    """The changed apps that `after` removes, if they are most of those in use or history was rewritten.

    Both have the last valid spec of each app from before, even if its file was invalid. `everyone` is read
    only if several are removed.
    """
    removed = [app for app in filter(_is_in_use, changed) if is_removed(app, after)]
    if rewritten:
        return removed
    if len(removed) <= REMOVALS_WITHOUT_ASKING:
        return []
    return removed if len(removed) * 2 > len({app.id for app in filter(_is_in_use, everyone)}) else []


def _is_in_use(app: App) -> bool:
    return app.spec.state in ("running", "disabled") and not app.spec.is_preview


def is_removed(app: App, snapshot: Snapshot) -> bool:
    """Whether its file is gone, rather than invalid or moved."""
    if app.name in snapshot.invalid:
        return False
    return snapshot.by_label(app.name.label) is None and snapshot.by_id(app.id) is None
