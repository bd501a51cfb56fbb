"""Cross-builds the library for AArch64.

MARKUS_TEST_AARCH64_ROOT  where the arm64 libgc-dev is installed or unpacked (default: /).
                          Without it, the build has no markers and their tests are skipped.
"""

import fcntl
import os
from pathlib import Path

from harness.building import JOBS, source_to_configure, tool
from harness.support import BUILD

HOST = "aarch64-linux-gnu"


def build_for_aarch64():
    build = BUILD / HOST
    build.mkdir(exist_ok=True)
    root = Path(os.environ.get("MARKUS_TEST_AARCH64_ROOT", "/"))
    archive = root / "usr/lib" / HOST / "libgc.a"
    settings = [f"LIBGC_ARCHIVE={archive}", f"CPPFLAGS=-idirafter {root / 'usr/include'}"]
    settings = settings if archive.exists() else ["--without-bdwgc"]
    settings.append("--disable-command")
    with open(build / "lock", "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        if lock.read() != repr(settings):
            lock.truncate(0)
            flags = "CFLAGS=-O2 -g -Wall -Wextra -Werror"
            tool(source_to_configure(), f"--host={HOST}", flags, *settings, cwd=build)
            lock.write(repr(settings))
        tool("make", JOBS, "all", "unaudited", cwd=build)
    return build
