"""A deploy that begins while its commit is on its way to the forge."""

import asyncio
from contextlib import suppress

import pytest

from desired_state.app import Source
from desired_state.names import AppName
from desired_state.repository import Author, Change
from reconciler.control import triggers
from reconciler.routes.table import RouteTable

NOTES = AppName("ada", "notes")


class TurnedDown(Exception):
    pass


def draft(simulation, version, **fields):
    before = simulation.state.snapshot()
    spec = before.apps[NOTES].spec.changed(source=Source(commit=simulation.commits[version]), **fields)
    change = Change(Author("Ada", "ada@example.com"), "Deploy", apps={NOTES: spec})
    return before, simulation.state.draft(before, change)


def route(simulation):
    return RouteTable(simulation.home.routes).get(NOTES.label)


def serving(simulation):
    return [each for each in simulation.runtime.of(NOTES.label) if each.serves]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(triggers, "EXPECTATION_SECONDS", 60)


async def test_a_version_starts_ahead_of_its_commit_and_gets_visitors_only_after_it(simulation):
    await simulation.deploy(notes=simulation.file("server"))
    old, (before, after) = serving(simulation), draft(simulation, "other server")

    with simulation.reconciler.expecting(before, after):
        await until(lambda: serving(simulation) not in ([], old))
        await asyncio.sleep(0.2)
        ahead = serving(simulation)
        assert route(simulation).state == "starting"
        assert simulation.status("notes").live_commit == simulation.commits["server"]
        simulation.state.swap(before.commit, after.commit)
    await simulation.converge()

    assert serving(simulation) == ahead
    assert simulation.status("notes").live_commit == simulation.commits["other server"]
    assert simulation.reconciler.record_at(NOTES.label).attempt.state_commit == after.commit


@pytest.mark.parametrize("seconds", [0, 0.005, 0.3])
@pytest.mark.parametrize("version", ["other server", "broken server", "unbuildable", "site"])
@pytest.mark.parametrize("stateless", [False, True])
async def test_a_commit_that_is_turned_down_leaves_no_trace(simulation, version, stateless, seconds):
    await simulation.deploy(notes=simulation.file("server", stateless=stateless))
    was = simulation.reconciler.record_at(NOTES.label)

    with suppress(TurnedDown), simulation.reconciler.expecting(*draft(simulation, version)):
        await asyncio.sleep(seconds)
        assert route(simulation).root is None
        raise TurnedDown
    await simulation.converge()

    now = simulation.reconciler.record_at(NOTES.label)
    assert (now.app, now.attempts, now.live.commit, now.crashes) == (
        was.app,
        was.attempts,
        was.live.commit,
        None,
    )
    assert (simulation.status("notes").status, route(simulation).state) == ("HEALTHY", "serving")


async def test_the_old_version_comes_back_while_the_forge_stays_silent(simulation, monkeypatch):
    await simulation.deploy(notes=simulation.file("server"))
    monkeypatch.setattr(triggers, "EXPECTATION_SECONDS", 0.5)
    before, after = draft(simulation, "other server")

    with simulation.reconciler.expecting(before, after):
        await asyncio.sleep(0.6)
        await until(lambda: route(simulation).state == "serving")
        assert simulation.status("notes").live_commit == simulation.commits["server"]
        simulation.state.swap(before.commit, after.commit)
    await simulation.converge()

    assert simulation.status("notes").live_commit == simulation.commits["other server"]


async def test_a_commit_that_also_changes_access_does_nothing_ahead(simulation):
    await simulation.deploy(notes=simulation.file("server", access="owner"))
    was = route(simulation), serving(simulation)

    with simulation.reconciler.expecting(*draft(simulation, "other server", access="public")):
        await simulation.converge()
        assert (route(simulation), serving(simulation)) == was
