"""Watching a process with the installed command: stats, check by name, and run --stats."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness.building import needs
from harness.command import NOBODY, markus, needs_root, plain, started
from harness.support import BUILD, ROOT, TIMEOUT_S, Process, compile_program, run

MIB = 1 << 20
STATISTICS = re.findall(r'^ +X\((\w+), "', (ROOT / "include/markus.h").read_text(), re.M)
AMOUNT = r"[\d.]+ [KMG]?i?B"


def obedient(*flags):
    return compile_program("command/programs/obedient.c", *flags)


def await_lines(process, count):
    deadline = time.monotonic() + TIMEOUT_S
    while process.output("stdout").count("\n") < count:
        assert time.monotonic() < deadline and process.child.poll() is None
        time.sleep(0.01)


def order(process, number=signal.SIGUSR1, answers=1):
    lines = process.output("stdout").count("\n")
    process.child.send_signal(number)
    await_lines(process, lines + answers)


def protected(installed, *words, **keywords):
    argv = [installed, "run", *words]
    return started(argv, library=None, env={"MARKUS_OPTIONS": ""}, **keywords)


def stats(installed, *words):
    report = json.loads(markus("stats", "--json", *words, command=installed).check().stdout)
    assert report["format"] == 1
    return report["processes"]


def test_stats_follow_a_process_that_has_no_options(installed):
    with protected(installed, obedient()) as process:
        [before] = stats(installed, process.pid)
        order(process)
        [after] = stats(installed, process.pid)
        text = markus("stats", process.pid, command=installed).check().stdout
    assert before["audits"] == 0 and before["bytes_live"] < MIB
    assert 31 * MIB < after["bytes_live"] < 34 * MIB < after["bytes_resident_peak"]
    assert 63 * MIB < after["bytes_freed"] < 66 * MIB
    assert after["bytes_quarantined"] == after["bytes_freed"] - after["bytes_released"]
    assert after["audits"] and after["pauses"] and after["elapsed_us"] > before["elapsed_us"]
    assert 0 < after["pause_share"] < 1 and 0 < after["audit_share"] < 1
    assert (before["options"]["ratio"], after["options"]["ratio"]) == ("4", "9")
    assert set(STATISTICS) < set(after)
    for line in [
        rf"obedient \(pid {process.pid}\) has been protected for [\d.]+ (ms|s|min)",
        r"  live +3\d\.\d MiB",
        rf"  quarantine +{AMOUNT}.*",
        r"  pauses +\d+, in [\d.]+ m?s \([\d.]+% of the time\); the longest [\d.]+ m?s",
        r"  options +ratio=9",
    ]:
        assert re.search(f"^{line}$", text, re.M), text


def test_the_quarantine_is_no_smaller_than_the_part_that_is_pointed_to(installed):
    with protected(installed, obedient()) as process:
        order(process, signal.SIGHUP)
        [seen] = stats(installed, process.pid)
        text = markus("stats", process.pid, command=installed).check().stdout
    assert 32 << 10 <= seen["bytes_held"] <= seen["bytes_quarantined"] <= seen["bytes_freed"]
    whole, part = re.search(r"quarantine +([\d.]+) KiB; ([\d.]+) KiB is still", text).groups()
    assert float(part) <= float(whole)


def test_stats_show_every_option_in_force(installed):
    flags = ["--hardened", "--floor=3M", "--audit=inline", "--exclude=a b:c"]
    with protected(installed, *flags, obedient()) as process:
        [found] = stats(installed, process.pid)
        text = markus("stats", process.pid, command=installed).stdout
    listed = json.loads(markus("options", "--json").stdout)["options"]
    assert list(found["options"]) == [option["name"] for option in listed]
    assert found["hardened"] and found["options"]["floor"] == str(3 * MIB)
    assert " floor=3145728,audit=inline,hardened=1,exclude=a b:c\n" in text


def test_stats_leave_the_process_asleep(installed):
    def switches():
        return re.findall(r".*ctxt_switches.*", Path(f"/proc/{process.pid}/status").read_text())

    with protected(installed, obedient()) as process:
        process.child.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        # The parent hears of the stop just before the process leaves the processor.
        while Path(f"/proc/{process.pid}/syscall").read_text().startswith("running"):
            time.sleep(0.01)
        before = switches()
        assert stats(installed, process.pid)[0]["pid"] == process.pid
        assert switches() == before


def test_a_forked_child_has_statistics_of_its_own(installed, tmp_path):
    program = shutil.copy(obedient(), tmp_path / f"a-long-name-for-a-program-{os.getpid()}")
    with protected(installed, program) as process:
        order(process, signal.SIGUSR2, answers=2)
        order(process)
        found = {each["pid"]: each["audits"] for each in stats(installed, program.name)}
    assert found.pop(process.pid) > 0 and list(found.values()) == [0]


def test_several_processes_get_a_total(installed):
    with protected(installed, obedient()) as process:
        order(process)
        order(process, signal.SIGUSR2, answers=2)
        argv = ["stats", "--children", process.pid]
        report = json.loads(markus(*argv, "--json", command=installed).check().stdout)
        text = markus(*argv, command=installed).stdout
        assert "total" not in markus("stats", process.pid, command=installed).stdout
    total = report["total"]
    assert total["processes"] == 2 and total["bytes_live"] > 62 * MIB
    for key in "bytes_live", "bytes_quarantined", "bytes_resident":
        assert total[key] == sum(each[key] for each in report["processes"])
    assert re.search(r"^the total of 2 processes\n.*\n  live +6\d\.\d MiB$", text, re.M), text


def test_watch_takes_in_new_processes_of_the_name(installed, tmp_path):
    program = shutil.copy(obedient(), tmp_path / f"w{os.getpid()}")
    argv = [installed, "stats", "--watch=0.05", program.name]
    with protected(installed, program) as process, Process(argv, library=None) as watcher:
        await_lines(watcher, 2)
        order(process, signal.SIGUSR2, answers=2)
        await_lines(watcher, watcher.output("stdout").count("\n") + 8)
        assert re.search(r"^  total .* 2 processes$", watcher.output("stdout"), re.M)


def test_stats_are_true_of_the_debugging_heap(installed):
    with protected(installed, "--debug", obedient()) as process:
        order(process)
        [found] = stats(installed, process.pid)
    assert 31 * MIB < found["bytes_live"] < 34 * MIB and found["bytes_quarantined"] < MIB
    assert 63 * MIB < found["bytes_freed"] < 66 * MIB
    assert found["bytes_live"] < found["bytes_resident"] < 120 * MIB
    said = markus("run", "--debug", "--stats", obedient(), "once", command=installed).stderr
    assert re.search(r"^  live +32\.0 MiB$", said, re.M), said


def test_stats_find_the_archive_in_a_stripped_program(installed):
    program = obedient("-s", BUILD / "libmarkus.a")
    with protected(installed, program) as process:
        order(process)
        assert stats(installed, process.pid)[0]["bytes_freed"] > 63 * MIB


@pytest.mark.parametrize("form", [[], ["--json"]], ids=str)
def test_watch_goes_on_until_the_process_ends(installed, form):
    with protected(installed, obedient()) as process:
        argv = [installed, "stats", "--watch=0.05", *form, process.pid]
        with Process(argv, library=None) as watcher:
            await_lines(watcher, 2)
            order(process)
            await_lines(watcher, watcher.output("stdout").count("\n") + 3)
            process.child.kill()
            result = watcher.wait().check()
    assert result.stderr == f"markus: process {process.pid} has ended\n"
    lines = result.stdout.splitlines()
    if form:
        audits = [json.loads(line)["processes"][0]["audits"] for line in lines]
        assert audits == sorted(audits) and audits[0] == 0 < audits[-1]
    else:
        assert lines[0].split()[:4] == ["PID", "RESIDENT", "LIVE", "QUARANTINE"]
        rows = [line.split() for line in lines if "PID" not in line]
        assert {row[-1] for row in rows} == {"obedient"}
        assert rows[-1][4] == "MiB" and int(rows[0][9]) == 0 < sum(int(row[9]) for row in rows)


def test_stats_say_that_a_process_is_not_protected(installed):
    with started([plain(), "wait"], library=None) as process:
        result = markus("stats", process.pid, command=installed)
    assert (result.status, result.stdout) == (1, "") and "is not protected" in result.stderr


def test_stats_invent_nothing_for_a_library_without_the_record(installed):
    with started([compile_program("command/programs/beacon.c")], library=None) as process:
        result = markus("stats", process.pid, command=installed)
    assert (result.status, result.stdout) == (2, "") and "cannot read" in result.stderr


@needs_root
def test_stats_are_for_those_who_may_inspect(installed):
    argv = ["sh", "-c", "echo ready; sleep 1000; :"]
    with protected(installed, *argv) as ours, protected(installed, *argv, **NOBODY) as theirs:
        refused = markus("stats", ours.pid, command=installed, **NOBODY)
        markus("stats", theirs.pid, command=installed, **NOBODY).check()
    assert (refused.status, refused.stdout) == (2, "") and "closed to you" in refused.stderr


def test_check_takes_names(installed, tmp_path):
    program = shutil.copy(obedient(), tmp_path / f"w{os.getpid()}-with-a-long-name")
    with protected(installed, "--hardened", program) as first:
        order(first, signal.SIGUSR2, answers=2)
        lines = markus("check", program.name, command=installed).check().stdout.splitlines()
        assert [line.split()[2:] for line in lines] == [["protected", "(hardened)"]] * 2
        with started([program], library=None):
            assert markus("check", program, command=installed).status == 1
        near = markus("check", f"W{os.getpid()}-", command=installed)
    assert near.status == 2 and f"did you mean '{program.name[:15]}'?" in near.stderr


@needs_root
@needs("unshare", "setpriv")
def test_check_all(installed):
    alone = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if run([*alone, "true"], library=None).status:
        pytest.skip("cannot make a namespace of processes")
    script = """
        nobody="setpriv --reuid=65534 --regid=65534 --clear-groups"
        mkfifo ready
        $nobody "$0" run sh -c 'echo; kill -STOP $$' >ready & read line <ready
        "$0" check --all; echo "status $?"
        $nobody "$0" check --all; echo "status $?"
    """
    lines = run([*alone, "sh", "-c", script, installed], library=None).check().stdout.splitlines()
    assert [" ".join(line.lstrip(" 0123456789").split()) for line in lines if line] == [
        "sh not loaded",
        "sh protected",
        "Protected: 1 of 2 processes.",
        "status 1",
        "sh protected",
        "Protected: 1 of 1 processes. Only root can inspect the other 1.",
        "status 0",
    ]


def test_the_stats_flag_gives_a_summary_for_people(installed):
    result = markus("run", "--stats", obedient(), "once", command=installed).check()
    heading, *rows = result.stderr.splitlines()
    assert re.fullmatch(rf"markus: obedient \(pid {result.pid}\) ran protected for .+s", heading)
    said = dict(row.split(None, 1) for row in rows)
    assert 32 < float(re.match(r"([\d.]+) MiB at its peak", said["memory"])[1]) < 200
    assert said["live"] == "32.0 MiB" and said["freed"].startswith("64.0 MiB in all")
    assert "% of the time" in said["audits"] and "% of the time" in said["pauses"]


def test_a_scripts_idle_helpers_print_no_summary(installed):
    script = 'for i in 1 2 3; do /bin/true; done; "$0" once; :'
    result = markus("run", "--stats", "sh", "-c", script, obedient(), command=installed).check()
    assert re.findall(r"^markus: (\w+)", result.stderr, re.M) == ["obedient", "sh"]


def test_the_line_has_every_statistic(installed):
    result = markus("run", "--stats=1", obedient(), "once", command=installed).check()
    assert re.findall(r" (\w+)=", result.stderr) == [*STATISTICS, "kernel", "tracker"]
    assert result.stderr.count("\n") == 1
