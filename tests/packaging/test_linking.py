"""Programs are protected by linking, against a tree that was installed and then moved."""

import re

import pytest

from harness.building import assert_protected, needs, tool
from harness.support import BUILD, CC, CXX, EMULATOR, ROOT, TESTS, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="installs and runs native programs")
SOURCES = TESTS / "packaging/programs"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    tool("make", "-C", BUILD, "install", f"DESTDIR={stage}")
    [command] = stage.rglob("bin/markus")
    return command.parent.parent.rename(tmp_path_factory.mktemp("moved") / "prefix")


def link(folder, prefix, source, *flags):
    compiler = CXX if source.suffix == ".cpp" else CC
    paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    tool(*compiler, "-O2", source, "-o", folder / "app", *paths, "-Wl,--as-needed", *flags)
    return folder / "app"


def symbols(*arguments):
    lines = tool("nm", "--defined-only", "--extern-only", *arguments).splitlines()
    return [words[2] for words in map(str.split, lines) if len(words) == 3 and words[1] != "A"]


def test_the_command_finds_the_moved_library(prefix):
    maps = run([prefix / "bin/markus", "run", "cat", "/proc/self/maps"], library=None).check()
    assert f"{prefix}/lib/libmarkus.so.1" in maps.stdout


def test_without_linking_nothing_is_protected(tmp_path, prefix):
    with pytest.raises(AssertionError, match="no stats_file"):
        assert_protected([link(tmp_path, prefix, SOURCES / "silent.c")])


@pytest.mark.parametrize("source", ["silent.c", "vectors.cpp"])
@pytest.mark.parametrize(
    "flags",
    ["-lmarkus", "-l:libmarkus.a", "-l:libmarkus.a -no-pie -Wl,--gc-sections -s"],
)
def test_linking_protects(tmp_path, prefix, source, flags):
    program = link(tmp_path, prefix, SOURCES / source, *flags.split())
    assert ("libmarkus" in tool("readelf", "-d", program)) == (flags == "-lmarkus")
    assert_protected([program])


@pytest.mark.parametrize("library", ["-lmarkus", "-l:libmarkus.a"])
def test_a_linked_program_can_be_preloaded_too(tmp_path, prefix, library):
    program = link(tmp_path, prefix, SOURCES / "vectors.cpp", library)
    assert_protected([prefix / "bin/markus", "run", program])


@pytest.mark.parametrize("library", ["-lmarkus", "-l:libmarkus.a"])
def test_a_program_can_have_its_own_libgc(tmp_path, prefix, library):
    program = link(tmp_path, prefix, SOURCES / "collected.c", library, "-lgc")
    assert assert_protected([program], "audit=parallel,markers=2").stats["parallel_audits"]


def test_a_program_may_define_a_name_that_the_archive_wraps(tmp_path, prefix):
    (tmp_path / "own.c").write_text("int usleep(unsigned time) { return (int)time; }")
    own = [tmp_path / "own.c", "-l:libmarkus.a"]
    assert_protected([link(tmp_path, prefix, SOURCES / "silent.c", *own)])


def test_a_fully_static_link_is_refused(tmp_path, prefix):
    with pytest.raises(AssertionError, match=r"undefined reference to .dlinfo@GLIBC"):
        link(tmp_path, prefix, SOURCES / "silent.c", "-static", "-lmarkus")


def test_the_example_with_pkg_config(tmp_path, prefix):
    query = ["pkg-config", "--define-prefix", "--cflags", "--libs", "markus"]
    flags = tool(*query, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).split()
    tool(*CC, ROOT / "docs/manual/example.c", "-o", tmp_path / "example", *flags)
    result = run([tmp_path / "example"], library=None, env={"LD_LIBRARY_PATH": prefix / "lib"})
    assert "still quarantined" in result.check().stdout
    assert result.stdout in (ROOT / "docs/manual/linking.md").read_text()


@needs("cmake")
def test_cmake(tmp_path, prefix):
    tool("cmake", "-S", SOURCES, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake", "--build", tmp_path)
    assert_protected([tmp_path / "shared"])
    assert "still quarantined" in run([tmp_path / "archive"], library=None).check().stdout


def test_both_libraries_offer_the_same_names_and_hide_libgc(prefix):
    shared = symbols("--dynamic", prefix / "lib/libmarkus.so")
    assert [name for name in shared if name.startswith("GC_")] == []
    assert all("@@MARKUS_" in name for name in shared if name.startswith("markus_"))
    without_operators = {name.split("@")[0] for name in shared if not name.startswith("_Z")}
    archive = {name.split("@")[0] for name in symbols(prefix / "lib/libmarkus.a")}
    assert archive == without_operators
    dynamic = tool("readelf", "-d", prefix / "lib/libmarkus.so")
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["libmarkus.so.1"] and "libgc" not in dynamic


def test_dlopen_does_no_harm(prefix):
    run(
        [compile_program("packaging/programs/opened.c"), prefix / "lib/libmarkus.so"], library=None
    ).check()
