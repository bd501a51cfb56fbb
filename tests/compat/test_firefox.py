"""Each Firefox and Thunderbird, sandbox on: all processes allocate from markus, and audits run."""

import base64
import json
import re
import socket

import pytest

from harness import browsers
from harness.command import markus
from harness.support import (
    BUILD,
    COMMAND,
    EMULATOR,
    FREQUENT_AUDITS,
    LIBRARY,
    TESTS,
    TIMEOUT_S,
    compile_program,
)
from markus_eval.apps import isolate
from markus_eval.apps.firefox import PAGES, Firefox
from markus_eval.apps.service import Launch

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="Firefox is native")

SUMMARY = re.compile(r"^markus: .* \(pid (\d+)\): .* bytes_released=(\d+)", re.MULTILINE)
OWN_HEAP_BYTES = """
    return Cc["@mozilla.org/memory-reporter-manager;1"]
        .getService(Ci.nsIMemoryReporterManager).heapAllocated
"""
CHURN_THE_WINDOW = """
    for (let round = 0; round < 40; round++) {
        const box = document.createElementNS("http://www.w3.org/1999/xhtml", "div");
        for (let i = 0; i < 2000; i++)
            box.appendChild(document.createElementNS(box.namespaceURI, "p")).append(`line ${i}`);
        document.documentElement.appendChild(box).getBoundingClientRect();
        box.remove();
        Cu.forceCC();
    }
"""


def environment(options=""):
    # A sandboxed process cannot create a file, but it can write to standard error.
    return {"MARKUS_OPTIONS": f"stats=1,{options}", "MOZ_SANDBOX_CRASH_ON_ERROR": "1"}


def browse(firefox):
    for _ in range(3):
        for page in PAGES:
            firefox.run_page(page)
    assert firefox.execute((TESTS / "compat/apps" / "media.js").read_text()) == [8000, 30]


def released_until_exit(firefox):
    """Checks that all is well, ends the program, and returns what each process released."""
    found = json.loads(markus("check", "--json", firefox.pid).stdout)["processes"]
    assert [each for each in found if each["state"] != "protected" or each["own_pools"]] == []
    assert firefox.execute(OWN_HEAP_BYTES, chrome=True) < 256 << 10
    assert firefox.stop() == 0

    log = firefox.log()
    complaints = re.findall("^markus: .*|Sandbox: .*violation.*|.*exited on signal.*", log, re.M)
    assert [line for line in complaints if not SUMMARY.match(line)] == [], log
    return {int(pid): int(count) for pid, count in SUMMARY.findall(log)}


def assert_protected(firefox):
    processes = firefox.browser_processes()
    assert {process.kind for process in processes} >= {"parent", "tab", "rdd", "utility"}
    assert all(process.sandboxed for process in processes if process.kind in ("rdd", "utility"))
    released = released_until_exit(firefox)
    for kind in ("parent", "tab"):
        of_kind = [p for p in processes if p.kind == kind and p.sandboxed == (kind == "tab")]
        assert max(released.get(p.pid, 0) for p in of_kind) > 10 << 20, f"{kind}\n{firefox.log()}"


def start(name, options):
    launch = Launch(preload=[LIBRARY], env=environment(options))
    return Firefox(launch, program=browsers.find(name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("esr", ""),
        ("mozilla", "hardened=1"),
        pytest.param("esr", "hardened=1", marks=pytest.mark.apps),
        pytest.param("mozilla", "", marks=pytest.mark.apps),
        pytest.param("esr", FREQUENT_AUDITS, marks=pytest.mark.apps),
    ],
)
def test_preloaded(name, options):
    with start(name, options) as firefox:
        browse(firefox)
        assert_protected(firefox)


@pytest.mark.apps
@pytest.mark.parametrize("options", ["", "hardened=1"])
def test_thunderbird(options):
    with start("thunderbird", options) as thunderbird:
        thunderbird.execute(CHURN_THE_WINDOW, chrome=True)
        assert released_until_exit(thunderbird)[thunderbird.pid] > 10 << 20


class Version(Firefox):
    """Only asks for the version, as confined as a browser."""

    def start(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.spawn([self.program, "--version"], isolate.wrapper(theirs), [theirs.fileno()])
            for each in isolate.receive_sockets(ours):
                each.close()


@pytest.mark.parametrize("options", ["", "hardened=1"])
@pytest.mark.parametrize(
    "name", ["esr", "mozilla", pytest.param("thunderbird", marks=pytest.mark.apps)]
)
def test_every_entry_point_is_ours(name, options):
    probe = compile_program("compat/programs/firefox_probe.c", "-shared", "-fPIC")
    launch = Launch(preload=[LIBRARY, probe], env={"MARKUS_OPTIONS": options})
    with Version(launch, program=browsers.find(name)) as version:
        assert version.child.wait(TIMEOUT_S) == 0, version.log()
        assert "every entry point leads to markus" in version.log()
        assert "markus: " not in version.log()


@pytest.mark.apps
def test_in_a_window_under_the_command():
    """Leaves build/firefox.png to look at."""
    launch = Launch(prefix=[str(COMMAND), "run"], env=environment())
    with Firefox(launch, program=browsers.find("esr"), headless=False) as firefox:
        browse(firefox)
        firefox.execute("document.body.innerHTML = '<h1>Every page gave its answer</h1>'")
        firefox.command("Marionette:SetContext", value="chrome")
        picture = firefox.command("WebDriver:TakeScreenshot", full=False)["value"]
        (BUILD / "firefox.png").write_bytes(base64.b64decode(picture))
        assert_protected(firefox)
