"""The one clock and the one probe that every contender is measured with."""

import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

PROBE_SECONDS = 0.01
PATIENCE_SECONDS = 120
THINKING_SECONDS = 1
"""An agent needs at least this long from reading the tool's reply to running `git push`."""


def interleave(contenders, runs, rest_seconds=0):
    """Every round runs each contender once, in a new order. The first round only warms caches.

    A contender is given a marker that is new each time, and gives its seconds. The rest keeps one
    contender's clearing up from being charged to the next.
    """
    order = random.Random(0)
    seconds = {name: [] for name in contenders}
    for number in range(runs + 1):
        for place, name in enumerate(order.sample(list(contenders), len(contenders))):
            time.sleep(rest_seconds)
            seconds[name].append(contenders[name](f"round-{number}-run-{place}-end"))
    return {name: times[1:] for name, times in seconds.items()}


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def first_response(host, port, marker="", *, path="/", headers=None, patience=PATIENCE_SECONDS):
    """Ask every 10 ms until the page holds `marker`, and give the time at which it did."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        connection = http.client.HTTPConnection(host, port, timeout=patience)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            if response.status == 200 and marker.encode() in response.read():
                return time.monotonic()
        time.sleep(PROBE_SECONDS)
    raise TimeoutError(f"{host}:{port} never answered with {marker!r}")


def time_until_visible(change, app, marker):
    """Seconds from the start of `change()`, which may return before or after a visitor sees it."""
    headers = app.headers
    with ThreadPoolExecutor(1) as visitor:
        started = time.monotonic()
        seen = visitor.submit(first_response, "127.0.0.1", app.platform.port, marker, headers=headers)
        change()
        seconds = seen.result() - started
    app.settled()
    return seconds


def redeploy(app, files, marker):
    app.prepare()
    time.sleep(THINKING_SECONDS)
    return push(app, files, marker)


def push(app, files, marker):
    app.commit(files)
    return time_until_visible(lambda: app.tree.git("push", app.remote, "HEAD:main"), app, marker)


def set_env(app, marker):
    return time_until_visible(lambda: app.set_env("MARKER", marker), app, marker)
