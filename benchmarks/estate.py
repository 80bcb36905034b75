"""A platform with many apps. One in fifty is a running server and one in ten a sleeping one, half of each
Python. The rest are static sites."""

import json
import shutil
import time
from itertools import cycle
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.python.apps import FLASK
from benchmarks.samples import site
from benchmarks.timing import first_response
from desired_state.names import AppName
from tests.support.api import signed_in
from tests.support.platform import Platform, eventually
from tests.support.platform_apps import answers
from tests.support.services import free_port

APPS_PER_EMPLOYEE = 5
PATIENCE_SECONDS = 1800
TICKS_PER_SECOND = 100
OUR_PROCESSES = ("gateway", "door", "filter", "caddy")
TEMPLATES = {
    "static": site("static"),
    "node": answers("node"),
    "python": {"app.py": FLASK.replace("MARKER", "python"), "requirements.txt": "flask\n"},
}
"""By runtime, which is also what each one's page says."""


class Estate(Platform):
    """`notes` and `site` belong to an employee with an agent. The other apps are added by hand."""

    def __init__(self, size, samples):
        super().__init__(npm_registry=samples.registry, metrics_port=free_port())
        self._samples = samples
        names = [AppName(f"e{n // APPS_PER_EMPLOYEE}", f"app{n % APPS_PER_EMPLOYEE}") for n in range(size)]
        running, asleep = max(size // 50, 2), max(size // 10, 2)
        self.running = dict(zip(names[:running], cycle(("node", "python"))))
        self.asleep = dict(zip(names[running : running + asleep], cycle(("node", "python"))))
        self.sites = dict.fromkeys(names[running + asleep :], "static")

    def __enter__(self):
        super().__enter__()
        try:
            self.notes = self.deploy("notes", self._samples.notes("first"))
            self.site = self.deploy("site", site("static"))
            self._templates = {
                runtime: self.agent("tom").deploy(runtime + "-app", files)
                for runtime, files in TEMPLATES.items()
            }
            self.admin = signed_in(self, "root", admin=True)
            self.owner = signed_in(self, "ada")
        except BaseException:
            self.remove()
            raise
        return self

    def add_sites(self):
        """In one commit. Gives the seconds from its push until every one of them has answered."""
        tree = self._commit_of(self.sites)

        started = time.monotonic()
        tree.git("push", "origin", "HEAD:main")
        for name in self.sites:
            self.visit(name, "static")
        return time.monotonic() - started

    def add_servers(self):
        for apps, more in ((self.asleep, "sleepAfter: 1s\n"), (self.running, "")):
            self._commit_of(apps, more).git("push", "origin", "HEAD:main")
            self.settle()

        for name, runtime in self.running.items():
            self.visit(name, runtime)

    def visit(self, name, marker):
        headers = {"Host": f"{name.label}.apps.localhost:{self.port}"}
        return first_response("127.0.0.1", self.port, marker, headers=headers, patience=PATIENCE_SECONDS)

    def instance_of(self, name):
        return json.loads((self.home.records / f"{name.label}.json").read_bytes())["live"]["instance"]

    def settle(self):
        def is_settled():
            time.sleep(2)
            return self.is_in_sync()

        eventually(is_settled, PATIENCE_SECONDS)

    def is_in_sync(self):
        response = self.admin.send("GET", "/admin/sync")
        return response.is_success and response.json()["data"]["inSync"]

    def metric(self, name):
        text = self.http.get(f"http://127.0.0.1:{self.settings['metrics_port']}/metrics").text
        return next(
            each.samples[0].value for each in text_string_to_metric_families(text) if each.name == name
        )

    def megabytes(self, kind="VmRSS"):
        """Resident memory, by process."""
        statuses = {name: Path(f"/proc/{self.pids[name]}/status").read_text() for name in OUR_PROCESSES}
        return {
            name: int(text.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6 for name, text in statuses.items()
        }

    def cpu_seconds(self):
        """By process."""
        stats = {name: Path(f"/proc/{self.pids[name]}/stat").read_text().split() for name in OUR_PROCESSES}
        return {name: sum(map(int, fields[13:17])) / TICKS_PER_SECOND for name, fields in stats.items()}

    def _commit_of(self, apps, more=""):
        commits = {runtime: app.tree.head for runtime, app in self._templates.items()}
        files = {}
        for name, runtime in apps.items():
            repositories = self.home.repositories
            shutil.copytree(
                repositories / "tom" / f"{runtime}-app.git", repositories / name.employee / f"{name.slug}.git"
            )
            files[f"employees/{name.employee}.yaml"] = f"version: 1\nemail: {name.employee}@example.com\n"
            files[f"apps/{name.employee}/{name.slug}.yaml"] = (
                f"version: 1\nruntime: {runtime}\naccess: public\n{more}"
                f"source:\n  commit: {commits[runtime]}\n"
            )

        tree = self.clone_state()
        tree.commit(files)
        return tree
