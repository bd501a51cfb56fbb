"""What many busy threads share. These are counts, which need no machine with many processors."""

import pytest

from harness.catalog import MODES
from harness.sharing import MANY_PROCESSORS, count_sharing
from harness.support import compile_program, run
from harness.variants import Wrap, build_variant, native

pytestmark = native

LARGE_BLOCKS_PER_GIB = 2**30 / 70000


def test_large_blocks_seldom_take_a_lock():
    _, _, locks = count_sharing("large", 16, MANY_PROCESSORS)
    assert locks < LARGE_BLOCKS_PER_GIB


SLOW_AUDITS = Wrap(
    "audit/mark.h",
    "void mark_concurrently(struct audit *audit)",
    "int usleep(unsigned); usleep(20000); real(audit);",
)
ONLY_THE_HEAVY_WAIT = Wrap(
    "audit/auditor.h",
    "bool auditor_await(uint64_t timeout_ns)",
    "int prctl(int, ...); char name[16]; prctl(16, name);"
    'if (!__builtin_strcmp(name, "light")) __builtin_trap(); return real(timeout_ns);',
)
ALL_IN_DEBT = Wrap("audit/situation.h", "bool situation_is_in_debt(void)", "return true;")


@pytest.mark.parametrize("planted", [(), (ALL_IN_DEBT,)], ids=["as built", "planted fault"])
def test_only_threads_that_free_much_wait_for_audits(planted):
    MODES[2].require()
    library = build_variant(SLOW_AUDITS, ONLY_THE_HEAVY_WAIT, *planted)
    program = compile_program("allocator/programs/debtor.c")
    result = run([program], "audit=concurrent,young=0,retire=0", library=library)
    if planted:
        assert result.status < 0
    else:
        assert result.check().stats["throttled_us"] > 100_000
