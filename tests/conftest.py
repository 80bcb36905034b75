import gc
import signal

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.platform import SHOWN_OUTPUT_CHARACTERS, Platform  # noqa: E402
from tests.support.services import need_docker, program  # noqa: E402

QUICK_END_TO_END = ("test_tools.py", "test_redeploys.py")
"""The rest of the tests of a whole platform, and Swarm's, take three quarters of all the time."""


def pytest_configure():
    # A run that is ended from outside still removes its containers, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The same examples each time, and no limit on how long one may take.
    hypothesis.settings.load_profile("ci")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives for good, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        is_end_to_end = item.nodeid.startswith("tests/end_to_end/")
        if item.path.name == "test_swarm.py" or (is_end_to_end and item.path.name not in QUICK_END_TO_END):
            item.add_marker("slow")
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = "not slow"

    # Long modules first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: (item.path.name != "test_swarm.py", item.path.parent.name != "end_to_end"))


@pytest.fixture(scope="module")
def platform_settings():
    """Override this in a module to give its platform other settings."""
    return {}


@pytest.fixture(scope="module")
def platform(platform_settings):
    """One `trueup up` on Docker for the whole module, so each test names its own apps."""
    program("caddy")
    need_docker()
    with Platform(**platform_settings) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    running = getattr(item, "funcargs", {}).get("platform")
    if report.failed and report.when == "call" and isinstance(running, Platform):
        report.sections.append(("trueup up", running.output[-SHOWN_OUTPUT_CHARACTERS:]))
    return report
