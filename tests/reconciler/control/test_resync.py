"""With more apps than one round can afford, they take turns, and none is left out."""

import asyncio
import shutil
from itertools import count

import pytest

from reconciler.control import resync
from reconciler.ledger import deployments
from reconciler.routes.table import RouteTable
from reconciler.runtimes.contract import KILLED

SLUGS = [f"app-{number}" for number in range(6)]


@pytest.fixture
async def parts(simulation, monkeypatch):
    monkeypatch.setattr(resync, "QUIET_APPS_PER_PASS", 1)
    monkeypatch.setattr(resync, "PROBES_PER_ROUND", 1)
    return simulation.reconciler._parts


async def test_one_pass_finds_any_lost_route_or_server(simulation, parts):
    await simulation.deploy(notes=simulation.file("server"), **dict.fromkeys(SLUGS, simulation.file("site")))
    routes = RouteTable(simulation.home.routes)
    before = routes.labels()

    routes.put("ada-stray", routes.get("ada-app-0"))
    for slug in SLUGS[:3]:
        routes.remove(f"ada-{slug}")
    simulation.runtime.of("ada-notes")[0].end(KILLED)
    await parts.resync.partial_pass()
    await simulation._await_rest()

    assert routes.labels() == before
    assert [each.serves for each in simulation.runtime.of("ada-notes")] == [True]


@pytest.mark.parametrize("slug", SLUGS[:2])
async def test_a_lost_release_is_found_in_its_turn(simulation, parts, slug):
    await simulation.deploy(**dict.fromkeys(SLUGS, simulation.file("site")))
    record = parts.records.get(f"ada-{slug}")

    shutil.rmtree(simulation.home.builds / record.app.id)
    for _ in range(2 * len(SLUGS)):
        await parts.resync.partial_pass()
    await simulation._await_rest()

    assert parts.builder.find(record.app.id, record.live.release)


async def test_each_server_is_probed_in_its_turn_and_a_silent_one_in_every_round(
    simulation, parts, monkeypatch
):
    await simulation.deploy(**dict.fromkeys(SLUGS, simulation.file("server")))
    probed = []

    async def responds(instance):
        probed.append(instance.app)
        return instance.app != "ada-app-3"

    monkeypatch.setattr(parts.resync.lifecycle, "responds", responds)
    # Otherwise it would be restarted meanwhile.
    monkeypatch.setattr(resync, "LIVENESS_FAILURE_THRESHOLD", 100)
    for _ in range(2 * len(SLUGS)):
        await parts.resync.check_liveness()
    assert set(probed) == {f"ada-{slug}" for slug in SLUGS}

    probed.clear()
    await parts.resync.check_liveness()
    assert "ada-app-3" in probed


async def test_the_ledger_answers_while_apps_keep_changing(simulation, parts, monkeypatch):
    await simulation.deploy(notes=simulation.file("site"))
    unreported, numbers = deployments.unreported, count()

    async def with_another_change(records):
        parts.ledger.touch(f"ada-busy-{next(numbers)}")
        return await unreported(records)

    monkeypatch.setattr(deployments, "unreported", with_another_change)
    parts.ledger.touch("ada-notes")
    async with asyncio.timeout(30):
        await simulation.reconciler.update_ledger()

    [deployment] = await deployments.deployments_of(parts.records.get("ada-notes").app.id, 10)
    assert deployment.status == "HEALTHY"
