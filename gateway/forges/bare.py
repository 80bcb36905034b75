"""The refs and history of one bare repository.

Refs are swapped in by rename under a kernel lock, not under Git's `.lock` files, so a killed
process leaves nothing that blocks the next.
"""

import fcntl
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pygit2

from gateway.forges.contract import (
    BRANCH,
    PREVIEW_BRANCHES,
    BadObjects,
    HeadMoved,
    Replaced,
    Update,
    preview_at,
)
from reconciler.system.files import closed_after, replace_file, sync_folder

SEEN = "refs/trueup/seen"
SEEN_PREVIEWS = "refs/trueup/previews/"
REPLACED = "refs/replaced"
FOLDERS = ("objects/pack", "refs/heads", "refs/trueup", REPLACED)
CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n"


@dataclass(frozen=True, slots=True)
class BareRepository:
    path: Path

    @property
    def packs(self) -> Path:
        return self.path / "objects" / "pack"

    def initialise(self) -> None:
        """Create the repository. Unlike `git init`, it takes no template, hook or default from here."""
        for folder in FOLDERS:
            (self.path / folder).mkdir(parents=True)
        sync_folder(self.path / "objects")
        sync_folder(self.path / "refs")
        replace_file(self.path / "config", CONFIG)
        replace_file(self.path / "HEAD", f"ref: {BRANCH}\n".encode())

    def read(self, ref: str) -> str | None:
        with suppress(FileNotFoundError), io.FileIO(f"{self.path}/{ref}") as file:
            return file.readall().decode().strip()
        return self._packed().get(ref)

    def previews(self) -> dict[str, str]:
        """The tips of the previews' branches, by ref."""
        tips = {PREVIEW_BRANCHES + name: tip for name, tip in self._refs_in(PREVIEW_BRANCHES).items()}
        return {ref: tip for ref, tip in tips.items() if preview_at(ref)}

    def unseen_previews(self) -> dict[str, str | None]:
        tips = {ref.removeprefix(PREVIEW_BRANCHES): tip for ref, tip in self.previews().items()}
        seen = self._refs_in(SEEN_PREVIEWS)
        return {name: tips.get(name) for name in sorted(tips | seen) if tips.get(name) != seen.get(name)}

    def advance(self, updates: Sequence[Update]) -> Replaced | None:
        with self._locked():
            for update in updates:
                if self.read(update.ref) not in (update.old, update.new):
                    raise HeadMoved
                if update.new and self.resolve(update.new) != update.new:
                    raise BadObjects(f"{update.new} is not a commit in this repository")

            wanted = {update.ref: update.new for update in updates}
            head = wanted.pop(BRANCH, None)
            self._set_previews(wanted)
            return self._move(BRANCH, self.read(BRANCH), head) if head else None

    def follow_previews(self, tips: Mapping[str, str]) -> None:
        """Make the previews' branches those that a remote forge has."""
        with self._locked():
            self._set_previews(dict.fromkeys(self.previews()) | dict(tips))

    def mark_preview_seen(self, preview: str, commit: str | None) -> None:
        with self._locked():
            self._set(SEEN_PREVIEWS + preview, commit)

    def follow(self, commit: str) -> Replaced | None:
        """Move the branch to where a remote forge has it."""
        with self._locked():
            return self._move(BRANCH, self.read(BRANCH), commit)

    def keep(self, commit: str) -> None:
        self._write(f"{REPLACED}/{commit}", commit)

    def kept(self) -> dict[str, str]:
        """The refs, other than the branch, that a copy of this repository needs."""
        refs = {SEEN, *(f"{REPLACED}/{file.name}" for file in (self.path / REPLACED).glob("[!.]*"))}
        return {ref: commit for ref in sorted(refs) if (commit := self.read(ref))}

    def mark_seen(self, commit: str) -> None:
        with self._locked():
            self._move(SEEN, self.read(SEEN), commit)

    def has_any(self, objects: list[str]) -> bool:
        history = self._history()
        return any(name in history for name in objects)

    def lacks(self, commits: Iterable[str]) -> list[str]:
        history = self._history()
        return sorted({commit for commit in commits if commit not in history})

    def resolve(self, commit: str) -> str | None:
        """The whole id of a commit that may be abbreviated."""
        with suppress(ValueError):
            found = self._history().get(commit) if self.path.exists() else None
            return str(found.id) if isinstance(found, pygit2.Commit) else None
        return None

    def reaches(self, tip: str, commit: str) -> bool:
        return tip == commit or self._history().descendant_of(tip, commit)

    def is_unreachable(self, commit: str) -> bool:
        tips = (self.read(BRANCH), *self.kept().values(), *self.previews().values())
        return not any(tip and self.reaches(tip, commit) for tip in tips)

    def subjects(self, commits: Iterable[str]) -> dict[str, str]:
        """The first line of each commit that is here."""
        history = self._history()
        found: dict[str, str] = {}
        for name in commits:
            with suppress(ValueError):
                if isinstance(commit := history.get(name), pygit2.Commit):
                    found[name] = _subject(commit)
        return found

    def _set_previews(self, tips: Mapping[str, str | None]) -> None:
        """What a preview's branch loses is not kept."""
        for ref, tip in tips.items():
            if self.read(ref) != tip:
                self._set(ref, tip)
                # The search for unseen pushes looks at this folder's time alone.
                os.utime(self.path / "refs" / "heads")

    def _move(self, ref: str, old: str | None, new: str) -> Replaced | None:
        """Move a ref, and keep its old commit reachable."""
        if old == new:
            return None

        history = self._history()
        if not isinstance(history.get(new), pygit2.Commit):
            raise BadObjects(f"{new} is not a commit in this repository")

        replaced = None
        if old and not history.descendant_of(new, old):
            self._write(f"{REPLACED}/{old}", old)
            commit = history[old].peel(pygit2.Commit)
            replaced = Replaced(old, commit.author.raw_name.decode(errors="replace"), _subject(commit))

        self._write(ref, new)
        return replaced

    def _refs_in(self, folder: str) -> dict[str, str]:
        """By their names within it."""
        refs = {ref for ref in self._packed() if ref.startswith(folder)}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{self.path}/{folder}") as files:
            refs.update(folder + file.name for file in files if file.is_file() and file.name[0] != ".")
        return {ref.removeprefix(folder): commit for ref in refs if (commit := self.read(ref))}

    def _packed(self) -> dict[str, str]:
        """Refs are packed only if someone has run `git gc` here, or restored this from a clone."""
        with suppress(FileNotFoundError), io.FileIO(f"{self.path}/packed-refs") as file:
            lines = (line.split(" ") for line in file.readall().decode().splitlines())
            return {words[1]: words[0] for words in lines if len(words) == 2}
        return {}

    def _set(self, ref: str, commit: str | None) -> None:
        if commit:
            self._write(ref, commit)
            return

        if ref in (packed := self._packed()):
            rest = "".join(f"{tip} {name}\n" for name, tip in packed.items() if name != ref)
            replace_file(self.path / "packed-refs", rest.encode())
        with suppress(FileNotFoundError):
            (self.path / ref).unlink()
            sync_folder((self.path / ref).parent)

    def _write(self, ref: str, commit: str) -> None:
        file = self.path / ref
        if not file.parent.is_dir():
            file.parent.mkdir(parents=True)
            sync_folder(file.parent.parent)
        replace_file(file, f"{commit}\n".encode())

    def _history(self) -> pygit2.Repository:
        """Open only the object database: opening the repository would read the user's Git config."""
        history = pygit2.Repository()
        history.set_odb(pygit2.Odb(str(self.path / "objects")))
        return history

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with closed_after(os.open(self.path, os.O_RDONLY)) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield


def _subject(commit: pygit2.Commit) -> str:
    line = commit.raw_message.lstrip().partition(b"\n")[0]
    # A commit may name any encoding, or something that is none.
    with suppress(LookupError, ValueError):
        return line.decode(commit.message_encoding or "utf-8", errors="replace")
    return line.decode(errors="replace")
