"""The desired state at one commit, and how one snapshot follows from another."""

from collections.abc import Iterable, Mapping
from copy import copy
from itertools import chain
from pathlib import Path
from typing import TypeVar

from desired_state import previews, strict_yaml
from desired_state.app import App, AppSpec
from desired_state.connection import Connection, ConnectionName
from desired_state.employee import Employee
from desired_state.folder import Folder
from desired_state.groups import entries_for
from desired_state.layered import Layered
from desired_state.layout import Misplaced, StateFile, Topic, is_state, topic_of
from desired_state.lineage import Claim, Version, claims_of, first_claimant, last_valid
from desired_state.model import Document
from desired_state.names import AppName
from desired_state.platform import Platform
from desired_state.problems import Problem

K = TypeVar("K")
V = TypeVar("V")

STEPS_REMEMBERED = 256
DEFAULT_PLATFORM = Platform()


class Snapshot:
    """The state at one commit, immutable once returned. `Snapshot()` is the state before the first commit."""

    def __init__(self) -> None:
        self.commit = ""
        self._files: Layered[Topic, StateFile] = Layered()
        self._last_valid: Layered[Topic, Document] = Layered()
        self._problems: dict[Topic, tuple[Problem, ...]] = {}
        self._misplaced: dict[str, Problem] = {}
        self._employees: dict[str, Employee] = {}
        self._by_email: Layered[str, frozenset[str]] = Layered()
        self._connections: dict[str, Connection] = {}
        self._apps: Layered[AppName, App] = Layered()
        self._invalid: dict[AppName, tuple[Problem, ...]] = {}
        self._owned: Layered[str, frozenset[AppName]] = Layered()
        self._maintained: Layered[str, frozenset[AppName]] = Layered()
        """By entry of `maintainers`."""
        self._offered: Layered[str, frozenset[AppName]] = Layered()
        self._named: Layered[str, frozenset[AppName]] = Layered()
        self._previews: Layered[AppName, frozenset[AppName]] = Layered()
        """By app, the files that are named like its previews."""
        self._redirects: Layered[str, frozenset[AppName]] = Layered()
        self._claimants: Layered[Claim, frozenset[AppName]] = Layered()
        self._contest_winners: dict[Claim, AppName] = {}
        self._base_commit = ""
        self._steps: tuple[tuple[str, frozenset[AppName]], ...] = ()
        """Newest first: the commits that it was derived through, and the apps read again after each."""

    @property
    def platform(self) -> Platform:
        """While platform.yaml is invalid, its last valid version."""
        platform = self._last_valid.get(None)
        return platform if isinstance(platform, Platform) else DEFAULT_PLATFORM

    @property
    def platform_valid(self) -> bool:
        return None not in self._problems

    @property
    def employees(self) -> Mapping[str, Employee]:
        return self._employees

    def employees_at(self, email: str) -> list[str]:
        """The slugs of those with this address, sorted."""
        return sorted(self._by_email.get(email, ()))

    @property
    def invalid_employees(self) -> frozenset[str]:
        return frozenset(topic for topic in self._problems if isinstance(topic, str))

    @property
    def connections(self) -> Mapping[str, Connection]:
        """By name. While one's file is invalid, its last valid version."""
        return self._connections

    @property
    def invalid_connections(self) -> frozenset[ConnectionName]:
        return frozenset(topic for topic in self._problems if isinstance(topic, ConnectionName))

    @property
    def apps(self) -> Mapping[AppName, App]:
        """The valid apps, without defaults filled in."""
        return self._apps

    @property
    def invalid(self) -> Mapping[AppName, tuple[Problem, ...]]:
        """Apps whose file exists but is refused. They are not removed."""
        return self._invalid

    @property
    def problems(self) -> tuple[Problem, ...]:
        found = [problem for problems in self._problems.values() for problem in problems]
        return tuple(sorted([*found, *self._misplaced.values()], key=lambda problem: problem.path))

    def by_label(self, label: str) -> App | None:
        name = self.label_holder(label)
        return self._apps.get(name) if name else None

    def by_id(self, app_id: str) -> App | None:
        name = self._holder(Claim("id", app_id))
        return self._apps.get(name) if name else None

    def label_holder(self, label: str) -> AppName | None:
        """Who has this hostname, even while their file is invalid."""
        return self._holder(Claim("hostname", label))

    def redirected_from(self, label: str) -> App | None:
        """The app that once had this hostname, unless a file has it now."""
        names = () if self.label_holder(label) else sorted(self._redirects.get(label, ()))
        return next(filter(None, map(self.last_valid, names)), None)

    def labels(self) -> set[str]:
        """Those of all files, valid or not, and those that lead to one."""
        return {name.label for name in chain(self._apps, self._invalid)}.union(self._redirects)

    def former_labels(self, names: Iterable[AppName]) -> set[str]:
        specs = (self._last_valid.get(name) for name in names)
        return {label for spec in specs if isinstance(spec, AppSpec) for label in spec.redirect_from}

    def owned_by(self, employee: str) -> list[App]:
        """The apps that an employee owns, without previews."""
        return self._listed(self._owned, employee)

    def maintained_by(self, employee: str, groups: Iterable[str]) -> list[App]:
        """The apps whose `maintainers` name them or one of these groups. Without previews."""
        return self._listed(self._maintained, *entries_for(employee, groups))

    def offered_to(self, employee: str) -> list[App]:
        return self._listed(self._offered, employee)

    def named(self, slug: str) -> list[App]:
        """Everyone's apps of this name."""
        return self._listed(self._named, slug)

    def previews(self, of: AppName | None = None) -> list[App]:
        """The previews of one app, or of all. A broken file gives its last valid version."""
        names = self._previews.get(of, ()) if of else chain(*self._previews.values())
        apps = (self._apps.get(name) or self.last_valid(name) for name in sorted(names))
        return [app for app in apps if app and app.spec.is_preview]

    def last_valid(self, name: AppName) -> App | None:
        """The app as it is or, if its file is broken, as it was. A refused copy has none."""
        spec = self._last_valid.get(name)
        return self._app(name, spec) if isinstance(spec, AppSpec) and not self._lost(name) else None

    def file(self, topic: Topic) -> StateFile | None:
        return self._files.get(topic)

    def problems_of(self, topic: Topic) -> tuple[Problem, ...]:
        return self._problems.get(topic, ())

    def problem_at(self, topic: Topic, location: strict_yaml.Location, message: str) -> Problem:
        """Point at a field of a valid file, such as ("source", "commit")."""
        file = self._files[topic]
        root = strict_yaml.compose(strict_yaml.decode(file.content))
        return Problem(file.path, strict_yaml.line_of(root, location), message)

    def changed_since(self, other: "Snapshot") -> set[AppName]:
        """Apps that came, went, or changed in meaning or validity; all, if they are completed differently."""
        if not self.platform.completes_like(other.platform):
            return self._names() | other._names()

        touched = self._touched_since(other)
        names = self._names() | other._names() if touched is None else touched
        return {name for name in names if self._differs(name, other)}

    def connections_changed_since(self, other: "Snapshot") -> list[str]:
        """Those that came, went or changed in meaning, sorted."""
        old, new = other._connections, self._connections
        return [] if old == new else sorted(name for name in old | new if old.get(name) != new.get(name))

    def advance(self, version: Version, paths: Mapping[str, bool]) -> "Snapshot":
        """The snapshot of `version`, given the paths that differ from this one's and whether they exist."""
        after = copy(self)
        vars(after).update(
            {key: part.copy() for key, part in vars(self).items() if isinstance(part, dict | Layered)}
        )
        after.commit = version.commit
        after._base_commit = self.commit

        topics = after._topics_among(paths)
        claims: set[Claim] = set()
        previous = version.previous() if self._problems else None
        if not previous or previous.commit != self.commit:
            # Across several commits, a file may have been mended and broken again, or left and come back.
            topics.update(self._problems)
            claims.update(self._contest_winners)

        names = {topic for topic in topics if isinstance(topic, AppName)}
        claims.update(claim for name in names for claim in after._claims(name))
        for topic in topics:
            after._read(topic, version)
        claims.update(claim for name in names for claim in after._claims(name))

        for claim in claims:
            rivals = after._claimants.get(claim, frozenset())
            known = (self.commit, self._holder(claim))
            winner = first_claimant(claim, rivals, version, known) if len(rivals) > 1 else None
            _put(after._contest_winners, claim, winner)
            names |= rivals

        names.update(*(after._previews.get(name, ()) for name in names))
        for name in names:
            after._admit(name)
        after._steps = (
            ((self.commit, frozenset(names)), *self._steps[:STEPS_REMEMBERED]) if self.commit else ()
        )
        return after

    def _names(self) -> set[AppName]:
        return {*self._apps, *self._invalid}

    def _touched_since(self, other: "Snapshot") -> set[AppName] | None:
        """None if this one was not derived from the other, or too long ago."""
        names: set[AppName] = set()
        if other.commit and other.commit == self.commit:
            return names

        for commit, touched in self._steps:
            names |= touched
            if commit == other.commit:
                return names
        return None

    def _topics_among(self, paths: Mapping[str, bool]) -> set[Topic]:
        topics = set()
        for path in filter(is_state, paths):
            try:
                topics.add(topic_of(path))
            except Misplaced as error:
                _put(self._misplaced, path, Problem(path, 1, str(error)) if paths[path] else None)
        return topics

    def _read(self, topic: Topic, version: Version) -> None:
        file = version.file(topic)
        self._files.put(topic, file)
        _put(self._problems, topic, file.problems if file else None)
        document = file.document if file else None

        if isinstance(topic, str):
            if former := self._employees.get(topic):
                _unindex(self._by_email, [former.email], topic)
            if isinstance(document, Employee):
                _index(self._by_email, [document.email], topic)
            _put(self._employees, topic, document if isinstance(document, Employee) else None)
            return

        if isinstance(topic, ConnectionName):
            had = self._connections.get(topic.name)
            valid = document or last_valid(topic, version, (self._base_commit, had))
            _put(self._connections, topic.name, valid if isinstance(valid, Connection) else None)
            return

        if topic:
            _unindex(self._claimants, self._claims(topic), topic)
            _unindex(self._redirects, self.former_labels([topic]), topic)
        known = (self._base_commit, self._last_valid.get(topic))
        self._last_valid.put(topic, document or last_valid(topic, version, known))
        if topic and file:
            _index(self._claimants, self._claims(topic), topic)
            _index(self._redirects, self.former_labels([topic]), topic)

    def _admit(self, name: AppName) -> None:
        if former := self._apps.get(name):
            for index, keys in self._entries(former):
                _unindex(index, keys, name)

        file = self._files.get(name)
        problems = (
            (file.problems or tuple(self._taken(name, claim) for claim in self._lost(name))) if file else ()
        )
        _put(self._problems, name, problems)
        _put(self._invalid, name, problems)

        spec = file.document if file and not problems else None
        app = self._app(name, spec) if isinstance(spec, AppSpec) else None
        self._apps.put(name, app)
        if app and not app.spec.is_preview:
            for index, keys in self._entries(app):
                _index(index, keys, name)
        if parts := name.as_preview:
            (_index if file else _unindex)(self._previews, [parts[0]], name)

    def _entries(self, app: App) -> list[tuple[Layered[str, frozenset[AppName]], Iterable[str]]]:
        """Each index of valid apps, with the keys that it has this app under."""
        return [
            (self._owned, [app.owner]),
            (self._maintained, app.spec.maintainers),
            (self._offered, filter(None, [app.spec.offered_to])),
            (self._named, [app.name.slug]),
        ]

    def _listed(self, index: Layered[str, frozenset[AppName]], *keys: str) -> list[App]:
        return [self._apps[name] for name in sorted({name for key in keys for name in index.get(key, ())})]

    def _app(self, name: AppName, spec: AppSpec) -> App:
        app = App(name=name, spec=spec)
        if not spec.is_preview:
            return app

        main = self.last_valid(app.main_name)
        is_its_app = main and main.id == app.main_id and not main.spec.is_preview
        return previews.derived(app, main.spec if main and is_its_app else None)

    def _taken(self, name: AppName, claim: Claim) -> Problem:
        holder = self._files[self._contest_winners[claim]].path
        advice = "remove this id, to make a new app" if claim.kind == "id" else "rename this file"
        return self.problem_at(
            name, [claim.kind], f"{holder} already has the {claim.kind} {claim.value}; {advice}"
        )

    def _claims(self, name: AppName) -> tuple[Claim, ...]:
        """A broken file keeps its id: its app still runs, on the last valid spec."""
        return claims_of(name, self._last_valid.get(name))

    def _lost(self, name: AppName) -> list[Claim]:
        return [claim for claim in self._claims(name) if self._contest_winners.get(claim, name) != name]

    def _holder(self, claim: Claim) -> AppName | None:
        return self._contest_winners.get(claim) or next(iter(self._claimants.get(claim, ())), None)

    def _differs(self, name: AppName, other: "Snapshot") -> bool:
        return (
            self._last_valid.get(name) != other._last_valid.get(name)
            or self._invalid.get(name) != other._invalid.get(name)
            or self.last_valid(name) != other.last_valid(name)
        )


def read_folder(path: Path, after: Snapshot | None = None) -> Snapshot:
    """A work tree. `after` is the state that it would replace, whose apps keep their ids and hostnames."""
    base = after or Snapshot()
    folder = Folder(path, _Settled(base))
    gone = [*base._misplaced, *(file.path for file in base._files.values())]
    return base.advance(folder, dict.fromkeys(gone, False) | dict.fromkeys(folder.paths, True))


class _Settled:
    """A snapshot as a `Version` that has no previous one."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.commit = snapshot.commit
        self._snapshot = snapshot

    def file(self, topic: Topic) -> StateFile | None:
        file = self._snapshot.file(topic)
        if isinstance(topic, ConnectionName):
            return file and StateFile(file.path, file.content, self._snapshot.connections.get(topic.name))
        return file and StateFile(file.path, file.content, self._snapshot._last_valid.get(topic))

    def previous(self) -> None:
        return None


def _put(mapping: dict[K, V], key: K, value: V | None) -> None:
    if value:
        mapping[key] = value
    else:
        mapping.pop(key, None)


def _index(index: Layered[K, frozenset[V]], keys: Iterable[K], name: V) -> None:
    for key in keys:
        index.put(key, index.get(key, frozenset()) | {name})


def _unindex(index: Layered[K, frozenset[V]], keys: Iterable[K], name: V) -> None:
    for key in keys:
        index.put(key, index.get(key, frozenset()) - {name})
