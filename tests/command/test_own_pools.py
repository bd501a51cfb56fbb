"""Programs' own pools: turned off where they can be, and named where they are still in use."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.command import markus, started
from harness.support import CC, EMULATOR, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="these programs are native")

WAITING = {
    "python": [sys.executable, "-c", "import time; print('ready', flush=True); time.sleep(999)"],
    "php": ["php", "-n", "-r", "echo 'ready'; sleep(999);"],
}
DANGLING_BYTES = """
import ctypes
holder = ctypes.c_void_p()
holder.value = id(bytes(333))
print("reused" if any(id(bytes(333)) == holder.value for _ in range(100000)) else "held")
"""
SLICE_STATE = """
import ctypes, sys
glib = ctypes.CDLL("libglib-2.0.so.0", int(sys.argv[1]))
glib.g_slice_alloc.restype = ctypes.c_void_p
size = ctypes.c_size_t(48)
block = ctypes.c_void_p(glib.g_slice_alloc(size))
glib.g_slice_free1(size, block)
print(["not ours", "live", "quarantined"][ctypes.CDLL(None).markus_block_state(block)])
"""


def glib_user():
    libraries = [
        subprocess.check_output([*CC, f"-print-file-name=lib{name}-2.0.so.0"], text=True).strip()
        for name in ("gobject", "glib")
    ]
    if not all(path.startswith("/") for path in libraries):
        pytest.skip("GLib is not installed")
    program = compile_program("command/programs/pool_users.cpp", "-DGLIB", *libraries)
    run([program], library=None).check()
    return program


def installed_program(argv):
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    return argv


def pools_of(argv, options="", **keywords):
    """The pools that `check` names, in both of its forms."""
    with started(argv, options, **keywords) as process:
        [found] = json.loads(markus("check", "--json", process.pid).check().stdout)["processes"]
        text = markus("check", process.pid).check().stdout
    assert found["state"] == "protected"
    assert all(name in text for name in found["own_pools"])
    return " ".join(found["own_pools"])


@pytest.mark.parametrize(
    ("options", "value", "outcome"),
    [
        ("", None, "held"),
        ("", "always-malloc,debug-blocks", "held"),
        ("", "", "reused"),
        ("own_pools=0", "debug-blocks", "reused"),
        ("own_pools=1", None, "reused"),
    ],
)
def test_gslice_is_off_unless_the_user_says_otherwise(options, value, outcome):
    program, env = glib_user(), {} if value is None else {"G_SLICE": value}
    result = markus("run", program, options=options, env=env).check()
    assert result.stdout.split()[0] == outcome
    assert ("GSlice" in result.stderr) == (outcome == "reused")
    assert ("GSlice" in pools_of([program, "stay"], options, env=env)) == (outcome == "reused")


@pytest.mark.parametrize("flags", [os.RTLD_NOW, os.RTLD_NOW | os.RTLD_DEEPBIND])
def test_gslice_is_off_in_a_glib_that_is_opened_later(flags):
    glib_user()
    assert run([sys.executable, "-c", SLICE_STATE, flags]).check().stdout == "quarantined\n"


def test_switches_do_not_show_in_the_environment():
    assert "G_SLICE" not in run(["env"], "own_pools=0").check().stdout


def test_an_excluded_program_keeps_its_pool():
    assert run([glib_user()], "exclude=pool_users").check().stdout.split()[0] == "reused"


@pytest.mark.parametrize(("flag", "outcome"), [("--", "reused"), ("--no-own-pools", "held")])
@pytest.mark.parametrize("pool", ["pymalloc", "libstdc++"])
def test_the_option_protects_objects(pool, flag, outcome):
    python = [sys.executable, "-c", DANGLING_BYTES]
    argv = python if pool == "pymalloc" else [compile_program("command/programs/pool_users.cpp")]
    result = markus("run", flag, *argv).check()
    assert result.stdout.split()[0] == outcome
    assert (pool in result.stderr) == (outcome == "reused")


@pytest.mark.parametrize(
    ("options", "configuration", "outcome"),
    [
        ("ratio=8 no-own-pools", "", "held"),
        ("ratio=8:Own-Pools = off", "", "held"),
        ("", "own_pools=0", "held"),
        ("", "[pool_users*]\nown_pools=0", "held"),
        ("", "[{program}]\nown_pools=0", "held"),
        ("", "[other]\nown_pools=0", "reused"),
        ("own_pools=auto", "own_pools=0", "reused"),
    ],
)
def test_the_warning_follows_the_options_in_force(options, configuration, outcome, tmp_path):
    program, path = compile_program("command/programs/pool_users.cpp"), tmp_path / "markus.conf"
    path.write_text(configuration.format(program=program))
    result = markus("run", program, options=options, env={"MARKUS_CONFIG": path}).check()
    assert result.stdout.split()[0] == outcome
    assert ("libstdc++" in result.stderr) == (outcome == "reused")


@pytest.mark.parametrize(("program", "pool"), [("python", "pymalloc"), ("php", "Zend")])
def test_check_names_a_pool_until_it_is_off(program, pool):
    argv = installed_program(WAITING[program])
    assert pool in pools_of(argv)
    assert pools_of(argv, "own_pools=0") == ""


def test_a_pool_that_ignores_its_switch_is_named():
    python, *rest = WAITING["python"]
    assert "pymalloc" in pools_of([python, "-I", *rest], "own_pools=0")


def test_php_keeps_its_memory_limit():
    script = "$all = []; for ($i = 0; $i < 100; $i++) $all[] = str_repeat('x', 1 << 20) . $i;"
    argv = installed_program(["php", "-n", "-d", "memory_limit=16M", "-r", script])
    result = run(argv, "own_pools=0")
    assert "Allowed memory size" in result.stdout and result.stats["bytes_freed"] > 1 << 20


def test_a_pool_without_a_switch_is_named():
    argv, script = installed_program(["tclsh"]), "puts ready; flush stdout; after 999000"
    assert "Tcl" in pools_of(argv, "own_pools=0", stdin=script)
    said = markus("run", "--no-own-pools", *argv).check().stderr
    assert "Tcl's allocator" in said and "no switch" in said
