"""Figures 5 to 16 of the MarkUs paper, each drawn from our results or marked as not run.

The paper is Ainsworth and Jones, "MarkUs: Drop-in use-after-free prevention for low-level
languages". Its numbers here are those that its text states. None is read off a plot.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import suites
from ..results import Measurement, Results
from . import plots
from .tables import Table

TITLE = "Beside the MarkUs paper"
PREFACE = (
    "Ainsworth and Jones measured their own allocator, on a four-core Haswell. Their numbers are"
    " those that the text of their paper states. A stand-in runs other programs than theirs, so it"
    " shows the same kind of cost, but not which of the two allocators is faster."
)


@dataclass(frozen=True)
class Source:
    """Benchmarks from which a figure can be drawn."""

    suite: str
    description: str
    prefix: str = ""  # of the benchmarks' names
    is_stand_in: bool = True

    def select(self, results: Results) -> list[Measurement]:
        return [each for each in results.of_suite(self.suite) if each.name.startswith(self.prefix)]


# SPEC numbers the benchmarks of CPU2006 from 400, and those of SPECspeed 2017 from 600.
CPU2006 = Source("spec", "SPEC CPU2006", "4", is_stand_in=False)
SPEED2017 = Source("spec", "SPECspeed 2017", "6", is_stand_in=False)
WORKLOADS = Source("workloads", "our workloads")
SPECLIKE = Source("speclike", "Debian's builds of programs that SPEC draws on")
FOR_CPU2006 = (CPU2006, Source("spec", "SPEC CPU2017"), WORKLOADS, SPECLIKE)
PAGES = Source("firefox", "our own pages in Firefox")
CENSUS = Source("census", "our workloads")

C_OF_CPU2006 = "the C and C++ programs of SPEC CPU2006"
FOUR_OF_CPU2006 = "the four programs of SPEC CPU2006 that allocate most"
BBENCH = "BBench in Firefox"


@dataclass(frozen=True)
class PaperFigure:
    number: str
    subject: str
    they_ran: str
    they_found: str
    sources: Sequence[Source]  # the closest to the paper first
    plot: plots.Plot


FIGURES = [
    PaperFigure(
        "5",
        "Slowdown",
        C_OF_CPU2006,
        "1.10 on average, and never above 2",
        FOR_CPU2006,
        plots.Ratios([suites.WALL], {"the paper's average, 1.10": 1.10}),
    ),
    PaperFigure(
        "6",
        "Memory",
        C_OF_CPU2006,
        "1.16 on average, and never above 2",
        FOR_CPU2006,
        plots.Ratios([suites.MEAN, suites.PEAK], {"the paper's average, 1.16": 1.16}),
    ),
    PaperFigure(
        "7",
        "Audits in each program",
        C_OF_CPU2006,
        "counts that lie orders of magnitude apart; the text gives no number",
        FOR_CPU2006,
        plots.Audits(),
    ),
    PaperFigure(
        "8a",
        "CPU time for each second of the run",
        C_OF_CPU2006,
        "1.024 on average, and 1.179 at worst",
        FOR_CPU2006,
        plots.Ratios(
            [suites.CPU_USE],
            {"the paper's average, 1.024": 1.024, "the paper's worst, 1.179": 1.179},
        ),
    ),
    PaperFigure(
        "8b",
        "Slowdown of other programs beside a protected one",
        "SPEC CPU2006 beside xalancbmk",
        "a small slowdown in every program; the text gives no number",
        [Source("neighbours", f"{SPECLIKE.description}, beside Debian's xalan")],
        plots.Ratios([suites.WALL]),
    ),
    PaperFigure(
        "9",
        "Slowdown of programs on linked structures",
        "Olden",
        "1.1 on average, and 1.4 at worst",
        [
            Source("olden", "Olden", is_stand_in=False),
            Source("kernels", "our kernels in the manner of Olden"),
        ],
        plots.Ratios(
            [suites.WALL], {"the paper's average, 1.1": 1.1, "the paper's worst, 1.4": 1.4}
        ),
    ),
    PaperFigure(
        "10",
        "Slowdown with four threads",
        "SPECspeed 2017",
        "1.13",
        [SPEED2017, Source("parallel", "Debian's povray, hmmer and xz")],
        plots.Ratios([suites.WALL], {"the paper's 1.13": 1.13}),
    ),
    PaperFigure(
        "11a",
        "Slowdown of pages in Firefox",
        BBENCH,
        "1.15 on average, and well below 2 at worst",
        [PAGES],
        plots.Pages({"the paper's average, 1.15": 1.15}),
    ),
    PaperFigure(
        "11b",
        "Firefox over time",
        BBENCH,
        "no trend over 20 rounds",
        [PAGES],
        plots.PageRounds(),
    ),
    PaperFigure(
        "12",
        "Time against memory, as the quarantine shrinks",
        FOUR_OF_CPU2006,
        "a larger quarantine saves time and costs memory; perlbench takes 1.5 at most",
        [Source("ratio", "workloads that allocate much, with early=0")],
        plots.Settings(),
    ),
    PaperFigure(
        "13",
        "Each optimisation added to those before it",
        FOUR_OF_CPU2006,
        "xalancbmk takes over 30 with none, and 1.7 once marking waits for enough frees",
        [Source("optimisations", "workloads that allocate much")],
        plots.Settings(),
    ),
    PaperFigure(
        "14",
        "Slowdown from the allocator alone",
        "SPEC CPU2006",
        "1.05 for the allocator alone, against 1.10 in all",
        [WORKLOADS],
        plots.Unaudited(
            {"the paper, in all: 1.10": 1.10, "the paper, allocator alone: 1.05": 1.05}
        ),
    ),
    PaperFigure(
        "15",
        "The share of the quarantine that audits release",
        "SPEC CPU2006",
        "nearly all with unmapping, but 90% in xalancbmk",
        [CENSUS],
        plots.Released({"the paper's least with unmapping, 90%": 90}),
    ),
    PaperFigure(
        "16",
        "Live bytes that nothing points to",
        "SPEC CPU2006",
        "at most 0.001% of a program's address space, averaged over its run",
        [CENSUS],
        plots.Unreferenced({"the paper's most, 0.001%": 0.001}),
    ),
]


@dataclass(frozen=True)
class Comparison:
    figure: PaperFigure
    we_ran: str
    we_found: str = ""
    measurements: Sequence[Measurement] = ()  # none if there is nothing to draw
    ours: str = ""

    def svg(self) -> str:
        return self.figure.plot.chart(self.measurements, self.ours).svg()


def _compare(figure: PaperFigure, results: Results) -> Comparison:
    ours = next(iter(results.ours), "")
    for source in figure.sources:
        measurements = source.select(results)
        if found := measurements and figure.plot.finding(measurements, ours):
            names = ", ".join(each.name for each in measurements)
            ran = f"{'Stand-in: ' * source.is_stand_in}{source.description}"
            return Comparison(figure, f"{ran} ({names})", found, measurements, ours)
    tried = [source.suite for source in figure.sources if source.select(results)]
    if tried:
        return Comparison(figure, f"Not run: -m {tried[0]} ran, but {figure.plot.needs}")
    suite = next(each.suite for each in figure.sources if each.suite not in ("spec", "olden"))
    return Comparison(figure, f"Not run: it needs -m {suite}")


def comparisons(results: Results) -> list[Comparison]:
    return [_compare(figure, results) for figure in FIGURES]


def table(results: Results) -> Table:
    rows = [
        [
            each.figure.number,
            each.figure.subject,
            each.figure.they_found,
            each.we_found or "-",
            each.we_ran.partition(" (")[0],
        ]
        for each in comparisons(results)
    ]
    header = ["Figure", "Subject", "The paper", "Here", "Measured here on"]
    return Table(f"{TITLE} (a plain number is a ratio to the baseline)", [header, *rows])
