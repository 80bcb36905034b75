"""The door's cost: `express-notes` behind sign-in, and behind a plain `reverse_proxy` in the same Caddy."""

import os
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.load import load
from benchmarks.report import at_least, at_most, figure
from tests.support.front import Front, listens
from tests.support.platform import eventually
from tests.support.platform_git import WorkTree
from tests.support.services import free_port, program

ROUNDS = 5

PLAIN_SITE = """
http://:{port} {{
	bind 127.0.0.1
	reverse_proxy {upstream}
}}
"""


@contextmanager
def running_app(samples, scratch):
    folder = scratch / "app"
    WorkTree(folder).write(samples.files("express-notes"))
    samples.npm(folder, "ci")

    port = free_port()
    env = os.environ | {"PORT": str(port), "DATA_DIR": str(scratch), "NODE_ENV": "production"}
    with subprocess.Popen(
        [program("node"), "server.js"], cwd=folder, env=env, stdout=subprocess.DEVNULL
    ) as app:
        try:
            eventually(lambda: listens(("127.0.0.1", port)))
            yield f"127.0.0.1:{port}"
        finally:
            app.kill()


def compare(front, plain_port):
    headers = front.signed_in("app") | {"Host": front.host("app")}

    def pairs(connections):
        """Taken in turns, so that both meet the same state of the machine."""
        return [
            [load(port, headers, connections) for port in (plain_port, front.port)] for _ in range(ROUNDS)
        ]

    load(front.port, headers, 32)  # Warms the app's JIT.
    alone, crowded = pairs(1), pairs(32)

    added = statistics.median(door.median_milliseconds - plain.median_milliseconds for plain, door in alone)
    plain_time = statistics.median(plain.median_milliseconds for plain, _ in alone)
    yield at_most("Added at the median, one connection", added, 0.5, "ms", f"to {figure(plain_time, 'ms')}")

    kept = statistics.median(door.per_second / plain.per_second for plain, door in crowded)
    plain_rate = statistics.median(plain.per_second for plain, _ in crowded)
    yield at_least(
        "Throughput kept, 32 connections", kept, 0.85, basis=f"of {plain_rate:,.0f} requests a second"
    )


def measure(samples):
    with tempfile.TemporaryDirectory() as scratch, running_app(samples, Path(scratch)) as upstream:
        front = Front(Path(scratch) / "home")
        front.route("app", upstream=upstream)
        plain_port = free_port()
        with front.caddyfile.open("a") as caddyfile:
            caddyfile.write(PLAIN_SITE.format(port=plain_port, upstream=upstream))

        with front:
            yield from compare(front, plain_port)
