"""Debuggers and sanitizers work on a program that has the library preloaded."""

import re
import subprocess

import pytest

from harness.building import needs
from harness.support import LIBRARY, TESTS, compile_program, run
from harness.variants import native

pytestmark = native


def debug(*commands):
    setup = ["set startup-with-shell off", f"set environment LD_PRELOAD={LIBRARY}"]
    flags = [word for command in [*setup, *commands] for word in ("-ex", command)]
    argv = ["gdb", "-nx", "-batch", *flags, compile_program("compat/programs/workers.c")]
    result = run(argv, "audit=inline,purge=0", library=None)
    if "Operation not permitted" in result.stderr:
        pytest.skip("ptrace is not allowed here")
    assert "exited normally" in result.stdout and result.total("audits") > 5, str(result)
    return result.stdout


@needs("gdb")
def test_gdb_announces_only_the_threads_of_the_program():
    output = debug("set follow-fork-mode child", "break finished", "run", "continue")
    assert "Breakpoint 1, finished" in output
    assert len(re.findall(r"\[(New|Attaching|Detaching)", output)) == 3, output


@needs("gdb")
def test_breakpoint_in_a_function_that_audits_call():
    commands = [
        "set breakpoint pending on",
        "break strtol",
        "ignore 1 1000000",
        "run",
        "info break",
    ]
    assert "already hit" in debug(*commands)


# The flags of each, and what it says about the bug that programs/sanitized.cpp has for it.
WITH_A_HEAP = {
    "clang address": ("clang++ -fsanitize=address", "heap-use-after-free"),
    "clang thread": ("clang++ -fsanitize=thread", "heap-use-after-free"),
    "clang memory": ("clang++ -fsanitize=memory", "use-of-uninitialized-value"),
    "clang leak": ("clang++ -fsanitize=leak", "detected memory leaks"),
    "gcc address": ("g++ -fsanitize=address", "heap-use-after-free"),
    "gcc static address": ("g++ -fsanitize=address -static-libasan", "heap-use-after-free"),
    "gcc thread": ("g++ -fsanitize=thread", "heap-use-after-free"),
    "gcc leak": ("g++ -fsanitize=leak", "detected memory leaks"),
}


def build_sanitized(command, folder):
    argv = [
        *command.split(),
        "-pthread",
        TESTS / "compat/programs/sanitized.cpp",
        "-o",
        folder / "program",
    ]
    try:
        subprocess.run(argv, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"{command} is not installed")
    if run([folder / "program"], library=None).status:
        pytest.skip(f"{command} does not work on this machine")
    return folder / "program"


@pytest.mark.parametrize("name", WITH_A_HEAP)
def test_sanitizer_keeps_its_heap(name, tmp_path):
    command, complaint = WITH_A_HEAP[name]
    program = build_sanitized(command, tmp_path)
    for bind_now in ("", "1"):
        result = run([program], env={"LD_BIND_NOW": bind_now})
        assert (result.status, result.stderr, result.all_stats) == (0, "", []), str(result)
    report = run([program, "bugs"]).stderr
    assert complaint in report and "markus" not in report.replace(str(TESTS), ""), report


@pytest.mark.parametrize("command", ["clang++ -fsanitize=undefined", "g++ -fsanitize=undefined"])
def test_sanitizer_without_a_heap_stays_protected(command, tmp_path):
    result = run([build_sanitized(command, tmp_path)]).check()
    assert result.stderr == "" and result.stats["active"]
