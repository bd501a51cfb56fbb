"""Parts of the library alone, under sanitizers. Each test is also shown a broken part."""

import pytest

from harness.support import run
from harness.variants import DEBUG, Edit, build_with_parts, library_sources, native

pytestmark = native

SCALAR = "src/scan/kernel_scalar.c"

UNITS = {
    "kernels": ("src/scan/kernel", Edit(SCALAR, "offset < span_bytes", "offset + 1 < span_bytes")),
    "ranges": ("src/os/ranges", Edit("src/os/ranges.c", "start > last->e", "start >= last->e")),
}


def run_unit(folder, name, *edits):
    parts = [part for part in library_sources() if part.startswith(UNITS[name][0])]
    program = build_with_parts(
        folder, f"internals/unit/{name}.c", parts, *edits, sanitize="address,undefined"
    )
    return run([program], library=None, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize("name", UNITS)
def test_agrees_with_a_naive_model(name, tmp_path):
    run_unit(tmp_path, name).check()


@pytest.mark.parametrize("name", UNITS)
def test_off_by_one_is_caught(name, tmp_path):
    assert f"{name}.c:" in run_unit(tmp_path, name, UNITS[name][1]).stderr


# Pages cannot move under ThreadSanitizer, and a ring would rest whenever huge ones came slowly.
ANY_PAGES = Edit("src/heap/chunk.c", "|| !must_be_huge", "|| true")


def build_for_races(folder, *edits):
    rooms = ("src/format/", "src/base/", "src/os/", "src/heap/")
    wanted = (*rooms, "src/audit/cycle", SCALAR)
    parts = [name for name in library_sources() if name.startswith(wanted)]
    parts.remove("src/os/sanitizer.c")  # It runs before ThreadSanitizer has started.
    return build_with_parts(
        folder, "internals/unit/threads.c", parts, DEBUG, ANY_PAGES, *edits, sanitize="thread"
    )


def run_for_races(program, part):
    # ThreadSanitizer's own layout does not survive the widest address randomisation.
    return run(["setarch", "-R", program, part], library=None)


def test_no_data_race(tmp_path):
    program = build_for_races(tmp_path)
    for part in ("lock", "arena", "heap", "rings", "strike", "release"):
        run_for_races(program, part).check()


@pytest.mark.full
def test_lock_that_orders_nothing_is_caught(tmp_path):
    unordered = "atomic_exchange_explicit(&lock->word, UNLOCKED, memory_order_relaxed)"
    edit = Edit("src/base/lock.c", "atomic_exchange(&lock->word, UNLOCKED)", unordered)
    assert "data race" in run_for_races(build_for_races(tmp_path, edit), "lock").stderr
