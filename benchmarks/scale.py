"""Ten thousand apps: every call against a platform with ten, and a restart, a quiet spell and a reboot."""

import signal
import time
from statistics import median

from benchmarks import calls
from benchmarks.estate import Estate
from benchmarks.footprint import at_rest
from benchmarks.report import Row, at_most, figure, holds, ms, ratio
from benchmarks.timing import interleave, timed
from tests.support.browser import People, chromium
from tests.support.inspection import docker
from tests.support.platform import eventually

MANY, FEW = 10_000, 10
MOST_TIMES = 1.2
READS, CHANGES, DEPLOYS, COMMANDS, PAGE_LOADS = 41, 15, 7, 3, 21
SETTLE_SECONDS = 90
"""After a start, the gateway measures each app's data once."""
ABOUT_EVERY_APP = {
    "The report, searched": "/admin/report?search=app1",
    "The report, as CSV": "/admin/report/export",
    "The bill of materials": "/admin/packages/export",
}


def measure(samples):
    with Estate(MANY, samples) as many:
        name = f"One commit of {len(many.sites):,} sites, until all answer"
        yield Row(name, figure(many.add_sites(), "s"))
        name = f"{len(many.asleep) + len(many.running):,} servers, until all have answered"
        yield Row(name, figure(timed(many.add_servers), "s"))

        with Estate(FEW, samples) as few:
            few.add_sites()
            few.add_servers()
            yield from interfaces(many, few, samples)
            yield in_a_browser(many, few)

        yield from about_every_app(many)
        yield from restart(many)
        time.sleep(SETTLE_SECONDS)
        yield from at_rest(many, most_megabytes=None)
        yield from reboot(many)


def interfaces(many, few, samples):
    yield from compare("reads", calls.reads(), many, few, READS)
    yield from compare("changes", calls.changes(), many, few, CHANGES, rest_seconds=0.2)
    yield from compare("deploys", calls.deploys(samples), many, few, DEPLOYS, rest_seconds=0.5)
    yield from compare("commands", calls.commands(), many, few, COMMANDS)


def compare(kind, by_interface, many, few, runs, rest_seconds=0):
    """A row for each interface's middle call, and one for each call that misses the target."""
    contenders = {
        (interface, name, estate): lambda marker, call=call, on=estate: call(on, marker)
        for interface, named in by_interface.items()
        for name, call in named.items()
        for estate in (many, few)
    }
    # So that no call finds everything as it last left it.
    contenders |= {
        estate: lambda marker, on=estate: on.notes.call("configure", description=marker)
        for estate in (many, few)
    }
    seconds = interleave(contenders, runs, rest_seconds)

    for interface, named in by_interface.items():
        found = {name: ratio(seconds[interface, name, many], seconds[interface, name, few]) for name in named}
        ratios = [value for value, _ in found.values()]
        basis = f"{len(ratios)} in all, of which {sum(each <= MOST_TIMES for each in ratios)} meet the target"
        yield at_most(
            f"{interface}, {kind}: 10,000 apps / 10, the median", median(ratios), MOST_TIMES, basis=basis
        )

        for name, (value, basis) in found.items():
            if value > MOST_TIMES:
                yield at_most(f"{interface}, {name}", value, MOST_TIMES, basis=basis)


def in_a_browser(many, few):
    """Until the page's load event."""
    with chromium() as browser:
        pages = [People(browser, estate).window("root", admin=True) for estate in (many, few)]
        url = "/internal-apps/admin/apps?pageSize=10"
        seconds = interleave(
            {page: lambda _, on=page: timed(lambda: on.goto(url)) for page in pages}, PAGE_LOADS
        )

    value, basis = ratio(*seconds.values())
    return at_most("The admins' list of apps, in Chromium", value, MOST_TIMES, basis=basis)


def about_every_app(estate):
    for name, path in ABOUT_EVERY_APP.items():
        seconds = median(
            timed(lambda path=path: estate.admin.send("GET", path).raise_for_status()) for _ in range(3)
        )
        yield Row(name, figure(seconds, "s"))

    for command in ("status", "report", "packages flask"):
        seconds = timed(lambda line=command: calls.run(estate, *line.split()))
        yield Row(f"`trueup {command}`", figure(seconds, "s"))


def restart(estate):
    before = {name: estate.instance_of(name) for name in estate.running}

    started = time.monotonic()
    estate.kill("gateway", signal.SIGTERM)
    yield at_most("Restart of the gateway, from SIGTERM until it answers", time.monotonic() - started, 5, "s")
    eventually(estate.is_in_sync)
    yield Row("The same, until it says that all apps are in sync", figure(time.monotonic() - started, "s"))

    after = {name: estate.instance_of(name) for name in estate.running}
    yield holds("It restarts no app", after == before, f"{len(before)} servers")


def reboot(estate):
    """The platform and its containers end, as with the machine. The visitor is at the last app."""
    before = {name: estate.instance_of(name) for name in estate.running}
    estate.stop()
    docker("kill", *estate.containers("status=running"))

    name, runtime = list(estate.running.items())[-1]
    estate.start()
    started = time.monotonic()
    waited = estate.visit(name, runtime) - started
    ahead = sum(estate.instance_of(other) not in (None, old) for other, old in before.items()) - 1
    estate.settle()

    basis = f"after {ms(waited)}; all {len(before)} are back after {time.monotonic() - started:.0f} s"
    yield at_most("After a reboot, the servers that are back before one with a visitor", ahead, 8, "", basis)
