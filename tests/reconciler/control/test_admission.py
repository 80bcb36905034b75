"""A start waits for jobs, for its turn and for memory, and the wait blocks nothing else."""

import asyncio

import pytest

from reconciler.control import starts
from reconciler.jobs import runner
from reconciler.routes.table import RouteTable
from reconciler.runtimes.contract import KILLED
from reconciler.system import memory

LABEL = "ada-notes"
JOBS = [{"name": name, "schedule": "0 0 29 2 *", "run": "work"} for name in ("first", "second")]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


def problems(simulation, slug="notes"):
    return " ".join(simulation.reconciler.problems(simulation.state.snapshot().by_label(f"ada-{slug}")))


def serving(simulation):
    return {each.instance.app for each in simulation.runtime.processes.values() if each.serves}


async def commit(simulation, **files):
    simulation.commit(**files)
    await simulation.reconciler.settled(LABEL, 0)


async def push(simulation, version, **fields):
    await commit(simulation, notes=simulation.file(version, jobs=JOBS, **fields))


def begin(simulation, job):
    app = simulation.reconciler.record_at(LABEL).app
    return asyncio.create_task(simulation.reconciler.run_job(app, app.spec.jobs[job], 20))


@pytest.fixture
async def running(simulation):
    """A run of the first job."""
    await simulation.deploy(notes=simulation.file("server", jobs=JOBS))
    run = begin(simulation, 0)
    await until(lambda: simulation.runtime.jobs)
    return run


@pytest.fixture
def set_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MEMINFO", tmp_path / "meminfo")
    return lambda mebibytes: memory.MEMINFO.write_text(f"MemAvailable:   {mebibytes * 1024} kB\n")


async def test_runs_that_overlap_for_ever_do_not_put_a_deploy_off(simulation, running):
    jobs = simulation.runtime.jobs
    await push(simulation, "other server")
    await until(lambda: "job first" in problems(simulation))
    second = begin(simulation, 1)
    await until(lambda: len(jobs) == 2)

    jobs[0][1].set()
    await running
    third = begin(simulation, 0)
    assert (await begin(simulation, 0)).status == "SKIPPED"
    jobs[1][1].set()
    await until(lambda: len(jobs) == 3)
    jobs[2][1].set()

    assert [(await run).status for run in (running, second, third)] == ["SUCCEEDED"] * 3
    assert jobs[2][0].release.commit == simulation.commits["other server"]


async def test_a_newer_change_replaces_the_one_that_waits(simulation, running):
    await push(simulation, "broken server")
    await until(lambda: "job first" in problems(simulation))

    await push(simulation, "other server")
    simulation.runtime.jobs[0][1].set()
    await simulation.converge()

    assert [each.failure for each in simulation.reconciler.record_at(LABEL).attempts] == [None, None]
    assert (await running).status == "SUCCEEDED"


async def test_an_app_whose_deploy_waits_can_be_disabled(simulation, running):
    await push(simulation, "other server")
    await until(lambda: "job first" in problems(simulation))

    await push(simulation, "other server", state="disabled")
    await simulation.converge()

    assert ((await running).status, serving(simulation), problems(simulation)) == ("STOPPED", set(), "")


async def test_the_fix_for_an_app_that_is_down_goes_first_and_the_job_runs_again(
    simulation, running, monkeypatch
):
    monkeypatch.setattr(runner, "HANDOVER_GRACE_SECONDS", 0)
    simulation.runtime.broken_commits.add(simulation.commits["server"])
    simulation.runtime.of(LABEL)[0].end(1)
    await simulation.converge()

    await push(simulation, "other server")
    await until(lambda: len(simulation.runtime.jobs) == 2)
    workload, ending = simulation.runtime.jobs[1]
    ending.set()

    assert workload.release.commit == simulation.commits["other server"]
    assert ((await running).status, "run again" in running.result().output) == ("SUCCEEDED", True)


async def test_after_a_reboot_apps_start_a_few_at_a_time_and_one_with_a_visitor_at_once(
    simulation, monkeypatch
):
    slugs = [f"app-{number}" for number in range(5)]
    await simulation.deploy(**{slug: simulation.file("server") for slug in slugs})
    monkeypatch.setattr(starts, "STARTS_AT_ONCE", 2)
    monkeypatch.setattr(starts, "TURN_SECONDS", 60)
    start, started, proceed = simulation.runtime.start, [], asyncio.Event()

    async def slow_start(instance):
        started.append(instance.app)
        await proceed.wait()
        await start(instance)

    async with simulation.stopped():
        simulation.runtime.processes.clear()
        simulation.runtime.start = slow_start
    await until(lambda: len(started) >= 2 and any("number 3" in problems(simulation, slug) for slug in slugs))
    assert len(started) == 2

    [last] = [f"ada-{slug}" for slug in slugs if "number 3" in problems(simulation, slug)]
    simulation.reconciler._parts._wake(last)
    await until(lambda: len(started) > 2)
    assert started[2:] == [last]

    proceed.set()
    await until(lambda: len(serving(simulation)) == 5)


async def test_a_start_that_hangs_gives_up_its_turn(simulation, monkeypatch):
    monkeypatch.setattr(starts, "STARTS_AT_ONCE", 1)
    monkeypatch.setattr(starts, "TURN_SECONDS", 0.05)
    start = simulation.runtime.start
    simulation.runtime.start = lambda each: start(each) if each.app == LABEL else asyncio.Event().wait()

    await commit(simulation, hanging=simulation.file("server"))
    await until(lambda: simulation.runtime.of("ada-hanging"))
    await push(simulation, "server")

    await until(lambda: serving(simulation) == {LABEL})


async def test_without_memory_only_what_needs_none_goes_ahead_until_there_is_room(simulation, set_memory):
    set_memory(2000)
    large = simulation.file("server", resources={"memory": "8Gi"})
    await simulation.deploy(notes=simulation.file("server"), crashed=large)
    set_memory(300)

    simulation.runtime.of("ada-crashed")[0].end(KILLED)
    await simulation.reconciler._parts.resync.full_pass()
    await commit(
        simulation,
        notes=simulation.file("other server"),
        site=simulation.file("site"),
        new=simulation.file("server"),
    )
    await until(lambda: all("short of memory" in problems(simulation, slug) for slug in ("crashed", "new")))
    await until(lambda: {simulation.status(slug).status for slug in ("notes", "site")} == {"HEALTHY"})
    assert serving(simulation) == {LABEL}

    set_memory(2000)
    await until(lambda: len(serving(simulation)) == 3)


async def test_the_old_version_returns_after_a_failed_deploy_however_short_memory_is(
    simulation, set_memory, monkeypatch
):
    monkeypatch.setattr(starts, "TURN_SECONDS", 0)
    await simulation.deploy(notes=simulation.file("server"))
    set_memory(100)

    await push(simulation, "broken server")

    await until(lambda: simulation.status("notes").status == "FAILED" and serving(simulation) == {LABEL})


async def test_a_repair_overtakes_a_commit_of_many_apps(simulation):
    await simulation.deploy(notes=simulation.file("server"))
    simulation.runtime.of(LABEL)[0].end(KILLED)

    await commit(simulation, **{f"app-{number}": simulation.file(None) for number in range(1000)})
    await simulation.reconciler._parts.queue.run(LABEL)

    assert serving(simulation) == {LABEL}
    assert len(list(simulation.reconciler.records())) < 1000


async def test_a_commit_of_many_apps_narrows_access_before_their_runs(simulation):
    slugs = [f"app-{number}" for number in range(20)]
    await simulation.deploy(**dict.fromkeys(slugs, simulation.file("site")))
    simulation.reconciler._parts.queue._lanes._width = 0

    await commit(simulation, **dict.fromkeys(slugs, simulation.file("site", access="owner")))

    routes = RouteTable(simulation.home.routes)
    assert {routes.get(f"ada-{slug}").access for slug in slugs} == {"owner"}
