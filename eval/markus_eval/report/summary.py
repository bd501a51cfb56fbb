"""From runs to figures: medians with their spread, ratios, and means over benchmarks."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..results import OK, Measurement
from ..suites import Metric


@dataclass(frozen=True)
class Cell:
    """A median with its least and greatest round; or why there is none; or nothing at all."""

    median: float | None = None
    least: float = 0
    greatest: float = 0
    failure: str = ""
    is_noise: bool = False  # a speed-up that the noise can explain


NO_AUDIT = "†"
NOISE = "within noise"
# Fewer rounds than these agree by chance too often, so each must also gain what one run can vary.
ENOUGH_ROUNDS = 5
RUN_NOISE = 1.15


def label(name: str, measurements: Sequence[Measurement]) -> str:
    """The name of a row, with a mark if no audit ran in anything that the row stands for."""
    return f"{name} {NO_AUDIT}" if all(each.no_audit_ran() for each in measurements) else name


def _over(values: Sequence[float]) -> Cell:
    return Cell(statistics.median(values), min(values), max(values)) if values else Cell()


def absolute(measurement: Measurement, allocator: str, metric: Metric) -> Cell:
    """One failed round makes the whole cell a failure."""
    runs = measurement.runs.get(allocator, [])
    for run in runs:
        if run.status != OK:
            return Cell(failure=run.status)
    return _over([value for run in runs if (value := metric.of(run)) is not None])


def cell(measurement: Measurement, allocator: str, metric: Metric) -> Cell:
    """The metric as it is shown. Ratios and differences are taken within each round."""
    own = absolute(measurement, allocator, metric)
    if metric.shown_as == "value" or own.median is None:
        return own
    if absolute(measurement, measurement.baseline, metric).failure:
        return Cell(failure="no baseline")
    rounds = zip(measurement.runs[allocator], measurement.runs[measurement.baseline], strict=False)
    figures = [(metric.of(run), metric.of(base)) for run, base in rounds]
    pairs = [(a, b) for a, b in figures if a is not None and b]
    return _over([a / b if metric.shown_as == "ratio" else a - b for a, b in pairs])


def geometric_mean(values: Iterable[float]) -> float:
    numbers = list(values)
    return statistics.geometric_mean(numbers) if all(numbers) else 0


def combine(
    measurements: Sequence[Measurement],
    allocator: str,
    metric: Metric,
    how: Callable[[Iterable[float]], float] = geometric_mean,
) -> Cell:
    """One figure for several benchmarks. Leaving failures out would flatter, so they spoil it."""
    cells = [cell(each, allocator, metric) for each in measurements]
    if failed := sum(bool(each.failure) for each in cells):
        return Cell(failure=f"{failed} of {len(cells)} failed")
    medians = [each.median for each in cells if each.median is not None]
    if medians and (absent := sum(allocator not in each.runs for each in measurements)):
        return Cell(failure=f"{absent} of {len(cells)} not run")
    return _over([how(medians)] if medians else [])


def _noise(measurement: Measurement, allocator: str) -> float:
    """The factor by which a round may flatter the allocator."""
    if measurement.rounds == 1 or measurement.machine_was_busy():
        return math.inf
    return RUN_NOISE if len(measurement.runs[allocator]) < ENOUGH_ROUNDS else 1


def gain_is_noise(
    measurements: Sequence[Measurement],
    allocator: str,
    metric: Metric,
    how: Callable[[Iterable[float]], float] = geometric_mean,
) -> bool:
    """Whether the combined figure is a speed-up, and is none in the least favourable rounds."""
    is_rate = metric.unit.endswith("/s")
    figure = combine(measurements, allocator, metric, how).median
    if metric.shown_as != "ratio" or not (is_rate or metric.unit in ("s", "ms")) or not figure:
        return False
    cells = [(cell(each, allocator, metric), _noise(each, allocator)) for each in measurements]
    cells = [(each, noise) for each, noise in cells if each.median is not None]
    if is_rate:
        return figure > 1 >= how(each.least / noise for each, noise in cells)
    return figure < 1 <= how(each.greatest * noise for each, noise in cells)


def judged(
    measurements: Sequence[Measurement],
    allocator: str,
    metric: Metric,
    how: Callable[[Iterable[float]], float] = geometric_mean,
) -> Cell:
    """The figure of one benchmark, or the combined one of several, marked if it is noise."""
    if len(measurements) == 1:
        figure = cell(measurements[0], allocator, metric)
    else:
        figure = combine(measurements, allocator, metric, how)
    return replace(figure, is_noise=gain_is_noise(measurements, allocator, metric, how))


def allocators_of(measurements: Sequence[Measurement], metric: Metric) -> list[str]:
    """Those with something to show, in order. A baseline is left out where it is the yardstick."""
    names = (
        name
        for each in measurements
        for name in each.runs
        if cell(each, name, metric) != Cell()
        and (metric.shown_as == "value" or name != each.baseline)
    )
    return list(dict.fromkeys(names))
