"""What users bring to the harness: a TOML file, a SPEC installation, a build of Olden."""

import re

import pytest

from harness import support
from markus_eval.allocators import GLIBC, MARKUS
from markus_eval.benchmark import Settings, measure
from markus_eval.paths import InputError
from markus_eval.suites import olden, spec, user

pytestmark = pytest.mark.skipif(bool(support.EMULATOR), reason="the harness measures natively")


def measured(benchmark):
    return measure("test", benchmark, Settings([GLIBC, MARKUS], rounds=1), lambda _: None)


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_every_key_of_a_program_has_its_effect(tmp_path):
    (tmp_path / "work").mkdir()
    text = """
        format = 1
        name = "mine"
        directory = "work"
        prepare = "echo $WORD > input"
        command = 'read line && test "$line" = "$WORD" && test -f input && echo $$'
        stdin = "input"
        env = { WORD = "hello" }
        timeout_s = 99
        compare_output = false
    """
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    program = user.read_program(tmp_path / "a.toml")
    assert (program.name, program.timeout_s) == ("mine", 99)
    assert measured(program).failures() == []


@pytest.mark.parametrize(
    ("command", "hint", "key"),
    [
        ("echo same; echo took $$", "varying output", "ignore_lines = '^took'"),
        ("echo $$", "or compare_output = false", "compare_output = false"),
        ("exit 3", "put exit_status = 3 in", "exit_status = 3"),
    ],
)
def test_the_hint_names_a_key_that_helps(tmp_path, command, hint, key):
    (tmp_path / "a.toml").write_text(f"command = '{command}'")
    [failure] = measured(user.read_program(tmp_path / "a.toml")).failures()
    assert hint in failure
    (tmp_path / "a.toml").write_text(f"command = '{command}'\n{key}")
    assert measured(user.read_program(tmp_path / "a.toml")).failures() == []


@pytest.mark.parametrize("misdeed", ["echo other", "exit 3"])
def test_a_fault_of_the_allocator_gets_no_hint_to_hide_it(tmp_path, misdeed):
    command = f"echo took $$; case $LD_PRELOAD in *libmarkus*) {misdeed};; esac"
    (tmp_path / "a.toml").write_text(f"command = '{command}'\nignore_lines = '^took'")
    [failure] = measured(user.read_program(tmp_path / "a.toml")).failures()
    assert "under markus, round 1" in failure and "hint" not in failure


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "command: missing"),
        ("command = [", "end of document"),
        ('comand = "ls"', "comand: no such key; did you mean command?"),
        ("command = []", "command: must be a list of strings"),
        ('command = ["ls", 1]', "command: must be a list of strings"),
        ('command = ["./absent"]', "command: there is no executable"),
        ('command = "ls"\nformat = 2', "format: must be 1, not 2"),
        ('command = "ls"\ntimeout_s = "9"', "timeout_s: must be a positive number"),
        ('command = "ls"\ntimeout_s = true', "timeout_s: must be a positive number"),
        ('command = "ls"\nexit_status = 256', "exit_status: must be from 0 to 255"),
        ('command = "ls"\nignore_lines = "("', "ignore_lines: must be a regular expression"),
        ('command = "ls"\nenv = { A = 1 }', "env: must be a table of strings"),
        ('command = "ls"\nenv = { LD_PRELOAD = "a" }', "env.LD_PRELOAD: the harness sets this"),
        ('command = "ls"\ndirectory = "absent"', "directory: there is no folder"),
        ('command = "ls"\nstdin = "absent"', "stdin: cannot read"),
        ('command = "ls"\nprepare = "exit 4"', "prepare: exit status 4"),
    ],
)
def test_a_mistake_in_a_program_names_its_key_and_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=f"a.toml: .*{re.escape(message)}"):
        measured(user.read_program(tmp_path / "a.toml"))


def stand_in_spec(root, driver, benchmark, submit=""):
    """The parts of an installation that the harness touches. A preloaded tool fails."""
    home = root / spec.VERSIONS[driver] / "400.demo"
    run = "run_base_ref_label.0000"
    line = {"runcpu": f"(1 copy): {run}", "runspec": f"default: created ({run})"}[driver]
    unloaded = 'test -z "$LD_PRELOAD" || exit 9'
    write_script(home / "exe" / "demo_base.label", benchmark)
    write_script(root / spec.VERSIONS[driver] / "999.specrand/exe/specrand_base.label", "")
    (root / "shrc").write_text("PATH=$PWD/bin:$PATH\n")
    write_script(
        root / "bin" / driver,
        f"""{unloaded}
        echo "$@" > arguments
        mkdir -p {home}/run/{run} && cp {home}/exe/* {home}/run/{run}
        echo "  Setting up 400.demo ref base label {line}"
        """,
    )
    listing = f"""# specinvoke r4356
export OMP_NUM_THREADS=7
# Starting run for copy #0
cd {home}/run/{run}
{submit}../{run}/demo_base.label one > one.out 2>> one.err
# Starting run for copy #0
../{run}/demo_base.label two > two.out 2>> two.err
specinvoke exit: rc=0"""
    write_script(
        root / "bin" / "specinvoke",
        f"""{unloaded}
        case "$*" in
        "-nn speccmds.cmd") echo '{listing}' ;;
        *"-f compare.cmd") for name in one two; do
            test "$(cat $name.out)" = "$name 7" || {{ touch $name.out.mis; exit 1; }}; done ;;
        *) exit 2 ;;
        esac""",
    )
    return spec.benchmarks(Settings(spec=root, spec_config="mine"))


@pytest.mark.parametrize("driver", spec.VERSIONS)
def test_spec_preloads_the_benchmark_alone(tmp_path, driver):
    script = f'echo "$1 $OMP_NUM_THREADS"; echo "$LD_PRELOAD" >> {tmp_path}/preloads'
    [benchmark] = stand_in_spec(tmp_path, driver, script)
    assert measured(benchmark).failures() == []
    preloads = (tmp_path / "preloads").read_text().splitlines()
    assert ["libmarkus" in line for line in preloads] == [False, False, True, True]
    assert {"--config=mine", "--size=ref"} < set((tmp_path / "arguments").read_text().split())


def test_spec_output_is_judged_by_its_own_tools(tmp_path):
    script = 'case $LD_PRELOAD in *libmarkus*) echo wrong ;; *) echo "$1 7" ;; esac'
    [benchmark] = stand_in_spec(tmp_path, "runcpu", script)
    [failure] = measured(benchmark).failures()
    assert "under markus, round 1: wrong output: specdiff rejects one.out" in failure


def test_spec_refuses_a_command_that_is_not_the_benchmark(tmp_path):
    [benchmark] = stand_in_spec(tmp_path, "runcpu", "", submit="numactl -l ")
    with pytest.raises(InputError, match="take `submit` out"):
        measured(benchmark)


def test_a_folder_without_the_suite_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a SPEC CPU installation"):
        spec.benchmarks(Settings(spec=tmp_path))
    with pytest.raises(InputError, match="holds no executable"):
        olden.originals(Settings(olden=tmp_path))


def test_olden_is_built_from_a_folder_of_sources(tmp_path):
    for name, text in [
        ("mst/src/main.c", "int nodes; main(int n, char **v) { return size(v[1]) != nodes; }"),
        ("mst/src/args.c", "int nodes;\n#ifdef TORONTO\nsize(char *s) { return 0; }\n#endif"),
        ("tsp/main.c", "#error no good"),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = set(tmp_path.rglob("*"))
    programs = {each.name: each for each in olden.originals(Settings(olden=tmp_path))}
    assert [each[0].status for each in measured(programs["mst"]).runs.values()] == ["ok", "ok"]
    with pytest.raises(InputError, match=r"(?s)cannot build tsp.*no good"):
        measured(programs["tsp"])
    assert set(tmp_path.rglob("*")) == before


def test_olden_programs_are_found_by_name(tmp_path):
    write_script(tmp_path / "build" / "bh" / "bh", 'echo "elapsed time $$"; test "$*" = "30000 20"')
    bh, bisort, *_ = olden.originals(Settings(olden=tmp_path))
    measurement = measured(bh)
    assert [each[0].status for each in measurement.runs.values()] == ["ok", "ok"]
    assert measurement.no_audit_ran()
    assert "no executable named bisort" in measured(bisort).skipped
