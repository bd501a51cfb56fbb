"""--protect=pools: an address never passes from one context to another."""

import json
import re
import time

import pytest

from harness.compiler import HERE, LEVELS, build, file_check, needs_compiler, run_built
from harness.support import COMMAND, LINK_MARKUS, Process, compile_program, run

pytestmark = needs_compiler

SHARED = 10
MOST_CONTEXTS, SHARED_CONTEXTS = 16384, 256


def scenarios(source):
    names = re.findall(r"\bX\((\w+)\)", (HERE / "pools" / source).read_text())
    return [(source, name) for name in names]


APART = scenarios("apart.c") + scenarios("apart.cpp")


def test_instrumentation():
    file_check("ir/pools.ll", "pools", prefix="CHECK,TWO")
    file_check("ir/pools.ll", "pools", "-markus-recursion=7", prefix="CHECK,SEVEN")


@pytest.mark.parametrize("flags", [*LEVELS, pytest.param("-O2 -flto", marks=pytest.mark.full)])
@pytest.mark.parametrize(("source", "name"), APART)
def test_contexts_stay_apart(source, name, flags):
    result = run_built(build(f"pools/{source}", "pools", *flags.split()), name).check()
    assert result.stats["bytes_released"] and result.stats["contexts"] >= 2


@pytest.mark.parametrize(("source", "name"), APART)
def test_quarantine_alone_would_share(source, name):
    program = compile_program(HERE / "pools" / source, *LINK_MARKUS)
    result = run([program, name])
    assert result.status == SHARED and result.stats["contexts"] == 0


@pytest.mark.parametrize("options", ["hardened=1", "audit=concurrent", "on_free=keep,unmap=0"])
@pytest.mark.parametrize("name", ["by_malloc", "by_realloc", "large", "two_threads"])
def test_contexts_stay_apart_with_options(name, options):
    run_built(build("pools/apart.c", "pools", "-O2"), name, options=options).check()


@pytest.mark.parametrize("name", ["by_malloc", "by_realloc", "large", "unmapped", "two_threads"])
def test_contexts_stay_apart_beside_tags_and_bounds(name):
    run_built(build("pools/apart.c", "pools,tags,bounds", "-O2"), name).check()


def test_recursion_is_remembered_as_far_as_asked():
    def contexts(*flags):
        return run_built(build("pools/tree.c", "pools", "-O2", *flags)).check().stats["contexts"]

    # A leaf is told by the last turns, left or right, that led to it.
    others = contexts("--recursion=0") - 1
    assert (contexts() - others, contexts("--recursion=7") - others) == (2**2, 2**7)


def bounded(name, level="-O2"):
    return run_built(build("pools/bounded.cpp", "pools", level), name).check()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "name",
    [
        *("same_site", "same_large_site", "same_unmapped_site", "exceptions", "long_jumps"),
        *("callbacks", "signals", "deep_recursion", "tail_calls", "short_threads"),
    ],
)
def test_contexts_are_few_and_reuse_their_blocks(name, level):
    stats = bounded(name, level).stats
    assert 0 < stats["context_pools"] < 40 and stats["contexts"] < 40
    assert stats["shared_contexts"] == 0


def test_contexts_past_the_limit_share_pools():
    stats = bounded("too_many_contexts").stats
    assert stats["contexts"] == MOST_CONTEXTS and 0 < stats["shared_contexts"] <= SHARED_CONTEXTS
    assert stats["context_pools"] <= SHARED_CONTEXTS + 10  # One block needs no pool.


@pytest.mark.parametrize("name", ["small_phases", "large_phases"])
def test_idle_pools_give_their_pages_back(name):
    result = bounded(name)
    assert result.stats["bytes_freed"] >= 159 << 20 and int(result.stdout) < 32
    assert result.stats["bytes_live"] < 1 << 20


@pytest.mark.parametrize("name", ["brief_blocks", "rare_survivors"])
def test_dead_plots_retire_within_their_pool(name):
    result = bounded(name)
    resident, spread = map(int, result.stdout.split())
    assert resident < 32 and spread < 600 and result.stats["bytes_live"] < 1 << 20
    assert name == "rare_survivors" or result.stats["bytes_retired"] > 800 << 20


def test_emptied_plots_keep_no_last_page():
    """Only the first few plots, which share their pages, may stay. The pool has some 60 spans."""
    assert int(run_built(build("pools/emptied.c", "pools", "-O2")).check().stdout) < 40


def test_retired_addresses_stay_with_their_context():
    assert (
        run_built(build("pools/apart.c", "pools", "-O2"), "retired").check().stats["bytes_retired"]
    )


def test_large_blocks_do_not_use_addresses_up():
    assert int(bounded("large_churn").stdout) < 300


def test_tail_calls_in_a_cycle_need_no_stack():
    bounded("state_machine")


def test_fork_beside_a_busy_thread():
    bounded("forks")


def test_check_names_the_protection():
    program = build("pools/bounded.cpp", "pools", "-O2")
    with Process([program, "waiting"], library=None) as process:
        while not process.output("stdout"):
            assert process.child.poll() is None
            time.sleep(0.01)
        text = run([COMMAND, "check", process.pid], library=None).check().stdout
        answer = run([COMMAND, "check", "--json", process.pid], library=None).check().stdout
    [facts] = json.loads(answer)["processes"]
    assert "protected (pools)" in text
    assert (facts["pools"], facts["tags"], facts["bounds"]) == (True, False, False)
