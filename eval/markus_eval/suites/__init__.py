"""Every suite, with the metrics that its tables show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..apps.firefox import PAGES
from ..benchmark import Benchmark, Settings
from ..results import Run
from . import compiled, neighbours, olden, programs, services, spec, stress, studies, user


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    unit: str
    shown_as: Literal["ratio", "difference", "value"] = "ratio"  # against the baseline
    in_terminal: bool = True
    per: str = ""  # the key of a metric by which it is divided

    def of(self, run: Run) -> float | None:
        divisor = run.metrics.get(self.per) if self.per else 1
        return run.metrics[self.key] / divisor if self.key in run.metrics and divisor else None


WALL = Metric("wall_s", "wall time", "s")
CPU = Metric("cpu_s", "CPU time", "s", in_terminal=False)
CPU_USE = Metric("cpu_s", "CPU use", "cores", per="wall_s")
PEAK = Metric("peak_mib", "peak memory", "MiB")
MEAN = Metric("mean_mib", "mean memory", "MiB", in_terminal=False)
PSS = Metric("pss_mib", "peak proportional memory", "MiB")
CONTEXTS = Metric("contexts", "allocation contexts", "", "value", in_terminal=False)
AUDITS = Metric("audits", "audits", "", "value", in_terminal=False)
PAUSE_MAX = Metric("pause_max_ms", "longest pause", "ms", "value", in_terminal=False)
PAUSE_P50 = Metric("pause_p50_ms", "median pause", "ms", "value", in_terminal=False)
PAUSE_P99 = Metric("pause_p99_ms", "99th percentile pause", "ms", "value")
STALL = Metric("longest_stall_ms", "longest stall", "ms", "value")
STEP = Metric("ns_per_step", "time per step", "ns", "value")
SIGNALS = Metric("wakeups_per_audit", "waiting threads woken, per audit", "", "value")
CROWD = Metric("crowd_cost", "CPU time beside 1,000 threads over that beside 10", "", "value")
BARE_STOP = Metric("bare_stop_ms", "median pause without its scan", "ms", "value")
SPEEDUP = Metric("speedup", "speed-up on two threads", "", "value")
START_TIME = Metric("start_ms", "time to start and exit", "ms", "difference")
START_MEMORY = Metric("start_kib", "peak memory of the largest process", "KiB", "difference")
SCAN = Metric("scan_gb_s", "scan speed", "GB/s", "value")
READ = Metric("read_gb_s", "read bandwidth of one core", "GB/s", "value")
SCAN_SHARE = Metric("scan_percent", "scan speed as a share of read bandwidth", "%", "value")
THROUGHPUT = Metric("requests_per_s", "throughput", "requests/s")
TAIL = Metric("p99_ms", "99th percentile latency", "ms")
PAGE_TIME = Metric("page_ms", "page time", "ms")
EACH_PAGE = [Metric(f"{page}_ms", f"{page} page", "ms", in_terminal=False) for page in PAGES]
RELEASED = Metric("released_percent", "share of the audited quarantine released", "%", "value")
UNREFERENCED = Metric("unreferenced_percent", "share of live bytes unreferenced", "%", "value")
UNREFERENCED_MOST = Metric("unreferenced_kib", "most live bytes unreferenced", "KiB", "value")
ARITHMETIC = Metric("arithmetic_s", "time of the arithmetic", "s")
STOPS = Metric("stops_per_gib", "stops per GiB freed", "", "value")
RETIRED = Metric("retired_mib_per_gib", "retired without an audit, per GiB freed", "MiB", "value")
PER_GIB = (
    STOPS,
    Metric("signals_per_gib", "signals per GiB freed", "", "value"),
    Metric("audits_per_gib", "audits per GiB freed", "", "value"),
    Metric("scanned_mib_per_gib", "scanned per GiB freed", "MiB", "value"),
    Metric("purged_mib_per_gib", "purged per GiB freed", "MiB", "value"),
    RETIRED,
    Metric("stopped_ms_per_gib", "time stopped per GiB freed", "ms", "value"),
    Metric("throttled_ms_per_gib", "other waiting, over all threads, per GiB freed", "ms", "value"),
)

USUAL = (WALL, CPU, PEAK, MEAN, AUDITS, replace(RETIRED, in_terminal=False), PAUSE_MAX)


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    benchmarks: Callable[[Settings], Sequence[Benchmark]]
    metrics: Sequence[Metric] = USUAL
    group: str = ""  # a second marker that selects it
    varies_markus: bool = False  # its columns are settings of markus, not allocators


SUITES = [
    Suite("program", "Your programs", user.programs),
    Suite("workloads", "Workloads", programs.workloads),
    Suite("confined", "Workloads under a filter like Docker's", programs.confined),
    Suite("numpy", "numpy, by size of array", programs.arrays, [ARITHMETIC, PEAK, AUDITS, RETIRED]),
    Suite("speclike", "Debian's builds of programs that SPEC draws on", programs.speclike),
    Suite("parallel", "Programs that SPEC draws on, with four threads", programs.parallel),
    Suite("neighbours", "Unprotected programs beside xalan", neighbours.benchmarks, [WALL]),
    Suite("spec", "SPEC CPU (estimates, not reportable)", spec.benchmarks),
    Suite("kernels", "Our kernels in the manner of Olden", olden.kernels, group="olden"),
    Suite("olden", "Olden", olden.originals),
    Suite(
        "compiled",
        "Programs built with clang 19",
        compiled.benchmarks,
        [WALL, PSS, replace(CPU, in_terminal=True), AUDITS, CONTEXTS],
    ),
    Suite("stress", "Allocator stress", stress.stress),
    Suite("scaling", "Independent threads", stress.scaling, [SPEEDUP], "stress"),
    Suite("threads", "64 busy threads", stress.threads, [*PER_GIB, CPU, PEAK], "stress"),
    Suite("startup", "Start-up", stress.startup, [START_TIME, START_MEMORY], "stress"),
    Suite(
        "pauses",
        "Pauses",
        stress.pauses,
        [STALL, STEP, PEAK, PAUSE_P50, PAUSE_P99, PAUSE_MAX, AUDITS],
        "stress",
    ),
    Suite("stops", "Stops", stress.stops, [PAUSE_P99, BARE_STOP, SIGNALS, CROWD, STALL], "stress"),
    Suite("growth", "Jobs at two sizes", stress.growth),
    Suite("servers", "Servers", services.servers, [THROUGHPUT, TAIL, PEAK, AUDITS, PAUSE_MAX]),
    Suite("firefox", "Firefox", services.firefox, [PAGE_TIME, CPU, PEAK, MEAN, *EACH_PAGE]),
    Suite("scan", "Scan kernels", stress.scan, [SCAN, READ, SCAN_SHARE], "studies", True),
    Suite("markers", "Markers", stress.markers, [SCAN], "studies", True),
    Suite("ratio", "The ratio option", studies.ratio, [WALL, CPU, PEAK, AUDITS], "studies", True),
    Suite(
        "optimisations",
        "Optimisations added in turn",
        studies.optimisations,
        [WALL, CPU, PEAK],
        "studies",
        True,
    ),
    Suite(
        "census",
        "What audits find",
        studies.census,
        [RELEASED, UNREFERENCED, UNREFERENCED_MOST],
        "studies",
        True,
    ),
]
