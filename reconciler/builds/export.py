"""Writes a listing to a folder, linking what an earlier release already has."""

import errno
import json
import os
import posixpath
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from reconciler.builds.causes import Cause, Step
from reconciler.builds.listing import MAX_FILE_BYTES, MAX_TREE_BYTES, File, Link, Listing, Origin, resolve
from reconciler.builds.room import require_room
from reconciler.builds.workspace import is_folder
from reconciler.volumes.usage import ENTRY_BYTES

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid "
LONGEST_SCRIPT_BYTES = 1024**2


@dataclass(frozen=True, slots=True)
class Inventory:
    """The files of a release that came straight from Git, and that nothing can have changed."""

    folder: Path = Path()
    files: Mapping[str, str] = field(default_factory=dict)
    """The version of each, by path. Plain text, since a deploy reads and writes all of them."""

    @classmethod
    def load(cls, folder: Path) -> "Inventory":
        try:
            saved = json.loads(folder.with_suffix(".json").read_bytes())
        except (FileNotFoundError, ValueError):
            return cls()

        # Earlier versions of the platform saved the listing itself.
        if isinstance(next(iter(saved.values()), None), list):
            saved = _versions({path: File(*entry) for path, entry in saved.items() if len(entry) == 2})
        return cls(folder, saved)

    @classmethod
    def of(cls, folder: Path, listing: Listing) -> "Inventory":
        return cls(folder, _versions(listing))

    @classmethod
    def moved(cls, folder: Path, target: Path) -> "Inventory":
        """Move a folder that nothing uses any more. One without an inventory is left where it is."""
        files = cls.load(folder).files
        if not files or not is_folder(folder):
            return cls()
        return cls(folder.rename(target), files)

    def save(self) -> None:
        self.folder.with_suffix(".json").write_text(json.dumps(self.files))

    def without(self, paths: Collection[str]) -> "Inventory":
        if not paths:
            return self
        return Inventory(self.folder, {path: each for path, each in self.files.items() if path not in paths})

    def lend(self, path: str, version: str, target: str) -> bool:
        if self.files.get(path) != version:
            return False
        try:
            os.link(f"{self.folder}/{path}", target, follow_symlinks=False)
        except OSError:
            return False
        return True


def export(
    listing: Listing,
    origin: Origin,
    folder: Path,
    *,
    earlier: Inventory = Inventory(),
    runnable: bool = False,
) -> None:
    """Readable by all, whatever the umask.

    `runnable` mends scripts that were saved on Windows, which lack the mode and line ends that they need.
    """
    make_folders(listing, folder)

    lent = {path for path, each in _versions(listing).items() if earlier.lend(path, each, f"{folder}/{path}")}
    new = [(path, entry) for path, entry in listing.items() if isinstance(entry, File) and path not in lent]
    require_room(folder, _checked_size(new, origin) + len(new) * ENTRY_BYTES)
    for path, file in new:
        with origin.open(file) as source, open(f"{folder}/{path}", "xb") as target:  # noqa: PTH123
            is_script = _copy(path, source, target, mend_script=runnable)
            os.fchmod(target.fileno(), 0o755 if file.executable or is_script else 0o644)

    # Last, so that nothing is written through one, even where names differ only in case.
    for path, entry in listing.items():
        if isinstance(entry, Link) and resolve(listing, path) is not None:
            (folder / path).symlink_to(entry.target)


def update(listing: Listing, origin: Origin, present: Inventory) -> Inventory:
    """Make a folder that holds just its inventory hold just this listing, which has no links."""
    wanted = Inventory.of(present.folder, listing)
    differing = sorted({path for path, _ in present.files.items() ^ wanted.files.items()})
    for path in differing:
        # Never written in place, since releases share it.
        if path in present.files:
            _remove(present.folder, path)

    export({path: listing[path] for path in differing if path in listing}, origin, present.folder)
    return wanted


def _versions(listing: Listing) -> dict[str, str]:
    return {
        path: f"{entry.content}+x" if entry.executable else entry.content
        for path, entry in listing.items()
        if isinstance(entry, File)
    }


def _remove(top: Path, path: str) -> None:
    """With the folders that this leaves empty."""
    (top / path).unlink(missing_ok=True)
    while path := posixpath.dirname(path):
        try:
            (top / path).rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                raise
            return


def make_folders(paths: Iterable[str], top: Path) -> None:
    folders = {""}
    for path in paths:
        while (path := posixpath.dirname(path)) not in folders:
            folders.add(path)

    for path in sorted(folders):
        (top / path).mkdir(exist_ok=True)
        (top / path).chmod(0o755)


def _checked_size(files: list[tuple[str, File]], origin: Origin) -> int:
    total = 0
    for path, file in files:
        size = origin.size(file)
        total += size
        if size > MAX_FILE_BYTES:
            raise Cause.TOO_LARGE.fault(Step.BUILD, f"{path!r} is over {MAX_FILE_BYTES // 1024**2} MiB.")
        if total > MAX_TREE_BYTES:
            raise Cause.TOO_LARGE.fault(
                Step.BUILD, f"The files come to over {MAX_TREE_BYTES // 1024**3} GiB."
            )
    return total


def _copy(path: str, source: IO[bytes], target: IO[bytes], *, mend_script: bool) -> bool:
    """Returns whether it was mended as a script. One too long to see whole is left as it is."""
    head = source.read(LONGEST_SCRIPT_BYTES)
    if head.startswith(LFS_POINTER):
        raise Cause.LFS_POINTER.fault(Step.BUILD, f"{path!r} is a Git LFS pointer, not the file itself.")

    is_text = len(head) < LONGEST_SCRIPT_BYTES and b"\0" not in head
    is_script = mend_script and (head.startswith(b"#!") or path.endswith(".sh")) and is_text
    target.write(head.replace(b"\r\n", b"\n") if is_script else head)
    shutil.copyfileobj(source, target)
    return is_script
