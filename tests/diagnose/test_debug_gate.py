"""markus debug as a gate in CI: no bug gets by, and it says what it did not check."""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness.building import needs, tool
from harness.compiler import build, needs_compiler
from harness.planted import editor, markus, place
from harness.support import CANNOT_SET_UP, ROOT, TESTS, TIMEOUT_S, Process, compile_program, run

WAYS = ["execve", "execvp", "execl", "fexecve", "syscall", "posix_spawn", "posix_spawnp"]
WAYS += ["system", "popen"]


def descendants(*flags):
    return compile_program("diagnose/programs/descendants.c", *flags)


def gate(installed, *arguments, **keywords):
    """Returns the exit status and the JSON report."""
    with tempfile.NamedTemporaryFile("r") as out:
        flags = ["--json", f"--output={out.name}"]
        result = markus(installed, "debug", *flags, *arguments, **keywords)
        if result.status == CANNOT_SET_UP:
            pytest.skip(result.stderr)
        return result.status, json.load(out)


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


@pytest.fixture
def public():
    """A copy of the program that any user can run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield shutil.copy(descendants(), folder)


@pytest.mark.parametrize(
    "case",
    [
        "drops_root",
        "drops_root_and_starts_again",
        "has_no_descriptors",
        "changes_root",
        "is_sandboxed",
        "outlives_its_parent",
    ],
)
def test_bug_in_any_descendant_fails_the_run(installed, public, case):
    status, report = gate(installed, public, case)
    assert (status, report["status"], kinds(report)) == (1, 0, ["use after free"])
    assert report["escaped"] == report["still_running"] == []


def test_bug_that_cannot_be_described_fails_the_run(installed):
    status, report = gate(installed, descendants(), "has_no_room_for_a_report")
    assert (status, report["status"], report["undescribed"]) == (1, 0, 1)


def test_bug_in_the_constructor_of_a_library_fails_the_run(installed):
    plugin = compile_program(
        "diagnose/programs/passing_plugin.c", "-shared", "-fPIC", "-DEARLY_BUG"
    )
    program = descendants("-Wl,--no-as-needed", plugin)
    status, report = gate(installed, "sh", "-c", '"$0" clean; true', program)
    assert (status, kinds(report)) == (1, ["use after free"])


@needs("unshare", "mount")
def test_bug_behind_a_mount_fails_the_run(installed):
    script = 'mount -t tmpfs none /dev/shm || exit 77; "$0" bug; true'
    if run(["unshare", "--mount", "true"], library=None).status:
        pytest.skip("cannot make a namespace of mounts")
    status, report = gate(installed, "unshare", "--mount", "sh", "-c", script, descendants())
    assert (status, kinds(report)) == (1, ["use after free"])


@pytest.mark.parametrize("case", ["drops_root", "is_sandboxed"])
def test_suppressions_reach_any_descendant(installed, tmp_path, case):
    (tmp_path / "known").write_text("use-after-free:use_freed\n")
    status, report = gate(installed, f"--suppressions={tmp_path}/known", descendants(), case)
    assert (status, kinds(report), report["suppressed"]) == (0, [], 1)


@pytest.mark.parametrize("way", WAYS)
def test_program_that_is_given_no_environment_is_checked(installed, way):
    status, report = gate(installed, descendants(), "starts", f"{way}:{descendants()}")
    assert (status, kinds(report), report["escaped"]) == (1, ["use after free"], [])


@pytest.mark.parametrize("way", WAYS)
def test_program_that_escapes_is_named(installed, way):
    static = descendants("-static")
    status, report = gate(installed, descendants(), "starts", f"{way}:{static}")
    (escape,) = report["escaped"]
    assert status == 0 and report["checked"] in (1, 2)  # The shell may stay.
    if way != "fexecve":
        assert (escape["program"], escape["reason"]) == (str(static), "it is statically linked")


def test_own_preloads_and_options_are_kept(installed):
    script = "LD_PRELOAD=libm.so.6 MARKUS_OPTIONS=stats=0 printenv LD_PRELOAD MARKUS_OPTIONS"
    preload, options = markus(installed, "debug", "sh", "-c", script).check().stdout.split()
    assert re.fullmatch(r"/\S+/libmarkus.so.1:libm.so.6", preload)
    assert options.endswith("debug=1,stats=0")


@needs("unshare", "mount")
def test_program_that_cannot_reach_the_command_is_named(installed):
    alone = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
    if run([*alone, "true"], library=None).status:
        pytest.skip("cannot make namespaces")
    script = 'mount -t tmpfs none /dev/shm || exit 77; "$0" clean; true'
    status, report = gate(installed, "--strict", *alone, "sh", "-c", script, descendants())
    assert (status, [each["program"] for each in report["escaped"]]) == (125, [str(descendants())])


def test_clean_run_says_what_it_checked(installed, tmp_path):
    (tmp_path / "bare").write_text("true\n")  # With no "#!" line, execvp gives it to the shell.
    (tmp_path / "bare").chmod(0o755)
    script = '"$0" clean; (:); env ./bare; "$1" bug; "$1" bug; MARKUS_DEBUG_RUN= env -i true; :'
    argv = ["sh", "-c", script, descendants(), descendants("-static")]
    assert markus(installed, "debug", *argv, cwd=tmp_path).check().stderr.splitlines() == [
        f"markus: {descendants('-static')} was not checked, 2 times: it is statically linked",
        f"markus: {shutil.which('env')} was not checked: it was given another MARKUS_DEBUG_RUN",
        "markus: checked 4 processes, and found no bugs",
    ]
    assert markus(installed, "debug", "--strict", *argv, cwd=tmp_path).status == 125


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        (lambda: [descendants("-static")], "it is statically linked"),
        (lambda: ["env", descendants("-static")], "it is statically linked"),
        (lambda: ["--exclude=descendants", descendants()], "the option exclude names it"),
        (lambda: ["env", "MARKUS_OPTIONS=debug=0", descendants()], "it has debug=0"),
        (lambda: [descendants("-DOWN_MALLOC")], "it has a malloc of its own"),
    ],
    ids=["static", "behind env", "excluded", "switched off", "own malloc"],
)
def test_run_that_checked_nothing_fails(installed, argv, reason):
    result = markus(installed, "debug", *argv(), "clean")
    assert result.status == 125 and f" was not checked: {reason}" in result.stderr
    assert result.stderr.endswith("markus: no process was checked, so this run shows nothing\n")


def test_list_of_dangling_pointers_that_saw_nothing_fails(installed):
    argv = ["run", "--report-dangling", "--error-exitcode=7", descendants("-static"), "clean"]
    assert markus(installed, *argv).status == 125


def test_missing_program_is_just_that(installed):
    result = markus(installed, "debug", "/nowhere")
    assert (result.status, result.stderr.count("\n")) == (127, 1)


def test_wait_for_a_daemon_can_be_limited(installed):
    status, report = gate(installed, "--wait=0", descendants(), "leaves_a_daemon")
    assert (status, [each["name"] for each in report["still_running"]]) == (0, ["descendants"])
    assert gate(installed, "--wait=0", "--strict", descendants(), "leaves_a_daemon")[0] == 125


def test_wait_for_a_daemon_is_announced_and_an_interrupted_one_is_no_pass(installed):
    with Process([installed, "debug", descendants(), "leaves_a_daemon"], library=None) as process:
        deadline = time.monotonic() + TIMEOUT_S
        while "waiting for process" not in process.output("stderr"):
            assert process.child.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        process.child.terminate()
        result = process.wait()
    assert result.status == -signal.SIGTERM and "(descendants) is still running" in result.stderr


def test_reader_of_our_own_output_is_not_waited_for(installed):
    run(["bash", "-c", 'exec "$0" debug true 2> >(cat)', installed], library=None).check()


def test_nothing_is_left_behind(installed):
    paths = markus(installed, "debug", "printenv", "MARKUS_DEBUG_RUN").check().stdout
    assert not Path(paths.split(":")[0]).parent.exists()


def test_forks_do_not_get_dearer(installed):
    first, last = map(int, markus(installed, "debug", descendants(), "forks").stdout.split())
    assert max(first, last) < 100


def test_survivors_do_not_make_forks_dearer(installed):
    result = markus(installed, "debug", descendants(), "forks_and_keeps_a_little").check()
    assert int(result.stdout) < 400  # Those of every block would take 780.


@needs_compiler
def test_program_with_compiled_checks_is_in_the_run(installed):
    program = build(
        TESTS / "diagnose/programs/descendants.c",
        "tags",
        "-g",
        "-O1",
        "-D_GNU_SOURCE",
        f"-I{TESTS}/harness/include",
    )
    status, report = gate(installed, program, "has_no_descriptors")
    assert (status, kinds(report), report["escaped"]) == (1, ["use after free"], [])


def recipe(start):
    """The manual's command that begins so."""
    page = (ROOT / "docs/manual/finding-bugs.md").read_text()
    (line,) = [line for line in page.splitlines() if line.startswith(start)]
    return line


def follow(installed, line, folder):
    path = os.pathsep.join([str(installed.parent), str(Path(sys.executable).parent), os.defpath])
    return run(["sh", "-c", f"{line} 2>&1"], library=None, cwd=folder, env={"PATH": path})


@needs("cmake", "ctest")
def test_recipe_for_ctest(installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(p NONE)\nenable_testing()\n"
        + "".join(
            f"add_test(NAME {name} COMMAND {editor()} {action})\n"
            for name, action in [("before", "nothing"), ("guilty", "read"), ("after", "nothing")]
        )
    )
    tool("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    result = follow(installed, recipe("markus debug --output=bugs.txt ctest"), tmp_path)
    report = re.search(r"Test #2: guilty(.*)Start 3: after", result.stdout, re.S)
    assert result.status == 1 and place("revision read") in report[1], str(result)
    assert result.stdout.count("markus: use after free") == 1
    assert place("revision read") in (tmp_path / "bugs.txt").read_text()


PYTHON_TESTS = """
import ctypes, subprocess

def test_before():
    pass

def test_program():
    subprocess.run([{editor!r}, "read"], check=True)

def test_extension():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = ctypes.c_void_p(libc.malloc(40))
    libc.free(block)
    libc.strlen(block)

def test_after():
    pass
"""


def test_recipe_for_pytest(installed, tmp_path):
    (tmp_path / "test_it.py").write_text(PYTHON_TESTS.format(editor=str(editor())))
    result = follow(installed, recipe("markus debug python3 -m pytest"), tmp_path)
    _, program, extension = re.split(r"::test_(?:program|extension) ", result.stdout)
    assert result.status == 1 and place("revision read") in program, str(result)
    assert "markus: use after free" in extension and "(40 bytes)" in extension


@needs("gdb")
def test_recipe_for_gdb(installed, tmp_path):
    shutil.copy(editor(), tmp_path / "editor")
    line = recipe("gdb -ex").replace("--args", "-nx -batch -ex continue --args")
    output = follow(installed, line, tmp_path).stdout
    if "Operation not permitted" in output:
        pytest.skip("ptrace is not allowed here")
    stop, _, report = output.partition("markus: use after free")
    assert "SIGSEGV" in stop and place("revision read") in stop, output
    assert place("document freed") in report, output
