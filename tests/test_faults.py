"""Each system call of the library fails in turn, under the model.

The outcome must be a fallback, ENOMEM or a clear message: never a hang, corruption or an unsafe
release, each of which the model would report.
"""

import errno
import functools
import re
import signal
import subprocess

import pytest

from catalog import Mode, case, selection
from model_runs import INLINE, run_model, tallies
from support import CC, ROOT, compile_program, run
from variants import Edit, build_variant, native

pytestmark = native

ERRORS = ["ENOMEM", "EPERM", "ENOSYS", "EMFILE", "EINTR"]
SOURCES = [path for folder in ("src", "gc") for path in (ROOT / folder).rglob("*.[ch]")]
USED = {name for path in SOURCES for name in re.findall(r"\bsys\((\w+),", path.read_text())}

# The first is the macro's parameter. getpid and gettid always succeed. kill only passes on a
# SIGSEGV that another process sent during a stop. The failure of getsockopt is the library's way to
# learn that a descriptor is no socket. If ppoll fails, an interrupted call stays as the kernel left
# it.
EXEMPT = {"name", "getpid", "gettid", "kill", "getsockopt", "ppoll"}

# Calls that the model does not lead to, or not in every run.
IN_OTHER_CASES = {
    "prlimit64": "compat/many_large",
    "rt_sigpending": "compat/transfers/socket_send",
}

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
        extra_sources=["faults/inject.c"],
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


@pytest.mark.parametrize(("call", "error"), selection(sorted(USED - EXEMPT), ERRORS))
def test_call_fails_now_and_then(call, error, tmp_path, record_property):
    check_survival(call, error, 4, tmp_path, record_property)


@pytest.mark.parametrize(("call", "error"), selection(sorted(USED - EXEMPT), ERRORS[::-1]))
def test_call_always_fails(call, error, tmp_path, record_property):
    one_in = 2 if error == "EINTR" and call in RETRIED_AFTER_EINTR else 1
    check_survival(call, error, one_in, tmp_path, record_property)


def test_a_heap_that_may_be_lost_gets_a_clear_message():
    """After a failed move, only mprotect can tell whether the target is still mapped."""
    faults = with_faults(rule("mremap", "ENOMEM"), rule("mprotect", "ENOMEM"))
    result = run([compile_program("programs/workloads.c"), "cycle_large_blocks"], **faults)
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
