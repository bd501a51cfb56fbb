"""Runs build tools, for the tests of linking, installing and porting."""

import fcntl
import os
import shlex
import shutil
import subprocess

import pytest

from harness.support import BUILD, ROOT, run

JOBS = f"-j{len(os.sched_getaffinity(0))}"


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def tool(*argv, cwd=None, env=None):
    """Returns what a command printed, which must succeed."""
    argv = [str(word) for word in argv]
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    done = subprocess.run(
        argv, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"{shlex.join(argv)}\n{done.stdout[-6000:]}"
    return done.stdout


def source_to_configure():
    """A configure script to run from another folder, which a configured tree would refuse."""
    if not (ROOT / "config.status").exists():
        return ROOT / "configure"
    copy = BUILD / "source-copy"
    with open(BUILD / "dist.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists():
            tool("make", "-C", BUILD, "distdir", f"distdir={copy}")
    return copy / "configure"


def assert_protected(argv, options="", **keywords):
    """Runs a program that frees many megabytes, with no preload from the test."""
    result = run(argv, options, library=None, **keywords).check()
    assert result.stderr == ""
    assert result.stats["active"] and result.stats["audits"] and result.stats["bytes_released"]
    return result
