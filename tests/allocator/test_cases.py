"""The C cases: the guarantee, reclamation, misuse and compatibility, in every mode."""

import pytest

from harness.catalog import (
    MODES,
    WITHOUT_STATS,
    case,
    cases,
    is_among,
    require_markers,
    selection,
)
from harness.support import BUILD, FREQUENT_AUDITS, compile_program, run

DANGLING = cases("dangling")
SAFETY = cases("dangling", "misuse")
COMPAT = cases("compat")
ALL = cases("dangling", "reclaim", "misuse", "compat")

# Reserved addresses and wiped contents are what protect these.
NEED_NO_SCAN = ("not_reused_by_mmap", "inside_freed_block")


@pytest.mark.parametrize("case", ALL, ids=str)
def test_default_options(case):
    result = case.run().check()
    if not is_among(case, WITHOUT_STATS):
        assert result.stats["active"]


@pytest.mark.parametrize("case", SAFETY, ids=str)
def test_keeping_freed_contents(case):
    case.run("on_free=keep", env={"CASE_CHURN_DIVISOR": 4}).check()


def moves_beside_a_scan(case, mode):
    return case.source.stem == "moving" and mode.needs_tracker


@pytest.mark.parametrize(("case", "mode"), selection(ALL, MODES, always=moves_beside_a_scan))
def test_mode(case, mode):
    result = mode.run(case).check()
    if is_among(case, WITHOUT_STATS):
        return
    if mode.options.startswith("audit=inline"):
        assert result.total("parallel_audits") == 0
    if mode.options.startswith("tracker=none"):
        assert result.total("concurrent_audits") == result.total("young_audits") == 0


@pytest.mark.parametrize(("case", "mode"), selection(cases("dangling/moving.c"), MODES[2:4]))
def test_mode_keeping_freed_contents(case, mode):
    mode.run(case, "on_free=keep").check()


@pytest.mark.parametrize(("case", "tracker"), selection(COMPAT, ["auto", "none"]))
def test_beside_a_large_heap(case, tracker):
    require_markers()
    result = case.run(f"tracker={tracker},markers=2", env={"CASE_LIVE_MIB": 256}).check()
    if not is_among(case, WITHOUT_STATS):
        assert result.total("parallel_audits") > 0


@pytest.mark.parametrize("case", cases("markers"), ids=str)
def test_marker_threads(case):
    require_markers()
    case.run("markers=2").check()


def test_threads_end_while_the_loader_frees():
    source, mode = "allocator/programs/loader_frees.c", MODES[2]
    mode.require()
    plugin = compile_program(source, "-DPLUGIN", "-shared", "-fPIC")
    result = run([compile_program(source), plugin], f"{FREQUENT_AUDITS},{mode.options}").check()
    assert result.stats[mode.counter] > 0


@pytest.mark.parametrize("case", cases("api"), ids=str)
def test_interface(case):
    case.run().check()


def assert_caught(result):
    if result.status != 1:
        result.check()
    assert "a freed block was reused" in result.stderr


@pytest.mark.parametrize("case", DANGLING, ids=str)
def test_dangling_case_fails_under_glibc(case):
    assert_caught(case.run(library=None))


@pytest.mark.parametrize("case", [c for c in DANGLING if not is_among(c, NEED_NO_SCAN)], ids=str)
def test_dangling_case_fails_without_the_scan(case):
    """It is the scan that passes these cases, not the delay that a quarantine brings."""
    unaudited = BUILD / ".libs" / "libmarkus-unaudited.so"
    assert_caught(case.run(library=unaudited, env={"CASE_CHURN_DIVISOR": 8}))


def test_growth_is_noticed_however_large_pytest_is():
    ballast = b"x" * (256 << 20)
    argv = [compile_program(case("compat/xor_list").source)]
    result = run(argv, "floor=1G", env={"CASE_CHURN_DIVISOR": 8})
    del ballast
    assert result.status == 1 and "RSS grew by" in result.stderr


def test_mode_that_does_not_run_is_noticed():
    with pytest.raises(AssertionError, match="had no parallel_audits"):
        MODES[1].run(case("compat/xor_list"), "audit=inline")
