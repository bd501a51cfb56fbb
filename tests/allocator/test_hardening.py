"""The hardened heap. Each defence works alone and under hardened=1, and is absent otherwise."""

import itertools
import signal

import pytest

from harness.catalog import (
    MODES,
    cases,
    require_tracker,
    selection,
)
from harness.support import LINK_MARKUS, compile_program, run

SIZES = [24, 100, 5000, 100_000]


def act(name, size, options):
    return run([compile_program("harness/programs/defences.c", *LINK_MARKUS), name, size], options)


def numbers(name, size, options):
    return [int(word) for word in act(name, size, options).check().stdout.split()]


def switched_on(defence):
    return [f"{defence}=1", "hardened=1"]


def assert_detected(defence, name, size, kind, offset):
    for options in switched_on(defence):
        result = act(name, size, options)
        block = f"{result.stdout.strip()} ({size} bytes)"
        assert result.first_line == f"markus: {kind} of {block} at offset {offset}\n"
        assert result.status == -signal.SIGABRT
    act(name, size, f"hardened=1,{defence}=0").check()


@pytest.mark.parametrize("size", [*SIZES, 4 << 20])
def test_canary_catches_an_overflow(size):
    assert_detected("canary", "overflow_then_free", size, "overflow", size)


@pytest.mark.parametrize("size", [100, 100_000])
def test_realloc_checks_the_canary(size):
    assert_detected("canary", "overflow_then_realloc", size + 1, "overflow", size + 3)


@pytest.mark.parametrize("size", SIZES)
def test_canary_catches_an_underflow(size):
    result = act("underflow_then_free", size, "hardened=1")
    block = f"{result.stdout.strip()} ({size} bytes)"
    assert result.first_line == f"markus: underflow of {block} at offset -1\n"
    act("underflow_then_free", size, "hardened=1,canary=0,free_check=0").check()


def test_canaries_differ_between_blocks_and_between_runs():
    canaries = numbers("print_canaries", 40, "canary=1") + numbers("print_canaries", 40, "canary=1")
    assert len(set(canaries)) == 200


@pytest.mark.parametrize("options", ["canary=1", "hardened=1", "hardened=1,on_free=keep"])
def test_usable_size_is_the_requested_size(options):
    act("exact_sizes", 0, options).check()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["write_then_audit", "write_then_exit"])
def test_write_after_free(name, size):
    assert_detected("free_check", name, size, "write after free", 20)


@pytest.mark.parametrize("ending", ["", "_without_main"])
def test_detection_on_the_background_thread_is_heard(ending):
    """That thread has descriptors of its own. The program checks that its audits are concurrent."""
    require_tracker()
    result = act(f"write_then_concurrent_audit{ending}", 100, "hardened=1,audit=concurrent")
    line = f"markus: write after free of {result.stdout.strip()} (100 bytes) at offset 20"
    assert (result.status, result.stderr.splitlines()[:1]) == (-signal.SIGABRT, [line])


def test_write_after_release_is_caught_before_reuse():
    assert_detected("free_check", "write_after_release", 100, "write after free", 20)


def test_free_check_needs_wiped_blocks():
    result = act("write_then_exit", 100, "free_check=1,on_free=keep").check()
    assert result.stderr == "markus: free_check=1 ignored: it needs on_free=zero\n"


def test_random_slot():
    def rising_steps(options):
        addresses = numbers("print_addresses", 40, options)
        return sum(a < b for a, b in itertools.pairwise(addresses))

    assert rising_steps("hardened=1,random_slot=0") > 950
    assert all(rising_steps(options) < 700 for options in switched_on("random_slot"))


@pytest.mark.parametrize("size", [2000, 100_000])
def test_random_offset(size):
    def different_steps(options):
        addresses = sorted(numbers("print_addresses", size, options))
        assert all(address % 16 == 0 for address in addresses)
        steps = [b - a for a, b in itertools.pairwise(addresses)]
        return len({step for step in steps if steps.count(step) > 10})

    assert different_steps("hardened=1,random_offset=0,random_spans=0") <= 3
    assert all(different_steps(options) > 10 for options in switched_on("random_offset"))


def test_random_spans():
    def layout(options):
        addresses = numbers("print_addresses", 3000, options)
        return tuple(address - addresses[0] for address in addresses[:400])

    assert layout("") == layout("")
    assert len({layout("random_spans=1") for _ in range(3)}) == 3


def test_forked_children_choose_differently():
    def orders(options):
        return set(act("print_addresses_in_children", 40, options).check().stdout.splitlines())

    assert len(orders("")) == 1
    assert len(orders("random_slot=1")) == 2


def test_guards_between_spans_follow_their_rate():
    (none,), (few,), (many,) = (
        numbers("count_gaps", 1000, options)
        for options in ["", "guards=1,guard_every=8", "guards=1,guard_every=1"]
    )
    assert none < 5 < 20 < few < 200 < 400 < many


@pytest.mark.parametrize("name", ["count_fenced", "count_fenced_on_old_kernel"])
def test_guards_around_large_blocks(name):
    [unguarded] = numbers(name, 100_000, "hardened=1,guards=0")
    assert unguarded < 10
    assert all(numbers(name, 100_000, options) == [20] for options in switched_on("guards"))


def test_guards_leave_mappings_to_the_program():
    assert [2000] < numbers("count_mappings_on_old_kernel", 40_000, "guards=1") < [10_000]


CASES = cases("dangling", "misuse", "compat")


@pytest.mark.parametrize(("case", "mode"), selection(CASES, MODES))
def test_case(case, mode):
    mode.run(case, "hardened=1").check()
