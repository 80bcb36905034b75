"""Trueup as people first meet it: installed elsewhere, without Docker, or through the demo."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.platform import Platform, eventually, is_running, plain_environment
from tests.support.platform_apps import answers, crashes_at_start, static_site
from tests.support.platform_git import git
from tests.support.services import program
from tests.support.wheels import CHECKOUT, build_wheel

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


@pytest.fixture
def no_engine(tmp_path):
    """The environment of a machine with Caddy on its PATH and no Docker engine."""
    program("node")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "caddy").symlink_to(program("caddy"))
    return {"DOCKER_HOST": f"unix://{tmp_path}/none", "PATH": f"{tmp_path}/bin:{plain_environment()['PATH']}"}


def install(requirement, folder):
    """Install in a new environment that borrows the dependencies of this one, but not its Trueup."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    next(folder.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--ignore-installed", "--no-compile", *OFFLINE]
    subprocess.run([*pip, requirement], check=True, cwd=folder)
    return folder / "bin" / "trueup"


def git_url(folder):
    git(folder, "init", "--quiet")
    git(folder, f"--work-tree={CHECKOUT}", "add", "--all")
    git(folder, "commit", "--quiet", "--message", "The checkout as it stands")
    return f"git+file://{folder}"


def files_installed_with(trueup):
    [packages] = trueup.parents[1].glob("lib/*/site-packages")
    files = (path.relative_to(packages) for path in packages.rglob("*") if path.is_file())
    return {path for path in files if path.suffix != ".pyc" and not path.parts[0].endswith(".dist-info")}


@pytest.fixture(scope="module")
def trueup(tmp_path_factory):
    return install(build_wheel(tmp_path_factory.mktemp("source")), tmp_path_factory.mktemp("installed"))


def test_installing_from_git_gives_what_the_wheel_does(trueup, tmp_path_factory):
    from_git = install(git_url(tmp_path_factory.mktemp("source")), tmp_path_factory.mktemp("installed"))

    assert files_installed_with(from_git) == files_installed_with(trueup)
    assert Path("reconciler/routes/Caddyfile.tmpl") in files_installed_with(from_git)


def test_the_wheel_has_every_file_of_the_packages(trueup):
    tracked = git(CHECKOUT, "ls-files", "gateway", "reconciler").stdout.splitlines()
    present = {Path(name) for name in tracked if (CHECKOUT / name).exists()}

    # That one is there as trueup/__main__.py.
    assert present - files_installed_with(trueup) == {Path("gateway/install/bootstrap.py")}


def test_the_wheel_carries_all_that_a_server_needs(trueup):
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    shipped = trueup.parents[1] / "share/trueup"

    assert files(shipped / "deploy") == files(CHECKOUT / "deploy")
    assert files(shipped / "guestbook") == files(CHECKOUT / "examples/guestbook")
    assert (shipped / "constraints.txt").read_text() == (CHECKOUT / "constraints.txt").read_text()
    assert Path("trueup/__main__.py") in files_installed_with(trueup)


def test_an_installed_copy_runs_apps_outside_the_checkout_and_without_docker(trueup, no_engine):
    with Platform(program=trueup, environment=no_engine, node_image=None) as platform:
        assert "not isolated" in platform.output
        app = platform.deploy("notes", answers("one"))
        app.push(crashes_at_start())
        assert app.settled().failure.code == "health_check_failed"
        assert app.get("/").text == "one"
        assert platform.deploy("site", static_site("hello")).get("/").text == "hello"
        assert (
            "<html"
            in platform.http.get("/", headers={"Host": "no-app.apps.localhost", "Accept": "text/html"}).text
        )

        browser = platform.session()
        assets = re.findall(r'"(/internal-apps/assets/[^"]+)"', browser.get("/internal-apps").text)
        assert {browser.get(asset).status_code for asset in assets} == {200}

        pid = app.get("/pid").json()
        assert is_running(pid)
        platform.cli("down")
        eventually(lambda: not is_running(pid))


def test_the_demo_deploys_its_example_and_leaves_nothing_behind(tmp_path):
    program("caddy")
    program("node")
    environment = plain_environment() | {"INTERNAL_APP_NODE_IMAGE": "host", "TMPDIR": str(tmp_path)}

    printed = subprocess.check_output(
        [sys.executable, CHECKOUT / "examples" / "demo.py", "--once"], env=environment, text=True
    )

    assert re.search(r"http://demo-guestbook\.apps\.localhost:\d+", printed)
    assert "claude mcp add --transport http" in printed
    assert list(tmp_path.iterdir()) == []
