"""Where each app's requests go: one small file per app, which the reconciler writes and the door reads."""

import functools
import io
import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, get_args

from desired_state.audience import audience_of
from desired_state.groups import groups_among
from reconciler.system.files import replace_file

Access = Literal["company", "owner", "public"] | tuple[str, ...]
RouteState = Literal["serving", "starting", "asleep", "building", "failed", "disabled", "moved"]

LABEL = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
ROUTE_FILE = re.compile(rf"^({LABEL.pattern})\.json$", re.MULTILINE)
PARSED_ROUTES_KEPT = 2048


@dataclass(frozen=True, kw_only=True)
class Route:
    app_id: str
    owner: str
    state: RouteState
    """The door pauses requests while an app is `starting`, and asks for a wake if it is `asleep`."""
    upstream: str | None = None
    """A server's IP address and port."""
    root: str | None = None
    """A static release's folder."""
    single_page: bool = False
    server_paths: dict[str, str] = field(default_factory=dict)
    """Prefixes that are never the site's, each with what `upstream` gets in its place."""
    moved_to: str | None = None
    """The label that visitors are sent on to."""
    access: Access
    public_paths: tuple[str, ...] = ()
    maintainers: tuple[str, ...] = ()
    """User names and groups. Like the owner, they get in whatever `access` says."""

    @functools.cached_property
    def audience(self) -> frozenset[str]:
        return audience_of(self.owner, self.access, self.maintainers)

    @functools.cached_property
    def groups(self) -> frozenset[str]:
        """The names of the groups that `access` lists."""
        return groups_among(self.access)

    @functools.cached_property
    def maintaining_groups(self) -> frozenset[str]:
        return groups_among(self.maintainers)

    def __post_init__(self) -> None:
        if self.state not in get_args(RouteState):
            raise ValueError(f"{self.state!r} is not a state of a route")
        if self.state == "serving" and not (self.upstream or self.root):
            raise ValueError("a route that serves needs an upstream or a root")


class RouteTable:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, label: str) -> Route | None:
        """An app's route, read every time: two swaps within one clock tick can look alike to `stat`."""
        if not LABEL.fullmatch(label):
            return None

        try:
            with io.FileIO(f"{self._folder}/{label}.json") as file:
                return _parse(file.readall())
        except FileNotFoundError:
            return None

    def put(self, label: str, route: Route) -> None:
        """Write a route, without fsync: one that a power cut damages is rebuilt from the records."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        replace_file(self._path(label), json.dumps(asdict(route)).encode(), durable=False)

    def remove(self, label: str) -> None:
        self._path(label).unlink(missing_ok=True)

    def labels(self) -> set[str]:
        try:
            names = os.listdir(self._folder)  # noqa: PTH208 (paths take ten times as long)
        except FileNotFoundError:
            return set()
        return set(ROUTE_FILE.findall("\n".join(names)))

    def _path(self, label: str) -> Path:
        if not LABEL.fullmatch(label):
            raise ValueError(f"{label!r} is not a hostname label")
        return self._folder / f"{label}.json"


@functools.lru_cache(maxsize=PARSED_ROUTES_KEPT)
def _parse(content: bytes) -> Route | None:
    try:
        fields = json.loads(content)
        for name in ("access", "public_paths", "maintainers"):
            if name in fields and isinstance(fields[name], list):
                fields[name] = tuple(fields[name])
        return Route(**fields)
    except (ValueError, TypeError, KeyError):
        return None
