"""Programs built from source: by plain clang, by markus cc, and with AddressSanitizer."""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from .. import builds, evidence
from ..allocators import Allocator
from ..benchmark import Benchmark, Settings
from ..builds import Build
from ..command import Command
from ..paths import EVAL, WORKLOADS
from ..results import FAILED, NOT_SERVED, OK, Run
from .olden import KERNEL_SIZES, REBUILDS

SAMPLE_INTERVAL_S = 0.005
DEFAULT_BUILDS = ("markus", *builds.PROTECTIONS, ",".join(builds.PROTECTIONS), "asan")
QUICK_BUILDS = (",".join(builds.PROTECTIONS),)


def _environment(build: Build) -> dict[str, str]:
    preload = {"LD_PRELOAD": str(build.library)} if build.library else {}
    return {"ASAN_OPTIONS": "detect_leaks=0", "MARKUS_OPTIONS": build.options, **preload}


@dataclass(kw_only=True)
class Compiled(Benchmark):
    package: str = ""  # a Debian source package; without one, the source is ours
    recipe: str  # shell commands that make ./program
    own_tests: str = ""  # shell commands, in the same folder
    workload: Command  # its argv follows the program's path
    _seen: set[str] = field(default_factory=set)

    def _folder(self, build: Build) -> Path:
        source = builds.source_of(self.package) if self.package else EVAL / "programs/olden"
        return builds.built(build, self.name, source, self.recipe)

    def prepare(self, inputs: Path) -> None:
        for build in self.allocators:
            assert isinstance(build, Build)
            self._folder(build)
        if self.workload.generate:
            self.workload.generate(inputs)

    def run(self, allocator: Allocator, inputs: Path) -> Run:
        assert isinstance(allocator, Build)
        folder = self._folder(allocator)
        argv = [str(folder / "program"), *self.workload.argv]
        command = replace(
            self.workload, argv=argv, sample_interval_s=None, timeout_s=self.timeout_s
        )
        with tempfile.TemporaryDirectory(prefix="markus-run-") as scratch:
            output = Path(scratch)
            settings = _environment(allocator) | evidence.settings(allocator, output)
            run = command.execute(settings, inputs, output)
            if run.status == OK:
                _check_in_force(run, allocator, output)
                evidence.read_statistics(run, allocator, output)
        if run.status == OK and allocator.name not in self._seen:
            self._seen.add(allocator.name)
            run.metrics["pss_mib"] = self._peak_share(allocator, argv, inputs)
            self._run_own_tests(run, allocator, folder)
        return run

    def _peak_share(self, build: Build, argv: list[str], inputs: Path) -> float:
        """In a run of its own, since each sample walks the page tables and holds the program up."""
        peak, deadline = 0, time.monotonic() + self.timeout_s
        with psutil.Popen(
            argv, cwd=inputs, env=os.environ | _environment(build), stdout=subprocess.DEVNULL
        ) as child:
            while child.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, child.memory_full_info().pss)
                time.sleep(SAMPLE_INTERVAL_S)
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        return peak / 2**20

    def _run_own_tests(self, run: Run, build: Build, folder: Path) -> None:
        if not self.own_tests or build.library:
            return
        try:
            done = subprocess.run(
                ["flock", ".done", "sh", "-ec", self.own_tests],
                cwd=folder,
                env=os.environ | _environment(build),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=self.timeout_s,
            )
        except subprocess.TimeoutExpired:
            run.fail(FAILED, "its own tests do not end")
            return
        if done.returncode:
            run.fail(FAILED, f"its own tests fail: {done.stdout[-500:].decode(errors='replace')}")


def _check_in_force(run: Run, build: Build, folder: Path) -> None:
    processes = [json.loads(path.read_text()) for path in folder.glob("stats-*.json")]
    if (build.library or build.protections) and not any(each["active"] for each in processes):
        run.fail(NOT_SERVED, "markus did not serve malloc")
    if complaint := (folder / "stderr").read_text(errors="replace").partition("markus: ")[2]:
        run.fail(NOT_SERVED, complaint.splitlines()[0])
    if "pools" in build.protections:
        run.metrics["contexts"] = sum(each["contexts"] for each in processes)


def _records(count: int) -> list[dict[str, object]]:
    rng = random.Random(1)
    return [
        {
            "id": i,
            "name": "".join(rng.choices("etaoinshrdlu", k=rng.randint(4, 40))),
            "tags": [f"t{rng.randrange(500)}" for _ in range(rng.randint(1, 6))],
            "place": {"x": rng.randrange(10**6), "y": rng.randrange(10**6), "open": i % 3 == 0},
        }
        for i in range(count)
    ]


def _json_file(inputs: Path) -> None:
    (inputs / "records.json").write_text(json.dumps(_records(20000), indent=1))


def _yaml_file(inputs: Path) -> None:
    (inputs / "records.yaml").write_text(f"--- {json.dumps(_records(10000), indent=1)}\n" * 4)


def _long_text(inputs: Path) -> None:
    (inputs / "records.json").write_text(json.dumps(_records(50000), indent=1))


# What jq's and libyaml's configure scripts would find.
JQ_RECIPE = r"""
    sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' src/builtin.jq >src/builtin.inc
    echo '#define JQ_VERSION "0"' >src/version.h
    echo '#define JQ_CONFIG ""' >src/config_opts.inc
    rm src/inject_errors.c
    cc -std=gnu99 -I. -Isrc -D_GNU_SOURCE -DIEEE_8087 -o program src/*.c -lm $(printf ' -DHAVE_%s' \
        ALLOCA_H GETTIMEOFDAY GMTIME_R ISATTY LOCALTIME_R MEMMEM STRFTIME STRPTIME TIMEGM __THREAD \
        $(sed -n 's/^#ifdef HAVE_//p' src/libm.h | grep -v 'POW10\|__'))
"""
YAML_RECIPE = """
    cc -c -Iinclude -DYAML_VERSION_STRING='"0"' src/*.c \
        -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=0 -DYAML_VERSION_PATCH=0
    cc -Iinclude *.o ours/compiled/reload_yaml.c -o program
    cc -Iinclude *.o tests/test-reader.c -o test-reader
"""
ZLIB_RECIPE = """
    cc -c -DHAVE_UNISTD_H *.c
    cc -I. -DHAVE_UNISTD_H *.o test/minigzip.c -o program
    cc -I. *.o test/example.c -o example
"""
JSONCPP_RECIPE = """
    cxx -c -Iinclude src/lib_json/*.cpp
    cxx -Iinclude *.o ours/compiled/regroup_json.cpp -o program
    cxx -O0 -Iinclude *.o src/jsontestrunner/main.cpp -o runner
"""


def _programs() -> list[Compiled]:
    def workload(*argv: str | Path, generate: Callable[[Path], None] | None = None) -> Command:
        return Command(name="", argv=[str(word) for word in argv], generate=generate)

    real = [
        Compiled(
            name="lua",
            package="lua5.4",
            recipe="rm src/luac.c; cc -DLUA_USE_POSIX src/*.c -lm -o program",
            workload=workload(WORKLOADS / "mixed.lua"),
        ),
        Compiled(
            name="jq",
            package="jq",
            recipe=JQ_RECIPE,
            own_tests="./program -L tests/modules --run-tests tests/jq.test",
            workload=workload(
                "-c", "-f", WORKLOADS / "tally.jq", "records.json", generate=_json_file
            ),
        ),
        Compiled(
            name="zlib",
            package="zlib",
            recipe=ZLIB_RECIPE,
            own_tests="./example",
            workload=workload("-c", "records.json", generate=_long_text),
        ),
        Compiled(
            name="libyaml",
            package="libyaml",
            recipe=YAML_RECIPE,
            own_tests="./test-reader",
            workload=workload("records.yaml", generate=_yaml_file),
        ),
        Compiled(
            name="jsoncpp",
            package="libjsoncpp",
            recipe=JSONCPP_RECIPE,
            own_tests=f"'{sys.executable}' -B test/runjsontests.py runner test/data",
            workload=workload("records.json", generate=_json_file),
        ),
    ]
    kernels = [
        Compiled(
            name=name,
            recipe=f"cc -D_GNU_SOURCE ours/olden/{name}.c -o program",
            workload=workload(str(size), str(REBUILDS)),
        )
        for name, (_, size) in KERNEL_SIZES.items()
    ]
    return real + kernels


def benchmarks(settings: Settings) -> list[Compiled]:
    names = settings.builds or (QUICK_BUILDS if settings.quick else DEFAULT_BUILDS)
    columns = list(dict.fromkeys([builds.PLAIN, *map(builds.parse, names)]))
    options = settings.markus.options
    columns = [
        replace(each, options=options) if each.library or each.protections else each
        for each in columns
    ]
    return [replace(each, allocators=columns) for each in _programs()]
