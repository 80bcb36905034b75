"""The runtime contract, on a Docker engine.

An instance is a run in a sandbox, or has a container to itself, whose name is then its id.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing
from dataclasses import replace
from functools import partial
from ipaddress import IPv4Network

from reconciler.egress.bridge import Bridge
from reconciler.egress.callers import Caller
from reconciler.runtimes.addresses import AddressBook, free_address
from reconciler.runtimes.contract import (
    KEPT_LINES,
    SERVER_TEMPORARY_FOLDER,
    TEMPORARY_FOLDER,
    BuildStep,
    Exit,
    Finished,
    Instance,
    Usage,
    Workload,
)
from reconciler.runtimes.control import KILL
from reconciler.runtimes.docker.containers import Containers, Listed, name_of
from reconciler.runtimes.docker.engine import Engine, engine_problem
from reconciler.runtimes.docker.images import Images
from reconciler.runtimes.docker.network import APP_PLACES_IN_SUBNET, place_of
from reconciler.runtimes.docker.runs import Run
from reconciler.runtimes.docker.sandboxes import Sandboxes, is_sandbox
from reconciler.runtimes.docker.specs import (
    APP_LABEL,
    BUILD_PLACES,
    REPLICA,
    ROLE_LABEL,
    Container,
    Layout,
    build_files,
    container_user,
    layout_of,
    owned_by,
    workload_files,
)
from reconciler.runtimes.docker.way_out import WayOut
from reconciler.runtimes.environment import (
    Entrance,
    build_environment,
    job_environment,
    listener_environment,
    server_environment,
)
from reconciler.runtimes.settings import RuntimeSettings
from reconciler.runtimes.waiting import machine_faults
from reconciler.runtimes.working_folder import delete_temporary, make_folders, make_temporary
from reconciler.system.faults import PlatformFault
from reconciler.system.tasks import KeyedLock, Queue, supervise
from reconciler.system.threads import in_thread

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 0.5
LASTING = ("app", REPLICA)
Notice = Callable[[str | None], None]


class DockerRuntime:
    isolated = True

    def __init__(self, settings: RuntimeSettings) -> None:
        self.owner = container_user()
        self._settings = settings
        self._engine = Engine()
        self._way_out = WayOut(self._engine, settings)
        self._images = Images(self._engine, settings)
        self._containers = Containers(
            self._engine, settings, network=self._way_out.network.name, user=self.owner
        )
        self._addresses = AddressBook(settings.home.runtime / "addresses")
        self._sandboxes = Sandboxes(self._containers, settings.home.runtime)
        self._leftovers: Queue[str] = Queue(
            "remove the container", self._sandboxes.delete, retry=True, width=1
        )
        self._staging = KeyedLock()
        self._opening = asyncio.Lock()
        self._opened = False

    async def open(self) -> None:
        """If the engine is down at first, whatever next needs it opens the runtime."""
        async with self._opening:
            if self._opened:
                return
            if problem := await asyncio.to_thread(engine_problem):
                raise PlatformFault(problem)

            with machine_faults("open the Docker runtime"):
                held = [(i.app, place_of(i.address.partition(":")[0])) for i in await self.instances()]
                self._addresses.load(held)

            left = [c for c in await self._containers.listing() if c["Labels"].get(ROLE_LABEL) not in LASTING]
            await asyncio.gather(*map(self._end, map(name_of, left)))

            present = await self._containers.of_apps()
            # An idle sandbox's app may have been stopped meanwhile. Nothing uses one, so nothing waits.
            for idle in (each for each in present if not self._instances_in([each])):
                self._leftovers.add(idle.name)

            callers = {each.ip: Caller(each.app, "app") for each in present}
            with machine_faults("tell the filter of the apps"):
                self._way_out.callers.reset(callers)
            self._opened = True

    async def close(self) -> None:
        await self._leftovers.close()
        self._sandboxes.endings.close()
        self._engine.close()

    async def resolve_image(self, name: str | None) -> str:
        image = await self._images.resolve(name)
        # Now, so that no start has to wait for it.
        await self._images.with_linked_tmp(image)
        return image

    async def find_image(self, name: str) -> str | None:
        return await self._images.find(name)

    async def load_image(self, name: str, archive: Iterator[bytes]) -> str:
        return await self._images.load(name, archive)

    async def require_image(self, name: str) -> None:
        await self._images.require(name)

    async def installed_digest(self, name: str, image: str) -> str | None:
        return await self._images.installed_digest(name, image)

    async def published_digest(self, name: str) -> str:
        return await self._images.published_digest(name)

    async def reachable(self, url: str) -> str:
        with machine_faults("open a registry to builds"):
            return self._way_out.open_to_builds(url, await self._bridge())

    async def mend_network(self) -> None:
        await self.open()
        with machine_faults("check the apps' network"):
            await self._way_out.check()

    def take_rule_losses(self) -> int:
        return self._way_out.firewall.take_losses()

    async def instances(self, app: str | None = None) -> Sequence[Instance]:
        return self._instances_in(await self._containers.of_apps(app))

    async def stage(self, workload: Workload) -> Instance:
        app, layout = workload.app, layout_of(workload)
        with machine_faults(f"stage {app}"):
            async with self._staging[app]:
                bridge = await self._bridge()
                egress = self._way_out.egress(bridge)
                server = Container(
                    app=app,
                    role="app",
                    image=await self._prepare(workload, SERVER_TEMPORARY_FOLDER),
                    command=workload.release.command,
                    env={},
                    files=workload_files(workload),
                    limits=workload.limits,
                    name_server=str(bridge.address),
                )

                def environment(run: Run, ip: str) -> dict[str, str]:
                    places = replace(layout.places, control=run.inside)
                    return listener_environment(workload, places, egress, _entrance(ip, layout))

                free_ip = partial(self._free_ip, app, bridge.subnet)
                if instance := await self._sandboxes.stage(server, environment, free_ip):
                    return instance

                ip = await free_ip()
                env = server_environment(workload, layout.places, egress, _entrance(ip, layout))
                name = await self._containers.launch(replace(server, env=env, ip=ip))
                return Instance(id=name, app=app, address=layout.address(ip), state="running")

    async def start(self, instance: Instance) -> None:
        if not self._way_out.firewall.is_guarded():
            with machine_faults(f"start {instance.app}"):
                await self._bridge()

        if run := self._sandboxes.run_of(instance):
            await self._sandboxes.start(run, instance.app)
        else:
            self._containers.control(instance.id).open_gate()

    async def stop(self, instance: Instance) -> None:
        run = self._sandboxes.run_of(instance)
        await (self._sandboxes.stop(run) if run else self._containers.stop(instance.id))

    async def exited(self, instance: Instance) -> Exit:
        run = self._sandboxes.run_of(instance)
        return await (self._sandboxes.exited(run) if run else self._containers.exited(instance.id))

    async def has_lost_a_replica(self, instance: Instance) -> bool:
        return False

    async def remove(self, instance: Instance) -> None:
        run = self._sandboxes.run_of(instance)
        await (self._sandboxes.remove(run, instance.app) if run else self._end(instance.id))

    async def trim(self, app: str, *, keep_warm: bool) -> None:
        await self._sandboxes.trim(app, keep_warm=keep_warm)

    async def output(self, instance: Instance, lines: int, *, timed: bool = False) -> str:
        if run := self._sandboxes.run_of(instance):
            return await self._sandboxes.output(run, lines, timed=timed)
        # A sandbox's whole log has other versions' secrets, which nobody would mask.
        return (
            "" if is_sandbox(instance.id) else await self._containers.output(instance.id, lines, timed=timed)
        )

    async def usage(self, instance: Instance) -> Usage | None:
        return await self._containers.usage(container_of(instance))

    async def run_build(self, step: BuildStep) -> Finished:
        with machine_faults(f"build {step.app}"):
            bridge = await self._bridge()
            container = Container(
                app=step.app,
                role="build",
                image=step.image,
                command=step.command,
                env=build_environment(step, BUILD_PLACES, self._way_out.egress(bridge)),
                files=build_files(step),
                limits=step.limits,
                seccomp_profile=step.seccomp_profile,
                name_server=str(bridge.address),
            )
            return await self._run(container, bridge, step.seconds)

    async def run_job(self, workload: Workload, command: str, seconds: float) -> Finished:
        temporary = f"{TEMPORARY_FOLDER}/{secrets.token_hex(8)}"
        with machine_faults(f"run a job of {workload.app}"):
            bridge = await self._bridge()
            container = Container(
                app=workload.app,
                role="job",
                image=await self._prepare(workload, temporary),
                command=("/bin/sh", "-c", command),
                env=job_environment(workload, layout_of(workload).places, self._way_out.egress(bridge)),
                files=workload_files(workload, temporary),
                limits=workload.limits,
                name_server=str(bridge.address),
            )
            try:
                return await self._run(container, bridge, seconds)
            finally:
                if workload.volume:
                    await in_thread(delete_temporary, workload.volume, temporary)

    def frozen(self, app: str) -> AbstractAsyncContextManager[None]:
        return self._containers.frozen(app)

    async def kill(self, app: str) -> None:
        await self._containers.kill(app)

    async def changes(self) -> AsyncIterator[str | None]:
        noticed: asyncio.Queue[str | None] = asyncio.Queue()
        async with AsyncExitStack() as stack:
            self._sandboxes.endings.listeners.add(noticed.put_nowait)
            stack.callback(self._sandboxes.endings.listeners.discard, noticed.put_nowait)
            for purpose, watch in self._watches().items():
                await stack.enter_async_context(supervise(purpose, partial(watch, noticed.put_nowait)))
            while True:
                yield await noticed.get()

    async def forget(self, app: str) -> None:
        await self.open()
        await self.trim(app, keep_warm=False)
        if not await self.instances(app):
            self._addresses.forget(app)

    async def collect(self, images_in_use: frozenset[str]) -> None:
        await self._containers.collect()
        await self._images.collect(images_in_use)

    async def tear_down(self) -> None:
        await asyncio.gather(
            *(self._end(name_of(container)) for container in await self._containers.listing())
        )
        await self._way_out.remove()
        await self._images.release()

    def _watches(self) -> Mapping[str, Callable[[Notice], Awaitable[None]]]:
        return {"watch containers": self._watch_containers}

    async def _watch_containers(self, notice: Notice) -> None:
        ours = owned_by(self._settings.home.platform_id, role="app")
        filters = ours | {"type": "container", "event": ["die", "pause", "destroy"]}
        while True:
            try:
                async with aclosing(self._engine.events(filters)) as events:
                    async for event in events:
                        if event:
                            await self._containers.await_listing(event["Actor"]["ID"])
                        notice(event["Actor"]["Attributes"].get(APP_LABEL) if event else None)
                log.warning("Lost the Docker engine's events; connecting again")
            except PlatformFault as fault:
                log.debug("No events yet: %s", fault)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _bridge(self) -> Bridge:
        """The apps' network, with its firewall rules in force."""
        await self.open()
        return await self._way_out.ensure()

    def _instances_in(self, containers: Sequence[Listed]) -> list[Instance]:
        return [instance for each in containers for instance in self._sandboxes.instances(each)]

    async def _prepare(self, workload: Workload, temporary: str) -> str:
        """Make what a container needs in the working folder, and return the image to run."""
        if workload.volume is None:
            return workload.release.image

        make_folders(workload.volume, list(workload.mounts()), self.owner)
        make_temporary(workload.volume, temporary, self.owner)
        return await self._images.with_linked_tmp(workload.release.image)

    async def _free_ip(self, app: str, subnet: IPv4Network) -> str:
        pair = [str(subnet[place]) for place in self._addresses.pair(app, APP_PLACES_IN_SUBNET)]
        holders = [
            replace(each, address=each.address.partition(":")[0]) for each in await self.instances(app)
        ]
        ip = free_address(app, pair, holders)

        # The engine takes the address back a moment after the processes have gone.
        for holder in await self._containers.of_apps(app):
            if holder.ip == ip and not self._instances_in([holder]):
                await self._sandboxes.delete(holder.name)
            elif holder.ip == ip:
                await self._containers.stop(holder.name)
                await self._containers.exited(holder.name)

        self._way_out.callers.assign(ip, Caller(app, "app"))
        return ip

    async def _run(self, container: Container, bridge: Bridge, seconds: float) -> Finished:
        with self._way_out.passing_address(Caller(container.app, container.role), bridge.subnet) as ip:
            return await self._run_at_address(replace(container, ip=ip), seconds)

    async def _run_at_address(self, container: Container, seconds: float) -> Finished:
        name = await self._containers.launch(container)
        try:
            try:
                ending = await asyncio.wait_for(self._containers.exited(name), seconds)
            except TimeoutError:
                await self._containers.stop(name)
                ending = replace(await self._containers.exited(name), timed_out=True)
            return Finished(ending, await self._containers.output(name, KEPT_LINES))
        finally:
            if container.role == "build":
                # A build has nothing to save.
                self._containers.control(name).lifeline.signal(KILL)
                await asyncio.shield(self._containers.delete(name))
            else:
                await asyncio.shield(self._end(name))

    async def _end(self, name: str) -> None:
        await self._containers.stop(name)
        await self._sandboxes.delete(name)


def container_of(instance: Instance) -> str:
    return instance.id.partition("/")[0]


def _entrance(ip: str, layout: Layout) -> Entrance:
    return Entrance(ip=ip, port=layout.port, shares_machine=False)
