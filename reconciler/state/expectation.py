"""A commit on its way to the forge. Its deploys begin meanwhile, but go live only once it is there."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from desired_state.platform import ResolvedApp
from desired_state.snapshot import Snapshot

DEPLOY_FIELDS = ("source", "runtime", "env", "restarted_at")
"""The fields that may act ahead of their commit. None of them says who may do or reach anything."""


@dataclass(slots=True)
class Expectation:
    commit: str | None = None
    apps: Mapping[str, ResolvedApp] = field(default_factory=dict)
    """By label, as they will be."""
    _ended: asyncio.Event = field(default_factory=asyncio.Event)
    _is_met: bool = False

    @classmethod
    def of(cls, before: Snapshot, draft: Snapshot) -> Self:
        """With the running apps that the draft only deploys anew."""
        apps = {}
        for name in draft.changed_since(before) if draft.platform == before.platform else ():
            old, new = before.apps.get(name), draft.apps.get(name)
            if old and new and new.spec.state == "running":
                unchanged = {each: getattr(old.spec, each) for each in DEPLOY_FIELDS}
                if new.spec.model_copy(update=unchanged) == old.spec:
                    apps[name.label] = draft.platform.complete(new)
        return cls(draft.commit, apps)

    def end(self, head: str | None) -> None:
        self._is_met = head == self.commit
        self._ended.set()

    async def confirms(self, label: str) -> bool:
        """Wait to learn whether the app's spec, as it was read under this expectation, is committed."""
        if label not in self.apps:
            return True

        await self._ended.wait()
        return self._is_met
