"""Runs the markus command, and programs for it to look at."""

import contextlib
import os
import time

import pytest

from harness.support import COMMAND, TIMEOUT_S, Process, compile_program, run

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes user ids")
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
PLAIN = "harness/programs/plain.c"


def markus(*arguments, command=COMMAND, options="", env=None, **keywords):
    env = {"MARKUS_OPTIONS": options, **(env or {})}
    return run([command, *arguments], library=None, env=env, **keywords)


@contextlib.contextmanager
def started(argv, options="", *, ready=1, **keywords):
    """A process, once it and its children have printed "ready" so many times."""
    with Process(argv, options, **keywords) as process:
        deadline = time.monotonic() + TIMEOUT_S
        while process.output("stdout").count("ready") < ready:
            assert process.child.poll() is None, process.output("stderr")
            assert time.monotonic() < deadline
            time.sleep(0.01)
        yield process


def plain(*flags):
    return compile_program(PLAIN, *flags)
