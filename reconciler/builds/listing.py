"""A tree of files as a value, whether it came from Git or from a build.

Symlinks are resolved here, against the listing, so that the host never follows one on disk.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol

from reconciler.builds.causes import Cause, Step

MAX_ENTRIES = 100_000
MAX_DEPTH = 64
MAX_PATH_BYTES = 900
MAX_NAME_BYTES = 255
MAX_FILE_BYTES = 500 * 1024**2
MAX_TREE_BYTES = 2 * 1024**3
MAX_LINK_HOPS = 16


class File(NamedTuple):
    content: str
    """What its `Origin` knows the content by."""
    executable: bool = False


class Link(NamedTuple):
    target: str


Listing = Mapping[str, File | Link]
"""By path, with `/` between names. Folders are implied."""


class Origin(Protocol):
    """Where the content of listed files is read from."""

    def size(self, file: File) -> int: ...

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]: ...


def check_extent(entries: int, path: str) -> None:
    """Refuse a tree as soon as it passes a limit, since a small repository can unfold into a huge one."""
    check_count(entries)
    check_path(path)


def check_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise Cause.TOO_LARGE.fault(Step.BUILD, f"The app has more than {MAX_ENTRIES:,} files and folders.")


def check_path(path: str) -> None:
    if path.count("/") >= MAX_DEPTH or len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        message = (
            f"The path {path[:80]!r}... is deeper than {MAX_DEPTH} folders or over {MAX_PATH_BYTES} bytes."
        )
        raise Cause.UNSAFE_PATH.fault(Step.BUILD, message)


def within(listing: Listing, folder: str) -> Listing:
    """What is in a folder, by paths from there. The empty name is the top."""
    if not folder:
        return listing
    prefix = f"{folder}/"
    return {path[len(prefix) :]: entry for path, entry in listing.items() if path.startswith(prefix)}


def resolve(listing: Listing, path: str) -> str | None:
    """Where a path leads once its links are followed; None if it leaves the tree or never ends."""
    reached: list[str] = []
    ahead = path.split("/")[::-1]
    hops = 0
    while ahead:
        name = ahead.pop()
        if name == "..":
            if not reached:
                return None
            reached.pop()
        elif isinstance(link := listing.get("/".join([*reached, name])), Link):
            hops += 1
            if hops > MAX_LINK_HOPS or link.target.startswith("/"):
                return None
            ahead += link.target.split("/")[::-1]
        elif name not in ("", "."):
            reached.append(name)
        if len(reached) > MAX_DEPTH or len(ahead) > MAX_DEPTH:
            return None
    return "/".join(reached)


def file_at(listing: Listing, path: str) -> File | None:
    entry = listing.get(resolve(listing, path) or "")
    return entry if isinstance(entry, File) else None


def without_links(listing: Listing) -> dict[str, File]:
    """Each link that stays inside is replaced by the file or the files that it leads to."""
    files = {path: entry for path, entry in listing.items() if isinstance(entry, File)}
    if len(files) == len(listing):
        return files

    targets = {path: resolve(listing, path) for path, entry in listing.items() if isinstance(entry, Link)}
    files |= {path: files[target] for path, target in targets.items() if target in files}

    # Links to folders are unfolded once, not within each other, so that a cycle ends.
    paths = sorted(files)
    for link, target in targets.items():
        if not target or link.startswith(f"{target}/"):
            continue
        for path in _starting_with(paths, f"{target}/"):
            copy = link + path[len(target) :]
            files[copy] = files[path]
            check_extent(len(files), copy)
    return files


def servable(listing: Listing) -> dict[str, File]:
    """What a static site may show. What is hidden is gone before links are resolved, so none leads to it."""
    shown = dict(listing)
    for path in _hidden_among(listing):
        del shown[path]
    return without_links(shown)


def _hidden_among(paths: Collection[str]) -> list[str]:
    # A call for each path would be most of the cost of a small change to a large site.
    likely = [path for path in paths if "/." in path or path[0] == "." or "node_modules" in path.lower()]
    return [path for path in likely if _hidden(path)]


def _hidden(path: str) -> bool:
    rest = "/" + path.removeprefix(".well-known/")
    return "/." in rest or "/node_modules/" in f"{rest.lower()}/"


def _starting_with(paths: list[str], prefix: str) -> Iterator[str]:
    for index in range(bisect_left(paths, prefix), len(paths)):
        if not paths[index].startswith(prefix):
            return
        yield paths[index]
