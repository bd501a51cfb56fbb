"""Counts what 64 busy threads share, in a library that believes each to have a processor."""

from harness.support import TESTS, compile_program, run
from harness.variants import Wrap, build_variant

MANY_PROCESSORS = Wrap("os/limits.h", "unsigned limits_processors(void)", "return 64;")
COUNTING = ("-include", str(TESTS / "harness/counting.h"))


def count_sharing(kind, gibibytes, *changes):
    """Returns the stops, atomic writes and locks for each GiB freed."""
    library = build_variant(*changes, flags=COUNTING)
    program = compile_program("allocator/programs/crowd.c")
    result = run([program, kind, gibibytes * 1024], library=library).check()
    counts = (result.stats["pauses"], *map(int, result.stdout.split()))
    return [count * 2**30 / result.stats["bytes_freed"] for count in counts]
