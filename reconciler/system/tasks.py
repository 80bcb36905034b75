"""Background work: a queue and a lock by key, and loops that are started again when they fail."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from reconciler.system.faults import ExpectedError
from reconciler.system.lanes import Lane, Lanes

log = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T")

FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5.0
RESTART_SECONDS = 1
RECOVERED_SECONDS = 2
TIMER_SLACK_SECONDS = 0.005
"""A timer may fire a little early."""

failing_loops: dict[str, str] = {}
"""Why each of this process's supervised loops last failed, until it has recovered."""


@asynccontextmanager
async def supervise(purpose: str, loop: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Run an endless loop for the length of the block, and start it again whenever it fails.

    A loop must do its work before it first waits, so that a restart repeats the work that failed.
    """

    async def keep_running() -> None:
        timers = asyncio.get_running_loop()
        while True:
            recovery = timers.call_later(RECOVERED_SECONDS, failing_loops.pop, purpose, None)
            try:
                await loop()
                raise RuntimeError("the loop ended")
            except Exception as error:
                failing_loops[purpose] = _report(purpose, error, failing_loops.get(purpose))
            finally:
                recovery.cancel()
            await asyncio.sleep(RESTART_SECONDS)

    task = asyncio.create_task(keep_running(), name=purpose, context=Context())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        failing_loops.pop(purpose, None)


def every(seconds: float, work: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[None]]:
    """A loop for `supervise` that begins the work at this interval, or later if it takes longer.

    All such loops keep to one clock, since waking an idle process costs more than most of their work.
    """

    async def loop() -> None:
        while True:
            due = ((time.monotonic() + TIMER_SLACK_SECONDS) // seconds + 1) * seconds
            await work()
            await asyncio.sleep(due - time.monotonic())

    return loop


class KeyedLock:
    """A lock for each key, kept only while someone holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def run(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work under the key's lock. It runs to its end, even if the caller is cancelled."""

        async def locked() -> T:
            async with self[key]:
                return await work()

        return await asyncio.shield(locked())


class Queue(Generic[Key]):
    """A work queue of keys, never of events: a run looks at how things are when it starts.

    A key has one run at a time, however often it was added meanwhile, and keys run in parallel. A run
    may return the seconds after which it wants another. With `retry`, one that raises is repeated after
    a growing pause. At most `width` runs work at once in each lane.
    """

    def __init__(
        self,
        purpose: str,
        run: Callable[[Key], Awaitable[float | None]],
        *,
        retry: bool = False,
        width: int = sys.maxsize,
        on_run: Callable[[Key], None] = lambda _: None,
    ) -> None:
        self._purpose = purpose
        self._run = run
        self._retry = retry
        self._on_run = on_run
        self._workers: dict[Key, asyncio.Task[None]] = {}
        self._lanes = Lanes(width)
        self._wanted: dict[Key, Lane] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._backoffs: dict[Key, float] = {}
        self._closed = False
        self.faults: dict[Key, str] = {}
        """What stopped a key's latest run."""

    def add(self, key: Key, lane: Lane = Lane.PROMPT) -> None:
        if self._closed:
            return

        self._wanted[key] = min(lane, self._wanted.get(key, lane))
        self._lanes.promote(key, lane)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key not in self._workers:
            self._workers[key] = asyncio.create_task(self._work(key), name=str(key), context=Context())

    async def run(self, key: Key) -> None:
        """Add the key, and wait for a run that begins after this call. Cancelling ends only the wait."""
        self.add(key)
        if worker := self._workers.get(key):
            await asyncio.wait([worker])

    def is_busy(self, key: Key) -> bool:
        return key in self._workers

    def __len__(self) -> int:
        return len(self._workers)

    async def close(self, patience: float = 0) -> None:
        """Give the runs under way `patience` seconds to finish, and cancel the rest."""
        self._closed = True
        self._wanted.clear()
        workers = list(self._workers.values())
        if workers:
            await asyncio.wait(workers, timeout=patience)

        for timer in self._timers.values():
            timer.cancel()
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, key: Key) -> None:
        again, lane = None, Lane.PROMPT
        try:
            while key in self._wanted:
                async with self._lanes.turn(key, self._wanted[key]):
                    if self._closed:
                        return
                    lane = self._wanted.pop(key)
                    again = await self._attempt(key)
        finally:
            del self._workers[key]

        if again is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(again, self.add, key, lane)
        self._on_run(key)

    async def _attempt(self, key: Key) -> float | None:
        try:
            again = await self._run(key)
        except Exception as error:
            self.faults[key] = _report(f"{self._purpose} {key}", error, self.faults.get(key))
            pause = self._backoffs.get(key, FIRST_BACKOFF_SECONDS)
            self._backoffs[key] = min(pause * 2, LONGEST_BACKOFF_SECONDS)
            return pause if self._retry else None

        self.faults.pop(key, None)
        self._backoffs.pop(key, None)
        return again


def _report(purpose: str, error: Exception, previous: str | None) -> str:
    """The failure as users may see it. It is logged unless it repeats the previous one."""
    expected = isinstance(error, ExpectedError | OSError)
    fault = str(error) if expected else "An internal error, which is in the platform's log."
    if fault != previous:
        log.error("Could not %s: %s", purpose, error, exc_info=not expected)
    return fault
