"""What real Git sends only by accident, or at a moment that a test cannot choose."""

import gzip
import http.client
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.forges.wire import FLUSH, NO_COMMIT, packet
from tests.support.git_server import WAIT_SECONDS, Checkout, GitServer, until


def push_body(commit, pack, old=NO_COMMIT):
    return packet(f"{old} {commit} refs/heads/main\0 report-status side-band-64k".encode()) + FLUSH + pack


def whole_push(work):
    head = work.git("rev-parse", "HEAD")
    return push_body(head, work.pack(head))


def start(server, app, body, *, withheld=0, service="receive", age=0, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=WAIT_SECONDS)
    ours = {"Authorization": f"Bearer {server.token(app, age)}", "Content-Length": str(len(body))}
    path = f"/git/{app.label}.git/git-{service}-pack"
    connection.request("POST", path, body[: len(body) - withheld], ours | (headers or {}))
    return closing(connection)


def post(server, app, body, **options):
    with start(server, app, body, **options) as connection:
        response = connection.getresponse()
        return f"{response.status} {response.read().decode(errors='replace')}"


def test_gzip_body_is_inflated(server, app, work):
    work.commit(os.urandom(600_000))
    answer = post(server, app, gzip.compress(whole_push(work)), headers={"Content-Encoding": "gzip"})
    assert "ok refs/heads/main" in answer


def test_limit_applies_to_the_inflated_body(server, app):
    body = gzip.compress(bytes(11_000_000))
    answer = post(server, app, body, service="upload", headers={"Content-Encoding": "gzip"})
    assert answer.startswith("413 payload_too_large")


def test_credential_that_expires_after_the_get_is_named_where_git_shows_it(server, app, work):
    assert "\2credential_expired: " in post(server, app, whole_push(work), age=301)
    assert "ERR credential_expired: " in post(server, app, FLUSH, service="upload", age=301)
    assert server.head(app) is None


def test_stranger_is_answered_before_the_body_is_read(server, app):
    answer = post(server, app, bytes(1000), withheld=1000, headers={"Authorization": "Basic eDp5"})
    assert answer.startswith("401 unauthorized")


@pytest.mark.parametrize("sent", [["HEAD"], ["HEAD", "HEAD^{tree}"], ["HEAD:index.html"]])
def test_commit_that_is_not_complete_is_refused(server, app, work, sent):
    objects = work.git("rev-parse", *sent) + "\n"
    pack = work.run("pack-objects", "--stdout", stdin=objects.encode()).stdout
    assert "ng refs/heads/main" in post(server, app, push_body(work.git("rev-parse", "HEAD"), pack))
    assert server.head(app) is None


def test_sha256_commands_are_refused_with_the_way_out(server, app):
    assert "git init --object-format=sha1" in post(server, app, push_body("a" * 64, b"", old="0" * 64))


def test_damaged_push_is_refused_or_harmless(server, app, work):
    body, head = whole_push(work), work.git("rev-parse", "HEAD")

    @settings(derandomize=True, max_examples=25, deadline=None)
    @given(st.integers(0, len(body) - 1), st.binary(max_size=8))
    def push_damaged(cut, garbage):
        assert post(server, app, body[:cut] + garbage)[:3] in ("200", "400")
        assert server.head(app) in (None, head)

    push_damaged()


def test_of_racing_pushes_one_wins_and_the_others_are_told(server, app, work):
    bodies = {work.commit(b"%d" % number): whole_push(work) for number in range(4)}
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = dict(
            zip(bodies, pool.map(lambda body: post(server, app, body), bodies.values()), strict=True)
        )

    assert [head for head, answer in answers.items() if "ok refs/heads/main" in answer] == [server.head(app)]
    assert sum("conflict: Another push" in answer for answer in answers.values()) == len(bodies) - 1


def test_stalled_push_blocks_no_other_and_leaves_nothing(server, app, url, work):
    until(lambda: not server.in_progress())
    with start(server, app, whole_push(work), withheld=30):
        until(server.in_progress)
        assert "Deploying" in work.git("push", url, "HEAD:main")
    until(lambda: not server.in_progress())


def test_killed_server_leaves_nothing_in_the_way_and_no_git_configuration_reaches_it(tmp_path, work):
    server = GitServer(tmp_path / "home")
    app = server.new_app("notes")
    with server.in_process() as process, start(server, app, whole_push(work), withheld=30):
        until(lambda: list(server.home.repositories.glob(".scratch/*/pack/*")))
        process.kill()

    broken = tmp_path / ".gitconfig"
    broken.write_text("[not a config")
    env = {"HOME": str(tmp_path), "GIT_CONFIG_SYSTEM": str(broken), "GIT_NAMESPACE": "elsewhere"}
    with server.in_process(env):
        work.git("push", server.url(app), "HEAD:main")
        head = work.commit(b"two")
        work.git("push", server.url(app), "HEAD:main")
        assert Checkout.clone(server.url(app), tmp_path / "clone").git("rev-parse", "HEAD") == head
        until(lambda: not server.in_progress())
