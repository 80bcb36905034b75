"""What a platform with a thousand apps costs at rest, under strain and after a thousand deploys."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from benchmarks.engine_calls import counting_engine_calls
from benchmarks.estate import Estate
from benchmarks.idle_tool import idle_tool
from benchmarks.load import load
from benchmarks.report import Row, at_least, at_most, figure, holds, ms
from benchmarks.samples import site
from benchmarks.timing import interleave, timed
from tests.support.inspection import docker
from tests.support.platform import TRUEUP
from tests.support.platform_agent import MCP_PATH

APPS = 1000
SETTLE_SECONDS = 15
IDLE_SECONDS = 125
"""Two of the slowest periodic rounds."""
READ_PAUSE_SECONDS = 0.01
DEPLOYS = 1000
DEPLOYS_TO_WARM_UP = 100
LIST_APPS = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "list_apps", "arguments": {}},
}


def measure(samples):
    with Estate(APPS, samples) as estate:
        yield Row(
            f"One commit of {len(estate.sites)} sites, until all answer", figure(estate.add_sites(), "s")
        )
        estate.add_servers()
        estate.kill("gateway", signal.SIGTERM)
        estate.settle()

        time.sleep(SETTLE_SECONDS)
        yield from at_rest(estate, most_megabytes=230)
        yield from throughput(estate)
        yield from commands(estate)
        yield from reads_under_strain(estate, samples)
        yield from wear(estate, samples)
        yield from periodic_pass(estate)


def at_rest(estate, most_megabytes):
    before = estate.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    shares = {
        name: 100 * (spent - before[name]) / IDLE_SECONDS for name, spent in estate.cpu_seconds().items()
    }
    basis = ", ".join(f"{process} {share:.2f}" for process, share in shares.items())
    yield at_most("The gateway's idle CPU, of one core", shares["gateway"], 1, "%", basis)

    parts, name = estate.megabytes(), "Idle memory, resident"
    total, basis = sum(parts.values()), ", ".join(f"{process} {each:.0f}" for process, each in parts.items())
    if most_megabytes:
        yield at_most(name, total, most_megabytes, "MB", basis)
    else:
        yield Row(name, figure(total, "MB"), basis=basis)
    yield Row(
        "The same, less the programs' mapped files", figure(sum(estate.megabytes("RssAnon").values()), "MB")
    )


def periodic_pass(estate):
    def next_pass():
        """Its time, and the engine calls of the last seconds before it was reported."""
        last, totals = estate.metric("trueup_full_pass_seconds"), [relay.calls] * 2
        while (seconds := estate.metric("trueup_full_pass_seconds")) == last:
            totals.append(relay.calls)
            time.sleep(1)
        return seconds, relay.calls - totals[-2]

    with counting_engine_calls(estate) as relay:
        # The gateway passes once more as soon as it hears the engine's events.
        time.sleep(SETTLE_SECONDS)
        times, calls = zip(*(next_pass() for _ in range(2)), strict=True)

    yield at_most("A periodic pass with nothing to do", 1000 * median(times), 250, "ms")
    # Around some passes the gateway also measures ten apps' memory.
    yield Row("Its engine calls", str(min(calls)), "fixed")


def _headers(agent):
    return {
        "Authorization": f"Bearer {agent.token}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": "2025-11-25",
    }


def throughput(estate):
    headers = _headers(estate.agent())
    with idle_tool(estate.scratch_folder()) as idle_port:
        contenders = {
            port: lambda _, port=port: load(port, headers, 16, MCP_PATH, LIST_APPS).per_second
            for port in (estate.port, idle_port)
        }
        ours, idle = map(median, interleave(contenders, 3).values())
    basis = f"{ours:,.0f} against {idle:,.0f} a second"
    yield at_least("`list_apps` throughput / a tool that does nothing", ours / idle, 0.5, basis=basis)


def commands(estate):
    def run(*arguments):
        command = [TRUEUP, *arguments]
        subprocess.run(command, env=estate.environment, check=True, capture_output=True)

    folder = estate.clone_state().folder
    for name, arguments, limit in (
        ("`trueup --help`", ["--help"], 0.3),
        ("`trueup validate` of 1,000 apps", ["validate", folder], 1),
    ):
        yield at_most(name, median(timed(lambda given=arguments: run(*given)) for _ in range(5)), limit, "s")

    listing = median(timed(lambda: run("status", "--home", estate.home.root)) for _ in range(5))
    yield Row("`trueup status` of 1,000 apps", figure(listing, "s"))


def reads_under_strain(estate, samples):
    agent = estate.agent()

    def read_while(is_going_on):
        """The p99 of ours, and of the tool that does nothing: that one waits only for the machine."""
        ours, control = [], []
        while is_going_on(ours):
            for seconds, port in ((ours, estate.port), (control, idle_port)):
                seconds.append(timed(lambda port=port: list_apps(port)))
                time.sleep(READ_PAUSE_SECONDS)
        return [quantiles(seconds, n=100)[-1] for seconds in (ours, control)]

    def list_apps(port):
        answer = estate.http.post(
            f"http://127.0.0.1:{port}{MCP_PATH}", json=LIST_APPS, headers=_headers(agent)
        )
        assert not answer.json()["result"].get("isError")

    def deploy(app):
        app.tree.git("push", app.remote, "HEAD:main")
        assert app.settled().status == "HEALTHY"

    sources = [samples.files(name) for name in ("vite-react", "typescript-api") * 2]
    sources.append(site("large") | {f"{number}.bin": os.urandom(10**6) for number in range(100)})
    apps = [estate.agent("grace").prepare(f"strain-{number}") for number in range(len(sources))]
    for app, files in zip(apps, sources, strict=True):
        app.commit(files)

    with idle_tool(estate.scratch_folder()) as idle_port, ThreadPoolExecutor(len(apps)) as pool:
        idle = read_while(lambda seconds: len(seconds) < 1000)
        deploys = [pool.submit(deploy, app) for app in apps]
        strained = read_while(lambda _: not all(each.done() for each in deploys))
    for each in deploys:
        each.result()

    name = "A read's p99 during four builds and a 100 MB push / idle"
    yield at_most(name, strained[0] / idle[0], 5, basis=f"{ms(strained[0])} against {ms(idle[0])}")
    name = "The same for a tool that does nothing, in a process of its own"
    yield Row(name, figure(strained[1] / idle[1], "x"), basis=f"{ms(strained[1])} against {ms(idle[1])}")


def wear(estate, samples):
    def deploy(numbers):
        """One in ten is a Node app's."""
        for number in numbers:
            marker = f"deploy-{number}"
            app, files = (estate.site, site(marker)) if number % 10 else (estate.notes, samples.notes(marker))
            app.prepare()
            app.push(files)
            assert app.settled().live_commit == app.tree.head

        time.sleep(SETTLE_SECONDS)
        disk = int(subprocess.check_output(["du", "-sb", estate.home.builds]).split()[0])
        return (
            sum(estate.megabytes().values()),
            disk,
            len(docker("images", "-aq").split()),
            len(estate.containers()),
        )

    before = deploy(range(DEPLOYS_TO_WARM_UP))
    after = deploy(range(DEPLOYS_TO_WARM_UP, DEPLOYS_TO_WARM_UP + DEPLOYS))

    basis = f"{figure(after[0], 'MB')} against {figure(before[0], 'MB')}"
    yield at_most("Memory after 1,000 more deploys / before", after[0] / before[0], 1.05, basis=basis)
    yield at_most("Releases on disk, likewise", after[1] / before[1], 1.05)
    yield holds("They leave no image or container behind", after[2:] == before[2:])
