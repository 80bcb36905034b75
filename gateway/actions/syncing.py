"""Whether what runs is what Git says, and the go-ahead for removals that are being held."""

from dataclasses import dataclass

from desired_state.snapshot import Snapshot
from gateway.actions.base_images import ImageState, ImageUpdates
from gateway.actions.inventory import Inventory
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.permissions import require_admin
from gateway.core.state import Edit, State
from gateway.core.wire import Answer
from reconciler.planning.status import Status
from reconciler.service import Reconciler
from reconciler.system.tasks import failing_loops

SHORTEST_COMMIT = 7
MOST_LISTED = 200


class FileProblem(Answer):
    path: str
    line: int | None
    message: str


class HeldApps(Answer):
    commit: str
    apps: list[str]


class SyncState(Answer):
    head_commit: str
    applied_commit: str | None
    """The commit that the reconciler has read."""
    in_sync: bool
    """No app is being built, and there are no problems, held removals, faults or roll-outs."""
    apps_by_status: dict[Status, int]
    failed_apps: list[str]
    """Up to 200, without previews."""
    ownerless_apps: list[str]
    """Up to 200 apps that run on although their owner has left."""
    problems: list[FileProblem]
    """Files that are refused, up to 200. Their apps stay as they last were."""
    held_removals: HeldApps | None
    """Apps whose files are gone, and which run on until an admin gives the go-ahead."""
    faults: dict[str, str]
    """What is out of order, by part of the platform."""
    app_faults: dict[str, str]
    """What of the platform's keeps an app from converging, by app. It is being retried."""
    images: list[ImageState]
    """The base images whose digest is recorded, and where their roll-outs stand."""


@dataclass(frozen=True, slots=True)
class Syncing:
    state: State
    reconciler: Reconciler
    inventory: Inventory
    images: ImageUpdates

    async def overview(self, actor: Actor) -> SyncState:
        require_admin(actor)
        await self.state.refresh()
        await self.reconciler.update_ledger()
        images = await self.images.states()
        await self.inventory.catch_up()

        snapshot, overview = self.state.snapshot, self.reconciler.overview()
        held = overview.held_removals
        statuses = self.inventory.statuses()
        faults = self.faults()
        app_faults = dict(sorted(overview.app_faults.items())[:MOST_LISTED])
        is_troubled = any((snapshot.problems, held, faults, app_faults, *(each.rollout for each in images)))

        return SyncState(
            head_commit=snapshot.commit,
            applied_commit=overview.commit,
            in_sync=overview.commit == snapshot.commit and not statuses["BUILDING"] and not is_troubled,
            apps_by_status=statuses,
            failed_apps=self.inventory.failed()[:MOST_LISTED] if statuses["FAILED"] else [],
            ownerless_apps=self.inventory.ownerless()[:MOST_LISTED],
            problems=[
                FileProblem(path=each.path, line=each.line, message=each.message)
                for each in snapshot.problems[:MOST_LISTED]
            ],
            held_removals=HeldApps(commit=held.commit, apps=sorted(held.labels)) if held else None,
            faults=faults,
            app_faults=app_faults,
            images=images,
        )

    def faults(self) -> dict[str, str]:
        faults = {**self.reconciler.overview().faults, **self.state.faults}
        if loops := [f"Could not {purpose}: {fault}" for purpose, fault in failing_loops.items()]:
            faults["background"] = " ".join(loops)
        return faults

    async def allow_removals(self, actor: Actor, commit: str) -> SyncState:
        """Allow the held removals of the commit that the admin reviewed, and of no later one."""
        require_admin(actor)
        await self.reconciler.update_ledger()

        held = self.reconciler.overview().held_removals
        if held is None:
            raise Refusal("conflict", "No removals are being held.")
        if len(commit) < SHORTEST_COMMIT or not held.commit.startswith(commit.lower()):
            raise Refusal(
                "conflict", f"The removals being held are those of {held.commit}. Review them first."
            )

        def edit(snapshot: Snapshot) -> Edit:
            if not snapshot.platform_valid:
                raise Refusal("conflict", "platform.yaml is invalid. Mend it first.")
            platform = snapshot.platform.changed(allow_removals_of=held.commit)
            return Edit(f"Allow the removals of {held.commit[:SHORTEST_COMMIT]}", platform=platform)

        await self.state.commit(actor, edit)
        return await self.overview(actor)
