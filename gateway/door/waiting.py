"""Makes requests wait for an app. All that wait for one app share one polling task."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from gateway.door.link import Links
from gateway.door.traffic import TrafficByApp
from reconciler.routes.sockets import LONGEST_PAUSE_SECONDS
from reconciler.routes.table import Route, RouteTable

ROUTE_POLL_SECONDS = 0.003
USUAL_START_SECONDS = 1
"""After this, a start may be in a queue, as after a reboot. One that has a visitor goes first."""
WAKE_AGAIN_SECONDS = 5
REPAIR_SECONDS = 10
REPAIR_POLL_SECONDS = 0.02
CONNECT_SECONDS = 0.25

Result = TypeVar("Result")


class WaitingRoom:
    def __init__(self, routes: RouteTable, traffic: TrafficByApp, links: Links) -> None:
        self._routes = routes
        self._traffic = traffic
        self._links = links
        self._watches: dict[tuple[object, str], asyncio.Task[Any]] = {}

    def must_wait(self, label: str, route: Route | None) -> bool:
        if route is None:
            return False
        if route.state == "serving":
            return bool(self._traffic[label].pausing)
        return route.state in ("starting", "asleep")

    async def until_ready(self, label: str) -> None:
        """Wait out a hand-over, a start or a sleep. A sleep lasts until a reconciler is there to end it."""
        await self._share(self._watch_route, label)

    async def has_died(self, label: str) -> bool:
        """Whether an app that has just dropped a request is gone, other than for a hand-over."""
        if self._traffic[label].pausing:
            return False

        await asyncio.sleep(REPAIR_POLL_SECONDS)
        route = self._routes.get(label)
        if not (route and route.state == "serving"):
            return True
        return route.upstream is not None and not await _listens(route.upstream)

    async def until_repaired(self, label: str) -> bool:
        """Wait for an app that did not answer to listen again, or for its route to say what became of it."""
        return await self._share(self._watch_listener, label)

    async def _share(self, watch: Callable[[str], Coroutine[Any, Any, Result]], label: str) -> Result:
        key = (watch, label)
        if key not in self._watches or self._watches[key].done():
            self._watches[key] = asyncio.create_task(watch(label))

        watching: asyncio.Task[Result] = self._watches[key]
        return await asyncio.shield(watching)

    async def _watch_route(self, label: str) -> None:
        began = time.monotonic()
        next_wake = began

        while self.must_wait(label, route := self._routes.get(label)):
            now = time.monotonic()
            if now - began > LONGEST_PAUSE_SECONDS:
                break  # Those who came later begin a new watch.

            is_wanted = route is not None and (route.state == "asleep" or now - began > USUAL_START_SECONDS)
            if is_wanted and now >= next_wake and self._links.ask_to_wake(label):
                next_wake = now + WAKE_AGAIN_SECONDS
            await asyncio.sleep(ROUTE_POLL_SECONDS)

    async def _watch_listener(self, label: str) -> bool:
        # Its server may have ended under a parent that runs on, of which the reconciler hears nothing.
        self._links.ask_to_wake(label)
        deadline = time.monotonic() + REPAIR_SECONDS
        while time.monotonic() < deadline:
            # Sleep first, because a process that is dying can still accept a connection.
            await asyncio.sleep(REPAIR_POLL_SECONDS)

            route = self._routes.get(label)
            if not (route and route.upstream) or route.state != "serving" or self.must_wait(label, route):
                return True
            if await _listens(route.upstream):
                return True
        return False


async def _listens(upstream: str) -> bool:
    host, _, port = upstream.rpartition(":")
    with suppress(OSError):
        async with asyncio.timeout(CONNECT_SECONDS):
            _, writer = await asyncio.open_connection(host.strip("[]"), int(port))
        writer.close()
        return True
    return False
