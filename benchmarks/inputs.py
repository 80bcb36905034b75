"""Large inputs, each against the same job on a small one, or against plain Git doing its share."""

import os
import subprocess
import time

from benchmarks.report import Row, at_most, figure, ratio
from benchmarks.samples import site
from benchmarks.timing import interleave, push, set_env, time_until_visible, timed
from tests.support.api import signed_in
from tests.support.platform import Platform, eventually
from tests.support.platform_apps import node_app
from tests.support.platform_git import git

RUNS = 5
REST_SECONDS = 1
FILES = 5000
COMMITS = 20_000
VARIABLES = 200
ONE_PAGE_LIMIT = 1.5
CHATTER = (
    'const say = () => process.stdout.write(`${"chatter ".repeat(10)}\\n`, () => setImmediate(say)); say();'
)


def measure(samples):
    with Platform(npm_registry=samples.registry) as platform:
        yield from large_pushes(platform)
        yield from many_variables(platform, samples)
        yield from endless_logging(platform)
    yield from long_state_history()


def compare(name, these, those, runs=RUNS, rest_seconds=REST_SECONDS, limit=None):
    value, basis = ratio(*interleave({"these": these, "those": those}, runs, rest_seconds).values())
    return at_most(name, value, limit, basis=basis) if limit else Row(name, figure(value, "x"), basis=basis)


def large_pushes(platform):
    small = platform.deploy("small", site("first"))
    pages = {f"docs/{n // 50}/{n}.html": f"<p>Page {n}</p>\n" * 200 for n in range(FILES)}

    yield from large_push(
        platform, "a site of 5,000 files", lambda tree: tree.commit(pages), small, ONE_PAGE_LIMIT
    )
    for name, fill in {
        "a site of 100 MB": lambda tree: tree.commit({f"{n}.bin": os.urandom(10**6) for n in range(100)}),
        "a history of 20,000 commits": lambda tree: add_history(tree.folder, "HEAD", "log.txt"),
    }.items():
        yield from large_push(platform, name, fill, small)


def large_push(platform, name, fill, small, limit=None):
    agent = platform.agent()
    apps = [agent.prepare(f"large-{os.urandom(4).hex()}")]
    tree = apps[0].tree
    tree.commit(site("filling"))
    fill(tree)
    tree.commit(site("first"))

    def first_deploy(marker):
        app = agent.prepare(f"{apps[0].slug}-{len(apps)}")
        apps.append(app)
        return time_until_visible(lambda: tree.git("push", app.remote, "HEAD:main"), app, "first")

    def plain_git(_):
        bare, checkout = platform.scratch_folder(), platform.scratch_folder()
        git(bare, "init", "--bare")
        return timed(
            lambda: (
                tree.git("push", bare, "HEAD:main"),
                git(bare, f"--work-tree={checkout}", "checkout", "-f", "main"),
            )
        )

    def one_page(marker):
        app = apps[-1]
        app.prepare()
        tree.commit({"index.html": marker})
        return time_until_visible(lambda: tree.git("push", app.remote, "HEAD:main"), app, marker)

    def small_site(marker):
        small.prepare()
        return push(small, site(marker), marker)

    yield compare(f"First deploy of {name} / plain push and checkout", first_deploy, plain_git, runs=3)
    yield compare("A change of one page in it / in a small site", one_page, small_site, limit=limit)


def add_history(repository, branch, path):
    """Commits that each change one file."""
    ref = git(repository, "rev-parse", "--symbolic-full-name", branch).stdout.strip()
    stream = [f"reset {ref}\nfrom {ref}^0\n"]
    for number in range(COMMITS):
        text = f"version: 1\nruntime: static\ndisplayName: Change {number}\n"
        stream.append(
            f"commit {ref}\ncommitter Tester <tester@example.com> {int(time.time())} +0000\ndata 6\nChange\n"
            f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"
        )
    subprocess.run(
        ["git", "-C", repository, "fast-import", "--quiet"], input="".join(stream), text=True, check=True
    )


def many_variables(platform, samples):
    many, few = (platform.deploy(slug, samples.notes("first")) for slug in ("many", "few"))
    many.call("env", action="set", values={f"KEY_{n}": os.urandom(32).hex() for n in range(VARIABLES)})
    many.settled()

    yield compare(
        "`env set` beside 200 variables / beside none", lambda m: set_env(many, m), lambda m: set_env(few, m)
    )
    yield compare("`logs` of that app, likewise", reading(many, "logs"), reading(few, "logs"), 31, 0)
    yield compare("`status` of that app, likewise", reading(many, "status"), reading(few, "status"), 31, 0)


def endless_logging(platform):
    source = (
        "require('node:http').createServer((_, to) => to.end(process.env.MARKER)).listen(process.env.PORT);"
    )
    quiet = platform.deploy("quiet", node_app(source))
    noisy = platform.deploy("noisy", node_app(source + CHATTER))
    time.sleep(5)

    yield compare(
        "`logs` of an app that logs without pause / a quiet one",
        reading(noisy, "logs"),
        reading(quiet, "logs"),
        11,
        0,
    )
    yield compare("`env set` on it, likewise", lambda m: set_env(noisy, m), lambda m: set_env(quiet, m))


def reading(app, tool):
    return lambda _: timed(lambda: app.call(tool))


def long_state_history():
    with Platform() as long, Platform() as short:
        sites = {each: each.deploy("site", site("first")) for each in (long, short)}
        owners = {each: signed_in(each, "ada") for each in (long, short)}
        admin = signed_in(long, "root", admin=True)

        def take_in():
            add_history(long.home.state_repository, "main", "apps/ada/busy.yaml")
            eventually(lambda: admin.get("/admin/sync").in_sync, 600)

        yield Row(
            "Taking in 20,000 state commits at once, with their audit trail", figure(timed(take_in), "s")
        )
        for name, act in {
            "A static redeploy after them / before": lambda on, m: (
                sites[on].prepare() and push(sites[on], site(m), m)
            ),
            "An app's file history, likewise": lambda on, _: timed(lambda: owners[on].get("/apps/site/file")),
        }.items():
            yield compare(
                name, lambda m, act=act: act(long, m), lambda m, act=act: act(short, m), rest_seconds=0.2
            )
