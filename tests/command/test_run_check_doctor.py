"""markus run, check and doctor, as a user meets them."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.command import NOBODY, PLAIN, markus, needs_root, plain, started
from harness.support import COMMAND, EMULATOR, LIBRARY, ROOT, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="the command starts native programs")
OWN_MALLOC = "command/programs/own_malloc.c"
BEACON = "command/programs/beacon.c"
SUBCOMMANDS = ["enable", "disable", "status", "bench"]
SUBCOMMANDS += ["run", "check", "stats", "doctor", "report", "options"]


@pytest.fixture
def public():
    """A folder that any user can read, with a copy of the command and its library."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / ".libs").mkdir(0o755)
        shutil.copy(COMMAND, folder)
        shutil.copy(LIBRARY, folder / ".libs/libmarkus.so.1")
        yield folder


@pytest.mark.parametrize("words", [[], *([name] for name in SUBCOMMANDS)], ids=str)
def test_help_version_and_unknown_flag(words):
    version = re.search(r'MARKUS_VERSION "(.*)"', (ROOT / "include/markus.h").read_text())[1]
    assert markus(*words, "--help").check().stdout.startswith(" ".join(["Usage: markus", *words]))
    assert markus(*words, "--version").check().stdout == f"markus {version}\n"
    refused = markus(*words, "--bogus")
    assert refused.status == (125 if words == ["run"] else 2)
    assert refused.stderr.startswith("markus: unknown option '--bogus'")


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ("", 2, "no command given"),
        ("ls", 2, "use 'markus run ls'"),
        ("run", 125, "no program given"),
        ("run --ratio", 125, "--ratio needs a value"),
        ("run --ratio=0 true", 125, "'0' for --ratio: expected a whole number from 1"),
        ("run --on-free=burn true", 125, "expected zero|keep"),
        ("run --floor 1X true", 125, "'1X' for --floor"),
        ("run --no-ratio true", 125, "unknown option '--no-ratio'"),
        ("run --exclude=a,b true", 125, "cannot contain a comma"),
        ("run --json true", 125, "--json needs --report-dangling"),
        ("run --library=/bin/sh true", 125, "is not a libmarkus"),
        ("run --library=missing true", 125, "missing: No such file"),
        ("run --report-dangling=/missing/x true", 125, "cannot write /missing/x"),
        ("run no-such-program", 127, "cannot run no-such-program"),
        ("run /etc/passwd", 126, "Permission denied"),
        ("check", 2, "no process id given"),
        ("check 12x", 2, "'12x' is not a process id"),
        ("check 2147483647", 2, "there is no process"),
        ("check --all 1", 2, "either --all or '1'"),
        ("stats", 2, "no process id or name given"),
        ("stats --watch=0 1", 2, "'0' for --watch: expected seconds"),
        ("stats --watch=nan 1", 2, "'nan' for --watch"),
        ("report", 2, "no file given"),
    ],
)
def test_errors_name_their_cause(arguments, status, cause):
    result = markus(*arguments.split())
    assert (result.status, result.stdout) == (status, "")
    assert result.stderr.startswith("markus: ") and cause in result.stderr


def test_failed_output_is_an_error():
    result = run(["sh", "-c", f"'{COMMAND}' options >/dev/full"], library=None)
    assert result.status == 2 and "cannot write" in result.stderr


def test_run_protects_the_program(tmp_path):
    result = markus("run", "--stats-file=%p.json", "sh", "-c", "cd /; exec ls", cwd=tmp_path)
    assert result.check().stderr == ""
    assert json.loads((tmp_path / f"{result.pid}.json").read_text())["active"]


def test_run_adds_to_the_environment():
    flags = ["--ratio", "8", "--on_free=keep", "--census", "--no-purge", "--"]
    show = ["printenv", "LD_PRELOAD", "MARKUS_OPTIONS"]
    env = {"LD_PRELOAD": "libm.so.6"}
    result = markus("run", *flags, COMMAND, "run", *show, options="ratio=2", env=env).check()
    assert result.stdout.split() == [
        f"{LIBRARY}.1:libm.so.6",
        "ratio=2,ratio=8,on_free=keep,census=1,purge=0",
    ]


def test_every_option_is_a_flag():
    table = re.findall(r"^[A-Z]+\((\w+),", (ROOT / "src/format/options.def").read_text(), re.M)
    listed = json.loads(markus("options", "--json").check().stdout)["options"]
    assert [option["name"] for option in listed] == table
    flags = [f"--{option['name'].replace('_', '-')}={option['default']}" for option in listed]
    result = markus("run", *flags, "printenv", "MARKUS_OPTIONS").check()
    assert re.findall(r"(\w+)=", result.stdout) == table
    assert result.stderr == ""


@pytest.mark.parametrize("mode", [[], ["--report-dangling"]], ids=str)
class TestTheProgramSeemsToRunAlone:
    @pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -ABRT $$", -6)])
    def test_status(self, mode, script, status):
        assert markus("run", *mode, "sh", "-c", script).status == status

    def test_arguments_and_input(self, mode):
        script = 'cat; printf "[%s]" "$@"'
        result = markus("run", *mode, "sh", "-c", script, "sh", "--help", "", "a b", stdin="in")
        assert result.check().stdout == "in[--help][][a b]"

    @pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
    def test_signals_arrive(self, mode, name):
        script = (
            f"import os, signal; signal.signal(signal.SIG{name}, lambda *_: os._exit(9))\n"
            "print('ready', flush=True)\nwhile True: __import__('time').sleep(0.01)"
        )
        with started([COMMAND, "run", *mode, "python3", "-c", script], library=None) as process:
            process.child.send_signal(getattr(signal, f"SIG{name}"))
            assert process.wait().status == 9

    def test_blocked_and_ignored_signals_are_inherited(self, mode):
        def arrange():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

        show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
        alone = run(show, preexec_fn=arrange).check().stdout
        assert markus("run", *mode, *show, preexec_fn=arrange).check().stdout == alone


def test_library_in_a_folder_with_a_space(public):
    moved = public / "my tools"
    moved.mkdir()
    for name in ["markus", ".libs"]:
        (public / name).rename(moved / name)
    result = markus("run", "cat", "/proc/self/maps", command=moved / "markus").check()
    assert f"{moved}/.libs/libmarkus.so.1" in result.stdout


@pytest.mark.parametrize(
    "source, flags, cause",
    [
        (PLAIN, ["-static"], "it is statically linked"),
        (PLAIN, ["-static-pie"], "it is statically linked"),
        (OWN_MALLOC, ["-s"], "it has a malloc of its own"),
    ],
)
def test_warns_and_still_runs(source, flags, cause):
    program = compile_program(source, *flags)
    result = markus("run", program.name, env={"PATH": f"/missing:{program.parent}"}).check()
    assert result.stdout == "ready\n"
    assert f"markus: warning: {program.name} will not be protected: {cause}\n" in result.stderr


@pytest.mark.parametrize("line", ["#!{path}", "#! /usr/bin/env -S A=1 plain -x"])
def test_warns_of_a_scripts_interpreter(tmp_path, line):
    interpreter = tmp_path / "plain"
    shutil.copy(plain("-static"), interpreter)
    script = tmp_path / "script"
    script.write_text(line.format(path=interpreter) + "\n")
    script.chmod(0o755)
    with started([COMMAND, "run", script], library=None, env={"PATH": tmp_path}) as process:
        assert f"its interpreter {interpreter} is statically linked" in process.output("stderr")


def test_warns_of_another_architecture(tmp_path):
    image = bytearray(plain().read_bytes())
    image[18:20] = (0xFFF0).to_bytes(2, "little")  # e_machine: none that an emulator claims
    (tmp_path / "foreign").write_bytes(image)
    (tmp_path / "foreign").chmod(0o755)
    assert "another architecture" in markus("run", "./foreign", cwd=tmp_path).stderr


@needs_root
@pytest.mark.parametrize(
    "change, cause",
    [
        ("chmod u+s", "is setuid"),
        ("chmod g+s", "is setgid"),
        ("setcap cap_net_bind_service+ep", "has file capabilities"),
    ],
)
def test_warns_of_privileges(public, change, cause):
    if os.statvfs(public).f_flag & os.ST_NOSUID or not shutil.which(change.split()[0]):
        pytest.skip(f"`{change}` has no effect here")
    program = shutil.copy(plain(), public)
    subprocess.run([*change.split(), program], check=True)
    other = markus("run", program, command=public / "markus", **NOBODY)
    assert f"will not be protected: it {cause}" in other.stderr
    assert f"will not be protected for other users: it {cause}" in markus("run", program).stderr


def test_no_warning_for_programs_that_are_protected():
    loader = re.search(r"/\S*ld-linux\S*", Path("/proc/self/maps").read_text())[0]
    for argv in [[plain()], [plain("-no-pie")], [loader, plain()]]:
        assert markus("run", *argv).check().stderr == ""


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr")
def test_no_warning_for_firefox(tmp_path):
    result = markus("run", "firefox-esr", "--version", env={"HOME": tmp_path})
    assert "markus" not in result.check().stderr


def check(pid, **keywords):
    result = markus("check", "--json", pid, **keywords)
    report = json.loads(result.stdout)
    assert report["format"] == 1 and report["protected"] == (result.status == 0)
    return result.status, [(each["state"], each["cause"]) for each in report["processes"]]


def test_check_accepts_a_protected_family():
    with started(["sh", "-c", '"$0" wait & "$0" wait & wait', plain()], ready=2) as process:
        assert check(process.pid) == (0, [("protected", None)] * 3)
        lines = markus("check", process.pid).check().stdout.splitlines()
    assert lines[0].split() == [str(process.pid), "sh", "protected"] and len(lines) == 3


@pytest.mark.parametrize(
    "options, words",
    [
        ("", "protected"),
        ("hardened=1", "protected (hardened)"),
        ("hardened=1,canary=0", "protected (partly hardened)"),
        ("guards=1", "protected (partly hardened)"),
    ],
)
def test_check_says_whether_a_process_is_hardened(options, words):
    with started([plain(), "wait"], options) as process:
        assert markus("check", process.pid).check().stdout.endswith(f" {words}\n")
        [found] = json.loads(markus("check", "--json", process.pid).stdout)["processes"]
    assert found["hardened"] == (options == "hardened=1")
    assert markus("--version").stdout == f"markus {found['facts']['version']}\n"


def test_check_finds_an_unprotected_grandchild():
    with started(["sh", "-c", '("$0" wait; :); :', plain("-static")]) as process:
        status, states = check(process.pid)
    assert (status, states[0]) == (1, ("protected", None))
    assert states[-1] == ("not_loaded", "it is statically linked") and len(states) == 3


def test_check_leaves_itself_out():
    assert len(run(["sh", "-c", f"'{COMMAND}' check $$; :"]).check().stdout.splitlines()) == 1


@pytest.mark.parametrize(
    "source, options, library, state, cause",
    [
        (PLAIN, "", None, "not_loaded", ""),
        (PLAIN, "exclude=plain", LIBRARY, "not_serving", "it is excluded"),
        (OWN_MALLOC, "", LIBRARY, "not_serving", "it has a malloc of its own"),
        (BEACON, "", None, "audits_failing", "freed blocks stay safe"),
    ],
    ids=["absent", "excluded", "own malloc", "failing"],
)
def test_check_tells_states_apart(source, options, library, state, cause):
    program = compile_program(source)
    with started([program, "wait"], options, library=library) as process:
        status, [(found, why)] = check(process.pid)
    assert (status, found) == (1, state) and (why or "").startswith(cause)


@needs_root
def test_check_admits_what_it_cannot_see(public):
    with started([plain(), "wait"]) as process:
        status, [(state, cause)] = check(process.pid, command=public / "markus", **NOBODY)
    assert (status, state) == (2, "cannot_inspect") and "Permission denied" in cause


def test_check_survives_odd_names(tmp_path):
    program = tmp_path / os.fsdecode(b'a) "\\\n\xff\xc3\xa9')
    shutil.copy(plain(), program)
    with started([program, "wait"]) as process:
        [found] = json.loads(markus("check", "--json", process.pid).check().stdout)["processes"]
        assert len(markus("check", process.pid).stdout.splitlines()) == 1
    assert (found["name"], found["parent"]) == ('a) "\\\n\ufffdé', os.getpid())


def test_doctor_shows_the_attack_and_the_defence():
    report = json.loads(markus("doctor", "--json").check().stdout)
    assert report["works"] and report["attack"] == {"without": "succeeded", "with": "prevented"}
    assert list(report["features"]) == ["kernel", "tracker", "guards", "marker"]
    assert "unknown" not in report["features"].values()
    assert re.search(r"scan kernel +scalar", markus("doctor", options="kernel=scalar").stdout)


def test_doctor_notices_a_library_that_does_not_protect():
    result = markus("doctor", options="exclude=markus")
    assert result.status == 1 and "does not serve malloc" in result.stdout
    assert re.search(r"  with markus +exploited", result.stdout)
