"""Desktop programs and runtimes give the same result as under glibc, while audits run."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from harness.support import EMULATOR, FREQUENT_AUDITS, LIBRARY, TESTS, Process

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="the applications are native")

APPS = TESTS / "compat/apps"
PYTHON = "/usr/bin/python3"
IN_X = "xvfb-run --auto-servernum"
OFFLINE = "unshare --user --map-root-user --net"


@dataclass(frozen=True)
class App:
    """A shell command that prints its result, and the start of the working process's name."""

    needs: str
    command: str
    process: str
    build: str = ""


QUICK = {
    "vim": App("vim", "vim -u NONE -i NONE -Nes -S $APPS/edit.vim && cat result", "vim"),
    "guile": App("guile", "guile --no-auto-compile $APPS/match.scm", "guile"),
    "git": App("git", "sh $APPS/history.sh", "git"),
}
OTHERS = {
    "emacs": App("emacs", "emacs -Q --batch --load $APPS/edit.el", "emacs"),
    # Nearly all of its memory is libgc's, but it calls malloc for each file.
    "w3m": App("w3m", f"{OFFLINE} w3m -dump report.html $(yes note.html | head -1000)", "w3m"),
    "libreoffice": App(
        "soffice",
        # Pictures of the pages: the file holds the date, and its fonts in order of their addresses.
        "soffice --headless --convert-to pdf report.html >&2"
        " && pdftoppm -r 50 report.pdf page && sha256sum page-*.ppm",
        "soffice.bin",
    ),
    "inkscape": App("inkscape", "inkscape drawing.svg -o out.png && sha256sum out.png", "inkscape"),
    "gimp": App(
        "gimp",
        "gimp -i -b \"$(cat $APPS/paint.scm)\" -b '(gimp-quit 0)' >&2 && sha256sum result.ppm",
        "gimp",
    ),
    "gtk": App("xvfb-run", f"{IN_X} {PYTHON} $APPS/gtk_window.py", "python3"),
    "qt": App("xvfb-run", f"{IN_X} {PYTHON} $APPS/qt_window.py", "python3"),
    "node": App("node", "node $APPS/workers.js", "node"),
    "java": App("javac", "java $APPS/Compress.java", "java"),
    "go": App("go", "./cgo", "cgo", build="CGO_ENABLED=1 go build -o cgo $APPS/cgo.go"),
    "rust": App("rustc", "./channels", "channels", build="rustc -O $APPS/channels.rs"),
}


def write_documents(folder):
    rows = (f"<tr><td><b>{n}</b><td>{n**3}<td>{'word ' * (n % 9)}" for n in range(1500))
    (folder / "report.html").write_text(f"<html><h1>Report</h1><table>{''.join(rows)}</table>")
    (folder / "note.html").write_text("<p>A <b>short</b> note.")
    shapes = (
        f'<circle cx="{n * 37 % 600}" cy="{n * 91 % 400}" r="{n % 40}" fill="#{n * 997:06x}"'
        f' opacity=".6" filter="{"none" if n % 20 else "url(#blur)"}"/>'
        for n in range(1500)
    )
    (folder / "drawing.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="400">'
        f'<filter id="blur"><feGaussianBlur stdDeviation="3"/></filter>{"".join(shapes)}</svg>'
    )


def run_app(app, built, options="", library=LIBRARY):
    folder = built.with_name("work")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(built, folder)
    env = {"APPS": APPS, "HOME": folder, "LANG": "C.UTF-8", "NO_AT_BRIDGE": 1}
    env["DBUS_SESSION_BUS_ADDRESS"] = "disabled:"
    argv = ["sh", "-ec", app.command]
    with Process(argv, options, library=library, env=env, cwd=folder) as process:
        return process.wait(300).check()


@pytest.mark.parametrize(
    "app",
    [pytest.param(app, id=name) for name, app in QUICK.items()]
    + [pytest.param(app, id=name, marks=pytest.mark.apps) for name, app in OTHERS.items()],
)
def test_same_result_as_under_glibc(app, tmp_path):
    if not shutil.which(app.needs):
        pytest.skip(f"{app.needs} is not installed")
    built = tmp_path / "built"
    built.mkdir()
    write_documents(built)
    subprocess.run(app.build, shell=True, cwd=built, env={**os.environ, "APPS": APPS}, check=True)
    expected = run_app(app, built, library=None).stdout
    assert expected.strip()

    for options in ["", FREQUENT_AUDITS]:
        result = run_app(app, built, options)
        assert result.stdout == expected, options
        assert "markus: " not in result.stderr
        own = [stats for stats in result.all_stats if stats["program"].startswith(app.process)]
        assert sum(stats["audits"] for stats in own) > 0, options
        assert sum(stats["bytes_released"] for stats in own) > 0, options


def cpython_failures(suite, options="", library=LIBRARY):
    argv = [PYTHON, "-m", "test", "--verbose", suite]
    with Process(argv, options, library=library, env={"PYTHONMALLOC": "malloc"}) as process:
        result = process.wait(900)
    ran = re.search(r"^Ran (\d+) tests", result.stdout, re.MULTILINE)
    assert ran, str(result)
    return result, ran[1], set(re.findall(r"^(?:FAIL|ERROR): (.*)", result.stdout, re.MULTILINE))


@pytest.mark.apps
@pytest.mark.parametrize("module", ["threading", "signal", "subprocess", "os", "mmap", "ctypes"])
def test_cpython_regression_tests(module):
    """Some of them depend on the machine, so only those that pass under glibc must pass."""
    _, expected_count, excused = cpython_failures(f"test_{module}", library=None)
    for options in ["", FREQUENT_AUDITS]:
        result, count, failures = cpython_failures(f"test_{module}", options)
        assert failures <= excused, f"{options}\n{result}"
        assert count == expected_count
        assert result.total("audits") > 0
