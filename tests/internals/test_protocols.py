"""spin searches every interleaving of the models in spin/, and rejects their mutants."""

import re
import shutil

import pytest

from harness.support import TESTS
from harness.variants import call

pytestmark = pytest.mark.skipif(not shutil.which("spin"), reason="spin is not installed")

MODELS = {path.stem: path for path in sorted((TESTS / "internals/spin").glob("*.pml"))}
MUTANTS = [
    (name, mutant)
    for name, path in MODELS.items()
    for mutant in sorted(set(re.findall(r"\bMUTANT_\w+", path.read_text())))
]


def search(folder, model, *defines, optimise):
    call("spin", *defines, "-a", shutil.copy(MODELS[model], folder), cwd=folder)
    call("cc", optimise, "-w", "-DSAFETY", "-DNOREDUCE", "pan.c", "-o", "pan", cwd=folder)
    report = call("./pan", "-m1000000", "-w22", "-n", cwd=folder)
    assert "too small" not in report and "out of memory" not in report, report
    return report


@pytest.mark.parametrize("model", MODELS)
def test_model_holds(model, tmp_path, record_property):
    report = search(tmp_path, model, optimise="-O1")
    assert "errors: 0" in report and "not completed" not in report, report
    record_property(f"spin states, {model}", int(re.search(r"(\d+) states, stored", report)[1]))


@pytest.mark.parametrize(("model", "mutant"), MUTANTS)
def test_mutant_is_rejected(model, mutant, tmp_path):
    report = search(tmp_path, model, f"-D{mutant}", optimise="-O0")
    assert re.search("pan:1: (assertion violated|invalid end state)", report), report
