"""What is said when a bug is detected, where it goes, and that saying it is safe."""

import json
import os
import re
import shutil
import signal
import socket

import pytest

from harness.compiler import build, needs_compiler, run_built
from harness.planted import EDITOR, editor, markus, place, places, reported
from harness.support import LIBRARY, compile_program, run
from harness.variants import Edit, build_variant, native

DOUBLE_FREE = re.compile(r"markus: double free of 0x[0-9a-f]+ \(\d+ bytes\)\n")
RAW_FRAME = re.compile(r"^    #0 /\S+/reported\+0x[0-9a-f]+$", re.MULTILINE)


def findings_in(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def assert_double_free(result):
    assert DOUBLE_FREE.match(result.stderr) and result.status == -signal.SIGABRT, str(result)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_double_free_is_located_through_the_stl(installed, level):
    result = markus(installed, "run", editor(level), "copy")
    assert_double_free(result)
    lines = result.stderr.splitlines()
    assert lines[0].startswith(f"markus: double free of {result.stdout.strip()} (")
    assert lines[1] == f"  in process {result.pid} (main), running {editor(level)}"
    assert lines[3] == f"    #0 Document::~Document() ({place('text freed')})"
    assert f"copy_and_drop() ({place('copies dropped')})" in result.stderr
    assert lines[-1] == f"  summary: double free in Document::~Document() ({place('text freed')})"
    assert max(map(len, lines)) < 200 + len(str(editor(level)))


def test_stacks_of_every_block_as_json_in_a_file(installed, tmp_path):
    flags = ["--stacks", "--report-format=json", "--report-file=bugs-%p.json"]
    result = markus(installed, "run", *flags, editor(), "copy", cwd=tmp_path)
    assert DOUBLE_FREE.fullmatch(result.stderr)
    finding = json.loads((tmp_path / f"bugs-{result.pid}.json").read_text())
    assert (finding["format"], finding["kind"], finding["size"]) == (1, "double free", 100)
    assert (finding["pid"], finding["program"]) == (result.pid, str(editor()))
    assert places(finding["allocated"])[:2] == [place("text allocated"), place("original made")]
    for stack in finding["stack"], finding["freed"]:
        assert places(stack)[0] == place("text freed") and place("copies dropped") in places(stack)


@pytest.mark.parametrize(("size", "flags"), [(200, []), (200, ["--hardened"]), (40_000, [])])
def test_some_blocks_have_stacks_by_default(installed, size, flags):
    def with_stacks(*more):
        argv = ["--on-error=continue", "--report-format=json", *flags, *more, reported()]
        result = markus(installed, "run", *argv, "double_free_of_many", size).check()
        return [each for each in findings_in(result.stderr) if "allocated" in each]

    found = with_stacks()
    assert found and not (size > 1000 and with_stacks("--no-stacks"))
    for finding in found:
        assert [places(finding[key])[0] for key in ("allocated", "freed", "stack")] == [
            place(f"many {event}") for event in ("allocated", "freed", "freed again")
        ]


@native
def test_samples_are_taken_however_fast_the_machine():
    instant = Edit(
        "src/diagnose/samples.c", "LEAST_GAP_NS NS_PER_MS", "LEAST_GAP_NS (60 * NS_PER_S)"
    )
    argv, options = (
        [reported(), "double_free_of_many", 40_000],
        "on_error=continue,report_format=json",
    )
    result = run(argv, options, library=build_variant(instant)).check()
    assert any("allocated" in each for each in findings_in(result.stderr))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("action", "mark"),
    [
        ("virtual_call", "virtual call"),
        ("virtual_call_on_global", "global call"),
        ("member", "member read"),
        ("argument", "text printed"),
        ("second_delete", "document freed"),
    ],
)
def test_crash_from_a_wiped_block_is_named(installed, level, action, mark):
    result = markus(installed, "run", editor(level), action)
    assert result.status == -signal.SIGSEGV
    assert result.stderr.startswith(f"markus: likely use after free of {result.stdout.strip()} (")
    assert result.stderr.endswith(f" ({place(mark)})\n")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_plain_null_pointer_after_a_free_is_not_blamed_on_it(installed, level):
    result = markus(installed, "run", editor(level), "null")
    assert (result.status, result.stderr) == (-signal.SIGSEGV, "")


@pytest.mark.parametrize("options", ["", "report_faults=1", "dangling_file=record"])
def test_program_sees_no_handler_of_ours(options):
    run([reported(), "sees_no_handler"], options).check()


def test_going_on_leaves_no_trace_and_no_flood(installed):
    result = markus(installed, "run", "--on-error=continue", reported(), "double_free_unnoticed")
    assert result.check().stderr.count(f"free_twice ({place('freed twice')})") == 2
    assert 2 <= result.stderr.count("markus: double free") < 200
    assert result.stderr.count("markus: invalid free") == 1


@needs_compiler
def test_compiled_check_gets_the_same_report():
    program = build(EDITOR / "main.cpp", "tags", EDITOR / "document.cpp", "-g", "-O1")
    result = run_built(program, "read", options="report_names=1,stacks=1,report_format=json")
    (finding,) = findings_in(result.stderr)
    assert places(finding["stack"])[0] == place("revision read")
    assert place("document freed") in places(finding["freed"])


def test_stack_goes_through_a_signal_handler(installed):
    result = markus(installed, "run", reported(), "double_free_in_handler")
    assert place("freed twice") in result.stderr and place("signal raised") in result.stderr


@pytest.mark.parametrize("where", ["on_small_stack", "on_smashed_stack", "beside_exit"])
def test_report_in_a_damaged_process(installed, where):
    result = markus(installed, "run", reported(), f"double_free_{where}")
    assert_double_free(result)
    assert f"#0 free_twice ({place('freed twice')})" in result.stderr


@pytest.mark.parametrize("bug", ["double_free", "use"])
@pytest.mark.parametrize("command", ["run", "debug"])
def test_other_threads_do_not_run_on_after_a_fatal_bug(installed, command, bug):
    result = markus(installed, command, reported(), "bug_beside_threads", bug)
    assert "  summary: " in result.stderr and result.stdout == ""


def test_handler_of_the_abort_can_wait_for_another_thread(installed):
    result = markus(installed, "run", reported(), "double_free_with_last_words")
    assert (result.status, result.stdout) == (signal.SIGABRT, "ran on\n")


def test_report_is_whole_after_the_program_has_written_a_title(installed):
    result = markus(installed, "run", reported(), "double_free_under_a_title", "it's a\nword")
    assert f"(reported), running {reported()}\n" in result.stderr
    assert "  arguments: double_free_under_a_title 'it'\\''s a?word'\n" in result.stderr
    assert place("freed twice") in result.stderr


def test_arguments_past_the_limit_are_marked(installed):
    for rest in [["x"] * 100, ["x", "y" * 5000]]:
        argv = ["--report-format=json", reported(), "double_free", *rest]
        (finding,) = findings_in(markus(installed, "run", *argv).stderr)
        *shown, last = finding["arguments"]
        assert last == "..." and shown == ["double_free", *rest][: max(len(shown), 2)]


def test_threads_are_named_and_their_stacks_are_known(installed):
    result = markus(installed, "debug", "--json", reported(), "use_among_named_threads")
    (finding,) = json.loads(result.stderr)["findings"]
    assert finding["thread_name"] == 'bus "worker"'
    assert finding["freed_thread_name"] == finding["allocated_thread_name"] == "maker"
    stacks = {each["thread_name"] for each in finding["holders"] if each["kind"] == "stack"}
    assert stacks >= {"spinner", "sleeper"}
    text = markus(installed, "debug", reported(), "use_among_named_threads").stderr
    assert re.search(r"^  freed by thread \d+ \(maker\) at$", text, re.M)
    assert re.search(r"^    the stack of thread \d+ \(spinner\)$", text, re.M)


def test_a_holders_stack_is_printed_once(installed):
    argv = [reported(), "use_held_many_times"]
    text = markus(installed, "debug", *argv).stderr
    assert text.count(f"({place('holder allocated')})") == 2
    assert text.count(f"({place('holders made in a loop')})") == 1
    assert text.count(f"({place('holder made elsewhere')})") == 1
    assert len(re.findall(r"^    offset (8|16) of the same block$", text, re.M)) == 3
    assert len(re.findall(r"^    offset 0 of a .* allocated at the same place$", text, re.M)) == 1
    (finding,) = json.loads(markus(installed, "debug", "--json", *argv).stderr)["findings"]
    assert sum(bool(each.get("allocated")) for each in finding["holders"]) == 6


def test_a_report_says_how_to_get_the_stacks_that_it_lacks(installed):
    result = markus(installed, "run", "--no-stacks", reported(), "double_free")
    assert "  this block's stacks were not recorded; stacks=1 records" in result.stderr


def test_stacks_are_right_after_a_plugin_has_taken_the_place_of_another(installed, tmp_path):
    for name, room in {"one.so": 256, "two.so": 1024}.items():
        built = compile_program(
            "diagnose/programs/passing_plugin.c", "-shared", "-fPIC", f"-DROOM={room}"
        )
        shutil.copy(built, tmp_path / name)
    argv = [reported(), "double_free_after_plugins", "./one.so:./two.so:./one.so:./two.so"]
    result = markus(installed, "run", "--stacks", "--report-format=json", *argv, cwd=tmp_path)
    (finding,) = findings_in(result.stderr)
    for key, plugin in {"stack": "two.so", "freed": "one.so", "allocated": "one.so"}.items():
        inner, outer = finding[key][:2]
        assert (inner["function"], inner["module"]) == ("work", str(tmp_path / plugin))
        assert places([outer]) == [place("plugin called")]


@pytest.mark.parametrize("where", ["in_sandbox", "without_descriptors"])
def test_report_without_the_helper_gives_offsets(where):
    result = run([reported(), f"double_free_{where}"])
    assert_double_free(result)
    assert RAW_FRAME.search(result.stderr)


def test_json_without_the_helper_keeps_any_name_as_text(tmp_path):
    program = shutil.copy(reported(), os.fsdecode(bytes(tmp_path) + b'/a"\\\xff\xc3\xa9\tb'))
    result = run([program, "double_free"], "report_names=0,report_format=json")
    (finding,) = findings_in(result.stderr)
    assert finding["name"] == 'a"\\\ufffd\u00e9\tb' and finding["stack"][0]["function"] is None


def test_reader_that_never_reads_does_not_hang_the_program():
    result = run([reported(), "double_free_with_full_stderr"], "report_names=0")
    assert result.status == -signal.SIGABRT


def library_beside(helper, folder):
    """A copy of the library, which takes `helper` for the command."""
    (folder / ".libs").mkdir()
    shutil.copy(helper, folder / "markus")
    return shutil.copy(LIBRARY, folder / ".libs")


def test_command_that_hangs_is_given_up(tmp_path):
    helper = compile_program("diagnose/programs/silent_helper.c", "-DHANGS")
    result = run([reported(), "double_free"], library=library_beside(helper, tmp_path))
    assert_double_free(result)
    assert RAW_FRAME.search(result.stderr)


def test_unwritable_file_loses_nothing(installed, tmp_path):
    result = markus(
        installed, "run", f"--report-file={tmp_path}/no/such", reported(), "double_free"
    )
    assert f"cannot write report_file {tmp_path}/no/such: ENOENT\n" in result.stderr
    assert place("freed twice") in result.stderr


def test_journal(installed, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(str(tmp_path / "socket"))
        flags = ["--report-journal", f"--journal-socket={tmp_path}/socket"]
        result = markus(installed, "run", *flags, reported(), "double_free")
        fields, _, rest = journal.recv(1 << 20, socket.MSG_DONTWAIT).partition(b"\nMESSAGE\n")
    assert DOUBLE_FREE.fullmatch(result.stderr)
    assert fields == b"PRIORITY=3\nMARKUS_KIND=double free\nSYSLOG_IDENTIFIER=reported"
    assert int.from_bytes(rest[:8], "little") == len(rest) - 9 and rest.endswith(b"\n")
    assert rest[8:].decode().startswith(result.stderr) and place("freed twice").encode() in rest


def test_raw_record_is_named_later(installed, tmp_path):
    record = tmp_path / "errors"
    assert run([reported(), "double_free_in_sandbox"], f"error_file={record}").stderr == ""
    result = markus(installed, "report", "--error-exitcode=9", record)
    assert result.status == 9 and place("freed twice") in result.stdout
    record.write_text(record.read_text() * 2 + "markus-finding 1\nprocess")
    result = markus(installed, "report", "--json", record)
    assert (result.status, len(findings_in(result.stdout))) == (2, 2)
    assert "was cut short" in result.stderr


def test_command_beside_a_copy_of_the_library_must_have_its_owner(tmp_path):
    if os.geteuid():
        pytest.skip("needs root, to give a file away")
    library = library_beside(compile_program("diagnose/programs/silent_helper.c"), tmp_path)

    def is_trusted():  # An answer of nothing stands for a suppression.
        return run([reported(), "double_free"], library=library).status == 0

    assert is_trusted()
    os.chown(tmp_path / "markus", 65534, 65534)
    assert not is_trusted()
