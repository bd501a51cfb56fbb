"""Our own programs, each of which leans on one part of an allocator."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..allocators import GLIBC, MACHINE, Allocator
from ..benchmark import Settings, Unavailable
from ..command import Command
from ..results import OK, Run

STEPS = {
    "churn": 15_000_000,
    "mixed": 3_000_000,
    "handoff": 4_000_000,
    "inherit": 150,
    "replace": 5_000_000,
    "large": 800,
    "regrow": 16,
}
# The steps of each thread, in programs whose threads share nothing.
TEAM_STEPS = {"churn": STEPS["churn"], "scratch": 1_000_000}
BUSY_THREADS = 64
BUSY_DIVISOR = 32
# The smaller size of each job: MiB of heap, or blocks. The larger is ten times that.
JOB_SIZES = {"teardown": 200, "children": 200, "stale": 10_000, "sparse": 2_000, "trim": 40}
QUICK_DIVISOR = 4
SCAN_OPTIONS = "young=0,skip_clean=0"


def _scaled(count: int, settings: Settings) -> str:
    return str(count // QUICK_DIVISOR if settings.quick else count)


def stress(settings: Settings) -> list[Command]:
    return [
        Command(name=name, source=f"stress/{name}", argv=[_scaled(steps, settings)])
        for name, steps in STEPS.items()
    ]


def scaling(settings: Settings) -> list[Command]:
    one_marker = [
        each.variant(f"{each.name}, 1 marker", "markers=1") for each in settings.all_markus
    ]
    return [
        Command(
            name=name,
            source=f"stress/{name}",
            argv=[_scaled(steps, settings), "2", "1"],
            allocators=[*settings.allocators, *one_marker[:1]],
            sample_interval_s=None,
        )
        for name, steps in TEAM_STEPS.items()
    ]


def threads(settings: Settings) -> list[Command]:
    return [
        Command(
            name=f"{name}-{BUSY_THREADS}",
            source=f"stress/{name}",
            argv=[_scaled(steps // BUSY_DIVISOR, settings), str(BUSY_THREADS)],
            allocators=[GLIBC, *settings.all_markus],
            sample_interval_s=None,
        )
        for name, steps in TEAM_STEPS.items()
    ]


@dataclass(kw_only=True)
class Startup(Command):
    """Leaving evidence would cost as much as starting does, so that gets a run of its own."""

    def run(self, allocator: Allocator, inputs: Path) -> Run:
        once = Command(name=self.name, source=self.source, argv=["1", *self.argv[1:]])
        proof = once.run(allocator, inputs)
        if proof.status != OK:
            return proof
        settings = {"LD_PRELOAD": str(allocator.library or ""), "MARKUS_OPTIONS": allocator.options}
        with tempfile.TemporaryDirectory(prefix="markus-run-") as folder:
            return self.execute(settings, inputs, Path(folder))


def startup(settings: Settings) -> list[Command]:
    commands = {
        "true": [_scaled(200, settings), "/bin/true"],
        "pipeline": [_scaled(60, settings), "/bin/sh", "-c", "echo a | tr a b | sort | wc -c"],
    }
    return [
        Startup(name=name, source="stress/startup", argv=argv, sample_interval_s=None)
        for name, argv in commands.items()
    ]


@dataclass(kw_only=True)
class Pause(Command):
    def prepare(self, inputs: Path) -> None:
        needed_mib = 2 * int(self.argv[0])
        if psutil.virtual_memory().available < needed_mib * 2**20:
            raise Unavailable(f"it needs {needed_mib} MiB of free memory")


def pauses(settings: Settings) -> list[Command]:
    ours = [GLIBC, *settings.all_markus]
    full = [each.variant(f"{each.name}, young=0", "young=0") for each in settings.all_markus[:1]]
    heaps = {400: ours, 1024: [*settings.allocators, *full], 4096: ours}
    commands: list[Command] = [
        Pause(
            name=f"pause-{mib}",
            source="stress/pause",
            argv=[str(mib), _scaled(30_000_000, settings)],
            allocators=allocators,
        )
        for mib, allocators in ({256: [*ours, *full]} if settings.quick else heaps).items()
    ]
    sleepers = [_scaled(10_000_000, settings), "200"]
    commands.append(
        Command(name="200-threads", source="stress/sleepers", argv=sleepers, allocators=ours)
    )
    for command in commands:
        command.log_audits, command.sample_interval_s = True, None
    return commands


def stops(settings: Settings) -> list[Command]:
    steps = _scaled(10_000_000, settings)
    commands = [
        Command(name="200-waiting", source="stress/waiters", argv=[steps, "200"]),
        Command(name="1000-waiting", source="stress/waiters", argv=[steps, "1000", "10"]),
        Command(name="gtk-loaded", source="stress/libraries", argv=[steps, "libgtk-3.so.0"]),
        Pause(
            name="forking",
            source="stress/pause",
            argv=["256" if settings.quick else "1024", steps, "100"],
        ),
    ]
    for command in commands:
        command.allocators = [GLIBC, *settings.all_markus]
        command.log_audits, command.sample_interval_s = True, None
    return commands


@dataclass(kw_only=True)
class LargeJob(Command):
    def prepare(self, inputs: Path) -> None:
        if psutil.virtual_memory().available < 5 * 2**30:
            raise Unavailable("it needs 5 GiB of free memory")


def growth(settings: Settings) -> list[Command]:
    """If a cost outgrows its job, the ratio at the larger size is the worse."""
    return [
        (LargeJob if factor > 1 else Command)(
            name=f"{name}-{size * factor}", source=f"growth/{name}", argv=[str(size * factor)]
        )
        for name, size in JOB_SIZES.items()
        for factor in ((1,) if settings.quick else (1, 10))
    ]


def _kernels() -> list[str]:
    if MACHINE == "aarch64":
        return ["scalar", "neon"]
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"avx2": "avx2", "avx512": "avx512_vbmi2"}
    return ["scalar", *(kernel for kernel, flag in needs.items() if flag in flags)]


def _scan(name: str, shape: str, variants: dict[str, str], settings: Settings) -> Command:
    markus = settings.markus.variant("", SCAN_OPTIONS)
    return Command(
        name=name,
        source="stress/scan",
        argv=[shape, "128"],
        allocators=[GLIBC, *(markus.variant(*variant) for variant in variants.items())],
        sample_interval_s=None,
    )


def scan(settings: Settings) -> list[Command]:
    variants = {kernel: f"audit=inline,kernel={kernel}" for kernel in _kernels()}
    shapes = {"dense-random": "random", "dense-near": "near", "pointer-free": "data"}
    return [_scan(name, shape, variants, settings) for name, shape in shapes.items()]


def markers(settings: Settings) -> list[Command]:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
    variants = {f"markers={count}": f"audit=parallel,markers={count}" for count in counts}
    return [_scan("dense-random", "random", variants, settings)]
