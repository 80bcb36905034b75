"""Purge, disable and hold, on a platform that retains nothing. For a restore, see test_rollback."""

import pytest

from reconciler.logs.traffic import TrafficLog
from reconciler.logs.visits import END_OF_TIME, VisitLog
from tests.support.inspection import (
    add_note,
    append_by_hand,
    as_admin,
    comes_to_answer,
    events_of,
    notes_of,
)
from tests.support.platform import eventually
from tests.support.platform_apps import answers, static_site


@pytest.fixture(scope="module")
def platform_settings():
    return {"retention_days": 0}


def has_data(app):
    return (app.platform.home.data / app.id).exists()


def test_when_retention_runs_out_the_destroyed_and_removed_are_purged_and_the_disabled_archived(platform):
    destroyed = platform.agent().prepare("one")
    destroyed.set_env("API_KEY", "secret")
    destroyed.push(answers("one"))
    destroyed.settled()
    destroyed.get()
    eventually(lambda: destroyed.status().traffic.requests and destroyed.call("logs").logs)
    removed, disabled = (platform.deploy(slug, answers(slug)) for slug in ("two", "three"))
    add_note(disabled, "kept")
    assert (has_data(destroyed), has_data(removed)) == (True, True)

    as_admin(disabled, "disable", reason="Under review")
    platform.commit_state({removed.state_path: None})
    destroyed.call("destroy", confirm=True)

    eventually(lambda: not has_data(destroyed) and not has_data(removed))
    purged = lambda: {event["appId"] for event in events_of(platform, eventType="app.purged")}  # noqa: E731
    eventually(lambda: purged() == {destroyed.id, removed.id})
    eventually(lambda: not (platform.home.logs / destroyed.id).exists())
    eventually(lambda: TrafficLog(platform.home.logs).counts(destroyed.id, 0, END_OF_TIME).requests == 0)
    assert VisitLog(platform.home.door).newest(destroyed.id) == []
    assert "API_KEY" not in platform.state_file(destroyed.state_path)
    assert destroyed.refusal("status").code == "app_not_found"
    eventually(lambda: destroyed.refusal("deploy_prepare").details.status == "PURGED")
    eventually(
        lambda: [each.name for each in (platform.home.runtime / "addresses").iterdir()] == ["ada-three"]
    )
    repositories = platform.home.repositories / "ada"
    eventually(lambda: not (repositories / "one.git").exists() and not (repositories / "two.git").exists())

    assert disabled.status().status == "DISABLED_ARCHIVED"
    assert disabled.refusal("deploy_prepare").code == "app_in_terminal_state"
    as_admin(disabled, "enable")
    comes_to_answer(disabled, "three")
    assert notes_of(disabled) == ["kept"]


def test_a_state_typed_by_hand_gets_its_date(platform):
    app = platform.deploy("by-hand", static_site("site"))
    append_by_hand(app, "state: Disabled\n")

    eventually(lambda: "stateSince" in platform.state_file(app.state_path))
    eventually(lambda: app.get().status_code != 200)


def test_a_hold_cuts_traffic_with_the_gateway_down_and_becomes_a_commit(platform):
    app = platform.deploy("rogue", answers("leaking"))
    with platform.without("gateway"):
        platform.cli("hold", "ada/rogue", "--reason", "It leaks data")
        assert app.get().status_code != 200

    assert app.get().status_code != 200
    eventually(lambda: "It leaks data" in platform.state_file(app.state_path))
    eventually(lambda: not app.containers() and not list(platform.home.holds.iterdir()))
    assert app.status().status == "DISABLED_ARCHIVED"

    as_admin(app, "enable")
    comes_to_answer(app, "leaking")
