"""The harness's options, and its place in pytest: one test for each benchmark."""

from collections.abc import Callable, Iterator

import pytest

from markus_eval import flags, report
from markus_eval.paths import InputError
from markus_eval.session import Session
from markus_eval.suites import SUITES

SESSION = pytest.StashKey[Session]()


def pytest_addoption(parser: pytest.Parser) -> None:
    flags.declare(
        parser.getgroup("markus", "measuring allocators (docs/manual/evaluation.md)").addoption
    )


def pytest_configure(config: pytest.Config) -> None:
    for suite in SUITES:
        config.addinivalue_line("markers", f"{suite.name}: {suite.title}")
    config.addinivalue_line("markers", "studies: every suite that varies the options of markus")
    if config.option.help or config.option.markers:
        return
    config.option.reportchars = "N"  # The report names what failed or was skipped.
    if getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("-n would have benchmarks disturb each other")
    try:
        config.stash[SESSION] = Session(config.option, config.invocation_params.args)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    cases = [
        pytest.param(
            suite.name,
            benchmark,
            id=f"{suite.name}/{benchmark.name}",
            marks=[getattr(pytest.mark, name) for name in (suite.name, suite.group) if name],
        )
        for suite, benchmark in metafunc.config.stash[SESSION].benchmarks
    ]
    metafunc.parametrize(("suite", "benchmark"), cases)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """With nothing to measure, pytest would make up one skipped test."""
    if not config.stash[SESSION].benchmarks:
        items.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Keeps a failure that the report will name out of pytest's own list."""
    if report.failed and dict(report.user_properties).get("in_report"):
        return "went wrong", "F", "FAILED"
    return None


def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.config.option.report_only:
        session.exitstatus = pytest.ExitCode.OK


@pytest.fixture
def evaluation(pytestconfig: pytest.Config) -> Session:
    return pytestconfig.stash[SESSION]


@pytest.fixture
def progress(
    request: pytest.FixtureRequest, capsys: pytest.CaptureFixture[str]
) -> Iterator[Callable[[str], None]]:
    """Shows what is running: on one line that changes, or in a log as a line per benchmark."""
    terminal = request.config.get_terminal_writer()
    items = request.session.items
    name = request.node.callspec.id
    heading = f"[{items.index(request.node) + 1}/{len(items)}] {name}"

    def show(step: str) -> None:
        if terminal.hasmarkup:
            with capsys.disabled():
                terminal.write(f"\r\x1b[K{heading} {step}", flush=True)

    with capsys.disabled():
        terminal.write(f"\n{heading} ", flush=True)
    yield show


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Runs after an interruption too, so finished benchmarks always get their report."""
    config = terminalreporter.config
    session = config.stash[SESSION]
    if session.changed:
        session.save()
        written = [session.file, *report.write(session.results, session.folder)]
        render = report.markdown if config.option.markdown else report.text
        terminalreporter.section("results")
        terminalreporter.line(render(session.results) + "\n")
        for path in written:
            terminalreporter.line(f"wrote {path}")
