"""Which app a person means, and whether they may act on it. Every action on an app starts here."""

from collections.abc import Callable
from dataclasses import dataclass

from desired_state import previews
from desired_state.app import ENDED, App, AppSpec
from desired_state.names import PREVIEW_MARK, AppName
from desired_state.snapshot import Snapshot
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.permissions import maintains, may, may_open, not_found, require
from gateway.core.state import Edit, State
from gateway.core.wire import refusing_invalid
from reconciler.state.fingerprint import deployment_id, fingerprint
from reconciler.state.records import Record

AT_PREVIEW = "@"
NAMESAKES_NAMED = 3

Revise = Callable[[App, Snapshot], tuple[AppSpec, str]]
"""Returns the app's new spec and the commit's subject."""


@dataclass(frozen=True, slots=True)
class Committed:
    app: App
    deployment_id: str | None
    """None if the change calls for no deployment."""


@dataclass(frozen=True, slots=True)
class Ownership:
    """Finds and changes apps. A reference is the slug of the actor's own app, `<employee>/<app>`, a label
    or an id. Followed by `@<name>`, it is that preview of the app.

    A slug alone never means an app that a colleague named: anyone can make the actor a maintainer of one.
    """

    state: State
    record_at: Callable[[str], Record | None]

    def find(self, actor: Actor, reference: str) -> App:
        """The app, if the actor may manage it. One whose file is invalid is found as it last was."""
        of_app, at, preview = reference.partition(AT_PREVIEW)
        if at:
            return self._preview(self.find(actor, of_app), preview)

        app = self.lookup(self.state.snapshot, actor, reference)
        if app is None:
            renamed = self.state.snapshot.redirected_from(AppName(actor.employee, reference).label)
            if renamed and may(actor, "manage", renamed):
                raise Refusal("app_not_found", f"{reference} has been renamed to {renamed.name.slug}.")
            raise not_found(reference, self.about_namesakes(actor, reference))
        return require(actor, "manage", app)

    def find_main(self, actor: Actor, reference: str) -> tuple[App, bool]:
        """The app itself, and whether the reference is to a preview of it, which need not exist yet."""
        of_app, at, _ = reference.partition(AT_PREVIEW)
        app = self.find(actor, of_app)
        return (self.find(actor, app.main_id), True) if app.spec.is_preview else (app, bool(at))

    def lookup(self, snapshot: Snapshot, actor: Actor, reference: str) -> App | None:
        employee, slash, slug = reference.partition("/")
        if slash:
            name = AppName(employee, slug)
            broken = (app for app in self._broken(snapshot) if app.name == name)
            transferred = (app for app in snapshot.owned_by(employee) if app.name.slug == slug)
            return snapshot.apps.get(name) or next(broken, None) or next(transferred, None)

        own = snapshot.apps.get(AppName(actor.employee, reference))
        if own and own.owner == actor.employee and own.spec.state not in ENDED:
            return own

        owned = self.owned_by(actor.employee, snapshot)
        if named := _with_slug(owned, reference):
            return named
        for app in owned:
            if reference.startswith(app.name.slug + PREVIEW_MARK):
                own = next((each for each in snapshot.previews(app.name) if each.name.slug == reference), own)

        broken = (app for app in self._broken(snapshot) if reference in (app.id, app.name.label))
        return snapshot.by_id(reference) or snapshot.by_label(reference) or own or next(broken, None)

    def owned_with_slug(self, employee: str, slug: str, snapshot: Snapshot) -> App | None:
        return _with_slug(self.owned_by(employee, snapshot), slug)

    def owned_by(self, employee: str, snapshot: Snapshot) -> list[App]:
        """Without previews."""
        return [
            *snapshot.owned_by(employee),
            *(app for app in self._broken(snapshot) if app.owner == employee and not app.spec.is_preview),
        ]

    def maintained_by(self, actor: Actor, snapshot: Snapshot) -> list[App]:
        """Colleagues' apps, without previews."""
        broken = (app for app in self._broken(snapshot) if maintains(actor, app) and not app.spec.is_preview)
        apps = [*snapshot.maintained_by(actor.employee, actor.groups), *broken]
        return [app for app in apps if app.owner != actor.employee]

    def namesakes(self, actor: Actor, slug: str) -> list[App]:
        """Colleagues' deployed apps of this name that the actor can open, and any that they maintain."""
        snapshot = self.state.snapshot
        return [
            app
            for app in snapshot.named(slug)
            if app.owner != actor.employee
            and app.spec.state == "running"
            and (
                maintains(actor, app)
                or (app.spec.revision and may_open(actor, snapshot.platform.complete(app)))
            )
        ]

    def about_namesakes(self, actor: Actor, slug: str) -> str | None:
        """What to tell an agent that may be looking for a colleague's app."""
        apps = self.namesakes(actor, slug)
        if maintained := [f'"{app.name}"' for app in apps if maintains(actor, app)]:
            names = " or ".join(maintained[:NAMESAKES_NAMED])
            return f"For the colleague's {slug} that you maintain, send appSlug {names}."
        if apps:
            owners = " or ".join(app.owner for app in apps[:NAMESAKES_NAMED])
            return (
                f"A colleague has an app named {slug}. If the user means that one, make no copy: "
                f"they must ask {owners} to add them to its maintainers."
            )
        return None

    def quota_used_by(self, employee: str, snapshot: Snapshot) -> int:
        return sum(app.spec.state in ("running", "disabled") for app in self.owned_by(employee, snapshot))

    def at_label(self, snapshot: Snapshot, label: str) -> App | None:
        if app := snapshot.by_label(label):
            return app

        record = self.record_at(label)
        return record.app if record and not record.removed and record.app.name in snapshot.invalid else None

    async def change(
        self, actor: Actor, reference: str, revise: Revise, trigger: str | None = None
    ) -> Committed:
        """Commit a new spec for the actor's app. `revise` runs again if someone else commits first."""
        return await self.change_app(actor, self.find(actor, reference), revise, trigger)

    async def change_app(
        self, actor: Actor | None, found: App, revise: Revise, trigger: str | None
    ) -> Committed:
        before = found

        def edit(snapshot: Snapshot) -> Edit:
            nonlocal before
            before = current_file(snapshot, found)
            if actor:
                require(actor, "manage", before)
            with refusing_invalid():
                spec, subject = revise(before, snapshot)
                spec = spec_to_write(snapshot, before, spec)
            return Edit(subject, apps={found.name: spec}, trigger=trigger)

        snapshot = await self.state.commit(actor, edit)
        after = snapshot.apps[found.name]
        complete = snapshot.platform.complete
        is_deployable = after.spec.revision is not None and after.spec.state == "running"
        deploys = is_deployable and fingerprint(complete(before)) != fingerprint(complete(after))
        return Committed(after, deployment_id(after.id, snapshot.commit) if deploys else None)

    def _preview(self, app: App, name: str) -> App:
        wanted = app.name.preview(name.removeprefix("preview/"))
        existing = {each.name: each for each in self.state.snapshot.previews(app.name)}
        if wanted not in existing or existing[wanted].main_id != app.id:
            message = (
                f"{app.name.slug} has no preview {name[:80]!r}. status lists its previews, "
                "and `git push <url> HEAD:preview/<name>` makes one."
            )
            raise Refusal("app_not_found", message)
        return existing[wanted]

    def _broken(self, snapshot: Snapshot) -> list[App]:
        records = ((name, self.record_at(name.label)) for name in snapshot.invalid)
        return [
            record.app
            for name, record in records
            if record and record.app.name == name and not record.removed
        ]


def reference_for(actor: Actor | None, app: App) -> str:
    """The `appSlug` by which the actor names the app."""
    return app.name.slug if actor is None or actor.employee == app.owner else str(app.name)


def spec_to_write(snapshot: Snapshot, app: App, wanted: AppSpec) -> AppSpec:
    """The spec to write so that the app becomes `wanted`. A preview's omits what it inherits."""
    file = snapshot.file(app.name)
    if not (app.spec.is_preview and file and isinstance(file.document, AppSpec)):
        return wanted

    try:
        return previews.revised(file.document, app.spec, wanted)
    except previews.NotForPreviews as error:
        raise Refusal("invalid_request", f"Nothing was changed: {error}.") from None


def current_file(snapshot: Snapshot, found: App) -> App:
    require_valid_file(snapshot, found.name)
    app = snapshot.apps.get(found.name)
    if app is None or (app.id, app.owner) != (found.id, found.owner):
        raise Refusal("conflict", f"{found.name.slug} was moved or removed just now. Look again, then retry.")
    return app


def require_valid_file(snapshot: Snapshot, name: AppName) -> None:
    if problems := snapshot.invalid.get(name):
        message = f"The app's file in the state repository has a fault that IT must mend first: {problems[0]}"
        raise Refusal("app_file_invalid", message, problems=[str(problem) for problem in problems])


def _with_slug(owned: list[App], slug: str) -> App | None:
    """A destroyed app gives way to one of its name that was transferred to its owner since."""
    named = (app for app in owned if app.name.slug == slug)
    return min(named, key=lambda app: (app.spec.state in ENDED, app.name.employee != app.owner), default=None)
