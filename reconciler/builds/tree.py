"""Reads a commit, which may have been crafted by hand, out of a Git repository."""

import codecs
import copy
import io
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pygit2
from pygit2.enums import RepositoryOpenFlag

from reconciler.builds.causes import Cause, Step
from reconciler.builds.git_folders import RecentFolders
from reconciler.builds.listing import File, Listing, file_at, within
from reconciler.system.faults import PlatformFault

# pygit2 keeps the interpreter's lock while it inflates a file, so the event loop would stand still for
# a large one. Git streams those instead.
MOST_INFLATED_HERE_BYTES = 256 * 1024
MAX_TEXT_BYTES = 1024**2

_recent = RecentFolders()


class SourceTree:
    """The files of one commit, without any committed `node_modules`. One thread uses it at a time."""

    def __init__(self, repository: Path | None, commit: str) -> None:
        """Without a repository it has no files, as for a ready image."""
        self.commit = commit
        self.listing: Listing = {}
        self.submodules: list[str] = []
        self.folder = ""
        """Where in the repository the listing starts."""
        self.whole = self
        if repository is None:
            return

        with _reading():
            self._repository = pygit2.Repository(repository, RepositoryOpenFlag.NO_SEARCH)
            self._objects = self._repository.odb
            found = self._find(commit)
            self.commit = str(found.id)
            top = _recent.read(self._repository.path, self._objects, str(found.tree_id))
        self.listing = top.listing
        self.submodules = list(top.submodules)

    def at(self, folder: str) -> "SourceTree":
        """One of its folders, as a tree of its own."""
        if not folder:
            return self

        part = copy.copy(self)
        part.folder = f"{self.folder}/{folder}".lstrip("/")
        part.listing = within(self.listing, folder)
        part.submodules = [path for path in self.submodules if f"{path}/".startswith(f"{part.folder}/")]
        return part

    def without(self, paths: Collection[str]) -> "SourceTree":
        part = copy.copy(self)
        part.listing = {path: entry for path, entry in self.listing.items() if path not in paths}
        return part

    def with_copy(self, folder: str, copy_at: str) -> "SourceTree":
        part = copy.copy(self)
        copies = {f"{copy_at}/{path}": entry for path, entry in within(self.listing, folder).items()}
        part.listing = {**self.listing, **copies}
        return part

    def size(self, file: File) -> int:
        with _reading():
            return self._objects.read_header(file.content)[1]

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        if self.size(file) <= MOST_INFLATED_HERE_BYTES:
            with _reading():
                content = self._objects.read(file.content)[1]
            yield io.BytesIO(content)
            return

        command = ["git", f"--git-dir={self._repository.path}", "cat-file", "blob", file.content]
        environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_NO_REPLACE_OBJECTS": "1"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as git:
            assert git.stdout is not None
            yield git.stdout
        if git.returncode:
            raise PlatformFault(f"The app's repository cannot be read: Git failed on {file.content}.")

    def content(self, path: str, max_bytes: int) -> bytes | None:
        """A file that the platform itself must parse, if the tree has it."""
        file = file_at(self.listing, path)
        if file is None:
            return None
        if self.size(file) > max_bytes:
            raise Cause.TOO_LARGE.fault(Step.BUILD, f"{path} is larger than {max_bytes // 1024**2} MiB.")
        return self._read(file)

    def text(self, path: str, max_bytes: int = MAX_TEXT_BYTES) -> str | None:
        """A source or settings file, in UTF-8 or as PowerShell saves it. None if it is absent or huge."""
        file = file_at(self.listing, path)
        if file is None or self.size(file) > max_bytes:
            return None

        content = self._read(file)
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")

    def _read(self, file: File) -> bytes:
        with self.open(file) as stream:
            return stream.read()

    def _find(self, commit: str) -> pygit2.Commit:
        try:
            found = self._repository.get(commit) if re.fullmatch(r"[0-9a-fA-F]{4,40}", commit) else None
        except ValueError:
            message = f"More than one object in the app's repository starts with {commit}."
            raise Cause.UNKNOWN_COMMIT.fault(Step.FETCH, message) from None

        if not isinstance(found, pygit2.Commit):
            raise Cause.UNKNOWN_COMMIT.fault(Step.FETCH, f"The app's repository has no commit {commit}.")
        return found


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pygit2.GitError, KeyError) as error:
        raise PlatformFault(f"The app's repository cannot be read: {error}") from error
