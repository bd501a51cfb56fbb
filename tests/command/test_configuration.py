"""Options as people type them, in MARKUS_OPTIONS, in flags and in the configuration files."""

import json
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.building import needs
from harness.command import NOBODY, markus, needs_root
from harness.support import LIBRARY, LINK_MARKUS, compile_program, run

GIB = 1 << 30
BOTH = {"hardened": "1", "ratio": "8"}


def printer():
    return compile_program("harness/programs/print_options.c", *LINK_MARKUS)


def in_force(installed, names, *flags, program=None, **keywords):
    result = markus("run", *flags, program or printer(), *names, command=installed, **keywords)
    return dict(zip(names, result.check().stdout.splitlines(), strict=True)), result.stderr


@pytest.mark.parametrize(
    "typed, meant",
    [
        *((f"hardened=1{between}ratio=8", BOTH) for between in [":", ";", " ", "; ", "\n", " : "]),
        *((f"ratio=8{between}hardened", BOTH) for between in ":; "),
        ("hardened ratio = 8", BOTH),
        ("hardened: yes, ratio: 8", BOTH),
        ("--hardened --ratio 8", BOTH),
        ("\"hardened='1':ratio=8\"", BOTH),
        ("hardened=1,hardened:0", {"hardened": "0"}),
        ("hardened=1 hardened off", {"hardened": "0"}),
        ("no-purge;census", {"purge": "0", "census": "1"}),
        ("floor=1.5G", {"floor": str(3 * GIB // 2)}),
        ("floor=.5 GiB ratio=8", {"floor": str(GIB // 2), "ratio": "8"}),
        ("floor=4096 hardened", {"floor": "4096", "hardened": "1"}),
        ("exclude=a:b:hardened=1 ratio=8", {"exclude": "a:b", **BOTH}),
        ("exclude=a:audit", {"exclude": "a:audit"}),
        ("audit_log=my log;ratio=8;", {"audit_log": "my log", "ratio": "8"}),
        ("audit_log= ratio=8", {"audit_log": "", "ratio": "8"}),
        ("audit_log=run:id=5.log", {"audit_log": "run:id=5.log"}),
        ("audit_log='a,b ratio=9':ratio=8", {"audit_log": "a,b ratio=9", "ratio": "8"}),
        ("exclude='a:purge'", {"exclude": "a:purge"}),
        ("exclude=a, stat,hardened, ratio 8", {"exclude": "a, stat", **BOTH}),
        ("exclude='a',no-purge", {"exclude": "a", "purge": "0"}),
    ],
)
def test_options_as_people_type_them(installed, typed, meant):
    assert in_force(installed, meant, options=typed) == (meant, "")


@pytest.mark.parametrize(
    "typed, left, message",
    [
        ("hardend=1:ratio=8", {"ratio": "8"}, "'hardend' ignored; did you mean hardened?"),
        ("ratoi 9", {"ratio": "4"}, "'ratoi' ignored; did you mean ratio?"),
        ("pause=5", {}, "did you mean pause_ms?"),
        ("exclude=a:hardend=1", {"exclude": "a"}, "did you mean hardened?"),
        ("exclude=a,hardend", {"exclude": "a"}, "did you mean hardened?"),
        ("colour=red ratio=8", {"ratio": "8"}, "'colour' ignored; 'markus options' lists them"),
        ("floor=1,5G", {"floor": "1048576"}, "bad value '1,5G' for option floor"),
        ("floor=1.500", {"floor": "1048576"}, "bad value '1.500' for option floor"),
        ("floor=2 gigs", {"floor": "1048576"}, "bad value '2 gigs' for option floor"),
        ("ratio=1 000", {"ratio": "4"}, "bad value '1 000' for option ratio"),
        ("ratio= hardened=1", {"hardened": "1"}, "bad value '' for option ratio"),
        ("hardened never", {"hardened": "0"}, "bad value 'never' for option hardened"),
        ("exclude=a:hardened", {"hardened": "0"}, "write hardened=1 to set it"),
    ],
)
def test_a_mistake_gets_one_short_line_and_fails_the_doctor(installed, typed, left, message):
    values, stderr = in_force(installed, left, options=typed)
    assert values == left and message in stderr
    assert stderr.count("\n") == 1 and len(stderr) < 160
    doctor = markus("doctor", command=installed, options=typed)
    assert (doctor.status, doctor.stderr, doctor.stdout.count(message)) == (1, "", 1)


@pytest.mark.parametrize(
    "words, meant",
    [
        ("run --hardend true", "--hardened"),
        ("run -hardened true", "--hardened"),
        ("run --report-danglng true", "--report-dangling"),
        ("check --jsno 1", "--json"),
        ("docter", "'markus doctor'"),
    ],
)
def test_a_slip_in_a_flag_or_command_gets_the_nearest(installed, words, meant):
    result = markus(*words.split(), command=installed)
    assert result.status and f"did you mean {meant}?" in result.stderr


@pytest.mark.parametrize("name", ["a,b", "a ratio=9", "a hardened", "it's", 'a:"b";'])
def test_a_flag_carries_any_file_name(installed, tmp_path, name):
    meant = {"audit_log": f"{tmp_path}/{name}", "floor": str(3 * GIB // 2), "ratio": "4"}
    flags = [f"--audit-log={name}", "--floor=1.5G"]
    assert in_force(installed, meant, *flags, cwd=tmp_path) == (meant, "")


@pytest.mark.parametrize(
    "names, excluded",
    [("a; true", True), ("/bin/true", True), ("tr*", True), ("/bin/false:fa*:TRUE", False)],
)
def test_exclude_takes_paths_and_patterns(installed, names, excluded):
    result = markus("run", "--stats", f"--exclude={names}", "true", command=installed).check()
    assert ("ran protected" not in result.stderr) == excluded


@pytest.mark.parametrize(
    "line, name, excluded",
    [
        *(
            (f"exclude = {names}", "tool", True)
            for names in ["a tool", "tool\ta", "a, tool", "a,tool,", "a ; tool", "a; b, tool"]
        ),
        ("exclude = 'a b', \"tool\" ; since it is slow", "tool", True),
        ('exclude = ["a", "tool"]', "tool", True),
        ("exclude = a:my tool", "my tool", True),
        ("exclude = tool", "tool-esr", True),
        ("exclude = tool", "tool-chain", False),
        *((f"exclude = a{mark} not the tool", "tool", False) for mark in [";", " ;", " #", " //"]),
    ],
)
def test_exclude_takes_a_list_as_people_write_it(installed, tmp_path, line, name, excluded):
    program = shutil.copy("/bin/true", tmp_path / name)
    env = configuration(tmp_path, line)
    said = markus("run", "--stats", program, command=installed, env=env).check().stderr
    assert said == "" if excluded else "ran protected" in said and "ignored" not in said


def test_exclude_says_when_only_the_spelling_differs(installed):
    said = markus("run", "--exclude=True", "true", command=installed).check().stderr
    assert "true is not excluded: exclude must spell it exactly so" in said


def test_a_tilde_stands_for_home(installed, tmp_path):
    env = {"HOME": tmp_path}
    markus("run", "--stats-file=~/flag", "true", command=installed, env=env).check()
    markus("run", "true", command=installed, env=env, options="stats_file=~/variable").check()
    assert sorted(os.listdir(tmp_path)) == ["flag", "variable"]


@pytest.mark.parametrize(
    "options, message, remedy",
    [
        ("guard_every=4", "guard_every=4 has no effect: it needs guards", "hardened"),
        ("journal_socket=/a", "journal_socket=/a has no effect", "report_journal"),
        ("on_held_max=abort", "on_held_max=abort has no effect", "held_max=1G"),
        ("unmap=0,unmap_min=64K", "unmap_min=65536 has no effect", "unmap=1"),
        ("tracker=none,young=1", "young=1 has no effect: tracker=none", "tracker=auto"),
        ("audit=inline,pause_ms=1", "pause_ms=1 has no effect", "audit=auto"),
        (
            f"kernel={'neon' if platform.machine() == 'x86_64' else 'avx2'}",
            "this processor cannot run it",
            "kernel=scalar",
        ),
    ],
)
def test_an_option_without_effect_says_so(installed, options, message, remedy):
    assert message in markus("run", "true", command=installed, options=options).check().stderr
    assert markus("run", "true", command=installed, options=f"{options},{remedy}").stderr == ""
    report = json.loads(markus("doctor", "--json", command=installed, options=options).stdout)
    assert report["works"] and message in report["notes"][0]


CLEAN = """\
# For every program.
format = 1
ratio = 8

[other]
ratio = 9

[print_options]
hardened = 1
floor = 2M
"""
CONFIGURED = {**BOTH, "floor": str(2 << 20)}


def configuration(folder, text):
    path = folder / "markus.conf"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(0o644)
    return {"MARKUS_CONFIG": path}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().rstrip(),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("\n", "\t # why\n\n  "),
        "; why\nratio: 8\n[ other, print* ] hardened; floor '2M'",
        "[*]\nratio=8\n[print]\nratio=9\n[options]\nratio=9\n[/*/print_options]\nhardened,floor=2M",
        CLEAN.replace("\n", " ; audit more, if it's cheap; or not\n"),
        CLEAN.replace("\n", "; why\n"),
        "[Global]\nratio=8 ; hardened ; why\n[a; print_options]\nfloor=2M // why",
    ],
    ids=range(11),
)
def test_a_file_gives_options_per_program(installed, tmp_path, text):
    assert in_force(installed, CONFIGURED, env=configuration(tmp_path, text)) == (CONFIGURED, "")


@pytest.mark.parametrize(
    "heading, name, ratio",
    [("Tool", "tool-esr", "8"), ("tool", "tool3.11", "4"), ("print_options", "tool", "4")],
)
def test_a_heading_that_comes_near_applies_or_says_so(installed, tmp_path, heading, name, ratio):
    (tmp_path / name).symlink_to(printer())
    env = configuration(tmp_path, f"[{heading}]\nratio=8")
    values, said = in_force(installed, ["ratio"], program=tmp_path / name, env=env)
    assert values == {"ratio": ratio}
    assert (f"[{heading}] of markus.conf does not apply" in said) == (ratio == "4")


def test_the_doctor_remarks_on_what_will_have_no_effect(installed, tmp_path):
    text = "exclude = sh\nexclude = cat, nonesuch-1\n[printnev, sh, global, x*]\nexclude = sh"
    env = configuration(tmp_path, text)
    report = json.loads(markus("doctor", "--json", command=installed, env=env).check().stdout)
    replaced, listed, heading = report["notes"]
    assert "replaces exclude=sh" in replaced and "exclude names 'nonesuch-1'" in listed
    assert "heading names 'printnev'" in heading and "did you mean printenv?" in heading


def test_a_path_stands_for_the_file_by_any_name(installed, tmp_path):
    (tmp_path / "alias").symlink_to(printer())
    env = configuration(tmp_path, f"[{printer()}]\nratio=8\n[/bin/sh]\nratio=9")
    found = in_force(installed, ["ratio"], program="./alias", env=env, cwd=tmp_path)
    assert found == ({"ratio": "8"}, "")


@pytest.mark.parametrize(
    "text, ratio, message",
    [
        ("\r\nhardend = 1\r\nratio=8", "8", "markus.conf:2: unknown option 'hardend'"),
        ("ratio=8\n[other\nratio=9", "8", "markus.conf:2: the section is ignored"),
        ("ratio=8\n[ ]\nratio=9", "8", "names no program"),
        ("ratio = 8 ; hardend", "8", "did you mean hardened?"),
        ("format = 2\nratio=8", "4", "this markus reads format 1"),
        ("ratio=8".encode("utf-16"), "4", "must be saved as UTF-8"),
        ("ratio=8\n" + "#" * 40_000, "4", "larger than 32 KiB"),
    ],
    ids=range(7),
)
def test_a_mistake_in_a_file_names_its_line(installed, tmp_path, text, ratio, message):
    env = configuration(tmp_path, text)
    values, stderr = in_force(installed, ["ratio"], env=env)
    assert values == {"ratio": ratio} and message in stderr and stderr.count("\n") == 1
    doctor = markus("doctor", command=installed, env=env)
    assert doctor.status == 1 and doctor.stdout.count(message) == 1


def test_a_file_of_something_else_gets_a_few_lines(installed, tmp_path):
    env = configuration(tmp_path, "Dear colleague, as you know,\n" * 1000)
    lines = markus("run", "true", command=installed, env=env).check().stderr.splitlines()
    assert len(lines) == 11 and lines[-1].endswith("too many mistakes; the rest is ignored")


def test_the_doctor_reads_every_section(installed, tmp_path):
    env = configuration(tmp_path, "[other]\nratio=0")
    assert markus("run", "true", command=installed, env=env).check().stderr == ""
    report = json.loads(markus("doctor", "--json", command=installed, env=env).stdout)
    assert report["configuration"] == [str(env["MARKUS_CONFIG"])] and not report["works"]
    assert "markus.conf:2: bad value '0' for option ratio" in report["mistakes"][0]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (os.unlink, "ENOENT"),
        (lambda path: path.chmod(0o666), "anybody may write to it"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
    ],
    ids=["absent", "open to all", "pipe"],
)
def test_an_unfit_file_is_left_unread(installed, tmp_path, spoil, cause):
    env = configuration(tmp_path, "ratio=8")
    spoil(env["MARKUS_CONFIG"])
    values, stderr = in_force(installed, ["ratio"], env=env)
    assert values == {"ratio": "4"} and cause in stderr


class Machine:
    """A scratch /etc, seen through a mount namespace, and a scratch home."""

    def __init__(self, folder):
        self.folder, self.etc, self.home = folder, folder / "etc", folder / "home"
        self.etc.mkdir()
        (self.home / ".config").mkdir(parents=True)
        shutil.copy(LIBRARY, folder / "libmarkus.so.1")
        link = [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{folder}", "-lmarkus"]
        self.program = shutil.copy(
            compile_program("harness/programs/print_options.c", *link), folder
        )

    def run(self, *argv, options="", **env):
        script = 'mount --bind "$0" /etc || exit 77; exec "$@"'
        unset = ["env", "-u", "MARKUS_CONFIG", "-u", "XDG_CONFIG_HOME"]
        settings = [f"{name}={value}" for name, value in {"HOME": self.home, **env}.items()]
        argv = ["unshare", "--mount", "sh", "-c", script, self.etc, *unset, *settings, *argv]
        result = run(argv, library=None, env={"MARKUS_OPTIONS": options}).check()
        return result.stdout.split(), result.stderr


@pytest.fixture
def machine():
    if os.geteuid() or run(["unshare", "--mount", "true"], library=None).status:
        pytest.skip("cannot make a mount namespace")
    with tempfile.TemporaryDirectory(prefix="markus-test-") as name:
        os.chmod(name, 0o755)
        yield Machine(Path(name))


def test_the_user_overrides_the_system_and_the_environment_both(installed, machine):
    configuration(machine.etc, "ratio=5, floor=5, pause_ms=5")
    configuration(machine.home / ".config", "floor=6, pause_ms=6")
    configuration(machine.folder, "floor=9")
    argv = [installed, "run", machine.program, "ratio", "floor", "pause_ms"]
    assert machine.run(*argv, options="pause_ms=7") == (["5", "6", "7"], "")
    assert machine.run(*argv, XDG_CONFIG_HOME=machine.folder) == (["5", "9", "5"], "")
    assert machine.run(*argv, MARKUS_CONFIG="") == (["4", "1048576", "10"], "")


@needs_root
def test_root_is_not_configured_by_the_owner_of_its_home(machine):
    os.chown(configuration(machine.home / ".config", "ratio=8")["MARKUS_CONFIG"], NOBODY["user"], 0)
    values, stderr = machine.run(machine.program, "ratio")
    assert values == ["4"] and "belongs to another user" in stderr


def test_a_setuid_program_obeys_the_system_alone(machine):
    if os.statvfs(machine.folder).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid program cannot be made here")
    configuration(machine.etc, "[print_options]\nratio=5\n[alias]\nratio=6")
    chosen = configuration(machine.home / ".config", "floor=7")
    alias = machine.folder / "alias"
    alias.symlink_to(machine.program)
    assert machine.run(alias, "ratio", "floor") == (["6", "7"], "")
    os.chown(machine.program, NOBODY["user"], NOBODY["group"])
    os.chmod(machine.program, 0o4755)
    for env in [{}, chosen, {"XDG_CONFIG_HOME": machine.home / ".config"}]:
        assert machine.run(alias, "ratio", "floor", **env) == (["5", "1048576"], "")


@needs("strace")
def test_the_files_cost_a_few_system_calls(machine):
    def calls(**env):
        log = machine.folder / "calls"
        machine.run("strace", "-o", log, machine.program, **env)
        return len(re.findall(r"^\w+\(", log.read_text(), re.M))

    none = calls(MARKUS_CONFIG="")
    assert calls() == none + 2
    configuration(machine.etc, CLEAN.replace("hardened", "census"))
    configuration(machine.home / ".config", "[other]\nratio=9")
    assert calls() == none + 8
