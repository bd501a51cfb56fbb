"""A build with the serial marker alone passes the core cases."""

import subprocess

import pytest

from harness.building import source_to_configure
from harness.catalog import cases
from harness.support import CANNOT_SET_UP, EMULATOR


@pytest.mark.skipif(bool(EMULATOR), reason="this build would be a native one")
def test_core_cases_pass(tmp_path):
    for command in (
        [source_to_configure(), "--without-bdwgc", "--disable-static", "CFLAGS=-O1 -Werror"],
        ["make", "-j2", "libmarkus.la"],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    library = tmp_path / ".libs" / "libmarkus.so"
    assert b"GC_init" not in library.read_bytes()

    for case in cases("dangling", "reclaim", "misuse"):
        result = case.run(library=library, env={"CASE_CHURN_DIVISOR": 8})
        if result.status == CANNOT_SET_UP:
            usual = case.run(env={"CASE_CHURN_DIVISOR": 8})
            assert usual.status == CANNOT_SET_UP, f"only this build skips {case}: {result}"
        else:
            assert result.status == 0, f"{case}: {result}"
