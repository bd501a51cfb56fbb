"""markus bench. Nothing here asserts how long a run takes, beyond the length of a sleep."""

import json
import os
import pty
import re
import signal
import statistics
import subprocess

import pytest

from harness.command import markus, plain
from harness.support import LIBRARY, TIMEOUT_S, compile_program

WITH_MARKUS = "case $LD_PRELOAD in *libmarkus*) {};; esac"


def bench(installed, *words, **keywords):
    return markus("bench", *words, command=installed, **keywords)


def test_runs_are_interleaved_and_only_one_side_is_protected(installed, tmp_path):
    script = "read word; if grep -q libmarkus /proc/$$/maps; then printf $word; else printf o; fi"
    env = {"LD_PRELOAD": LIBRARY, "PATH": "/usr/bin:/bin", "TMPDIR": tmp_path}
    words = ["--rounds=4", f"{{ {script}; }} >>log"]
    bench(installed, *words, stdin="m\n", env=env, cwd=tmp_path).check()
    assert (tmp_path / "log").read_text() == "om" + "ommo" * 2
    assert os.listdir(tmp_path) == ["log"]


def test_the_ratios_follow_the_runs(installed):
    extra = f"sleep 0.1; '{compile_program('command/programs/obedient.c')}' once"
    result = bench(installed, "--json", "--rounds=9", WITH_MARKUS.format(extra) + "; :").check()
    report = json.loads(result.stdout)
    assert report["rounds"] == 9 and report["audits"] > 0
    assert min(report["wall_us"]["with"]) > 100_000
    assert min(report["peak_bytes"]["with"]) > 32 << 20 > 4 * max(report["peak_bytes"]["without"])
    for found in (report[key] for key in ["wall_us", "cpu_us", "peak_bytes"]):
        ratios = sorted(a / b for a, b in zip(found["with"], found["without"], strict=True))
        # Of nine values, the second and the eighth bound the median with 96% confidence.
        expected = [ratios[0], ratios[1], statistics.median(ratios), ratios[-2], ratios[-1]]
        keys = ["least", "low", "ratio", "high", "greatest"]
        assert [found[key] for key in keys] == pytest.approx(expected, rel=1e-4)


def test_the_table_and_the_progress_line(installed):
    ours, theirs = pty.openpty()
    argv = [installed, "bench", "--rounds=6", "--hardened", "echo", "hidden"]
    env = {"MARKUS_CONFIG": "", "PATH": os.defpath}
    table = subprocess.check_output(
        argv, stdin=subprocess.DEVNULL, stderr=theirs, env=env, timeout=TIMEOUT_S, text=True
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        progress = b""
        while b"Round 6 of 6, without" not in progress:
            progress += terminal.read(4096)
    assert b"\r\x1b[KRound 2 of 6, with markus; about " in progress and b"\n" not in progress
    spread = r" +[\d.]+( +[\d.]+ to [\d.]+){2}"
    for label, unit in [("time", "m?s"), ("CPU time", "m?s"), ("peak memory", "[KM]iB")]:
        assert re.search(rf"^{label}( +[\d.]+ {unit}){{2}}{spread}$", table, re.M), table
    assert "No audit ran" in table and "hidden" not in table


def test_options_reach_the_protected_runs(installed, tmp_path):
    bench(installed, "--rounds=1", "--ratio=8", "echo $MARKUS_OPTIONS >log", cwd=tmp_path).check()
    assert (tmp_path / "log").read_text() == "ratio=8\n"


@pytest.mark.parametrize(
    "words, status, message",
    [
        ([], 2, "no program given"),
        (["--rounds=0", "true"], 2, "'0' is not a number of rounds"),
        (["no-such-program"], 1, "cannot run no-such-program"),
        (["echo why >&2; exit 3"], 1, "why\nmarkus: without markus, the command ended with"),
        (["false"], 1, "if that is expected, add --exit-status=1"),
        ([WITH_MARKUS.format("kill -SEGV $$")], 1, "with markus, the command was killed: Segm"),
        (["--exclude=true", "true"], 1, "no process reported that markus served it"),
    ],
)
def test_a_failure_gives_no_figures(installed, words, status, message):
    result = bench(installed, *words)
    assert (result.status, result.stdout) == (status, "") and message in result.stderr


def test_a_program_that_is_always_or_never_protected_is_refused(installed):
    assert "statically linked" in bench(installed, plain("-static")).stderr
    result = bench(installed, installed, "run", "true")
    assert result.status == 1 and "runs markus by itself" in result.stderr


def test_an_expected_status_is_accepted(installed):
    assert "ratio" in bench(installed, "--exit-status=1", "--rounds=1", "false").check().stdout


def test_an_interruption_keeps_the_finished_rounds(installed, tmp_path):
    script = "echo >>log; if [ $(wc -l <log) = 8 ]; then kill $PPID; exec sleep 1000; fi"
    result = bench(installed, "--json", "--rounds=50", script, cwd=tmp_path)
    assert result.status == -signal.SIGTERM and json.loads(result.stdout)["rounds"] == 2
