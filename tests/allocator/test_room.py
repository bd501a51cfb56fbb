"""Living within the machine's limits, at a cost that no input can choose."""

import signal

import pytest

from harness.catalog import case, cases
from harness.variants import native

pytestmark = native

GIB = 1 << 30


@pytest.mark.parametrize("each", cases("room/limits.c"), ids=str)
def test_fits(each):
    each.run().check()


@pytest.mark.parametrize(
    "name",
    [
        "tables_go_back",
        "released_buffers_keep_few_pages",
        "sparse_heap_has_a_small_quarantine",
        "sizes_are_foretold",
    ],
)
def test_case(name):
    case(f"room/costs/{name}").run().check()


def test_refusals_do_not_each_audit():
    assert 0 < case("room/costs/refused_sizes").run().check().stats["audits"] < 50


def test_dormant_blocks_come_back_unasked():
    stats = case("room/costs/only_large_blocks_are_freed").run().check().stats
    assert stats["bytes_held"] > GIB and stats["bytes_quarantined"] < 8 * GIB


def test_sparse_buffers_pay_for_what_they_touch():
    stats = case("room/costs/sparse_buffers").run("early=0").check().stats
    assert stats["bytes_freed"] / stats["audits"] > GIB / 8


def test_sparse_buffer_of_unmap_min_faults_at_once():
    assert case("room/costs/sparse_buffer_faults_at_once").run().status == -signal.SIGSEGV
