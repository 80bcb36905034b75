"""The gateway's view of the state repository, and its only way to change it."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from desired_state.app import AppSpec
from desired_state.connection import Connection
from desired_state.employee import Employee
from desired_state.names import AppName
from desired_state.platform import Platform
from desired_state.repository import Author, Change, InvalidChange, StateRepository, Unreadable, Unwritable
from desired_state.snapshot import Snapshot
from gateway.core.actor import Actor
from gateway.core.errors import Refusal, as_refusal
from reconciler.ledger import trailers
from reconciler.system.faults import PlatformFault

log = logging.getLogger(__name__)

PLATFORM_AUTHOR = Author("Trueup", "trueup@localhost")


@dataclass(frozen=True, slots=True)
class Edit:
    subject: str
    apps: Mapping[AppName, AppSpec | None] = field(default_factory=dict)
    employees: Mapping[str, Employee] = field(default_factory=dict)
    connections: Mapping[str, Connection] = field(default_factory=dict)
    platform: Platform | None = None
    trigger: str | None = None
    """The trigger to record for the resulting deployment, if the diff alone would not tell."""


Expecting = Callable[[Snapshot, Snapshot], AbstractContextManager[object]]
"""Given a snapshot and a draft on top of it, wraps the block that commits the draft or raises."""


class Origin(Protocol):
    """Where the state is kept, if the local repository only mirrors it."""

    fault: str | None
    expecting: Expecting | None

    async def commit(self, edit: Callable[[Snapshot], Change | None]) -> Snapshot:
        """As `StateRepository.commit`, but the local branch moves only once the origin has the commit."""


class State:
    def __init__(self, repository: StateRepository, origin: Origin | None = None) -> None:
        self.repository = repository
        self.origin = origin
        self.fault: str | None = None
        """Why the repository cannot be read. The last snapshot is used meanwhile."""
        self._snapshot: Snapshot | None = None
        self._subscribers: list[Callable[[Snapshot], object]] = []
        self._lock = asyncio.Lock()
        self._adopt(self._read())

    @property
    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            raise _unreadable(self.faults.get("forge") or self.fault)
        return self._snapshot

    @property
    def faults(self) -> dict[str, str]:
        faults = {"state": self.fault, "forge": self.origin.fault if self.origin else None}
        return {part: fault for part, fault in faults.items() if fault}

    def subscribe(self, callback: Callable[[Snapshot], object]) -> None:
        self._subscribers.append(callback)

    async def commit(self, actor: Actor | None, edit: Callable[[Snapshot], Edit | None]) -> Snapshot:
        """Commit what `edit` makes of the latest state, as the actor or else as the platform.

        `edit` runs in a thread, and again if someone else commits first, so the checks that it
        makes hold for the very state that it changes.
        """
        return await asyncio.shield(self._commit(lambda snapshot: _change(actor, edit(snapshot))))

    async def refresh(self) -> None:
        """Load commits that were made outside this process, by a push or the CLI."""
        if not self._is_current():
            async with self._lock:
                self._adopt(await asyncio.to_thread(self._read))

    async def _commit(self, change: Callable[[Snapshot], Change | None]) -> Snapshot:
        with _refusing_faults():
            if self.origin:
                snapshot = await self.origin.commit(change)
                await self.refresh()
                return snapshot

            async with self._lock:
                snapshot = await asyncio.to_thread(self.repository.commit, change)
                self._adopt(snapshot)
                return snapshot

    def _is_current(self) -> bool:
        try:
            return not self.fault and self.repository.head() == self.snapshot.commit
        except Unreadable:
            return False

    def _read(self) -> Snapshot | None:
        try:
            return self.repository.snapshot()
        except Unreadable as error:
            if self.fault != str(error):
                log.error("The state repository cannot be read: %s", error)
            self.fault = str(error)
            return None

    def _adopt(self, snapshot: Snapshot | None) -> None:
        if snapshot is None:
            return

        self.fault = None
        if self._snapshot is None or snapshot.commit != self._snapshot.commit:
            self._snapshot = snapshot
            for callback in self._subscribers:
                callback(snapshot)


def _change(actor: Actor | None, edit: Edit | None) -> Change | None:
    if edit is None:
        return None

    footer = {
        trailers.ROLE: "SYSTEM" if actor is None else actor.role,
        trailers.ACTOR: actor.employee if actor else None,
        trailers.ADDRESS: actor.address if actor else None,
        trailers.TRIGGER: edit.trigger,
    }
    return Change(
        author=Author(actor.name, actor.email) if actor else PLATFORM_AUTHOR,
        subject=edit.subject,
        trailers={name: value for name, value in footer.items() if value},
        apps=edit.apps,
        employees=edit.employees,
        connections=edit.connections,
        platform=edit.platform,
    )


@contextmanager
def _refusing_faults() -> Iterator[None]:
    try:
        yield
    except InvalidChange as error:
        raise Refusal("invalid_request", str(error)) from error
    except Unreadable as error:
        raise _unreadable(str(error)) from error
    except Unwritable as error:
        raise as_refusal(PlatformFault(f"Nothing was changed. {error}")) from error


def _unreadable(cause: str | None) -> Refusal:
    return Refusal(
        "platform_unavailable",
        f"The state repository cannot be read, so nothing can change until IT mends it: {cause}",
    )
