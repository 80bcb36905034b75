"""A bound on how many runs of a queue work at once."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from enum import IntEnum

# A run that takes longer is waiting for something, and must not keep the others out meanwhile.
TURN_SECONDS = 1.0
# Many runs at once make each other slow. If that let in more, the engine would have no time for a prompt one.
TURNS_IF_ONE_OF_MANY = 8


class Lane(IntEnum):
    """From the most pressing to the least."""

    PROMPT = 0
    """Someone is waiting, or something has just broken."""
    REPAIR = 1
    """One of many repairs, as after a reboot."""
    BULK = 2
    """One of many changes, as from a large commit."""


class Lanes:
    """Each lane has a bound of its own, so no run ever waits for one in another lane."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._waiting: dict[Lane, dict[Hashable, asyncio.Event]] = {lane: {} for lane in Lane}
        self._working: dict[Lane, dict[Hashable, asyncio.TimerHandle]] = {lane: {} for lane in Lane}

    @asynccontextmanager
    async def turn(self, key: Hashable, lane: Lane) -> AsyncIterator[None]:
        granted = self._waiting[lane][key] = asyncio.Event()
        self._advance(lane)
        try:
            await granted.wait()
            yield
        finally:
            self._leave(key)

    def promote(self, key: Hashable, lane: Lane) -> None:
        """Move the key to this lane, if it waits in a less pressing one."""
        for slower in Lane:
            if slower > lane and (granted := self._waiting[slower].pop(key, None)):
                self._waiting[lane][key] = granted
                self._advance(lane)

    def _leave(self, key: Hashable) -> None:
        for lane in Lane:
            self._waiting[lane].pop(key, None)
            if expiry := self._working[lane].pop(key, None):
                expiry.cancel()
                self._advance(lane)

    def _advance(self, lane: Lane) -> None:
        waiting, working = self._waiting[lane], self._working[lane]
        while waiting and len(working) < self._width:
            key = next(iter(waiting))
            seconds = TURN_SECONDS * (1 if lane is Lane.PROMPT else TURNS_IF_ONE_OF_MANY)
            working[key] = asyncio.get_running_loop().call_later(seconds, self._leave, key)
            waiting.pop(key).set()
