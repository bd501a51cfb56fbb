"""The ways to show a figure of the paper: each as a chart, and as our numbers in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from .. import suites
from ..allocators import UNAUDITED
from ..suites import Metric
from .charts import Chart
from .figures import Measurements, axis_label, metric_bars, over_page_rounds, page_rounds
from .summary import allocators_of, cell, judged
from .tables import figure_text

Marks = Mapping[str, float]  # the paper's numbers, as level lines


class Plot:
    """`ours` is the name under which markus was compared."""

    needs: ClassVar[str] = "gave no figure for markus"  # why there may be no finding

    def finding(self, measurements: Measurements, ours: str) -> str:
        """Empty if the measurements have nothing to draw."""
        raise NotImplementedError

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        raise NotImplementedError


def _average(measurements: Measurements, name: str, metric: Metric) -> str:
    return figure_text(judged(measurements, name, metric), metric)


def _medians(measurements: Measurements, name: str, metric: Metric) -> dict[str, float]:
    cells = {each.name: cell(each, name, metric).median for each in measurements}
    return {benchmark: median for benchmark, median in cells.items() if median is not None}


def _marked_bars(
    measurements: Measurements, metrics: Sequence[Metric], names: Sequence[str], marks: Marks
) -> Chart:
    chart = Chart(len(metrics))
    for axes, metric in zip(chart, metrics, strict=True):
        metric_bars(chart, axes, measurements, metric, names)
        chart.marks(axes, marks)
    return chart


@dataclass(frozen=True)
class Ratios(Plot):
    metrics: Sequence[Metric]
    marks: Marks = field(default_factory=dict)

    def _measured(self, measurements: Measurements, ours: str) -> list[Metric]:
        return [each for each in self.metrics if ours in allocators_of(measurements, each)]

    def finding(self, measurements: Measurements, ours: str) -> str:
        parts = []
        for metric in self._measured(measurements, ours):
            text = _average(measurements, ours, metric)
            worst = judged(measurements, ours, metric, max)
            if len(measurements) > 1 and not worst.failure:
                text += f" on average, and {figure_text(worst, metric)} at worst"
            parts.append(f"{metric.label}: {text}" if len(self.metrics) > 1 else text)
        return "; ".join(parts)

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        return _marked_bars(measurements, self._measured(measurements, ours), [ours], self.marks)


class Audits(Plot):
    def finding(self, measurements: Measurements, ours: str) -> str:
        counts = _medians(measurements, ours, suites.AUDITS).values()
        return f"from {min(counts):.0f} to {max(counts):.0f} audits" if counts else ""

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        return _marked_bars(measurements, [suites.AUDITS], [ours], {})


@dataclass(frozen=True)
class Unaudited(Plot):
    marks: Marks
    needs = "without the unaudited build, which --quick leaves out"

    def finding(self, measurements: Measurements, ours: str) -> str:
        names = (UNAUDITED.name, ours)
        if not set(names) <= set(allocators_of(measurements, suites.WALL)):
            return ""
        alone, whole = (_average(measurements, name, suites.WALL) for name in names)
        return f"{alone} for the allocator alone, against {whole} in all"

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        return _marked_bars(measurements, [suites.WALL], [UNAUDITED.name, ours], self.marks)


@dataclass(frozen=True)
class Pages(Plot):
    marks: Marks

    def finding(self, measurements: Measurements, ours: str) -> str:
        if ours not in allocators_of(measurements, suites.PAGE_TIME):
            return ""
        return f"{_average(measurements, ours, suites.PAGE_TIME)} on average"

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        chart = Chart()
        [axes] = chart
        cells = [judged(measurements, ours, each) for each in [*suites.EACH_PAGE, suites.PAGE_TIME]]
        groups = [*(each.label for each in suites.EACH_PAGE), "geo. mean"]
        chart.bars(axes, groups, {ours: cells}, True)
        chart.marks(axes, self.marks)
        axes.set_ylabel(axis_label(suites.PAGE_TIME))
        return chart


class PageRounds(Plot):
    def finding(self, measurements: Measurements, ours: str) -> str:
        pages = measurements[0]
        own, stock = (page_rounds(pages, name, "page_ms") for name in (ours, pages.baseline))
        if not (own and stock):
            return ""
        return (
            f"round {len(own)} takes {own[-1] / own[0]:.2f} times as long as round 1;"
            f" in stock Firefox, {stock[-1] / stock[0]:.2f}"
        )

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        return over_page_rounds(measurements[0], "page_ms", "page time (ms)")


class Settings(Plot):
    """A study whose columns are settings of markus, in order."""

    def finding(self, measurements: Measurements, ours: str) -> str:
        steps = allocators_of(measurements, suites.WALL)
        return "; ".join(
            f"{'all' if step.startswith('+') else step}:"
            f" time {_average(measurements, step, suites.WALL)},"
            f" memory {_average(measurements, step, suites.PEAK)}"
            for step in dict.fromkeys(steps[:1] + steps[-1:])
        )

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        metrics = [suites.WALL, suites.PEAK, suites.CPU_USE]
        steps = allocators_of(measurements, suites.WALL)
        chart = Chart(len(metrics), row_inches=2.3)
        for axes, metric in zip(chart, metrics, strict=True):
            cells = {each.name: [judged([each], s, metric) for s in steps] for each in measurements}
            chart.bars(axes, steps, cells, True)
            axes.set_ylabel(axis_label(metric))
        return chart


@dataclass(frozen=True)
class Released(Plot):
    marks: Marks
    needs = "no audit finished in it"

    def finding(self, measurements: Measurements, ours: str) -> str:
        parts = []
        for name in allocators_of(measurements, suites.RELEASED):
            if shares := _medians(measurements, name, suites.RELEASED):
                least = min(shares, key=shares.__getitem__)
                parts.append(f"with {name}, {shares[least]:.1f}% at least ({least})")
        return "; ".join(parts)

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        return _marked_bars(measurements, [suites.RELEASED], (), self.marks)


@dataclass(frozen=True)
class Unreferenced(Plot):
    marks: Marks
    needs = "no audit finished in it"

    def finding(self, measurements: Measurements, ours: str) -> str:
        for name in allocators_of(measurements, suites.UNREFERENCED):
            if shares := _medians(measurements, name, suites.UNREFERENCED):
                most = max(shares, key=shares.__getitem__)
                where = f" ({most})" if shares[most] else ""
                return f"at most {shares[most]:.2g}% of a program's live bytes{where}"
        return ""

    def chart(self, measurements: Measurements, ours: str) -> Chart:
        chart = _marked_bars(measurements, [suites.UNREFERENCED, suites.UNREFERENCED_MOST], (), {})
        chart.marks(chart.panels[0], self.marks)
        return chart
