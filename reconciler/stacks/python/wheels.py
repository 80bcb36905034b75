"""Unpacked wheels, with their bytecode, that all apps share.

    dependencies/<digest of the image>/<SHA-256 of the wheel>/

No app's code ever runs where one is made, and an app gets it only as hard links in a read-only mount.
A wheel that no folder links to any more is deleted.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reconciler.builds.keys import digest
from reconciler.builds.store import Store
from reconciler.system.folders import delete
from reconciler.system.threads import in_thread

UNUSED_SECONDS = 24 * 3600
MARKS = ".wheels"
"""Each wheel has an empty file there, whose links count its users."""


class Wheels:
    def __init__(self, folder: Path) -> None:
        """The folder is named after the stack, so the builder clears it after a crash or a power cut."""
        self._store = Store(folder)
        self._installs = 0

    def folder(self, image: str) -> Path:
        if not self._store.dependencies.exists():
            delete(self._store.draft())
        folder = self._store.dependencies / digest(image.encode())
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
        return folder

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._installs += 1
        try:
            yield
        finally:
            self._installs -= 1

    def keep(self, image: str, unpacked: Path) -> None:
        (unpacked / MARKS).mkdir(exist_ok=True)
        (unpacked / MARKS / unpacked.name).touch()
        # Another install may have been quicker.
        with suppress(OSError):
            unpacked.rename(self.folder(image) / unpacked.name)

    async def collect(self) -> None:
        unused = await in_thread(self._unused)
        if unused and not self._installs:
            grave = self._store.draft()
            for number, wheel in enumerate(unused):
                with suppress(FileNotFoundError):
                    if _mark(wheel).st_nlink == 1:
                        wheel.rename(grave / str(number))
            await in_thread(delete, grave)

    def _unused(self) -> list[Path]:
        """The wheels that nothing has linked to for a day. A change in the count of links sets the ctime."""
        unused = []
        for wheel in self._store.dependencies.glob("*/*"):
            with suppress(FileNotFoundError):
                mark = _mark(wheel)
                if mark.st_nlink == 1 and mark.st_ctime < time.time() - UNUSED_SECONDS:
                    unused.append(wheel)
        return unused


def _mark(wheel: Path) -> os.stat_result:
    return (wheel / MARKS / wheel.name).stat()


def merge(origin: Path, target: Path, *, link: bool) -> None:
    """Add a folder's files to another, where that has none of the name. No symlink is followed or kept."""
    place = os.link if link else shutil.copy
    pending = [(str(origin), str(target))]
    while pending:
        source, copy = pending.pop()
        with os.scandir(source) as entries:
            for entry in entries:
                path = f"{copy}/{entry.name}"
                with suppress(FileExistsError):
                    if entry.is_dir(follow_symlinks=False):
                        if not os.path.isdir(path):  # noqa: PTH112
                            os.mkdir(path)  # noqa: PTH102
                            os.chmod(path, 0o755)  # noqa: PTH101
                        pending.append((entry.path, path))
                    elif entry.is_file(follow_symlinks=False) and (link or not os.path.exists(path)):  # noqa: PTH110
                        place(entry.path, path)
