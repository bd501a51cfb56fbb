"""markus report, on records that the tests write from the real addresses of a small program."""

import json
import os
import shutil

import pytest

from harness.building import needs, tool
from harness.support import COMMAND, EMULATOR, TESTS, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="the command starts native programs")
SOURCE = TESTS / "diagnose/programs/sites.cpp"

BLOCKS = """\
block 1000 48 {allocated} {freed} global {data} 0 0 0 -
block 2000 64 {allocated} {freed} mapping {bss} 0 0 0 -
block 3000 4000 {allocated},{owner} - heap 9018 0 9000 32 {owner}
block 4000 100 {allocated} {freed} global {bss} 0 0 0 -
block 5000 16 - 10 stack 7000 77 0 0 -
block 6000 8 - - register 0 78 0 0 -
block 7000 1 - - mapping 8000 0 0 0 -
"""


def line_of(mark):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}"))


def write_record(folder, *flags):
    return record_of(compile_program(SOURCE, *flags), folder)


def record_of(program, folder):
    lines = run([program], library=None).check().stdout.splitlines()
    modules = "".join(f"{line}\n" for line in lines if line.startswith("module "))
    addresses = dict(line.split() for line in lines if not line.startswith("module "))
    path = folder / "77.raw"
    blocks = BLOCKS.format(**addresses)
    path.write_text(f"markus-dangling 1\nprocess 77 my editor\n{modules}{blocks}end\n")
    return path


def report(*arguments, **keywords):
    return run([COMMAND, "report", *arguments], library=None, **keywords)


def groups_of(result):
    [process] = json.loads(result.stdout)["processes"]
    return process["groups"]


def places(stack):
    return [(frame["function"], frame["line"]) for frame in stack]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-Wl,-z,noseparate-code"])
def test_names_lines_and_holders(tmp_path, flags):
    groups = groups_of(report("--json", write_record(tmp_path, flags)).check())
    sizes = [(group["bytes"], group["blocks"]) for group in groups]
    assert sizes == [(4000, 1), (164, 2), (48, 1), (16, 1), (8, 1), (1, 1)]
    heap, bss, data, *others = (group["holder"] for group in groups)

    inlined = [("grow", line_of("grow")), ("editor::open_buffer(int)", line_of("open_buffer"))]
    assert places(groups[1]["allocated"]) == inlined
    assert places(groups[1]["freed"]) == [("main", line_of("freed"))]
    assert groups[1]["freed"][0]["file"] == str(SOURCE)
    assert (bss["kind"], bss["name"], bss["offset"]) == ("global", "editor::recent", 32000)
    assert (data["name"], data["offset"]) == ("last_closed", 0)
    assert (heap["offset"], heap["size"]) == (24, 32)
    assert places(heap["allocated"]) == [("main", line_of("owner"))]
    assert [(other["kind"], other.get("thread")) for other in others] == [
        ("stack", 77),
        ("register", 78),
        ("mapping", None),
    ]


def test_text(tmp_path):
    record = write_record(tmp_path)
    text = report(record).check().stdout
    assert text.startswith("markus: process 77 (my editor) still points to 7 freed blocks, 4237 ")
    assert (
        "164 bytes in 2 blocks\n  allocated at\n"
        f"    grow ({SOURCE}:{line_of('grow')})\n"
        f"    editor::open_buffer(int) ({SOURCE}:{line_of('open_buffer')})\n"
        f"  freed at\n    main ({SOURCE}:{line_of('freed')})\n"
        "  held by the global editor::recent+32000 (sites)\n"
    ) in text
    assert "held by offset 24 of a heap block of 32 bytes, allocated at\n    main" in text
    assert "held by the stack of thread 77 (main)" in text
    short = report("--top=2", record).check().stdout
    assert short.count("held by") == 2 and "4 lesser groups left out" in short


def test_a_stripped_program_gets_offsets_and_no_guesses(tmp_path):
    group = groups_of(report("--json", write_record(tmp_path, "-s")).check())[1]
    assert places(group["freed"]) == [(None, 0)] and group["holder"]["name"] is None
    assert group["freed"][0]["module"].endswith("/sites")


@needs("clang++")
@pytest.mark.parametrize(
    "command",
    [
        "c++ -gdwarf-4",
        "c++ -g -gsplit-dwarf",
        "c++ -g -gz -flto",
        "clang++ -g",
        "clang++ -gdwarf-4",
    ],
)
def test_any_debug_information_gives_lines_without_other_tools(tmp_path, command):
    flags = ["-O2", "-ffunction-sections", "-Wl,--gc-sections", "-o", tmp_path / "sites"]
    source = os.path.relpath(SOURCE, tmp_path)
    tool(*command.split(), source, *flags, cwd=tmp_path)
    record = record_of(tmp_path / "sites", tmp_path)
    group = groups_of(report("--json", record, env={"PATH": "/nowhere"}).check())[1]
    assert [(frame["file"], frame["line"]) for frame in group["allocated"]] == [
        (str(SOURCE), line_of("grow")),
        (str(SOURCE), line_of("open_buffer")),
    ]


def test_separate_debug_file_is_found(tmp_path):
    program = shutil.copy(compile_program(SOURCE), tmp_path)
    tool("objcopy", "--only-keep-debug", program, "sites.debug", cwd=tmp_path)
    tool("objcopy", "--strip-all", "--add-gnu-debuglink=sites.debug", program, cwd=tmp_path)
    group = groups_of(report("--json", record_of(program, tmp_path)).check())[1]
    assert places(group["freed"]) == [("main", line_of("freed"))]
    assert group["holder"]["name"] == "editor::recent"


def test_without_debug_information_functions_are_still_named(tmp_path):
    result = report("--json", write_record(tmp_path, "-g0")).check()
    assert places(groups_of(result)[1]["freed"]) == [("main", 0)]


@pytest.mark.parametrize("length", [0, 63, 64, 1000, 9000])
def test_a_module_that_was_truncated_since(tmp_path, length):
    record, program = write_record(tmp_path), compile_program(SOURCE)
    (tmp_path / "short").write_bytes(program.read_bytes()[:length])
    record.write_text(record.read_text().replace(str(program), str(tmp_path / "short")))
    assert sum(group["bytes"] for group in groups_of(report("--json", record).check())) == 4237


@pytest.mark.parametrize(
    "old, new, cause, total",
    [
        ("markus-dangling 1", "markus-dangling 2", "has format 2", 0),
        ("markus-dangling 1", "hello", "is not a record", 0),
        ("\nend\n", "\n", "was cut short", 4237),
        ("block 1000 48", "block 1000 4x", "skipping a damaged line", 4189),
        ("block 1000", "block\t1000", "skipping a damaged line", 4189),
        ("block 1000", "\0\0\0", "skipping a damaged line", 4189),
        ("\n", "\r\n", "", 4237),
        ("\nend\n", "\nend\n\nmarkus-dangling 1\nblock 1 3 - - stack 1 1 0 0 -\nend", "", 4240),
        ("register", "cellar", "skipping a damaged line", 4229),
        ("\nend\n", "\nremark from a later version\nend\n", "", 4237),
    ],
)
def test_damage_is_named_and_the_rest_is_kept(tmp_path, old, new, cause, total):
    record = write_record(tmp_path)
    record.write_text(record.read_text().replace(old, new))
    result = report("--json", record)
    assert cause in result.stderr and result.status == (2 if cause else 0)
    assert sum(process["bytes"] for process in json.loads(result.stdout)["processes"]) == total


def test_run_reports_what_its_processes_recorded_and_cleans_up(tmp_path):
    record, scratch = write_record(tmp_path), tmp_path / "scratch"
    scratch.mkdir()
    script = 'cp "$0" "$TMPDIR"/*/; exit 3'
    flags = [f"--report-dangling={tmp_path}/out", "--json"]
    result = run(
        [COMMAND, "run", *flags, "sh", "-c", script, record], library=None, env={"TMPDIR": scratch}
    )
    assert result.status == 3 and not list(scratch.iterdir())
    processes = json.loads((tmp_path / "out").read_text())["processes"]
    assert [process["bytes"] for process in processes if process["name"] == "my editor"] == [4237]
