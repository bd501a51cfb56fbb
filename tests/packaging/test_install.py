"""Each way of installing markus gives a command that protects a program, with no source left."""

import fcntl
import json
import re
import shutil

import pytest

from harness.building import JOBS, assert_protected, needs, tool
from harness.support import BUILD, EMULATOR, ROOT, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="installs and runs native programs")

PUBLIC_FILES = {
    "bin/markus",
    "include/markus.h",
    "lib/cmake/markus/markus-config.cmake",
    "lib/libmarkus.a",
    "lib/libmarkus.so",
    "lib/libmarkus.so.1",
    "lib/pkgconfig/markus.pc",
    "share/bash-completion/completions/markus",
    "share/doc/markus/copyright",
    "share/man/man1/markus.1",
    "share/man/man3/markus.3",
}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_installed(prefix):
    command = prefix / "bin/markus"
    assert_protected([command, "run", compile_program("packaging/programs/silent.c")])
    report = json.loads(run([command, "doctor", "--json"], library=None).check().stdout)
    assert report["library"].startswith(f"{prefix}/lib/")


@pytest.fixture
def unpacked(tmp_path):
    """The source, from the tarball that `make dist` makes."""
    with open(BUILD / "dist.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tool("make", "-C", BUILD, "dist")
        [tarball] = BUILD.glob("markus-*.tar.gz")
        tool("tar", "-xf", tarball, "-C", tmp_path)
    [source] = tmp_path.glob("markus-*")
    return source


def test_destdir_and_uninstall(tmp_path):
    tool("make", "-C", BUILD, "install", f"DESTDIR={tmp_path}")
    [command] = tmp_path.rglob("bin/markus")
    installed = files_in(command.parent.parent)
    assert installed >= PUBLIC_FILES and not any("unaudited" in name for name in installed)
    tool("make", "-C", BUILD, "uninstall", f"DESTDIR={tmp_path}")
    assert files_in(tmp_path) == set() and not list(tmp_path.rglob("markus"))


@needs("clang")
def test_tarball_built_out_of_tree_by_clang_without_warnings(tmp_path, unpacked):
    build, prefix = unpacked / "elsewhere", tmp_path / "prefix"
    build.mkdir()
    settings = ["--without-llvm", "CC=clang", "CFLAGS=-O2 -Wall -Wextra -Werror"]
    tool("../configure", f"--prefix={prefix}", *settings, cwd=build)
    tool("make", JOBS, "install", cwd=build)
    shutil.rmtree(unpacked)
    assert_installed(prefix)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_clone_built_in_place(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    tool("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    tool("autoreconf", "-i", cwd=clone)
    tool("./configure", f"--prefix={prefix}", "LLVM_CONFIG=/bin/false", "CFLAGS=-O0", cwd=clone)
    tool("make", JOBS, cwd=clone)
    tool("make", "install", cwd=clone)
    shutil.rmtree(clone)
    assert_installed(prefix)
    refusal = run([prefix / "bin/markus", "cc", "--version"], library=None)
    assert refusal.status == 2 and "built without its compiler" in refusal.stderr


@needs("dpkg-buildpackage", "dh", "lintian", "clang-19", "llvm-config-19")
def test_debian_packages(tmp_path, unpacked):
    tool("dpkg-buildpackage", "--build=binary", "--no-sign", JOBS, cwd=unpacked)
    shutil.rmtree(unpacked)
    packages = [path for path in tmp_path.glob("*.deb") if "dbgsym" not in path.name]
    tool("lintian", "--fail-on=error", *packages)
    for package in packages:
        tool("dpkg-deb", "--extract", package, tmp_path / "root")
    prefix = tmp_path / "root/usr"
    assert_installed(prefix)
    for package in packages:
        notices = (prefix / "share/doc" / package.name.split("_")[0] / "copyright").read_text()
        assert "Hans-J. Boehm" in notices and (ROOT / "LICENSE").read_text() in notices
    plain_names = {re.sub(r"\w+-linux-gnu/|\.gz$", "", name) for name in files_in(prefix)}
    assert plain_names >= PUBLIC_FILES
    [compiler] = tmp_path.glob("markus-cc_*.deb")
    assert "markus-plugin.so" in tool("dpkg-deb", "--contents", compiler)
    source = ROOT / "tests/compiler/pools/tree.c"
    tool(prefix / "bin/markus-cc", source, "-o", tmp_path / "tree")
    assert run([tmp_path / "tree"], library=None).check().stats["contexts"]


def database_without_llvm(folder):
    """dpkg's record of this machine's packages, but for LLVM's and clang's."""
    installed = tool("dpkg-query", "--status").split("\n\n")
    others = [each for each in installed if not re.match(r"Package: (lib)?(clang|llvm)", each)]
    folder.mkdir()
    (folder / "status").write_text("\n\n".join(others))
    return f"--admindir={folder}"


@needs("dpkg-buildpackage", "dh")
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_debian_packages_without_llvm(tmp_path):
    clone, root = tmp_path / "clone", tmp_path / "root"
    tool("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    database = database_without_llvm(tmp_path / "dpkg")
    unmet = run(["dpkg-checkbuilddeps", database, clone / "debian/control"], library=None)
    assert "llvm-19-dev" in unmet.stderr

    manual = (ROOT / "docs/manual/installing.md").read_text()
    [documented] = re.findall(r"^dpkg-buildpackage .*nollvm.*", manual, re.M)
    quickly = {"DEB_BUILD_OPTIONS": "noopt noautodbgsym"}
    log = tool(*documented.split(), database, JOBS, cwd=clone, env=quickly)
    assert "checking for LLVM" not in log
    assert tool("git", "status", "--porcelain", "--ignored", cwd=clone) == ""
    shutil.rmtree(clone)
    packages = {path.name.partition("_")[0]: path for path in tmp_path.glob("*.deb")}
    assert set(packages) == {"markus", "libmarkus1", "libmarkus-dev"}

    # The README's commands, first without the package for developers.
    for name in ("markus", "libmarkus1"):
        tool("dpkg-deb", "--extract", packages[name], root)
    assert_installed(root / "usr")
    [libraries] = (root / "usr/lib").glob("*-linux-gnu")
    search = {"LD_LIBRARY_PATH": libraries}
    program = compile_program("packaging/programs/silent.c")
    [name] = set(re.findall(r"LD_PRELOAD=([\w.]+)", (ROOT / "README.md").read_text()))
    assert_protected(["env", f"LD_PRELOAD={name}", program], env=search)
    for words in (["bench", "--rounds=1"], ["debug"]):
        run([root / "usr/bin/markus", *words, program], library=None).check()
    assert (root / "usr/share/doc/markus/manual/installing.md").is_file()

    tool("dpkg-deb", "--extract", packages["libmarkus-dev"], root)
    source, linked = ROOT / "tests/packaging/programs/silent.c", tmp_path / "linked"
    tool("cc", source, f"-L{libraries}", "-lmarkus", "-o", linked)
    assert_protected([linked], env=search)


def test_versions_agree():
    version = run([BUILD / "markus", "--version"], library=None).check().stdout.split()[1]
    assert f"\nVersion: {version}\n" in (BUILD / "markus.pc").read_text()
    assert (ROOT / "debian/changelog").read_text().startswith(f"markus ({version})")


@pytest.mark.full
def test_distcheck(unpacked):
    tool("./configure", cwd=unpacked)
    assert "ready for distribution" in tool("make", JOBS, "distcheck", cwd=unpacked)
