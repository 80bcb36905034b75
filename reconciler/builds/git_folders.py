"""Lists the folders of a commit, reading only those that differ from the repository's last one."""

import os
import re
import stat
import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from reconciler.builds.causes import Cause, Step
from reconciler.builds.listing import (
    MAX_ENTRIES,
    MAX_NAME_BYTES,
    MAX_PATH_BYTES,
    File,
    Link,
    Listing,
    check_count,
    check_path,
)
from reconciler.system.faults import AppFault

MOST_REMEMBERED_BYTES = 32 * 1024**2

# Roughly what each takes in memory.
_FOLDER_BYTES = 800
_ENTRY_BYTES = 400
_LISTED_BYTES = 40

_TREE_KIND = 2
_SUBMODULE_MODE = 0o160000
_ID_BYTES = 20
_ENTRY = re.compile(rb"[0-7]{1,7} [^\0]*\0.{%d}" % _ID_BYTES, re.DOTALL)
_ENTRY_OR_REST = re.compile(_ENTRY.pattern + rb"|.+", re.DOTALL)
_LARGEST_FOLDER_BYTES = MAX_ENTRIES * (len("0100644 \0") + MAX_NAME_BYTES + _ID_BYTES)


class Objects(Protocol):
    """A repository's objects, by id."""

    def read_header(self, object_id: str, /) -> tuple[int, int]:
        """Its kind and its size."""

    def read(self, object_id: str, /) -> tuple[int, bytes]:
        """Its kind and its content."""


@dataclass(frozen=True, slots=True)
class _Subfolder:
    id: str


class _Submodule:
    pass


_Entry = tuple[str, File | Link | _Subfolder | _Submodule | None]
"""A path and what is there, which is None if it is left out."""


@dataclass(frozen=True, slots=True)
class GitFolder:
    """A folder with all that is below it, by paths from the top. It is shared, so it never changes."""

    id: str = ""
    listing: Listing = field(default_factory=dict)
    submodules: tuple[str, ...] = ()
    count: int = 0
    """Of files and folders, with those that are left out."""
    memory: int = 0
    entries: Mapping[bytes, _Entry] = field(default_factory=dict)
    """Its own, by the bytes that Git stores for each."""
    subfolders: Mapping[str, "GitFolder"] = field(default_factory=dict)


EMPTY = GitFolder()


class RecentFolders:
    """The top folder that was last read from each repository, for those read most recently.

    Repositories share nothing here, so that a commit cannot name a folder of another app's.
    """

    def __init__(self, most_bytes: int = MOST_REMEMBERED_BYTES) -> None:
        self._room = most_bytes
        self._tops: OrderedDict[str, GitFolder] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, repository: str, objects: Objects, tree_id: str) -> GitFolder:
        top = _Reader(objects).folder(tree_id, "", self._tops.get(repository, EMPTY))

        with self._lock:
            self._room += self._tops.pop(repository, EMPTY).memory - top.memory
            self._tops[repository] = top
            while self._room < 0:
                self._room += self._tops.popitem(last=False)[1].memory
        return top


class _Reader:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._count = 0

    def folder(self, tree_id: str, prefix: str, earlier: GitFolder) -> GitFolder:
        """`earlier` is what another commit has at the same path."""
        if earlier.id == tree_id:
            self._add_to_count(earlier.count)
            return earlier

        count_before = self._count
        entries = self._entries(tree_id, prefix, earlier.entries)
        listing: dict[str, File | Link] = {}
        submodules: list[str] = []
        below: list[tuple[str, str]] = []
        for path, entry in entries.values():
            if isinstance(entry, (File, Link)):
                listing[path] = entry
            elif isinstance(entry, _Subfolder):
                below.append((path, entry.id))
            elif entry:
                submodules.append(path)

        subfolders = {}
        memory = _FOLDER_BYTES + len(entries) * (_ENTRY_BYTES + len(prefix))
        for path, its_id in reversed(below):
            subfolder = subfolders[path] = self.folder(
                its_id, f"{path}/", earlier.subfolders.get(path, EMPTY)
            )
            listing.update(subfolder.listing)
            submodules += subfolder.submodules
            memory += subfolder.memory

        return GitFolder(
            id=tree_id,
            listing=listing,
            submodules=tuple(submodules),
            count=self._count - count_before,
            memory=memory + len(listing) * _LISTED_BYTES,
            entries=entries,
            subfolders=subfolders,
        )

    def _entries(self, tree_id: str, prefix: str, known: Mapping[bytes, _Entry]) -> dict[bytes, _Entry]:
        """Parsed here, since pygit2 would make an object of each entry, changed or not."""
        kind, size = self._objects.read_header(tree_id)
        if kind != _TREE_KIND or size > _LARGEST_FOLDER_BYTES:
            raise _malformed(prefix)

        stored = _ENTRY_OR_REST.findall(self._objects.read(tree_id)[1])
        if stored and not _ENTRY.fullmatch(stored[-1]):
            raise _malformed(prefix)
        self._add_to_count(len(stored))

        entries = {raw: known.get(raw) or self._parse(raw, prefix) for raw in stored}
        if len(dict(entries.values())) < len(stored):
            paths = Counter(entries[raw][0] for raw in stored)
            raise _cannot_check_out(paths.most_common(1)[0][0])
        return entries

    def _parse(self, raw: bytes, prefix: str) -> _Entry:
        digits, _, name = raw[: -_ID_BYTES - 1].partition(b" ")
        mode, object_id = int(digits, 8), raw[-_ID_BYTES:].hex()
        path = prefix + os.fsdecode(name)
        if _is_unsafe(name) or mode > 0o177777:
            raise _cannot_check_out(path)
        check_path(path)

        if name == b"node_modules":
            return path, None
        if stat.S_ISDIR(mode):
            return path, _Subfolder(object_id)
        if stat.S_ISLNK(mode):
            return path, self._link(object_id)
        if stat.S_IFMT(mode) == _SUBMODULE_MODE:
            # Editors and agents leave checkouts in their hidden folders, which no app needs.
            return path, None if path.startswith(".") else _Submodule()
        return path, File(object_id, bool(mode & stat.S_IXUSR))

    def _link(self, blob_id: str) -> Link | None:
        if not 0 < self._objects.read_header(blob_id)[1] <= MAX_PATH_BYTES:
            return None
        target = os.fsdecode(self._objects.read(blob_id)[1])
        return None if "\0" in target else Link(target)

    def _add_to_count(self, entries: int) -> None:
        self._count += entries
        check_count(self._count)


def _is_unsafe(name: bytes) -> bool:
    return name.lower() in (b"", b".", b"..", b".git") or b"/" in name or len(name) > MAX_NAME_BYTES


def _malformed(prefix: str) -> AppFault:
    folder = f"/{prefix[:300]}"
    return Cause.UNSAFE_PATH.fault(Step.BUILD, f"Git cannot check the commit out: {folder!r}.")


def _cannot_check_out(path: str) -> AppFault:
    message = f"The repository has an entry that cannot be checked out: {path[:300]!r}."
    return Cause.UNSAFE_PATH.fault(Step.BUILD, message)
