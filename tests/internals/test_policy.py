"""The policy alone, on the facts and outcomes that audit logs record."""

import ctypes
import json
from collections import namedtuple

import pytest

from harness.catalog import MODES
from harness.support import BUILD, CC, ROOT, TESTS, compile_program, run
from harness.variants import PREPROCESSOR_FLAGS, call, native

pytestmark = native

MIB = 1 << 20
INLINE, PARALLEL, CONCURRENT = 1, 2, 3
Plan = namedtuple("Plan", "urgency markers rounds young")


def as_struct(record):
    numbers = [value for name, value in record.items() if name != "format"]
    return (ctypes.c_uint64 * len(numbers))(*numbers)


class Policy:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.forget()

    def plan(self, facts):
        answer = (ctypes.c_uint * 4)()
        self.library.plan(as_struct(facts), answer)
        return Plan(*answer)

    def replay(self, line):
        plan = self.plan(line["facts"])
        self.library.learn(as_struct(line["facts"]), as_struct(line["outcome"]))
        return plan


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("policy"), [*PREPROCESSOR_FLAGS, f"-I{BUILD}", "-O2"]
    for source in [*ROOT.glob("src/policy/*.c"), TESTS / "internals/unit/policy.c"]:
        call(*CC, *flags, "-fPIC", "-c", source, "-o", folder / f"{source.stem}.o", cwd=ROOT)
    call(*CC, "-shared", *folder.glob("*.o"), "-o", folder / "policy.so")
    return folder


@pytest.fixture
def policy(objects):
    return Policy(objects / "policy.so")


def record(folder, options, workload="churn_beside_live_blocks"):
    program = compile_program("harness/programs/workloads.c")
    run([program, workload], f"{options},audit_log={folder}/log").check()
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


@pytest.fixture(scope="module")
def first_audit(tmp_path_factory):
    return record(tmp_path_factory.mktemp("log"), "early=0", "churn")[0]


def test_policy_has_no_state_and_calls_no_other_room(objects):
    parts = [path for path in objects.glob("*.o") if path.stem != "policy"]
    for kind, name in (line.split()[-2:] for line in call("nm", "-A", *parts).splitlines()):
        assert kind in "TtRr" or name.startswith(("policy_", "__stack_chk", "_GLOBAL_")), name


def mode_of(plan):
    return "concurrent" if plan.rounds else "parallel" if plan.markers > 1 else "inline"


def disagreements(lines, plans):
    for line, plan in zip(lines, plans, strict=True):
        if (mode_of(plan), bool(plan.young)) != (line["mode"], line["young"]):
            yield line["audit"]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_log_holds_all_that_the_policy_was_told(policy, mode, tmp_path):
    """The tests below start from logged facts. This says nothing of whether a plan is right."""
    mode.require()
    lines = record(tmp_path, mode.options)
    plans = [policy.replay(line) for line in lines]
    assert len(lines) > 2 and list(disagreements(lines, plans)) == []
    # Only an audit of a program that has gone quiet is made without being due.
    assert sum(plan.urgency > 0 for plan in plans) > len(plans) / 2


def test_replay_notices_other_options(policy, tmp_path):
    MODES[2].require()
    lines = record(tmp_path, MODES[2].options)
    for line in lines:
        line["facts"]["tracker"] = 0
    assert list(disagreements(lines, [policy.replay(line) for line in lines]))


def with_heap(first_audit, live, **changes):
    heap = {"live_bytes": live, "heap_bytes": live, "markers": 2, "tracker": 1, "snapshots": 0}
    return {**first_audit["facts"], **heap, **changes}


@pytest.mark.parametrize(
    ("live_mib", "changes", "expected"),
    [
        (8, {}, "inline"),
        (100, {}, "inline"),
        (150, {}, "parallel"),
        (1000, {}, "concurrent"),
        (1000, {"pause_ms": 1000}, "inline"),
        (8, {"pause_ms": 0}, "concurrent"),
        (1000, {"tracker": 0}, "parallel"),
        (1000, {"tracker": 0, "markers": 1}, "inline"),
        (1000, {"audit": INLINE}, "inline"),
        (1000, {"audit": PARALLEL}, "parallel"),
        (8, {"audit": CONCURRENT}, "concurrent"),
    ],
    ids=str,
)
def test_mode_follows_the_heap_and_the_options(policy, first_audit, live_mib, changes, expected):
    assert mode_of(policy.plan(with_heap(first_audit, live_mib * MIB, **changes))) == expected


@pytest.mark.parametrize(("freed_mib", "asked", "due"), [(63, 0, 0), (65, 0, 1), (0, 1, 1)])
def test_nothing_is_due_below_the_floor_unless_asked(policy, first_audit, freed_mib, asked, due):
    facts = with_heap(first_audit, 8 * MIB, floor=64 * MIB, freed_resident=freed_mib * MIB)
    assert policy.plan({**facts, "asked": asked}).urgency == due


def freed_when_due(policy, facts, live):
    for freed in range(0, 100 * live, MIB):
        heap = {"heap_bytes": live + freed, "live_bytes": live, "freed_resident": freed}
        if policy.plan({**facts, **heap}).urgency:
            return freed
    return None


@pytest.mark.parametrize(("ratio", "share"), [(1, 4), (2, 1), (4, 1 / 3), (9, 1 / 8)])
def test_each_ratio_has_a_limit(policy, first_audit, ratio, share):
    facts = {**first_audit["facts"], "ratio": ratio, "tracker": 0}
    assert freed_when_due(policy, facts, 240 * MIB) == pytest.approx(share * 240 * MIB, abs=MIB)


def test_held_memory_brings_an_early_audit_sooner(policy, first_audit):
    facts = {**first_audit["facts"], "early": 1, "growing": 1, "tracker": 0}
    outcome = {**first_audit["outcome"], "duration_ns": 10_000_000}

    def due_with(held):
        policy.library.forget()
        policy.replay({"facts": facts, "outcome": {**outcome, "held_resident": held}})
        later = {**facts, "time_ns": facts["time_ns"] + 100_000_000}
        return freed_when_due(policy, later, 240 * MIB)

    assert due_with(20 * MIB) < due_with(0) - 10 * MIB


def test_ratio_of_one_brings_audits(workload):
    assert workload("churn", "ratio=1,early=0,purge=0").stats["audits"] > 0


def test_audits_that_keep_being_given_up_move_into_the_stop(policy, first_audit):
    facts = {**first_audit["facts"], "audit": CONCURRENT, "tracker": 1}
    given_up = {"facts": facts, "outcome": {**first_audit["outcome"], "cancelled": 1}}
    finished = {"facts": facts, "outcome": first_audit["outcome"]}
    lines = [given_up, given_up, finished, finished]
    assert [policy.replay(line).rounds > 0 for line in lines] == [True, True, False, True]


def test_failing_audits_hold_nobody_up_and_come_less_often(policy, first_audit):
    facts = dict(first_audit["facts"])
    outcome = {**first_audit["outcome"], "failed": 1, "released_resident": 0}
    gaps = []
    for _ in range(4):
        policy.replay({"facts": facts, "outcome": outcome})
        before = facts["freed_resident"]
        while not policy.plan(facts).urgency:
            facts["freed_resident"] += MIB
        assert policy.plan(facts).urgency == 1
        gaps.append((facts["freed_resident"] - before) // MIB)
    assert gaps == [1, 2, 4, 8]


@pytest.mark.parametrize(("regrown", "urgency"), [(1, 1), (150, 3)])
def test_heap_that_grows_back_is_held_to_the_limit(policy, first_audit, regrown, urgency):
    """200 MiB have been freed, with no audit. Only what has grown back since counts as urgent."""
    facts = {**first_audit["facts"], "audit": CONCURRENT, "tracker": 1, "young": 0}
    facts |= {"freed_resident": 200 * MIB, "shrunk_bytes": (200 - regrown) * MIB}
    facts |= {"live_bytes": regrown * MIB, "heap_bytes": (200 + regrown) * MIB}
    assert policy.plan({**facts, "growing": 1}).urgency == urgency


@pytest.mark.parametrize(
    ("rewritten", "allocated", "waits", "stays"),
    [(600, 50, 0, False), (64, 8, 100, False), (64, 8, 0, True), (600, 500, 100, True)],
)
def test_concurrent_marking_has_to_pay(policy, first_audit, rewritten, allocated, waits, stays):
    facts = {**first_audit["facts"], "live_bytes": 1024 * MIB, "tracker": 1, "young": 0}
    outcome = {**first_audit["outcome"], "live_bytes": 1024 * MIB, "waits": waits}
    outcome |= {"scanned_bytes": (1024 + rewritten) * MIB, "rewritten_bytes": rewritten * MIB}
    line = {"facts": facts, "outcome": {**outcome, "allocated_bytes": allocated * MIB}}
    concurrent = [policy.replay(line).rounds > 0 for _ in range(18)]
    assert concurrent == [True, *[stays] * 16, True]
    assert policy.plan({**facts, "audit": CONCURRENT}).rounds


@pytest.mark.parametrize(("room", "snapshot"), [(1500, False), (2100, True)])
def test_snapshot_needs_room_for_a_second_heap(policy, first_audit, room, snapshot):
    facts = {**first_audit["facts"], "live_bytes": 1024 * MIB, "heap_bytes": 1024 * MIB}
    facts |= {"tracker": 0, "snapshots": 1, "memory_bytes": room * MIB}
    assert bool(policy.plan(facts).rounds) == snapshot


def test_heap_that_has_shrunk_has_room_for_retired_memory_for_a_while(policy, first_audit):
    def audit_with(live):
        facts = {**first_audit["facts"], "live_bytes": live, "heap_bytes": live, "audit": 1}
        outcome = {**first_audit["outcome"], "scanned_bytes": live, "live_bytes": live}
        policy.replay({"facts": facts, "outcome": outcome})
        return facts

    def is_due(facts, freed, kind="bookkeeping"):
        more = {name: facts[name] + freed for name in ["freed_resident", kind]}
        return policy.plan({**facts, **more}).urgency > 0

    assert is_due(audit_with(100 * MIB), 45 * MIB)
    audit_with(1000 * MIB)
    shrunk = audit_with(100 * MIB)
    assert not is_due(shrunk, 45 * MIB) and is_due(shrunk, 60 * MIB)
    assert is_due(shrunk, 45 * MIB, kind="heap_bytes")
    assert is_due([audit_with(100 * MIB) for _ in range(400)][-1], 45 * MIB)


@pytest.mark.parametrize(
    ("processors", "pause_us", "limit"),
    [(64, 5000, 1024), (64, 10, 64), (4, 5000, 64), (2, 5000, 16)],
)
def test_each_busy_thread_has_a_budget_if_stops_are_dear(
    policy, first_audit, processors, pause_us, limit
):
    facts = {**first_audit["facts"], "processors": processors, "audit": 1, "growing": 0}
    outcome = {**first_audit["outcome"], "threads": 64, "busy_threads": 64, "duration_ns": 0}
    for _ in range(20):
        facts["time_ns"] += 5_000_000
        facts["freed_resident"] += 64 * MIB
        policy.replay({"facts": facts, "outcome": {**outcome, "pause_ns": pause_us * 1000}})

    def is_due(freed):
        more = {name: facts[name] + freed * MIB for name in ["freed_resident", "heap_bytes"]}
        return policy.plan({**facts, **more}).urgency > 0

    assert not is_due(limit - 1) and is_due(limit + 1)
