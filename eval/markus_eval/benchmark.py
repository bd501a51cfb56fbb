"""A benchmark, and the method by which any is measured."""

import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from .allocators import GLIBC, MARKUS, Allocator
from .results import LOAD, OK, TIMED_OUT, VARYING_OUTPUT, WRONG_OUTPUT, Measurement, Run

LOAD_SAMPLE_S = 0.1


class Unavailable(Exception):
    """This machine lacks something that a benchmark needs."""


@dataclass(frozen=True)
class Settings:
    """What the command line asked for."""

    allocators: Sequence[Allocator] = (GLIBC,)  # the baseline first
    rounds: int = 3
    quick: bool = False
    timeout_s: float | None = None
    spec: Path | None = None
    spec_config: str = "default"
    olden: Path | None = None
    programs: Sequence[Path] = ()
    builds: Sequence[str] = ()

    @property
    def all_markus(self) -> list[Allocator]:
        return [each for each in self.allocators if each.is_markus]

    @property
    def markus(self) -> Allocator:
        """The one that studies vary."""
        return next(iter(self.all_markus), MARKUS)


@dataclass(kw_only=True)
class Benchmark:
    name: str
    allocators: Sequence[Allocator] = field(default_factory=list)  # if not those of the settings
    rounds: int | None = None  # likewise
    timeout_s: float = 120
    compare_output: bool = True

    def prepare(self, inputs: Path) -> None:
        """Called once, with a folder that lasts for all rounds. May raise Unavailable."""

    def run(self, allocator: Allocator, inputs: Path) -> Run:
        raise NotImplementedError

    def advice(self, run: Run) -> str:
        """What the user might change, if the baseline itself fails as `run` did."""
        return ""


def _load_percent() -> float:
    """How much of our cores is in use while we do nothing."""
    cores = psutil.cpu_percent(LOAD_SAMPLE_S, percpu=True)
    ours = os.sched_getaffinity(0)
    return statistics.fmean([each for core, each in enumerate(cores) if core in ours] or cores)


def measure(
    suite: str, benchmark: Benchmark, settings: Settings, progress: Callable[[str], None]
) -> Measurement:
    """Runs interleaved rounds, so that a machine that drifts slows every allocator alike."""
    allocators = list(benchmark.allocators or settings.allocators)
    rounds = benchmark.rounds or settings.rounds
    benchmark.timeout_s = settings.timeout_s or benchmark.timeout_s
    result = Measurement(suite, benchmark.name, settings.quick)
    with tempfile.TemporaryDirectory(prefix="markus-eval-") as inputs:
        try:
            for allocator in allocators:
                if allocator.library and not allocator.library.exists():
                    raise Unavailable(f"{allocator.library.name} is not built")
            benchmark.prepare(Path(inputs))
        except Unavailable as reason:
            result.skipped = str(reason)
            return result

        result.allocators = {each.name: each.describe() for each in allocators}
        result.runs = {each.name: [] for each in allocators}
        for number in range(rounds):
            load = _load_percent()
            # Rotating keeps any allocator from always following the same other one.
            first = number % len(allocators)
            for allocator in allocators[first:] + allocators[:first]:
                runs = result.runs[allocator.name]
                has_enough = allocator.for_context and 3 * number >= rounds
                if not has_enough and not (runs and runs[-1].status == TIMED_OUT):
                    progress(f"round {number + 1} of {rounds}: {allocator.name}")
                    runs.append(benchmark.run(allocator, Path(inputs)))
                    runs[-1].metrics[LOAD] = load
        if benchmark.compare_output:
            _compare_outputs(result, lambda: benchmark.run(allocators[0], Path(inputs)))
    for run in result.runs[result.baseline]:
        if advice := benchmark.advice(run):
            run.detail += f"\n  hint: {advice}"
    return result


def _compare_outputs(result: Measurement, repeat_baseline: Callable[[], Run]) -> None:
    good = [run for runs in result.runs.values() for run in runs if run.status == OK]
    references = [run for run in result.runs[result.baseline] if run.status == OK]
    if not references or len({run.output_sha256 for run in good}) == 1:
        return
    # Before an allocator takes the blame, see whether the baseline agrees with itself.
    if len(references) == 1 and (again := repeat_baseline()).status == OK:
        references.append(again)
    varies = len({run.output_sha256 for run in references}) > 1
    for run in good:
        if varies:
            run.fail(VARYING_OUTPUT, f"two runs under {result.baseline} print different things")
        elif run.output_sha256 != references[0].output_sha256:
            run.fail(WRONG_OUTPUT, f"the output differs from that under {result.baseline}")
