"""Debuggers and sanitizers work on a program that has the library preloaded."""

import re

import pytest

from building import needs
from support import LIBRARY, compile_program, run
from variants import native

pytestmark = native


def debug(*commands):
    setup = ["set startup-with-shell off", f"set environment LD_PRELOAD={LIBRARY}"]
    flags = [word for command in [*setup, *commands] for word in ("-ex", command)]
    argv = ["gdb", "-nx", "-batch", *flags, compile_program("programs/workers.c")]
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
