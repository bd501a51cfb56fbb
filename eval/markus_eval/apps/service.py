"""A long-running program in a scratch folder of its own, never run as root."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import psutil

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/usr/games"])
BEACON_LOW_DIGITS = "6d6b0000"  # src/format/beacon.h

AnyService = TypeVar("AnyService", bound="Service")


class ServiceError(Exception):
    """A program did not start, died, or gave a wrong answer."""


class ServiceCrash(ServiceError):
    """A program was ended by a signal."""


class ServiceTimeout(ServiceError):
    """A program did not answer in time."""


@dataclass(frozen=True)
class Launch:
    """How to start a program. "{folder}" in `env` or `prefix` stands for its scratch folder."""

    preload: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    prefix: Sequence[str] = ()  # such as ("markus", "run")


def find_program(name: str) -> str:
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise ServiceError(f"{name} is not installed")
    return path


def drop_root() -> list[str]:
    """Words that run the rest of a command as "nobody", if we are root."""
    if os.geteuid():
        return []
    user = pwd.getpwnam("nobody")
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


def served_by_markus(pid: int) -> bool:
    """Whether the process shows the page by which markus says that it serves malloc."""
    mappings = Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()
    return any(line.partition("-")[0].endswith(BEACON_LOW_DIGITS) for line in mappings)


def kill_tree(child: "subprocess.Popen[bytes]") -> None:
    """Ends a session leader that we started, with its group and its descendants."""
    descendants = []
    if child.returncode is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            descendants = psutil.Process(child.pid).children(recursive=True)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    for process in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    child.wait()


class Service:
    """Entering a `with` block starts the program; leaving ends it and deletes its folder."""

    stop_signal = signal.SIGTERM
    child: "subprocess.Popen[bytes]"
    folder: Path

    def __init__(self, launch: Launch | None = None, *, timeout_s: float = 120) -> None:
        self.launch = launch or Launch()
        self.timeout_s = timeout_s
        self._cleanup = contextlib.ExitStack()

    def __enter__(self: AnyService) -> AnyService:
        try:
            scratch = tempfile.TemporaryDirectory(prefix="markus-", ignore_cleanup_errors=True)
            self.folder = Path(self._cleanup.enter_context(scratch))
            if os.geteuid() == 0:
                shutil.chown(self.folder, "nobody")
            self.start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        raise NotImplementedError

    def spawn(
        self, argv: Sequence[str], wrapper: Sequence[str] = (), pass_fds: Sequence[int] = ()
    ) -> None:
        """Runs `argv` as the launch says. The `wrapper` comes first, and keeps our own rights."""
        settings = {"HOME": "{folder}", "TMPDIR": "{folder}", **self.launch.env}
        if self.launch.preload:
            settings["LD_PRELOAD"] = ":".join(map(self._readable, self.launch.preload))
        words = [*(f"{key}={value}" for key, value in settings.items()), *self.launch.prefix]
        words = [word.replace("{folder}", str(self.folder)) for word in words]
        with open(self.folder / "log", "ab") as log:
            self.child = subprocess.Popen(
                [*wrapper, *drop_root(), "env", *words, *argv],
                env={"PATH": SEARCH_PATH, "LANG": "C.UTF-8"},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        self._cleanup.callback(kill_tree, self.child)

    def _readable(self, library: Path) -> str:
        """The library, or a copy if it lies where "nobody" cannot read it."""
        real = library.resolve()
        if os.geteuid() or all(path.stat().st_mode & 0o004 for path in [real, *real.parents]):
            return str(library)
        copy = Path(shutil.copy(library, self.folder))
        copy.chmod(0o755)
        return str(copy)

    @property
    def pid(self) -> int:
        return self.child.pid

    def log(self) -> str:
        """Standard output and error of every process, so far."""
        return (self.folder / "log").read_text(errors="replace")

    def error(self, what: str, kind: type[ServiceError] = ServiceError) -> ServiceError:
        status = self.child.poll()
        state = "" if status is None else f" (it ended with status {status})"
        kind = ServiceCrash if status and status < 0 else kind
        return kind(f"{type(self).__name__} {what}{state}\n{self.log()[-2000:]}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.timeout_s
        while not ready():
            if self.child.poll() is not None:
                raise self.error("did not start")
            if time.monotonic() > deadline:
                raise self.error(f"was not ready after {self.timeout_s} s", ServiceTimeout)
            time.sleep(0.02)

    def processes(self) -> list[psutil.Process]:
        """The program and its descendants that are running now."""
        root = psutil.Process(self.pid)
        running = []
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    running.append(process)
        return running

    def pss_mib(self) -> float:
        """Memory over all processes, with each shared page counted once."""
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 2**20

    def request_exit(self) -> None:
        self.child.send_signal(self.stop_signal)

    def stop(self) -> int:
        """Has the program exit in good order, and returns its status. The folder stays."""
        self.request_exit()
        try:
            return self.child.wait(self.timeout_s)
        except subprocess.TimeoutExpired:
            raise self.error(f"did not exit in {self.timeout_s} s", ServiceTimeout) from None
