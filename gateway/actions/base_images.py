"""Records the digests of base images, proposes newer ones, and rolls out those that an admin accepts."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from desired_state.images import BaseImage, short
from desired_state.snapshot import Snapshot
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.permissions import require_admin
from gateway.core.state import Edit, State
from gateway.core.wire import Answer
from gateway.proposals.images import called_off, with_images
from gateway.proposals.service import Proposals
from reconciler.planning.image_rollout import Server, Step, next_step, progress_of
from reconciler.service import Reconciler
from reconciler.state.records import is_server
from reconciler.system.faults import PlatformFault

log = logging.getLogger(__name__)

MOST_LISTED = 200
APPS_AT_ONCE = 100
"""How many apps are handled before yielding to the event loop."""


class ImageRollout(Answer):
    digest: str
    stopped: bool
    """It waits for an admin to resume or revert it."""
    moved: int
    remaining: int
    waiting_for: list[str]
    """The apps that are being deployed."""
    failed: list[str]
    """Up to 200. They are back on the digest that they had."""


class ImageState(Answer):
    image: str
    digest: str
    previous: str | None
    apps: int
    """The servers that run on it."""
    behind: list[str]
    """Up to 200 of them that run another digest, while there is no roll-out."""
    rollout: ImageRollout | None
    fault: str | None
    """Why the last look for a newer digest failed."""


class ImageStates(Answer):
    images: list[ImageState]


class ImageCheck(ImageStates):
    proposals: list[int]
    """Those that wait for an admin, each with a newer digest."""


@dataclass(slots=True)
class ImageUpdates:
    state: State
    reconciler: Reconciler
    proposals: Proposals
    _unrecorded: dict[str, str] = field(default_factory=dict)
    _faults: dict[str, str] = field(default_factory=dict)
    _has_looked_at_apps: bool = False

    async def advance(self) -> None:
        """Record the tags that apps have begun to use, and take each roll-out's next step."""
        if self.state.fault or not self.state.snapshot.platform_valid:
            return

        # The overview reports an engine or a forge that is down, and the next round tries again.
        with suppress(PlatformFault, Refusal):
            await self._record()
            images = self.state.snapshot.platform.images
            if any(image.next for image in images.values()):
                servers = await self._servers()
                for name, image in images.items():
                    if step := next_step(name, image, servers[name]):
                        await self.state.commit(None, partial(_edit, name, image, step))

    async def look_for_newer(self, *, again: bool = False) -> list[int]:
        """Propose each tag's newest digest. Only `again` proposes one that an admin has decided before."""
        proposals = []
        for name in self.state.snapshot.platform.images:
            try:
                digest = await self.reconciler.images.newest_digest(name)
            except PlatformFault as fault:
                log.warning("Could not look for a newer base image: %s", fault)
                self._faults[name] = str(fault)
                continue

            self._faults.pop(name, None)
            if row := await self.proposals.propose_image(name, digest, again=again):
                proposals.append(row.id)
        return proposals

    async def states(self) -> list[ImageState]:
        images = self.state.snapshot.platform.images
        servers = await self._servers() if images else {}
        return [self._state_of(name, image, servers[name]) for name, image in sorted(images.items())]

    async def check(self, actor: Actor) -> ImageCheck:
        require_admin(actor)
        proposals = await self.look_for_newer(again=True)
        return ImageCheck(images=await self.states(), proposals=proposals)

    async def resume(self, actor: Actor, name: str) -> ImageStates:
        """Go on without the apps that failed or, if there is no roll-out, try those that are behind."""
        require_admin(actor)

        def edit(snapshot: Snapshot) -> Edit:
            image = _recorded(snapshot, name)
            if image.next and not image.stopped:
                raise Refusal("conflict", f"The roll-out of {name} is under way.")
            resumed = image.changed(stopped=None) if image.next else image.heading_for(image.digest)
            return Edit(f"Go on with the roll-out of {name}", platform=with_images(snapshot, {name: resumed}))

        await self.state.commit(actor, edit)
        return ImageStates(images=await self.states())

    async def revert(self, actor: Actor, name: str) -> ImageStates:
        """Call the roll-out off or, if there is none, roll out the previous digest."""
        require_admin(actor)

        def edit(snapshot: Snapshot) -> Edit:
            image = _recorded(snapshot, name)
            if image.next:
                return called_off(snapshot, name, f"Go back to {short(image.digest)} of {name}")
            if image.previous is None:
                raise Refusal("conflict", f"{name} has no earlier digest to go back to.")
            platform = with_images(snapshot, {name: image.heading_for(image.previous)})
            return Edit(f"Go back to {short(image.previous)} of {name}", platform=platform)

        await self.state.commit(actor, edit)
        return ImageStates(images=await self.states())

    async def _record(self) -> None:
        if not self._has_looked_at_apps:
            for count, record in enumerate(self.reconciler.records_where(is_server), start=1):
                if used := self.reconciler.base_image(record):
                    self.reconciler.images.note_use(used.asked_for, used.id)
                if count % APPS_AT_ONCE == 0:
                    await asyncio.sleep(0)
            self._has_looked_at_apps = True

        def edit(snapshot: Snapshot) -> Edit | None:
            names = sorted(self._unrecorded.keys() - snapshot.platform.images.keys())
            images = {name: BaseImage(digest=self._unrecorded[name]) for name in names}
            subject = f"Record the digest of {', '.join(names)}"
            return Edit(subject, platform=with_images(snapshot, images)) if names else None

        self._unrecorded |= await self.reconciler.images.identify()
        if self._unrecorded.keys() - self.state.snapshot.platform.images.keys():
            await self.state.commit(None, edit)
        self._unrecorded.clear()

    async def _servers(self) -> defaultdict[str, list[Server]]:
        """By tag, in the order of their labels. A preview follows its app."""
        servers = defaultdict(list)
        labels = sorted(record.app.name.label for record in self.reconciler.records_where(is_server))
        for count, app in enumerate(filter(None, map(self.state.snapshot.by_label, labels)), start=1):
            record = self.reconciler.record(app)
            is_kept = app.spec.state in ("running", "disabled") and not app.spec.is_preview
            if is_kept and record and (used := self.reconciler.base_image(record)):
                status = self.reconciler.status(app).status
                servers[used.name].append(
                    Server(
                        label=app.name.label,
                        status=status,
                        wanted=app.spec.image_digests.get(used.name),
                        running=used.digest,
                        is_crash_looping=status == "FAILED"
                        and not (record.attempt and record.attempt.failure),
                    )
                )
            if count % APPS_AT_ONCE == 0:
                await asyncio.sleep(0)
        return servers

    def _state_of(self, name: str, image: BaseImage, servers: list[Server]) -> ImageState:
        rollout, behind = None, []
        if image.next:
            progress = progress_of(image, servers)
            rollout = ImageRollout(
                digest=image.next,
                stopped=image.stopped,
                moved=len(progress.moved),
                remaining=len(progress.deploying) + len(progress.ready) + len(progress.busy),
                waiting_for=_labels(progress.deploying or ([] if progress.ready else progress.busy)),
                failed=list(image.failed[:MOST_LISTED]),
            )
        else:
            behind = [each for each in servers if image.digest not in (each.running, each.wanted)]

        return ImageState(
            image=name,
            digest=image.digest,
            previous=image.previous,
            apps=len(servers),
            behind=_labels(behind),
            rollout=rollout,
            fault=self._faults.get(name),
        )


def _labels(servers: list[Server]) -> list[str]:
    return [each.label for each in servers[:MOST_LISTED]]


def _recorded(snapshot: Snapshot, name: str) -> BaseImage:
    if name not in snapshot.platform.images:
        raise Refusal("not_found", f"platform.yaml records no image {name[:200]!r}.")
    return snapshot.platform.images[name]


def _edit(name: str, seen: BaseImage, step: Step, snapshot: Snapshot) -> Edit | None:
    """None if an admin has changed the roll-out since the step was planned."""
    if snapshot.platform.images.get(name) != seen:
        return None

    apps = {
        app.name: app.spec.changed(image_digests=app.spec.image_digests | {name: digest})
        for label, digest in step.digests.items()
        if (app := snapshot.by_label(label)) and app.spec.image_digests.get(name) != digest
    }
    platform = with_images(snapshot, {name: step.image}) if step.image != seen else None
    return Edit(step.subject, apps=apps, platform=platform) if apps or platform else None
