"""A limit on work at once that is shared between owners, so that none of them can take it all."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from desired_state.app import App


@dataclass(frozen=True, slots=True, eq=False)
class _Request:
    app_id: str
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    """Owners take turns, and one gets another slot only while more are free than they already have.

    A slot cannot be taken back, so room has to be left for whoever comes next. Of four, the first owner
    gets two, and the next two owners one each.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._taken: Counter[str] = Counter()
        self._waiting: dict[str, deque[_Request]] = {}
        """By owner, with the one whose turn is next in front."""

    @asynccontextmanager
    async def taken_for(self, app: App) -> AsyncIterator[None]:
        request = _Request(app.id)
        self._waiting.setdefault(app.owner, deque()).append(request)
        self._grant()

        try:
            await request.granted.wait()
            yield
        finally:
            if request.granted.is_set():
                self._release(app.owner)
            else:
                self._withdraw(app.owner, request)

    def position(self, app: App) -> int | None:
        """The app's place in the queue, from 1. None if it is not waiting."""
        own = self._waiting.get(app.owner, ())
        turns = next((turn for turn, request in enumerate(own) if request.app_id == app.id), None)
        if turns is None:
            return None

        owners = sorted(self._waiting, key=self._taken.__getitem__)
        place = owners.index(app.owner)
        return sum(
            min(len(self._waiting[owner]), turns + (rank <= place)) for rank, owner in enumerate(owners)
        )

    def _grant(self) -> None:
        while self._waiting:
            # Few owners have a slot, so this looks at few of the thousands that may wait.
            without_one = (owner for owner in self._waiting if not self._taken[owner])
            owner = next(without_one, None) or min(self._waiting, key=self._taken.__getitem__)
            if self._taken[owner] >= self._free:
                return

            request = self._waiting[owner][0]
            self._withdraw(owner, request)
            self._free -= 1
            self._taken[owner] += 1
            request.granted.set()

    def _release(self, owner: str) -> None:
        self._free += 1
        self._taken[owner] -= 1
        if owner in self._waiting:
            self._waiting[owner] = self._waiting.pop(owner)
        self._grant()

    def _withdraw(self, owner: str, request: _Request) -> None:
        self._waiting[owner].remove(request)
        if not self._waiting[owner]:
            del self._waiting[owner]
