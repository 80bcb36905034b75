"""Fits a site that was made for another host to this one, going by its front page."""

import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit

from reconciler.builds.sites.page import CODE, MOST_PAGE_BYTES, SCRIPTS, Reference, references
from reconciler.system.files import replace_file

PAGE_SUFFIXES = (".html", ".htm")
DEEPEST_BASE = 8
LARGEST_REWRITTEN_PAGE = 16 * 1024**2
_HERE = "http://site.invalid/.here/"
"""An address for a page. What resolves under it is relative, and works wherever the page is."""


def front_page(paths: Collection[str]) -> str | None:
    """Of the files at the top: the index, however it is spelt, or else the only page."""
    if "index.html" in paths:
        return "index.html"

    pages = sorted(path for path in paths if "/" not in path and path.lower().endswith(PAGE_SUFFIXES))
    indexes = [page for page in pages if page.lower().rpartition(".")[0] == "index"]
    if indexes:
        return indexes[0]

    others = [page for page in pages if page != "404.html"]
    return others[0] if len(others) == 1 else None


def base_path(html: str, paths: Collection[str]) -> str:
    """The prefix, such as `/rota`, under which the front page expects the site's own files."""
    found = references(html, _HERE)
    absolute = [each for each in found if _is_own(each) and not each.url.startswith(_HERE)]
    if any(each.kind in SCRIPTS for each in found):
        absolute = [each for each in absolute if each.kind in CODE]

    wanted = [unquote(urlsplit(each.url).path).strip("/").split("/") for each in absolute]
    for depth in range(DEEPEST_BASE + 1):
        for names in wanted:
            if "/".join(names[depth:]) in paths:
                return "".join(f"/{name}" for name in names[:depth])
    return ""


def let_manifest_sign_in(root: Path, paths: Collection[str]) -> list[str]:
    """Have browsers send their cookie for the web app manifest. Returns the pages that were changed."""
    # Angular's service worker checks each page against the hash that is listed there.
    if "ngsw.json" in paths or not _add_credentials(root / "index.html"):
        return []

    others = (path for path in paths if path != "index.html" and path.lower().endswith(PAGE_SUFFIXES))
    return ["index.html", *(path for path in others if _add_credentials(root / path))]


def _add_credentials(page: Path) -> bool:
    if page.stat().st_size > LARGEST_REWRITTEN_PAGE:
        return False

    # Latin-1 gives back every byte, whatever the page's own encoding.
    html = page.read_bytes().decode("latin-1")
    head = re.split(r"(?i)</head>|<body", html[:MOST_PAGE_BYTES], maxsplit=1)[0]
    found = references(head, _HERE) if "manifest" in head.lower() else []
    link = next((each for each in found if each.kind == "manifest"), None)
    if link is None or not _is_own(link) or link.crossorigin == "use-credentials":
        return False

    # Of two attributes with one name, the first counts.
    place = sum(len(line) + 1 for line in head.split("\n")[: link.line - 1]) + link.column + len("<link")
    changed = f'{html[:place]} crossorigin="use-credentials"{html[place:]}'
    replace_file(page, changed.encode("latin-1"), mode=0o644, durable=False)
    return True


def _is_own(reference: Reference) -> bool:
    return reference.url.startswith("http://site.invalid/")
