"""However a program reaches an allocator, it gets the same heap: ours."""

import subprocess
import sys

import pytest

from harness.catalog import CASE_LINE
from harness.support import CC, EMULATOR, LINK_MARKUS, TESTS, compile_program, run

SOURCE = TESTS / "compat/programs/one_heap.c"
SHARED = ("-shared", "-fPIC")
OTHERS = {
    "jemalloc": ["libjemalloc.so.2"],
    "tcmalloc_minimal": ["libtcmalloc_minimal.so.4"],
    "mimalloc": ["libmimalloc.so.3", "libmimalloc.so.2"],
}
CTYPES = """
import ctypes
libc = ctypes.CDLL("libc.so.6")
libc.strdup.restype = ctypes.c_void_p
for _ in range(1000):
    text = ctypes.c_void_p(libc.strdup(b"for the caller to free"))
    libc.free(text)
print(ctypes.CDLL(None).markus_block_state(text))
"""


@pytest.mark.parametrize("name", [name for name, _ in CASE_LINE.findall(SOURCE.read_text())])
def test_ways_into_glibc(name):
    library = compile_program(SOURCE, "-DLIBRARY", *SHARED)
    assert run([compile_program(SOURCE, library, "-rdynamic"), name]).check().stderr == ""


@pytest.mark.skipif(bool(EMULATOR), reason="Python is native")
def test_foreign_function_interface():
    quarantined = "2\n"
    assert run([sys.executable, "-c", CTYPES]).check().stdout == quarantined


def linked_with(name):
    for soname in OTHERS[name]:
        path = subprocess.check_output([*CC, f"-print-file-name={soname}"], text=True).strip()
        if path != soname:
            flags = (f"-DLIBRARY={name}", path)
            return [compile_program("compat/programs/other_allocators.cpp", *flags), soname]
    pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("options", ["", "hardened=1"])
@pytest.mark.parametrize("name", OTHERS)
def test_calls_of_a_linked_allocator(name, options):
    assert "markus" not in run(linked_with(name), options).check().stderr


@pytest.mark.parametrize("name", OTHERS)
def test_an_excluded_program_keeps_its_allocator(name):
    result = run(linked_with(name), "exclude=other_allocators")
    assert result.status == 1 and "is in state 0, not 1" in result.stderr


@pytest.mark.parametrize("loading", ["cxx_local", "cxx_global_and_lazy", "cxx_after_a_c_library"])
@pytest.mark.parametrize("flag", ["-static-libstdc++", "-DREPLACES", "-DPLAIN"])
def test_cxx_plugin_in_a_c_host(flag, loading):
    plugin = compile_program("compat/programs/cxx_plugin.cpp", flag, *SHARED)
    run([compile_program("harness/programs/plugin_host.c"), loading, plugin]).check()


def test_program_that_has_only_our_operators():
    flags = ("-fno-exceptions", "-Wl,--as-needed,-z,lazy", *LINK_MARKUS)
    program = compile_program("compat/programs/bare_operators.cpp", *flags)
    assert b"libstdc++" not in program.read_bytes().partition(b"GCC:")[0]
    run([program], library=None).check()
