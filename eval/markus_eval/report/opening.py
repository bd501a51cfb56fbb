"""The result in words, with which every form of the report opens."""

from collections.abc import Sequence

from .. import suites
from ..results import Measurement, Results
from .summary import allocators_of, combine, gain_is_noise


def _sentence(title: str, measurements: Sequence[Measurement], allocator: str) -> str | None:
    time = combine(measurements, allocator, suites.WALL).median
    memory = combine(measurements, allocator, suites.PEAK).median
    if time is None or memory is None:
        return None
    count, baseline = len(measurements), measurements[0].baseline
    subject = f"{title}, geometric mean of {count}" if count > 1 else measurements[0].name
    takes = f"{time:.2f} times the time of {baseline}"
    if gain_is_noise(measurements, allocator, suites.WALL):
        takes = f"the time of {baseline} to within the noise"
    text = f"{subject}: {allocator} takes {takes}, and {memory:.2f} times its peak memory."
    if idle := sum(each.no_audit_ran() for each in measurements):
        where = f" in {idle} of the {count}" if count > 1 else ""
        text += f" No audit ran{where}, which leaves the cost of audits unmeasured there."
    return text


def caveats(measurements: Sequence[Measurement]) -> list[str]:
    measured = [each for each in measurements if each.runs]

    def where(count: int) -> str:
        return "" if count == len(measured) else f" for {count} of {len(measured)} benchmarks"

    # The census counts bytes, for which one round is enough.
    once = sum(each.rounds == 1 and each.suite != "census" for each in measured)
    busy = sum(each.machine_was_busy() for each in measured)
    lines = []
    if once:
        lines.append(f"Only one round ran{where(once)}, so the noise is unknown: use --rounds 5.")
    if busy:
        lines.append(f"The machine was busy with other work{where(busy)}, so times are unreliable.")
    return lines


def sentences(results: Results) -> list[str]:
    lines = [
        _sentence(suite.title, measurements, name)
        for suite in suites.SUITES
        if {suites.WALL, suites.PEAK} <= set(suite.metrics) and not suite.varies_markus
        if (measurements := results.of_suite(suite.name))
        for name in allocators_of(measurements, suites.WALL)
        if name in (results.ours or results.compared)
    ]
    if failed := sum(bool(each.failures()) for each in results.measurements):
        lines.append(f"{failed} of {len(results.measurements)} benchmarks went wrong.")
    return [*caveats(results.measurements), *filter(None, lines)]
