"""Looks in Git's history for a broken file's last valid content, and for who first had an id or label."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, Protocol

from desired_state.app import AppSpec, derived_id
from desired_state.layout import StateFile, Topic
from desired_state.model import Document
from desired_state.names import AppName


class Version(Protocol):
    """The state files at one moment."""

    @property
    def commit(self) -> str: ...

    def file(self, topic: Topic) -> StateFile | None: ...

    def previous(self) -> "Version | None": ...


class Claim(NamedTuple):
    """An id or a hostname label, which only one app can have."""

    kind: Literal["id", "hostname"]
    value: str


def claims_of(name: AppName, spec: Document | None) -> tuple[Claim, ...]:
    hostname = Claim("hostname", name.label)
    return (Claim("id", spec.id or derived_id(name)), hostname) if isinstance(spec, AppSpec) else (hostname,)


def last_valid(
    topic: Topic, version: Version, known: tuple[str, Document | None] | None = None
) -> Document | None:
    """The file's newest valid content. `known` is a commit and the result there, to end the search."""
    for moment in _back_from(version):
        file = moment.file(topic)
        if file is None or file.document:
            return file.document if file else None
        if known and moment.commit == known[0]:
            return known[1]
    return None


def first_claimant(
    claim: Claim, rivals: Collection[AppName], version: Version, known: tuple[str, AppName | None]
) -> AppName:
    """The app that has had the claim longest. `known` is a commit and its holder, to end the search."""
    known_commit, known_holder = known
    remaining = set(rivals)
    unbroken: dict[AppName, Document | None] = {}

    def claims(name: AppName, moment: Version) -> bool:
        file = moment.file(name)
        if file is None:
            return False
        if file.document or claim.kind == "hostname":
            unbroken.pop(name, None)
            return claim in claims_of(name, file.document)
        if name not in unbroken:
            unbroken[name] = last_valid(name, moment)
        return claim in claims_of(name, unbroken[name])

    for moment in _back_from(version):
        if moment.commit == known_commit and known_holder in remaining:
            return known_holder

        earlier = {name for name in remaining if claims(name, moment)}
        if len(earlier) <= 1:
            return min(earlier or remaining)
        remaining = earlier
    return min(remaining)


def _back_from(version: Version | None) -> Iterator[Version]:
    while version:
        yield version
        version = version.previous()
