"""Containers and hardened units get the same markus, and no filter gets a program killed."""

import pytest

from harness.catalog import MODES, case, cases
from harness.support import FREQUENT_AUDITS, LINK_MARKUS, compile_program, run
from harness.variants import Edit, Wrap, build_variant, native

pytestmark = native

KILLED = -31
PROFILES = ["docker", "systemd"]


def filtered(name, profile=None, options="", *, inherited=True, **keywords):
    argv = [compile_program("compat/programs/filtered.c"), name]
    if profile and inherited:
        argv = [compile_program("harness/programs/confine.c"), profile, *argv]
    elif profile:
        argv.append(profile)
    return run(argv, options, **keywords)


@pytest.mark.parametrize("inherited", [True, False], ids=["inherited", "own"])
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", ["pages_move", "lowest_descriptor", "no_child_is_seen"])
def test_under_a_profile(name, profile, inherited):
    assert filtered(name, profile, inherited=inherited).check().stats["audits"]


def test_trial_takes_no_descriptor():
    filtered("lowest_descriptor_during_the_trial", "docker").check()


def test_pages_are_copied_with_the_basic_calls():
    assert "realloc copied" in filtered("pages_move", options="syscalls=basic").stderr


@pytest.mark.parametrize("inherited", [True, False], ids=["inherited", "own"])
def test_hardened_unit_has_the_tracker(inherited):
    MODES[3].require()
    options = f"{FREQUENT_AUDITS},{MODES[3].options}"
    result = filtered("no_child_is_seen", "systemd", options, inherited=inherited).check()
    assert result.stats["young_audits"]


@pytest.mark.parametrize("profile", PROFILES)
def test_reports_have_names(profile):
    assert "case_double_free" in filtered("double_free", profile).stderr


def test_fiber_gets_a_signal_stack_in_a_container():
    fiber = case("stops/manners/small_fiber_starts_the_markers")
    argv = [compile_program(fiber.source, *LINK_MARKUS), fiber.name]
    run([compile_program("harness/programs/confine.c"), "docker", *argv], fiber.options).check()


def test_hardened_unit_kills_without_the_trial():
    assert filtered("pages_move", "systemd", "syscalls=all").status == KILLED


@pytest.mark.parametrize(
    "name",
    [
        "inline_filter",
        "inline_filter_in_a_container",
        "only_threads_may_start",
        "filter_at_a_bad_address",
    ],
)
def test_program_survives(name):
    filtered(name).check()


SLOW_TO_CALL = Wrap(
    "os/sandbox.h",
    "bool sandbox_enter(enum extra extra)",
    "bool allowed = real(extra); if (allowed) sys_nap(20 * NS_PER_MS); return allowed;",
)
IMPATIENT = Edit("src/os/sandbox.c", "(1 * NS_PER_S)", "0")


def test_filter_from_another_thread_waits_for_calls_under_way():
    filtered("filter_from_another_thread", library=build_variant(SLOW_TO_CALL)).check()
    result = filtered("filter_from_another_thread", library=build_variant(SLOW_TO_CALL, IMPATIENT))
    assert "wait status" in result.stderr, str(result)


def by_snapshots(argv, **keywords):
    MODES[2].require()
    argv = [compile_program("harness/programs/confine.c"), "docker", *argv]
    options = ",".join(
        filter(None, [FREQUENT_AUDITS, MODES[2].options, keywords.pop("options", "")])
    )
    return run(argv, options, env={"CASE_CHURN_DIVISOR": 8}, **keywords)


def case_by_snapshots(case, **keywords):
    argv = [compile_program(case.source), *filter(None, [case.name])]
    return by_snapshots(argv, options=case.options, **keywords)


HELD = cases("dangling/places.c", "dangling/moving.c", "dangling/threads.c", "stale")
HELD = [each for each in HELD if each.name != "not_reused_by_mmap"]  # which makes no audit
BESIDE = cases(*(f"compat/{name}.c" for name in ["children", "fork_threads", "lowest_fd"]))


@pytest.mark.parametrize(
    "each",
    [
        pytest.param(each, id=str(each), marks=() if row % 8 == 0 else pytest.mark.full)
        for row, each in enumerate(HELD + BESIDE)
    ],
)
def test_container_marks_beside_the_program(each):
    assert case_by_snapshots(each).check().total("concurrent_audits")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("held_in_the_heap", "hit(findings->hits[i], 0);", ";"),
        ("held_in_a_freed_block", "= roots_keep_written_here", "= NULL"),
    ],
    ids=["hits_unheard", "emptied_in_the_child"],
)
def test_snapshot_finds_pointers(name, old, new):
    argv = [compile_program("compat/programs/filtered.c"), name]
    stats = by_snapshots(argv).check().stats
    assert stats["concurrent_audits"] and stats["bytes_released"] and stats["tracker"] == "none"
    faulty = build_variant(Edit("src/audit/snapshot.c", old, new))
    assert "was reused" in by_snapshots(argv, library=faulty).stderr


@pytest.mark.parametrize("name", ["kept_from_children", "wiped_in_children"])
def test_snapshot_notices_what_fork_leaves_out(name):
    argv = [compile_program("compat/programs/filtered.c"), name]
    assert by_snapshots(argv).check().stats["audits"]
    trusting = Wrap(
        "world/listing.h",
        "void listing_read_copied(range_set *copied)",
        "ranges_add(copied, 0, UINTPTR_MAX);",
    )
    assert "was reused" in by_snapshots(argv, library=build_variant(trusting)).stderr


def test_snapshot_does_not_outlive_exec():
    by_snapshots([compile_program("compat/programs/filtered.c"), "exec_beside_a_snapshot"]).check()
