"""The model-based test in every mode, and the proof that it notices a broken library."""

import pytest

from harness.catalog import MODES, case
from harness.model_runs import (
    CONCURRENT,
    INLINE,
    PARALLEL,
    YOUNG,
    model_command,
    run_model,
    tallies,
)
from harness.support import BUILD, run
from harness.variants import NO_COUNT_OF_TURNS, STILL_CLOCKS, Edit, Wrap, build_variant, native

QUICK, LONG = 8000, 30000
REUSED = "a freed block that is pointed to from"


def assert_sound(mode, options, record_property, env=None, **settings):
    result = run_model(mode, options, settings=settings, env=env)
    done = tallies(result)
    assert (
        done["dangling"] > 0 and done["moves"] > 0 and done["waits"] > 0 and done["refusals"] == 0
    )
    assert result.total(mode.counter) > 0
    assert "markus: " not in result.stderr
    for name in ("operations", "allocations", "dangling", "moves", "forks"):
        record_property(f"model {name}", done[name])
    record_property("model audits", result.total("audits"))
    record_property("model runs", 1)
    return result


@pytest.mark.parametrize("on_free", ["zero", "keep"])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_mode(mode, on_free, record_property):
    assert_sound(mode, f"on_free={on_free}", record_property, operations=QUICK)


@pytest.mark.parametrize(
    "options", ["unmap_min=4096", "unmap=0", "kernel=scalar", "syscalls=basic", "census=1"]
)
def test_option(options, record_property):
    assert_sound(INLINE, options, record_property, operations=QUICK // 2, seed=2)


@pytest.mark.parametrize("mode", [CONCURRENT, YOUNG], ids=str)
def test_skipping_pages_loses_no_pointer(mode, record_property):
    result = assert_sound(mode, "skip_clean=1", record_property, operations=QUICK, seed=3)
    assert result.total("bytes_skipped") > 0


# The usual ratio, since a high one leaves a small heap without rings.
RINGS = {"options": "ratio=4", "scratch": 1}


@pytest.mark.parametrize("mode", [INLINE, PARALLEL, CONCURRENT, YOUNG], ids=str)
def test_rings(mode, record_property):
    stats = assert_sound(
        mode, record_property=record_property, operations=QUICK // 2, **RINGS
    ).stats
    assert stats["bytes_retired"] > stats["bytes_freed"] / 4


@native
@pytest.mark.parametrize(
    ("complaint", "fault"),
    [
        (REUSED, Wrap("heap/berth.h", "bool berth_strike(uintptr_t address)", "return false;")),
        (
            "lost its contents",
            Wrap("heap/chunk.h", "bool chunk_is_dead(struct ring_chunk *chunk)", "return true;"),
        ),
    ],
    ids=["pointers into retired chunks ignored", "chunks move from under survivors"],
)
def test_planted_fault_in_rings_is_caught(complaint, fault):
    settings = {"operations": 100 * QUICK, "scratch": 1}
    result = run_model(INLINE, RINGS["options"], settings=settings, library=build_variant(fault))
    assert complaint in result.stderr or "overlaps" in result.stderr, str(result)


# Under these options no freed block loses its pages, and with them what the model has stored.
CARRIERS = {"options": "retire=0,unmap=0", "freed_carriers": 1}


@pytest.mark.parametrize("mode", [INLINE, CONCURRENT, YOUNG], ids=str)
def test_pointers_in_freed_blocks(mode, record_property):
    assert_sound(mode, record_property=record_property, operations=QUICK // 2, **CARRIERS)


@native
def test_freed_blocks_that_are_not_read_are_caught():
    declaration = "void strike_take_reached(range_set *blocks, bool stopped, page_sieve *sieve)"
    unread = Wrap("heap/strike.h", declaration, "real(blocks, stopped, sieve); blocks->count = 0;")
    settings = {"operations": 100 * QUICK, "freed_carriers": 1}
    options = CARRIERS["options"]
    result = run_model(INLINE, options, settings=settings, library=build_variant(unread))
    assert REUSED in result.stderr, str(result)


STARVED = {"operations": QUICK // 2, "starve_every": 2500}

# The stack of a joined thread would otherwise stay, with any stale address on it.
NO_STACK_CACHE = {"GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0"}


@pytest.mark.parametrize("options", ["", "syscalls=basic"])
def test_descriptors_run_out_and_come_back(options, record_property):
    result = assert_sound(INLINE, options, record_property, NO_STACK_CACHE, **STARVED)
    assert 0 < result.total("audits_without_proc") < result.total("audits")


@pytest.mark.full
@pytest.mark.parametrize("seed", range(10, 18))
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_more_seeds(mode, seed, record_property):
    options = ["", "on_free=keep", "unmap_min=4096", "floor=2M"][seed % 4]
    threads = [1, 2, 3, 4, 8][seed % 5]
    settings = {"seed": seed, "threads": threads, "operations": 3 * LONG // threads}
    assert_sound(mode, options, record_property, **settings)


@pytest.mark.parametrize("library", [None, BUILD / ".libs" / "libmarkus-unaudited.so"])
def test_unprotected_allocator_is_caught(library):
    assert REUSED in run(model_command(), library=library).stderr


NO_LAST_LOOK = Wrap(
    "os/pagemap.h",
    "long pagemap_scan(int fd, enum page_query query, struct range range, range_set *found)",
    "bool stopped = lock_held(LOCK_REGISTRY);"
    "return stopped && query == PAGES_UNARMED ? 0 : real(fd, query, range, found);",
)
ONE_ROUND = Wrap(
    "policy/plan.h",
    "struct plan policy_plan(const struct lessons *lessons, const struct facts *facts)",
    "struct plan plan = real(lessons, facts); plan.rounds = plan.rounds > 0; return plan;",
)
ALL_WITHIN = "bool written_all_within(const struct memory *m, const range_set *in, range_set *out)"
QUARANTINE = "src/heap/quarantine.c"

# Each is the mode that the fault affects, the model's complaint, and the changes that plant it.
PLANTED = {
    "read-only mappings left out": (
        INLINE,
        REUSED,
        Wrap(
            "world/listing.h",
            "void listing_read(struct memory *memory)",
            "real(memory); ranges_intersect(&memory->visible, &memory->writable);",
        ),
        Wrap("world/written.h", ALL_WITHIN, "return false;"),
    ),
    "added roots left out": (
        INLINE,
        REUSED,
        Wrap("world/remembered.h", "void remembered_push_roots(range_set *set)", ""),
    ),
    "no second look at written pages": (CONCURRENT, REUSED, NO_LAST_LOOK, ONE_ROUND),
    "old block taken for young": (
        YOUNG,
        REUSED,
        Wrap(
            "heap/span.h",
            "uint64_t span_taken_since(struct span *span, unsigned group, uint32_t first_epoch)",
            "return UINT64_MAX;",
        ),
    ),
    "pages of the last epoch forgotten": (
        YOUNG,
        REUSED,
        Wrap(
            "audit/history.h",
            "void history_next_epoch(void)",
            "extern _Atomic uint32_t heap_epoch; history_restart(); heap_epoch--;",
        ),
    ),
    "written page still skipped": (
        YOUNG,
        REUSED,
        Wrap(
            "audit/history.h",
            "void history_add_pointer_free(const range_set *pages)",
            "ranges_unite(&kept, pages); real(pages);",
        ),
        Wrap(
            "audit/history.h",
            "size_t history_skip_pointer_free(range_set *pages)",
            "ranges_subtract(pages, &kept); return real(pages);",
        ),
    ),
    # A block that is freed during an audit is released by it, and not by the next.
    "release one audit early": (
        CONCURRENT,
        REUSED,
        Edit(QUARANTINE, ".candidates, slots);", ".candidates, slots | LIVE_SLOTS);"),
        Edit(QUARANTINE, "LIVE_SLOTS", "span_slots_in(span, group, SLOT_LIVE)"),
        Edit(
            "src/heap/release.c",
            "store_relaxed(&group->candidates, 0);",
            "store_relaxed(&group->candidates, 0);"
            "slots &= span_slots_in(span, number, SLOT_QUARANTINED);",
        ),
    ),
    "a clock that stands still is believed": (INLINE, REUSED, STILL_CLOCKS, NO_COUNT_OF_TURNS),
    "large blocks never released": (
        INLINE,
        "did not come back",
        Wrap("heap/large.h", "bool large_release(struct extent *block)", "return false;"),
    ),
}


@native
@pytest.mark.parametrize("fault", PLANTED)
def test_planted_fault_is_caught(fault):
    """The run ends at the first complaint, so its length is only an upper bound."""
    mode, complaint, *edits = PLANTED[fault]
    operations = QUICK if "come back" in complaint else 100 * QUICK
    result = run_model(mode, settings={"operations": operations}, library=build_variant(*edits))
    assert result.status == 1 and complaint in result.stderr, str(result)


@native
@pytest.mark.parametrize("mode", [INLINE, CONCURRENT], ids=str)
def test_clocks_that_stand_still_lose_no_pointer(mode):
    result = run_model(mode, settings={"operations": QUICK}, library=build_variant(STILL_CLOCKS))
    assert tallies(result)["waits"] > 0 and result.total("bytes_released") > 0


FORGETFUL = {
    "the result of a thread": Wrap(
        "world/remembered.h", "void remember_own_stack(size_t stack_bytes)", ""
    ),
    "a mapping of a file that is now read-only": Wrap(
        "world/remembered.h",
        "void remembered_replace(const range_set *listed)",
        "ranges_intersect((range_set *)listed, &kept); real(listed);",
    ),
}
KEEP_WRITABLE = Wrap(
    "world/listing.h",
    "void listing_read(struct memory *memory)",
    "real(memory); ranges_copy(&kept, &memory->writable);"
    "for_each (mapping, &memory->anonymous) ranges_add(&kept, mapping->start, mapping->end);",
)


@native
@pytest.mark.parametrize("place", FORGETFUL)
def test_place_that_is_forgotten_without_descriptors_is_caught(place):
    library = build_variant(KEEP_WRITABLE, FORGETFUL[place])
    settings = {**STARVED, "operations": 100 * QUICK}
    result = run_model(INLINE, settings=settings, library=library, env=NO_STACK_CACHE)
    # The pointer may have moved on by the time that its block is handed out.
    assert REUSED in result.stderr, str(result)


@native
def test_moving_pointer_is_lost_without_the_second_look():
    library = build_variant(NO_LAST_LOOK, ONE_ROUND)
    result = CONCURRENT.run(case("dangling/moving/moving_during_audit"), library=library)
    assert "a freed block was reused" in result.stderr, str(result)
