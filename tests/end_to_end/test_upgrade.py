"""Today's code opens the home, the PostgreSQL database and the backup that the last release made.

Most tests run twice: on the upgraded platform, and on one restored from the backup. They share its apps, so
those that compare with what the release reported come before those that change anything.
"""

import subprocess
from dataclasses import dataclass
from datetime import datetime

import pytest

from reconciler.runtimes.docker.host_files import HostFiles
from reconciler.runtimes.docker.images import ASSEMBLED
from tests.support.api import Api
from tests.support.databases import postgres
from tests.support.inspection import docker, only_container, text_of
from tests.support.platform import TRUEUP, eventually, plain_environment
from tests.support.platform_agent import Agent, App
from tests.support.platform_apps import static_site
from tests.support.platform_git import WorkTree
from tests.support.registry import Registry
from tests.support.released import ReleasedPlatform
from tests.support.released_contents import FILES, GREETING, PAGE, SECRET, built_server, files_of, fill
from tests.support.services import need_docker, program

RUNNING = ("notes", "stalled", "every-field")
NOT_HELD = (*RUNNING, "site", "sleeping", "unpushed", "destroyed")
WORDED_AFRESH = ("accessPass", "whoCanOpen")

only_upgraded = pytest.mark.parametrize("platform", ["upgraded"], indirect=True)


@dataclass
class Before:
    """What the release said just before it stopped."""

    reports: dict
    processes: dict
    events: list
    state_commit: str
    access_pass: dict


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    program("caddy")
    need_docker()
    subprocess.run(
        [TRUEUP, "prepare"], env=plain_environment() | {"INTERNAL_APP_NODE_IMAGE": "host"}, check=True
    )
    with Registry([GREETING]) as registry:
        services = {"database_url": postgres().new_database(), "npm_registry": registry.url}
        # Each version assembles `host` when it first needs it, from whatever the machine has by then.
        services["node_image"] = f"{ASSEMBLED}:{HostFiles().fingerprint()}"
        with ReleasedPlatform(tmp_path_factory.mktemp("release"), **services) as running:
            yield running


@pytest.fixture(scope="module")
def contents(released):
    return fill(released)


@pytest.fixture(scope="module")
def before(released, contents):
    # The history is written a moment after a change, and this change was the last.
    eventually(lambda: contents.admin.items("/admin/events", eventType="app.destroyed"))
    return Before(
        reports={slug: report_on(contents.admin, contents.apps[slug]) for slug in NOT_HELD},
        processes={slug: process_of(contents.apps[slug]) for slug in RUNNING},
        events=contents.admin.lines("/admin/events/export"),
        state_commit=released.state_git("rev-parse", "main").strip(),
        access_pass=contents.apps["notes"].headers,
    )


@pytest.fixture(scope="module")
def backup(released, before):
    """Stops the release. Its containers run on."""
    assert released.stop() == 0
    # With no gateway to make a commit of it, the hold is left for today's code to find.
    released.cli("hold", "ada/held", "--reason", "It leaks salaries")
    return released.cli("backup", released.folder / "backup").stdout.strip()


@pytest.fixture(scope="module", params=["upgraded", "restored"])
def platform(request, released, backup):
    if request.param == "upgraded":
        released.upgrade()
        yield released
        released.stop()
        return

    copy = released.replacement(database_url=postgres().new_database())
    copy.cli("restore", backup, "--keep-credentials")
    with copy:
        yield copy


@pytest.fixture(scope="module")
def apps(platform, contents):
    """By slug, once all have settled, and reached with the token that the release issued."""
    agent = Agent(platform, "ada", contents.agent_token)
    apps = {slug: App(agent, slug) for slug in contents.apps}
    for slug in (*RUNNING, "site"):
        eventually(lambda slug=slug: text_of(apps[slug]))
        apps[slug].settled()
    return apps


def report_on(admin, app):
    status = admin.get(f"/apps/{app.label}")
    # The release did not warn of an address that no employee has.
    status["problems"] = [each for each in status.problems if "cy@example.com" not in each]
    return {
        "status": {name: value for name, value in status.items() if name not in WORDED_AFRESH},
        "deployments": admin.get(f"/apps/{app.label}/deployments"),
        "jobs": None if status.status == "DESTROYED" else admin.get(f"/apps/{app.label}/jobs"),
    }


def process_of(app):
    started = "{{.Id}} {{.State.Pid}} {{.State.StartedAt}}"
    return {"container": docker("inspect", "--format", started, only_container(app)), **app.get().json()}


def without_new_fields(now, then):
    """`now` with only the fields that `then` has, since a later release may add to an answer."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_new_fields(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def cloned(app):
    app.prepare()
    app.tree = WorkTree.clone(app.remote, app.platform.scratch_folder())
    return app


def once_healthy(app):
    """What the app answers once its latest change is live."""
    status = app.settled()
    assert status.status == "HEALTHY", status
    return app.get().json()


@pytest.mark.parametrize("slug", NOT_HELD)
def test_an_app_has_the_same_status_deployments_and_job_runs(platform, apps, contents, before, slug):
    then = before.reports[slug]
    now = without_new_fields(report_on(contents.admin, apps[slug]), then)

    if slug == "destroyed" and not isinstance(platform, ReleasedPlatform):
        # A restored platform counts the retention from when it first sees the app, if that is much later.
        until = [datetime.fromisoformat(each["status"]["retentionUntil"]) for each in (then, now)]
        assert until == sorted(until)
        now["status"]["retentionUntil"] = then["status"]["retentionUntil"]
    assert now == then


def test_every_event_and_commit_is_kept_and_only_the_hold_and_restore_add_any(
    platform, apps, contents, before
):
    eventually(lambda: contents.admin.items("/admin/events", eventType="app.force_disabled"))
    events = contents.admin.lines("/admin/events/export")
    kept, added = events[: len(before.events)], events[len(before.events) :]

    assert without_new_fields(kept, before.events) == before.events
    restore = [] if isinstance(platform, ReleasedPlatform) else [(None, "platform.restored")]
    assert [(each.app_slug, each.event_type) for each in added] == [*restore, ("held", "app.force_disabled")]
    assert platform.state_git("merge-base", "main", before.state_commit).strip() == before.state_commit
    subjects = platform.state_git("log", "--format=%s", f"{before.state_commit}..main").splitlines()
    assert len([each for each in subjects if each != "Update the schemas for editors"]) == 1


@only_upgraded
@pytest.mark.parametrize("slug", RUNNING)
def test_no_app_restarts_even_at_its_next_change_of_access(platform, apps, before, slug):
    app, then = apps[slug], before.processes[slug]
    assert process_of(app) == then
    assert f"listening as {then['process']}" in app.call("logs").logs

    # The call returns once the reconciler has been over the app, so it has had its chance to restart it.
    history = app.call("deployments").deployments
    assert app.call("configure", access=["bo@example.com", "di@example.com"]).deployment_id is None
    app.settled()
    assert (process_of(app), app.call("deployments").deployments) == (then, history)


def test_code_dependencies_data_and_secrets_are_whole(apps):
    notes = apps["notes"].get().json()
    assert (notes["version"], notes["greeting"]) == ("two", "hello from npm")
    assert files_of(apps["notes"]) == FILES
    assert text_of(apps["site"]) == "the site"
    assert apps["stalled"].get().json()["version"] == "one"

    for slug in ("notes", "every-field"):
        assert apps[slug].get().json()["env"]["API_KEY"] == SECRET
    for slug in ("notes", "every-field", "unpushed"):
        assert apps[slug].call("env", action="get", key="API_KEY").value == SECRET


@only_upgraded
def test_the_packages_of_the_releases_builds_are_listed(platform, apps, contents):
    notes, site = (contents.admin.get(f"/apps/ada-{slug}/packages") for slug in ("notes", "site"))

    assert [(each.name, each.version) for each in notes["items"]] == [(GREETING.name, GREETING.version)]
    assert (notes.incomplete, site.incomplete, site.total) == ([], [], 0)


def test_tokens_work_and_a_revoked_one_stays_revoked(platform, contents):
    for token in (contents.agent_token, contents.signed_in_token):
        listed = Agent(platform, "ada", token).call("list_apps", includeDestroyed=True).apps
        assert {app.app_slug for app in listed} == set(contents.apps)

    script = Api(platform.client(headers={"Authorization": f"Bearer {contents.admin_token}"}))
    assert script.get("/admin/employees") == contents.admin.get("/admin/employees")

    refused = Agent(platform, "bo", contents.revoked_token).post("tools/list")
    assert (refused.status_code, "revoked_token" in refused.text) == (401, True)


def test_sessions_cookies_and_passes_open_what_they_did_and_no_more(platform, apps, contents, before):
    assert contents.colleague.get("/me").email == "bo@example.com"
    assert contents.colleague.refusal("GET", "/admin/apps").code == "forbidden"

    # Without the app's own cookie, this would be a redirect to sign in.
    browser = contents.colleague.client
    assert browser.get(f"http://{apps['notes'].host}", headers=PAGE).status_code == 200
    assert platform.http.get("/", headers=before.access_pass).status_code == 200

    not_listed = browser.get(f"http://{apps['sleeping'].host}", headers=PAGE, follow_redirects=True)
    assert not_listed.status_code == 403
    assert apps["notes"].get_as_stranger().status_code == 401
    assert apps["every-field"].get_as_stranger("/hooks/paid").status_code == 200


def test_a_job_runs_on_what_its_last_run_wrote(apps):
    run = apps["notes"].call("jobs", action="run", name="count")
    assert (run.status, run.output.strip()) == ("SUCCEEDED", f"run 2 with {len(SECRET)} characters")


def test_a_sleeping_app_sleeps_on_until_it_is_visited(apps):
    app = apps["sleeping"]
    assert (app.status().asleep, app.processes()) == (True, [])
    assert (files_of(app), app.get().json()["env"]["API_KEY"]) == (FILES, SECRET)


@pytest.mark.parametrize(
    ("slug", "status", "action"), [("held", "DISABLED", "enable"), ("destroyed", "DESTROYED", "restore")]
)
def test_a_stopped_app_stays_off_until_it_is_brought_back(platform, apps, contents, slug, status, action):
    app = apps[slug]
    eventually(lambda: f"state: {status.lower()}" in platform.state_file(app.state_path))
    eventually(lambda: not app.containers())
    assert contents.admin.get(f"/apps/{app.label}").status == status
    assert contents.colleague.client.get(f"http://{app.host}", headers=PAGE, follow_redirects=True).is_error

    contents.admin.post(f"/admin/apps/{app.label}/{action}")
    eventually(lambda: contents.admin.get(f"/apps/{app.label}").status == "HEALTHY")
    assert (once_healthy(app)["env"]["API_KEY"], files_of(app)) == (SECRET, FILES)


def test_a_pending_proposal_can_be_approved(apps, contents):
    assert apps["site"].get_as_stranger().status_code == 401

    path = f"/proposals/{contents.proposal_id}"
    contents.admin.post(f"/admin{path}/approve", {"revision": contents.admin.get(path).revision})
    eventually(lambda: apps["site"].get_as_stranger().text == "the site")


@only_upgraded
def test_a_killed_app_comes_back_on_the_build_that_it_had(platform, apps, before):
    app = apps["notes"]
    killed = only_container(app)
    docker("kill", killed)

    eventually(lambda: set(app.containers()) - {killed} and text_of(app))
    repaired, then = once_healthy(app), before.processes["notes"]
    assert repaired["process"] != then["process"]
    assert (repaired["build"], files_of(app)) == (then["build"], FILES)


@only_upgraded
def test_a_new_variable_and_a_rollback_use_the_builds_of_the_release(platform, apps, contents, before):
    app = apps["notes"]
    app.set_env("ADDED", "after the upgrade")
    changed = once_healthy(app)
    assert (changed["env"]["ADDED"], changed["env"]["API_KEY"]) == ("after the upgrade", SECRET)
    assert changed["build"] == before.processes["notes"]["build"]

    app.call("rollback")
    rolled_back = once_healthy(app)
    assert (rolled_back["version"], rolled_back["build"]) == ("one", contents.first_version["build"])
    assert files_of(app) == FILES


def test_a_push_goes_on_from_the_history_of_the_app(apps, contents):
    site, notes = cloned(apps["site"]), cloned(apps["notes"])
    for app in (site, notes):
        assert app.tree.head == contents.apps[app.slug].tree.head

    site.push(static_site("the new site"))
    assert (site.settled().status, text_of(site)) == ("HEALTHY", "the new site")

    notes.push(built_server("three"))
    assert (once_healthy(notes)["version"], files_of(notes)) == ("three", FILES)
    assert text_of(notes, "/?file=data/shipped.txt") == "three"


@only_upgraded
def test_one_apps_data_comes_back_from_the_releases_backup(platform, apps, contents, backup):
    app = apps["sleeping"]
    folder = platform.home.data / contents.apps["sleeping"].id
    (folder / "data/later").write_text("not in the backup")

    platform.cli("restore", backup, "--app", "ada/sleeping")

    eventually(lambda: text_of(app))
    assert files_of(app) == FILES
    assert not any((folder / name).exists() for name in ("data/later", "seeds.json"))


@pytest.mark.parametrize("platform", ["restored"], indirect=True)
def test_an_unplanned_restore_ends_every_credential(platform, released, backup, contents, before):
    platform.stop()
    copy = released.replacement(database_url=postgres().new_database())
    assert "must sign in again" in copy.cli("restore", backup).stdout

    with copy:
        for token in (contents.agent_token, contents.signed_in_token):
            assert Agent(copy, "ada", token).post("tools/list").status_code == 401
        script = Api(copy.client(headers={"Authorization": f"Bearer {contents.admin_token}"}))
        assert script.refusal("GET", "/admin/employees").code == "unauthorized"
        assert contents.colleague.refusal("GET", "/me").code == "unauthorized"

        notes = App(copy.agent(), "notes")
        eventually(lambda: text_of(notes))
        assert copy.http.get("/", headers=before.access_pass).status_code == 401
        assert contents.colleague.client.get(f"http://{notes.host}", headers=PAGE).is_redirect
