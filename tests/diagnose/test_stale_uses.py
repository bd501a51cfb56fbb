"""revoke, report_faults, and the report of dangling pointers from end to end."""

import json
import signal

import pytest

from harness.catalog import case
from harness.support import (
    COMMAND,
    EMULATOR,
    FREQUENT_AUDITS,
    LINK_MARKUS,
    TESTS,
    compile_program,
    run,
)

LARGE = 4 << 20
PLANTED = TESTS / "diagnose/programs/planted.c"
native = pytest.mark.skipif(bool(EMULATOR), reason="the command starts the program itself")


def use(name, size, options):
    return run(
        [compile_program("diagnose/programs/stale_use.c", *LINK_MARKUS), name, size], options
    )


def use_after_free(result, size):
    return f"markus: use after free of {result.stdout.strip()} ({size} bytes) at offset 20\n"


@pytest.mark.parametrize("size", [48, 100_000])
@pytest.mark.parametrize("holder", ["global", "stack", "heap", "mapping", "tagged", "much_later"])
def test_revoked_pointer_faults(holder, size):
    use(holder, size, "").check()
    for options in ["revoke=1", "revoke=1,hardened=1,kernel=scalar,audit=concurrent"]:
        result = use(holder, size, options)
        assert result.first_line == use_after_free(result, size)
        assert result.status == -signal.SIGSEGV


def test_revocation_keeps_differences():
    use("differences", 1000, "revoke=1").check()


def test_revocation_passes_over_read_only_memory():
    use("read_only", 48, "revoke=1").check()


def test_free_of_a_revoked_pointer_is_a_double_free():
    result = use("free_again", 48, "revoke=1")
    assert result.first_line == f"markus: double free of {result.stdout.strip()} (48 bytes)\n"


@pytest.mark.parametrize("options", ["revoke=1,census=1", "dangling_file=record.raw"])
@pytest.mark.parametrize("name", ["fork_threads", "short_threads", "realloc_growth", "cxx_new"])
def test_correct_program_is_undisturbed(name, options):
    result = case(f"compat/{name}").run(
        f"{FREQUENT_AUDITS},{options}", env={"CASE_CHURN_DIVISOR": 64}
    )
    assert result.check().stderr == ""


def test_fault_in_a_freed_large_block():
    silent, reported = use("global", LARGE, "report_faults=0"), use("global", LARGE, "canary=1")
    assert silent.status == reported.status == -signal.SIGSEGV
    assert (silent.stderr, reported.first_line) == ("", use_after_free(reported, LARGE))


@pytest.mark.parametrize("name", ["own_handler", "own_simple_handler"])
def test_program_keeps_its_own_handler(name):
    result = use(name, LARGE, "report_faults=1").check()
    assert result.stderr.startswith(f"markus: use after free of {result.stdout.strip()} (")
    assert result.stderr.count("markus: ") == 1
    assert use(name, LARGE, "").check().stderr == ""


@pytest.mark.parametrize("name", ["wild_pointer", "sent_signal"])
def test_other_faults_take_their_course(name):
    result = use(name, 0, "report_faults=1")
    assert (result.status, "markus" in result.stderr) == (-signal.SIGSEGV, False)


def test_fault_in_a_guard_page():
    result = use("run_off_the_end", 100_000, "report_faults=1,guards=1")
    assert result.stderr.startswith(f"markus: overflow of {result.stdout.strip()} (100000 bytes)")


def line_of(mark):
    (number,) = [n for n, text in enumerate(PLANTED.read_text().split("\n"), 1) if mark in text]
    return number


def lines_in(stack):
    return [frame["line"] for frame in stack if frame["file"] == str(PLANTED)]


def report(tmp_path, *flags):
    path = tmp_path / "report"
    argv = [COMMAND, "run", f"--report-dangling={path}", *flags, compile_program(PLANTED)]
    return run(argv, library=None).check().stdout, path.read_text()


@native
@pytest.mark.parametrize("flags", [[], ["--hardened"], ["--revoke"], ["--on-free=keep"]], ids=str)
def test_report_names_lines_and_holders(flags, tmp_path):
    thread, text = report(tmp_path, "--json", *flags)
    (process,) = json.loads(text)["processes"]
    groups = process["groups"]
    assert [(group["bytes"], group["blocks"], group["holder"]["kind"]) for group in groups] == [
        (300_000, 1, "heap"),
        (6000, 3, "global"),
        (900, 1, "stack"),
        (700, 1, "mapping"),
    ]
    for group in groups:
        for event in ("allocated", "freed"):
            assert line_of(f"{group['holder']['kind']} {event}") in lines_in(group[event])[:2]

    in_heap, in_global, on_stack, _ = (group["holder"] for group in groups)
    assert lines_in(groups[1]["allocated"])[0] == line_of("make_buffer allocates")
    assert (in_heap["size"], in_heap["offset"]) == (16, 8)
    assert lines_in(in_heap["allocated"])[0] == line_of("holder allocated")
    assert in_global["name"] == "recent"
    assert on_stack["thread"] == int(thread)


@native
def test_report_as_text(tmp_path):
    _, text = report(tmp_path)
    assert f"freed at\n    plant_in_global ({PLANTED}:{line_of('global freed')})" in text
    assert "held by the global recent+" in text


def test_unwritable_record_is_reported():
    result = run([compile_program(PLANTED)], "dangling_file=/nonexistent/record").check()
    assert result.stderr == "markus: cannot write dangling_file /nonexistent/record: ENOENT\n"
