"""Runs tests/model/model.c."""

import json

from harness.catalog import MODES
from harness.support import compile_program, run

# An audit for every few hundred operations, however many threads are busy.
CONSTANT_AUDITS = "ratio=1000,floor=256K"
INLINE, PARALLEL, CONCURRENT, YOUNG, UNTRACKED = MODES


def model_command(**settings):
    return [compile_program("model/model.c"), *(f"{key}={n}" for key, n in settings.items())]


def model_options(mode, options=""):
    mode.require()
    return ",".join(filter(None, [CONSTANT_AUDITS, mode.options, options]))


def run_model(mode, options="", *, settings, **keywords):
    return run(model_command(**settings), model_options(mode, options), **keywords)


def tallies(result):
    """What a run did. Asserts that the model found nothing wrong."""
    return json.loads(result.check().stdout.splitlines()[-1])
