"""The stop: blocked threads are left alone, their registers count, and nobody can tell."""

import sys

import pytest

from harness.catalog import MODES, case, cases, require_markers, selection
from harness.support import run
from harness.variants import NO_COUNT_OF_TURNS, STILL_CLOCKS, Edit, Wrap, build_variant, native

HELD = cases("stops/held.c")
INLINE = MODES[0]
NEED_MARKERS = ("markers_", "room_is_kept")
REUSED = "a freed block was reused"


@pytest.mark.parametrize("case", cases("stops"), ids=str)
def test_case(case):
    if any(part in case.name for part in NEED_MARKERS):
        require_markers()
    case.run(env={"CASE_CHURN_DIVISOR": 2}).check()


def wakes_in_a_scan(case, mode):
    return "wakes" in case.name and mode is INLINE


@pytest.mark.parametrize(("case", "mode"), selection(HELD, MODES, always=wakes_in_a_scan))
def test_held_in_mode(case, mode):
    mode.run(case).check()


def test_held_keeping_freed_contents():
    case("stops/held/in_each_kind_of_wait").run("on_free=keep").check()


# Each is the case that must notice, and the fault.
PLANTED = {
    "a handler runs on a gated thread": (
        "in_a_handler",
        Wrap(
            "world/handlers.h", "void *handlers_wrap(int number, void *handler)", "return handler;"
        ),
        Wrap("world/handlers.h", "void handlers_verify(void)", ""),
    ),
    "a hidden handler goes unnoticed": (
        "in_a_handler_that_was_set_inline",
        Wrap("world/handlers.h", "void handlers_verify(void)", ""),
    ),
    "a cancellation skips the gate": (
        "after_a_cancellation",
        Edit("src/world/gate.c", "actions & _UA_CLEANUP_PHASE", "0"),
    ),
    "vector registers are not kept": (
        "in_each_kind_of_wait",
        Wrap("base/arch.h", "void arch_save_vectors(void *area)", ""),
    ),
    "an old block is taken for young": (
        "in_an_inline_sleep",
        Wrap(
            "audit/elders.h",
            "bool elders_strike(const struct stop *stop, bool young)",
            "return true;",
        ),
    ),
    "a thread wakes during the scan": (
        "by_a_thread_that_wakes_during_the_scan",
        Wrap("world/stop.h", "const char *stop_verify(const struct stop *stop)", "return 0;"),
    ),
    "a clock that stands still is believed": (
        "by_a_thread_that_wakes_during_the_scan",
        STILL_CLOCKS,
        NO_COUNT_OF_TURNS,
    ),
}


@native
@pytest.mark.parametrize("fault", PLANTED)
def test_planted_fault_is_caught(fault):
    """The run ends at the first complaint, so the number of rounds is only an upper bound."""
    name, *edits = PLANTED[fault]
    result = INLINE.run(case(f"stops/held/{name}"), argument=2000, library=build_variant(*edits))
    assert result.status == 1 and REUSED in result.stderr, str(result)


@native
@pytest.mark.parametrize("name", ["in_an_inline_sleep", "by_a_thread_that_wakes_during_the_scan"])
@pytest.mark.parametrize("counted", [True, False])
def test_held_while_clocks_stand_still(name, counted):
    uncounted = Wrap(NO_COUNT_OF_TURNS.header, NO_COUNT_OF_TURNS.declaration, "return 0;")
    library = build_variant(STILL_CLOCKS, *([] if counted else [uncounted]))
    INLINE.run(case(f"stops/held/{name}"), library=library).check()


@native
def test_fault_on_a_thread_s_own_stack_is_caught():
    faulting = case("stops/held/thread_that_wakes_and_faults_keeps_its_stack")
    on_own_stack = Wrap(
        "base/arch.h",
        "void arch_complete_action(struct kernel_action *action)",
        "action->flags &= ~SA_ONSTACK; real(action);",
    )
    library = build_variant(on_own_stack)
    assert "own stack" in INLINE.run(faulting, argument=2000, library=library).stderr


@native
def test_request_that_outlives_its_thread_is_caught():
    kept = Edit("src/world/threads.c", "deaf ? THREAD_REQUESTED : 0", "THREAD_REQUESTED")
    reused = case("stops/unstoppable/id_of_one_that_never_answered_is_reused")
    reused.run().check()
    assert "never answered" in reused.run(library=build_variant(kept)).stderr


# In each stop, a signal comes while the audit waits for a lock. Once let in, it is ignored.
LONG_WAIT_IN_STOP = Wrap(
    "world/stop.h",
    "const char *stop_verify(const struct stop *stop)",
    """
    static struct lock taken = {.word = 1 << 30, .rank = LOCK_WORKLIST};
    sigset_t pending;
    raise(SIGWINCH);
    lock_acquire_within(&taken, 50 * NS_PER_MS);
    if (sigpending(&pending) || !sigismember(&pending, SIGWINCH))
        __builtin_trap();
    return real(stop);
    """,
)


@native
def test_no_signal_is_let_into_a_stop():
    breathing = Wrap("os/aside.h", "void aside_hold_signals(bool held)", "")
    argv = [sys.executable, "-c", "import ctypes; assert not ctypes.CDLL(None).markus_audit()"]
    run(argv, "audit=inline", library=build_variant(LONG_WAIT_IN_STOP)).check()
    assert run(argv, "audit=inline", library=build_variant(LONG_WAIT_IN_STOP, breathing)).status < 0


@native
def test_function_that_glibc_lacks_fails_with_enosys():
    lacking = Wrap(
        "dlfcn.h",
        "void *dlsym(void *handle, const char *name)",
        'return strcmp(name, "epoll_pwait2") ? real(handle, name) : NULL;',
    )
    library = build_variant(lacking)
    probe = case("stops/blocked/epoll_pwait2_works_or_is_not_implemented")
    assert probe.run(library=library).check().stdout == "missing\n"


@native
@pytest.mark.parametrize("planted", ["", "sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);"])
def test_thread_that_has_just_finished_a_call_answers_a_stop(planted):
    end = "while (interrupted_again && goes_on(rest, result));"
    linger = "for (uint64_t until = now_ns() + 20 * NS_PER_MS; now_ns() < until;) {}"
    slow = build_variant(Edit("src/world/interruption.c", end, end + planted + linger))
    result = case("stops/blocked/memory_is_bounded_beside_a_hidden_handler").run(
        "floor=1G", library=slow
    )
    assert result.status == bool(planted), str(result)
