"""What a run leaves in its folder: who served malloc, markus's statistics, and its audit log."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from .allocators import LIBC, Allocator
from .paths import compiled
from .results import NOT_SERVED, Run

SUMMED = (
    "audits",
    "parallel_audits",
    "concurrent_audits",
    "young_audits",
    "abandoned_audits",
    "bytes_freed",
    "bytes_released",
    "bytes_held",
)
# Metrics for each GiB freed: the statistic, and how many of its units make one of ours.
PER_GIB = {
    "stops_per_gib": ("pauses", 1),
    "signals_per_gib": ("signals", 1),
    "audits_per_gib": ("audits", 1),
    "scanned_mib_per_gib": ("bytes_scanned", 2**20),
    "purged_mib_per_gib": ("bytes_purged", 2**20),
    "retired_mib_per_gib": ("bytes_retired", 2**20),
    "stopped_ms_per_gib": ("pause_total_us", 1e3),
    "throttled_ms_per_gib": ("throttled_us", 1e3),
}
QUANTILES = 200


def witness_library() -> Path:
    return compiled("harness/witness", shared=True)


def settings(allocator: Allocator, folder: Path | str, log_audits: bool = False) -> dict[str, str]:
    """The environment, but for LD_PRELOAD, that makes a run leave its evidence in `folder`."""
    options = f"stats_file={folder}/stats-%p.json"
    if log_audits:
        options += f",audit_log={folder}/audits-%p.jsonl"
    return {
        "MARKUS_EVAL_WITNESS": f"{folder}/witness",
        "MARKUS_CONFIG": "",
        "MARKUS_OPTIONS": allocator.variant("", options).options,
    }


def has_started(folder: Path) -> bool:
    return (folder / "witness").exists()


def check_served(run: Run, allocator: Allocator, folder: Path) -> None:
    expected = allocator.library.name if allocator.library else LIBC
    if not has_started(folder):
        run.fail(NOT_SERVED, "nothing was preloaded: is the program static, or set-user-ID?")
        return
    for line in (folder / "witness").read_text(errors="replace").splitlines():
        provider, _, program = line.partition("\t")
        if Path(provider).name != expected:
            run.fail(NOT_SERVED, f"{program} took malloc from {provider}, not from {expected}")


def quantile(ordered: Sequence[float], share: float) -> float:
    return ordered[max(0, math.ceil(share * len(ordered)) - 1)]


def read_statistics(run: Run, allocator: Allocator, folder: Path) -> None:
    """Adds markus's own figures, over all processes, to the run."""
    # A process that was killed may leave an empty file.
    texts = [path.read_text(errors="replace") for path in folder.glob("stats-*.json")]
    processes = [json.loads(text) for text in texts if text]
    if processes:
        totals = {name: sum(each[name] for each in processes) for name in SUMMED}
        run.metrics.update(totals)
        run.metrics["pause_max_ms"] = max(each["pause_max_us"] for each in processes) / 1e3
        audited = totals["bytes_released"] + totals["bytes_held"]
        if audited:
            run.metrics["released_percent"] = 100 * totals["bytes_released"] / audited
        freed_gib = totals["bytes_freed"] / 2**30
        for metric, (name, unit) in PER_GIB.items():
            # An older library, given with --allocator, has fewer statistics.
            if freed_gib and name in processes[0]:
                run.metrics[metric] = sum(each[name] for each in processes) / unit / freed_gib

    logs = [path.read_text() for path in folder.glob("audits-*.jsonl")]
    audits = [json.loads(line) for log in logs for line in log.split("\n")[:-1]]
    if audits:
        pauses = sorted(audit["pause_us"] / 1e3 for audit in audits)
        run.metrics["pause_p50_ms"] = quantile(pauses, 0.5)
        run.metrics["pause_p99_ms"] = quantile(pauses, 0.99)
        run.series["pause_ms"] = [quantile(pauses, (i + 1) / QUANTILES) for i in range(QUANTILES)]
        if "wakeups" in run.metrics:
            run.metrics["wakeups_per_audit"] = run.metrics["wakeups"] / len(audits)
        bare = [
            each["pause_us"] - each["scan_us"] for each in audits if each["mode"] != "concurrent"
        ]
        if bare:
            run.metrics["bare_stop_ms"] = quantile(sorted(bare), 0.5) / 1e3
        unreferenced = [audit["bytes_unreferenced"] for audit in audits]
        live = sum(audit["bytes_live"] for audit in audits)
        if live and "census=1" in allocator.options:
            run.metrics["unreferenced_kib"] = max(unreferenced) / 1024
            run.metrics["unreferenced_percent"] = 100 * sum(unreferenced) / live
