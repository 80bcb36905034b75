"""The packages of all live releases, in an SQLite file that derives from them. Every method blocks."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.builds.contents import Contents, Gap
from reconciler.builds.installed import EcosystemName, Package
from reconciler.logs.database import Database
from reconciler.packages.advisories import SEVERITIES, Advisory, Verdict
from reconciler.packages.ecosystems import ECOSYSTEMS
from reconciler.system.home import Home

RECHECK_SECONDS = 24 * 3600
TRUSTED_SECONDS = 2 * RECHECK_SECONDS
"""After this long, a version in which no vulnerability was found counts as unchecked again."""

# `versions` has a row for each package and version in `uses`, with a verdict if it is vulnerable.
SCHEMA = """
    CREATE TABLE IF NOT EXISTS apps (
        label TEXT PRIMARY KEY, id TEXT, app TEXT, owner TEXT, release TEXT, source TEXT,
        made INTEGER, gap TEXT
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS with_gaps ON apps (label) WHERE gap IS NOT NULL;
    CREATE TABLE IF NOT EXISTS uses (
        label TEXT, ecosystem TEXT, name TEXT, version TEXT, build_only INTEGER,
        PRIMARY KEY (label, ecosystem, name, version)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS users ON uses (ecosystem, name, version);
    CREATE TABLE IF NOT EXISTS versions (
        ecosystem TEXT, name TEXT, version TEXT, checked REAL DEFAULT 0, worst INTEGER, verdict TEXT,
        PRIMARY KEY (ecosystem, name, version)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_name ON versions (name COLLATE NOCASE);
    CREATE INDEX IF NOT EXISTS by_age ON versions (checked);
    CREATE INDEX IF NOT EXISTS by_severity ON versions (worst) WHERE worst >= 0;
    CREATE TABLE IF NOT EXISTS advisories (id TEXT PRIMARY KEY, record TEXT)
"""
PACKAGE = "ecosystem, name, version"
AMONG = "IN (SELECT value FROM json_each(?))"


class Listed(NamedTuple):
    """An app, and the release that its packages were read from."""

    label: str
    id: str
    app: str
    owner: str
    release: str
    commit: str
    made: int = 0
    """When it was built. A lost release is rebuilt under the same key, perhaps with newer packages."""
    gap: Gap | None = None


class Use(NamedTuple):
    app: Listed
    package: Package
    build_only: bool
    verdict: Verdict | None
    """None if it has not been checked lately."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UseFilter:
    label: str | None = None
    ecosystem: EcosystemName | None = None
    name: str = ""
    """In any case, and in any spelling that its ecosystem takes for the same."""
    below: str = ""
    vulnerable: bool = False


class PackageIndex:
    def __init__(self, home: Home) -> None:
        self._database = Database(home.packages / "index.sqlite3", SCHEMA)

    def apps(self, labels: Collection[str] | None = None) -> dict[str, Listed]:
        where, arguments = ("", []) if labels is None else (f"WHERE label {AMONG}", [json.dumps([*labels])])
        return {
            row[0]: Listed(*row) for row in self._database.rows(f"SELECT * FROM apps {where}", *arguments)
        }

    def count_apps(self) -> int:
        return sum(count for (count,) in self._database.rows("SELECT count(*) FROM apps"))

    def labels_with_gaps(self) -> set[str]:
        return {label for (label,) in self._database.rows("SELECT label FROM apps WHERE gap IS NOT NULL")}

    def put(self, app: Listed, contents: Contents) -> None:
        with self._database.transaction() as database:
            database.execute(
                "REPLACE INTO apps VALUES (?, ?, ?, ?, ?, ?, ?, ?)", app._replace(gap=contents.gap)
            )
            _set_uses(database, app.label, contents)

    def remove(self, label: str) -> None:
        with self._database.transaction() as database:
            database.execute("DELETE FROM apps WHERE label = ?", [label])
            _set_uses(database, label, Contents(frozenset(), frozenset()))

    def uses(self, wanted: UseFilter, *, offset: int = 0, limit: int = -1) -> tuple[list[Use], int]:
        """A page, and how many there are on all pages. By app or, of vulnerable ones, the worst first."""
        if not self._database.path.exists():
            return [], 0

        with self._database.transaction() as database:
            database.execute("BEGIN")
            tables, conditions, arguments = _matching(database, wanted)
            order = f"{'worst,' * wanted.vulnerable} label, uses.ecosystem, uses.name, uses.version"
            rows = database.execute(
                f"SELECT label, {PACKAGE}, build_only, checked, verdict FROM {tables} WHERE {conditions}"
                f" ORDER BY {order} LIMIT ? OFFSET ?",
                (*arguments, limit, offset),
            ).fetchall()
            counted = tables if wanted.name or wanted.vulnerable else "uses"
            (total,) = database.execute(
                f"SELECT count(*) FROM {counted} WHERE {conditions}", arguments
            ).fetchone()
            labels = json.dumps([*{row[0] for row in rows}])
            listed = database.execute(f"SELECT * FROM apps WHERE label {AMONG}", [labels])
            apps = {row[0]: Listed(*row) for row in listed}

        verdicts = {text: Verdict.model_validate_json(text) for text in {row[-1] for row in rows} if text}
        clean, trusted = Verdict(), time.time() - TRUSTED_SECONDS
        return [
            Use(
                apps[label],
                Package(*package),
                bool(build_only),
                verdicts.get(text, clean if at > trusted else None),
            )
            for label, *package, build_only, at, text in rows
        ], total

    def count_unchecked(self, label: str | None = None) -> int:
        tables, where = (
            (f"uses JOIN versions USING ({PACKAGE})", "label = ? AND") if label else ("versions", "")
        )
        arguments = [*filter(None, [label]), time.time() - TRUSTED_SECONDS]
        counted = self._database.rows(f"SELECT count(*) FROM {tables} WHERE {where} checked <= ?", *arguments)
        return int(counted[0][0]) if counted else 0

    def due(self, limit: int) -> list[Package]:
        """The versions that are due for a check, starting with those never checked."""
        select = f"SELECT {PACKAGE} FROM versions WHERE checked < ? ORDER BY checked LIMIT ?"
        return [Package(*row) for row in self._database.rows(select, time.time() - RECHECK_SECONDS, limit)]

    def put_verdicts(self, verdicts: Mapping[Package, Verdict], at: float) -> None:
        with self._database.transaction() as database:
            for package, verdict in verdicts.items():
                found = verdict.vulnerabilities
                kept = (
                    (SEVERITIES.index(found[0].severity), verdict.model_dump_json())
                    if found
                    else (None, None)
                )
                database.execute(
                    f"UPDATE versions SET checked = ?, worst = ?, verdict = ? WHERE ({PACKAGE}) = (?, ?, ?)",
                    (at, *kept, *package),
                )

    def advisories(self, ids: Iterable[str]) -> dict[str, Advisory]:
        rows = self._database.rows(f"SELECT id, record FROM advisories WHERE id {AMONG}", json.dumps([*ids]))
        return {name: Advisory.model_validate_json(record) for name, record in rows}

    def put_advisories(self, advisories: Iterable[Advisory]) -> None:
        with self._database.transaction() as database:
            rows = ((each.id, each.model_dump_json()) for each in advisories)
            database.executemany("REPLACE INTO advisories VALUES (?, ?)", rows)


def _set_uses(database: sqlite3.Connection, label: str, contents: Contents) -> None:
    """Only what differs is written, which after a change of code alone is nothing."""
    had = set(database.execute(f"SELECT {PACKAGE}, build_only FROM uses WHERE label = ?", [label]))
    has = {(*each, 0) for each in contents.running} | {(*each, 1) for each in contents.build_only}
    gone, new = [use[:3] for use in had - has], has - had

    is_package = f"({PACKAGE}) = (?1, ?2, ?3)"
    database.executemany(
        f"DELETE FROM uses WHERE {is_package} AND label = ?4", ((*each, label) for each in gone)
    )
    database.executemany("INSERT INTO uses VALUES (?, ?, ?, ?, ?)", ((label, *use) for use in new))
    database.executemany(
        f"INSERT OR IGNORE INTO versions ({PACKAGE}) VALUES (?, ?, ?)", (use[:3] for use in new)
    )
    database.executemany(
        f"DELETE FROM versions WHERE {is_package} AND NOT EXISTS (SELECT 1 FROM uses WHERE {is_package})",
        gone,
    )


def _matching(database: sqlite3.Connection, wanted: UseFilter) -> tuple[str, str, list[object]]:
    """The tables, the conditions and their arguments. CROSS JOIN makes SQLite begin with the first table."""
    conditions: dict[str, list[object]] = {"true": []}
    if wanted.label:
        conditions["label = ?"] = [wanted.label]
    if wanted.ecosystem:
        conditions["+ecosystem = ?"] = [wanted.ecosystem]
    if wanted.vulnerable:
        conditions["worst >= 0"] = []
    if wanted.name:
        rows = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')"
        conditions[f"({PACKAGE}) IN ({rows} FROM json_each(?))"] = [json.dumps(_versions(database, wanted))]

    by_package = (wanted.name or wanted.vulnerable) and not wanted.label
    tables = "versions CROSS JOIN uses" if by_package else "uses CROSS JOIN versions"
    arguments = [each for given in conditions.values() for each in given]
    return f"{tables} USING ({PACKAGE})", " AND ".join(conditions), arguments


def _versions(database: sqlite3.Connection, wanted: UseFilter) -> list[Package]:
    """Those in use that have the name and are below the limit. SQLite knows no ecosystem's order."""
    select = f"SELECT {PACKAGE} FROM versions WHERE name = ? COLLATE NOCASE AND +ecosystem = ?"
    return [
        package
        for name, ecosystem in ECOSYSTEMS.items()
        for package in map(Package._make, database.execute(select, (ecosystem.normalise(wanted.name), name)))
        if not wanted.below or ecosystem.may_be_below(package.version, wanted.below)
    ]
