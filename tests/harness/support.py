"""Compiles test programs, and runs any program with the library preloaded.

MARKUS_BUILD          the build folder (default: build/)
MARKUS_TEST_CC, _CXX  the compilers for test programs (default: cc, c++)
MARKUS_TEST_EMULATOR  a qemu-user command line that runs what those compilers make
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
BUILD = Path(os.environ.get("MARKUS_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / ".libs" / "libmarkus.so"
COMMAND = BUILD / "markus"
CC = shlex.split(os.environ.get("MARKUS_TEST_CC", "cc"))
CXX = shlex.split(os.environ.get("MARKUS_TEST_CXX", "c++"))
EMULATOR = shlex.split(os.environ.get("MARKUS_TEST_EMULATOR", ""))

# Compiler and linker flags for a program that calls markus.h.
LINK_MARKUS = (f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lmarkus")
FREQUENT_AUDITS = "ratio=64,floor=256K"
CANNOT_SET_UP = 77
TIMEOUT_S = 900 if EMULATOR else 120

# -fno-builtin keeps the compiler from deleting the allocations that a test is about.
FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-fno-builtin", "-D_GNU_SOURCE"]
INCLUDE_FOLDERS = [ROOT / "include", TESTS / "harness/include"]


def build_once(command, source, include_folders, tools=()):
    """Returns what `command` makes of `source`, cached until it, a header or a tool changes."""
    folders = [*include_folders, source.parent]
    headers = [header for folder in folders for header in sorted(folder.glob("*.h"))]
    digest = hashlib.sha256(repr(command).encode())
    for path in [*tools, source, *headers]:
        digest.update(path.read_bytes())
    program = BUILD / "test-programs" / digest.hexdigest()[:16] / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        # Another pytest worker may be compiling the same file.
        partial = program.with_name(f"partial-{os.getpid()}")
        done = subprocess.run([*command, "-o", partial], capture_output=True, text=True)
        assert done.returncode == 0, f"{shlex.join(command)}\n{done.stderr}"
        partial.replace(program)
    return program


def compile_program(source, *flags):
    """Returns the executable (with -shared, the library) made from one C or C++ file.

    A relative `source` is taken from tests/. The result is cached in the build folder.
    """
    source = TESTS / source
    compiler = [*CXX, "-std=c++17"] if source.suffix == ".cpp" else [*CC, "-std=gnu11"]
    includes = [f"-I{folder}" for folder in INCLUDE_FOLDERS]
    command = [*compiler, *FLAGS, *includes, str(source), *map(str, flags)]
    return build_once(command, source, INCLUDE_FOLDERS)


@functools.cache
def launcher():
    """Native, to start the emulator too, and static, so that the preload passes it by."""
    source = TESTS / "harness/programs/launch.c"
    return build_once(["cc", *FLAGS, "-static", str(source)], source, [])


@dataclass
class Result:
    """How a program ended. `status` is negative for a signal, as in subprocess."""

    pid: int
    status: int
    stdout: str
    stderr: str
    all_stats: list  # the stats_file of every process that wrote one

    @property
    def stats(self):
        """The statistics of the process that was started."""
        own = [stats for stats in self.all_stats if stats["pid"] == self.pid]
        assert own, f"the process wrote no stats_file\n{self}"
        return own[0]

    @property
    def first_line(self):
        """Of standard error, with its newline. The rest of a report says where the bug is."""
        return "".join(self.stderr.splitlines(keepends=True)[:1])

    def total(self, name):
        """One statistic, summed over the process and its descendants."""
        assert self.all_stats, f"no process wrote a stats_file\n{self}"
        return sum(stats[name] for stats in self.all_stats)

    def check(self):
        """Asserts success. A program that could not set its situation up skips the test."""
        if self.status == CANNOT_SET_UP:
            pytest.skip(self.stderr.strip())
        assert self.status == 0, str(self)
        return self

    def __str__(self):
        return f"status {self.status}\n{self.stdout[-3000:]}{self.stderr[-3000:]}"


class Process:
    """A running program. Leaving the `with` block ends its whole process group.

    `library=None` leaves it with glibc's malloc. Other keywords go to subprocess.Popen.
    """

    def __init__(self, argv, options="", *, library=LIBRARY, env=None, stdin="", **popen):
        assert library is None or Path(library).exists(), f"{library} is not built"
        self.argv = [str(word) for word in argv]
        self._scratch = tempfile.TemporaryDirectory(prefix="markus-test-")
        self.folder = Path(self._scratch.name)
        self.folder.chmod(0o1777)  # The program may change its user id before it exits.

        settings = [f"stats_file={self.folder}/stats-%p.json", options]
        environment = {**os.environ, "MARKUS_OPTIONS": ",".join(filter(None, settings))}
        environment.pop("LD_PRELOAD", None)
        environment["MARKUS_CONFIG"] = ""  # This machine's configuration files must not count.
        if EMULATOR and Path(self.argv[0]).is_relative_to(BUILD):
            # The emulator is a native program, so only its guest may see the preload.
            self.argv[:0] = [*EMULATOR, *(["-E", f"LD_PRELOAD={library}"] if library else [])]
        elif library:
            environment["LD_PRELOAD"] = str(library)
        environment.update({name: str(value) for name, value in (env or {}).items()})

        # Another user may be unable to reach the launcher.
        own_peak = "user" not in popen
        if not own_peak:
            environment["CASE_PEAK_IS_INHERITED"] = "1"

        # Files, not pipes: a descendant that lives on cannot make us wait for end of file.
        (self.folder / "stdin").write_text(stdin)
        with (
            open(self.folder / "stdin") as source,
            open(self.folder / "stdout", "w") as out,
            open(self.folder / "stderr", "w") as err,
        ):
            popen.setdefault("cwd", self.folder)
            self.child = subprocess.Popen(
                [launcher(), self.folder / "pid", *self.argv] if own_peak else self.argv,
                env=environment,
                stdin=source,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **popen,
            )
        if own_peak:  # The program takes the launcher's place as our child.
            assert self.child.wait() == 0, self.output("stderr")
            self.child.pid, self.child.returncode = int((self.folder / "pid").read_text()), None
        self.pid = self.child.pid

    def output(self, stream):
        """What the program has written so far to "stdout" or "stderr"."""
        return (self.folder / stream).read_text(errors="replace")

    def wait(self, timeout=TIMEOUT_S):
        try:
            status = self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        stdout, stderr = self.output("stdout"), self.output("stderr")
        assert status is not None, f"{self.argv} still ran after {timeout} s\n{stdout}{stderr}"
        # A descendant may be between creating its file and writing it.
        texts = [path.read_text() for path in self.folder.glob("stats-*.json")]
        return Result(self.pid, status, stdout, stderr, [json.loads(t) for t in texts if t])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.child.wait()
        self._scratch.cleanup()


def run(argv, options="", *, timeout=TIMEOUT_S, **keywords):
    """Runs a program to its end, with `options` as MARKUS_OPTIONS. Keywords are Process's."""
    with Process(argv, options, **keywords) as process:
        result = process.wait(timeout)
    library = keywords.get("library", LIBRARY)
    if result.status == CANNOT_SET_UP and library and names_a_wrapper(result.stderr):
        # A broken wrapper must not skip its own test: glibc has to be refused too.
        env = {**(keywords.get("env") or {}), "CASE_SHOW_NEEDS": 1}
        control = run(argv, options, timeout=timeout, **{**keywords, "library": None, "env": env})
        refused = result.stderr.splitlines()[-1].rpartition(": ")[0]
        granted = control.status != CANNOT_SET_UP and f"granted: {refused}\n" in control.stderr
        assert not granted, f"only markus makes this fail: {result.stderr}"
    return result


@functools.cache
def exports(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = (line.split()[1:] for line in listing.splitlines())
    return frozenset(name.partition("@")[0] for kind, name in symbols if kind != "A")


def names_a_wrapper(message):
    return not exports(LIBRARY).isdisjoint(re.findall(r"(\w+)\(", message))
