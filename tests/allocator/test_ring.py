"""The ring: blocks that die early need no audit, and are as safe as any others."""

import signal

import pytest

from harness.catalog import MODES, case, cases
from harness.support import BUILD
from harness.variants import Edit, Wrap, build_variant, native

pytestmark = native

SIZES = [200, 8000, 300000]
OF_ONE_SIZE = (
    "protected_page",
    "survivors_",
    "idle_threads",
    "realloc_alone",
    "mapping",
    "forks_",
)


def sizes_for(found):
    return [
        pytest.param(each, size, id=f"{each.name}-{size}")
        for each in found
        for size in (SIZES[:1] if each.name.startswith(OF_ONE_SIZE) else SIZES)
    ]


@pytest.mark.parametrize(("each", "size"), sizes_for(cases("ring/service.c")))
def test_service(each, size):
    each.run(argument=size).check()


@pytest.mark.parametrize(("each", "size"), sizes_for(cases("ring/misuse.c")))
def test_misuse_is_reported(each, size):
    words = {
        "double": "double free of",
        "invalid": "invalid free of",
        "realloc": "realloc of freed",
    }
    result = each.run(argument=size)
    assert result.status == -signal.SIGABRT, str(result)
    assert result.stderr.startswith(f"markus: {words[each.name.partition('_')[0]]} ")


POINTERS = [
    "stale_pointers_reach_no_other_block",
    "pointer_stored_in_retired_chunk",
    "pointer_in_live_block",
]


@pytest.mark.parametrize("mode", MODES[1:4], ids=str)
@pytest.mark.parametrize("name", POINTERS)
def test_pointers_count_in_every_mode(name, mode):
    mode.run(case(f"ring/service/{name}"), pace="").check()


def test_works_without_huge_pages():
    case("ring/service/every_call_in_every_thread").run("huge_pages=0").check()


PLANTED = {
    "stale_pointers_reach_no_other_block": Wrap(
        "heap/berth.h", "bool berth_strike(uintptr_t address)", "return false;"
    ),
    "pointer_stored_in_retired_chunk": Wrap(
        "heap/berth.h", "bool berth_strike(uintptr_t address)", "real(address); return false;"
    ),
    "site_that_turns_bad_is_banned": Wrap(
        "heap/lifetimes.h", "void lifetimes_ban(struct lifetimes *lifetimes, unsigned index)", ""
    ),
    "mappings_that_chunks_leave_are_joined": Edit(
        "src/heap/berth.c", "MOST_LEFT = 16", "MOST_LEFT = 1 << 20"
    ),
    "calloc_wipes_stale_writes": Edit("src/heap/heap.c", "block && request.zeroed", "false"),
    "freed_by_another_thread": Wrap(
        "heap/chunk.h", "bool chunk_is_dead(struct ring_chunk *chunk)", "return true;"
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_planted_fault_is_caught(name):
    result = case(f"ring/service/{name}").run(library=build_variant(PLANTED[name]))
    assert result.status in (1, -signal.SIGABRT), str(result)


ROWS = cases("ring/rows.c")
BUFFER_SIZES = [262146, 1048584, 900000]


@pytest.mark.parametrize("size", BUFFER_SIZES)
@pytest.mark.parametrize("each", ROWS, ids=lambda each: each.name)
def test_rows(each, size):
    result = each.run(argument=size)
    if each.name.startswith("double_free"):
        assert result.status == -signal.SIGABRT, str(result)
        assert result.stderr.startswith("markus: double free of ")
    else:
        result.check()


@pytest.mark.parametrize("mode", MODES[1:4], ids=str)
@pytest.mark.parametrize(
    "name", ["stale_pointers_reach_no_other_buffer", "survivors_keep_their_contents"]
)
def test_rows_in_every_mode(name, mode):
    mode.require()
    case(f"ring/rows/{name}").run(mode.options, argument=BUFFER_SIZES[1]).check()


NOT_WIPED = Wrap(
    "heap/retire.h",
    "bool retire_all_but_head(const struct extent *block, uint8_t *head_pages)",
    "return true;",
)
NOT_SHUT = Wrap(
    "os/guard.h", "bool guard_shut(uintptr_t at, size_t size, bool shut)", "return true;"
)
NOT_ZEROED = Wrap(
    "heap/large.h",
    "void large_hand_out(struct extent *block, bool resident, bool zeroed)",
    "real(block, resident, false);",
)
NOT_MOVED = Wrap(
    "os/pages.h", "bool pages_move(uintptr_t from, uintptr_t to, size_t size)", "return false;"
)


@pytest.mark.parametrize(
    ("name", "size", "fault"),
    [
        ("freed_buffer_faults_or_holds_zeros", BUFFER_SIZES[0], NOT_WIPED),
        ("freed_buffer_faults_or_holds_zeros", BUFFER_SIZES[1], NOT_SHUT),
        ("calloc_after_stale_writes", BUFFER_SIZES[0], NOT_ZEROED),
        ("pages_serve_again_with_no_audit", BUFFER_SIZES[0], NOT_MOVED),
        (
            "audits_take_no_faults",
            BUFFER_SIZES[1],
            Wrap("heap/survey.h", "void survey_drop_shut(range_set *pages)", ""),
        ),
        (
            "rows_make_way_for_the_program",
            BUFFER_SIZES[1],
            Wrap("heap/cache.h", "void cache_close_rows(void)", ""),
        ),
    ],
    ids=["not wiped", "not shut", "not zeroed", "not moved", "shut pages read", "not closed"],
)
def test_planted_fault_in_rows_is_caught(name, size, fault):
    result = case(f"ring/rows/{name}").run(argument=size, library=build_variant(fault))
    assert result.status == 1, str(result)


def test_stale_pointers_to_buffers_need_the_audit():
    unaudited = BUILD / ".libs/libmarkus-unaudited.so"
    result = case("ring/rows/stale_pointers_reach_no_other_buffer").run(
        argument=BUFFER_SIZES[0], library=unaudited
    )
    assert "was reused" in result.stderr, str(result)
