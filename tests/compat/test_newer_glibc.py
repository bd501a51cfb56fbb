"""The C cases on Debian 13's glibc, which makes and cancels blocking calls in another way."""

import pytest

from harness.catalog import cases, require_markers
from harness.support import BUILD, LIBRARY, compile_program, run
from harness.variants import Wrap, build_variant, call, native

FOLDER = next((BUILD / "newer-glibc/usr/lib").glob("*-linux-gnu"), None)
pytestmark = [native, pytest.mark.skipif(not FOLDER, reason="`tools/dev test` fetches this glibc")]

# The rest run with --full.
USUAL = (
    "stops/blocked/",
    "compat/waits",
    "compat/cancellation",
    "compat/transfers",
    "libc_threads",
)
ALL = cases("stops", "compat", "dangling", "reclaim", "misuse", "api")


def on_newer_glibc():
    loader = next(FOLDER.glob("ld-linux*"))
    return [f"-Wl,--dynamic-linker={loader},-rpath,{FOLDER},--disable-new-dtags"]


def run_case(case, **keywords):
    return case.run(more_flags=on_newer_glibc(), **keywords)


def test_that_glibc_is_the_one_in_use():
    program = compile_program("harness/programs/workloads.c", *on_newer_glibc())
    assert f"{FOLDER}/libc.so.6" in run([program, "print_mappings_of_large_heap"]).check().stdout


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            case, marks=() if any(part in str(case) for part in USUAL) else pytest.mark.full
        )
        for case in ALL
    ],
    ids=str,
)
def test_case(case):
    if "markers_" in case.name or "room_is_kept" in case.name:
        require_markers()
    run_case(case).check()


def test_call_that_is_not_recognised_is_caught():
    declaration = "void *cancellable_recognise(const ucontext_t *context, struct system_call *call)"
    library = build_variant(Wrap("world/cancellable.h", declaration, "return 0;"))
    (sleeps,) = [case for case in ALL if case.name == "sleeps_that_proc_hides_are_whole"]
    run_case(sleeps).check()
    assert "Interrupted system call" in run_case(sleeps, library=library).stderr


def definitions(library):
    """For each name, the address of each of its versions."""
    found = {}
    for line in call("nm", "-D", "--defined-only", library).splitlines():
        address, _, symbol = line.split()
        name, _, version = symbol.replace("@@", "@").partition("@")
        found.setdefault(name, {})[version] = address
    return found


def test_wrapper_names_its_versions_where_those_differ():
    """One without a version would take the calls of them all."""
    theirs = definitions(FOLDER / "libc.so.6")
    for name, ours in definitions(LIBRARY).items():
        if len(set(theirs.get(name, {}).values())) > 1:
            assert ours.keys() <= theirs[name].keys(), name
