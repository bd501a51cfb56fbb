"""Suppressions work as they were meant, or their author is told why not."""

import functools
import json
import re

import pytest

from harness.planted import editor, markus, place
from harness.support import TESTS, compile_program, run


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """The raw record of a program's bug, which is quicker to judge again than to make again."""
    folder = tmp_path_factory.mktemp("records")

    @functools.cache
    def record_of(*argv):
        path = folder / str(record_of.cache_info().currsize)
        run(argv, f"debug=1,error_file={path}")
        return path

    return record_of


def judge(installed, tmp_path, record, lines):
    """Returns whether the bug is suppressed, and what is said of each line that is not used."""
    (tmp_path / "known").write_text("\n".join(lines))
    result = markus(installed, "report", "--suppressions=known", record, cwd=tmp_path).check()
    unused = re.findall(r"^markus: (?:warning: )?known:(\d+): (.*)$", result.stderr, re.M)
    return not result.stdout, {lines[int(number) - 1]: remark for number, remark in unused}


def templates(*flags):
    return compile_program("diagnose/programs/templates.cpp", "-O0", *flags)


@pytest.mark.parametrize(
    "argv",
    [lambda: [editor(), "read"], lambda: [templates()], lambda: [templates("-s")]],
    ids=["editor", "templates", "stripped"],
)
def test_whatever_is_pasted_from_a_report_works(installed, record, tmp_path, argv):
    report = markus(installed, "report", record(*argv())).stdout
    lines = re.findall(r"^ +summary: .*", report, re.M)
    pasted = re.findall(r"^ +(the global .*)", report, re.M)
    for line, frame in re.findall(r"^( +#\d+ (.*))", report, re.M):
        pasted += [line, frame, f'"{frame}"']
        if parts := re.fullmatch(r"(.*) \((/.*)\)", frame):
            pasted += [parts[1], parts[2], parts[2].rpartition("/")[2]]
    lines += [f"use after free:{text}" for text in pasted]
    assert len(lines) > 10
    assert judge(installed, tmp_path, record(*argv()), lines) == (True, {})


def test_natural_spellings_work(installed, record, tmp_path):
    lines = [
        "use-after-free:total_revisions",
        "  Use After Free : ^total_*()$  # since long",
        "use_after_free = total_revisions ; why",
        "use-after-free\ttotal_revisions // why",
        "use after free in total_revisions()",
        "heap-use-after-free:fun:total_revisions",
        "use-after-free:\u00a0`open_document(int,char const *)`",
        "use-after-free:main()",
        "use-after-free:./editor/main.cpp",
        f"use-after-free:{place('revision read')}:9",
        f"use-after-free:obj:{editor()}",
        "use-after-free:last_opened",
        "*:^main$",
        "; a comment",
        "// another",
    ]
    assert judge(installed, tmp_path, record(editor(), "read"), lines) == (True, {})
    lines = ["use-after-free:Shelf::read_late", "use-after-free:Shelf<*>::read_late"]
    lines.append("use-after-free:read_late*::'lambda'(int)::operator()")
    assert judge(installed, tmp_path, record(templates()), lines) == (True, {})


def test_copy_of_a_function_can_be_spelled_as_llvm_does(installed, record, tmp_path):
    program = compile_program("diagnose/programs/templates.cpp", "-fno-inline")
    report = markus(installed, "report", record(program)).stdout
    if not (clone := re.search(r"\[clone (\S+)\]", report)):
        pytest.skip("this compiler made no copy of a function")
    lines = [f"use-after-free:* {clone[0]}", f"use-after-free:* ({clone[1]})"]
    assert judge(installed, tmp_path, record(program), lines) == (True, {})


def test_what_does_not_fit_suppresses_nothing_and_is_listed(installed, record, tmp_path):
    line = place("revision read")
    causes = {
        "use-after-free:elsewhere": "unused suppression use-after-free:elsewhere",
        "use-after-free:TOTAL_REVISIONS": "only in letter case",
        "double-free:total_revisions": "of another kind: use after free",
        "dangling:total_revisions": "of another kind: use after free",
        "use-after-free:total.*ions": "no regular expression",
        "use-after-free:total_revisions, touch": "a line of its own",
        f"use-after-free:{line}0": "may have moved",
        f"use-after-free:{line[:-1]}": "may have moved",
        f"use-after-free:touch ({line})": "may have moved",
        f"use-after-free:ain.cpp:{line.rpartition(':')[2]}": "may have moved",
        "use-after-free:last_open": "unused",
        "use-after-free:obj::operator": "unused",
        "use-after-free:test-programs": "unused",
        f"#0 total_revisions() ({line})": "counts as a comment",
    }
    lines = [*causes, "dangling:for_the_other_tool"]
    suppressed, remarks = judge(installed, tmp_path, record(editor(), "read"), lines)
    assert not suppressed and list(causes) == sorted(remarks, key=lines.index)
    assert [line for line, cause in causes.items() if cause not in remarks[line]] == []


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
def test_suppressed_bug_is_passed_over(installed, tmp_path, ending):
    text = "\ufeff# known\n\ndouble_free:nothing\nuse-after-free:total_revisions\n"
    (tmp_path / "known").write_bytes(text.replace("\n", ending).encode())
    flags = ["--suppressions", "known", editor()]
    result = markus(installed, "debug", *flags, "read", cwd=tmp_path).check()
    assert result.stdout.endswith("total 14\ndone\n") and result.stderr.splitlines() == [
        "markus: known:3: unused suppression double-free:nothing",
        "markus: checked 1 process, and found no bugs (1 suppressed)",
    ]
    result = markus(installed, "debug", "--json", *flags, "read_and_write", cwd=tmp_path)
    report = json.loads(result.stderr)
    assert (result.status, [each["access"] for each in report["findings"]]) == (1, ["write"])
    assert [each["line"] for each in report["unused_suppressions"]] == [3]


def test_the_librarys_own_file_counts_under_debug(installed, tmp_path):
    (tmp_path / "known").write_text("use-after-free:total_revisions\n")
    markus(installed, "debug", "--suppress-file=known", editor(), "read", cwd=tmp_path).check()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nleak:main", "known:2: unknown kind 'leak'"),
        ("main", "known:1: expected KIND:PATTERN"),
        ("[use-after-free]\nmain", "known:1: expected KIND:PATTERN"),
        ("use-after-free: # nothing", "known:1: expected KIND:PATTERN"),
        ("use-after-free, double-free:main", "known:1: unknown kind 'use-after-free, double-free'"),
    ],
)
def test_bad_suppressions_are_refused(installed, tmp_path, text, cause):
    (tmp_path / "known").write_text(text)
    result = markus(installed, "debug", "--suppressions=known", "true", cwd=tmp_path)
    assert result.status == 125 and cause in result.stderr


def test_lines_of_the_list_of_dangling_pointers_work(installed, tmp_path):
    argv = [editor(), "nothing"]
    report = markus(installed, "run", "--report-dangling", "--top=0", *argv).stderr
    pasted = re.findall(r"^  held by (the global .*)|^    (.*\))$", report, re.M)
    lines = [f"dangling:{holder or frame}" for holder, frame in pasted] + ["dangling:nothing_else"]
    (tmp_path / "known").write_text("\n".join(lines))
    flags = ["--report-dangling", "--json", f"--suppressions={tmp_path}/known"]
    unused = json.loads(markus(installed, "run", *flags, *argv).stderr)["unused_suppressions"]
    assert len(lines) > 4 and [each["pattern"] for each in unused] == ["nothing_else"]


@pytest.mark.parametrize(
    "path",
    sorted(TESTS.glob("packaging/releases/*/suppressions.txt")),
    ids=lambda path: path.parent.name,
)
def test_stored_file_opens_whole(installed, path):
    def unused(*argv):
        result = markus(installed, *argv)
        assert result.status == 0, str(result)
        return {each["line"] for each in json.loads(result.stderr)["unused_suppressions"]}

    flags = ["--json", f"--suppressions={path}", editor()]
    assert unused("debug", *flags, "read_and_write") == {5, 6, 8}
    assert unused("debug", *flags, "copy") == {3, 4, 6, 8}
    assert unused("run", "--report-dangling", *flags, "nothing") & {7, 8} == {8}
