"""The parts that speak to Gitea, without a platform around them."""

import asyncio
import itertools
import os
import re
import time
from functools import partial

import pytest

from desired_state.app import AppSpec
from desired_state.names import AppName
from desired_state.repository import Author, Change, StateRepository, Unwritable
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.state import Edit
from gateway.forges.choice import create_gitea, create_state
from gateway.forges.contract import HeadMoved, Update
from gateway.forges.gitea.activity import OVERLAP
from gateway.forges.gitea.forge import GiteaForge
from gateway.forges.gitea.hooks import Hooks
from gateway.forges.gitea.pulls import PLAN_CONTEXT, CommitStatus, PullRequests
from gateway.forges.gitea.setup import set_up
from gateway.forges.gitea.transfer import Transfers
from gateway.forges.settings import ForgeSettings
from tests.support.gitea import Gitea, Person
from tests.support.gitea_front import company_network
from tests.support.platform_git import WorkTree

NOTES = AppName("ada", "notes")
IDLE = [AppName("ada", f"app{number}") for number in range(4)]
STATIC = AppSpec(runtime="static")


@pytest.fixture(scope="module")
def server():
    with Gitea() as running:
        yield running


@pytest.fixture(scope="module")
def home(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    settings = ForgeSettings(home_dir=folder, **server.settings())
    settings.home.create()

    async def init():
        gitea = create_gitea(settings)
        await set_up(gitea, [], print)
        await asyncio.gather(*map(GiteaForge(gitea).ensure, IDLE))
        await gitea.aclose()

    asyncio.run(init())
    server.admin.api(
        "PATCH", "/repos/apps/state/branch_protections/main", enable_push_whitelist=False, enable_push=True
    )
    return settings.home


@pytest.fixture
async def connect(server, home):
    clients = []

    def connect(**more):
        settings = ForgeSettings(**{"home_dir": home.root} | server.settings() | more)
        settings.home.create()
        clients.append(create_gitea(settings))
        return clients[-1]

    yield connect
    for client in clients:
        await client.aclose()


def state_of(gitea):
    return create_state(StateRepository.create(gitea.settings.home.state_repository, empty=True), gitea)


def create(state, name):
    actor = Actor(employee=name.employee, email=f"{name.employee}@example.com", name=name.employee)
    return state.commit(actor, lambda _: Edit(f"Create {name}", apps={name: STATIC}))


async def test_fifty_writes_from_two_processes_and_a_merge_lose_nothing(server, connect):
    states = itertools.cycle([state_of(connect()), state_of(connect())])
    names = [AppName(f"employee{number}", "site") for number in range(50)]
    clone = server.admin.clone("apps/state")
    clone.commit({"apps/grace/merged.yaml": "version: 1\nruntime: static\n"})
    clone.git("push", "origin", "HEAD:main")
    merged = clone.head

    def refuse(_):
        raise Refusal("forbidden", "Not this one.")

    writes = [create(next(states), name) for name in names]
    writes.insert(25, next(states).commit(None, refuse))
    results = await asyncio.gather(*writes, return_exceptions=True)

    clone.git("pull", "origin", "main")
    authors = dict(
        line.split() for line in clone.git("log", "--format=%H %an", f"{merged}..").stdout.splitlines()
    )
    assert results.pop(25).code == "forbidden"
    assert authors == {result.commit: name.employee for result, name in zip(results, names, strict=True)}
    assert len(authors) == 50


async def test_a_write_that_gitea_turns_down_is_never_applied(server, connect, home):
    state = state_of(connect())
    head = await state.origin.pull()
    server.admin.api("PATCH", "/repos/apps/state", archived=True)
    try:
        with pytest.raises(Refusal, match="archived"):
            await create(state, NOTES)
    finally:
        server.admin.api("PATCH", "/repos/apps/state", archived=False)

    with pytest.raises(Unwritable, match="kept at"):
        state.repository.commit(lambda _: Change(Author("A", "a@example.com"), "Local", apps={NOTES: STATIC}))
    assert state.repository.head() == head == server.admin.head("apps/state")


async def test_another_platforms_state_is_never_taken_for_ours(connect, tmp_path):
    gitea = connect(home_dir=tmp_path)
    repository = StateRepository.create(gitea.settings.home.state_repository)
    ours = repository.commit(lambda _: Change(Author("A", "a@example.com"), "Local", apps={NOTES: STATIC}))

    with pytest.raises(Refusal, match="trueup init"):
        await state_of(gitea).origin.pull()
    with pytest.raises(Refusal, match="another platform's state"):
        await set_up(gitea, [], print)
    assert (repository.head(), repository.origin) == (ours.commit, None)


async def test_a_pull_request_is_merged_only_at_the_head_that_was_seen(connect):
    gitea = connect()
    state, pulls = state_of(gitea), PullRequests(gitea)

    async def propose(slug):
        change = Change(Author("Ada", "ada@example.com"), "Ask", apps={AppName("ada", slug): STATIC})
        return await pulls.open(
            state.repository.draft(state.snapshot, change).commit, branch=slug, title=slug
        )

    wanted, unwanted = await propose("wanted"), await propose("unwanted")
    assert await pulls.list_open() == [wanted, unwanted]
    await pulls.close(unwanted.number)
    await pulls.review(wanted.number, wanted.head, "COMMENT", "Approved in the console")
    await pulls.set_status(wanted.head, PLAN_CONTEXT, CommitStatus("success", "Valid."))

    with pytest.raises(Refusal, match="out of date"):
        await pulls.merge(wanted.number, unwanted.head)
    merged = await pulls.merge(wanted.number, wanted.head)

    assert (merged.state, merged.merge_commit) == ("merged", await state.origin.pull())
    assert await pulls.list_open() == []


async def test_the_periodic_check_finds_a_push_without_asking_about_every_app(server, connect, tmp_path):
    idle_since = max(server.admin.changed_at(f"apps/{name.label}") for name in IDLE)
    # Gitea's clock shows whole seconds.
    time.sleep(max(0, idle_since + OVERLAP.total_seconds() + 1 - time.time()))
    assert await GiteaForge(connect()).unseen(IDLE) == []

    tree = WorkTree.fresh(tmp_path)
    tree.commit({"index.html": "pushed"})
    server.admin.push(tree, "apps/ada-app3")
    restarted = GiteaForge(connect())

    assert await restarted.unseen(IDLE) == [IDLE[3]]
    since_the_push = server.output.rpartition("git-receive-pack")[2]
    assert set(re.findall(r"ada-(app\d)\.git/info/refs", since_the_push)) <= {"app3", "app0"}, (
        "one spot check"
    )


async def test_what_was_deployed_stays_in_gitea_when_its_branch_is_rewritten(server, connect, tmp_path):
    forge, name = GiteaForge(connect()), AppName("ada", "rewritten")
    await forge.ensure(name)
    remote, tree = server.admin.remote("apps/ada-rewritten"), WorkTree.fresh(tmp_path)
    first = tree.commit({"index.html": "first"})
    aside = tree.commit({"index.html": "aside"})
    tree.git("push", remote, f"{first}:refs/heads/main", f"{aside}:refs/heads/aside")
    await forge.mark_seen(name, await forge.head(name))
    await forge.fetch(name, aside[:7])

    tree.git("checkout", "--orphan", "afresh")
    afresh = tree.commit({"index.html": "afresh"})
    tree.git("push", "--force", remote, "HEAD:main", ":aside")
    with pytest.raises(HeadMoved):
        await forge.advance(name, Update(first, aside))
    await forge.mark_seen(name, await forge.head(name))
    await asyncio.gather(forge.archive(name), forge._ref_sync.flush(name))
    await forge.close()

    refs = await connect().refs(name.label)
    assert refs["refs/heads/main"] == refs["refs/trueup/seen"] == afresh
    assert {first, aside} < set(refs.values())


async def test_a_push_to_gitea_moves_all_its_refs_or_none_and_says_why_not(server, connect, tmp_path):
    gitea, name = connect(), AppName("ada", "guarded")
    await GiteaForge(gitea).ensure(name)
    tree = WorkTree.fresh(tmp_path)
    first = tree.commit({"index.html": "first", "large.bin": os.urandom(3_000_000)})
    second = tree.commit({"index.html": "second"})
    push = partial(Transfers(gitea).push, tmp_path / ".git", name.label)
    main, aside = "refs/heads/main", "refs/heads/aside"

    await push({main: first, aside: second}, {})
    with pytest.raises(Refusal, match="Git could not push"):
        await push({main: second, aside: None}, {main: first, aside: first})
    assert await gitea.refs(name.label) == {main: first, aside: second}

    await push({aside: None}, {aside: second})
    server.admin.api("POST", "/repos/apps/ada-guarded/branch_protections", rule_name="main")
    with pytest.raises(Refusal, match="protected branch"):
        await push({main: second}, {main: first})
    assert await gitea.refs(name.label) == {main: first}


async def test_a_repository_is_not_handed_to_another_app_of_the_same_name(server, connect):
    forge = GiteaForge(connect())
    await forge.ensure(AppName("li", "si-wiki"))
    other = AppName("li-si", "wiki")

    with pytest.raises(Refusal, match="another app's"):
        await forge.ensure(other)
    await forge.delete(other)

    assert server.admin.api("GET", "/repos/apps/li-si-wiki")
    assert not (await forge.fetch(other, "1" * 40)).exists()


async def test_a_hook_stays_until_its_secret_changes_though_gitea_shows_no_secret(server, connect):
    hooks = "/repos/apps/ada-app0/hooks"

    async def ensured(secret):
        await Hooks(connect(gitea_webhook_secret=secret)).ensure_for_app("ada-app0")
        (hook,) = server.admin.api("GET", hooks)
        # Newer versions of Gitea answer with none, whatever was set.
        server.admin.api(
            "PATCH",
            f"{hooks}/{hook['id']}",
            authorization_header="",
            events=hook["events"],
            branch_filter=hook["branch_filter"],
        )
        return hook["id"]

    first, again, renewed = [await ensured(secret) for secret in ("one", "one", "two")]

    assert first == again != renewed


async def test_faults_name_their_cause(server, connect):
    async def refusal(**settings):
        with pytest.raises(Refusal) as refused:
            await GiteaForge(connect(**settings)).ensure(NOTES)
        return refused.value

    assert "INTERNAL_APP_GITEA_TOKEN" in (await refusal(gitea_token="0" * 40)).message
    assert "INTERNAL_APP_GITEA_TOKEN" in (await refusal(gitea_token=None)).message
    assert "trueup init" in (await refusal(gitea_org="unheard-of")).message

    await GiteaForge(connect()).ensure(NOTES)
    reader = server.person("reader")
    server.admin.api("PUT", "/repos/apps/ada-notes/collaborators/reader", permission="read")
    failed = await refusal(gitea_token=reader.token)
    assert (failed.code, failed.details["status"]) == ("gitea_webhook_install_failed", 403)


async def test_init_says_what_the_platforms_account_lacks(server, connect):
    server.admin.api("POST", "/orgs", username="theirs", visibility="private")
    newcomer = server.person("newcomer")
    server.admin.api("PATCH", "/admin/users/newcomer", login_name="newcomer", allow_create_organization=False)
    mute = Person(server, server.service.name, "write:organization,write:repository,read:user")
    mute.http.close()

    for settings, advice in [
        ({"gitea_org": "theirs"}, "The name is taken"),
        ({"gitea_org": "new", "gitea_token": newcomer.token}, "create organisations"),
        ({"gitea_token": mute.token}, "write:issue"),
    ]:
        with pytest.raises(Refusal, match=advice):
            await set_up(connect(**settings), [], print)


async def test_the_companys_proxy_and_authority_serve_both_the_api_and_git(server, connect, tmp_path):
    with company_network(server, tmp_path) as network:
        settings = {
            "gitea_url": network.url,
            "https_proxy": network.proxy,
            "no_proxy": "",
            "home_dir": tmp_path / "home",
        }
        with pytest.raises(Refusal, match="certificate"):
            await state_of(connect(**settings)).origin.pull()

        gitea = connect(**settings, ca_file=network.ca_file)
        made = await create(state_of(gitea), AppName("ada", "by-proxy"))
        with pytest.raises(Refusal) as unhooked:
            await GiteaForge(gitea).ensure(NOTES)

    assert made.commit == server.admin.head("apps/state")
    assert unhooked.value.code == "gitea_webhook_base_url_missing"


async def test_init_fills_repositories_that_gitea_has_lost(server, connect, tmp_path):
    gitea = connect()
    state, forge, tree = state_of(gitea), GiteaForge(gitea), WorkTree.fresh(tmp_path)
    await forge.ensure(NOTES)
    code = tree.commit({"index.html": "kept"})
    server.admin.push(tree, "apps/ada-notes")
    await forge.head(NOTES)
    head = await state.origin.pull()
    for repository in ("state", "ada-notes"):
        server.admin.api("DELETE", f"/repos/apps/{repository}")

    with pytest.raises(Refusal, match="trueup init"):
        await state.origin.pull()
    await set_up(gitea, [], print)

    assert (server.admin.head("apps/state"), server.admin.head("apps/ada-notes")) == (head, code)
