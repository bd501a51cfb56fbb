"""The figures of each suite. Numbers in captions are those of the MarkUs paper's figures."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from .. import suites
from ..allocators import UNAUDITED
from ..results import OK, Measurement, Results, Run
from ..suites import Metric, Suite
from .charts import Chart, log_scale
from .summary import allocators_of, cell, combine, label

Measurements = Sequence[Measurement]


@dataclass(frozen=True)
class Drawing:
    caption: str
    svg: str


def _axis_label(metric: Metric) -> str:
    unit = {"ratio": "ratio", "difference": f"{metric.unit} more"}.get(metric.shown_as, metric.unit)
    return f"{metric.label} ({unit})" if len(metric.label) < 25 and unit else unit or metric.label


def _metric_bars(
    chart: Chart, axes: Axes, measurements: Measurements, metric: Metric, names: Sequence[str] = ()
) -> None:
    names = names or [n for n in allocators_of(measurements, metric) if n != UNAUDITED.name]
    groups = [label(each.name, [each]) for each in measurements]
    cells = {name: [cell(each, name, metric) for each in measurements] for name in names}
    if metric.shown_as == "ratio" and len(measurements) > 1:
        groups.append("geo. mean")
        for name, row in cells.items():
            row.append(combine(measurements, name, metric))
    chart.bars(axes, groups, cells, metric.shown_as == "ratio")
    axes.set_ylabel(_axis_label(metric))


def _bars(
    caption: str, measurements: Measurements, metrics: Sequence[Metric], columns: int = 1
) -> Iterator[Drawing]:
    metrics = [metric for metric in metrics if allocators_of(measurements, metric)]
    if metrics:
        chart = Chart(len(metrics), columns)
        for axes, metric in zip(chart, metrics, strict=True):
            _metric_bars(chart, axes, measurements, metric)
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
    shown = [each for each in measurements if _typical_runs(each, series)]
    if shown:
        chart = Chart(len(shown), columns=4 if len(shown) != 6 else 3, row_inches=2.1)
        for axes, measurement in zip(chart, shown, strict=True):
            for name, run in _typical_runs(measurement, series).items():
                chart.line(axes, name, run.series["time_s"], run.series[series])
            axes.set(title=measurement.name, xlabel="seconds", xlim=0, ylim=0)
        yield Drawing(f"{what} over time, in the median round.", chart.svg())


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
    yield from _bars("Slowdown (figures 5 and 9).", measurements, [suites.WALL])
    yield from _bars("Memory (figure 6).", measurements, [suites.PEAK, suites.MEAN])
    yield from _bars("CPU time, over all threads (figure 8).", measurements, [suites.CPU])
    yield from _bars("Audits per program (figure 7).", measurements, [suites.AUDITS])
    if UNAUDITED.name in allocators_of(measurements, suites.WALL):
        libraries = measurements[0].allocators
        ours = [name for name, library in libraries.items() if library.startswith("libmarkus")]
        chart = Chart()
        _metric_bars(chart, chart.panels[0], measurements, suites.WALL, ours)
        yield Drawing("The allocator's cost with and without audits (figure 14).", chart.svg())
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


def _firefox(measurements: Measurements) -> Iterator[Drawing]:
    pages = measurements[0]
    names = allocators_of(measurements, suites.PAGE_TIME)
    metrics = [*suites.EACH_PAGE, suites.PAGE_TIME]
    chart = Chart()
    cells = {name: [cell(pages, name, metric) for metric in metrics] for name in names}
    chart.bars(chart.panels[0], [*(each.label for each in metrics[:-1]), "geo. mean"], cells, True)
    chart.panels[0].set_ylabel(_axis_label(suites.PAGE_TIME))
    yield Drawing("Page times, against stock Firefox (figure 11a).", chart.svg())

    chart = Chart(2, columns=2)
    labels = {"page_ms": "page time (ms)", "pss_mib": "memory over all processes (MiB)"}
    for axes, (series, text) in zip(chart, labels.items(), strict=True):
        for name, runs in pages.runs.items():
            sessions = [run.series[series] for run in runs if run.status == OK]
            medians = [statistics.median(each) for each in zip(*sessions, strict=True)]
            chart.line(axes, name, range(1, len(medians) + 1), medians, ".")
        axes.set(xlabel="round of all pages", ylabel=text, ylim=0)
        axes.locator_params(axis="x", integer=True)
    yield Drawing("Firefox over time (figure 11b).", chart.svg())


def _scan(measurements: Measurements) -> Iterator[Drawing]:
    chart = Chart()
    names = allocators_of(measurements, suites.SCAN)
    cells = {name: [cell(each, name, suites.SCAN) for each in measurements] for name in names}
    if names:
        cells["memchr, one core"] = [cell(each, names[-1], suites.READ) for each in measurements]
    chart.bars(chart.panels[0], [each.name for each in measurements], cells, False)
    chart.panels[0].set_ylabel("GB/s")
    yield Drawing("Scan speed, beside memory bandwidth.", chart.svg())


def _ratio(measurements: Measurements) -> Iterator[Drawing]:
    metrics = [suites.WALL, suites.CPU, suites.PEAK]
    chart = Chart(len(metrics), columns=3)
    for axes, metric in zip(chart, metrics, strict=True):
        for each in measurements:
            points = {
                float(name.removeprefix("ratio=")): median
                for name in allocators_of([each], metric)
                if (median := cell(each, name, metric).median) is not None
            }
            chart.line(axes, each.name, list(points), list(points.values()), "o")
        axes.axhline(1, color="black", linewidth=0.7, linestyle="--")
        axes.set(xlabel="the ratio option", ylabel=_axis_label(metric), xlim=(0.8, 20), ylim=0)
        log_scale(axes, "x", base=2)
    yield Drawing("Time against memory as ratio varies, with early=0 (figure 12).", chart.svg())


def _optimisations(measurements: Measurements) -> Iterator[Drawing]:
    metrics = [suites.WALL, suites.CPU, suites.PEAK]
    steps = allocators_of(measurements, suites.WALL)
    chart = Chart(len(metrics))
    for axes, metric in zip(chart, metrics, strict=True):
        cells = {each.name: [cell(each, step, metric) for step in steps] for each in measurements}
        chart.bars(axes, steps, cells, True)
        axes.set_ylabel(_axis_label(metric))
    yield Drawing("Each optimisation added to those on its left (figure 13).", chart.svg())


def _census(measurements: Measurements) -> Iterator[Drawing]:
    yield from _bars(
        "The share of the quarantine released (figure 15).", measurements, [suites.RELEASED]
    )
    yield from _bars(
        "Live bytes that nothing points to: their share over all audits, and the most in one"
        " (figure 16).",
        measurements,
        [suites.UNREFERENCED, suites.UNREFERENCED_MOST],
        columns=2,
    )


SPECIAL: dict[str, Callable[[Measurements], Iterator[Drawing]]] = {
    "workloads": _workloads,
    "confined": _workloads,
    "spec": _workloads,
    "program": _workloads,
    "pauses": _pauses,
    "firefox": _firefox,
    "scan": _scan,
    "markers": _scan,
    "ratio": _ratio,
    "optimisations": _optimisations,
    "census": _census,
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
        _metric_bars(chart, axes, measurements, metric)
        axes.set_ylabel(f"{metric.label} (glibc = 1)")
    return chart.svg()
