"""Keeps the filter's policy in step with the state. It waits for no app's run, which may be slow."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from desired_state.egress import EgressRules
from desired_state.snapshot import Snapshot
from reconciler.egress.needs import app_policy, platform_policy
from reconciler.egress.policy import AppPolicy, PlatformPolicy
from reconciler.egress.policy_files import PolicyFiles
from reconciler.state.desired import Desired
from reconciler.system.faults import PlatformFault
from reconciler.system.rota import Rota
from reconciler.system.threads import in_thread

REPAIRED_AT_ONCE = 100
NOTHING = AppPolicy()


class GrantPublisher:
    def __init__(self, desired: Desired, files: PolicyFiles, for_database: AppPolicy) -> None:
        self._for_database = for_database
        self._desired = desired
        self._files = files
        self._lock = asyncio.Lock()
        self._snapshot: Snapshot | None = None
        self._rules: EgressRules | None = None
        self._grants: dict[str, AppPolicy] = {}
        """As last written, for the apps that have any."""
        self._to_check: Rota[str] = Rota()

    async def publish(self) -> None:
        """Put the state that was last read into force. It costs as much as has changed."""
        async with self._lock:
            snapshot, rules = self._desired.snapshot, self._desired.applied.platform.egress
            if snapshot is None or snapshot is self._snapshot:
                return

            if self._snapshot is None:
                published = self._files.apps()
                granted = {
                    app.name.label for app in snapshot.apps.values() if app.spec.egress or app.spec.database
                }
                changed = self._wanted(published | granted | {name.label for name in snapshot.invalid})
            else:
                wanted = self._wanted({name.label for name in snapshot.changed_since(self._snapshot)})
                changed = {
                    label: new for label, new in wanted.items() if new != self._grants.get(label, NOTHING)
                }

            if changed or rules != self._rules:
                await self._write(changed, rules)
            self._snapshot = snapshot

    async def repair(self) -> None:
        """Put right what was lost, damaged or left over, a few apps at a time."""
        await self.publish()
        async with self._lock:
            if self._rules is not None:
                written = set() if self._to_check.has_more else await asyncio.to_thread(self._files.apps)
                labels = set(self._to_check.take(REPAIRED_AT_ONCE, lambda: self._grants.keys() | written))

                # A commit that was read meanwhile is for `publish`, which sees all of it.
                if self._desired.snapshot is self._snapshot:
                    await self._write(self._wanted(labels), self._rules)

    def _wanted(self, labels: set[str]) -> dict[str, AppPolicy]:
        return {label: self._policy_of(label) for label in labels}

    def _policy_of(self, label: str) -> AppPolicy:
        app = self._desired.app(label)
        if app is None:
            return NOTHING

        more = self._for_database if app.spec.database else NOTHING
        return replace(more, grants=app_policy(app.spec.egress).grants + more.grants)

    async def _write(self, apps: Mapping[str, AppPolicy], rules: EgressRules) -> None:
        try:
            await in_thread(self._write_files, apps, platform_policy(rules))
        except OSError as error:
            raise PlatformFault(f"What apps may call could not be brought up to date: {error}") from error

        self._rules = rules
        for label, policy in apps.items():
            if policy != NOTHING:
                self._grants[label] = policy
            else:
                self._grants.pop(label, None)

    def _write_files(self, apps: Mapping[str, AppPolicy], platform: PlatformPolicy) -> None:
        # A commit may move a grant between platform.yaml and an app. No connection is cut half-way.
        if apps and self._rules is not None:
            self._files.write_platform(_either(platform_policy(self._rules), platform))
        for label, policy in apps.items():
            self._files.write_app(label, policy)
        self._files.write_platform(platform)


def _either(one: PlatformPolicy, other: PlatformPolicy) -> PlatformPolicy:
    return PlatformPolicy(
        grants=tuple(dict.fromkeys((*one.grants, *other.grants))),
        allow_list_only=one.allow_list_only and other.allow_list_only,
        record_only_until=max(filter(None, (one.record_only_until, other.record_only_until)), default=None),
    )
