"""The calls that people and agents make, by interface. Each is given an `Estate` and a new marker."""

import subprocess
from itertools import count

from benchmarks.samples import site
from benchmarks.timing import push, redeploy, set_env, time_until_visible, timed
from tests.support.platform import TRUEUP
from tests.support.platform_git import WorkTree
from tests.support.platform_previews import Preview

TOOLS = {
    "status": {},
    "logs": {},
    "logs, searched": {"search": "listening"},
    "logs, of failed requests": {"source": "requests"},
    "deployments": {},
    "env, listing": {"action": "list"},
    "jobs": {},
    "data, listing snapshots": {"action": "snapshots"},
}
OWNERS_ROUTES = (
    *("/me", "/me/apps", "/me/access-requests", "/me/proposals", "/me/agents", "/tokens/me"),
    *("/me/home?pageSize=10", "/me/home?pageSize=10&search=app", "/me/events?pageSize=10"),
    *(f"/apps/notes{tab}" for tab in ("", "/logs", "/runs", "/env", "/deployments", "/jobs", "/file")),
    *(f"/apps/notes{tab}" for tab in ("/visitors", "/code", "/packages", "/packages/export", "/calls")),
    *(f"/apps/notes{tab}" for tab in ("/access-requests", "/traffic", "/usage", "/data/snapshots")),
)
ADMINS_LISTS = (
    *(f"/admin/apps?pageSize=3{more}" for more in ("", "&search=site", "&status=HEALTHY")),
    *(f"/admin/{name}?pageSize=3" for name in ("report", "unused", "employees", "events", "calls")),
    *("/admin/packages?pageSize=3&name=flask", "/admin/proposals", "/admin/sync"),
)
"""A page of three is full at any size."""
OWNERS_PAGES = (
    *("", "/home?pageSize=10", "/connect", "/proposals", "/activity?pageSize=10"),
    *(f"/apps/notes{tab}" for tab in ("", "/logs", "/env", "/access", "/jobs", "/data", "/previews")),
    *(f"/apps/notes{tab}" for tab in ("/code", "/file", "/settings", "/calls", "/packages")),
)

_numbers = count()


def reads():
    def tool(name, arguments):
        return lambda on, _: timed(lambda: on.notes.call(name.partition(",")[0], **arguments))

    def get(who, prefix, path):
        return lambda on, _: timed(lambda: getattr(on, who).client.get(prefix + path).raise_for_status())

    api, console = "/api/v1/internal-apps", "/internal-apps"
    return {
        "MCP": {f"`{name}`": tool(name, arguments) for name, arguments in TOOLS.items()}
        | {
            "`list_apps`": lambda on, _: timed(lambda: on.agent().call("list_apps")),
            "`deploy_prepare`": lambda on, _: timed(on.site.prepare),
        },
        "REST": {f"`{path}`": get("owner", api, path) for path in OWNERS_ROUTES}
        | {f"`{path}`": get("admin", api, path) for path in ADMINS_LISTS},
        "Console": {f"`{path or '/'}`": get("owner", console, path) for path in OWNERS_PAGES}
        | {f"`{path}`": get("admin", console, path) for path in ADMINS_LISTS},
        "Visitors": {"a page": lambda on, _: timed(lambda: on.site.get("/").raise_for_status())},
    }


def changes():
    """Those that start nothing. The console makes its changes through REST."""

    def configure(settings):
        return lambda on, marker: timed(lambda: on.site.call("configure", **settings(marker)))

    def offer(on, _):
        seconds = timed(lambda: on.site.call("transfer", action="offer", to="e0@example.com"))
        on.site.call("transfer", action="withdraw")
        return seconds

    def request(who, method, path, body):
        return lambda on, marker: timed(lambda: getattr(on, who).call(method, path, body(marker)))

    return {
        "MCP": {
            "`configure` of a description": configure(lambda marker: {"description": marker}),
            "`configure` of access": configure(lambda marker: {"access": [f"{marker}@example.com"]}),
            "`configure` that needs an admin": configure(
                lambda marker: {"publicPaths": [f"/{marker}"], "reason": "A hook"}
            ),
            "`transfer`": offer,
            "`deploy_prepare` of a new app": lambda on, marker: timed(
                lambda: on.agent("nat").prepare(f"new-{next(_numbers)}")
            ),
        },
        "REST": {
            "a description": request("owner", "PATCH", "/apps/site", lambda marker: {"description": marker}),
            "a quota": request(
                "admin", "PUT", "/admin/employees/e0/quota", lambda _: {"appQuota": 10 + next(_numbers)}
            ),
            "a bulk change's plan": request(
                "admin",
                "POST",
                "/admin/bulk/plan",
                lambda marker: {"action": "disable", "apps": ["e0-app0", "e0-app1"], "reason": marker},
            ),
        },
    }


def deploys(samples):
    """Until a visitor sees the change, or else until the call has its answer."""

    def by_rest(on, marker):
        body = {"value": marker}
        return time_until_visible(
            lambda: on.owner.call("PUT", "/apps/notes/env/MARKER", body), on.notes, marker
        )

    def rollback(on, marker):
        for version in (marker, "mistake"):
            on.site.prepare()
            push(on.site, site(version), version)
        return time_until_visible(lambda: on.site.call("rollback"), on.site, marker)

    def preview(on, marker):
        on.site.prepare()
        preview = Preview(on.site, "draft")
        return timed(lambda: preview.push(site(marker)) and preview.settled())

    def rename_and_destroy(on, marker):
        app, name = on.agent("nat").deploy(f"old-{next(_numbers)}", site(marker)), f"now-{next(_numbers)}"
        return timed(
            lambda: app.call("rename", newSlug=name) and app.agent.call("destroy", appSlug=name, confirm=True)
        )

    return {
        "Git": {
            "a server's redeploy": lambda on, marker: redeploy(on.notes, samples.notes(marker), marker),
            "a site's redeploy": lambda on, marker: on.site.prepare() and push(on.site, site(marker), marker),
            "a preview": preview,
            "`git clone`": lambda on, _: timed(lambda: WorkTree.clone(on.site.remote, on.scratch_folder())),
        },
        "MCP": {
            "`env set`": lambda on, marker: set_env(on.notes, marker),
            "`rollback`": rollback,
            "`restart`": lambda on, _: timed(lambda: on.notes.call("restart") and on.notes.settled()),
            "`run`": lambda on, _: timed(lambda: on.notes.call("run", command="true")),
            "`data`, a snapshot": lambda on, _: timed(lambda: on.notes.call("data", action="snapshot")),
            "`rename` and `destroy`": rename_and_destroy,
        },
        "REST": {"a variable": by_rest},
    }


def commands():
    """Those that concern one person or app."""

    def command(*arguments):
        return lambda on, _: timed(lambda: run(on, *arguments))

    return {
        "CLI": {
            "`token`": command("token", "e0"),
            "`login-link`": command("login-link", "e0"),
            "`admin-token`": command("admin-token", "root"),
            "`calls`": command("calls"),
            "`connections`": command("connections"),
        }
    }


def run(estate, command, *arguments):
    """With Python's start, which the tests' own way of running a command saves."""
    line = [TRUEUP, command, "--home", estate.home.root, *arguments]
    subprocess.run(line, env=estate.environment, check=True, capture_output=True)
