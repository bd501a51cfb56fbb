"""What a protected program costs the unprotected ones that share its machine."""

import contextlib
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .. import evidence, interrupts
from ..allocators import GLIBC, Allocator
from ..apps.service import SEARCH_PATH, kill_tree
from ..benchmark import Benchmark, Settings
from ..command import Command, preloading
from ..results import FAILED, Run
from .programs import speclike, workload_commands

NEIGHBOUR = "xalan"  # The paper chose SPEC's build of it, as its most audited program.
REPEAT = ("sh", "-c", 'while "$@"; do :; done', "sh")
LOOK_AGAIN_S = 0.01


@dataclass(kw_only=True)
class Beside(Benchmark):
    """Times `program` under glibc, while `neighbour` runs again and again under the allocator."""

    program: Command
    neighbour: Command

    def prepare(self, inputs: Path) -> None:
        self.program.timeout_s = self.timeout_s
        self.program.prepare(inputs)
        self.neighbour.prepare(inputs)

    def run(self, allocator: Allocator, inputs: Path) -> Run:
        with contextlib.ExitStack() as running:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="markus-run-")))
            with interrupts.deferred():
                loop = self._start_neighbour(allocator, inputs, folder)
                running.callback(kill_tree, loop)
            deadline = time.monotonic() + self.timeout_s
            while loop.poll() is None and time.monotonic() < deadline:
                if evidence.has_started(folder):
                    break
                time.sleep(LOOK_AGAIN_S)
            run = self.program.run(GLIBC, inputs)
            if loop.poll() is not None:
                last_words = (folder / "stderr").read_text(errors="replace").strip()[-500:]
                run.fail(FAILED, f"the neighbour, {self.neighbour.name}, failed: {last_words}")
            kill_tree(loop)
            evidence.check_served(run, allocator, folder)
            return run

    def _start_neighbour(
        self, allocator: Allocator, inputs: Path, folder: Path
    ) -> "subprocess.Popen[bytes]":
        with open(folder / "stderr", "wb") as stderr:
            return subprocess.Popen(
                [*REPEAT, *self.neighbour.words(preloading(allocator, folder))],
                cwd=inputs,
                env={"PATH": SEARCH_PATH},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )


def benchmarks(settings: Settings) -> list[Beside]:
    [neighbour] = [each for each in workload_commands() if each.name == NEIGHBOUR]
    allocators = [GLIBC, *settings.all_markus]
    return [
        Beside(name=each.name, program=each, neighbour=neighbour, allocators=allocators)
        for each in speclike(settings)[: 2 if settings.quick else None]
        if settings.all_markus
    ]
