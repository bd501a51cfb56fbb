"""Drives Firefox through Marionette: not as root, sandbox on, and cut off from the network."""

import contextlib
import functools
import http.server
import json
import os
import socket
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from . import isolate
from .service import Launch, Service, ServiceTimeout, find_program, served_by_markus

PAGE_FOLDER = Path(__file__).resolve().parents[2] / "pages"
MARIONETTE = ("127.0.0.1", 2828)
WEB = ("127.0.0.1", 8000)
PREFERENCES = {
    "privacy.reduceTimerPrecision": False,
    # With loopback alone, Firefox would otherwise go offline.
    "network.manage-offline-status": False,
}

# What each script in pages/ must answer, worked out here without a browser.
PAGES = {
    "dom": 4 * sum(len(f"{row}:{cell}") for row in range(1, 300, 2) for cell in range(6)),
    "script": sum(i + len(f"item-{i}") for i in range(40000)),
    "workers": 2 * sum(i * 4096 for i in range(200)),
    "wasm": sum(seed * 65536 for seed in range(40)),
    "canvas": sum(256 * 256 * shade for shade in range(0, 250, 5)),
}


@dataclass(frozen=True)
class BrowserProcess:
    pid: int
    kind: str  # "parent", or Firefox's own word: "tab", "rdd", "socket", "forkserver" and so on
    sandboxed: bool  # it has a seccomp filter that we do not
    served_by_markus: bool


def _seccomp_filters(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    return int(status.partition("Seccomp_filters:")[2].split()[0])


class _PageHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


class Firefox(Service):
    """`pages` is served as http://127.0.0.1:8000/ inside the browser's network namespace."""

    def __init__(
        self,
        launch: Launch | None = None,
        *,
        program: str = "firefox-esr",
        headless: bool = True,
        pages: Path = PAGE_FOLDER,
        preferences: Mapping[str, bool | int | str] | None = None,
        timeout_s: float = 120,
    ) -> None:
        super().__init__(launch, timeout_s=timeout_s)
        self.program = program
        self.headless = headless
        self.pages = pages
        self.preferences = {**PREFERENCES, **(preferences or {})}

    def start(self) -> None:
        profile = self.folder / "profile"
        profile.mkdir()
        os.chown(profile, self.folder.stat().st_uid, -1)
        (profile / "user.js").write_text(
            "".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in self.preferences.items())
        )
        argv = [find_program(self.program), "--marionette", "--remote-allow-system-access"]
        argv += ["--no-remote", "--profile", str(profile)]
        if self.headless:
            argv.append("--headless")
        else:
            self.launch = replace(self.launch, env={**self.launch.env, "DISPLAY": self._start_x()})

        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self.spawn(argv, isolate.wrapper(theirs), [theirs.fileno()])
            sockets = [self._cleanup.enter_context(s) for s in isolate.receive_sockets(ours)]
        if not sockets:
            raise self.error("could not be given a network namespace")
        self._serve_pages(sockets[0])
        self._connect(sockets[1])

    def _start_x(self) -> str:
        """Starts Xvfb, whose socket is a file and so works across namespaces."""
        argv = [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
        server = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._cleanup.enter_context(server)
        self._cleanup.callback(server.terminate)
        assert server.stdout
        return f":{int(server.stdout.readline())}"

    def _serve_pages(self, listener: socket.socket) -> None:
        handler = functools.partial(_PageHandler, directory=str(self.pages))
        server = http.server.ThreadingHTTPServer(WEB, handler, bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        listener.bind(WEB)
        listener.listen()
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        self._cleanup.callback(server.shutdown)

    # Mozilla's client opens a socket of its own, which would be outside the namespace.
    def _connect(self, connection: socket.socket) -> None:
        self.wait_until(lambda: connection.connect_ex(MARIONETTE) == 0)
        connection.settimeout(self.timeout_s)
        self._connection = connection
        self._replies = self._cleanup.enter_context(connection.makefile("rb"))
        self._receive()
        self.command("WebDriver:NewSession")
        self.command("WebDriver:SetTimeouts", script=int(self.timeout_s * 1000))

    def _receive(self) -> Any:
        """One message: its length in decimal, a colon, and JSON."""
        try:
            length = b""
            while (digit := self._replies.read(1)).isdigit():
                length += digit
            return json.loads(self._replies.read(int(length)))
        except TimeoutError:
            raise self.error(f"gave no answer in {self.timeout_s} s", ServiceTimeout) from None
        except (OSError, ValueError):
            raise self.error("closed the connection") from None

    def command(self, name: str, **parameters: object) -> Any:
        """Sends any Marionette command, and returns its result."""
        message = json.dumps([0, 1, name, parameters]).encode()
        try:
            self._connection.sendall(b"%d:%s" % (len(message), message))
        except OSError:
            raise self.error("closed the connection") from None
        _, _, failure, result = self._receive()
        if failure:
            raise self.error(f"failed {name}: {failure['error']}: {failure['message']}")
        return result

    def navigate(self, url: str) -> None:
        """Loads a URL, or a path under the folder of pages."""
        whole = url if ":" in url else f"http://{WEB[0]}:{WEB[1]}/{url}"
        self.command("WebDriver:Navigate", url=whole)

    def execute(self, body: str, *arguments: object, chrome: bool = False) -> Any:
        """Runs a function body in the page, or in the browser itself. Awaits a promise."""
        self.command("Marionette:SetContext", value="chrome" if chrome else "content")
        value = self.command("WebDriver:ExecuteScript", script=body, args=arguments)["value"]
        self.command("Marionette:SetContext", value="content")
        return value

    def run_page(self, name: str) -> float:
        """Loads one of PAGES and checks its answer. Returns the ms from navigation to answer."""
        self.navigate(f"index.html?{name}")
        outcome = self.execute("return window.outcome")
        if not outcome or outcome["answer"] != PAGES[name]:
            raise self.error(f"answered {outcome} on the page {name}, not {PAGES[name]}")
        return float(outcome["ms"])

    def browser_processes(self) -> list[BrowserProcess]:
        """The processes that run Firefox's executable, without its small helper programs."""
        executable = psutil.Process(self.pid).exe()
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                if process.exe() == executable:
                    words = " ".join(process.cmdline()).split()
                    kind = words[-1] if "-contentproc" in words else "parent"
                    sandboxed = _seccomp_filters(process.pid) > _seccomp_filters(os.getpid())
                    served = served_by_markus(process.pid)
                    found.append(BrowserProcess(process.pid, kind, sandboxed, served))
        return found

    def request_exit(self) -> None:
        self.command("Marionette:Quit", flags=["eForceQuit"])
