"""Tables of results, and their forms as plain text and as Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .. import suites
from ..results import Measurement, Results
from ..suites import Metric, Suite
from .summary import (
    NO_AUDIT,
    NOISE,
    Cell,
    absolute,
    allocators_of,
    cell,
    combine,
    gain_is_noise,
    geometric_mean,
    judged,
    label,
)


def legend(results: Results) -> str:
    text = "Each figure is a median over rounds; ± is half the distance from least to greatest."
    if any(each.no_audit_ran() for each in results.measurements):
        text += f" {NO_AUDIT} No audit ran, so the row shows the allocator alone."
    return text


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]  # the first is the header
    in_terminal: bool = True

    def as_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows]
        return "\n  ".join([self.title, *lines]) + "\n"

    def as_markdown(self) -> str:
        lines = [f"| {' | '.join(map(escape_markdown, row))} |" for row in self.rows]
        lines.insert(1, "|---" * len(self.rows[0]) + "|")
        return "\n".join([f"### {escape_markdown(self.title)}", "", *lines]) + "\n"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def _format(value: Cell, shown_as: str, unit: str = "") -> str:
    if value.median is None:
        return value.failure.upper() or "-"
    size = abs(value.median)
    whole = shown_as != "ratio" and all(each % 1 == 0 for each in (value.least, value.greatest))
    digits = 0 if size >= 100 or whole else 1 if size >= 10 else 2
    text = f"{value.median:{'+' if shown_as == 'difference' else ''}.{digits}f}"
    if value.greatest > value.least:
        text += f" ±{(value.greatest - value.least) / 2:.{digits}f}"
    return f"{text} {unit}".strip()


def figure_text(value: Cell, metric: Metric) -> str:
    text = _format(value, metric.shown_as)
    return f"{NOISE} ({text})" if value.is_noise else text


def _title(suite: Suite, metric: Metric, baseline: str) -> str:
    unit = f" ({metric.unit})" if metric.unit else ""
    ending = {"ratio": f", as a ratio to {baseline}", "difference": f", beyond {baseline}{unit}"}
    return f"{suite.title}: {metric.label}{ending.get(metric.shown_as, unit)}"


def _table(suite: Suite, metric: Metric, measurements: Sequence[Measurement]) -> Table:
    names, baseline = allocators_of(measurements, metric), measurements[0].baseline

    rows = [["", *names]]
    for each in measurements:
        cells = (figure_text(judged([each], name, metric), metric) for name in names)
        rows.append([label(each.name, [each]), *cells])
    if metric.shown_as != "value":
        rows[0].insert(1, baseline)
        for row, each in zip(rows[1:], measurements, strict=True):
            row.insert(1, _format(absolute(each, baseline, metric), "value", metric.unit))
    if metric.shown_as == "ratio" and len(measurements) > 1 and names:
        means = (figure_text(judged(measurements, name, metric), metric) for name in names)
        rows.append([label("geometric mean", measurements), "", *means])
    if suite.varies_markus:
        rows = [list(column) for column in zip(*rows, strict=True)]
    return Table(_title(suite, metric, baseline), rows, metric.in_terminal)


def suite_tables(results: Results, suite: Suite) -> list[Table]:
    measurements = results.of_suite(suite.name)
    return [
        _table(suite, metric, measurements)
        for metric in suite.metrics
        if any(
            metric.key in run.metrics or metric is suite.metrics[0]
            for each in measurements
            for runs in each.runs.values()
            for run in runs
        )
    ]


@dataclass(frozen=True)
class Headline:
    label: str
    suite: str
    metric: Metric
    benchmark: str = ""  # by default, all of the suite's
    how: Callable[[Iterable[float]], float] = geometric_mean


HEADLINES = [
    Headline("Your programs: wall time", "program", suites.WALL),
    Headline("Your programs: peak memory", "program", suites.PEAK),
    Headline("Workloads: wall time", "workloads", suites.WALL),
    Headline("Workloads: CPU time", "workloads", suites.CPU),
    Headline("Workloads: peak memory", "workloads", suites.PEAK),
    Headline("Worst workload: wall time", "workloads", suites.WALL, how=max),
    Headline("Worst workload: peak memory", "workloads", suites.PEAK, how=max),
    Headline("Workloads under a filter like Docker's: wall time", "confined", suites.WALL),
    Headline("Worst workload under that filter: wall time", "confined", suites.WALL, how=max),
    Headline("numpy, the worst size: time", "numpy", suites.ARITHMETIC, how=max),
    Headline("Programs that SPEC draws on: wall time", "speclike", suites.WALL),
    Headline("Such programs with four threads: wall time", "parallel", suites.WALL),
    Headline("Unprotected programs beside xalan: wall time", "neighbours", suites.WALL),
    Headline("SPEC CPU, estimated: wall time", "spec", suites.WALL),
    Headline("SPEC CPU, estimated: peak memory", "spec", suites.PEAK),
    Headline("Our Olden-style kernels: wall time", "kernels", suites.WALL),
    Headline("Olden: wall time", "olden", suites.WALL),
    Headline("Stress: wall time", "stress", suites.WALL),
    Headline("Worst stress case: wall time", "stress", suites.WALL, how=max),
    Headline("Two threads over one: churn", "scaling", suites.SPEEDUP, "churn"),
    Headline("Two threads over one: scratch work", "scaling", suites.SPEEDUP, "scratch"),
    Headline("64 threads, the worst case: stops per GiB freed", "threads", suites.STOPS, how=max),
    Headline("nginx: throughput", "servers", suites.THROUGHPUT, "nginx"),
    Headline("Redis: throughput", "servers", suites.THROUGHPUT, "redis"),
    Headline("PostgreSQL: throughput", "servers", suites.THROUGHPUT, "postgres"),
    Headline("Firefox: page time, against stock", "firefox", suites.PAGE_TIME, "pages"),
    Headline("Firefox: peak memory, against stock", "firefox", suites.PEAK, "pages"),
    Headline("Starting /bin/true (ms)", "startup", suites.START_TIME, "true"),
    Headline("Starting /bin/true (KiB)", "startup", suites.START_MEMORY, "true"),
    Headline("Starting a pipeline of four (ms)", "startup", suites.START_TIME, "pipeline"),
    Headline("Starting a pipeline of four (KiB)", "startup", suites.START_MEMORY, "pipeline"),
    Headline("Longest stall beside 1 GiB (ms)", "pauses", suites.STALL, "pause-1024"),
]


def headline_table(results: Results) -> list[Table]:
    """One table, or none if no suite with a headline was run."""
    rows: dict[str, dict[str, str]] = {}
    for line in HEADLINES:
        chosen = [
            each for each in results.of_suite(line.suite) if line.benchmark in ("", each.name)
        ]
        for name in allocators_of(chosen, line.metric):
            # Columns for variants that one suite adds would be nearly empty.
            if name != chosen[0].baseline and name in results.compared:
                value = (
                    cell(chosen[0], name, line.metric)
                    if line.benchmark
                    else combine(chosen, name, line.metric, line.how)
                )
                row = rows.setdefault(label(line.label, chosen), {})
                is_noise = gain_is_noise(chosen, name, line.metric, line.how)
                row[name] = NOISE if is_noise else _format(value, line.metric.shown_as)
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    body = [[text, *(row.get(name, "-") for name in names)] for text, row in rows.items()]
    title = "Summary, against glibc (geometric means where a suite has several programs)"
    return [Table(title, [["", *names], *body])] if rows else []


def all_tables(results: Results) -> list[Table]:
    return [table for suite in suites.SUITES for table in suite_tables(results, suite)]


def problems(results: Results) -> list[str]:
    """Every failure and every skipped benchmark."""
    lines = [line for each in results.measurements for line in each.failures()]
    skipped = (each for each in results.measurements if each.skipped)
    return lines + [f"{each.suite}/{each.name} was skipped: {each.skipped}" for each in skipped]


def method_tables(results: Results) -> list[Table]:
    sessions = [[each["started"], each["commit"], each["command"]] for each in results.sessions]
    rounds = []
    for suite in suites.SUITES:
        if measurements := results.of_suite(suite.name):
            counts = {name: len(runs) for each in measurements for name, runs in each.runs.items()}
            most = max(counts.values())
            fewer = [f"{name}: {count}" for name, count in counts.items() if count < most]
            quick = " (--quick)" if any(each.quick for each in measurements) else ""
            rounds.append([suite.title, "; ".join([f"{most}{quick}", *fewer])])
    used = dict.fromkeys(pair for each in results.measurements for pair in each.allocators.items())
    return [
        Table("Machine", [["Part", "Description"], *map(list, results.machine.items())]),
        Table("Commands", [["Started", "Commit", "Command"], *sessions]),
        Table("Rounds", [["Suite", "Rounds"], *rounds]),
        Table("Allocators", [["Name", "Library and options"], *map(list, used)]),
    ]
