import random
from itertools import combinations

import pytest

from desired_state.names import AppName
from desired_state.repository import StateRepository
from desired_state.snapshot import read_folder
from tests.support.state_files import MINIMAL, Clone, put, read_app, write_files

ID = "0b6f6c0e-6f0a-4d5e-9a57-3c1d2f9e8b11"
WITH_ID = f"{MINIMAL}id: {ID}\n"
BROKEN = MINIMAL + "env:\n\tA: b\n"
NOTES = AppName("zhang", "notes")
COPY = AppName("zhang", "a-copy")
OTHER = AppName("li", "other")


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def test_an_invalid_file_holds_up_no_other_and_remembers_what_it_said(clone):
    clone.push({NOTES.path: MINIMAL + "displayName: Good"})
    clone.push({NOTES.path: "runtime: ["})
    running = clone.push({NOTES.path: BROKEN, OTHER.path: MINIMAL})

    for snapshot in (running, clone.restarted()):
        assert list(snapshot.apps) == [OTHER]
        assert str(*snapshot.invalid[NOTES]) == "apps/zhang/notes.yaml:4: a tab indents this line; use spaces"
        assert snapshot.last_valid(NOTES).spec.display_name == "Good"
        assert snapshot.label_holder(NOTES.label) == NOTES


def test_an_invalid_platform_file_does_not_widen_access(clone):
    clone.push({"platform.yaml": "version: 1\ndefaults: {access: owner}"})
    running = clone.push({"platform.yaml": "", "employees/li.yaml": "version: 1"})

    for snapshot in (running, clone.restarted()):
        assert not snapshot.platform_valid
        assert snapshot.platform.defaults.access == "owner"
        assert snapshot.invalid_employees == {"li"}


def test_a_copy_is_refused_until_the_original_goes(clone):
    clone.commit({NOTES.path: WITH_ID})
    clone.commit({COPY.path: WITH_ID})
    running = clone.push({NOTES.path: WITH_ID + "displayName: Edited later"})

    for snapshot in (running, clone.restarted()):
        assert snapshot.by_id(ID).name == NOTES
        assert f"a-copy.yaml:3: {NOTES.path} already has the id" in str(*snapshot.invalid[COPY])
        assert snapshot.last_valid(COPY) is None

    after = clone.push({NOTES.path: None})
    assert after.by_id(ID).name == COPY
    assert after.changed_since(running) == {NOTES, COPY}


def test_a_copy_does_not_inherit_the_id_of_a_broken_original(clone):
    clone.push({NOTES.path: WITH_ID})
    running = clone.push({NOTES.path: BROKEN, COPY.path: WITH_ID})

    assert set(running.invalid) == set(clone.restarted().invalid) == {NOTES, COPY}

    clone.push({NOTES.path: WITH_ID})
    assert list(clone.restarted().apps) == [NOTES]


def test_a_hostname_stays_with_the_live_app_when_an_admin_pulls_and_pushes(clone):
    live = AppName("zhang-san", "tool")
    clone.commit({"apps/zhang/san-tool.yaml": MINIMAL})
    put(clone.repository, live, read_app(MINIMAL))
    clone.git("pull", "--no-rebase")
    clone.git("push")

    for snapshot in (clone.repository.snapshot(), clone.restarted()):
        assert snapshot.by_label("zhang-san-tool").name == live
        assert list(snapshot.invalid) == [AppName("zhang", "san-tool")]


def test_a_snapshot_is_the_same_whichever_were_read_before_it(clone):
    chance = random.Random(7)
    paths = [NOTES.path, COPY.path, "apps/zhang/notes.yml", "apps/zhang-a/copy.yaml", "apps/stray.yaml"]
    for step in range(30):
        files = {
            path: chance.choice([MINIMAL, WITH_ID, WITH_ID, BROKEN, None]) for path in chance.sample(paths, 2)
        }
        files = {path: text for path, text in files.items() if text or (clone.path / path).exists()}
        clone.commit(files | {"README.md": str(step)})
    commits = clone.git("rev-list", "--reverse", "main").stdout.split()

    def seen(snapshot):
        return snapshot.apps, snapshot.problems, snapshot.owned_by("zhang"), snapshot.last_valid(NOTES)

    fresh = {commit: seen(StateRepository(clone.path).snapshot(commit)) for commit in commits}
    for order in (commits, commits[::3], commits[::-1], chance.sample(commits, len(commits))):
        repository = StateRepository(clone.path)
        for commit in order:
            assert seen(repository.snapshot(commit)) == fresh[commit]


def test_a_limit_that_lowers_the_memory_of_python_apps_concerns_them(clone):
    before = clone.push({NOTES.path: "version: 1\nruntime: python"})
    after = clone.push({"platform.yaml": "version: 1\nlimits: {memory: 384Mi}"})

    assert after.changed_since(before) == {NOTES}


def test_only_a_change_of_meaning_counts(clone):
    first = clone.push({NOTES.path: MINIMAL, OTHER.path: MINIMAL})
    renamed = clone.push({NOTES.path: None, "apps/zhang/notes.yml": "# A comment\n" + MINIMAL})
    given_away = clone.push({OTHER.path: MINIMAL + "owner: zhang"})
    new_defaults = clone.push({"platform.yaml": "version: 1\ndefaults: {timezone: Asia/Tokyo}"})

    assert renamed.changed_since(first) == set()
    assert given_away.changed_since(renamed) == given_away.changed_since(first) == {OTHER}
    assert new_defaults.changed_since(given_away) == {NOTES, OTHER}
    assert [app.name for app in given_away.owned_by("zhang")] == [OTHER, NOTES]
    assert (given_away.owned_by("li"), len(first.owned_by("li"))) == ([], 1)


def test_git_and_a_folder_report_the_same_misplaced_files(clone):
    causes = {
        "apps/notes.yaml": "move it",
        "app/zhang/notes.yaml": "move it",
        "apps/zhang/old/notes.yaml": "move it",
        "apps/zhang/Notes.yaml": "lower-case",
        "apps/zhang/admin.yaml": "reserved",
        "apps/zhang/notes.yaml.txt": "end in .yaml",
        "apps/li/twice.yml": "exists too",
        "apps/li/link.yaml": "a link",
    }
    ignored = ["README.md", "apps/README.md", ".gitea/workflows/check.yaml", "apps/li/.gitkeep"]
    write_files(clone.path, dict.fromkeys([*causes, *ignored, "apps/li/twice.yaml"], MINIMAL))
    (clone.path / "apps/li/link.yaml").unlink()
    (clone.path / "apps/li/link.yaml").symlink_to("twice.yaml")

    snapshot = clone.push({})

    assert not snapshot.apps
    assert snapshot.problems == read_folder(clone.path).problems
    assert {problem.path for problem in snapshot.problems} == set(causes)
    assert all(causes[problem.path] in problem.message for problem in snapshot.problems)


def test_in_a_work_tree_the_committed_file_is_the_original(clone):
    committed = clone.push({NOTES.path: WITH_ID, OTHER.path: MINIMAL})
    write_files(clone.path, {COPY.path: WITH_ID, OTHER.path: None})

    snapshot = read_folder(clone.path, committed)

    assert (list(snapshot.apps), list(snapshot.invalid)) == ([NOTES], [COPY])


@pytest.mark.parametrize("seed", range(3))
def test_what_changed_between_any_two_commits_is_the_same_however_they_were_read(clone, seed):
    chance = random.Random(seed)
    texts = [MINIMAL, WITH_ID, BROKEN, MINIMAL + "displayName: Other\n"]
    followed = []
    for step in range(12):
        name = chance.choice([NOTES, COPY, OTHER])
        followed.append(clone.push({name.path: f"{chance.choice(texts)}# {step}\n"}))
    afresh = [StateRepository(clone.repository.path).snapshot(each.commit) for each in followed]

    for earlier, later in combinations(range(len(followed)), 2):
        assert followed[later].changed_since(followed[earlier]) == afresh[later].changed_since(
            afresh[earlier]
        )
