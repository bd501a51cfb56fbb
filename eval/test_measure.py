"""A benchmark fails here if any run crashed, hung or was wrong; never for being slow."""

import pytest

from markus_eval.benchmark import measure
from markus_eval.paths import InputError


def test_measure(suite, benchmark, evaluation, progress, record_property):
    try:
        measurement = measure(suite, benchmark, evaluation.settings, progress)
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    progress("")
    evaluation.record(measurement)
    if measurement.skipped:
        pytest.skip(measurement.skipped)
    if failures := measurement.failures():
        record_property("in_report", True)
        pytest.fail("\n".join(failures), pytrace=False)
