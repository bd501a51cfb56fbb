"""Runs the programs in compiler/bug_table/ under each allocator and each protection.

As a script, prints the manual's table.
"""

import platform
import resource
import signal
from pathlib import Path

from harness.compiler import build, run_built
from harness.support import LIBRARY, TESTS, compile_program, run

BUGS = {
    "virtual_call": "Virtual call through a freed object",
    "type_confusion": "Type confusion after reuse",
    "stale_after_realloc": "Read through a stale pointer after `realloc`",
    "invalidated_iterator": "Write through an invalidated iterator",
    "double_free": "Double free, after time for reuse",
    "write_after_free": "Write after free",
    "hidden_pointer": "Write after free, through a disguised pointer",
    "overflow_by_one": "Overflow by one byte",
    "overflow_by_many": "Overflow by 200 bytes",
    "underflow_by_one": "Underflow by one byte",
    "underflow_by_many": "Underflow by 200 bytes",
    "overflow_of_large_block": "Overflow of a large block by 64 KiB",
    "overread": "Read of 2,000 bytes from a block of 48",
    "overflow_of_local": "Overflow of a local array",
    "overflow_of_global": "Overflow of a global array",
    "overflow_of_field": "Overflow into the next field",
    "far_index": "Index that lands 16 blocks away",
}

SCUDO_PATTERN = f"llvm-*/lib/clang/*/lib/**/libclang_rt.scudo_standalone-{platform.machine()}.so"
SCUDO = min(Path("/usr/lib").glob(SCUDO_PATTERN), default=Path("libclang_rt.scudo_standalone.so"))

# The library to preload, and MARKUS_OPTIONS.
ALLOCATORS = {
    "glibc": (None, ""),
    "Scudo": (SCUDO, ""),
    "markus": (LIBRARY, ""),
    "`hardened=1`": (LIBRARY, "hardened=1"),
}
PROTECTIONS = {f"`{name}`": name for name in ("pools", "tags", "bounds")}
PROTECTIONS["All three"] = ",".join(PROTECTIONS.values())
COLUMNS = [*ALLOCATORS, *PROTECTIONS]


def outcome(bug, column):
    (source,) = (TESTS / "compiler/bug_table").glob(f"{bug}.c*")
    if column in PROTECTIONS:
        flags = ["-O2", "-fno-builtin", "-iquote", TESTS / "harness/include"]
        result = run_built(build(source, PROTECTIONS[column], *flags))
    else:
        library, options = ALLOCATORS[column]
        result = run([compile_program(source)], options, library=library)
    if result.status == -signal.SIGABRT and result.stderr:
        return "detects"
    if result.status == -signal.SIGSEGV:
        return "faults"
    if result.status == 1 and result.stderr.startswith("missed: "):
        return "misses"
    result.check()
    return "prevents"


def row(cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(row(["Bug", *COLUMNS]))
    print("|---" * (len(COLUMNS) + 1) + "|")
    for bug, title in BUGS.items():
        print(row([title, *(outcome(bug, column) for column in COLUMNS)]))
