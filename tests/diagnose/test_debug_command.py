"""markus debug, and what it shares with --report-dangling for the sake of CI."""

import json
import os
import re
import signal

import pytest

from harness.planted import editor, markus, place, places, reported
from harness.support import Process

PYTHON = "/usr/bin/python3"


def debug(installed, *arguments, **keywords):
    """Returns the exit status and the JSON report."""
    result = markus(installed, "debug", "--json", *arguments, **keywords)
    return result.status, json.loads(result.stderr)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_object_left_in_a_map(installed, level):
    assert markus(installed, "run", editor(level), "read").check().stderr == ""
    status, report = debug(installed, editor(level), "read")
    (finding,) = report["findings"]
    assert (status, report["signal"]) == (1, signal.SIGSEGV)
    assert (finding["kind"], finding["access"]) == ("use after free", "read")
    assert places(finding["stack"])[:2] == [place("revision read"), place("total asked")]
    assert places(finding["freed"])[-2:] == [place("document freed"), place("closed")]
    assert places(finding["allocated"]) == [place("document allocated"), place("opened")]
    in_global, in_node, *others = finding["holders"]
    assert (in_global["kind"], in_global["name"]) == ("global", "last_opened")
    assert places(in_node["allocated"]) == [place("node allocated"), place("opened")]
    assert {holder["kind"] for holder in others} <= {"stack"}


def test_text(installed):
    result = markus(installed, "debug", editor(), "read")
    lines = result.stderr.splitlines()
    assert result.status == 1 and "total" not in result.stdout
    assert lines[0] == f"markus: use after free of {result.stdout.strip()} (64 bytes) at offset 48"
    assert [line.split()[0] for line in lines if line.endswith("(main) at")] == [
        "read",
        "freed",
        "allocated",
    ]
    assert "  still pointed to by\n    the global last_opened\n" in result.stderr
    assert lines[-1] == f"  summary: use after free in total_revisions() ({place('revision read')})"


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"use {size}" for size in (0, 2048, 2049, 100_000, 50_000_000)),
        *(f"use_on_old_kernel {size}" for size in (40, 100_000)),
        "use_after_much_churn",
        "use_of_shared_block",
        "use_after_realloc",
        "use_with_own_handler",
        "use_on_thread",
        "use_in_child",
        "use_among_many 20000",
        pytest.param("use_among_many 4000000", marks=pytest.mark.full),
    ],
)
def test_first_use_is_caught(installed, arguments):
    status, report = debug(installed, reported(), *arguments.split())
    (finding,) = report["findings"]
    assert (status, finding["kind"]) == (1, "use after free")
    assert places(finding["stack"])[0] == place("stale used")
    assert finding["freed"] and finding["allocated"] and finding["holders"][0]["name"] == "stale"


def test_freed_block_that_is_given_to_the_kernel(installed):
    status, report = debug(installed, reported(), "use_in_system_call")
    assert (status, places(report["findings"][0]["stack"])[0]) == (1, place("stale written out"))


def test_double_free(installed):
    status, report = debug(installed, reported(), "double_free")
    (finding,) = report["findings"]
    assert (status, finding["kind"], report["signal"]) == (1, "double free", signal.SIGABRT)
    assert places(finding["freed"])[0] == place("stale freed")


@pytest.mark.parametrize(
    ("argv", "status"),
    [
        (lambda: [reported(), "correct_threads_and_children"], 0),
        (lambda: ["sh", "-c", "x=$(echo 3 | cat); exit $x"], 3),
        (lambda: [PYTHON, "-c", "import os, json; os.fork() and os.wait()"], 0),
    ],
    ids=["threads", "shell", "python"],
)
def test_correct_program_is_left_alone(installed, argv, status):
    result = markus(installed, "debug", *argv())
    assert result.status == status
    assert re.fullmatch(r"markus: checked [2-9] processes, and found no bugs\n", result.stderr)


def test_run_leaves_no_files(installed, tmp_path):
    script = 'ledger=${MARKUS_DEBUG_RUN%%:*}; test -f "$ledger" && dirname "$ledger"'
    result = markus(installed, "debug", "sh", "-c", script, env={"TMPDIR": tmp_path}).check()
    assert not os.path.exists(result.stdout.strip()) and list(tmp_path.iterdir()) == []


def test_bug_in_a_descendant_sets_the_status(installed, tmp_path):
    flags = ["--error-exitcode=42", f"--output={tmp_path}/report"]
    result = markus(installed, "debug", *flags, "sh", "-c", '"$0" read 2>&-; true', editor())
    assert (result.status, result.stderr) == (42, f"markus: 1 bug found; see {tmp_path}/report\n")
    assert place("revision read") in (tmp_path / "report").read_text()
    assert debug(installed, "--error-exitcode=0", editor(), "read")[0] == -signal.SIGSEGV


def test_keep_going(installed):
    status, report = debug(installed, "--keep-going", editor(), "read_and_write")
    assert (status, report["status"]) == (1, 0)
    assert [(each["access"], places(each["stack"])[0]) for each in report["findings"]] == [
        ("read", place("revision read")),
        ("write", place("revision written")),
    ]


@pytest.mark.parametrize("case", ["use 40", "use_of_shared_block", "use_after_much_churn"])
def test_block_that_is_used_again_holds_what_it_did(installed, case):
    result = markus(installed, "debug", "--keep-going", reported(), *case.split())
    assert (result.status, result.stdout) == (1, "read 1\n")


def test_report_comes_while_the_program_runs_and_a_signal_leaves_its_stack(installed):
    argv = [installed, "debug", "sh", "-c", '"$0" read; while :; do sleep 0.1; done', editor()]
    with Process(argv, library=None) as process:
        while "summary:" not in process.output("stderr"):
            assert process.child.poll() is None
            signal.sigtimedwait([], 0.05)
        process.child.terminate()
        result = process.wait()
    assert result.status == 1 and "markus: ended by SIGTERM\n" in result.stderr


def test_signal_that_is_no_bug(installed):
    status, report = debug(installed, reported(), "dangling_then_signal", int(signal.SIGTERM))
    (finding,) = report["findings"]
    assert (status, finding["kind"]) == (-signal.SIGTERM, "signal")
    assert places(finding["stack"])[0] == place("raised at the end")


def dangling(installed, *arguments, **keywords):
    return markus(installed, "run", "--report-dangling", *arguments, **keywords)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGABRT", "SIGSEGV", "SIGALRM"])
def test_dangling_pointers_are_recorded_when_a_signal_ends_the_program(installed, name):
    number = int(signal.Signals[name])
    case = "dangling_then_alarm" if name == "SIGALRM" else "dangling_then_signal"
    result = dangling(installed, reported(), case, number)
    assert result.status == -number and "held by the global stale (reported)" in result.stderr


def test_dangling_pointers_in_ci(installed, tmp_path):
    assert dangling(installed, editor(), "nothing").status == 0
    assert dangling(installed, "--error-exitcode=7", editor(), "nothing").status == 7
    (tmp_path / "known").write_text("dangling:nothing_else\n")
    flags = ["--error-exitcode=7", f"--suppressions={tmp_path}/known"]
    assert dangling(installed, *flags, editor(), "nothing").status == 7
    (tmp_path / "known").write_text("dangling:close_document\ndangling:libc.so\n")
    result = dangling(installed, *flags, editor(), "nothing").check()
    assert result.stderr == "markus: no dangling pointers in 1 process\n"


def test_many_dangling_pointers_get_an_overview(installed):
    lines = dangling(installed, PYTHON, "-c", "pass").check().stderr.splitlines()
    start = lines.index("") + 1
    assert lines[start].split() == ["bytes", "blocks", "held", "by", "freed", "in"]
    assert lines[start + 1] == "In variables that were not cleared:"
    assert lines.index("", start) <= 24 and len(lines) < 150
