"""Employees: who the caller is, and for admins everyone's quota and whether they are shut out."""

from dataclasses import dataclass
from datetime import UTC, datetime

from desired_state.snapshot import Snapshot
from gateway.actions.agent_tokens import TokenRevoked
from gateway.actions.ownership import Ownership
from gateway.actions.paging import Page, Paging, Search
from gateway.actions.settings import ActionSettings
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.permissions import require_admin
from gateway.core.state import Edit, State
from gateway.core.wire import Answer, refusing_invalid
from gateway.identity.accounts import file_of
from gateway.identity.employees import Employees

DEPLOY = "internal-app:deploy"
MANAGE_TOKEN = "internal-app:token:manage"
ADMIN = "internal-app:admin"


class EmployeeQuery(Paging):
    search: Search = ""
    """Words that must all occur in the slug, name or email."""
    disabled: bool | None = None


class EmployeeView(Answer):
    employee_slug: str
    email: str
    name: str | None
    disabled: bool
    app_count: int
    """Running and disabled apps. Destroyed ones do not count."""
    app_quota: int
    has_own_quota: bool


class Me(EmployeeView):
    permissions: list[str]


@dataclass(frozen=True, slots=True)
class People:
    settings: ActionSettings
    state: State
    ownership: Ownership
    employees: Employees

    def me(self, actor: Actor) -> Me:
        permissions = [DEPLOY, MANAGE_TOKEN, *([ADMIN] if actor.admin else [])]
        return Me(permissions=permissions, **dict(self._view(actor.employee)))

    def page(self, actor: Actor, query: EmployeeQuery) -> Page[EmployeeView]:
        require_admin(actor)
        words = query.search.casefold().split()
        slugs = sorted(
            slug
            for slug, each in self.state.snapshot.employees.items()
            if query.disabled in (None, each.disabled)
            and all(word in f"{slug} {each.email} {each.name or ''}".casefold() for word in words)
        )

        return Page[EmployeeView].of([self._view(slug) for slug in query.cut(slugs)], len(slugs), query)

    async def set_quota(self, actor: Actor, slug: str, quota: int | None) -> EmployeeView:
        """Set the quota, or with None the platform's. Apps beyond a lowered quota keep running."""
        require_admin(actor)

        def edit(snapshot: Snapshot) -> Edit:
            with refusing_invalid():
                employee = file_of(snapshot, slug).changed(app_quota=quota)
            subject = f"Set the quota of {slug} to {'the default' if quota is None else quota}"
            return Edit(subject, employees={slug: employee})

        await self.state.commit(actor, edit)
        return self._view(slug)

    async def disable(self, actor: Actor, slug: str) -> EmployeeView:
        require_admin(actor)
        if slug == actor.employee:
            raise Refusal("conflict", "You cannot shut yourself out. Ask another admin.")

        await self.employees.disable(actor, slug)
        return self._view(slug)

    async def enable(self, actor: Actor, slug: str) -> EmployeeView:
        require_admin(actor)
        await self.employees.enable(actor, slug)
        return self._view(slug)

    async def revoke_agents(self, actor: Actor, slug: str) -> TokenRevoked:
        require_admin(actor)
        await self.employees.revoke_agents(actor, slug)
        return TokenRevoked(revoked_at=datetime.now(UTC))

    def _view(self, slug: str) -> EmployeeView:
        snapshot = self.state.snapshot
        employee = file_of(snapshot, slug)
        return EmployeeView(
            employee_slug=slug,
            email=employee.email,
            name=employee.name,
            disabled=employee.disabled,
            app_count=self.ownership.quota_used_by(slug, snapshot),
            app_quota=self.settings.quota_of(employee),
            has_own_quota=employee.app_quota is not None,
        )
