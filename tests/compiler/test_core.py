"""After `markus core`, a debugger follows the tagged pointers in a core dump."""

import resource
from pathlib import Path

import pytest

from harness.building import needs, tool
from harness.compiler import build, needs_compiler, run_built
from harness.support import COMMAND, run

pytestmark = [needs_compiler, needs("gdb")]

BLOCKS = 8
SOURCE = f"""#include <stdlib.h>
    int *volatile kept[{BLOCKS}];
    int main(void) {{
        for (int i = 0; i < {BLOCKS}; i++) {{
            *(kept[i] = malloc(20000)) = 4711;
            for (int j = 0; j < 100; j++) {{ void *volatile spacer = malloc(20000); }}
        }}
        abort();
    }}"""


def mend(*arguments):
    return run([COMMAND, "core", *arguments], library=None)


def dump(folder, protect, maker):
    (folder / "crash.c").write_text(SOURCE)
    program = build(folder / "crash.c", protect, "-g")
    if maker == "gdb":
        tool("gdb", "-batch", "-ex", "run", "-ex", "gcore core", program, cwd=folder)
    elif Path("/proc/sys/kernel/core_pattern").read_text() == "core\n":
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        limit = (resource.RLIMIT_CORE, (most, most))
        run_built(program, cwd=folder, preexec_fn=lambda: resource.setrlimit(*limit))
    cores = list(folder.glob("core*"))
    if not cores:
        pytest.skip("this kernel does not write core dumps into the working directory")
    return program, cores[0]


def values_shown(program, core):
    commands = [word for i in range(BLOCKS) for word in ("-ex", f"p *kept[{i}]")]
    shown = run(["gdb", "-batch", *commands, program, core], library=None)
    return shown.stdout.count("= 4711\n")


@pytest.mark.parametrize("maker", ["kernel", "gdb"])
def test_live_objects_are_shown(tmp_path, maker):
    program, core = dump(tmp_path, "tags", maker)
    assert values_shown(program, core) < BLOCKS
    mend(core).check()
    assert values_shown(program, core) == BLOCKS
    mended = core.read_bytes()
    mend(core).check()
    assert core.read_bytes() == mended


def test_other_files_are_left_alone(tmp_path):
    _, core = dump(tmp_path, "pools", "gdb")
    whole = core.read_bytes()
    for contents, status, cause in [
        (whole, 0, "holds no heap with tags"),
        (whole[:5000], 2, "is cut short or damaged"),
        (b"\x28\xb5\x2f\xfd", 2, "is not a core dump"),
    ]:
        core.write_bytes(contents)
        result = mend(core)
        assert result.status == status and cause in result.stdout + result.stderr
        assert core.read_bytes() == contents
