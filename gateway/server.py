"""The gateway's process."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import pydantic
import uvicorn
import uvloop

from gateway import heap
from gateway.leadership import leading
from gateway.observability.logs import configure_logging
from gateway.settings import Settings
from reconciler.routes.caddy import write_caddyfile
from reconciler.routes.sockets import bind, gateway_socket
from reconciler.system.daemon import allow_many_connections
from reconciler.system.reserve import Reserve

if TYPE_CHECKING:
    from gateway.app import Gateway

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 3
# A request takes the interpreter from a busy thread dozens of times, and by default waits 5 ms for each.
SWITCH_SECONDS = 0.0005
# Longer than Caddy's two minutes, so that it is always Caddy that closes an idle connection.
KEEP_ALIVE_SECONDS = 180
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Wait for a stop signal. uvicorn's loop polls at 10 Hz, for signals and a Date that Caddy adds."""
        stopping = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        if not self.should_exit:
            await stopping.wait()


def run(settings: Settings, on_leading: Callable[[], None] = lambda: None) -> None:
    """Run the gateway. Nothing in the home changes until it is the leader."""
    configure_logging()
    # It keeps a pipe to each running server, and probes them all at once.
    allow_many_connections()
    heap.expect_growth()
    heap.share_between_threads()
    sys.setswitchinterval(SWITCH_SECONDS)
    uvloop.run(_lead(settings, on_leading))


async def _lead(settings: Settings, on_leading: Callable[[], None]) -> None:
    # Most models are never used: the MCP SDK alone has hundreds for each version of the protocol.
    pydantic.BaseModel.model_config["defer_build"] = True
    from gateway.app import Gateway

    async with leading(settings):
        home = settings.home
        Reserve(home).draw(urgent=True)
        home.create()
        on_leading()
        write_caddyfile(settings)

        with heap.keeping_everything():
            gateway = Gateway(settings)
        # The home's group, which Caddy is in, must not read these.
        home.state_repository.chmod(0o700)
        home.gateway_lock.chmod(0o600)

        await _serve(gateway, settings)


async def _serve(gateway: "Gateway", settings: Settings) -> None:
    config = uvicorn.Config(
        gateway,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        # Only Caddy can reach the socket, and it replaces these headers.
        forwarded_allow_ips="*",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = Server(config)
    # uvicorn raises the signal again once it has stopped, which would cut our own shutdown short.
    for number in STOP_SIGNALS:
        signal.signal(number, server.handle_exit)

    async with gateway.running():
        heap.settle()
        gateway.scheduler.add_job(heap.trim, "interval", seconds=heap.TRIM_SECONDS)
        log.info("Serving %s", settings.public_url)
        await server.serve([bind(gateway_socket(settings.home), 0o660)])
