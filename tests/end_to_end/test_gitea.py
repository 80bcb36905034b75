"""A platform that begins embedded, moves into Gitea, and lives there."""

import base64
import subprocess
from contextlib import aclosing

import pytest

from gateway.doctor import services
from gateway.forges.choice import create_gitea
from gateway.forges.gitea.hooks import WEBHOOK_PATH, Hooks
from gateway.forges.gitea.ref_sync import PENDING_FILE
from gateway.settings import Settings
from tests.support.api import opened
from tests.support.gitea import SERVICE_ACCOUNT, Gitea, GiteaPlatform
from tests.support.inspection import comes_to_answer, docker
from tests.support.platform import eventually
from tests.support.platform_apps import answers, static_site
from tests.support.platform_git import git
from tests.support.platform_load import visitors
from tests.support.platform_previews import Preview
from tests.support.services import free_port

PLATFORM_MAY_PUSH = {
    "enable_push": True,
    "enable_push_whitelist": True,
    "push_whitelist_usernames": [SERVICE_ACCOUNT],
}


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as running:
        yield running


@pytest.fixture(scope="module")
def platform(gitea):
    with GiteaPlatform(gitea, gitea_url=None) as running:
        app = running.veteran = running.deploy("veteran", static_site("one"))
        app.first = app.tree.head
        app.commit(static_site("two"))
        app.tree.git("checkout", "--orphan", "afresh")
        app.tree.git("commit", "--message", "Start afresh")
        app.tree.git("push", "--force", app.remote, "HEAD:main")
        app.settled()
        app.call("rollback")
        app.settled()
        running.unheard = running.agent().prepare("unheard")

        running.settings["gitea_url"] = gitea.url
        running.refused_while_running = running.init(check=False)
        running.stop()
        running.init()
        push_to_gitea(running.unheard, static_site("while the gateway was down"))
        running.start()
        yield running


@pytest.fixture(scope="module")
def app(platform):
    return platform.deploy("notes", answers("one"))


def push_event(repository, after="1" * 40, ref="refs/heads/main"):
    elsewhere = "http://127.0.0.1:1/elsewhere.git"
    return {"ref": ref, "after": after, "repository": {"full_name": repository, "clone_url": elsewhere}}


def push_to_gitea(app, files):
    platform = app.platform
    commit = app.commit(files)
    platform.gitea.admin.push(app.tree, platform.repository(app))
    return commit


def goes_live(app, commit):
    eventually(lambda: app.status(waitSeconds=1).live_commit == commit)


def mirrors_gitea(platform):
    return platform.gitea.admin.head("apps/state") == platform.state_git("rev-parse", "main").strip()


def test_a_push_whose_webhook_was_lost_is_deployed(platform):
    goes_live(platform.unheard, platform.unheard.tree.head)


def test_init_moves_an_embedded_platform_and_can_be_run_again(platform, gitea):
    def arrangement():
        paths = [
            "/orgs/apps/hooks",
            "/orgs/apps/teams",
            "/repos/apps/state/hooks",
            "/repos/apps/ada-veteran/hooks",
        ]
        return [[each["id"] for each in gitea.admin.api("GET", path)] for path in paths]

    before = arrangement()
    gitea.admin.api("PATCH", "/repos/apps/state/branch_protections/main", status_check_contexts=["lint"])
    platform.init()

    assert "Stop the gateway" in platform.refused_while_running.stderr
    assert arrangement() == before
    assert [len(each) for each in before] == [1, 2, 1, 1]
    rule = gitea.admin.api("GET", "/repos/apps/state/branch_protections/main")
    assert (rule["push_whitelist_usernames"], rule["status_check_contexts"]) == (
        ["trueup"],
        ["lint", "trueup/plan"],
    )
    assert mirrors_gitea(platform)
    assert gitea.admin.head("apps/ada-veteran") == platform.veteran.tree.head
    assert platform.veteran.get().text == "one"


def test_a_push_through_the_gateway_is_in_gitea_and_deploys_once_as_its_pusher(platform, gitea, app):
    repository = gitea.admin.api("GET", "/repos/apps/ada-notes")
    author = platform.state_git("log", "-1", "--format=%(trailers:key=Trueup-Actor,valueonly)", "main")

    assert repository["private"]
    assert gitea.admin.head("apps/ada-notes") == app.tree.head
    assert mirrors_gitea(platform)
    assert (author.strip(), len(app.call("deployments").deployments)) == ("ada", 1)


def test_prepare_mends_a_stale_hook_and_leaves_other_hooks(platform, gitea, app):
    hooks = "/repos/apps/ada-notes/hooks"
    (ours,) = gitea.admin.api("GET", hooks)
    gitea.admin.api("PATCH", f"{hooks}/{ours['id']}", config={"url": f"http://127.0.0.1:1{WEBHOOK_PATH}"})
    for url in (platform.url + WEBHOOK_PATH, "http://127.0.0.1:1/chat"):
        config = {"url": url, "content_type": "json", "secret": "an old one"}
        gitea.admin.api("POST", hooks, type="gitea", active=True, config=config)

    app.prepare()

    mended = [hook["config"]["url"] for hook in gitea.admin.api("GET", hooks)]
    assert sorted(mended) == sorted([ours["config"]["url"], "http://127.0.0.1:1/chat"])


def test_a_push_straight_to_gitea_deploys_once_and_no_replay_undoes_a_rollback(platform, app):
    first = app.tree.head
    second = push_to_gitea(app, answers("two"))
    goes_live(app, second)

    # An answer that takes over two seconds comes without the id.
    late = eventually(lambda: opened(platform.deliver(push_event("apps/ada-notes", first))).deployment_id)
    deployments = app.call("deployments").deployments
    assert (len(deployments), late, app.get().text) == (2, deployments[0].id, "two")

    app.call("rollback")
    platform.deliver(push_event("apps/ada-notes", second))
    assert app.settled().live_commit == first


def test_a_preview_follows_its_branch_through_the_gateway_and_in_gitea(platform, gitea):
    app = platform.deploy("site", static_site("live"))
    remote = gitea.admin.remote(platform.repository(app))

    def previews():
        return {each.name: each.commit_sha for each in app.status().previews}

    ours = Preview(app, "ours")
    ours.push(static_site("new"))
    assert (ours.settled().status, ours.get().text) == ("HEALTHY", "new")
    assert "refs/heads/preview/ours" in app.tree.git("ls-remote", remote).stdout
    assert [each.author for each in ours.call("deployments").deployments] == ["ada@trueup.invalid"]

    commit = app.commit(static_site("newer"))
    app.tree.git("push", remote, "HEAD:preview/theirs")
    eventually(lambda: previews().get("theirs") == commit)
    app.tree.git("push", remote, ":preview/theirs")
    eventually(lambda: "theirs" not in previews())

    ours.call("destroy", confirm=True)
    assert "preview/" not in app.tree.git("ls-remote", remote).stdout
    assert (previews(), app.get().text) == ({}, "live")


def test_a_repository_follows_its_app_to_a_new_name(platform, gitea):
    old = platform.deploy("draft", static_site("one"))
    old.call("rename", newSlug="final")
    new = platform.agent().prepare("final")
    new.tree = old.tree
    goes_live(new, push_to_gitea(new, static_site("two")))

    new.call("destroy", confirm=True)
    eventually(lambda: gitea.admin.api("GET", "/repos/apps/ada-final")["archived"])
    for slug in ("draft", "final"):
        assert platform.deploy(slug, static_site("fresh"), fresh=True).get().text == "fresh"

    assert gitea.admin.head("apps/ada-final-old") == new.tree.head
    assert gitea.admin.api("GET", "/repos/apps/ada-final-old")["archived"]


def test_the_webhook_takes_only_what_is_signed_and_ours(platform, app):
    event = push_event("apps/ada-notes")

    assert opened(platform.deliver(event, secret="another")).code == "invalid_signature"
    assert opened(platform.http.post(WEBHOOK_PATH, json=event)).code == "invalid_signature"
    assert opened(platform.deliver(b"{not json")).code == "invalid_request"
    assert opened(platform.deliver(push_event("apps-too/ada-notes"))).code == "forbidden"
    assert opened(platform.deliver(push_event("apps/ada-notes", ref="refs/heads/next"))).status == "IGNORED"
    assert opened(platform.deliver(push_event("apps/no-such-app"))).status == "IGNORED"


async def test_the_doctor_notices_a_webhook_that_is_installed_and_does_not_arrive(
    platform, gitea, monkeypatch
):
    hooks, nowhere = f"/repos/{platform.state}/hooks", f"http://127.0.0.1:{free_port()}"
    settings = Settings(home_dir=platform.home.root, webhook_base_url=nowhere, **gitea.settings("apps"))
    async with aclosing(create_gitea(settings)) as client:
        config = {"url": Hooks(client).url, "content_type": "json"}
    hook = gitea.admin.api("POST", hooks, type="gitea", active=True, config=config)
    monkeypatch.setattr(services, "DELIVERY_SECONDS", 0.5)

    # Any other delivery that is still on its way would pass for the test's.
    for _ in range(10):
        if (finding := await services.webhook(settings)).verdict == "fault":
            break
    gitea.admin.api("DELETE", f"{hooks}/{hook['id']}")

    assert "ALLOWED_HOST_LIST" in finding.remedy


def test_commands_commit_through_gitea_and_the_mirror_takes_no_push(platform, gitea):
    platform.cli("token", "linus")
    platform.agent().prepare("secretive").set_env("KEY", "hush")
    platform.cli("sealing-key", "--rotate")
    newest = gitea.admin.api("GET", "/repos/apps/state/git/commits/main")["commit"]["message"]
    clone = platform.clone_state()
    clone.commit({"platform.yaml": "version: 1\n"})
    pushed = clone.git("push", "origin", "HEAD:main", check=False)

    assert gitea.admin.api("GET", "/repos/apps/state/contents/employees/linus.yaml")["size"]
    assert newest.startswith("Seal secrets with a new key")
    assert f"Open a pull request at {gitea.url}/apps/state" in pushed.stderr


def test_without_gitea_the_platform_starts_and_heals_and_refuses_writes(platform, gitea, app):
    text, head = app.get().text, platform.state_git("rev-parse", "main")
    # Killing Gitea in the middle of a push could leave it a lock on a ref.
    eventually(lambda: not list(platform.home.repositories.glob(f"*/*.git/{PENDING_FILE}")))
    with gitea.down():
        assert app.refusal("env", action="set", key="LOST", value="1").code == "gitea_unreachable"
        assert app.refusal("deploy_prepare").code == "gitea_unreachable"
        assert "gitea_unreachable" in app.tree.git("push", app.remote, "HEAD:main", check=False).stderr

    with gitea.frozen():
        platform.kill("gateway")
        docker("kill", *app.containers(), check=False)
        comes_to_answer(app, text)

    assert platform.state_git("rev-parse", "main") == head
    assert "LOST" not in app.get("/env").json()


def test_a_change_that_gitea_turns_down_never_reaches_a_visitor(platform, gitea, app):
    app.set_env("MOOD", "good")
    app.settled()
    moods = set()

    def visit(_):
        response = app.get("/env")
        moods.add(response.json()["MOOD"])
        return response

    gitea.admin.api("PATCH", "/repos/apps/state/branch_protections/main", enable_push=False)
    try:
        with visitors(visit) as traffic:
            assert "protected branch" in app.refusal("env", action="set", key="MOOD", value="bad").message
            assert app.settled().status == "HEALTHY"
    finally:
        gitea.admin.api("PATCH", "/repos/apps/state/branch_protections/main", **PLATFORM_MAY_PUSH)

    visit(None)
    assert (moods, traffic.failures) == ({"good"}, [])


def test_destroy_archives_the_repository(gitea, app):
    app.call("destroy", confirm=True)

    assert eventually(lambda: gitea.admin.api("GET", "/repos/apps/ada-notes")["archived"])


def test_the_token_is_in_no_file_and_no_log(platform, gitea):
    def files_with(text):
        """The platform is running, and grep passes over a file that goes away under it."""
        search = ["grep", "-rlF", "-e", text, platform.home.root, platform.folder / "up.log"]
        return subprocess.run(search, capture_output=True, text=True).stdout

    token = gitea.service.token

    assert files_with(gitea.url)
    assert not files_with(token)
    assert not files_with(base64.b64encode(f"x-access-token:{token}".encode()))


def test_a_new_host_rebuilds_an_app_that_was_rolled_back_past_a_force_push(platform, gitea):
    veteran = platform.veteran
    platform.stop()
    git(gitea.folder / "data/gitea-repositories/apps/ada-veteran.git", "gc", "--prune=now")
    state = gitea.admin.head("apps/state")

    host = GiteaPlatform(gitea)
    host.home.create()
    with host:
        eventually(lambda: git(host.home.state_repository, "rev-parse", "main", check=False).returncode == 0)
        rebuilt = host.agent().prepare("veteran")
        host.deliver(push_event("apps/ada-veteran"))

        assert (rebuilt.settled().live_commit, rebuilt.get().text) == (veteran.first, "one")
        assert gitea.admin.head("apps/state") == state
