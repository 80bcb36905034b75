"""`/readyz`, and `/metrics`, which Caddy keeps off the public address."""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import get_args
from urllib.parse import urlsplit

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)
from quart import Blueprint, Response, request

from gateway.actions.syncing import Syncing
from gateway.core.errors import Refusal
from gateway.notices.outbox import count_waiting
from gateway.observability.traffic import Traffic
from reconciler.egress.proxy import LOOPBACK
from reconciler.ledger.deployments import DeploymentStatus
from reconciler.ledger.queries import count_deployments, last_sequence
from reconciler.planning.status import Status
from reconciler.volumes.limits import Standing

log = logging.getLogger(__name__)

PARTS = ("background", "caddy", "database", "disk", "network", "runtime", "state")
DATABASE_SECONDS = 2
PRIVATE_READINESS = "/metrics/readyz"
DISK_GAUGES: tuple[tuple[str, str, Callable[[Standing], int]], ...] = (
    ("trueup_app_disk_bytes", "What an app's data takes, as last measured.", lambda each: each.used.bytes),
    ("trueup_app_disk_limit_bytes", "What an app's data may take.", lambda each: each.allowed.bytes),
)


class Monitoring:
    def __init__(self, syncing: Syncing, public_url: str) -> None:
        self._syncing = syncing
        self._is_for_this_machine = urlsplit(public_url).hostname in LOOPBACK
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.traffic = Traffic(self._registry)

        self.blueprint = Blueprint("monitoring", __name__)
        self.blueprint.add_url_rule("/readyz", "readiness", self._readiness)
        self.blueprint.add_url_rule(PRIVATE_READINESS, "readiness", self._readiness)
        self.blueprint.add_url_rule("/metrics", "metrics", self._metrics)

    async def _readiness(self) -> tuple[dict[str, object], int]:
        """Serve /readyz. The public hears which parts are down. Only this machine hears why."""
        parts = await self._parts()
        is_ready = all(parts.values())
        checks = {part: "ok" if is_up else "down" for part, is_up in parts.items()}
        if is_ready:
            return {"status": "ok", "checks": checks}, 200

        is_private = request.path == PRIVATE_READINESS or (
            self._is_for_this_machine and request.remote_addr in LOOPBACK
        )
        reasons = {"faults": self._syncing.faults()} if is_private else {}
        return {"status": "down", "checks": checks, **reasons}, 503

    async def _parts(self) -> dict[str, bool]:
        parts = dict.fromkeys(PARTS, True) | dict.fromkeys(self._syncing.faults(), False)
        try:
            await asyncio.wait_for(last_sequence(), DATABASE_SECONDS)
        except Exception as error:
            log.error("The database does not answer: %r", error)
            parts["database"] = False
        return parts

    async def _metrics(self) -> Response:
        """Serve /metrics. Gauges are read at each scrape, so an unreadable one is absent, not stale."""
        gauges = CollectorRegistry()
        parts = await self._parts()
        up = Gauge("trueup_part_up", "Whether a part of the platform works.", ["part"], registry=gauges)
        for part, is_up in parts.items():
            up.labels(part).set(is_up)

        by_app = b""
        with suppress(Refusal):
            await self._syncing.inventory.catch_up()
            self._read_state(gauges)
            measured = self._syncing.reconciler.largest_apps(sys.maxsize)
            by_app = disk_use_text({app.name.label: standing for app, standing in measured})
        if parts["database"]:
            await _read_database(gauges)

        text = generate_latest(self._registry) + generate_latest(gauges) + by_app
        return Response(text, content_type=CONTENT_TYPE_LATEST)

    def _read_state(self, gauges: CollectorRegistry) -> None:
        statuses = self._syncing.inventory.statuses()
        apps = Gauge("trueup_apps", "Apps, by status.", ["status"], registry=gauges)
        for status in get_args(Status):
            apps.labels(status).set(statuses[status])

        overview = self._syncing.reconciler.overview()
        held = overview.held_removals
        for name, meaning, value in (
            ("state_problems", "Faults in the state's files.", len(self._syncing.state.snapshot.problems)),
            ("removals_held", "Removed apps that await a go-ahead.", len(held.labels) if held else 0),
            ("apps_retrying", "Apps that a fault of the platform holds up.", len(overview.app_faults)),
            ("full_pass_seconds", "How long the latest periodic look at apps took.", overview.pass_seconds),
        ):
            Gauge(f"trueup_{name}", meaning, registry=gauges).set(value)

        meaning = "Times that the firewall's rules were lost and put back."
        Counter("trueup_rule_losses", meaning, registry=gauges).inc(overview.rule_losses)


def disk_use_text(by_label: dict[str, Standing]) -> bytes:
    """Written directly, since the library takes far longer over thousands of series.

    A label is part of a host name, so it needs no escaping.
    """
    lines = []
    for name, meaning, read in DISK_GAUGES:
        lines += [f"# HELP {name} {meaning}\n", f"# TYPE {name} gauge\n"]
        lines += [f'{name}{{app="{label}"}} {read(standing)}\n' for label, standing in by_label.items()]
    return "".join(lines).encode()


async def _read_database(gauges: CollectorRegistry) -> None:
    Gauge("trueup_mail_waiting", "Mails not yet sent.", registry=gauges).set(await count_waiting())

    deployments = Gauge("trueup_deployments", "Deployments so far, by status.", ["status"], registry=gauges)
    for status in get_args(DeploymentStatus):
        deployments.labels(status).set(await count_deployments(status))
