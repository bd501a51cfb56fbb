"""The switches that add the slow parts of the suite, and shared fixtures."""

import resource
import tempfile
from pathlib import Path

import pytest

from harness.aarch64 import build_for_aarch64
from harness.building import tool
from harness.desktops import Desktop
from harness.support import BUILD, EMULATOR, compile_program, run

OPTIONAL = {
    "full": "run every case in every mode, not a selection",
    "apps": "run every application test, not a selection",
}


def pytest_addoption(parser):
    for name, meaning in OPTIONAL.items():
        parser.addoption(f"--{name}", action="store_true", help=meaning)
    parser.addoption(
        "--most-skips",
        type=float,
        metavar="PERCENT",
        help="fail if more of the tests than this are skipped, or all those of one file",
    )


def pytest_configure():
    # Many tests make a program abort on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def pytest_collection_modifyitems(config, items):
    unwanted = [name for name in OPTIONAL if not config.getoption(name)]
    left_out = [item for item in items if any(map(item.get_closest_marker, unwanted))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if not any(map(item.get_closest_marker, unwanted))]


def pytest_sessionfinish(session):
    limit = session.config.getoption("most_skips")
    if limit is None or hasattr(session.config, "workerinput"):
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    ran = [*reporter.stats.get("passed", []), *reporter.stats.get("failed", [])]
    skipped = reporter.stats.get("skipped", [])
    idle_files = {report.fspath for report in skipped} - {report.fspath for report in ran}
    faults = [f"every test of {name} was skipped" for name in sorted(idle_files)]
    if len(skipped) > (total := len(ran) + len(skipped)) * limit / 100:
        faults.append(f"{len(skipped)} of {total} tests were skipped, which is over {limit:g}%")
    for fault in faults:
        reporter.write_line(f"\n--most-skips: {fault}", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def workload():
    """Runs one of harness/programs/workloads.c, and asserts that it succeeds."""

    def run_workload(name, options="", **keywords):
        return run(
            [compile_program("harness/programs/workloads.c"), name], options, **keywords
        ).check()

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


@pytest.fixture
def desktop(installed, tmp_path):
    return Desktop(installed, tmp_path)


@pytest.fixture(scope="session")
def cross_build():
    """The folder of a build for AArch64."""
    return build_for_aarch64()
