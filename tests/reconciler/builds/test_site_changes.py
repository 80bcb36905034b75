"""A site's release is made from the one before it, and must not show it."""

import asyncio
import io
import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pygit2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygit2.enums import FileMode, ObjectType

from reconciler.builds.git_folders import RecentFolders
from reconciler.builds.listing import File, Link, servable
from reconciler.builds.spare import FEWEST_FILES
from reconciler.builds.store import NEWEST_KEPT, Store
from reconciler.runtimes.settings import RuntimeSettings
from reconciler.system.faults import AppFault, PlatformFault
from reconciler.system.files import closed_after
from tests.support.builds import Repository, app_at, files_of, open_builder

BULK = {f"bulk/{number}.txt": "same" for number in range(FEWEST_FILES)}
MANIFEST = '<link rel="manifest" href="app.webmanifest">'

paths = st.lists(st.sampled_from(["a", "b", "c d", ".hidden"]), min_size=1, max_size=3).map("/".join)
files = st.tuples(st.sampled_from([FileMode.BLOB, FileMode.BLOB_EXECUTABLE]), st.sampled_from(["", "1", "2"]))
links = st.tuples(st.just(FileMode.LINK), paths | st.sampled_from(["..", "../a", "index.html"]))
changes = st.dictionaries(paths, files | links | st.none(), min_size=1, max_size=3)
mostly = st.sampled_from([True, True, True, False])


@pytest.fixture
async def builder(tmp_path, repository):
    async with open_builder(RuntimeSettings(home_dir=tmp_path / "home"), None, repository) as opened:
        yield opened


async def deploy(builder, app):
    site = await builder.build(app, {})
    await builder.collect(app.id, [site.key])
    return site


def store_of(site):
    return Store(site.root.parents[2])


def changed(entries, change):
    """A new entry replaces whatever is above or below it, and None only removes."""
    for new, entry in change.items():
        entries = {
            path: kept
            for path, kept in entries.items()
            if not (f"{path}/".startswith(f"{new}/") or new.startswith(f"{path}/"))
        } | ({new: entry} if entry else {})
    return entries


def commit(repository, entries):
    blobs = {text: repository.git.create_blob(text.encode()) for _, text in set(entries.values())}
    index = pygit2.Index()
    for path, (mode, text) in entries.items():
        index.add(pygit2.IndexEntry(path, blobs[text], mode))
    return repository.commit_tree(index.write_tree(repository.git))


def checked_out(repository, commit):
    """What Git itself gives, without what a site never shows."""
    archive = subprocess.check_output(["git", "-C", repository.path, "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        listing = {
            each.name: Link(each.linkname)
            if each.issym()
            else File(tar.extractfile(each).read().decode(), bool(each.mode & 0o100))
            for each in tar
            if not each.isdir()
        }

    shown = {Path(path): (0o755 if runs else 0o644, text) for path, (text, runs) in servable(listing).items()}
    return shown | {folder: (0o755, None) for path in shown for folder in path.parents[:-1]}


def on_disk(root):
    return {
        path.relative_to(root): (path.lstat().st_mode & 0o777, None if path.is_dir() else path.read_text())
        for path in root.rglob("*")
    }


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.tuples(changes, mostly, mostly), min_size=NEWEST_KEPT + 3, max_size=NEWEST_KEPT + 5))
def test_any_sequence_of_commits_gives_releases_equal_to_a_checkout(steps):
    async def run(folder):
        repository = Repository(folder / "app.git")
        bulk = {path: (FileMode.BLOB, text) for path, text in BULK.items()}
        entries, expected = {"index.html": (FileMode.BLOB, "home")}, {}

        async with open_builder(RuntimeSettings(home_dir=folder / "home"), None, repository) as builder:
            for change, is_large, is_collected in steps:
                entries = changed(entries, change)
                app = app_at(commit(repository, entries | bulk if is_large else entries))
                site = await (deploy(builder, app) if is_collected else builder.build(app, {}))
                expected[site.root] = checked_out(repository, site.commit)
                assert on_disk(site.root) == expected[site.root]

        for root in filter(Path.exists, expected):
            assert on_disk(root) == expected[root]

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder)))


async def test_a_large_site_takes_over_the_folder_of_a_collected_release(builder, repository):
    first = await deploy(builder, repository.app(BULK | {"index.html": "first"}))
    # Held open, so that no other folder can be given its number.
    with closed_after(os.open(first.root / "bulk", os.O_RDONLY)) as folder:
        for number in range(NEWEST_KEPT + 1):
            site = await deploy(builder, repository.app(BULK | {"index.html": str(number)}))

        assert not first.root.exists()
        assert os.path.samestat(os.fstat(folder), (site.root / "bulk").stat())


async def test_a_small_site_has_no_spare(builder, repository):
    large = await deploy(builder, repository.app(BULK | {"index.html": ""}))
    assert store_of(large).spare.exists()

    await deploy(builder, repository.app({"index.html": ""}))
    assert not store_of(large).spare.exists()


async def test_what_releases_lost_or_gained_on_disk_is_not_passed_on(builder, repository):
    for number in range(2 * NEWEST_KEPT):
        site = await builder.build(repository.app(BULK | {"index.html": str(number)}), {})
        assert files_of(site.root) == BULK | {"index.html": str(number)}

        (site.root / "stray.txt").write_text("stray")
        if number < 3:
            (site.root / f"bulk/{number}.txt").unlink()
        await builder.collect(app_at(site.commit).id, [site.key])


async def test_a_build_that_fails_half_way_spoils_no_release(builder, repository):
    live = await deploy(builder, repository.app(BULK | {"index.html": "live"}))
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"
    with pytest.raises(AppFault):
        await builder.build(repository.app(BULK | {"bulk/1.txt": "new", "index.html": "", "z": pointer}), {})

    site = await deploy(builder, repository.app(BULK | {"index.html": "next"}))

    assert files_of(live.root) == BULK | {"index.html": "live"}
    assert files_of(site.root) == BULK | {"index.html": "next"}


async def test_a_page_that_the_platform_changed_is_not_passed_on(builder, repository):
    pages = BULK | {"about.html": MANIFEST}
    first = await deploy(builder, repository.app(pages | {"index.html": MANIFEST}))
    second = await deploy(builder, repository.app(pages | {"index.html": "plain"}))

    assert "use-credentials" in (first.root / "about.html").read_text()
    assert (second.root / "about.html").read_text() == MANIFEST


async def test_a_release_from_an_earlier_version_shares_its_files(builder, repository):
    app = repository.app(BULK | {"index.html": "old"})
    old = await builder.build(app, {})
    blob = str(repository.git.create_blob(b"same"))
    listing = {path: [blob, False] for path in BULK} | {"index.html": ["", False]}
    old.root.with_suffix(".json").write_text(json.dumps(listing))
    await builder.collect(app.id, [old.key])

    new = await builder.build(repository.app(BULK | {"index.html": "new"}), {})

    assert files_of(new.root) == BULK | {"index.html": "new"}
    assert (new.root / "bulk/1.txt").samefile(old.root / "bulk/1.txt")


@pytest.mark.parametrize("content", [b"100644 a\0short", b"file a\0" + bytes(20), b"100644a\0" + bytes(20)])
async def test_a_malformed_folder_is_refused(builder, repository, content):
    tree = repository.git.odb.write(ObjectType.TREE, content)

    with pytest.raises(AppFault) as raised:
        await builder.build(app_at(repository.commit_tree(tree)), {})

    assert raised.value.failure.cause == "unsafe_path"


async def test_a_commit_cannot_name_a_folder_of_another_repository(builder, repository, tmp_path):
    other = Repository(tmp_path / "other.git")
    theirs = other.commit({"index.html": "private"})
    await builder.inspect(app_at(theirs), other.path, theirs)
    ours = repository.commit_tree(other.git[theirs].tree_id)

    with pytest.raises(PlatformFault, match="cannot be read"):
        await builder.inspect(app_at(ours), repository.path, ours)


def test_unchanged_folders_are_remembered_while_there_is_room(repository, tmp_path):
    def read(recent, source, page):
        tree = source.git[source.commit(BULK | {"index.html": page})].tree_id
        return recent.read(source.git.path, source.git.odb, str(tree))

    recent = RecentFolders(most_bytes=read(RecentFolders(), repository, "").memory)
    first = read(recent, repository, "first").subfolders["bulk"]
    assert read(recent, repository, "second").subfolders["bulk"] is first

    read(recent, Repository(tmp_path / "other.git"), "")
    assert read(recent, repository, "third").subfolders["bulk"] is not first
