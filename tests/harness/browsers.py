"""The programs that have Firefox's allocator.

MARKUS_TEST_MOZILLA  Mozilla's own build of Firefox, which tools/dev fetches if it has micromamba
"""

import os
import shutil

import pytest

PROGRAMS = {
    "esr": "firefox-esr",
    "mozilla": os.environ.get("MARKUS_TEST_MOZILLA", ""),
    "thunderbird": "thunderbird",
}


def find(name):
    """The program's path. Skips the test if it is absent."""
    path = shutil.which(PROGRAMS[name])
    if not path and name == "mozilla":
        pytest.skip("Mozilla's build of Firefox is absent: tools/dev needs micromamba to fetch it")
    return path or pytest.skip(f"{PROGRAMS[name]} is not installed")
