"""markus run, with programs that it cannot protect and beside copies that are already open."""

import shutil

import pytest

from harness.building import needs, tool
from harness.command import markus, plain, started
from harness.support import LIBRARY, TESTS, compile_program
from harness.variants import native

pytestmark = native


@pytest.mark.parametrize(
    "compiler, cause",
    [
        pytest.param(["musl-gcc"], "uses musl", marks=needs("musl-gcc")),
        *((["gcc", f"-fsanitize={kind}"], "sanitizer") for kind in ["address", "thread", "leak"]),
        pytest.param(["clang", "-fsanitize=address"], "sanitizer", marks=needs("clang")),
    ],
    ids=lambda value: "".join(value),
)
def test_what_a_preload_would_harm_runs_without(tmp_path, compiler, cause):
    program = tmp_path / "program"
    tool(*compiler, TESTS / "command/programs/environment.c", "-o", program)
    wrapper = ["sh", "-c", f"cd /; exec nice {program}"]
    for env, argv in [({}, [program]), ({"LD_PRELOAD": LIBRARY}, [program]), ({}, wrapper)]:
        result = markus("run", *argv, env=env).check()
        assert "will not be protected" in result.stderr and cause in result.stderr
        assert "LD_PRELOAD" not in result.stdout and "PATH=" in result.stdout


def test_warns_of_a_wrapper_that_drops_the_preload():
    assert "clears or replaces LD_PRELOAD" in markus("run", "env", "-i", "true").check().stderr
    assert markus("run", "env", "-u", "A", "B=1", "true").check().stderr == ""


def test_the_children_of_a_static_program_stay_protected():
    program = compile_program("command/programs/environment.c", "-static")
    assert f"LD_PRELOAD={LIBRARY}" in markus("run", program).check().stdout


@pytest.mark.parametrize("name", ["editor", "wrapper"])
def test_warns_of_an_open_copy_that_may_take_over(tmp_path, name):
    editor = shutil.copy(compile_program("command/programs/listener.c"), tmp_path / "editor")
    (tmp_path / "wrapper").write_text(f'#!/bin/sh\nexec "{editor}" "$@"\n')
    (tmp_path / "wrapper").chmod(0o755)
    env = {"HOME": tmp_path}

    def warnings(*arguments, env=env):
        return markus("run", tmp_path / name, *arguments, env=env).check().stderr

    with started([editor, "wait"], env=env):
        assert warnings() == ""
    with started([editor, "wait"], env=env, library=None) as copy:
        assert f"unprotected {name} is already running (process {copy.pid})" in warnings()
        assert warnings("--no-remote") == warnings(env={"HOME": "/elsewhere"}) == ""


def test_a_copy_that_takes_no_requests_gets_no_warning():
    with started([plain(), "wait"], library=None):
        assert markus("run", plain()).check().stderr == ""
