"""The programs with planted bugs, and ways to find their marked lines in a report."""

import functools
from pathlib import Path

from harness.support import TESTS, compile_program, run

EDITOR = TESTS / "diagnose/programs/editor"
REPORTED = TESTS / "diagnose/programs/reported.c"


def editor(level="-O2"):
    return compile_program(EDITOR / "main.cpp", EDITOR / "document.cpp", level)


def reported():
    return compile_program(REPORTED)


@functools.cache
def place(mark):
    """FILE:LINE of the one line that ends in this comment."""
    (found,) = [
        f"{path}:{number}"
        for path in [*EDITOR.iterdir(), REPORTED]
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.endswith((f"// {mark}", f"/* {mark} */"))
    ]
    return found


def places(stack):
    """Those of a stack in JSON that are in the program's own files."""
    own = [frame for frame in stack if frame["file"] and Path(frame["file"]).is_relative_to(TESTS)]
    return [f"{frame['file']}:{frame['line']}" for frame in own]


def markus(command, *arguments, **keywords):
    return run([command, *arguments], library=None, **keywords)
