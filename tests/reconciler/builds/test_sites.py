"""Plain sites, which need no runtime at all."""

import asyncio
import os
import random
import shutil
import tracemalloc

import pytest
from pygit2.enums import ObjectType

from reconciler.builds.spare import FEWEST_FILES
from reconciler.builds.store import NEWEST_KEPT, Store, StoredServer
from reconciler.runtimes.settings import RuntimeSettings
from reconciler.system.faults import AppFault, PlatformFault
from tests.support.builds import app_at, files_of, open_builder
from tests.support.corpus import Symlink
from tests.support.platform import eventually


@pytest.fixture
def settings(tmp_path):
    return RuntimeSettings(home_dir=tmp_path / "home")


@pytest.fixture
async def builder(settings, repository):
    async with open_builder(settings, None, repository) as opened:
        yield opened


def raw_tree(repository, *entries):
    content = b"".join(b"%s %s\0%s" % (mode, name, target.raw) for mode, name, target in entries)
    return repository.git.odb.write(ObjectType.TREE, content)


async def refusal(builder, app):
    with pytest.raises(AppFault) as raised:
        await builder.build(app, {})
    return raised.value.failure.cause


async def test_site_holds_only_what_may_be_served(builder, repository, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    served = {"index.html": "home", "assets/a.js": "a", ".well-known/security.txt": "contact"}
    hidden = {
        ".env": "secret",
        "assets/.cache/b": "b",
        ".well-known/.key": "k",
        "node_modules/c/index.js": "c",
    }
    inside = {"home.html": Symlink("index.html"), "static": Symlink("./assets/")}
    dropped = {
        "absolute": Symlink(str(tmp_path / "outside.txt")),
        "above": Symlink("../release.json"),
        "env.txt": Symlink(".env"),
        "loop": Symlink("loop"),
        "assets/top": Symlink(".."),
    }

    site = await builder.build(repository.app(served | hidden | inside | dropped), {})

    assert files_of(site.root) == served | {"home.html": "home", "static/a.js": "a"}
    assert not any(path.is_symlink() for path in site.root.rglob("*"))


async def test_site_is_readable_by_another_user_whatever_the_umask(builder, repository, settings):
    before = os.umask(0o077)
    try:
        site = await builder.build(repository.app({"index.html": "", "a/b.css": ""}), {})
    finally:
        os.umask(before)

    page = site.root / "a" / "b.css"
    assert page.stat().st_mode & 0o004
    assert all(
        folder.stat().st_mode & 0o001 for folder in page.parents if settings.home.builds in folder.parents
    )


async def test_an_unchanged_file_is_shared_between_releases(builder, repository):
    sites = [
        await builder.build(repository.app({"index.html": str(n), "big.bin": "same"}), {}) for n in range(4)
    ]

    assert [(site.root / "index.html").read_text() for site in sites] == ["0", "1", "2", "3"]
    assert len({(site.root / "big.bin").stat().st_ino for site in sites}) == 1


async def test_a_large_file_is_exported_whole_without_being_held_in_memory(builder, repository):
    content = bytes(range(256)) * 40_000
    app = repository.app({"index.html": "", "film.mp4": content})

    tracemalloc.start()
    try:
        site = await builder.build(app, {})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (site.root / "film.mp4").read_bytes() == content
    assert peak < len(content) / 2


async def test_a_large_file_that_is_damaged_is_never_published(builder, repository):
    content = random.Random(1).randbytes(500_000)
    app = repository.app({"index.html": "", "film.mp4": content})
    blob = str(repository.git.create_blob(content))
    stored = repository.path / "objects" / blob[:2] / blob[2:]
    stored.chmod(0o644)
    os.truncate(stored, 400_000)

    with pytest.raises(PlatformFault, match="cannot be read"):
        await builder.build(app, {})


async def test_kept_release_needs_no_repository(builder, repository):
    app = repository.app({"index.html": "one"})
    site = await builder.build(app, {})
    assert await builder.build(app_at(site.commit[:8]), {}) == site

    shutil.rmtree(repository.path)
    assert await builder.build(app, {"VITE_UNUSED": "1"}) == site


async def test_gutted_release_is_made_again(builder, repository):
    app = repository.app({"index.html": "one"})
    site = await builder.build(app, {})
    shutil.rmtree(site.root)

    assert builder.find(app.id, site.key) is None
    assert files_of((await builder.build(app, {})).root) == {"index.html": "one"}


async def test_disk_use_is_flat_and_the_live_release_stays(builder, repository, settings):
    app = repository.app({"index.html": "live"})
    live = await builder.build(app, {})
    counts = []
    for number in range(100):
        await builder.build(repository.app({"index.html": str(number)}), {})
        await builder.collect(app.id, [live.key])
        counts.append(len(list(settings.home.builds.rglob("*"))))

    assert len(set(counts[NEWEST_KEPT:])) == 1
    assert builder.find(app.id, live.key) == live

    await builder.forget(app.id)
    assert not (settings.home.builds / app.id).exists()


def cut_power_before(settings, *folders):
    """As if they were made after the last flush, and before the machine started."""
    os.utime(settings.home.builds / ".flushed", (2, 2))
    for folder in folders:
        os.utime(folder, (3, 3))


async def test_drafts_and_what_a_power_cut_may_have_emptied_are_cleared(settings, repository):
    app = repository.app({"index.html": "flushed"})
    async with open_builder(settings, None, repository) as builder:
        flushed = await builder.build(app, {})
        doubtful = await builder.build(repository.app({"index.html": "not flushed"}), {})
        fresh = await builder.build(repository.app({"index.html": "since boot"}), {})
    draft = Store(settings.home.builds / app.id).draft()
    os.utime(flushed.root.parent, (1, 1))
    cut_power_before(settings, doubtful.root.parent)

    async with open_builder(settings, None, repository) as builder:
        found = [builder.find(app.id, site.key) for site in (flushed, doubtful, fresh)]
        assert found == [flushed, None, fresh]
        assert draft.exists(), "opening waited for the apps' stores"

        await asyncio.to_thread(eventually, lambda: not draft.exists() and not doubtful.root.exists())


async def test_a_build_takes_no_file_that_a_power_cut_may_have_emptied(settings, repository):
    files = {f"{number}.txt": "whole" for number in range(FEWEST_FILES)}
    app = repository.app(files | {"index.html": "one"})
    async with open_builder(settings, None, repository) as builder:
        site = await builder.build(app, {})
        await builder.collect(app.id, [site.key])
    os.truncate(site.root / "1.txt", 0)
    cut_power_before(settings, site.root.parent, Store(settings.home.builds / app.id).spare)

    async with open_builder(settings, None, repository) as builder:
        site = await builder.build(repository.app(files | {"index.html": "two"}), {})

    assert files_of(site.root) == files | {"index.html": "two"}


async def test_what_a_stack_shares_between_apps_is_cleared_before_any_build(settings, repository):
    settings.home.create()
    draft = Store(settings.home.builds / "node").draft()

    async with open_builder(settings, None, repository):
        assert not draft.exists()


async def test_images_in_use_follow_the_releases(builder, repository, settings):
    def store_server(app, image):
        store = Store(settings.home.builds / app.id)
        fields = {"ships_data": False, "caches": (), "command": (), "env": {}, "engines": None}
        store.publish(image, store.draft(), StoredServer(commit="", image=image, **fields))

    one, other = (repository.app({"index.html": ""}, slug) for slug in ("one", "other"))
    store_server(one, "first")
    assert builder.images_in_use() == {"first"}

    await builder.build(other, {}, on_phase=lambda _: store_server(other, "second"))
    assert builder.images_in_use() == {"first", "second"}

    await builder.forget(one.id)
    assert builder.images_in_use() == {"second"}


async def test_unknown_commit_is_named(builder):
    assert await refusal(builder, app_at("a" * 40)) == "unknown_commit"


@pytest.mark.parametrize("name", [b"..", b".", b".git", b".GIT", b"a/../../b", b"x" * 256, b"index.html"])
async def test_tree_that_git_would_not_check_out_is_refused(builder, repository, name):
    blob = repository.git.create_blob(b"text")
    inner = raw_tree(repository, (b"100644", b"file", blob))
    tree = raw_tree(repository, (b"40000", name, inner), (b"100644", b"index.html", blob))

    assert await refusal(builder, app_at(repository.commit_tree(tree))) == "unsafe_path"


@pytest.mark.parametrize(("width", "depth", "cause"), [(10, 12, "too_large"), (1, 100, "unsafe_path")])
async def test_tree_that_unfolds_past_the_limits_is_refused(builder, repository, width, depth, cause):
    tree = raw_tree(repository, (b"100644", b"file", repository.git.create_blob(b"")))
    for _ in range(depth):
        tree = raw_tree(repository, *((b"40000", b"%d" % n, tree) for n in range(width)))

    assert await refusal(builder, app_at(repository.commit_tree(tree))) == cause


async def test_one_file_many_times_over_is_refused_before_it_is_written(builder, repository):
    blob = repository.git.create_blob(bytes(1024**2))
    names = [*(b"%04d" % n for n in range(2100)), b"index.html"]
    tree = raw_tree(repository, *((b"100644", name, blob) for name in names))

    assert await refusal(builder, app_at(repository.commit_tree(tree))) == "too_large"
