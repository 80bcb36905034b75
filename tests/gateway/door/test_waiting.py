"""Requests that wait: through a hand-over, for a repair, for a wake, and for the door itself."""

import asyncio
import hashlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from gateway.door.waiting import REPAIR_SECONDS, WAKE_AGAIN_SECONDS
from reconciler.routes.door_link import DoorLink
from tests.support.front import ANN, BO, MOMENT_SECONDS, until, waits


@contextmanager
def under_load(front, app):
    """Reads and writes without a pause. Afterwards each has succeeded, and each write arrived once."""
    stop = Event()
    headers = front.pass_for("ann-app")

    def client(name, method):
        sent = []
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            sent += [f"{name}-{number}"] if method == "POST" else []
            target = f"/?note={sent[-1]}&delay=3" if sent else "/?delay=3"
            response = front.request(
                "ann-app", target, method=method, headers=headers, content=b"x" * len(sent)
            )
            assert response.status_code == 200, response.text
        return sent

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(client, name, method) for name, method in enumerate(["GET", "POST"] * 3)]
        try:
            yield
        finally:
            stop.set()

    assert sorted(app.notes()) == sorted(note for client in clients for note in client.result())


async def restart_door(front, link):
    front.kill_door()
    await until(lambda: not link.connected)
    front.start_door()
    await until(lambda: link.connected)


async def more_notes(app):
    so_far = len(app.notes())
    await until(lambda: len(app.notes()) > so_far + 5)


async def test_sudden_hand_overs_under_load_lose_and_repeat_nothing(front, link, start):
    app = start()
    with under_load(front, app):
        for number in range(8):
            await more_notes(app)
            async with link.handover("ann-app") as handover:
                assert await handover.pause_and_drain()
                app.kill()
                front.route("ann-app", state="starting")
                app = start(str(number), address=app.address if number % 2 else None)

    assert front.request("ann-app", headers=front.pass_for("ann-app")).json()["version"] == "7"


async def test_killing_the_door_under_load_loses_nothing_and_closes_no_websocket(front, link, start):
    app = start()
    with under_load(front, app), front.websocket("ann-app", front.pass_for("ann-app")) as socket:
        for _ in range(3):
            await more_notes(app)
            await restart_door(front, link)

        socket.send("still there?")
        assert socket.recv() == ANN.email
        assert (await link.idle_seconds(["ann-app"]))["ann-app"] == 0


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_drain_waits_for_a_request_from_before_the_deploy(link, start, visit, method):
    app = start()
    slow = visit("/?note=slow&delay=400", method=method)
    await until(app.notes)

    async with link.handover("ann-app") as handover:
        await handover.pause_and_drain()
        app.kill()
        assert (await slow).json()["version"] == "one"


async def test_a_drain_sees_a_write_that_is_approved_but_not_yet_dialled(front, link, start):
    start()
    headers = {"Host": front.host("ann-app"), "Trueup-Method": "POST", "Trueup-Uri": "/"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | front.pass_for("ann-app")).items())
    answers, as_caddy = await asyncio.open_unix_connection(front.home.sockets / "door.sock")
    as_caddy.write(f"GET / HTTP/1.1\r\n{lines}\r\n".encode())
    assert b"Trueup-Upstream" in await answers.readuntil(b"\r\n\r\n")

    async with link.handover("ann-app") as handover:
        drain = asyncio.create_task(handover.pause_and_drain())
        assert await waits(drain)
        as_caddy.close()
        assert await drain


async def test_a_hold_outlives_the_door_but_not_the_link(front, link, linked, start, visit, notes):
    start()
    async with link.handover("ann-app") as handover:
        await handover.pause_and_drain()
        await restart_door(front, link)
        await link.open_requests("ann-app", 1)

        held = visit(method="POST")
        assert await waits(held)
        assert front.request(notes, headers=front.pass_for(notes)).status_code == 200

        await linked.aclose()
        assert (await held).status_code == 200


async def test_access_that_narrows_during_a_hold_applies_to_those_waiting(front, start, visit):
    front.route("ann-app", state="starting")
    held = visit(visitor=BO)
    assert await waits(held)

    start(access="owner")
    assert (await held).status_code == 403


@pytest.mark.parametrize("same_address", [True, False])
async def test_visitors_wait_for_the_repair_of_an_app_that_died(start, visit, same_address):
    dead = start()
    dead.kill()
    body = b"x" * 3_000_000
    write, read = visit("/a?note=once", method="POST", content=body), visit()
    assert await waits(write, read)

    app = start("two", address=dead.address if same_address else None)
    seen = (await write).json()
    assert (seen["url"], seen["sha256"]) == ("/a?note=once", hashlib.sha256(body).hexdigest())
    assert seen["headers"]["trueup-user-email"] == ANN.email
    assert (await read).json()["version"] == "two"
    assert app.notes() == ["once"]


@pytest.mark.parametrize(
    ("method", "headers"), [("POST", {}), ("DELETE", {}), ("POST", {"Idempotency-Key": "1"})]
)
async def test_a_delivered_write_is_never_repeated(start, visit, method, headers):
    app = start()
    assert (await visit(method=method, headers=headers)).status_code == 200
    response = await visit("/?note=once&drop", method=method, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (502, "request_interrupted")
    assert app.notes() == ["once"]


async def test_a_hundred_first_requests_wake_an_app_once(front, link, wakes, start, visit):
    front.route("ann-app", state="asleep")
    began = time.monotonic()
    held = [visit(f"/?note={number}", method="POST", content=b"hello") for number in range(100)]
    await until(lambda: wakes)
    assert await waits(*held)
    assert set(wakes) == {"ann-app"}
    assert len(wakes) <= 1 + (time.monotonic() - began) / WAKE_AGAIN_SECONDS

    app = start()
    assert {response.status_code for response in await asyncio.gather(*held)} == {200}
    assert sorted(map(int, app.notes())) == list(range(100))


async def test_the_reconciler_hears_of_a_visitor_who_waits_for_a_start(front, link, wakes, start, visit):
    front.route("ann-app", state="starting")
    held = visit()
    await until(lambda: wakes)

    start()
    assert (set(wakes), (await held).status_code) == ({"ann-app"}, 200)


async def test_those_without_access_neither_wake_an_app_nor_keep_it_awake(front, link, wakes):
    front.route("dozing", state="asleep", access="owner")
    await link.idle_seconds(["dozing"])
    await asyncio.sleep(MOMENT_SECONDS)

    assert front.request("dozing").status_code == 401
    assert front.request("dozing", headers=front.pass_for("dozing", BO)).status_code == 403
    assert (await link.idle_seconds(["dozing"]))["dozing"] >= MOMENT_SECONDS * 0.9
    assert wakes == []


async def test_an_open_stream_counts_as_activity(front, link, start):
    start()
    with front.websocket("ann-app", front.pass_for("ann-app")):
        await asyncio.sleep(0.05)
        assert (await link.idle_seconds(["ann-app"]))["ann-app"] == 0

    async with asyncio.timeout(30):
        while not (await link.idle_seconds(["ann-app"]))["ann-app"]:
            await asyncio.sleep(0.01)


async def test_a_sleeping_apps_visitor_waits_for_a_gateway_that_is_down(front, linked, start, visit):
    front.route("ann-app", state="asleep")
    held = visit()
    done, _ = await asyncio.wait([held], timeout=REPAIR_SECONDS + 1)
    assert not done

    await linked.enter_async_context(DoorLink(front.home, lambda _: start()).running())
    assert (await held).status_code == 200
