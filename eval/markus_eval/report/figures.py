"""The charts of each suite."""

import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from .. import suites
from ..allocators import UNAUDITED
from ..results import OK, Measurement, Results, Run
from ..suites import Metric, Suite
from . import opening
from .charts import Chart
from .summary import allocators_of, cell, judged, label

Measurements = Sequence[Measurement]
AXIS_LABEL_COLUMNS = 30


@dataclass(frozen=True)
class Drawing:
    caption: str
    svg: str


def axis_label(metric: Metric) -> str:
    unit = {"ratio": "ratio", "difference": f"{metric.unit} more"}.get(metric.shown_as, metric.unit)
    return textwrap.fill(f"{metric.label} ({unit})" if unit else metric.label, AXIS_LABEL_COLUMNS)


def metric_bars(
    chart: Chart, axes: Axes, measurements: Measurements, metric: Metric, names: Sequence[str] = ()
) -> None:
    names = names or [n for n in allocators_of(measurements, metric) if n != UNAUDITED.name]
    groups = [label(each.name, [each]) for each in measurements]
    cells = {name: [judged([each], name, metric) for each in measurements] for name in names}
    if metric.shown_as == "ratio" and len(measurements) > 1:
        groups.append("geo. mean")
        for name, row in cells.items():
            row.append(judged(measurements, name, metric))
    chart.bars(axes, groups, cells, metric.shown_as == "ratio")
    axes.set_ylabel(axis_label(metric))


def _bars(
    caption: str, measurements: Measurements, metrics: Sequence[Metric], columns: int = 1
) -> Iterator[Drawing]:
    metrics = [metric for metric in metrics if allocators_of(measurements, metric)]
    if metrics:
        chart = Chart(len(metrics), columns)
        for axes, metric in zip(chart, metrics, strict=True):
            metric_bars(chart, axes, measurements, metric)
        yield Drawing(caption, chart.svg())


def _typical_runs(measurement: Measurement, series: str) -> dict[str, Run]:
    """Each allocator's round of median wall time, among those that have the series."""
    typical = {}
    for name, runs in measurement.runs.items():
        good = [run for run in runs if run.status == OK and series in run.series]
        if good and name != UNAUDITED.name:
            typical[name] = sorted(good, key=lambda run: run.metrics["wall_s"])[len(good) // 2]
    return typical


def _over_time(measurements: Measurements, series: str, what: str) -> Iterator[Drawing]:
    def has_a_line(measurement: Measurement) -> bool:
        return any(
            len(run.series[series]) > 1 for run in _typical_runs(measurement, series).values()
        )

    if shown := list(filter(has_a_line, measurements)):
        chart = Chart(len(shown), columns=4 if len(shown) != 6 else 3, row_inches=2.1)
        for axes, measurement in zip(chart, shown, strict=True):
            for name, run in _typical_runs(measurement, series).items():
                chart.line(axes, name, run.series["time_s"], run.series[series])
            axes.set(title=measurement.name, xlabel="seconds", xlim=0, ylim=0)
        others = ", ".join(each.name for each in measurements if not has_a_line(each))
        note = f" Left out, for want of samples: {others}." if others else ""
        yield Drawing(f"{what} over time, in the median round.{note}", chart.svg())


def _pause_distribution(measurements: Measurements) -> Iterator[Drawing]:
    shown = [each for each in measurements if _typical_runs(each, "pause_ms")]
    if shown:
        chart = Chart(len(shown), columns=4)
        for axes, measurement in zip(chart, shown, strict=True):
            for name, run in _typical_runs(measurement, "pause_ms").items():
                pauses = run.series["pause_ms"]
                shares = [100 * (i + 1) / len(pauses) for i in range(len(pauses))]
                chart.line(axes, name, shares, pauses)
            axes.set(title=measurement.name, xlabel="percentile", ylabel="pause (ms)", ylim=0)
        yield Drawing("The distribution of pauses, in the median round.", chart.svg())


def _programs(measurements: Measurements) -> Iterator[Drawing]:
    yield from _bars("Wall time.", measurements, [suites.WALL])
    yield from _bars("Memory.", measurements, [suites.PEAK, suites.MEAN])
    yield from _bars("CPU time, over all threads.", measurements, [suites.CPU])
    if not all(each.no_audit_ran() for each in measurements):
        yield from _bars("Audits per program.", measurements, [suites.AUDITS])
    yield from _over_time(measurements, "memory_mib", "Resident memory (MiB)")
    yield from _pause_distribution(measurements)


def _workloads(measurements: Measurements) -> Iterator[Drawing]:
    yield from _programs(measurements)
    yield from _over_time(measurements, "cpu_percent", "CPU use (% of one core)")


def _pauses(measurements: Measurements) -> Iterator[Drawing]:
    heaps = [each for each in measurements if each.name.startswith("pause-")]
    yield from _bars(
        "Churn beside a live heap of so many MiB.", heaps, [suites.STALL, suites.STEP], 2
    )
    yield from _pause_distribution(measurements)


def page_rounds(pages: Measurement, name: str, series: str) -> list[float]:
    """The median, over Firefox's sessions, of each round of all pages."""
    sessions = [run.series[series] for run in pages.runs.get(name, []) if run.status == OK]
    return [statistics.median(each) for each in zip(*sessions, strict=True)]


def over_page_rounds(pages: Measurement, series: str, what: str) -> Chart:
    chart = Chart()
    [axes] = chart
    for name in pages.runs:
        medians = page_rounds(pages, name, series)
        chart.line(axes, name, range(1, len(medians) + 1), medians, ".")
    axes.set(xlabel="round of all pages", ylabel=what, ylim=0)
    axes.locator_params(axis="x", integer=True)
    return chart


def _firefox(measurements: Measurements) -> Iterator[Drawing]:
    chart = over_page_rounds(measurements[0], "pss_mib", "memory (MiB)")
    yield Drawing("Firefox's memory over time, in all its processes.", chart.svg())


def _scan(measurements: Measurements) -> Iterator[Drawing]:
    chart = Chart()
    names = allocators_of(measurements, suites.SCAN)
    cells = {name: [cell(each, name, suites.SCAN) for each in measurements] for name in names}
    if names:
        cells["memchr, one core"] = [cell(each, names[-1], suites.READ) for each in measurements]
    chart.bars(chart.panels[0], [each.name for each in measurements], cells, False)
    chart.panels[0].set_ylabel("GB/s")
    yield Drawing("Scan speed, beside memory bandwidth.", chart.svg())


def _in_paper_section(measurements: Measurements) -> Iterator[Drawing]:
    return iter(())


SPECIAL: dict[str, Callable[[Measurements], Iterator[Drawing]]] = {
    "workloads": _workloads,
    "confined": _workloads,
    "spec": _workloads,
    "program": _workloads,
    "pauses": _pauses,
    "firefox": _firefox,
    "scan": _scan,
    "markers": _scan,
    **dict.fromkeys(["ratio", "optimisations", "census"], _in_paper_section),
}


def suite_figures(results: Results, suite: Suite) -> list[Drawing]:
    measurements = results.of_suite(suite.name)
    if not measurements:
        return []
    if suite.name in SPECIAL:
        return list(SPECIAL[suite.name](measurements))
    if suite.metrics is suites.USUAL:
        return list(_programs(measurements))
    metrics = suite.metrics[:2]
    caption = "; ".join(metric.label for metric in metrics)
    return list(_bars(f"{caption[0].upper()}{caption[1:]}.", measurements, metrics, columns=2))


def headline_chart(results: Results) -> str | None:
    """Time and memory of the workloads, or else of the first suite that has both."""
    candidates = [
        "workloads",
        *(each.name for each in suites.SUITES if each.metrics is suites.USUAL),
    ]
    measurements = next(filter(None, map(results.of_suite, candidates)), [])
    if not allocators_of(measurements, suites.WALL):
        return None
    chart = Chart(2, row_inches=2.2)
    for axes, metric in zip(chart, [suites.WALL, suites.PEAK], strict=True):
        metric_bars(chart, axes, measurements, metric)
        axes.set_ylabel(f"{metric.label} (glibc = 1)")
    chart.figure.supxlabel("\n".join(opening.caveats(measurements)), size=9)
    return chart.svg()
