"""Keeps a second copy of a large site ready, so that the next deploy writes only what has changed.

The copy is hard links to the newest release's files, and is made once that release serves. It starts from
the folder of a release that was collected, if there is one. Like a release, it changes only in `drafts`,
so one that a crash interrupts is never used. All of it blocks.
"""

import os
from collections.abc import Collection
from pathlib import Path

from reconciler.builds.export import Inventory, make_folders
from reconciler.builds.room import require_room
from reconciler.builds.store import Store
from reconciler.system.folders import delete
from reconciler.volumes.usage import ENTRY_BYTES

FEWEST_FILES = 200
"""A smaller site is linked in a moment, and most are smaller."""


def prepare_spare(store: Store) -> None:
    keys = store.newest_first()
    newest = Inventory.load(store.releases / keys[0] / "site") if keys else Inventory()
    if len(newest.files) < FEWEST_FILES:
        store.discard(store.spare)
        return

    draft = store.draft()
    root = draft / "site"
    reused = take_spare(store, root)
    for release in store.retired():
        if not reused.files:
            reused = Inventory.moved(release / "site", root)

    wanted = newest.files
    root.mkdir(exist_ok=True)
    present = _keep_only(root, "", {path for path, _ in wanted.items() & reused.files.items()})
    missing = [path for path in wanted if path not in present]
    require_room(root, len(missing) * ENTRY_BYTES)
    make_folders(missing, root)
    present.update(path for path in missing if newest.lend(path, wanted[path], f"{root}/{path}"))

    # Otherwise the release has lost files, which the next build must take from Git.
    if len(present) == len(wanted):
        Inventory(root, wanted).save()
        store.publish_spare(draft)


def take_spare(store: Store, root: Path) -> Inventory:
    """Move the spare to `root` in a draft, and say what is now there. Without one, that is nothing."""
    if not store.spare.exists():
        return Inventory()

    taken = store.spare.rename(store.draft() / "spare")
    return Inventory.moved(taken / "site", root)


def _keep_only(root: Path, prefix: str, paths: Collection[str]) -> set[str]:
    """Returns those that are there. It goes by the disk, so that later releases inherit no damage."""
    with os.scandir(f"{root}/{prefix}") as found:
        children = list(found)

    present = set()
    for child in children:
        path = prefix + child.name
        if path in paths and child.is_file(follow_symlinks=False):
            present.add(path)
        elif child.is_dir(follow_symlinks=False) and (below := _keep_only(root, f"{path}/", paths)):
            present |= below
        else:
            delete(root / path)
    return present
