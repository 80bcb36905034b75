"""Deploys pushes: commits the new heads of an app's branches to the state repository."""

import logging
from collections.abc import Sequence

from desired_state.app import App, AppSpec, Source
from desired_state.names import AppName
from desired_state.snapshot import Snapshot
from gateway.actions.deploy_rate import DeployRate
from gateway.actions.ownership import Ownership, reference_for, require_valid_file
from gateway.actions.previews import Previews
from gateway.actions.settings import ActionSettings
from gateway.core.actor import Actor
from gateway.core.errors import Refusal, full_disk
from gateway.core.permissions import require, require_running, require_undestroyed
from gateway.core.state import State
from gateway.forges.contract import BRANCH, Forge, Update
from gateway.identity.accounts import admitted
from reconciler.service import Reconciler
from reconciler.system.disk import Disk
from reconciler.system.faults import PlatformFault
from reconciler.system.tasks import KeyedLock

log = logging.getLogger(__name__)

BORROWING_SECONDS = 5


class Pushes:
    def __init__(
        self,
        settings: ActionSettings,
        state: State,
        ownership: Ownership,
        reconciler: Reconciler,
        forge: Forge,
    ) -> None:
        self._settings = settings
        self._state = state
        self._ownership = ownership
        self._reconciler = reconciler
        self._forge = forge
        self._previews = Previews(settings, ownership, reconciler, forge)
        self._locks = KeyedLock()
        self.rate = DeployRate(settings.deploys_per_minute, reconciler)

    async def admit(self, actor: Actor, name: AppName, app_id: str, *, writing: bool) -> None:
        """Check that the actor may still fetch or push: their rights may have ended since the credential."""
        await self._state.refresh()
        snapshot = self._state.snapshot
        admitted(snapshot, actor.employee, code="disabled_token")

        app = require(actor, "deploy", self._ownership.find(actor, app_id))
        if app.name != name:
            raise Refusal("app_not_found", "The app has been renamed. Call deploy_prepare again.")
        # Keep the remaining space for stopping apps, repairs and sign-ins.
        if writing and Disk.of(self._settings.home.root).is_full:
            raise full_disk()

        require_undestroyed(app)
        if writing:
            require_valid_file(snapshot, require_running(app).name)
        if writing and app.spec.image:
            message = f"{app.name.slug} runs a ready image. To deploy code instead, configure image as null."
            raise Refusal("conflict", message)

    def admit_updates(self, name: AppName, updates: Sequence[Update]) -> None:
        snapshot = self._state.snapshot
        pushed = [each.preview for each in updates if each.preview and each.new]
        deleted = [each.preview for each in updates if each.preview and not each.new]
        self._previews.admit(snapshot, snapshot.apps[name], pushed, deleted)

    async def deploy(self, actor: Actor | None, name: AppName) -> Sequence[str]:
        """Deploy each branch's head, once only: deploying it again would undo a rollback."""
        async with self._locks[name]:
            app = self._state.snapshot.apps.get(name)
            # An actor has just pushed through us, so the local branches are the forge's.
            head = self._forge.branches(name).get(BRANCH) if actor else await self._forge.head(name)
            if app is None or head is None:
                return ()

            lines = [] if head == self._forge.seen(name) else await self._deploy_main(actor, app, head)
            unseen = self._forge.unseen_previews(name)
            if lines and None in unseen.values():
                # Main may reuse the build of a preview that is being removed, so let it deploy first.
                await self._reconciler.settled(name.label, BORROWING_SECONDS)

            # Removals come first, since they make room.
            for preview, commit in sorted(unseen.items(), key=lambda item: item[1] is not None):
                lines += await self._follow_preview(actor, app, preview, commit)
            return lines

    async def remove_preview(self, actor: Actor | None, preview: App) -> None:
        async with self._locks[preview.main_name]:
            await self._previews.remove(actor, preview)

    async def remove_if_due(self, preview: App) -> None:
        if self._previews.is_due(preview):
            async with self._locks[preview.main_name]:
                # A push may have come first.
                latest = self._state.snapshot.last_valid(preview.name)
                if latest and self._previews.is_due(latest):
                    await self._previews.remove(None, latest)

    async def _follow_preview(
        self, actor: Actor | None, app: App, preview: str, commit: str | None
    ) -> Sequence[str]:
        try:
            if commit:
                with self.rate.counting_push(
                    app, to=self._state.snapshot.apps.get(app.name.preview(preview))
                ):
                    lines = await self._previews.deploy(actor, app, preview, commit)
            else:
                lines = await self._previews.withdraw(actor, app, preview)
        except Refusal as refusal:
            # It stays unseen, and must not hold up the others.
            log.warning("Could not follow the preview %s of %s: %s", preview, app.name, refusal)
            return [f"preview/{preview} is stored, but not deployed. {refusal.code}: {refusal.message}"]

        await self._forge.mark_preview_seen(app.name, preview, commit)
        return lines

    async def _deploy_main(self, actor: Actor | None, app: App, head: str) -> list[str]:
        name = app.name
        inspection = await self._reconciler.inspect(app, self._forge.path(name), head)

        def revise(app: App, _: Snapshot) -> tuple[AppSpec, str]:
            runtime = inspection.runtime or app.spec.runtime
            spec = require_running(app).spec.changed(runtime=runtime, source=Source(commit=head))
            return spec, f"Deploy {head[:7]} of {name}"

        with self.rate.counting_push(app, to=app):
            await self._ownership.change_app(actor, app, revise, trigger="push")
        await self._forge.mark_seen(name, head)

        lines = [f"warning: {warning}" for warning in inspection.warnings]
        if inspection.runtime is None:
            return [
                *lines,
                f"error[unsupported_runtime]: {inspection.hint}",
                "Any live version keeps serving.",
            ]
        return [
            *lines,
            f"Deploying {head[:7]} to {self._settings.app_url(name.label)}",
            f'It is not live yet: call the status tool with appSlug "{reference_for(actor, app)}".',
        ]

    async def deploy_unseen(self) -> None:
        """Catches a push whose webhook was lost, or that a crash cut off from its commit."""
        try:
            apps = self._state.snapshot.apps.values()
            running = [app.name for app in apps if app.spec.state == "running" and not app.spec.is_preview]
            unseen = await self._forge.unseen(running)
        except (Refusal, PlatformFault) as error:
            log.warning("Could not look for pushes: %s", error)
            return

        for name in unseen:
            try:
                await self.deploy(None, name)
            except (Refusal, PlatformFault) as error:
                log.warning("Could not deploy the head of %s: %s", name, error)
            except Exception:
                log.exception("Could not deploy the head of %s", name)
