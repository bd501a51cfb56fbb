"""The soak, for seconds. That is too short for anything to level off, so that is tested apart."""

import shutil
from types import SimpleNamespace

import pytest

from harness.catalog import require_tracker
from harness.support import FREQUENT_AUDITS, compile_program, run
from harness.variants import native
from scripts.soak import SLACK, SUBJECTS, Outcome


@native
@pytest.mark.parametrize(
    "subject", [pytest.param("firefox", marks=pytest.mark.full), "nginx", "model", "confined"]
)
def test_subject_runs_and_is_audited(subject):
    if subject == "firefox" and not shutil.which("firefox-esr"):
        pytest.skip("firefox-esr is not installed")
    if subject == "model":
        require_tracker()
    arguments = SimpleNamespace(options=FREQUENT_AUDITS, firefox="firefox-esr")
    summary = SUBJECTS[subject][0](3, 2, arguments).summary()
    assert summary["audits"] > 0 and summary["bytes_released"] > summary["bytes_freed"] / 2
    assert all(summary[name][-1] > 0 for name in SLACK)


@pytest.mark.parametrize("name", SLACK)
def test_steady_growth_is_told_from_warming_up(name):
    def outcome(values):
        return Outcome([{**dict.fromkeys(SLACK, 100), name: value} for value in values])

    growing = range(1000, 4000, 10)
    assert outcome(growing).still_growing() == [name]
    assert outcome(min(value, 2000) for value in growing).still_growing() == []


@pytest.mark.parametrize("options", ["", FREQUENT_AUDITS])
def test_large_blocks_of_mixed_sizes_leave_no_trail_of_mappings(options):
    result = run([compile_program("model/mixed_large.c")], options).check()
    assert max(map(int, result.stdout.split())) < 1000
