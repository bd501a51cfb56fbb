"""What was measured, and the versioned JSON file that holds it."""

import json
import os
import platform
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from .paths import InputError

FORMAT = 1

OK = "ok"
CRASHED = "crashed"
FAILED = "failed"
TIMED_OUT = "timed out"
WRONG_OUTPUT = "wrong output"
VARYING_OUTPUT = "varying output"
NOT_SERVED = "not served"

LOAD = "load_percent"  # the metric for what other programs took of our cores, before the round
BUSY_PERCENT = 25


@dataclass
class Run:
    """One program, once, under one allocator."""

    status: str = OK
    detail: str = ""
    output_sha256: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)

    def fail(self, status: str, detail: str) -> None:
        """Keeps the first failure, since the others tend to follow from it."""
        if self.status == OK:
            self.status, self.detail = status, detail


@dataclass
class Measurement:
    """One benchmark. `runs` has each allocator's rounds in order, and the baseline comes first."""

    suite: str
    name: str
    quick: bool = False
    skipped: str = ""
    allocators: dict[str, str] = field(default_factory=dict)
    runs: dict[str, list[Run]] = field(default_factory=dict)

    @property
    def baseline(self) -> str:
        return next(iter(self.runs))

    @property
    def rounds(self) -> int:
        return len(self.runs[self.baseline])

    def machine_was_busy(self) -> bool:
        loads = [run.metrics.get(LOAD, 0) for run in self.runs[self.baseline]]
        return statistics.fmean(loads) > BUSY_PERCENT

    def no_audit_ran(self) -> bool:
        """Whether markus ran, and never audited."""
        runs = (run for runs in self.runs.values() for run in runs)
        return {run.metrics["audits"] for run in runs if "audits" in run.metrics} == {0}

    def failures(self) -> list[str]:
        """One line for each way of failing, however many runs failed so."""
        first: dict[str, Run] = {}
        rounds: dict[str, dict[str, list[int]]] = {}
        for allocator, runs in self.runs.items():
            for number, run in enumerate(runs, 1):
                if run.status != OK:
                    first.setdefault(run.status, run)
                    rounds.setdefault(run.status, {}).setdefault(allocator, []).append(number)
        return [
            f"{self.suite}/{self.name} under {_where(rounds[status])}: {status}: {run.detail}"
            for status, run in first.items()
        ]


def _where(rounds: dict[str, list[int]]) -> str:
    """Such as "glibc and markus, rounds 1, 2"."""
    alike: dict[str, list[str]] = {}
    for allocator, numbers in rounds.items():
        text = f"round{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
        alike.setdefault(text, []).append(allocator)
    return "; ".join(f"{' and '.join(names)}, {text}" for text, names in alike.items())


def _first_field(path: str, key: str) -> str:
    lines = Path(path).read_text().splitlines() if os.path.exists(path) else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def describe_machine() -> dict[str, str]:
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    setting = huge_pages.read_text() if huge_pages.exists() else "[absent]"
    return {
        "processor": _first_field("/proc/cpuinfo", "model name") or platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": platform.freedesktop_os_release().get("PRETTY_NAME", "Linux"),
        "kernel": f"{platform.release()} {platform.machine()}",
        "libc": " ".join(platform.libc_ver()),
        "transparent huge pages": setting.partition("[")[2].partition("]")[0],
    }


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=describe_machine)
    sessions: list[dict[str, str]] = field(default_factory=list)  # "started", "command", "commit"
    measurements: list[Measurement] = field(default_factory=list)
    compared: dict[str, str] = field(default_factory=dict)  # the allocators that were asked for

    @property
    def ours(self) -> list[str]:
        """The names under which markus was compared."""
        return [name for name, library in self.compared.items() if library.startswith("libmarkus")]

    def of_suite(self, *suites: str) -> list[Measurement]:
        """Those that have runs."""
        return [each for each in self.measurements if each.suite in suites and each.runs]

    def add(self, new: Measurement) -> None:
        """Replaces an earlier measurement of the same benchmark, unless `new` was skipped."""
        for i, old in enumerate(self.measurements):
            if (old.suite, old.name) == (new.suite, new.name):
                self.measurements[i] = new if new.runs else old
                return
        self.measurements.append(new)

    def merge(self, other: "Results") -> None:
        """Adds what is newer. Refuses results that would not be comparable."""
        for ours, theirs in [(self.machine, other.machine), (self.compared, other.compared)]:
            for key in ours:
                if theirs.get(key, ours[key]) != ours[key]:
                    raise InputError(f"{key} is {ours[key]!r} in one, {theirs[key]!r} in the other")
        self.compared.update(other.compared)
        self.sessions += [each for each in other.sessions if each not in self.sessions]
        for measurement in other.measurements:
            self.add(measurement)

    def save(self, path: Path) -> None:
        """An interruption leaves either the old file or the new one."""
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"format": FORMAT, **asdict(self)}) + "\n")
        partial.replace(path)


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise InputError(f"{path} has format {stored['format']!r}; this version reads {FORMAT}")
        measurements = [Measurement(**each) for each in stored["measurements"]]
        for measurement, each in zip(measurements, stored["measurements"], strict=True):
            measurement.runs = {
                name: [Run(**run) for run in runs] for name, runs in each["runs"].items()
            }
        machine, compared = dict(stored["machine"]), dict(stored["compared"])
        return Results(machine, list(stored["sessions"]), measurements, compared)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a file of results: {error!r}") from None
