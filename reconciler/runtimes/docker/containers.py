"""The containers of one platform, by name, from launch to deletion."""

import asyncio
import hashlib
import math
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from docker import APIClient

from reconciler.runtimes.contract import KILLED, OUTPUT_BYTES, STAGE_SECONDS, STOP_SECONDS, Exit, Usage
from reconciler.runtimes.control import KILL, ControlFolder, Pipe, read_kit
from reconciler.runtimes.docker.engine import THREADS, Engine, EngineRefusal, unless
from reconciler.runtimes.docker.specs import (
    ADDRESS_LABEL,
    APP_LABEL,
    ROLE_LABEL,
    SPEC_LABEL,
    TEMPORARY_LINK,
    Container,
    engine_config,
    owned_by,
    passwd,
)
from reconciler.runtimes.freezing import frozen_between_writes
from reconciler.runtimes.settings import RuntimeSettings
from reconciler.runtimes.waiting import until
from reconciler.system.faults import MissingImage, PlatformFault

# How long to trust the pipes before asking the engine whether the container is dead or paused.
DOUBT_SECONDS = 0.25
INSPECTION_PAUSE = 0.02
LONGEST_INSPECTION_PAUSE = 0.5
DELETION_SECONDS = 30
ORPHAN_SECONDS = 600
SANDBOX = "sandbox"
"""What a sandbox's container has in its name, in place of its role."""
# An older engine takes up to a second for each `stats` call, and those must not fill the thread pool.
MEASURED_AT_ONCE = THREADS // 2

BRIDGE_IS_FULL = (
    "The apps' network is full: it carries 1,023 containers at most. The app starts by itself once there "
    "is room. IT can put unused apps to sleep."
)

STATES: dict[str, Literal["running", "paused", "exited"]] = {"running": "running", "paused": "paused"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Listed:
    """An app's container."""

    name: str
    app: str
    address: str
    state: Literal["running", "paused", "exited"]
    spec: str | None
    """None unless it is a sandbox."""

    @property
    def ip(self) -> str:
        return self.address.partition(":")[0]


def name_of(container: dict[str, Any]) -> str:
    return str(container["Names"][0]).removeprefix("/")


class Containers:
    def __init__(
        self, engine: Engine, settings: RuntimeSettings, *, network: str, user: tuple[int, int]
    ) -> None:
        self._engine = engine
        self._settings = settings
        self._network = network
        self._user = user
        self._platform = settings.home.platform_id
        self._folder = settings.home.runtime / "containers"
        self._stopped: set[str] = set()
        self._measuring = asyncio.Semaphore(MEASURED_AT_ONCE)

    @cached_property
    def kit(self) -> dict[str, bytes]:
        return read_kit(self._settings.ca_file) | {"passwd": passwd(self._user)}

    def control(self, name: str) -> ControlFolder:
        return ControlFolder(self._folder / name)

    async def listing(self, app: str | None = None, *, role: str | None = None) -> list[dict[str, Any]]:
        filters = owned_by(self._platform, app, role=role)
        return list(await self._engine.call(lambda api: api.containers(all=True, filters=filters)))

    async def of_apps(self, app: str | None = None) -> list[Listed]:
        return [self._listed(container) for container in await self.listing(app, role="app")]

    def digest(self, sandbox: Container) -> str:
        made_of = (self._config(sandbox, Path()), sandbox.files.temporary, sorted(self.kit.items()))
        return hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]

    def code_folder(self, name: str) -> Path:
        """For a container that is given its code after its launch."""
        return self._folder / f"{name}.code"

    def new_name(self, app: str, role: str) -> str:
        return f"trueup-{self._platform}-{app}-{role}-{secrets.token_hex(4)}"

    async def await_listing(self, name: str) -> None:
        """The engine announces a death before its listing shows it. An inspection waits for that."""
        await self._state(name)

    async def first_process(self, name: str) -> tuple[int, str] | None:
        """Its process id on this machine, with the container's id. None unless it runs."""
        found = await self._inspect(name)
        return (found["State"]["Pid"], found["Id"]) if found and found["State"]["Running"] else None

    async def launch(self, container: Container, name: str | None = None) -> str:
        """Create and start it. An app's container comes back waiting at its gate, or dead."""
        name = name or self.new_name(container.app, container.role)
        control = self.control(name)
        config = self._config(container, control.path)
        try:
            control.create({**self.kit, **container.files.kit})
            if container.files.temporary:
                (control.path / TEMPORARY_LINK.name).symlink_to(container.files.temporary)
            await self._create(name, config)
            if overlay := container.overlay:
                await self._engine.call(lambda api: api.connect_container_to_network(name, overlay))
            await self._start(name)
            if container.role == "app":
                await self._await_gate(name)
        except BaseException:
            with suppress(PlatformFault):
                await asyncio.shield(self.delete(name))
            raise
        return name

    async def stop(self, name: str) -> None:
        lifeline = self.control(name).lifeline
        if lifeline.signal():
            await self.await_end(name, lifeline)
            self._stopped.add(name)
        elif name not in self._stopped:
            # It has ended, or not yet begun, or is a sandbox, or its folder was deleted.
            await self._ask_unless_over(lambda api: api.stop(name, timeout=int(STOP_SECONDS)))

    async def await_end(self, name: str, lifeline: Pipe) -> None:
        await self.insist(name, lambda: not lifeline.is_held(), STOP_SECONDS)

    async def insist(self, name: str, has_obeyed: Callable[[], bool], seconds: float) -> None:
        """Wait for a container to act on what it was told through a pipe, and kill it if it does not."""
        if not await until(has_obeyed, DOUBT_SECONDS):
            if (await self._state(name)).get("Paused"):
                await self._ask_unless_over(lambda api: api.unpause(name))
            if not await until(has_obeyed, seconds - DOUBT_SECONDS):
                await self.kill_one(name)

    async def kill_one(self, name: str) -> None:
        await self._ask_unless_over(lambda api: api.kill(name))

    async def boot_again(self, name: str) -> None:
        """It comes back with new processes, mounts and counters, at its gate, unless it was removed."""
        await self.kill_one(name)
        await self.exited(name)
        with unless(404, 409):
            await self._start(name)
            await self._await_gate(name)

    @asynccontextmanager
    async def frozen(self, app: str) -> AsyncIterator[None]:
        ids = await self._writers(app)

        def is_ours(pid: int) -> bool:
            with suppress(OSError):
                groups = Path(f"/proc/{pid}/cgroup").read_text()
                return any(each in groups for each in ids)
            return False

        # The engine answers 500 for a container that is not paused, or that has just ended.
        pause = partial(self._ask_each, ids, APIClient.pause, 500)
        async with frozen_between_writes(
            pause, partial(self._ask_each, ids, APIClient.unpause, 500), is_ours
        ):
            yield

    async def kill(self, app: str) -> None:
        # The pipes come first: in the time that the engine takes, an app can write a hundred megabytes.
        for role, lifelines in (("app", "lifeline"), ("job", "lifeline"), (SANDBOX, "*/lifeline")):
            name = f"trueup-{self._platform}-{app}-{role}-{'[0-9a-f]' * 8}"
            for lifeline in self._folder.glob(f"{name}/{lifelines}"):
                Pipe(lifeline).signal(KILL)
        await self._ask_each(await self._writers(app), APIClient.kill)

    async def _ask_each(
        self, ids: list[str], request: Callable[[APIClient, str], None], *ignored: int
    ) -> None:
        async def ask(container: str) -> None:
            with unless(*ignored):
                await self._ask_unless_over(lambda api: request(api, container))

        await asyncio.gather(*map(ask, ids))

    async def _writers(self, app: str) -> list[str]:
        """The ids of the running containers that may write the app's data."""
        running = (each for each in await self.listing(app) if each["State"] == "running")
        return [each["Id"] for each in running if each["Labels"].get(ROLE_LABEL) in ("app", "job")]

    async def exited(self, name: str) -> Exit:
        lifeline = self.control(name).lifeline
        pause = INSPECTION_PAUSE
        while True:
            await until(lambda: not lifeline.is_held(), math.inf)
            state = await self._state(name)
            if not state.get("Running"):
                code = state.get("ExitCode", KILLED)
                return Exit(code, out_of_memory=code != 0 and state.get("OOMKilled", False))

            await asyncio.sleep(pause)
            pause = min(pause * 1.1, LONGEST_INSPECTION_PAUSE)

    async def delete(self, name: str) -> None:
        # 409: someone else is removing it just now.
        await self._ask_unless_over(lambda api: api.remove_container(name, force=True, v=True))

        deadline = time.monotonic() + DELETION_SECONDS
        while await self._state(name):
            if time.monotonic() > deadline:
                raise PlatformFault(f"The Docker engine does not remove the container {name}.")
            await asyncio.sleep(INSPECTION_PAUSE)
        await asyncio.to_thread(self.delete_folders, name)
        self._stopped.discard(name)

    def delete_folders(self, name: str) -> None:
        self.control(name).delete()
        shutil.rmtree(self.code_folder(name), ignore_errors=True)

    async def output(self, name: str, lines: int, *, timed: bool = False) -> str:
        with unless(404, 409):
            output = await self._engine.call(lambda api: api.logs(name, tail=lines, timestamps=timed))
            return (output if timed else output[-OUTPUT_BYTES:]).decode(errors="replace")
        return ""

    async def usage(self, name: str) -> Usage | None:
        with unless(404, 409):
            async with self._measuring:
                stats: Any = await self._engine.call(lambda api: api.stats(name, stream=False, one_shot=True))
            if memory := stats["memory_stats"]:
                # As `docker stats` does, leave out the cache that the kernel can drop (cgroup v1, v2).
                cache = memory["stats"].get("total_inactive_file", memory["stats"].get("inactive_file", 0))
                return Usage(memory["usage"] - cache, stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9)
        return None

    async def collect(self) -> None:
        """Delete the folders of containers that someone else removed."""
        names = {name for container in await self.listing() for name in container["Names"]}
        for folder in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                if f"/{folder.stem}" not in names and time.time() - folder.stat().st_mtime > ORPHAN_SECONDS:
                    self.delete_folders(folder.stem)

    def _config(self, container: Container, control: Path) -> dict[str, Any]:
        return engine_config(
            container,
            platform=self._platform,
            network=self._network,
            control=control,
            user=self._user,
            cores=len(os.sched_getaffinity(0)),
        )

    def _listed(self, container: dict[str, Any]) -> Listed:
        name, labels = name_of(container), container["Labels"]
        # From the moment that `stop` returns, while the engine may still be clearing up.
        state = "exited" if name in self._stopped else STATES.get(container["State"], "exited")
        return Listed(
            name=name,
            app=labels[APP_LABEL],
            address=labels[ADDRESS_LABEL],
            state=state,
            spec=labels.get(SPEC_LABEL),
        )

    async def _create(self, name: str, config: dict[str, Any]) -> None:
        try:
            await self._engine.call(lambda api: api.create_container_from_config(config, name))
        except EngineRefusal as refusal:
            if "no such image" in refusal.explanation.lower():
                raise MissingImage(f"The image {config['Image']} is no longer on the engine.") from refusal
            raise

    async def _start(self, name: str) -> None:
        try:
            await self._engine.call(lambda api: api.start(name))
        except EngineRefusal as refusal:
            # Linux's words for EXFULL.
            if "exchange full" in refusal.explanation:
                raise PlatformFault(BRIDGE_IS_FULL) from refusal
            raise

    async def _await_gate(self, name: str) -> None:
        deadline = time.monotonic() + STAGE_SECONDS
        while not await until(self.control(name).gate.is_held, DOUBT_SECONDS):
            if not (await self._state(name)).get("Running"):
                return
            if time.monotonic() > deadline:
                raise PlatformFault(f"The app did not reach its gate within {STAGE_SECONDS:.0f} s in {name}.")

    async def _state(self, name: str) -> dict[str, Any]:
        return dict((await self._inspect(name)).get("State", {}))

    async def _inspect(self, name: str) -> dict[str, Any]:
        """Empty if there is no such container."""
        with unless(404):
            return dict(await self._engine.call(lambda api: api.inspect_container(name)))
        return {}

    async def _ask_unless_over(self, request: Callable[[APIClient], None]) -> None:
        with unless(404, 409):
            await self._engine.call(request)
