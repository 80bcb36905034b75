"""One app's releases and dependencies on disk.

    releases/<key>/release.json, and site/ or code/ and shipped/
    dependencies/<key>/
    cache/
    spare/site/
    drafts/<any>/
    build.log

Everything is made in `drafts` and renamed into place, and renamed back there before it is deleted.
So whatever has a key is whole. `cache` and `spare` are kept for the next build, which needs neither.
"""

import io
import os
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import cast

from pydantic import BaseModel, ValidationError

from desired_state.fields import RuntimeName
from reconciler.builds.durability import Period
from reconciler.builds.runs_as import RunsAs
from reconciler.builds.workspace import is_folder
from reconciler.runtimes.release import ServerRelease, StaticRelease
from reconciler.system.files import replace_file
from reconciler.system.folders import delete
from reconciler.volumes.tree import TooDeep
from reconciler.volumes.usage import Amount, measure

NEWEST_KEPT = 5


class StoredRelease(BaseModel, frozen=True):
    stack: str = "node"
    """The stack that built it. Releases from before there were stacks name none."""
    commit: str
    dependencies: str | None = None
    runs_as: RunsAs | None = None
    """The project's, unless the build gives its own. Older releases have none."""
    built_with: tuple[str, ...] = ()
    """More dependencies, which only its build needed, and which the next one will."""

    @property
    def all_dependencies(self) -> set[str]:
        return {key for key in (self.dependencies, *self.built_with) if key}


class StoredSite(StoredRelease, frozen=True):
    single_page: bool
    server_paths: dict[str, str] = {}
    """Prefixes that are never the site's, each with what a server gets in its place."""
    is_outdated: bool = False
    """Whether its commit would no longer be taken for a site."""


class StoredServer(StoredRelease, frozen=True):
    image: str
    ships_data: bool
    caches: tuple[str, ...]
    command: tuple[str, ...]
    env: dict[str, str]
    engines: str | None
    parts: dict[str, str | None] = {}
    """The folders that have dependencies, its own first, unless only the top one has."""
    site: StoredSite | None = None
    has_own_image: bool = False
    data_folders: tuple[str, ...] = ()
    kit: dict[str, str] = {}
    """The kit's files that are particular to this release."""

    @property
    def all_dependencies(self) -> set[str]:
        return super().all_dependencies | {key for key in self.parts.values() if key}


class _Saved(BaseModel):
    release: StoredSite | StoredServer


@lru_cache(4096)
def _size(folder: Path, _made_at: int) -> Amount:
    """What has a key never changes, so it is measured once."""
    try:
        return measure(folder)
    except TooDeep:
        return Amount(sys.maxsize, sys.maxsize)


class Store:
    def __init__(self, folder: Path, doubtful: Period | None = None) -> None:
        """A release that was made in the `doubtful` period counts as gone, even before it is discarded."""
        self.folder = folder
        self._doubtful = doubtful

    @property
    def releases(self) -> Path:
        return self.folder / "releases"

    @property
    def dependencies(self) -> Path:
        return self.folder / "dependencies"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def spare(self) -> Path:
        return self.folder / "spare"

    @property
    def drafts(self) -> Path:
        return self.folder / "drafts"

    def site(self, key: str, stored: StoredSite) -> StaticRelease | None:
        """None if it has lost its files. A full pass asks for every app, and a Path costs more than text."""
        root = f"{self.folder}/releases/{key}/site"
        if not os.access(f"{root}/index.html", os.F_OK):
            return None
        return StaticRelease(
            key=key,
            commit=stored.commit,
            root=Path(root),
            single_page=stored.single_page,
            server_paths=stored.server_paths,
        )

    def server(self, key: str, stored: StoredServer) -> ServerRelease | None:
        folder = self.releases / key
        site = self.site(key, stored.site) if stored.site else None
        if (stored.ships_data and not is_folder(folder / "shipped")) or (stored.site and not site):
            return None

        return ServerRelease(
            key=key,
            commit=stored.commit,
            stack=cast(RuntimeName, stored.stack),
            image=stored.image,
            code=folder / "code",
            shipped_data=folder / "shipped" if stored.ships_data else None,
            caches=stored.caches,
            command=stored.command,
            env=stored.env,
            engines=stored.engines,
            site=site,
            has_own_image=stored.has_own_image,
            data_folders=stored.data_folders,
            kit={name: text.encode() for name, text in stored.kit.items()},
        )

    def record(self, key: str) -> StoredSite | StoredServer | None:
        try:
            with io.FileIO(f"{self.folder}/releases/{key}/release.json") as file:
                record = _Saved.model_validate_json(file.readall()).release
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None
        return None if self._is_doubtful(key, record) else record

    def _is_doubtful(self, key: str, record: StoredRelease) -> bool:
        if self._doubtful is None:
            return False
        parts = (f"releases/{key}", *(f"dependencies/{each}" for each in record.all_dependencies))
        return any(self._doubtful.includes(f"{self.folder}/{part}") for part in parts)

    def records(self) -> list[StoredSite | StoredServer]:
        return [record for key in self.newest_first() if (record := self.record(key))]

    def newest_first(self) -> list[str]:
        dated = []
        for folder in self.releases.glob("*"):
            try:
                dated.append((folder.stat().st_mtime_ns, folder.name))
            except FileNotFoundError:
                continue
        return [key for _, key in sorted(dated, reverse=True)]

    def draft(self) -> Path:
        # Others are kept out by the home's own mode; Caddy, in its group, must get through to the sites.
        modes = {self.folder: 0o755, self.releases: 0o755, self.dependencies: 0o700, self.drafts: 0o700}
        for folder, mode in modes.items():
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        return Path(tempfile.mkdtemp(dir=self.drafts))

    def publish(self, key: str, draft: Path, record: StoredSite | StoredServer) -> None:
        (draft / "release.json").write_text(_Saved(release=record).model_dump_json())
        if isinstance(record, StoredSite) or record.site:
            draft.chmod(0o755)
        self.discard(self.releases / key)
        draft.rename(self.releases / key)

    def amend(self, key: str, record: StoredSite | StoredServer) -> None:
        """The release keeps its age, by which releases are ordered and collected."""
        folder = self.releases / key
        made = folder.stat().st_mtime_ns
        replace_file(folder / "release.json", _Saved(release=record).model_dump_json().encode())
        os.utime(folder, ns=(made, made))

    def publish_dependencies(self, key: str, draft: Path) -> None:
        self.discard(self.dependencies / key)
        os.utime(draft)
        draft.rename(self.dependencies / key)

    def publish_spare(self, draft: Path) -> None:
        os.utime(draft)
        draft.rename(self.spare)

    def collect(self, keep: Collection[str], budget: Amount) -> bool:
        """Keep these releases and the newest, and a few more within the budget. True if any went.

        The others are `retired`, and take up room until `drafts` is deleted.
        """
        keys = self.newest_first()
        needed = [*keep, *keys[:1]]
        older = [key for key in keys if key not in needed]
        surplus = [
            key
            for count, key in enumerate(older, start=1)
            if key not in keys[:NEWEST_KEPT] or self._taken_by([*needed, *older[:count]]).reaches(budget)
        ]
        for key in surplus:
            (self.releases / key).rename(self.draft() / "retired")

        self._collect_dependencies()
        return bool(surplus)

    def retired(self) -> list[Path]:
        return list(self.drafts.glob("*/retired"))

    def trim_cache(self, limit: Amount) -> None:
        with suppress(TooDeep):
            if not measure(self.cache, limit).reaches(limit):
                return
        self.discard(self.cache)

    def own_images(self) -> set[str]:
        return {
            each.image for each in self.records() if isinstance(each, StoredServer) and each.has_own_image
        }

    def _taken_by(self, keys: list[str]) -> Amount:
        """At most, since a file that releases share counts for each."""
        records = {key: record for key in keys if (record := self.record(key))}
        folders = {self.releases / key for key in records}
        folders |= {self.dependencies / key for each in records.values() for key in each.all_dependencies}
        return sum((_size(each, each.stat().st_mtime_ns) for each in folders if each.exists()), Amount())

    def _collect_dependencies(self) -> None:
        # The newest install stays too: after a failed build, the next push will want it.
        needed = {key for record in self.records() for key in record.all_dependencies}
        for folder in sorted(self.dependencies.glob("*"), key=lambda path: path.stat().st_mtime_ns)[:-1]:
            if folder.name not in needed:
                self.discard(folder)

    def discard(self, path: Path) -> None:
        if path.exists():
            grave = self.draft()
            path.rename(grave / path.name)
            delete(grave)

    def has_leftovers(self) -> bool:
        """Of a crash or a power cut, unless a build is under way."""
        try:
            return self.drafts.exists() or bool(self._doubtful_folders())
        except OSError:
            # Clearing them will say what is wrong.
            return True

    def clear_leftovers(self) -> None:
        for folder in self._doubtful_folders():
            self.discard(folder)
        delete(self.drafts)

    def _doubtful_folders(self) -> list[Path]:
        if self._doubtful is None:
            return []
        folders = (*self.releases.glob("*"), *self.dependencies.glob("*"), self.spare)
        return [folder for folder in folders if self._doubtful.includes(folder)]

    def delete(self) -> None:
        self.discard(self.releases)
        self.discard(self.dependencies)
        self.discard(self.spare)
        delete(self.folder)

    def log(self) -> str:
        try:
            return (self.folder / "build.log").read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            return ""

    def save_log(self, text: str) -> None:
        self.folder.mkdir(exist_ok=True)
        replace_file(self.folder / "build.log", text.encode(errors="replace"), mode=0o600, durable=False)
