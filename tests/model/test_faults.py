"""Each system call of the library fails in turn, under the model.

The outcome must be a fallback, ENOMEM or a clear message: never a hang, corruption or an unsafe
release, each of which the model would report.
"""

import errno
import functools
import re
import shutil
import signal
import subprocess

import pytest

from harness.catalog import Mode, case, require_tracker, selection
from harness.compiler import build, needs_compiler
from harness.model_runs import INLINE, model_command, run_model, tallies
from harness.support import CC, COMMAND, LINK_MARKUS, ROOT, compile_program, run
from harness.variants import Edit, build_variant, native

pytestmark = native

ERRORS = ["ENOMEM", "EPERM", "ENOSYS", "EMFILE", "EINTR"]
SOURCES = [path for folder in ("src", "gc") for path in (ROOT / folder).rglob("*.[ch]")]
CALL = re.compile(r"\b(?:sys\(|sys_extra\(EXTRA_\w+,\s+)(\w+),")
USED = {name for path in SOURCES for name in CALL.findall(path.read_text())}

# The first is the macro's parameter. getpid and gettid always succeed. kill only passes on a
# SIGSEGV that another process sent during a stop. The failure of getsockopt is the library's way to
# learn that a descriptor is no socket. If ppoll fails, an interrupted call stays as the kernel left
# it. exit and exit_group do not return. Only setuid programs lead to readlinkat, only deadly
# signals to the timers, and only a kernel without close_range to unshare. A failure of sigaltstack
# is the program's own, and is passed on.
EXEMPT = {"name", "getpid", "gettid", "kill", "getsockopt", "ppoll", "exit_group", "readlinkat"}
EXEMPT |= {"timer_create", "timer_settime", "unshare", "sigaltstack", "exit"}

# Calls that only the program's mlockall leads to, in a heap with tags.
IN_LOCKING = {"mlockall", "munlockall", "mlock", "mlock2", "munlock", "memfd_create"}

# Calls that only the report of a bug makes, and the second kind only on the background thread.
IN_REPORTS = {"dup3", "execveat", "recvfrom", "sendmsg", "sendto", "setpgid", "shutdown", "socket"}
IN_REPORTS |= {"socketpair", "wait4", "getuid", "geteuid", "getgid", "getegid"}
IN_BACKGROUND_REPORTS = {"pidfd_open", "pidfd_getfd"}
IN_CORRECT_PROGRAMS = sorted(USED - EXEMPT - IN_LOCKING - IN_REPORTS - IN_BACKGROUND_REPORTS)

# Calls that the model does not lead to, or not in every run.
IN_OTHER_CASES = {
    "membarrier": "growth/scratch/beside_trims_and_forks",
    "prlimit64": "compat/many_large",
    "rt_sigpending": "stops/blocked/one_signal_serves_for_a_whole_wait",
    "sched_getparam": "stops/manners/markers_started_by_a_batch_thread",
}

# Calls that only a container's filter leads to.
IN_CONTAINERS = {"clone", "clone3", "getrusage"}

# Fallbacks, and the calls whose failure leads to each.
REACHED_AFTER = {
    "mprotect": ["madvise"],
    "pread64": ["ioctl"],
    "mincore": ["ioctl", "pread64"],
    "sysinfo": ["ioctl", "pread64"],
}

# A short run of the model does not always move the pages of a block.
NEED_A_MOVE = {"msync", "mremap"}

# The library retries these, as it should: the kernel would not interrupt them for ever.
RETRIED_AFTER_EINTR = {"openat", "read", "write"}

# The model needs a heap before it can start.
SPARED = {"mmap": 40}

EVERYTHING_ON = Mode("young=1,unmap_min=32K,stats=1,audit_log=audit.log", "audits")
KEEPS_FAILING = "markus: audits keep failing, so freed memory is not being reused: "


@functools.cache
def number_of(call):
    source = f"#include <sys/syscall.h>\nSYS_{call}"
    done = subprocess.run([*CC, "-E", "-P", "-"], input=source, capture_output=True, text=True)
    return int(done.stdout.split()[-1])


def rule(call, error, one_in=1, spared=0):
    return f"{number_of(call)} {getattr(errno, error)} {one_in} {spared}"


def with_faults(*rules):
    """Keywords for running a program."""
    declaration = "long faulty_syscall(long, long, long, long, long, long, long);"
    library = build_variant(
        Edit("src/base/sys.h", "arch_syscall(number,", "faulty_syscall(number,"),
        Edit("src/base/sys.h", "#define sys(", f"{declaration}\n#define sys("),
        extra_sources=["model/inject.c"],
    )
    return {"library": library, "env": {"FAULTS": " ".join(rules)}}


def run_scarce(mode, *rules, options="", operations=1000):
    settings = {"scarce": 1, "operations": operations, "fork_one_in": 2 * operations}
    return run_model(mode, options, settings=settings, **with_faults(*rules))


def check_survival(call, error, one_in, tmp_path, record_property):
    rules = [rule(call, error, one_in, SPARED.get(call, 0))]
    rules += [rule(other, "ENOMEM") for other in REACHED_AFTER.get(call, [])]
    if call in IN_OTHER_CASES:
        result = case(IN_OTHER_CASES[call]).run(**with_faults(*rules)).check()
    elif call in IN_CONTAINERS:
        require_tracker()
        argv = [
            compile_program("harness/programs/confine.c"),
            "docker",
            *model_command(operations=3000),
        ]
        result = run(argv, "audit=concurrent", **with_faults(*rules))
        tallies(result)
    else:
        (tmp_path / "stats").write_text("something to truncate")
        options = f"stats_file={tmp_path}/stats"
        operations = 5000 if call in NEED_A_MOVE else 1000
        result = run_scarce(EVERYTHING_ON, *rules, options=options, operations=operations)
        tallies(result)
    injected = int(re.findall(r"faults injected: (\d+)", result.stderr)[-1])
    assert injected > 0, f"nothing made the library call {call}"
    assert "internal error" not in result.stderr
    record_property("faults injected", injected)
    record_property("fault runs", 1)


@pytest.mark.parametrize(("call", "error"), selection(IN_CORRECT_PROGRAMS, ERRORS))
def test_call_fails_now_and_then(call, error, tmp_path, record_property):
    check_survival(call, error, 4, tmp_path, record_property)


@pytest.mark.parametrize(("call", "error"), selection(IN_CORRECT_PROGRAMS, ERRORS[::-1]))
def test_call_always_fails(call, error, tmp_path, record_property):
    one_in = 2 if error == "EINTR" and call in RETRIED_AFTER_EINTR else 1
    check_survival(call, error, one_in, tmp_path, record_property)


def run_to_report(call, argv, options, folder, *more_rules):
    """The variant lies as in a build folder, where a report finds the command that names frames."""
    faults = with_faults(rule(call, "EPERM"), *more_rules)
    (folder / ".libs").mkdir()
    shutil.copy(COMMAND, folder)
    library = shutil.copy(faults["library"], folder / ".libs")
    result = run(
        argv, options, library=library, env={**faults["env"], "FAULT_MARK": folder / "mark"}
    )
    assert (folder / "mark").exists(), f"nothing made the library call {call}"
    assert result.status == -signal.SIGABRT
    return result


@pytest.mark.parametrize("call", sorted(IN_REPORTS))
def test_bug_is_reported_though_a_call_fails(call, tmp_path):
    argv = [compile_program("harness/programs/misuse.c", *LINK_MARKUS), "double_free", 48]
    options = f"report_journal=1,journal_socket={tmp_path}/absent"
    assert "markus: double free of " in run_to_report(call, argv, options, tmp_path).stderr


def test_answer_that_is_lost_suppresses_nothing(tmp_path):
    """Since it cannot be killed, the command ends well, with nothing of its answer read."""
    argv = [compile_program("harness/programs/misuse.c", *LINK_MARKUS), "double_free", 48]
    result = run_to_report("recvfrom", argv, "", tmp_path, rule("kill", "EPERM"))
    assert "freed again by thread" in result.stderr


@pytest.mark.parametrize("call", sorted(IN_BACKGROUND_REPORTS))
def test_background_thread_is_heard_though_a_call_fails(call, tmp_path):
    require_tracker()
    argv = [
        compile_program("harness/programs/defences.c", *LINK_MARKUS),
        "write_then_concurrent_audit",
        100,
    ]
    result = run_to_report(call, argv, "hardened=1,audit=concurrent", tmp_path)
    assert "markus: write after free of " in result.stderr


def test_a_heap_that_may_be_lost_gets_a_clear_message():
    """After a failed move, only mprotect can tell whether the target is still mapped."""
    faults = with_faults(rule("mremap", "ENOMEM"), rule("mprotect", "ENOMEM"))
    result = run([compile_program("harness/programs/workloads.c"), "cycle_large_blocks"], **faults)
    assert result.status == -signal.SIGABRT
    assert re.match("markus: the kernel unmapped .* and will not map it again", result.stderr)


def test_no_heap_at_all_gets_a_clear_message():
    result = run_scarce(INLINE, rule("mmap", "EPERM"))
    assert result.status == -signal.SIGABRT
    assert result.stderr == "markus: cannot map the heap: EPERM\n"


@pytest.mark.parametrize("mode", [INLINE, EVERYTHING_ON], ids=str)
@pytest.mark.parametrize(
    ("call", "cause"),
    [("tgkill", "a thread cannot be signalled"), ("rt_sigaction", "handler cannot be installed")],
)
def test_audits_that_keep_failing_are_reported_once(mode, call, cause):
    settings = {"scarce": 1, "operations": 10000, "fork_one_in": 0}
    result = run_model(mode, settings=settings, **with_faults(rule(call, "EPERM")))
    tallies(result)
    (warning,) = [line for line in result.stderr.splitlines() if line.startswith(KEEPS_FAILING)]
    assert cause in warning
    assert result.stats["abandoned_audits"] > 0


@pytest.mark.parametrize("call", ["mmap", "munmap", "madvise", "mremap"])
def test_rings_outlast_failures(call):
    settings = {"scarce": 1, "scratch": 1, "operations": 1500}
    faults = with_faults(rule(call, "ENOMEM", 30, SPARED.get(call, 0)))
    result = run_model(INLINE, "ratio=4", settings=settings, **faults)
    assert tallies(result)["dangling"] and result.stats["bytes_retired"]


@needs_compiler
@pytest.mark.parametrize("one_in", [1, 4])
@pytest.mark.parametrize("call", sorted(IN_LOCKING))
def test_call_fails_while_memory_is_locked(call, one_in):
    program = build("tags/lock_refused.c", "tags", "-O2")
    result = run([program], **with_faults(rule(call, "ENOMEM", one_in))).check()
    assert re.fullmatch(r"faults injected: [1-9]\d*\n", result.stderr), str(result)
