"""With Gitea: a merge's webhook to live, against a bare `docker run`; and fifty actions at once."""

import asyncio
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import httpx

from benchmarks.conventional import base_image_of, servers
from benchmarks.report import Row, at_most, figure, holds, ratio
from benchmarks.timing import first_response, redeploy
from gateway.core.database import open_database
from gateway.forges.choice import open_state
from gateway.identity.service import Identity
from gateway.settings import Settings
from tests.support.gitea import Gitea, GiteaPlatform
from tests.support.platform_agent import Agent

RUNS = 7
REST_SECONDS = 2
EMPLOYEES = 50


def measure(samples):
    merges, pushes, floors = [], [], []
    with Gitea() as gitea:
        platform = GiteaPlatform(gitea, npm_registry=samples.registry)
        with noting_deliveries(platform) as deliveries, platform:
            notes = platform.deploy("notes", samples.notes("first"))
            image = base_image_of(notes)

            with servers(platform, image, samples.registry) as (node, _):
                node.baseline(samples.notes("first"), "first")
                for number in range(RUNS):
                    marker = f"pushed-{number}"
                    merges.append(merge(notes, f"merged-{number}", deliveries))
                    time.sleep(REST_SECONDS)
                    pushes.append(redeploy(notes, samples.notes(marker), marker))
                    time.sleep(REST_SECONDS)
                    floors.append(node.floor(samples.notes(marker)))

            beyond = 1000 * (median(merges) - median(floors))
            yield at_most(
                "A merge's webhook to live, less the floor", beyond, 1000, "ms", ratio(merges, floors)[1]
            )
            times, basis = ratio(pushes, floors)
            yield at_most("Code-only redeploy through Gitea / floor", times, 1, basis=basis)
            yield act_at_once(platform)

            add_apps(platform)
            times, basis = ratio([merge(notes, f"crowded-{n}", deliveries) for n in range(RUNS)], merges)
            yield Row(
                "A merge's webhook to live: with 1,000 more apps / before", figure(times, "x"), basis=basis
            )


def merge(app, marker, deliveries):
    def marked(text):
        return re.sub(r"(?m)^env: .*\n", "", text) + f"env: {{MARKER: {marker}}}\n"

    proposal = app.platform.propose({app.state_path: marked})
    proposal.plan_status()
    time.sleep(REST_SECONDS)

    with ThreadPoolExecutor(1) as visitor:
        seen = visitor.submit(first_response, "127.0.0.1", app.platform.port, marker, headers=app.headers)
        commit = proposal.merge()
        live = seen.result()
    assert proposal.rollout_ending()[0] == "success"
    return live - deliveries[commit]


def add_apps(platform):
    """They have no code yet, which spares Gitea a thousand repositories."""
    files = {f"apps/e{n // 5}/app{n % 5}.yaml": "version: 1\nruntime: static\n" for n in range(1000)}
    files |= {f"employees/e{n}.yaml": f"version: 1\nemail: e{n}@example.com\n" for n in range(200)}
    proposal = platform.propose(files)
    proposal.plan_status()
    proposal.merge()
    assert proposal.rollout_ending()[0] == "success"


def act_at_once(platform):
    agents = asyncio.run(enrol(platform))
    with ThreadPoolExecutor(EMPLOYEES) as pool:
        apps = list(pool.map(lambda agent: agent.prepare("site"), agents))
        prepared, before = time.monotonic(), platform.gitea.admin.head(platform.state)
        list(pool.map(lambda app: app.set_env("MOOD", "good"), apps))
        ended = time.monotonic()

    authors = (
        platform.gitea.admin.clone(platform.state).git("log", "--format=%ae", f"{before}..").stdout.split()
    )
    claim = f"{EMPLOYEES} employees' `env set` at once make {EMPLOYEES} commits"
    return holds(claim, len(authors) == len(set(authors)) == EMPLOYEES, f"in {ended - prepared:.1f} s")


async def enrol(platform):
    settings = Settings(home_dir=platform.home.root, **platform.gitea.settings())
    async with open_database(settings), open_state(settings) as state:
        identity = Identity(settings, state)
        slugs = [f"employee{number}" for number in range(EMPLOYEES)]
        actors = await asyncio.gather(*map(identity.employees.enrol, slugs))
        await asyncio.sleep(REST_SECONDS)
        return [
            Agent(platform, each.employee, (await identity.tokens.issue(each)).plaintext) for each in actors
        ]


@contextmanager
def noting_deliveries(platform):
    """Stands between Gitea and the gateway, and notes when each commit was first told of."""
    deliveries = {}

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            deliveries.setdefault(json.loads(body).get("after"), time.monotonic())
            signature = {"X-Gitea-Signature": self.headers["X-Gitea-Signature"]}
            with suppress(httpx.TransportError):
                self.send_response(platform.http.post(self.path, content=body, headers=signature).status_code)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        platform.settings["webhook_base_url"] = f"http://127.0.0.1:{relay.server_port}"
        try:
            yield deliveries
        finally:
            relay.shutdown()
