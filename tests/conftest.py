"""The switches that add the slow parts of the suite, and shared fixtures."""

import resource
import tempfile
from pathlib import Path

import pytest

from building import tool
from support import BUILD, EMULATOR, compile_program, run

OPTIONAL = {
    "full": "run every case in every mode, not a selection",
    "apps": "run every application test, not a selection",
}


def pytest_addoption(parser):
    for name, meaning in OPTIONAL.items():
        parser.addoption(f"--{name}", action="store_true", help=meaning)


def pytest_configure():
    # Many tests make a program abort on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def pytest_collection_modifyitems(config, items):
    unwanted = [name for name in OPTIONAL if not config.getoption(name)]
    left_out = [item for item in items if any(map(item.get_closest_marker, unwanted))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if not any(map(item.get_closest_marker, unwanted))]


@pytest.fixture
def workload():
    """Runs one of programs/workloads.c, and asserts that it succeeds."""

    def run_workload(name, options="", **keywords):
        return run([compile_program("programs/workloads.c"), name], options, **keywords).check()

    return run_workload


@pytest.fixture(scope="session")
def installed():
    """The command as `make install` leaves it, in a folder that any user can read."""
    if EMULATOR:
        pytest.skip("the command starts native programs")
    with tempfile.TemporaryDirectory(prefix="markus-installed-") as name:
        Path(name).chmod(0o755)
        tool("make", "-C", BUILD, "install", f"DESTDIR={name}")
        [command] = Path(name).rglob("bin/markus")
        yield command
