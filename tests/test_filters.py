"""Containers and hardened units get the same markus, and no filter gets a program killed."""

import pytest

from catalog import MODES
from support import FREQUENT_AUDITS, compile_program, run
from variants import Edit, Wrap, build_variant, native

pytestmark = native

KILLED = -31
PROFILES = ["docker", "systemd"]


def filtered(name, profile=None, options="", *, inherited=True, **keywords):
    argv = [compile_program("programs/filtered.c"), name]
    if profile and inherited:
        argv = [compile_program("programs/confine.c"), profile, *argv]
    elif profile:
        argv.append(profile)
    return run(argv, options, **keywords)


@pytest.mark.parametrize("inherited", [True, False], ids=["inherited", "own"])
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", ["pages_move", "lowest_descriptor", "no_child_is_seen"])
def test_under_a_profile(name, profile, inherited):
    assert filtered(name, profile, inherited=inherited).check().stats["audits"]


def test_pages_are_copied_with_the_basic_calls():
    assert "realloc copied" in filtered("pages_move", options="syscalls=basic").stderr


@pytest.mark.parametrize("inherited", [True, False], ids=["inherited", "own"])
def test_hardened_unit_has_the_tracker(inherited):
    MODES[3].require()
    options = f"{FREQUENT_AUDITS},{MODES[3].options}"
    result = filtered("no_child_is_seen", "systemd", options, inherited=inherited).check()
    assert result.stats["young_audits"]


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
