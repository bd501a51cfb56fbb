"""Roots where the kernel tells little, and starting our threads beside glibc's locks."""

import pytest

from harness.catalog import MODES, case, require_markers
from harness.support import FREQUENT_AUDITS, LINK_MARKUS, compile_program, run
from harness.variants import Wrap, build_variant, native

pytestmark = native

NO_PAGEMAP = Wrap("os/pagemap.h", "int pagemap_open(void)", "return -1;")


def few_pages(name, options="", **keywords):
    return run([compile_program("allocator/programs/few_pages.c"), name], options, **keywords)


@pytest.mark.parametrize(
    "name",
    [
        "without_pagemap_scan",
        "missing_pages_of_the_heap",
        "missing_pages_of_an_added_root",
        "armed_missing_pages",
        "armed_missing_pages_of_the_heap",
        "watched_pages_of_held_blocks",
    ],
)
def test_few_pages(name):
    assert few_pages(name).check().stats["audits"] > 4


def test_armed_missing_pages_with_only_the_pagemap_file():
    assert few_pages("armed_missing_pages", "syscalls=basic").check().stats["audits"] > 4


@pytest.mark.full
def test_mapping_above_48_bits():
    few_pages("above_48_bits").check()


def test_kernel_like_gvisors():
    library = build_variant(NO_PAGEMAP)
    result = few_pages("with_a_mincore_that_says_nothing", "syscalls=all", library=library)
    assert result.check().stats["audits"] > 4


def test_profile_that_allows_only_maps():
    """As AppArmor's do, which log each refusal."""
    like_apparmor = Wrap(
        "base/sys.h",
        "int sys_open(const char *path, int flags)",
        """if (!__builtin_strstr(path, "smaps") && !__builtin_strstr(path, "pagemap"))
               return real(path, flags);
           sys_write_all(2, "refused\\n", 8);
           return -EACCES;""",
    )
    library = build_variant(like_apparmor)
    result = MODES[0].run(case("dangling/unlisted/mapped_unseen"), library=library).check()
    assert 0 < result.stderr.count("refused") <= 12 < result.stats["audits"]


@pytest.mark.parametrize("name", ["mapped_unseen", "moved_unseen", "file_written_unseen"])
def test_remembered_mappings_are_not_enough_without_the_count(name):
    declaration = (
        "bool written_all_within(const struct memory *m, const range_set *in, range_set *out)"
    )
    library = build_variant(
        Wrap("world/written.h", declaration, "return !written_pages(m, in, out);")
    )
    result = MODES[0].run(case(f"dangling/unlisted/{name}"), library=library)
    assert "a freed block was reused" in result.stderr, str(result)


def test_files_in_the_heap_must_not_be_counted():
    credulous = Wrap("os/pagemap.h", "bool pagemap_finds_no_file(struct range r)", "return true;")
    beside_a_file = case("dangling/unlisted/mapped_unseen_beside_a_file_in_the_heap")
    result = MODES[0].run(beside_a_file, library=build_variant(credulous))
    assert "a freed block was reused" in result.stderr, str(result)


def test_tracker_serves_again_after_a_passing_failure():
    fails_once = Wrap(
        "world/tracker.h",
        "const char *tracker_changes(const struct memory *memory, range_set *changed)",
        'static int calls; return ++calls == 1 ? "out of memory" : real(memory, changed);',
    )
    result = MODES[2].run(case("compat/xor_list"), library=build_variant(fails_once)).check()
    assert result.stats["abandoned_audits"] and result.stats["concurrent_audits"]


def test_no_thread_starts_from_a_forwarded_free():
    MODES[2].require()
    program = compile_program("allocator/programs/forwarded_free.c")
    assert (
        run([program], f"{FREQUENT_AUDITS},{MODES[2].options}").check().stats["concurrent_audits"]
    )


def test_failing_malloc_does_not_wait_for_a_thread_that_cannot_start():
    require_markers()
    program = compile_program("allocator/programs/no_memory_in_loader.c", *LINK_MARKUS)
    run([program], MODES[1].options).check()
