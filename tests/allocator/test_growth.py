"""Memory and work follow the job. Work is judged by counts; eval/ has the times."""

import json
from pathlib import Path

import pytest

from harness.catalog import MODES, case, cases, require_tracker
from harness.support import FREQUENT_AUDITS, compile_program, run
from harness.variants import native

pytestmark = native

MIB = 1 << 20
SIZES = [200, 8000, 100000]
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def run_case(name, argument, options="", **keywords):
    found = case(f"growth/{name}")
    return run([compile_program(found.source), found.name, str(argument)], options, **keywords)


@pytest.mark.parametrize("size", SIZES)
def test_retiring_saves_audits(size):
    name = "scratch/memory_and_mappings_stay_small"
    on, off = (run_case(name, size, f"early=0,retire={each}").check().stats for each in (1, 0))
    assert on["bytes_retired"] > 400 * MIB and off["bytes_retired"] == 0
    assert 0 < on["audits"] < off["audits"] / 5


def test_retiring_without_moves_drops_huge_pages():
    if not HUGE_PAGES.exists() or "[never]" in HUGE_PAGES.read_text():
        pytest.skip("this kernel has no transparent huge pages")
    result = run_case("scratch/memory_and_mappings_stay_small", 8000, "syscalls=basic").check()
    assert result.stats["bytes_retired"] > 0


@pytest.mark.parametrize(
    "name",
    ["survivors_keep_their_contents", "locked_memory_stays_bounded", "beside_trims_and_forks"],
)
def test_scratch(name):
    case(f"growth/scratch/{name}").run().check()


@pytest.mark.parametrize(("mode", "options"), [(MODES[0], "hardened=1"), (MODES[3], "")], ids=str)
def test_trims_take_spans_from_running_threads(mode, options):
    mode.run(case("growth/scratch/beside_trims_and_forks"), options, pace="").check()


@pytest.mark.parametrize("each", cases("growth/resident.c"), ids=str)
def test_resident(each):
    each.run().check()


@pytest.mark.parametrize("limit", ["as", "data"])
@pytest.mark.parametrize("each", cases("growth/limits.c"), ids=str)
def test_fits_in_limit(each, limit):
    run_case(f"limits/{each.name}", limit).check()


def test_audits_pass_over_large_blocks_that_stay_held(tmp_path):
    name = "growth/work/stale_pointers_to_large_blocks"
    result = case(name).run(f"{FREQUENT_AUDITS},audit_log={tmp_path}/log").check()
    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert result.stats["bytes_held"] >= 10000 * 100000
    assert sorted(line["bytes_audited"] for line in lines[-20:])[10] < 100 * MIB


def test_trims_do_not_each_audit():
    assert case("growth/work/trim_after_each_request").run().check().stats["audits"] <= 1


def test_trim_gives_back_what_only_stale_pointers_hold():
    case("growth/work/trim_after_much_is_freed").run().check()


def test_teardown_is_not_tracked():
    require_tracker()
    stats = case("growth/work/teardown").run("pause_ms=1").check().stats
    assert stats["bytes_freed"] > 240 * MIB > stats["bytes_scanned"] / 2


def test_growth_after_a_teardown_brings_an_audit():
    require_tracker()
    assert case("growth/work/churn_after_teardown").run().check().stats["concurrent_audits"]


def test_concurrent_audits_read_only_the_used_part_of_buffers():
    require_tracker()
    stopped, concurrent = (
        case("growth/work/partly_used_buffers").run(options).check().stats["bytes_scanned"]
        for options in ("tracker=none", "audit=concurrent")
    )
    assert concurrent < 4 * stopped
