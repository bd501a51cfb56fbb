"""The model and the core cases on a library that checks its invariants and its lock order, and that
traps on undefined behaviour. The traps need no run-time library, which would call malloc."""

import signal

import pytest

from harness.catalog import MODES, cases, selection
from harness.model_runs import INLINE, run_model, tallies
from harness.variants import DEBUG, Edit, Wrap, build_variant, native

pytestmark = native

UBSAN = ("-O1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


def checked_library():
    return build_variant(DEBUG, flags=UBSAN)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_model(mode):
    result = run_model(mode, settings={"operations": 2500, "seed": 4}, library=checked_library())
    assert tallies(result) and result.total(mode.counter) > 0


# Of the cases, too, only a selection runs without --full.
CASES = [
    pytest.param(*each.values, id=each.id, marks=pytest.mark.full if number % 4 else ())
    for number, each in enumerate(
        selection(cases("dangling", "reclaim", "misuse", "compat"), MODES)
    )
    if not each.marks
]


@pytest.mark.parametrize(("case", "mode"), CASES)
def test_case(case, mode):
    mode.run(case, library=checked_library()).check()


@pytest.mark.full
def test_locks_out_of_order_are_caught():
    edit = Edit("src/heap/extent.c", "rank = LOCK_ZONE", "rank = LOCK_AUDIT")
    result = run_model(INLINE, settings={}, library=build_variant(DEBUG, edit, flags=["-O0"]))
    assert "markus: internal error at src/base/lock.c" in result.stderr


@pytest.mark.full
def test_undefined_behaviour_is_caught():
    edit = Edit("src/heap/shadow.c", "<< bits.first % 64", "<< bits.first")
    result = run_model(INLINE, settings={}, library=build_variant(edit, flags=UBSAN))
    assert result.status in (-signal.SIGILL, -signal.SIGTRAP)


def test_system_call_under_a_zones_lock_is_caught():
    locked = Wrap(
        "heap/zone.h",
        "void zone_lock(struct zone *zone)",
        "bool pages_discard(uintptr_t, size_t); real(zone); pages_discard(0, 0);",
    )
    result = run_model(INLINE, settings={}, library=build_variant(DEBUG, locked, flags=["-O0"]))
    assert "markus: internal error at src/os/pages.c" in result.stderr
