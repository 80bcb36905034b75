"""Makes, finds and collects the releases of all apps."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from desired_state.app import App
from desired_state.images import BaseImage
from reconciler.builds import variables
from reconciler.builds.base_images import BaseImages
from reconciler.builds.borrowing import borrow_dependencies, borrow_release
from reconciler.builds.causes import Cause, Step
from reconciler.builds.contents import Contents, contents_of
from reconciler.builds.context import BuildContext, visible_to_builds
from reconciler.builds.detection import Inspection, detect, inspect
from reconciler.builds.diagnosis import FailedStart
from reconciler.builds.durability import Flushes
from reconciler.builds.keys import COMMIT_DIGITS, release_key
from reconciler.builds.layouts import with_back_ends_data
from reconciler.builds.old_sites import withhold_server_code
from reconciler.builds.overrides import Overrides
from reconciler.builds.parts import completed
from reconciler.builds.room import ShortOfRoom
from reconciler.builds.runs_as import MOVED_FOLDER, RunsAs
from reconciler.builds.settings import BuildSettings
from reconciler.builds.slots import Slots
from reconciler.builds.sources import Sources
from reconciler.builds.spare import prepare_spare
from reconciler.builds.stack import Project, Stack
from reconciler.builds.store import Store, StoredServer, StoredSite
from reconciler.builds.tree import SourceTree
from reconciler.builds.turned_off import turned_off
from reconciler.builds.used_images import UsedImages
from reconciler.runtimes.contract import Limits, Runtime
from reconciler.runtimes.release import Release, ServerRelease
from reconciler.system.disk import DISK_FULL, Disk
from reconciler.system.faults import AppFault, Failure, PlatformFault
from reconciler.system.folders import delete
from reconciler.system.tasks import KeyedLock
from reconciler.system.threads import in_thread
from reconciler.volumes.usage import Amount, limit_on

log = logging.getLogger(__name__)

# One commit can add a thousand sites, each of which holds a repository open and a thread busy.
EXPORTS_AT_ONCE = 4
# Closing waits for the thread that looks at them.
STORES_CHECKED_AT_ONCE = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class UsedImage:
    id: str
    digest: str | None
    """None if it came from no registry."""
    name: str
    """The name whose roll-outs the release follows."""
    asked_for: str
    """Differs from `name` for a version of the language whose image is not recorded."""


class Builder:
    def __init__(
        self,
        settings: BuildSettings,
        runtime: Runtime,
        sources: Sources,
        stacks: Sequence[Stack],
        *,
        runtimes: Callable[[], Collection[str] | None] = lambda: None,
        live_releases: Callable[[str], Collection[str]] = lambda _: (),
        relatives: Callable[[App], Sequence[str]] = lambda _: (),
        recorded_images: Callable[[], Mapping[str, BaseImage]] = dict,
        on_unused_image: Callable[[], None] = lambda: None,
    ) -> None:
        """The first of the `stacks` to recognise a commit builds it.

        `live_releases` gives an app's keys by its id, the one that serves first.
        """
        self.images = BaseImages(settings.home, runtime, recorded_images)
        self._runtimes = runtimes
        self._on_unused_image = on_unused_image
        self._live_releases = live_releases
        self._relatives = relatives
        self._settings = settings
        self._folder = settings.home.builds
        self._runtime = runtime
        self._sources = sources
        self._stacks: dict[str, Stack] = {stack.name: stack for stack in stacks}
        self._slots = Slots(settings.concurrent_builds)
        self._flushes = Flushes(self._folder / ".flushed")
        self._locks = KeyedLock()
        self._exporting = Slots(EXPORTS_AT_ONCE)
        self._used_images = UsedImages(self._app_ids, self._store)
        self._clearing: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Start clearing what a crash left. Open the runtime first, which ends builds that wrote there."""

        def prepare() -> None:
            self._flushes.open()
            # What a stack shares between apps has no lock, so it cannot wait until builds run.
            for name in self._stacks:
                self._store(name).clear_leftovers()

            checked = self._folder / ".sites-checked"
            if not checked.exists():
                for app_id in self._app_ids():
                    withhold_server_code(self._store(app_id))
                checked.touch()

        await in_thread(prepare)
        self._clearing = asyncio.create_task(self._clear_leftovers())

    async def close(self) -> None:
        if self._clearing:
            self._clearing.cancel()
            await asyncio.wait([self._clearing])
        self._flushes.cancel()
        for stack in self._stacks.values():
            await stack.close()

    async def build(
        self, app: App, env: Mapping[str, str], *, on_phase: Callable[[str], None] = lambda _: None
    ) -> Release:
        """The release of the app's commit. `env` is all of the app's; scripts get only a part of it."""
        if (commit := app.spec.revision) is None:
            raise Cause.UNKNOWN_COMMIT.fault(Step.FETCH, "Nothing has been pushed yet.")

        async with self._using(app.id) as store:
            if kept := await self._kept(store, commit, app, env):
                return kept
            if borrowed := await self._borrowed(store, commit, app, env):
                return borrowed

            repository = None if app.spec.image else await self._sources.fetch(app.main_name, commit)

            async def attempt() -> str:
                async with _attempt(store) as transcript:
                    return await self._make(store, repository, commit, app, env, on_phase, transcript)

            try:
                key = await attempt()
            except ShortOfRoom:
                if not await self._drop_older_releases(store, app.id):
                    raise
                key = await attempt()
            self._flushes.schedule()
            if release := self.find(app.id, key):
                return release
            raise PlatformFault(f"The release {key} of {app.name} vanished as it was made.")

    def find(self, app_id: str, key: str) -> Release | None:
        """None if the release is gone, or has lost files."""
        store = self._store(app_id)
        stored = store.record(key)
        if isinstance(stored, StoredSite):
            return store.site(key, stored)
        if stored is None or (release := store.server(key, stored)) is None:
            return None
        return completed(release, stored, self._stacks[stored.stack], store)

    def runs_as(self, app_id: str, key: str) -> RunsAs | None:
        stored = self._store(app_id).record(key)
        return stored.runs_as if stored else None

    def image_of(self, app: App, key: str) -> UsedImage | None:
        """The base image that a server's release runs on."""
        stored = self._store(app.id).record(key)
        if not isinstance(stored, StoredServer) or stored.has_own_image:
            return None

        stack = self._stacks[stored.stack]
        name = str(self._image_name(stack, app, stored))
        asked_for = stack.image_variant(name, stored.engines)
        digest = self.images.digest_of(stored.image)
        return UsedImage(id=stored.image, digest=digest, name=name, asked_for=asked_for)

    def contents(self, app_id: str, key: str) -> Contents | None:
        """The release's packages. None if it is gone, or has lost files. It blocks."""
        return contents_of(self._store(app_id), key, tuple(self._stacks.values()))

    def made_at(self, app_id: str, key: str) -> int:
        """In nanoseconds, or 0 if the release is gone."""
        try:
            return (self._store(app_id).releases / key).stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    async def inspect(self, app: App, repository: Path, commit: str) -> Inspection:
        stacks, overrides = self._stacks.values(), Overrides.of(app.spec)
        found = await asyncio.to_thread(
            inspect, repository, commit, stacks, overrides, replaces_server=self._is_server(app)
        )
        refusal = turned_off(found.runtime, self._runtimes())
        return Inspection(None, f"{refusal.message} {refusal.hint}") if refusal else found

    async def diagnose(self, release: ServerRelease, failed: FailedStart) -> Failure:
        return await asyncio.to_thread(self._stacks[release.stack].diagnose, release, failed)

    def variable_warnings(self, app: App, names: Collection[str]) -> Iterator[str]:
        return variables.warnings(app.spec, self._live(app), names) if names else iter(())

    def problems(self, app: App) -> Iterator[str]:
        yield from self.variable_warnings(app, app.spec.env.keys())
        if position := self._slots.position(app) or self._exporting.position(app):
            yield (
                f"The build is number {position} in the queue. Builds are shared between owners, "
                "so the same owner's other builds may be what it waits for."
            )

    def log(self, app_id: str) -> str:
        return self._store(app_id).log()

    async def collect(self, app_id: str, keep: Collection[str], cache_bytes: int = 0) -> None:
        """Delete all but these releases and the few newest, and what none of them uses."""

        def collect(store: Store) -> set[str]:
            had = store.own_images()
            try:
                store.collect(keep, self._disk_limit())
                # It only makes the next deploy quicker.
                with suppress(OSError, ShortOfRoom):
                    prepare_spare(store)
            finally:
                delete(store.drafts)
            store.trim_cache(limit_on(Disk.of(self._folder), cache_bytes))
            return had and had - store.own_images()

        async with self._using(app_id) as store:
            if await in_thread(collect, store):
                self._on_unused_image()

    async def forget(self, app_id: str) -> None:
        async with self._using(app_id) as store:
            await in_thread(store.delete)

    def images_in_use(self) -> frozenset[str]:
        """It blocks."""
        return self._used_images.all()

    async def _clear_leftovers(self) -> None:
        def with_leftovers(app_ids: list[str]) -> list[str]:
            return [app_id for app_id in app_ids if self._store(app_id).has_leftovers()]

        app_ids, is_clear = await in_thread(self._app_ids), True
        for start in range(0, len(app_ids), STORES_CHECKED_AT_ONCE):
            for app_id in await in_thread(with_leftovers, app_ids[start : start + STORES_CHECKED_AT_ONCE]):
                try:
                    async with self._using(app_id) as store:
                        await in_thread(store.clear_leftovers)
                except PlatformFault as fault:
                    log.warning("Could not clear what a crash left of the builds of %s: %s", app_id, fault)
                    is_clear = False

        if is_clear:
            self._flushes.end_doubt()

    def _live(self, app: App) -> StoredSite | StoredServer | None:
        return next(map(self._store(app.id).record, self._live_releases(app.id)), None)

    def _is_server(self, app: App) -> bool:
        return isinstance(self._live(app), StoredServer)

    def _runs_as(self, app: App, project: Project) -> RunsAs:
        live, runs_as = self._live(app), project.runs_as
        is_same_kind = not isinstance(live, StoredServer) or live.has_own_image == (
            project.runtime == "container"
        )
        return runs_as if is_same_kind or project.runtime == "static" else runs_as.warning_of(MOVED_FOLDER)

    def _disk_limit(self, of_app: int | None = None) -> Amount:
        return limit_on(Disk.of(self._folder), max(self._settings.build_disk, of_app or 0))

    async def _drop_older_releases(self, store: Store, app_id: str) -> bool:
        """They only make a rollback quicker."""

        def drop(keep: Collection[str]) -> bool:
            try:
                store.discard(store.spare)
                return store.collect(keep, Amount())
            finally:
                delete(store.drafts)

        with suppress(OSError):
            return await in_thread(drop, self._live_releases(app_id))
        return False

    async def _borrowed(self, store: Store, commit: str, app: App, env: Mapping[str, str]) -> Release | None:
        """The very release that this would build, from a preview's app or from an app's previews."""
        for lender in map(self._store, self._relatives(app)):
            if release := await self._kept(lender, commit, app, env):
                await in_thread(borrow_release, store, lender, release.key)
                self._flushes.schedule()
                return self.find(app.id, release.key)

        if app.spec.is_preview:
            await in_thread(borrow_dependencies, store, self._store(app.main_id))
        return None

    async def _kept(self, store: Store, commit: str, app: App, env: Mapping[str, str]) -> Release | None:
        """Found without the forge, and for a plain site without the engine."""
        key = partial(release_key, commit, overrides=Overrides.of(app.spec))

        def find(key: str) -> Release | None:
            stored = store.record(key)
            # A site from before there was `runs_as` may have dropped a server.
            is_outdated = isinstance(stored, StoredSite) and (stored.is_outdated or stored.runs_as is None)
            return self.find(store.folder.name, key) if stored and not is_outdated else None

        async def with_its_image(release: Release | None) -> Release | None:
            if isinstance(release, ServerRelease) and release.has_own_image:
                return release if await self._runtime.find_image(release.image) else None
            return release

        if site := await with_its_image(find(key())):
            return site

        keys = {folder.name for folder in store.releases.glob(f"{commit[:COMMIT_DIGITS]}-*")}
        records = filter(None, map(store.record, keys))
        for name in {self._image_name(self._stacks[stored.stack], app, stored) for stored in records}:
            image = await self.images.resolve(name, app) if name else None
            with_env = key(image, visible_to_builds(app, env))
            if release := await with_its_image(find(key(image)) or find(with_env)):
                return release
        return None

    async def _image(self, stack: Stack, app: App) -> str | None:
        name = stack.image(app)
        return await self.images.resolve(name, app) if name else None

    def _image_name(self, stack: Stack, app: App, stored: StoredSite | StoredServer) -> str | None:
        """Of the image that the release is named by. A variant counts once its digest is recorded."""
        name = stack.image(app)
        variant = name and isinstance(stored, StoredServer) and stack.image_variant(name, stored.engines)
        return variant if variant and variant in self.images.digests(app) else name

    async def _make(
        self,
        store: Store,
        repository: Path | None,
        commit: str,
        app: App,
        env: Mapping[str, str],
        on_phase: Callable[[str], None],
        transcript: list[str],
    ) -> str:
        """Returns the release's key."""
        async with AsyncExitStack() as exporting:
            await exporting.enter_async_context(self._exporting.taken_for(app))
            tree = await in_thread(SourceTree, repository, commit)
            if tree.commit != commit and (kept := await self._kept(store, tree.commit, app, env)):
                return kept.key

            transcript.append(f"Commit {tree.commit}")
            overrides = Overrides.of(app.spec)
            tree = tree.at(overrides.root or "")
            project = await in_thread(detect, tree, self._stacks.values(), overrides)
            if refusal := turned_off(project.runtime, self._runtimes()):
                raise AppFault(refusal)
            if project.runtime not in ("static", "container"):
                tree = await in_thread(with_back_ends_data, tree)
            if project.runtime == "container" or project.stack.image(app):
                # An install may take minutes, and has a cap of its own.
                await exporting.aclose()

            disk = self._disk_limit(app.spec.resources.disk)
            visible = visible_to_builds(app, env)
            context = BuildContext(
                label=app.name.label,
                tree=tree,
                overrides=overrides,
                runs_as=self._runs_as(app, project),
                image=await self._image(project.stack, app),
                env=visible,
                withheld=sorted(env.keys() - visible.keys() - {"TZ"}),
                store=store,
                draft=store.draft(),
                runtime=self._runtime,
                limits=Limits(int(self._settings.build_memory), self._settings.build_cpu, disk.bytes),
                disk=disk,
                seconds=self._settings.build_seconds,
                slot=partial(self._slots.taken_for, app),
                on_phase=on_phase,
                transcript=transcript,
                image_of=lambda name: self._image(self._stacks[name], app),
                image_named=partial(self.images.resolve, app=app),
                recorded_images=self.images.digests(app).keys(),
                replaces_server=self._is_server(app),
            )
            return await project.build(context)

    @asynccontextmanager
    async def _using(self, app_id: str) -> AsyncIterator[Store]:
        async with self._locks[app_id]:
            try:
                with self._used_images.changing(app_id):
                    store = self._store(app_id)
                    if self._flushes.doubtful:
                        # A build takes files and dependencies from whatever is there.
                        await in_thread(store.clear_leftovers)
                    yield store
            except OSError as error:
                raise PlatformFault(f"Releases cannot be stored: {error.strerror or error}.") from error

    def _store(self, app_id: str) -> Store:
        return Store(self._folder / app_id, self._flushes.doubtful)

    def _app_ids(self) -> list[str]:
        with os.scandir(self._folder) as found:
            return [each.name for each in found if each.is_dir() and each.name not in self._stacks]


@asynccontextmanager
async def _attempt(store: Store) -> AsyncIterator[list[str]]:
    """However it ends, it leaves no draft, and what was added to its transcript is the app's build log."""
    transcript: list[str] = []

    def tidy() -> None:
        delete(store.drafts)
        if transcript:
            # A full disk must not hide why the build failed.
            with suppress(OSError):
                store.save_log("\n".join(part.rstrip() for part in transcript) + "\n")

    try:
        yield transcript
    except AppFault as fault:
        transcript.append(fault.failure.message)
        raise
    except OSError as error:
        if error.errno in DISK_FULL:
            raise ShortOfRoom from error
        raise
    finally:
        await in_thread(tidy)
