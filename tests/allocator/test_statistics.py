"""The statistics at exit, and the log of audits."""

import json
import re

import pytest

from harness.catalog import MODES
from harness.support import ROOT

STATISTICS = re.findall(r"^\s+X\((\w+),", (ROOT / "include" / "markus.h").read_text(), re.MULTILINE)
EXITS = ["churn", "churn_then_underscore_exit", "churn_then_capital_exit"]
LOG_FIELDS = """
    format pid audit time_us mode young complete pause_us duration_us scan_us bytes_scanned
    bytes_audited bytes_released bytes_held bytes_live bytes_unreferenced
"""


def test_silent_by_default(workload):
    result = workload("churn", env={"MARKUS_OPTIONS": ""})
    assert (result.stdout, result.stderr, result.all_stats) == ("", "", [])


@pytest.mark.parametrize("name", EXITS)
def test_stats_file(workload, name):
    stats = workload(name).stats
    assert set(stats) == {"format", "pid", "program", "active", "kernel", "tracker", *STATISTICS}
    assert (stats["format"], stats["program"], stats["active"]) == (1, "workloads", True)
    assert 64 << 20 <= stats["bytes_freed"] < 96 << 20
    assert 32 << 20 < stats["bytes_released"] <= stats["bytes_freed"]
    assert stats["audits"] > 0
    assert stats["pause_max_us"] > 0


def test_each_process_writes_its_own_file(workload):
    result = workload("churn_in_parent_and_child")
    assert len({stats["pid"] for stats in result.all_stats}) == 2


def test_stats_file_is_replaced_whole(workload, tmp_path):
    path = tmp_path / "stats.json"
    path.write_text("x" * 10_000)
    workload("churn", f"stats_file={path}")
    assert json.loads(path.read_text())["audits"] > 0


@pytest.mark.parametrize("option", ["stats_file", "audit_log"])
def test_unwritable_path_gets_one_warning(workload, option, tmp_path):
    path = tmp_path / "absent" / "report"
    stderr = workload("churn", f"{option}={path}").stderr
    assert re.fullmatch(rf"markus: .*{re.escape(str(path))}.*\n", stderr)


@pytest.mark.parametrize("name", EXITS)
def test_summary_agrees_with_the_file(workload, name):
    result = workload(name, "stats=1")
    assert result.stdout == ""
    assert result.stderr.startswith("markus: ")
    assert re.search(rf" audits={result.stats['audits']}\b", result.stderr)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_audit_log_has_a_line_per_audit(workload, mode, tmp_path):
    mode.require()
    result = workload("churn_beside_live_blocks", f"{mode.options},audit_log={tmp_path}/%p.log")
    lines = list(map(json.loads, (tmp_path / f"{result.pid}.log").read_text().splitlines()))
    assert {frozenset(line) for line in lines} == {
        frozenset([*LOG_FIELDS.split(), "facts", "outcome"])
    }
    assert {(line["format"], line["pid"]) for line in lines} == {(1, result.pid)}
    assert sorted(line["time_us"] for line in lines) == [line["time_us"] for line in lines]

    finished = [line for line in lines if line["complete"]]
    counts = {
        "audits": len(finished),
        "parallel_audits": sum(line["mode"] != "inline" for line in finished),
        "concurrent_audits": sum(line["mode"] == "concurrent" for line in finished),
        "young_audits": sum(line["young"] for line in finished),
    }
    assert counts[mode.counter] > 0
    for name, count in counts.items():
        # One audit may end while the process exits.
        assert abs(count - result.stats[name]) <= 1, name
    for line in finished:
        assert line["bytes_released"] <= line["bytes_audited"]
        assert line["pause_us"] <= line["duration_us"]


def test_audit_log_is_appended_to(workload, tmp_path):
    path = tmp_path / "audits.log"
    first, second = (workload("churn", f"audit_log={path}") for _ in range(2))
    pids = {json.loads(line)["pid"] for line in path.read_text().splitlines()}
    assert pids == {first.pid, second.pid}
