"""One invocation: its settings, the benchmarks that they ask for, and the folder of results."""

import argparse
import datetime
import difflib
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import allocators, results
from .benchmark import Benchmark, Settings
from .paths import BUILD, PYTEST_ARGUMENTS, ROOT, InputError
from .results import Measurement, Results
from .suites import SUITES, Suite


def _folder(option: str, path: Path | None) -> Path | None:
    if path and not path.expanduser().is_dir():
        raise InputError(f"{option}: there is no folder {path}")
    return path and path.expanduser().resolve()


def read_settings(options: argparse.Namespace) -> Settings:
    texts = options.allocator or ["markus"]
    chosen = list(dict.fromkeys([allocators.GLIBC, *map(allocators.parse, texts)]))
    if not options.allocator and not options.quick:
        peers = map(allocators.packaged, allocators.PACKAGED)
        chosen += [replace(peer, for_context=True) for peer in peers if peer]
    names = [each.name for each in chosen] + [allocators.UNAUDITED.name]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"--allocator: the name {name} is taken; give another as NAME=LIBRARY")
    for option, value in [("--rounds", options.rounds), ("--time-limit", options.time_limit)]:
        if value is not None and not 0 < value < 1e9:
            raise InputError(f"{option} must be a positive number, not {value}")
    return Settings(
        allocators=chosen,
        rounds=options.rounds or (1 if options.quick else Settings.rounds),
        quick=options.quick,
        timeout_s=options.time_limit,
        spec=_folder("--spec", options.spec),
        spec_config=options.spec_config,
        olden=_folder("--olden", options.olden),
        programs=options.program,
        builds=options.build or (),
    )


def _check_suites(expression: str) -> None:
    known = [name for suite in SUITES for name in (suite.name, suite.group) if name]
    for word in re.findall(r"[^\s()]+", expression):
        if word not in (*known, "and", "or", "not"):
            similar = difflib.get_close_matches(word.lower(), known, 1)
            hint = f"did you mean {similar[0]}?" if similar else "--markers lists them"
            raise InputError(f"-m: there is no suite {word}; {hint}")


def _commit() -> str:
    argv = ["sh", "-c", "git describe --always --dirty"]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "-"


class Session:
    """Making one checks all input, and writes nothing."""

    def __init__(self, options: argparse.Namespace, arguments: Sequence[str]) -> None:
        now = datetime.datetime.now()
        self.folder: Path = options.output or BUILD / "eval" / f"{now:%Y%m%d-%H%M%S}"
        self.file = self.folder / "results.json"
        existing = next(path for path in [self.folder, *self.folder.parents] if path.exists())
        if not existing.is_dir():
            raise InputError(f"--output: {existing} is not a folder")
        self.settings = Settings()
        self.benchmarks: list[tuple[Suite, Benchmark]] = []
        self.changed = bool(options.report_only)

        sources = [self.file] if self.file.exists() else []
        sources += [path / "results.json" if path.is_dir() else path for path in options.merge]
        parts = [(str(path), results.load(path)) for path in sources]
        if not options.report_only:
            self._plan(options)
            words = [word for word in arguments if word not in (*PYTEST_ARGUMENTS, "eval/")]
            command = shlex.join(["tools/dev", "eval", *words])
            about = {"started": f"{now:%Y-%m-%d %H:%M}", "command": command, "commit": _commit()}
            compared = {each.name: each.describe() for each in self.settings.allocators}
            parts.append(("this run", Results(sessions=[about], compared=compared)))
        if not parts:
            raise InputError("--report-only needs results: give --output FOLDER or --merge FILE")
        first, self.results = parts[0]
        for name, part in parts[1:]:
            try:
                self.results.merge(part)
            except InputError as error:
                raise InputError(f"cannot merge {first} with {name}: {error}") from None

    def _plan(self, options: argparse.Namespace) -> None:
        self.settings = read_settings(options)
        _check_suites(options.markexpr)
        # Someone who names their own programs wants those, unless -m says otherwise.
        own = [name for name in ("program", "spec", "olden") if getattr(options, name)]
        own += ["compiled"] * bool(options.build)
        self.benchmarks = [
            (suite, benchmark)
            for suite in SUITES
            if not own or options.markexpr or suite.name in own
            if self.settings.all_markus or not suite.varies_markus
            for benchmark in suite.benchmarks(self.settings)
        ]

    def record(self, measurement: Measurement) -> None:
        self.results.add(measurement)
        self.changed = True
        self.save()

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.results.save(self.file)
