"""The engine stops and starts again, under a platform that has it to itself."""

import httpx
import pytest

from reconciler.routes.table import RouteTable
from tests.support.inspection import add_note, comes_to_answer, notes_of
from tests.support.machines import NODE_IMAGE, Machine
from tests.support.platform import Platform, eventually
from tests.support.platform_apps import answers, static_site
from tests.support.platform_load import visitors

NAMES = ("one", "two", "three")


@pytest.fixture(scope="module")
def machine():
    with Machine("host") as machine, machine.entered():
        machine.load_node_image()
        yield machine


@pytest.fixture(scope="module")
def platform(machine):
    with Platform(node_image=NODE_IMAGE) as running:
        yield running


def test_apps_come_back_unasked_and_no_visitor_reaches_the_wrong_one(platform, machine):
    apps = [platform.deploy(name, answers(name)) for name in NAMES]
    site = platform.deploy("site", static_site("site"))
    for app in apps:
        add_note(app, f"of {app.slug}")
    answered = set()

    def visit(number):
        app = apps[number % len(apps)]
        response = app.get("/", timeout=httpx.Timeout(2))
        if response.status_code == 200:
            answered.add((app.slug, response.text))
        return response

    with visitors(visit, count=len(apps)):
        machine.stop_engine()
        try:
            apps[0].set_env("CHANGED", "meanwhile")
            for app in apps:
                eventually(lambda app=app: "Docker engine does not answer" in str(app.status(waitSeconds=0)))
            apps[1].call("configure", access="owner")
            eventually(lambda: RouteTable(platform.home.routes).get("ada-two").access == "owner")
            assert site.get("/").text == "site"
        finally:
            machine.start_engine()

        for app in apps:
            comes_to_answer(app, app.slug)
            assert app.settled().status == "HEALTHY"
        eventually(lambda: len(answered) >= len(apps))

    assert answered == {(name, name) for name in NAMES}
    assert [notes_of(app) for app in apps] == [[f"of {name}"] for name in NAMES]
    assert apps[0].get("/env").json()["CHANGED"] == "meanwhile"
    eventually(lambda: not any(app.status().problems for app in apps))
    eventually(lambda: len(platform.containers()) == len(apps))


def test_an_app_that_finds_the_network_full_is_told_so_and_starts_once_there_is_room(platform, machine):
    neighbour = platform.deploy("neighbour", answers("neighbour"))
    bridge = f"br-{platform.networks()[0]}"
    taken = len(machine.run("ip", "-o", "link", "show", "master", bridge).splitlines())
    fillers = platform.scratch_folder() / "fillers"
    fillers.write_text(
        "".join(
            f"link add fill{n} group 7 master {bridge} type veth peer end{n}\n" for n in range(1023 - taken)
        )
    )
    machine.run("ip", "-batch", fillers)

    try:
        app = platform.agent().prepare("late")
        app.push(answers("late"))
        eventually(lambda: "1,023 containers at most" in str(app.status(waitSeconds=0).problems))
        assert neighbour.get("/").text == "neighbour"
    finally:
        machine.run("ip", "link", "delete", "group", "7")

    comes_to_answer(app, "late")
