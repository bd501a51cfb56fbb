"""`markus cc` stands in for a compiler, and says why when it cannot."""

import re
import shutil

import pytest

from harness.building import needs, tool
from harness.compiler import HERE, LLVM, build, driver, file_check, needs_compiler, run_built
from harness.support import BUILD, COMMAND, run

pytestmark = needs_compiler

TREE = HERE / "pools/tree.c"
TWO_WORDS = {"CC": f"{COMMAND} cc --protect=pools", "CXX": f"{COMMAND} c++ --protect=pools"}
ONE_WORD = {"CC": BUILD / "markus-cc", "CXX": BUILD / "markus-c++"}


def protections(program):
    """The bits that the notes of a file name."""
    notes = re.findall(rb"\x02\0\0\0markus\0\0(.)\0\0\0", program.read_bytes())
    return sorted(note[0] for note in notes)


def assert_pooled(program):
    result = run_built(program).check()
    assert result.stderr == "" and result.total("contexts") >= 2


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(HERE / "project", tmp_path / "project")


def test_object_names_its_protections():
    file_check("ir/note.ll", "pools")


@pytest.mark.parametrize(
    "flags",
    [
        "-O0 -g -Wall -Werror",
        "-O2 -flto=thin -fuse-ld=lld -Wl,--gc-sections",
        pytest.param("-O2 -flto", marks=pytest.mark.full),
    ],
)
def test_make(project, flags):
    settings = {**TWO_WORDS, "AR": LLVM / "llvm-ar", "CFLAGS": flags, "CXXFLAGS": flags}
    tool("make", "-f", "plain.mk", cwd=project, env=settings)
    assert_pooled(project / "program")
    assert protections(project / "program") == protections(project / "libshared.so") == [1]


@needs("cmake")
def test_cmake(project):
    tool("cmake", "-B", "out", cwd=project, env=TWO_WORDS)
    tool("cmake", "--build", "out", cwd=project)
    assert_pooled(project / "out/program")


@needs("meson", "ninja")
def test_meson_with_every_protection(project):
    tool("meson", "setup", "out", cwd=project, env=ONE_WORD)
    tool("ninja", "-C", "out", cwd=project)
    assert_pooled(project / "out/program")
    assert protections(project / "out/program") == [7]


@needs("clang-scan-deps-19")
def test_command_line_suits_the_scanner_of_cxx20_modules(tmp_path):
    """CMake 3.28 and later hand it to clang's own parser."""
    (tmp_path / "p.cpp").write_text("#include <vector>\nint main() {}")
    resources = driver("-print-resource-dir").check().stdout.strip()
    line = [ONE_WORD["CXX"], "-fplugin-arg-markus-protect=pools", "-std=c++20", "-c", "p.cpp"]
    scan = ["clang-scan-deps-19", "-format=p1689", "--", *line, "-resource-dir", resources]
    tool(*scan, "-o", "p.o", cwd=tmp_path)
    tool(*line, cwd=tmp_path)
    assert protections(tmp_path / "p.o") == [1]


@needs("ccache")
@pytest.mark.parametrize("setting", ["", "CCACHE_DEPEND=1", "CCACHE_SLOPPINESS=time_macros"])
def test_ccache_tells_protections_apart(tmp_path, setting):
    env = {"CCACHE_DIR": tmp_path / "cache", **dict([setting.split("=")] if setting else [])}
    for variable, expected in [("", 7), ("pools", 1), ("tags", 2), ("", 7), ("pools", 1)]:
        command = ["ccache", ONE_WORD["CC"], "-MMD", "-c", TREE, "-o", "tree.o"]
        tool(*command, cwd=tmp_path, env={**env, "MARKUS_PROTECT": variable})
        assert protections(tmp_path / "tree.o") == [expected]
    if "DEPEND" not in setting:
        assert "preprocessed_cache_hit\t2\n" in tool("ccache", "--print-stats", env=env)


def test_preprocessing_as_a_step_of_its_own(tmp_path):
    driver("-save-temps", "-Werror", TREE, cwd=tmp_path, env={"MARKUS_PROTECT": "pools"}).check()
    assert_pooled(tmp_path / "a.out")


def test_macros():
    defined = driver("--protect=pools,bounds", "-dM", "-E", "-x", "c", "-").check().stdout
    assert sorted(re.findall(r"#define (__MARKUS.*)", defined)) == [
        "__MARKUS_BOUNDS__ 1",
        "__MARKUS_POOLS__ 1",
        '__MARKUS_PROTECTIONS__ "pools,bounds"',
        "__MARKUS__ 1",
    ]


@pytest.mark.full
def test_autotools(project):
    tool("autoreconf", "--install", cwd=project)
    tool("./configure", f"--prefix={project}/installed", cwd=project, env=TWO_WORDS)
    tool("make", "install", cwd=project)
    assert_pooled(project / "installed/bin/program")


def test_installed_tree_may_move(installed, tmp_path):
    source = installed.parent.parent
    moved = shutil.copytree(source, tmp_path / "a folder, moved", symlinks=True)
    tool(moved / "bin/markus-cc", TREE, "-o", tmp_path / "tree", env={"MARKUS_PROTECT": "pools"})
    assert_pooled(tmp_path / "tree")
    assert f"{moved}/lib/markus/libmarkus.so.1" in tool("ldd", tmp_path / "tree")


def test_objects_of_every_kind_link_together(project):
    tool("cc", "-c", "archived.c", "constant.S", cwd=project)
    driver("--protect=tags", "-c", "shared.c", cwd=project).check()
    driver("-r", "shared.o", "archived.o", "-o", "both.o", cwd=project).check()
    arguments = ["--protect=pools", "main.cpp", "both.o", "constant.o", "-o", "program"]
    driver(*arguments, language="c++", cwd=project).check()
    assert_pooled(project / "program")
    stats = run_built(project / "program").stats
    assert protections(project / "program") == [1, 2] and stats["active"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--version"],
        ["-dumpmachine"],
        ["-E", TREE],
        ["-MM", TREE],
        ["-Werror", "-fsyntax-only", TREE],
        ["-Werror", "-x", "c-header", HERE / "correct/case.h", "-o", "header.pch"],
        ["-Werror", "-c", "-x", "assembler", "-"],
        ["-c", "absent.c"],
        ["--no-such-flag"],
        [],
    ],
    ids=lambda arguments: " ".join(getattr(each, "name", each) for each in arguments),
)
def test_output_and_status_are_those_of_clang(arguments):
    ours, plain = driver(*arguments), run([LLVM / "clang", *arguments], library=None)
    assert (ours.status, ours.stdout, ours.stderr) == (plain.status, plain.stdout, plain.stderr)


def test_response_files(tmp_path):
    shutil.copy(TREE, tmp_path / "a tree.c")
    (tmp_path / "outer").write_text('"a tree.c"\r\n\r\n@inner -o tree\r\n')
    (tmp_path / "inner").write_text("--protect='pools'\n")
    driver("@outer", cwd=tmp_path).check()
    assert protections(tmp_path / "tree") == [1]

    # More than a command line holds.
    (tmp_path / "long").write_text("-c " + f"-L/{'x' * 100} " * 30000)
    driver("@long", "a tree.c", cwd=tmp_path).check()
    assert protections(tmp_path / "a tree.o") == [7]


def test_bitcode_is_instrumented_once(tmp_path):
    first = driver("--protect=pools", "-S", "-emit-llvm", TREE, "-o", "-").check().stdout
    again = driver("--protect=pools", "-S", "-emit-llvm", "-x", "ir", "-", "-o", "-", stdin=first)
    assert again.check().stdout.count("store volatile i64") == first.count("store volatile i64") > 0


@pytest.mark.parametrize(
    ("arguments", "variable", "expected"),
    [
        (["--protect=Bounds, POOLS"], "tags", 5),
        (["--protect", "pools+tags"], "", 3),
        (["--protect=all"], "tags", 7),
        (["-fplugin-arg-markus-protect=bounds"], "tags", 4),
        ([], " tags\r\n", 2),
    ],
)
def test_ways_to_choose(tmp_path, arguments, variable, expected):
    driver(*arguments, "-c", TREE, cwd=tmp_path, env={"MARKUS_PROTECT": variable}).check()
    assert protections(tmp_path / "tree.o") == [expected]


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["--protect=pool"], {}, "unknown protection 'pool'; there are: pools,tags,bounds"),
        ([], {"MARKUS_PROTECT": "tags,asan"}, "unknown protection 'asan'"),
        (["--protect="], {}, "the list of protections is empty"),
        (["--protect"], {}, "--protect needs a value"),
        (["--recursion=8"], {}, "'8' is not a number from 0 to 7"),
        (["-static"], {}, "-static is not supported"),
        (["@static"], {}, "-static-pie is not supported"),
        (["@circle"], {}, "the response file circle includes itself"),
        (["-m32"], {}, "-m32 is not supported"),
        (["-fsanitize=undefined,address"], {}, "-fsanitize=address is not supported"),
        (["--library=absent.so"], {}, "cannot use the library absent.so"),
        ([], {"MARKUS_CLANG": "/absent/clang"}, "cannot run the compiler /absent/clang"),
        (["-c"], {"MARKUS_CLANG": "cc"}, "MARKUS_CLANG must name clang 19, but cc gives"),
        (["-c"], {"MARKUS_CLANG": "/absent/clang"}, "cannot run the compiler /absent/clang"),
    ],
)
def test_refusal_is_one_line(tmp_path, arguments, environment, cause):
    (tmp_path / "static").write_text("-static-pie")
    (tmp_path / "circle").write_text("@circle")
    result = driver(TREE, *arguments, cwd=tmp_path, env=environment)
    [line] = result.stderr.splitlines()
    assert result.status == 2 and line.startswith("markus: ") and cause in line
    assert not (tmp_path / "a.out").exists()


def test_other_processors_are_refused():
    result = driver("--target=riscv64-linux-gnu", "-c", "-x", "c", "-", stdin="int x;")
    assert result.status == 1 and "markus protects x86-64 and AArch64 Linux" in result.stderr


def test_malloc_can_still_be_wrapped():
    run_built(build("wrapped.c", "pools", "-O2", "-Wl,--wrap=malloc")).check()
