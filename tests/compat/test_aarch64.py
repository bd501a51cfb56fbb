"""Cross-builds for AArch64, and runs the suites under qemu-user with each page size."""

import re
import sys

import pytest

from harness.aarch64 import HOST
from harness.building import needs, tool
from harness.support import EMULATOR, ROOT

CPU = "max,pauth-impdef=on"  # Arm's own way to sign a return address is very slow to emulate.
pytestmark = [
    needs(f"{HOST}-gcc", f"{HOST}-g++", "qemu-aarch64"),
    pytest.mark.skipif(bool(EMULATOR), reason="already under emulation"),
]
EVERY_PAGE_SIZE = pytest.mark.parametrize("page_kib", [4, 16, 64])

# What qemu-user 7.2 cannot run, by cause.
BEYOND_EMULATION = {
    "it keeps a record for each page of address space": [
        "sparse_mapping",
        "near_the_mapping_limit",
        "address_space_returns",
        "size_class_phases",
        "short_threads",
    ],
    "it ignores the advice": ["memory_states/guard_regions", "wipeonfork"],
    "it has a thread of its own": ["user_namespace", "absent_for_a_small_heap", "threads/named"],
    "it keeps the highest signals": ["signal_handlers", "take_no_signals"],
    "it does not return the time that an interrupted ppoll had left": ["raw_calls_time_out"],
    "it fails an assertion when a threaded program forks": [
        "fork_threads",
        "user_changes_before_first_audit",
    ],
    "it neither shows nor restarts an interrupted call": ["in_an_inline_sleep"],
    "it refuses the thread that hides our descriptors": ["lowest_fd"],
}
# It refuses a mapping of these, or hangs, where it pretends to have larger pages than the host.
BEYOND_LARGE_PAGES = [
    "private_mapping_of_dev_zero",
    "files_are_truncated",
    "compat/coroutines",
    "main_exits",
]


def emulate(build, page_kib, files, wanted, churn_divisor):
    env = {
        "MARKUS_BUILD": build,
        "MARKUS_TEST_CC": f"{HOST}-gcc",
        "MARKUS_TEST_CXX": f"{HOST}-g++",
        "MARKUS_TEST_EMULATOR": f"qemu-aarch64 -cpu {CPU} -p {page_kib * 1024} -L /usr/{HOST}",
        "CASE_CHURN_DIVISOR": churn_divisor,
    }
    beyond = [*BEYOND_EMULATION.values(), BEYOND_LARGE_PAGES if page_kib > 4 else []]
    left_out = " or ".join(name for names in beyond for name in names)
    choice = ["-k", f"({wanted}) and not ({left_out})", *(f"tests/{f}.py" for f in files)]
    pytest_run = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider"]
    summary = tool(*pytest_run, *choice, cwd=ROOT, env=env).splitlines()[-1]
    print(summary)
    assert re.match(r"\d+ passed", summary)


@EVERY_PAGE_SIZE
def test_guarantee_and_misuse(cross_build, page_kib):
    wanted = "test_default_options and (dangling or misuse) and not moving"
    emulate(cross_build, page_kib, ["allocator/test_cases"], wanted, 16)


@EVERY_PAGE_SIZE
def test_registers_of_waiting_threads(cross_build, page_kib):
    every = "test_case and held/ and not wakes" if page_kib == 4 else "test_case and each_kind"
    emulate(cross_build, page_kib, ["allocator/test_stops"], every, 16)


def test_descriptors_and_peak_memory(cross_build):
    wanted = "audits_keep_no_descriptor or do_not_strand_long_ones"
    emulate(cross_build, 4, ["allocator/test_cases"], wanted, 1)


def test_one_heap(cross_build):
    emulate(
        cross_build, 4, ["compat/test_one_heap"], "ways_into_glibc or (cxx_plugin and local)", 16
    )


@pytest.mark.full
@EVERY_PAGE_SIZE
def test_every_case(cross_build, page_kib):
    emulate(
        cross_build,
        page_kib,
        ["allocator/test_cases"],
        "test_default_options or test_marker_threads",
        4,
    )


@pytest.mark.full
@EVERY_PAGE_SIZE
def test_modes_and_controls(cross_build, page_kib):
    wanted = "dangling/ and (test_mode or fails_without_the_scan)"
    emulate(cross_build, page_kib, ["allocator/test_cases"], wanted, 16)


@pytest.mark.full
@EVERY_PAGE_SIZE
def test_interface_options_and_reports(cross_build, page_kib):
    wanted = "test_interface or test_options or test_statistics"
    emulate(
        cross_build,
        page_kib,
        ["allocator/test_cases", "allocator/test_options", "allocator/test_statistics"],
        wanted,
        1,
    )
