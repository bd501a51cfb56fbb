"""A pointer that is stored in a freed block counts for as long as it is there."""

import pytest

from harness.catalog import MODES, cases, selection
from harness.variants import Wrap, build_variant, native

HOLDERS = cases("stale")
QUICK = {"CASE_CHURN_DIVISOR": 8}
UNFOLLOWED = Wrap(
    "heap/strike.h",
    "void strike_take_reached(range_set *blocks, bool stopped, page_sieve *sieve)",
    "real(blocks, false, sieve); blocks->count = 0;",
)


@pytest.mark.parametrize("case", HOLDERS, ids=str)
def test_default_options(case):
    assert case.run(env=QUICK).check().stats["audits"]


@pytest.mark.parametrize(("case", "mode"), selection(HOLDERS, MODES[1:]))
def test_mode(case, mode):
    mode.run(case).check()


@native
@pytest.mark.parametrize("case", HOLDERS, ids=str)
def test_case_fails_if_freed_blocks_are_not_followed(case):
    result = case.run(env=QUICK, library=build_variant(UNFOLLOWED))
    assert "a freed block was reused" in result.stderr, str(result)
