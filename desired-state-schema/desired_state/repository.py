"""The state repository: snapshots of its branch `main`, and commits that never overwrite another's."""

import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import pygit2
from pygit2.enums import RepositoryOpenFlag

from desired_state.changes import Author, Change, Commit, InvalidChange, Revision
from desired_state.git_objects import GitVersion, Objects, signature
from desired_state.json_schema import SCHEMA_FOLDER, schema_files
from desired_state.names import AppName
from desired_state.problems import Unreadable
from desired_state.snapshot import Snapshot

__all__ = [
    "Author",
    "Change",
    "Commit",
    "Conflict",
    "InvalidChange",
    "Revision",
    "StateRepository",
    "Unreadable",
    "Unwritable",
]

K = TypeVar("K")
V = TypeVar("V")

BRANCH = "refs/heads/main"
MIRROR_NOTE = "MIRROR_OF"
REFUSE_PUSHES = f"""#!/bin/sh
echo "This is a mirror, and takes no pushes. Open a pull request at $(cat {MIRROR_NOTE})" >&2
exit 1
"""
COMMITTER = Author("Trueup", "trueup@localhost")
KEPT_SNAPSHOTS = 16
KEPT_HISTORIES = 256
COMMIT_DEADLINE_SECONDS = 30
RETRY_PAUSE_SECONDS = 0.02
# Git holds a branch's lock for the length of one small write.
STALE_LOCK_SECONDS = 5
COMPACT_DEADLINE_SECONDS = 600
GIT_ERRORS = (pygit2.GitError, KeyError, ValueError, OSError)

pygit2.settings.enable_fsync_gitdir(True)
# By default libgit2 would keep every commit and tree that it has read, up to 256 MB.
pygit2.settings.cache_max_size(1024**2)
# The service user reads admins' clones. Unlike Git, libgit2 runs no program that a repository names.
pygit2.settings.owner_validation = False


class Unwritable(Exception):
    """The commit was not made, and the branch is as it was: a full disk, or a branch that stays busy."""


class Conflict(Exception):
    """Two commits change the same lines."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(", ".join(paths))
        self.paths = paths


class StateRepository:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reading = threading.RLock()
        self._writing = threading.Lock()
        self._snapshots: dict[str, tuple[pygit2.Oid, Snapshot]] = {}
        self._histories: dict[tuple[AppName, int], tuple[str, list[Commit]]] = {}
        """Cached results of `history`, each with the head at which it was read."""

    @classmethod
    def create(cls, path: Path, *, empty: bool = False) -> Self:
        """Open or create the repository. A lost branch is not made again, which would mean "no apps".

        For the same reason a new mirror is `empty`: it has no branch until it has read its origin's.
        """
        if not path.exists() or not any(path.iterdir()):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".creating-") as scratch:
                draft = Path(scratch, path.name)
                git = pygit2.init_repository(draft, bare=True, initial_head="main")
                # Makes a plain `git push` as durable as our own commits.
                git.config["core.fsync"] = "committed,reference"
                if not empty:
                    _start(git)
                try:
                    draft.rename(path)
                except OSError:
                    if not (path / "HEAD").exists():
                        raise
        return cls(path)

    def start(self) -> str:
        """Give an empty repository its first commit."""
        with self._read() as objects:
            _start(objects.git)
        return self.head()

    def head(self) -> str:
        """The commit at `main`. It takes no lock, so polling never waits for a snapshot."""
        try:
            return str(self._objects.git.lookup_reference(BRANCH).resolve().target)
        except KeyError:
            raise Unreadable(f"The state repository {self.path} has no branch main.") from None
        except GIT_ERRORS as error:
            raise self._unreadable(error) from error

    def snapshot(self, commit: str | None = None) -> Snapshot:
        commit = commit or self.head()
        with self._read() as objects:
            if commit not in self._snapshots:
                return self._snapshot_of(objects.version(commit))

            self._snapshots[commit] = self._snapshots.pop(commit)
            return self._snapshots[commit][1]

    def commit(self, edit: Callable[[Snapshot], Change | None]) -> Snapshot:
        """Commit what `edit` makes of the newest state. After a lost race, `edit` is asked again."""
        self._refuse_if_mirror()
        with self._writing:
            deadline = time.monotonic() + COMMIT_DEADLINE_SECONDS
            while time.monotonic() < deadline:
                before = self.snapshot()
                after = self.draft(before, edit(before))
                if after is before or self.swap(before.commit, after.commit):
                    return after
                time.sleep(random.uniform(0, RETRY_PAUSE_SECONDS))
        raise Unwritable(f"The branch main of {self.path} stayed busy for {COMMIT_DEADLINE_SECONDS} s.")

    def draft(self, before: Snapshot, change: Change | None) -> Snapshot:
        """Write a commit on top of `before`, and leave the branch alone. With no difference, `before`."""
        files = change.files(before) if change else None
        if not change or not files:
            return before

        after = self._draft(before, change, files)
        change.confirm(after)
        return after

    def draft_schemas(self, before: Snapshot) -> Snapshot:
        return self._draft(before, Change(COMMITTER, "Update the schemas for editors"), _schemas())

    def draft_merge(self, before: Snapshot, proposed: str) -> Snapshot:
        """What merging a commit into `before` would give. Raises `Conflict`."""
        with self._read() as objects:
            parents = [objects.version(commit).raw.id for commit in (before.commit, proposed)]
            index = objects.git.merge_commits(parents[0], parents[1])
            if index.conflicts is not None:
                raise Conflict(sorted({side.path for sides in index.conflicts for side in sides if side}))

            author = signature(COMMITTER)
            tree = index.write_tree(objects.git)
            commit = objects.git.create_commit(None, author, author, "Try a merge\n", tree, parents)
        return self.snapshot(str(commit))

    def swap(self, expected: str | None, commit: str) -> bool:
        """Move the branch, unless someone else has. None expects no branch."""
        try:
            with self._reading:
                branch = self._objects.git.references.get(BRANCH)
                if (str(branch.target) if branch else None) != expected:
                    return False

                if branch:
                    # Under Git's lock, libgit2 checks that the branch is still where it was looked up.
                    branch.set_target(commit)
                else:
                    self._objects.git.references.create(BRANCH, commit)
                return True
        except GIT_ERRORS as error:
            if "failed to lock" in str(error) or self._lock_file.exists():
                self.clear_stale_locks()
            elif self.head() == expected:
                raise Unwritable(f"Cannot move the branch main of {self.path}: {error}") from error
            return False

    @property
    def origin(self) -> str | None:
        """The URL of the repository that this one mirrors."""
        note = self.path / MIRROR_NOTE
        return note.read_text() if note.exists() else None

    def become_mirror(self, origin: str) -> None:
        """From now on `commit` and `git push` are refused, since the origin would never get them."""
        hook = self.path / "hooks" / "pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(REFUSE_PUSHES)
        hook.chmod(0o755)
        (self.path / MIRROR_NOTE).write_text(origin)

    def revisions(self, after: str | None, until: str) -> Iterator[Revision]:
        """Each step of `main` since `after`, oldest first. A rewind is one step."""
        with self._read() as objects:
            commits = self._line(after, objects.version(until))
            is_known = after is not None and after in objects.git

        before = self.snapshot(after) if is_known else Snapshot()
        for commit in reversed(commits):
            with self._read() as objects:
                about = objects.version(commit).described()
            now = self.snapshot(commit)
            yield Revision(commit, about.author, about.time, about.subject, about.trailers, before, now)
            before = now

    def commits(self, after: str | None, until: str) -> list[Commit]:
        """The steps that `revisions` gives, newest first and without their files."""
        with self._read() as objects:
            return [objects.version(each).described() for each in self._line(after, objects.version(until))]

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """A commit is its own ancestor; one that the repository does not have is nobody's."""
        with self._read() as objects:
            try:
                first, second = (objects.version(commit).raw.id for commit in (earlier, later))
            except (KeyError, ValueError):
                return False
            return first == second or objects.git.descendant_of(second, first)

    def text(self, name: AppName) -> str | None:
        file = self.snapshot().file(name)
        return file.content.decode("utf-8-sig", errors="replace") if file else None

    def history(self, name: AppName, limit: int) -> list[Commit]:
        """The commits that changed an app's file since it was added, newest first."""
        commits: list[Commit] = []
        with self._read() as objects:
            head = self.head()
            known_at, known = self._histories.pop((name, limit), (None, []))
            version: GitVersion | None = objects.version(head)
            blobs = version.blobs(name) if version else ()

        while version and blobs and len(commits) < limit:
            if version.commit == known_at:
                commits = (commits + known)[:limit]
                break

            # The lock is taken step by step, so that a long history holds up no commit.
            with self._read():
                previous = version.previous()
                earlier = previous.blobs(name) if previous else ()
                if earlier != blobs:
                    commits.append(version.described())
            version, blobs = previous, earlier

        with self._reading:
            _keep(self._histories, (name, limit), (head, commits), most=KEPT_HISTORIES)
        return list(commits)

    def clear_stale_locks(self) -> None:
        """Remove the branch's lock if its holder died. A lock that may be alive is waited for."""
        deadline = time.monotonic() + STALE_LOCK_SECONDS
        with suppress(FileNotFoundError):
            seen = self._lock_file.stat()
            while time.time() - seen.st_mtime < STALE_LOCK_SECONDS and time.monotonic() < deadline:
                time.sleep(RETRY_PAUSE_SECONDS)
                if self._lock_file.stat().st_mtime_ns != seen.st_mtime_ns:
                    return
            self._lock_file.unlink()

    def refresh_schemas(self) -> None:
        """After an upgrade, commit the schemas that editors read. Does nothing if they are current."""
        self._refuse_if_mirror()
        with self._writing:
            before = self.snapshot()
            after = self.draft_schemas(before)
            if after is not before:
                self.swap(before.commit, after.commit)

    def compact(self) -> None:
        """Pack the objects once they are many. Git does so by itself only after a push."""
        command = ["git", f"--git-dir={self.path}", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"]
        subprocess.run(command, check=True, capture_output=True, timeout=COMPACT_DEADLINE_SECONDS)

    @cached_property
    def _objects(self) -> Objects:
        return Objects(pygit2.Repository(self.path, RepositoryOpenFlag.NO_SEARCH))

    @property
    def _lock_file(self) -> Path:
        return self.path / f"{BRANCH}.lock"

    @contextmanager
    def _read(self) -> Iterator[Objects]:
        with self._reading:
            try:
                yield self._objects
            except GIT_ERRORS as error:
                raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> Unreadable:
        cause = f"{error.args[0]} is missing" if isinstance(error, KeyError) else error
        return Unreadable(f"The state repository {self.path} cannot be read: {cause}.")

    def _snapshot_of(self, version: GitVersion) -> Snapshot:
        previous = version.previous()
        newest = next(reversed(self._snapshots.values()), (None, Snapshot()))
        tree, base = self._snapshots.get(previous.commit, newest) if previous else newest

        return self._advance(base, version, dict(version.objects.differences(tree, version.raw.tree_id)))

    def _advance(self, base: Snapshot, version: GitVersion, paths: Mapping[str, bool]) -> Snapshot:
        snapshot = base.advance(version, paths)
        _keep(self._snapshots, version.commit, (version.raw.tree_id, snapshot), most=KEPT_SNAPSHOTS)
        return snapshot

    def _line(self, after: str | None, version: GitVersion) -> list[str]:
        if after and not self.is_ancestor(after, version.commit):
            return [version.commit]

        commits = []
        while version.commit != after:
            commits.append(version.commit)
            previous = version.previous()
            is_merge = len(version.raw.parent_ids) > 1
            if not previous or (after and is_merge and not self.is_ancestor(after, previous.commit)):
                break
            version = previous
        return commits

    def _draft(self, before: Snapshot, change: Change, files: Mapping[str, bytes | None]) -> Snapshot:
        """Write the commit without moving the branch, and read it as everyone else will."""
        author = signature(change.author)
        message = change.message
        with self._read() as objects:
            parent = objects.version(before.commit).raw
            try:
                tree = objects.write(parent.tree_id, files).write()
                if tree == parent.tree_id:
                    return before
                commit = objects.git.create_commit(
                    None, author, signature(COMMITTER), message, tree, [parent.id]
                )
            except GIT_ERRORS as error:
                raise Unwritable(f"Cannot write to the state repository {self.path}: {error}") from error

            paths = {path: content is not None for path, content in files.items()}
            return self._advance(before, objects.version(str(commit)), paths)

    def _refuse_if_mirror(self) -> None:
        if self.origin is not None:
            raise Unwritable(f"The state is kept at {self.origin}. Set INTERNAL_APP_GITEA_URL and its token.")


def _keep(cache: dict[K, V], key: K, value: V, *, most: int) -> None:
    cache[key] = value
    if len(cache) > most:
        del cache[next(iter(cache))]


def _start(git: pygit2.Repository) -> None:
    tree = Objects(git).write(None, _schemas()).write()
    git.create_commit(BRANCH, signature(COMMITTER), signature(COMMITTER), "Start the state\n", tree, [])


def _schemas() -> dict[str, bytes | None]:
    return {f"{SCHEMA_FOLDER}/{name}": content for name, content in schema_files().items()}
