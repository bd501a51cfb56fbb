"""The harness notices what it promises to notice. Nothing here asserts a time."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

import psutil
import pytest

from harness import support
from markus_eval import allocators, results
from markus_eval.allocators import GLIBC, MARKUS, Allocator
from markus_eval.benchmark import Benchmark, Settings, measure
from markus_eval.command import Command
from markus_eval.paths import InputError
from markus_eval.report import summary
from markus_eval.results import Measurement, Run
from markus_eval.suites import PER_GIB, WALL, neighbours, olden, programs, stress

pytestmark = pytest.mark.skipif(bool(support.EMULATOR), reason="the harness measures natively")

UNDER_MARKUS = "case $LD_PRELOAD in *libmarkus*) {};; esac"


def runs_of(benchmark, *others, rounds=1):
    return measure("test", benchmark, Settings([GLIBC, *others], rounds), lambda _: None).runs


def shell(script, **keywords):
    return Command(name="shell", argv=["sh", "-c", script], **keywords)


@pytest.mark.parametrize(
    ("misdeed", "status", "detail"),
    [
        (":", "ok", ""),
        ("echo other", "wrong output", "differs"),
        ("echo cause >&2; exit 3", "failed", "exit status 3; standard error ends: cause"),
        ("kill -SEGV $$", "crashed", "signal 11"),
        ("kill -KILL 0", "crashed", "process group"),
    ],
)
def test_a_bad_run_is_shown_as_such(misdeed, status, detail):
    runs = runs_of(shell(UNDER_MARKUS.format(misdeed)), MARKUS)
    assert runs["glibc"][0].status == "ok"
    assert runs["markus"][0].status == status
    assert detail in runs["markus"][0].detail


def test_a_time_out_is_kept_and_not_repeated():
    runs = runs_of(shell("sleep 1000", timeout_s=0.2), rounds=3)
    assert [run.status for run in runs["glibc"]] == ["timed out"]


def test_a_library_that_does_not_serve_malloc_is_found_out(tmp_path):
    library = tmp_path / "libidle.so"
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", library], check=True)
    excluded = MARKUS.variant("excluded", "exclude=true")
    runs = runs_of(Command(name="true", argv=["true"]), Allocator("idle", library), excluded)
    assert [each[0].status for each in runs.values()] == ["ok", "not served", "not served"]
    assert "true took malloc from" in runs["idle"][0].detail


@pytest.mark.parametrize(("flag", "status"), [("-static", "not served"), ("-no-pie", "ok")])
def test_the_witness_understands_the_executable(tmp_path, flag, status):
    source = "#include <stdlib.h>\nvoid *(*volatile f)(size_t);int main(){f=malloc;return !f(1);}"
    argv = ["cc", "-fno-pic", flag, "-xc", "-", "-o", tmp_path / "program"]
    subprocess.run(argv, input=source, text=True, check=True)
    runs = runs_of(Command(name="program", argv=[str(tmp_path / "program")]), MARKUS)
    assert [each[0].status for each in runs.values()] == [status, status]


def test_memory_is_summed_over_the_process_tree():
    # The one waits for the other, so both hold their blocks at once however slowly they start.
    hold = f"{sys.executable} -c 'import os, sys; block = b\"x\" * 2**26; os.system(sys.argv[1])'"
    nap = shlex.quote("sleep 2")
    [run] = runs_of(shell(f"{hold} {shlex.quote(f'{hold} {nap}')}"))["glibc"]
    assert run.metrics["peak_mib"] > 128
    assert 0 < run.metrics["mean_mib"] <= run.metrics["peak_mib"]
    assert len(run.series["time_s"]) == len(run.series["memory_mib"]) > 0


def test_other_work_on_our_cores_is_noticed():
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(usual)])
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as other:
        try:
            measurement = measure("test", shell(":"), Settings(rounds=2), lambda _: None)
        finally:
            other.kill()
            os.sched_setaffinity(0, usual)
    assert measurement.machine_was_busy()


def test_rounds_are_interleaved_and_rotated():
    order = []

    @dataclass(kw_only=True)
    class Recorder(Benchmark):
        def run(self, allocator, inputs):
            order.append(allocator.name)
            return Run()

    runs_of(Recorder(name="order"), Allocator("a"), Allocator("b", for_context=True), rounds=3)
    assert order == ["glibc", "a", "b", "a", "glibc", "glibc", "a"]


def timed(name, **walls):
    runs = {who: [Run(metrics={"wall_s": wall}) for wall in each] for who, each in walls.items()}
    return Measurement("workloads", name, runs=runs)


def test_ratios_are_taken_within_rounds_and_a_failure_spoils_the_mean():
    first = timed("first", glibc=[1, 2, 10], markus=[2, 8, 10])
    second = timed("second", glibc=[1], markus=[8])
    assert summary.cell(first, "markus", WALL) == summary.Cell(2, 1, 4)
    assert summary.combine([first, second], "markus", WALL).median == pytest.approx(4)
    first.runs["markus"][1].fail(results.CRASHED, "signal 11")
    assert summary.cell(first, "markus", WALL).failure == "crashed"
    assert summary.combine([first, second], "markus", WALL) == summary.Cell(failure="1 of 2 failed")


SMALL_ARGUMENTS = {
    **{f"olden/{name}": ["6", "3"] for name in olden.KERNEL_SIZES},
    **{f"stress/{name}": ["2"] for name in stress.STEPS},
    **{f"growth/{name}": ["2"] for name in stress.JOB_SIZES},
    **{f"stress/{name}": ["1000", "2", "1"] for name in stress.TEAM_STEPS},
    "stress/pause": ["1", "1000"],
    "stress/sleepers": ["1000", "4"],
    "stress/waiters": ["1000", "4", "2"],
    "stress/libraries": ["1000", "libm.so.6"],
    "stress/startup": ["1", "/bin/true"],
    "stress/scan": ["random", "4"],
}


@pytest.mark.parametrize("source", SMALL_ARGUMENTS)
def test_our_programs_agree_with_glibc(source):
    command = Command(name=source, source=source, argv=SMALL_ARGUMENTS[source])
    runs = runs_of(command, MARKUS)
    assert [(each[0].status, each[0].detail) for each in runs.values()] == [("ok", "")] * 2
    assert "audits" in runs["markus"][0].metrics


def test_pauses_come_from_the_audit_log():
    command = Command(name="churn", source="stress/churn", argv=["300000"], log_audits=True)
    [run] = runs_of(command, MARKUS.variant("markus", support.FREQUENT_AUDITS))["markus"]
    assert run.metrics["audits"] > 0
    assert run.metrics["pause_p50_ms"] <= run.metrics["pause_p99_ms"] <= run.series["pause_ms"][-1]


def test_a_confined_workload_and_its_baseline_have_a_filter():
    status = "sed -n 's/^Seccomp_filters:./metric filters /p' /proc/self/status"
    [[free]] = runs_of(shell(status)).values()
    runs = runs_of(programs.Confined(**vars(shell(status))), MARKUS)
    assert [run.metrics["filters"] for [run] in runs.values()] == [free.metrics["filters"] + 1] * 2


def test_only_the_neighbour_is_protected_and_it_runs_throughout(tmp_path):
    log = tmp_path / "log"
    neighbour = shell(f"echo $$ $LD_PRELOAD >>{log}; sleep 0.05")
    # It waits for the neighbour to start twice more.
    wait = f"touch {log}; n=$(wc -l <{log}); until [ $(wc -l <{log}) -gt $((n + 1)) ]; do :; done"
    program = shell(f"{UNDER_MARKUS.format('exit 1')}; {wait}")
    runs = runs_of(neighbours.Beside(name="b", program=program, neighbour=neighbour), MARKUS)
    assert [run.status for [run] in runs.values()] == ["ok", "ok"]
    starts = log.read_text().splitlines()
    assert "libmarkus" not in starts[0] and "libmarkus" in starts[-1]
    assert not [each for each in psutil.Process().children() if str(log) in str(each.cmdline())]


def test_a_neighbour_that_fails_spoils_the_run():
    neighbour = shell("echo $PPID >loop; echo cause >&2; exit 1")
    is_gone = "[ -s loop ] && ! grep -qs '^State:.[^Z]' /proc/$(cat loop)/status"
    program = shell(f"until {is_gone}; do :; done; rm loop")
    [run] = runs_of(neighbours.Beside(name="b", program=program, neighbour=neighbour))["glibc"]
    assert (run.status, run.detail) == ("failed", "the neighbour, shell, failed: cause")


def test_a_neighbour_that_markus_does_not_serve_is_found_out():
    neighbour = shell("touch started; sleep 1000")
    program = shell("until rm started; do :; done")
    beside = neighbours.Beside(name="b", program=program, neighbour=neighbour)
    [run] = runs_of(beside, MARKUS.variant("markus", "exclude=sh:dash"))["markus"]
    assert run.status == "not served"


def test_busy_threads_are_counted_for_each_gib_freed():
    command = Command(name="churn", source="stress/churn", argv=["20000", "8"])
    [run] = runs_of(command, MARKUS.variant("markus", support.FREQUENT_AUDITS))["markus"]
    freed_gib = run.metrics["bytes_freed"] / 2**30
    assert run.metrics["audits_per_gib"] * freed_gib == pytest.approx(run.metrics["audits"])
    assert run.metrics["stops_per_gib"] >= run.metrics["audits_per_gib"] > 0
    assert {metric.key for metric in PER_GIB} <= set(run.metrics)


def test_allocators_are_named_as_typed():
    assert allocators.parse("markus:ratio=8") == MARKUS.variant("markus:ratio=8", "ratio=8")
    assert allocators.parse(f"tight={support.LIBRARY}:ratio=8") == MARKUS.variant(
        "tight", "ratio=8"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hoard", "no such allocator"),
        ("a=/nowhere/liba.so", "there is no file /nowhere/liba.so"),
        (f"a={__file__}", "cannot be preloaded"),
        ("glibc:ratio=8", "only markus takes options"),
        ("markus:ratoi=8", "ratoi"),
        ("a=b=c", "the form is"),
    ],
)
def test_a_mistaken_allocator_is_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        allocators.parse(text)


def test_waiting_threads_are_counted_per_audit():
    command = Command(name="w", source="stress/waiters", argv=["300000", "4"], log_audits=True)
    [run] = runs_of(command, MARKUS.variant("markus", "audit=inline,floor=256K"))["markus"]
    assert run.metrics["wakeups_per_audit"] == 0 and run.metrics["bare_stop_ms"] > 0
