"""Whoever starts a privileged program, or shares a folder with it, cannot choose what it writes."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.support import COMMAND, FREQUENT_AUDITS, LIBRARY, compile_program, run
from harness.variants import Edit, Wrap, build_variant, native

pytestmark = native

NOBODY = 65534
FILE_OPTIONS = ["stats_file", "audit_log"]


def options_seen_by_setuid_program(folder, library_folder):
    """Root starts a program that becomes nobody, which is as secure an exec as the reverse."""
    if os.geteuid() or os.statvfs(folder).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid program cannot be made here")
    shutil.copy(library_folder / "libmarkus.so", folder / "libmarkus.so.1")
    link = [f"-L{library_folder}", f"-Wl,-rpath,{folder}", "-lmarkus"]
    program = folder / "setuid"
    shutil.copy(compile_program("harness/programs/print_options.c", *link), program)
    os.chown(program, NOBODY, NOBODY)
    program.chmod(0o4755)
    result = run([program, "ratio", "stats_file"], "ratio=9,stats=1", library=None).check()
    return result.stdout.splitlines(), result.stderr, result.all_stats


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory(prefix="markus-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_setuid_program_ignores_the_environment(open_folder):
    assert options_seen_by_setuid_program(open_folder, LIBRARY.parent) == (["4", ""], "", [])


def test_setuid_program_would_obey_plain_getenv(open_folder):
    trusting = Wrap("stdlib.h", "char *secure_getenv(const char *name)", "return getenv(name);")
    library = build_variant(trusting)
    assert options_seen_by_setuid_program(open_folder, library.parent)[0][0] == "9"


def test_setuid_program_runs_no_helper_and_reports_nowhere_that_its_user_chose(open_folder):
    if os.geteuid() or os.statvfs(open_folder).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid program cannot be made here")
    libraries, here = open_folder / ".libs", open_folder / "here"
    libraries.mkdir()
    here.mkdir()
    here.chmod(0o777)
    shutil.copy(LIBRARY, libraries / "libmarkus.so.1")
    shutil.copy(COMMAND, open_folder)
    link = [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{libraries}", "-lmarkus"]
    built = compile_program(
        "diagnose/programs/reported.c", '-DDEFAULT_OPTIONS="report_file=bugs"', *link
    )
    program = Path(shutil.copy(built, open_folder))
    run([program, "double_free"], library=None, cwd=here)
    assert "#0 free_twice (" in (here / "bugs").read_text()
    (here / "bugs").unlink()

    os.chown(program, NOBODY, NOBODY)
    program.chmod(0o4755)
    result = run([program, "double_free"], f"error_file={here}/raw", library=None, cwd=here)
    assert f"#0 {program}+0x" in result.stderr and not list(here.iterdir())


def write_through(option, path, **keywords):
    program = compile_program("allocator/cases/compat/errno_kept.c")
    return run([program], f"{FREQUENT_AUDITS},{option}={path}", **keywords).check()


@pytest.mark.parametrize(("plant", "cause"), [(os.symlink, "ELOOP"), (os.link, "EMLINK")])
@pytest.mark.parametrize("option", FILE_OPTIONS)
def test_planted_link_is_refused(option, plant, cause, tmp_path):
    (tmp_path / "precious").write_text("precious")
    plant(tmp_path / "precious", tmp_path / "output")
    result = write_through(option, tmp_path / "output")
    assert (tmp_path / "precious").read_text() == "precious"
    assert result.stderr == f"markus: cannot write {option} {tmp_path}/output: {cause}\n"


@pytest.mark.parametrize("option", FILE_OPTIONS)
def test_dangling_link_creates_nothing(option, tmp_path):
    (tmp_path / "output").symlink_to(tmp_path / "elsewhere")
    assert "ELOOP" in write_through(option, tmp_path / "output").stderr
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("option", FILE_OPTIONS)
def test_planted_pipe_does_not_hang_the_program(option, tmp_path):
    os.mkfifo(tmp_path / "output")
    assert f"cannot write {option}" in write_through(option, tmp_path / "output").stderr


@pytest.mark.parametrize(
    ("plant", "guard"),
    [(os.symlink, " | O_NOFOLLOW"), (os.link, "status.st_nlink > 1 ? -EMLINK : ")],
)
def test_planted_link_works_without_its_guard(plant, guard, tmp_path):
    (tmp_path / "precious").write_text("precious")
    plant(tmp_path / "precious", tmp_path / "output")
    library = build_variant(Edit("src/os/output.c", guard, ""))
    write_through("stats_file", tmp_path / "output", library=library)
    assert "audits" in (tmp_path / "precious").read_text()
