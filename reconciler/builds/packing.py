"""Lays out the draft of a release, from a commit or from what a build left. All of it blocks."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from reconciler.builds.causes import Cause, Step
from reconciler.builds.context import BuildContext
from reconciler.builds.export import Inventory, export, update
from reconciler.builds.listing import File, Listing, Origin, resolve, servable, within, without_links
from reconciler.builds.sites.fitting import front_page, let_manifest_sign_in
from reconciler.builds.sites.host_files import HostFiles
from reconciler.builds.spare import take_spare
from reconciler.builds.store import Store
from reconciler.builds.workspace import Workspace, is_folder
from reconciler.routes.site_rules import RULE_FILES
from reconciler.runtimes.contract import PERSISTENT_FOLDERS
from reconciler.runtimes.release import BUILT

SCRATCH_FOLDERS = (".cache", "tmp")


def pack_committed_site(context: BuildContext, folder: str) -> None:
    tree, root = context.tree, context.draft / "site"
    files = site_files(tree.listing, folder)
    if (spare := take_spare(context.store, root)).files:
        inventory = update(files, tree, spare)
    else:
        export(files, tree, root, earlier=_earlier(context.store, "site"))
        inventory = Inventory.of(root, files)

    HostFiles(tree.listing, tree).rules(folder, files).save(root)
    # A page that was changed matches no file of a later commit, so it is lent to none.
    inventory.without(set(let_manifest_sign_in(root, files))).save()


def pack_site(listing: Listing, origin: Origin, folder: str, root: Path) -> dict[str, File]:
    """Write the site in a folder to `root`, with its rules. Returns its files."""
    files = site_files(listing, folder)
    export(files, origin, root)
    HostFiles(listing, origin).rules(folder, files).save(root)
    let_manifest_sign_in(root, files)
    return files


def export_workspace(context: BuildContext) -> Workspace:
    """The commit as copies, since a build may write to any of it."""
    export(context.tree.listing, context.tree, context.draft / "code", runnable=True)
    return Workspace(context.draft / "code")


def pack_committed_code(context: BuildContext, replaced: Collection[str]) -> Workspace:
    """For a server that needs no build. The stack is about to put its own files in place of `replaced`."""
    tree, folder = context.tree, context.draft / "code"
    code = {path: entry for path, entry in tree.listing.items() if not _is_data(path)}
    _check_mount_points(tree.listing)

    # Releases share files only where apps cannot write to their code.
    share = context.runtime.isolated
    export(
        code, tree, folder, earlier=_earlier(context.store, "code") if share else Inventory(), runnable=True
    )
    if share:
        Inventory.of(folder, code).without(replaced).save()
    if shipped := _ship_data(tree.listing, tree, context.draft, _earlier(context.store, "shipped")):
        Inventory.of(context.draft / "shipped", shipped).save()
    return Workspace(folder)


def pack_built_code(context: BuildContext, workspace: Workspace, listing: Listing) -> None:
    _check_mount_points(listing)
    _ship_data(listing, workspace, context.draft, Inventory())
    (context.draft / BUILT).write_text(json.dumps(sorted(listing.keys() - context.tree.listing.keys())))


def make_mount_points(workspace: Workspace, mounts: Iterable[str], caches: Iterable[str]) -> tuple[str, ...]:
    """Returns the folders that the app may use as caches: these, and the usual ones if they are empty."""
    caches = (*(name for name in SCRATCH_FOLDERS if _holds_nothing(workspace.root / name)), *caches)
    for path in (*PERSISTENT_FOLDERS, *mounts, *caches):
        workspace.folder(path, empty=True)
    return caches


def site_files(listing: Listing, folder: str) -> dict[str, File]:
    files = servable(within(listing, resolve(listing, folder) or folder))
    page = front_page(files)
    if page is None or (page != "index.html" and f"{folder}/index.html".lstrip("/") in listing):
        raise Cause.NO_SITE_OUTPUT.fault(Step.BUILD, "index.html is a link that leaves the site's folder.")

    files["index.html"] = files[page]
    for name in RULE_FILES:
        files.pop(name, None)
    return files


def _earlier(store: Store, part: str) -> Inventory:
    keys = store.newest_first()
    return Inventory.load(store.releases / keys[0] / part) if keys else Inventory()


def _ship_data(listing: Listing, origin: Origin, draft: Path, earlier: Inventory) -> Listing:
    if not any(_is_data(path) for path in listing):
        return {}
    shipped = {path: file for path, file in without_links(listing).items() if "/" in path and _is_data(path)}
    if shipped:
        export(shipped, origin, draft / "shipped", earlier=earlier)
    return shipped


def _is_data(path: str) -> bool:
    return path.partition("/")[0] in PERSISTENT_FOLDERS


def _check_mount_points(listing: Listing) -> None:
    for name in PERSISTENT_FOLDERS:
        if isinstance(listing.get(name), File):
            raise Cause.UNSAFE_PATH.fault(
                Step.BUILD, f"{name!r} is a file, but names a folder that persists."
            )


def _holds_nothing(path: Path) -> bool:
    if is_folder(path):
        return all(child.name in (".gitkeep", ".keep", ".gitignore") for child in path.iterdir())
    return path.is_symlink() or not path.exists()
