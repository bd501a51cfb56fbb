"""The build, where this machine's libgc, tree or processor is not the one at hand."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.building import needs, source_to_configure, tool
from harness.catalog import case
from harness.support import BUILD, CC, EMULATOR, LIBRARY, ROOT, compile_program, run

native = pytest.mark.skipif(bool(EMULATOR), reason="this build would be a native one")
OLD_LIBGC = os.environ.get("MARKUS_TEST_OLD_LIBGC")
NO_ARCHIVE = {"LIBGC_ARCHIVE": "/nowhere/libgc.a"}


@native
@needs("git")
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_first_command_in_a_configured_clone_without_libgc(tmp_path):
    tool("git", "clone", "--depth=1", ROOT.as_uri(), tmp_path)
    tool("autoreconf", "-i", cwd=tmp_path)
    said = tool("./configure", "--without-llvm", "CFLAGS=-O0", cwd=tmp_path, env=NO_ARCHIVE)
    assert re.search("WARNING: .*libgc.a.*one thread", said)

    argv = [tmp_path / "tools/dev", "run", compile_program("packaging/programs/silent.c")]
    result = run(argv, library=None, env={"MARKUS_BUILD": ""}, timeout=900).check()
    assert result.stats["active"] and result.stats["bytes_released"]
    assert tool("git", "status", "--short", cwd=tmp_path) == ""


@native
def test_libgc_can_be_demanded(tmp_path):
    argv = [source_to_configure(), "--with-bdwgc", "LIBGC_ARCHIVE=/nowhere/libgc.a"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and re.search("error: .*libgc.a", done.stderr)


@native
@pytest.mark.full
@pytest.mark.skipif(not OLD_LIBGC, reason="MARKUS_TEST_OLD_LIBGC names no unpacked libgc-dev 8.0")
def test_markers_of_an_old_libgc(tmp_path):
    [archive] = Path(OLD_LIBGC).rglob("libgc.a")
    settings = [f"LIBGC_ARCHIVE={archive}", f"CPPFLAGS=-I{OLD_LIBGC}/usr/include"]
    tool(source_to_configure(), "--with-bdwgc", "CFLAGS=-O1 -Werror", *settings, cwd=tmp_path)
    tool("make", "-j2", "libmarkus.la", cwd=tmp_path)
    for name in ("dangling/places/global", "compat/fork_threads", "compat/user_namespace"):
        options, library = "audit=parallel,markers=2", tmp_path / ".libs" / "libmarkus.so"
        result = case(name).run(options, library=library, env={"CASE_CHURN_DIVISOR": 4})
        assert result.check().total("parallel_audits") > 0


def binutil(name, *arguments):
    return tool(tool(*CC, f"-print-prog-name={name}").strip(), *arguments)


def is_x86():
    return tool(*CC, "-dumpmachine").startswith("x86")


def test_preloading_leaves_shadow_stacks_on():
    if not is_x86():
        pytest.skip("the note is that of x86")
    for built in (LIBRARY, BUILD / "libmarkus.a"):
        assert "SHSTK" in binutil("readelf", "--notes", built)


def test_our_code_allows_branch_tracking():
    """The linker keeps this note if libgc and the C runtime's objects have it too."""
    notes = binutil("readelf", "--notes", BUILD / ".libs" / "libcommon.a").split("File: ")[1:]
    assert notes and [each for each in notes if not re.search("IBT|BTI", each)] == []

    symbols = [line.split() for line in binutil("nm", "-D", "--defined-only", LIBRARY).splitlines()]
    entries = {int(address, 16): name for address, kind, name in symbols if kind in "TW"}
    listing = binutil("objdump", "-d", "--no-show-raw-insn", LIBRARY)
    first = {int(at, 16): word for at, word in re.findall(r">:\n +(\w+):\t(\w+)", listing)}
    pads = ("endbr64", "bti", "paciasp")
    assert [name for at, name in entries.items() if first[at] not in pads] == []
