"""The ring: blocks that die early need no audit, and are as safe as any others."""

import signal

import pytest

from harness.catalog import MODES, case, cases
from harness.variants import Edit, Wrap, build_variant, native

pytestmark = native

SIZES = [200, 8000, 300000]
OF_ONE_SIZE = (
    "protected_page",
    "survivors_",
    "idle_threads",
    "realloc_alone",
    "mapping_",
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
    "calloc_wipes_stale_writes": Edit("src/heap/heap.c", "block && request.zeroed", "false"),
    "freed_by_another_thread": Edit(
        "src/heap/chunk.c", "chunk->dead_bytes, used)) == used;", "chunk->dead_bytes, used)) + 1;"
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_planted_fault_is_caught(name):
    result = case(f"ring/service/{name}").run(library=build_variant(PLANTED[name]))
    assert result.status in (1, -signal.SIGABRT), str(result)
