"""The model under resource limits, on one processor, while stopped and continued, and traced."""

import os
import resource
import shutil
import signal
import time

import pytest

from harness.catalog import selection
from harness.model_runs import (
    INLINE,
    PARALLEL,
    YOUNG,
    model_command,
    model_options,
    run_model,
    tallies,
)
from harness.support import LIBRARY, Process, run
from harness.variants import native

pytestmark = native

MODES = [INLINE, PARALLEL, YOUNG]
every_mode = pytest.mark.parametrize("mode", MODES, ids=str)
MIB = 1 << 20


def run_limited(mode, kind, limit):
    def set_limit():
        resource.setrlimit(kind, (limit, limit))

    return run_model(mode, settings={"scarce": 1, "operations": 5000}, preexec_fn=set_limit)


@pytest.mark.parametrize(("mib", "mode"), selection([40, 48, 64, 128], MODES))
def test_little_address_space(mib, mode):
    result = run_limited(mode, resource.RLIMIT_AS, mib * MIB)
    tallies(result)
    assert result.stats["bytes_released"] > result.stats["bytes_freed"] / 2


# The model itself needs ten: the standard three, a file, and a pipe for each worker.
@pytest.mark.parametrize(("descriptors", "mode"), selection([10, 11, 12], MODES))
def test_few_descriptors(descriptors, mode):
    result = run_limited(mode, resource.RLIMIT_NOFILE, descriptors)
    assert 0 <= tallies(result)["stragglers"] <= 8


# The model itself needs five: main, glibc's timer thread and the workers.
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take a user id that has no process")
@pytest.mark.parametrize(("threads", "mode"), selection([5, 6, 7], MODES))
def test_few_threads(threads, mode):
    """The program and the library are passed as descriptors, as the user may not reach them."""
    program, *arguments = model_command(scarce=1, operations=2500, fork_one_in=500)
    with open(program) as model, open(LIBRARY) as library:
        result = run(
            [f"/proc/self/fd/{model.fileno()}", *arguments],
            model_options(mode),
            env={"LD_PRELOAD": f"/proc/self/fd/{library.fileno()}"},
            pass_fds=[model.fileno(), library.fileno()],
            user=(1 << 30) + os.getpid(),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (threads, threads)),
        )
    done = tallies(result)
    assert done["refusals"] > 0 or threads > 5
    assert 0 <= done["stragglers"] <= 8 and result.stats["audits"] > 1


@every_mode
def test_one_processor(mode):
    def keep_to_one():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    result = run_model(mode, settings={"operations": 3000}, preexec_fn=keep_to_one)
    assert tallies(result) and result.total(mode.counter) > 0


@every_mode
def test_stopped_and_continued(mode):
    """One stop outlasts the patience of any audit that it interrupts."""
    with Process(model_command(operations=3000), model_options(mode)) as model:
        stops = 0
        while model.child.poll() is None:
            os.kill(model.pid, signal.SIGSTOP)
            time.sleep(0.5 if stops == 20 else 0.003)
            os.kill(model.pid, signal.SIGCONT)
            time.sleep(0.005)
            stops += 1
        result = model.wait()
    assert tallies(result) and result.total(mode.counter) > 0 and stops > 1


def run_traced(tracer, mode):
    if not shutil.which(tracer[0]):
        pytest.skip(f"{tracer[0]} is not installed")
    argv = [*tracer, *model_command(operations=1000, fork_one_in=1500)]
    result = run(argv, model_options(mode), library=None)
    if "Operation not permitted" in result.stderr:
        pytest.skip("ptrace is not allowed here")
    assert '"stragglers"' in result.check().stdout, str(result)
    assert result.total("audits") > 1
    return result


@every_mode
def test_under_strace(mode):
    run_traced(["strace", "-f", "-o", os.devnull, "-E", f"LD_PRELOAD={LIBRARY}"], mode)


@every_mode
def test_under_gdb(mode):
    """With gdb's defaults: it passes on the signal that stops threads, and says nothing."""
    commands = ["set startup-with-shell off", f"set environment LD_PRELOAD={LIBRARY}", "run"]
    flags = [word for command in commands for word in ("-ex", command)]
    result = run_traced(["gdb", "-nx", "-batch", "-return-child-result", *flags, "--args"], mode)
    assert "received signal" not in result.stdout
