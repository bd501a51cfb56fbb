"""A fault must not be able to hide behind a skip."""

import shutil
import subprocess
import sys

import pytest

from harness.catalog import case
from harness.support import CANNOT_SET_UP, TESTS, compile_program
from harness.variants import native

pytestmark = native


def test_a_broken_wrapper_does_not_skip_its_own_case():
    broken = compile_program("harness/programs/broken_prctl.c", "-shared", "-fPIC")
    chosen = case("compat/seccomp/killing_filter_from_the_start")
    if chosen.run(env={"CASE_CHURN_DIVISOR": 8}, library=None).status == CANNOT_SET_UP:
        pytest.skip("this machine has no seccomp")
    with pytest.raises(AssertionError, match="only markus makes this fail: prctl"):
        chosen.run(env={"CASE_CHURN_DIVISOR": 8}, library=broken)


@pytest.mark.parametrize(
    ("skipped", "limit", "complaint"),
    [
        ({"a": 1, "b": 0}, 25, None),
        ({"a": 1, "b": 1}, 25, "2 of 4 tests were skipped"),
        ({"a": 2, "b": 0}, 50, "every test of test_a.py was skipped"),
    ],
)
def test_limit_on_skips(tmp_path, skipped, limit, complaint):
    shutil.copy(TESTS / "conftest.py", tmp_path)
    for name, count in skipped.items():
        bodies = ["pytest.skip()"] * count + ["pass"] * (2 - count)
        tests = [f"def test_{i}(): {body}" for i, body in enumerate(bodies)]
        (tmp_path / f"test_{name}.py").write_text("\n".join(["import pytest", *tests]))
    argv = [sys.executable, "-m", "pytest", f"--most-skips={limit}", "-o", f"pythonpath={TESTS}"]
    done = subprocess.run([*argv, "-n", "1"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == bool(complaint), done.stdout + done.stderr
    assert (complaint or "3 passed") in done.stdout
