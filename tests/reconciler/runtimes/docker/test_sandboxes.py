"""When a container outlives a version of its app, and what the next version finds in it."""

import asyncio
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.runtimes.contract import Limits
from reconciler.runtimes.control import ControlFolder
from reconciler.runtimes.docker import cgroups, sandboxes
from reconciler.runtimes.docker.runs import Run
from reconciler.runtimes.docker.runtime import container_of
from tests.support.runtimes import open_bench, serving

in_one_loop = pytest.mark.asyncio(loop_scope="module")

MODULES = {"word/index.js": "module.exports = 'hi'"}
LITTERS = """
    const daemon = require('child_process').spawn('sh', ['-c', 'trap "" TERM; sleep 600'], {detached: true});
    for (const at of ['/dev/shm', 'node_modules/.cache']) require('fs').writeFileSync(at + '/.left', '');
"""
LOCKS_AWAY = "fs.mkdirSync('/dev/shm/a/b', {recursive: true}); fs.chmodSync('/dev/shm/a', 0);"
LOOKS_AROUND = """JSON.stringify({
    left: ['/dev/shm', 'node_modules/.cache'].flatMap((folder) => fs.readdirSync(folder)),
    sleepers: fs.readdirSync('/proc')
        .filter((pid) => +pid && fs.readFileSync(`/proc/${pid}/comm`) == 'sleep\\n'),
    secret: process.env.SECRET ?? null,
})"""


async def swap(bench, old, workload):
    """As a hand-over does it."""
    new = await bench.runtime.stage(workload)
    await bench.runtime.stop(old)
    await bench.runtime.start(new)
    await bench.runtime.remove(old)
    await bench.runtime.trim(new.app, keep_warm=True)
    return new


def containers(engine, bench, app):
    labels = [f"trueup.platform={bench.settings.home.platform_id}", f"trueup.app={app}"]
    return {each["Names"][0][1:] for each in engine.containers(all=True, filters={"label": labels})}


def booted_at(engine, instance):
    return engine.inspect_container(container_of(instance))["State"]["StartedAt"]


@in_one_loop
async def test_the_next_version_runs_in_the_same_container_and_finds_nothing_of_the_last(docker, engine):
    workload = docker.workload(LITTERS + serving() + "daemon.unref()", modules=MODULES)
    old = await docker.serve(replace(workload, env={"SECRET": "old"}))
    booted = booted_at(engine, old)

    (workload.volume / "next.js").write_text(serving(LOOKS_AROUND))
    new = await swap(
        docker, old, replace(workload, release=replace(workload.release, command=("node", "next.js")))
    )

    assert json.loads(await docker.get(new)) == {"left": [], "sleepers": [], "secret": None}
    assert (container_of(new), booted_at(engine, new)) == (container_of(old), booted)


@in_one_loop
async def test_new_secrets_are_nowhere_that_the_old_version_or_the_engine_can_show(docker, engine):
    workload = docker.workload()
    old = await docker.serve(workload)

    def places_of_the_secret():
        files = (path for path in docker.settings.home.runtime.rglob("*") if path.is_file())
        return [path for path in files if b"rotated" in path.read_bytes()]

    new = await docker.runtime.stage(replace(workload, env={"SECRET": "rotated"}))
    assert not places_of_the_secret()

    await docker.runtime.stop(old)
    await docker.runtime.start(new)
    assert not places_of_the_secret()
    assert "rotated" not in str(engine.inspect_container(container_of(new)))


@in_one_loop
@pytest.mark.parametrize("change", ["limits", "dependencies", "read-only", "folder", "mount point"])
async def test_what_a_container_cannot_follow_gets_a_new_one(docker, engine, change):
    workload = docker.workload(serving("require('word') + fs.readFileSync('mark')"), modules=MODULES)
    (workload.volume / "mark").write_text("!")
    old = await docker.serve(workload)

    if change == "limits":
        workload = replace(workload, limits=Limits(300 * 1024**2, 1))
    elif change == "dependencies":
        mounts = docker.workload(modules=MODULES).release.mounts
        workload = replace(workload, release=replace(workload.release, mounts=mounts))
    elif change == "read-only":
        workload = replace(workload, writable=False)
    elif change == "folder":
        shutil.copytree(workload.volume.rename(workload.volume.with_name("aside")), workload.volume)
    else:
        (workload.volume / "node_modules").rmdir()
    new = await swap(docker, old, workload)

    assert await docker.get(new) == "hi!"
    assert containers(engine, docker, new.app) == {container_of(new)} != {container_of(old)}


@in_one_loop
@pytest.mark.parametrize("doubt", ["hangs", "is killed", "locks its litter away", "loses a mount"])
async def test_a_doubt_that_arises_after_staging_boots_the_container_again(
    docker, engine, allow_for_stops, doubt
):
    source = {
        "hangs": "process.on('SIGTERM', () => { for (;;); });",
        "locks its litter away": LOCKS_AWAY,
    }.get(doubt, "")
    first = f"if (!process.env.NEXT) {{ {source} }}"
    workload = docker.workload(
        serving("require('word') + fs.readdirSync('/dev/shm')") + first, modules=MODULES
    )
    old = await docker.serve(workload)
    booted = booted_at(engine, old)

    new = await docker.runtime.stage(replace(workload, env={"NEXT": "yes"}))
    allow_for_stops(0.5)
    if doubt == "is killed":
        engine.kill(container_of(old))
    elif doubt == "loses a mount":
        (workload.volume / "node_modules").rmdir()
        docker.writable(workload.volume / "node_modules")
    await docker.runtime.stop(old)
    await docker.runtime.start(new)

    assert await docker.get(new) == "hi"
    assert booted_at(engine, new) != booted


@in_one_loop
async def test_a_stateless_app_has_two_containers_and_each_holds_exactly_one_release(docker, engine):
    listing = serving("fs.readdirSync('.').filter((name) => name.endsWith('.txt')).join()")
    instance = await docker.serve(docker.workload(listing, keeps_data=False))

    seen = {container_of(instance)}
    for number in range(3):
        workload = docker.workload(listing, files={f"{number}.txt": ""}, keeps_data=False, app=instance.app)
        instance = await swap(docker, instance, workload)
        assert await docker.get(instance) == f"{number}.txt"
        seen.add(container_of(instance))

    assert len(seen) == 2
    assert containers(engine, docker, instance.app) == seen


@in_one_loop
async def test_only_so_many_idle_containers_are_kept_and_only_for_apps_that_may_start(
    docker, engine, monkeypatch
):
    monkeypatch.setattr(sandboxes, "MOST_IDLE", 2)
    workloads = [docker.workload() for _ in range(3)]
    for workload in workloads:
        await docker.runtime.remove(await docker.serve(workload))
        await docker.runtime.trim(workload.app, keep_warm=True)
    oldest, dismissed, woken = workloads

    await docker.runtime.trim(dismissed.app, keep_warm=False)

    assert not await docker.runtime.instances(woken.app)
    assert not containers(engine, docker, oldest.app) | containers(engine, docker, dismissed.app)
    assert containers(engine, docker, woken.app) == {container_of(await docker.serve(woken))}


@in_one_loop
async def test_the_next_gateway_removes_idle_containers(docker, engine):
    workload = docker.workload()
    await docker.runtime.remove(await docker.serve(workload))
    assert containers(engine, docker, workload.app)

    async with docker.restarted(), asyncio.timeout(60):
        while containers(engine, docker, workload.app):
            await asyncio.sleep(0.1)


@in_one_loop
async def test_a_container_whose_folder_was_deleted_is_still_listed_and_can_be_removed(docker, engine):
    instance = await docker.serve(docker.workload())
    shutil.rmtree(docker.settings.home.runtime / "containers" / container_of(instance))

    [stray] = await docker.runtime.instances(instance.app)
    await docker.runtime.remove(stray)

    assert not containers(engine, docker, instance.app)


@in_one_loop
async def test_a_run_that_was_half_removed_does_not_take_its_successor_with_it(docker):
    workload = docker.workload(serving("String(process.pid)"))
    old = await docker.serve(workload)
    new = await docker.runtime.stage(workload)
    await docker.runtime.stop(old)
    await docker.runtime.start(new)
    pid = await docker.get(new)

    (docker.settings.home.runtime / "containers" / old.id / "exit.json").unlink()
    await docker.runtime.remove(old)

    assert list(await docker.runtime.instances(new.app)) == [new]
    assert await docker.get(new) == pid


@in_one_loop
async def test_where_processes_cannot_be_counted_each_start_has_a_container(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    async with open_bench("docker", tmp_path) as bench:
        workload = bench.workload()
        old = await bench.serve(workload)
        new = await swap(bench, old, workload)

        assert await bench.get(new) == "hello"
        assert containers(engine, bench, new.app) == {new.id} != {old.id}


@given(st.lists(st.text("ab\n[]: ", max_size=12), min_size=1, max_size=4), st.booleans())
def test_each_run_gets_its_own_part_of_the_log(tmp_path_factory, outputs, is_running):
    runs = [
        Run(ControlFolder(tmp_path_factory.getbasetemp() / f"run-{number}")) for number in range(len(outputs))
    ]
    ends = [f"[trueup: {run.name} has ended]\n" for run in runs]
    if is_running:
        ends[-1] = ""
    log = "".join(
        f"[trueup: {run.name} begins]\n{output}{end}"
        for run, output, end in zip(runs, outputs, ends, strict=True)
    )

    assert [run.part_of(log) for run in runs] == list(zip(outputs, map(bool, ends), strict=True))
