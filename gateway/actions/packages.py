"""Which apps have which packages. `trueup packages` reads the same files, without the gateway."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gateway.actions.exports import Download
from gateway.actions.ownership import Ownership
from gateway.actions.paging import Page, Paging
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.permissions import require_admin, require_undestroyed
from gateway.core.wire import Answer, Request
from reconciler.builds.installed import PACKAGE_NAME, EcosystemName
from reconciler.packages.advisories import Severity
from reconciler.packages.cyclonedx import bill_of_materials
from reconciler.packages.ecosystems import ECOSYSTEMS
from reconciler.packages.index import Listed, PackageIndex, Use, UseFilter
from reconciler.packages.lister import Reason, gaps, live_release
from reconciler.service import Reconciler

CATCH_UP_SECONDS = 10
MOST_GAPS_NAMED = 200
CYCLONEDX = "application/vnd.cyclonedx+json"
CHECK_IS_OFF = "Packages are not checked for vulnerabilities until IT sets INTERNAL_APP_OSV_URL."


def _in_any_case(given: object) -> object:
    return next((name for name in ECOSYSTEMS if name.lower() == str(given).lower()), given)


class PackageSelection(Request):
    name: str = Field(default="", max_length=214)
    """A package's whole name, such as `lodash`, `@babel/core` or `Flask`."""
    below: str = Field(default="", max_length=128)
    """Only its versions before this one."""
    ecosystem: Annotated[EcosystemName | None, BeforeValidator(_in_any_case)] = None
    vulnerable: bool = False
    """Only those with known vulnerabilities, the worst first."""

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if self.name and not PACKAGE_NAME.fullmatch(self.name):
            raise ValueError("give one package's whole name, such as lodash, with no version or wildcard")
        if self.below and not self.name:
            raise ValueError("below needs the name of a package")
        meant = [ECOSYSTEMS[self.ecosystem]] if self.ecosystem else ECOSYSTEMS.values()
        if self.below and all(each.order(self.below) is None for each in meant):
            raise ValueError("below must be a version, such as 4.17.21")
        return self


class PackageQuery(Paging, PackageSelection):
    pass


class KnownVulnerability(Answer):
    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: Severity
    fixed_in: str | None


class PackageUse(Answer):
    app: str
    app_id: str
    owner: str
    ecosystem: EcosystemName
    name: str
    version: str
    build_only: bool
    """The app's pages were made from or with it, and no server loads it."""
    vulnerabilities: list[KnownVulnerability] | None
    """Null if it has not been checked in the last two days, or the check is off."""
    upgrade_to: str | None
    """The first version without those of them that have a fix."""


class IncompleteApp(Answer):
    app: str
    app_id: str
    reason: Reason
    """Not read yet; some packages are malformed or past a limit; or built before packages were recorded."""


class VulnerabilityCheck(Answer):
    enabled: bool
    unchecked: int | None
    """How many versions have no verdict from the last two days."""
    fault: str | None
    """Why OSV's latest answer is missing. Only a running gateway knows."""


class PackagePage(Page[PackageUse]):
    model_config = Answer.model_config

    incomplete: list[IncompleteApp]
    """Up to 200 apps that may have more packages than are listed."""
    incomplete_total: int
    check: VulnerabilityCheck


@dataclass(frozen=True, slots=True)
class PackageReport:
    """About one app or all. Every method blocks."""

    index: PackageIndex
    live: Sequence[Listed]
    """A page needs only those that may have gaps."""
    label: str | None
    is_checked: bool
    fault: str | None = None

    def page(self, wanted: PackageSelection, paging: Paging | None = None) -> PackagePage:
        if wanted.vulnerable and not self.is_checked:
            raise Refusal("conflict", CHECK_IS_OFF)

        # Both come before the rows, so that an answer may understate what it covers but never overstates it.
        missing = self._gaps()
        unchecked = self.index.count_unchecked(self.label) if self.is_checked else None
        chosen = UseFilter(
            label=self.label, **{name: getattr(wanted, name) for name in PackageSelection.model_fields}
        )
        offset, limit = (paging.offset, paging.page_size) if paging else (0, -1)
        uses, total = self.index.uses(chosen, offset=offset, limit=limit)

        return PackagePage(
            items=[self._row(use) for use in uses],
            total=total,
            page=paging.page if paging else 1,
            page_size=paging.page_size if paging else total,
            incomplete=[
                IncompleteApp(app=app.app, app_id=app.id, reason=missing[app])
                for app in sorted(missing)[:MOST_GAPS_NAMED]
            ],
            incomplete_total=len(missing),
            check=VulnerabilityCheck(enabled=self.is_checked, unchecked=unchecked, fault=self.fault),
        )

    def cyclonedx(self) -> bytes:
        incomplete = [app.label for app in self._gaps()]
        uses, _ = self.index.uses(UseFilter(label=self.label))
        bill = bill_of_materials(sorted(self.live), uses, incomplete, is_checked=self.is_checked)
        return json.dumps(bill).encode()

    def _gaps(self) -> dict[Listed, Reason]:
        return gaps(self.live, self.index.apps([app.label for app in self.live]))

    def _row(self, use: Use) -> PackageUse:
        verdict = use.verdict if self.is_checked else None
        return PackageUse(
            app=use.app.app,
            app_id=use.app.id,
            owner=use.app.owner,
            **use.package._asdict(),
            build_only=use.build_only,
            vulnerabilities=verdict
            and [KnownVulnerability(**dict(each)) for each in verdict.vulnerabilities],
            upgrade_to=verdict and verdict.upgrade_to,
        )


@dataclass(frozen=True, slots=True)
class PackageReports:
    """Without a `reference` to an app, they are about all apps, and for admins."""

    ownership: Ownership
    reconciler: Reconciler

    async def page(self, actor: Actor, query: PackageQuery, reference: str | None = None) -> PackagePage:
        report = await self._report(actor, reference)
        return await asyncio.to_thread(report.page, query, query)

    async def export(self, actor: Actor, reference: str | None = None) -> Download:
        report = await self._report(actor, reference)
        if reference is None:
            report = replace(report, live=[*filter(None, map(live_release, self.reconciler.records()))])
        content = await asyncio.to_thread(report.cyclonedx)

        async def chunks() -> AsyncIterator[bytes]:
            yield content

        return Download(f"{report.label or 'apps'}.cdx.json", CYCLONEDX, chunks())

    async def _report(self, actor: Actor, reference: str | None) -> PackageReport:
        packages, label = self.reconciler.packages, None
        if reference is None:
            require_admin(actor)
            live = await packages.lister.doubtful(CATCH_UP_SECONDS)
        else:
            app = require_undestroyed(self.ownership.find(actor, reference))
            label = app.name.label
            await packages.lister.refresh(label)
            live = [*filter(None, [live_release(self.reconciler.record(app))])]
        return PackageReport(packages.index, live, label, packages.checker.is_on, packages.checker.fault)
