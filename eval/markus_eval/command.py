"""A benchmark that is one command, run to its end."""

import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import evidence, interrupts
from .allocators import Allocator
from .apps.service import SEARCH_PATH, kill_tree
from .benchmark import Benchmark, Unavailable
from .paths import compiled
from .results import CRASHED, FAILED, OK, TIMED_OUT, Run
from .sampling import recording

METRIC_LINE = re.compile(rb"metric (\w+) (\d+(?:\.\d+)?(?:e[-+]\d+)?)\n")


def preloading(allocator: Allocator, folder: Path, log_audits: bool = False) -> dict[str, str]:
    """The environment in which a program uses the allocator, and leaves evidence in `folder`."""
    libraries = filter(None, [evidence.witness_library(), allocator.library])
    settings = evidence.settings(allocator, folder, log_audits)
    return {**settings, "LD_PRELOAD": ":".join(map(str, libraries))}


@dataclass(kw_only=True)
class Command(Benchmark):
    argv: Sequence[str] = ()
    source: str = ""  # a file in programs/, to be compiled and put before `argv`
    wrapper: Sequence[str] = ()  # comes before the words that set the preload, so is not preloaded
    env: Mapping[str, str] = field(default_factory=dict)
    directory: Path | None = None  # by default, the folder of inputs
    stdin: str = os.devnull
    generate: Callable[[Path], None] | None = None  # writes the inputs
    ignored_lines: str = ""  # a pattern for lines of output that may vary
    exit_status: int = 0
    sample_interval_s: float | None = 0.05  # None leaves every core to the program
    log_audits: bool = False

    def prepare(self, inputs: Path) -> None:
        if not self.source and not shutil.which(self.argv[0], path=SEARCH_PATH):
            raise Unavailable(f"{self.argv[0]} is not installed")
        if self.generate:
            self.generate(inputs)

    def run(self, allocator: Allocator, inputs: Path) -> Run:
        with tempfile.TemporaryDirectory(prefix="markus-run-") as scratch:
            folder = Path(scratch)
            run = self.execute(preloading(allocator, folder, self.log_audits), inputs, folder)
            if run.status == OK:
                evidence.check_served(run, allocator, folder)
                evidence.read_statistics(run, allocator, folder)
            return run

    def words(self, settings: Mapping[str, str]) -> list[str]:
        """The command line that runs the program with `settings` in its environment."""
        variables = [f"{key}={value}" for key, value in {**self.env, **settings}.items()]
        program = [str(compiled(self.source))] if self.source else []
        return [*self.wrapper, "env", *variables, *program, *self.argv]

    def execute(self, settings: Mapping[str, str], inputs: Path, folder: Path) -> Run:
        """Runs the command with `settings` in its environment, and its output in `folder`."""
        run = Run()
        self._time(run, self.words(settings), self.directory or inputs, folder)
        if run.status != OK:
            last_words = (folder / "stderr").read_text(errors="replace").strip()[-500:]
            run.detail += f"; standard error ends: {last_words}" if last_words else ""
        self._read_output(run, folder / "stdout")
        return run

    def _time(self, run: Run, argv: list[str], directory: Path, folder: Path) -> None:
        timed = compiled("harness/timed")
        reading, writing = os.pipe()
        # Unbuffered, so that select sees the second line.
        with open(reading, "rb", buffering=0) as report, contextlib.ExitStack() as running:
            with interrupts.deferred():
                child = self._start([str(timed), str(writing), *argv], writing, directory, folder)
                running.callback(kill_tree, child)
                pid = int(report.readline())
                running.enter_context(recording(run, pid, self.sample_interval_s))
            if interrupts.becomes_readable(report, self.timeout_s):
                _read_usage(run, report.readline(), self.exit_status)
            else:
                run.fail(TIMED_OUT, f"still running after {self.timeout_s:g} s")
                kill_tree(child)

    def _start(
        self, argv: list[str], report: int, directory: Path, folder: Path
    ) -> "subprocess.Popen[bytes]":
        """Hands the descriptor `report` over to the child."""
        environment = {**os.environ, "PATH": SEARCH_PATH}
        environment.pop("LD_PRELOAD", None)
        with (
            open(report, "wb"),
            open(directory / self.stdin, "rb") as stdin,
            open(folder / "stdout", "wb") as stdout,
            open(folder / "stderr", "wb") as stderr,
        ):
            return subprocess.Popen(
                argv,
                cwd=directory,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[report],
                start_new_session=True,
            )

    def _read_output(self, run: Run, path: Path) -> None:
        digest = hashlib.sha256()
        with open(path, "rb") as output:
            for line in output:
                if metric := METRIC_LINE.fullmatch(line):
                    run.metrics.setdefault(metric[1].decode(), float(metric[2]))
                elif not self.ignored_lines or not re.search(self.ignored_lines.encode(), line):
                    digest.update(line)
        run.output_sha256 = digest.hexdigest()


def _read_usage(run: Run, line: bytes, expected_status: int) -> None:
    if not line:
        run.fail(CRASHED, "its whole process group was killed")
        return
    status, wall_s, cpu_s, peak_kib = map(float, line.split())
    run.metrics.update(wall_s=wall_s, cpu_s=cpu_s, peak_mib=peak_kib / 1024)
    code = os.waitstatus_to_exitcode(int(status))
    if code < 0:
        run.fail(CRASHED, f"signal {-code} ({signal.strsignal(-code)})")
    elif code != expected_status:
        run.fail(FAILED, f"exit status {code}" + f", not {expected_status}" * bool(expected_status))
