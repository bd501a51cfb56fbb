"""What the library exports and loads, and what it says about misuse."""

import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness.support import CC, LIBRARY, LINK_MARKUS, ROOT, compile_program, exports, run

ALLOCATION = """
    malloc calloc realloc reallocarray free free_sized free_aligned_sized posix_memalign
    aligned_alloc memalign valloc pvalloc malloc_usable_size mallinfo mallinfo2 malloc_info
    malloc_stats mallopt malloc_trim __libc_malloc __libc_calloc __libc_realloc __libc_free
    __libc_memalign __libc_valloc __libc_pvalloc
"""
OPERATOR = re.compile(r"_Z(nw|na|dl|da)")
OTHER_ALLOCATORS = re.compile(r"(m|r|x|s|d|sd|n)allocx$|tc_|mi_|MallocExtension_GetAllocatedSize$")
SIZES = [48, 5000, 300_000, 4 << 20]


def test_exports_only_the_interface_and_calls_of_glibc():
    header = (ROOT / "include" / "markus.h").read_text()
    declared = set(re.findall(r"\b(markus_\w+)\(", header)) - {"markus_default_options"}
    libc = subprocess.check_output([*CC, "-print-file-name=libc.so.6"], text=True).strip()
    exported = {name for name in exports(LIBRARY) if not name.startswith("markus_rt_")}

    operators = set(filter(OPERATOR.match, exported))
    assert len(operators) == 20
    assert exported >= {*ALLOCATION.split(), *declared}
    exported -= set(filter(OTHER_ALLOCATORS.match, exported))
    assert exported - operators - declared - {*ALLOCATION.split()} - exports(libc) == set()


def test_c_program_loads_no_other_library(workload):
    def libraries(**keywords):
        mappings = workload("print_mappings_of_large_heap", **keywords).stdout
        return set(re.findall(r"/([\w+-]+)\.so", mappings))

    assert libraries() - libraries(library=None) == {"libmarkus"}


def misuse(name, size, options=""):
    return run([compile_program("harness/programs/misuse.c", *LINK_MARKUS), name, size], options)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("double_free", "double free of {address} (N bytes)"),
        ("double_sized_free", "double free of {address} (N bytes)"),
        ("free_after_realloc", "double free of {address} (N bytes)"),
        ("free_interior", "invalid free of {address}"),
        ("free_unaligned", "invalid free of {address}"),
        ("free_global", "invalid free of {address}"),
        ("free_mapping", "invalid free of {address}"),
        ("free_wild", "invalid free of {address}"),
        ("realloc_freed", "realloc of freed block {address} (N bytes)"),
        ("realloc_interior", "invalid realloc of {address}"),
        ("realloc_global", "invalid realloc of {address}"),
        ("size_too_large", "wrong size {fourfold} in free of {address} (N bytes)"),
        ("size_too_small", "wrong size 1 in free of {address} (N bytes)"),
        ("aligned_size_too_large", "wrong size {fourfold} in free of {address} (N bytes)"),
    ],
)
def test_misuse_gets_one_line_and_an_abort(name, message, size):
    result = misuse(name, size)
    if result.status != -signal.SIGABRT:
        result.check()
    address, usable = result.stdout.split()
    expected = "markus: " + message.format(address=address, fourfold=4 * size) + "\n"
    # The block's size may or may not include its byte of padding.
    allowed = [expected.replace("(N ", f"({int(usable) + padding} ") for padding in (0, 1)]
    assert result.status == -signal.SIGABRT
    assert result.first_line in allowed


@pytest.mark.parametrize(
    ("size", "options", "read"),
    [
        (48, "", "0"),
        (48, "on_free=keep", "1"),
        (300_000, "", "0"),
        (4 << 20, "", "fault"),
        (4 << 20, "on_free=keep", "fault"),
        (4 << 20, "unmap=0", "0"),
        (4 << 20, "unmap_min=16M", "0"),
        (70_000, "unmap_min=4096", "fault"),
    ],
)
def test_what_a_stale_read_sees(size, options, read):
    result = misuse("read_freed", size, options)
    seen = "fault" if result.status == -signal.SIGSEGV else result.check().stdout.split()[-1]
    assert seen == read


def test_malloc_info_writes_xml(workload):
    assert ElementTree.fromstring(workload("malloc_info").stdout).tag == "malloc"


def test_malloc_stats_reports_on_standard_error(workload):
    numbers = map(int, re.findall(r"\d+", workload("malloc_stats").stderr))
    assert any(1 << 20 <= number < 2 << 20 for number in numbers)


@pytest.mark.parametrize(
    "name", ["globals_hold_blocks", "thread_locals_hold_blocks", "deepbind", "lazy_deepbind"]
)
def test_plugin(name):
    plugin = compile_program("harness/programs/plugin.c", "-shared", "-fPIC")
    result = run([compile_program("harness/programs/plugin_host.c"), name, plugin]).check()
    assert result.stats["audits"] > 0
