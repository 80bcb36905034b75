"""Finds the files in which a project configures another static host, and reads their rules."""

import json
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from reconciler.builds.listing import File, Listing, Origin, file_at
from reconciler.builds.sites import netlify, vercel
from reconciler.builds.sites.fitting import base_path
from reconciler.builds.sites.page import MOST_PAGE_BYTES
from reconciler.builds.sites.patterns import Unsupported
from reconciler.builds.sites.rulebook import Rulebook
from reconciler.routes.site_rules import SiteRules

MOST_BYTES = 256 * 1024

READERS: dict[str, Callable[[str, Rulebook], None]] = {
    "_redirects": netlify.read_redirects,
    "_headers": netlify.read_headers,
    "netlify.toml": netlify.read_toml,
    "vercel.json": vercel.read_json,
}
"""In the order in which their redirects are tried."""
COPIED_FOLDERS = ("public", "static")
UNREAD = (
    ".htaccess",
    "web.config",
    "nginx.conf",
    "staticwebapp.config.json",
    "_redirects.txt",
    "_headers.txt",
)


@dataclass(frozen=True, slots=True)
class HostFiles:
    listing: Listing
    origin: Origin

    def rules(self, folder: str, served: Mapping[str, File]) -> SiteRules:
        """For the site in this folder. Each file is looked for there, and then in the folders above."""
        base = base_path(self._start_of(served["index.html"]), served)

        @cache
        def pages() -> set[str]:
            return {f"/{path}".casefold() for path in served}

        def has_page(path: str) -> bool:
            spellings = {each.rstrip("/").casefold() for each in (path, path.removeprefix(base))}
            return any(each + end in pages() for each in spellings for end in ("", ".html", "/index.html"))

        return self._read(folder, Rulebook(has_page)).finished(base)

    def ignored_whatever_is_built(self) -> tuple[str, ...]:
        """For a site that has yet to be built, with the files that its bundler will copy."""
        folder = next(
            (
                name
                for name in COPIED_FOLDERS
                if any(file_at(self.listing, f"{name}/{each}") for each in READERS)
            ),
            "",
        )
        return self._read(folder, Rulebook(lambda path: "/." not in path)).finished("").ignored

    def exist(self, folder: str) -> bool:
        return any(self._nearest(name, folder) for name in (*READERS, *UNREAD))

    def published_folders(self) -> Iterator[str]:
        """The folders that these files name as the site."""
        for name, read in (
            ("netlify.toml", netlify.published_folder),
            ("vercel.json", vercel.published_folder),
        ):
            with suppress(Unsupported):
                if file_at(self.listing, name):
                    yield posixpath.normpath("/" + read(self._text(name))).lstrip("/")

    def _read(self, folder: str, book: Rulebook) -> Rulebook:
        for name, read in READERS.items():
            with book.reading(name):
                if path := self._nearest(name, folder):
                    read(self._text(path), book)

        for name in UNREAD:
            if self._nearest(name, folder):
                book.ignore(name, f"rules are read only from {', '.join(READERS)}")
        return book

    def _nearest(self, name: str, folder: str) -> str | None:
        names = folder.split("/") if folder else []
        paths = ("/".join([*names[:depth], name]) for depth in range(len(names), -1, -1))
        return next((path for path in paths if file_at(self.listing, path)), None)

    def _start_of(self, page: File) -> str:
        with self.origin.open(page) as opened:
            start = opened.read(MOST_PAGE_BYTES)
            # Git fails if its output is left unread.
            while opened.read(MOST_PAGE_BYTES):
                pass
        return start.decode(errors="replace")

    def _text(self, path: str) -> str:
        file = file_at(self.listing, path)
        assert file
        if self.origin.size(file) > MOST_BYTES:
            raise Unsupported(f"it is over {MOST_BYTES // 1024} KiB")

        with self.origin.open(file) as opened:
            content = opened.read()
        return "\n".join(content.decode(json.detect_encoding(content), "replace").splitlines())
