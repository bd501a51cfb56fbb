"""Olden: a user's build of the original programs, or our own kernels in their manner."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..benchmark import Settings, Unavailable
from ..command import Command
from ..paths import InputError

ORIGINAL_ARGUMENTS = {
    "bh": "30000 20",
    "bisort": "2000000",
    "em3d": "1024 1000 125",
    "health": "9 55 1",
    "mst": "3000",
    "perimeter": "11",
    "power": "",
    "treeadd": "22",
    "tsp": "2048000",
    "voronoi": "400000 20 32 7",
}
# TORONTO chooses the sequential versions. The sources predate C99, and define globals in headers.
ORIGINAL_FLAGS = ("-O2", "-w", "-std=gnu89", "-fcommon", "-DTORONTO")

# The size when a kernel builds once, and when it frees and rebuilds.
KERNEL_SIZES = {
    "treeadd": (22, 19),
    "bisort": (18, 16),
    "health": (7, 6),
    "mst": (1500, 800),
    "em3d": (30000, 8000),
    "perimeter": (17, 15),
}
REBUILDS = 5


def kernels(settings: Settings) -> list[Command]:
    commands = []
    for name, (once, again) in KERNEL_SIZES.items() if not settings.olden else ():
        source = f"olden/{name}"
        commands += [
            Command(name=name, source=source, argv=[str(once)]),
            Command(name=f"{name}-rebuilt", source=source, argv=[str(again), str(REBUILDS)]),
        ]
    return commands


@dataclass(kw_only=True)
class Original(Command):
    """An executable that the user has built, or else sources, which are built among the inputs."""

    executable: Path | None
    sources: Sequence[Path]
    ignored_lines: str = r"(?i)\b(time|elapsed|seconds)\b"  # Some versions time their phases.
    timeout_s: float = 600

    def prepare(self, inputs: Path) -> None:
        program = self.executable or self._build(inputs / self.name)
        self.argv = [str(program), *ORIGINAL_ARGUMENTS[self.name].split()]

    def _build(self, program: Path) -> Path:
        if not self.sources:
            raise Unavailable(f"--olden holds no executable named {self.name}, nor its sources")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        argv = [*compiler, *ORIGINAL_FLAGS, *map(str, self.sources), "-lm", "-o", str(program)]
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise InputError(f"--olden: cannot build {self.name}: {done.stderr.strip()[-500:]}")
        return program


def _original(folder: Path, name: str) -> Original:
    paths = sorted(folder.rglob(name))
    built = [path for path in paths if path.is_file() and os.access(path, os.X_OK)]
    sources = [each for path in paths if path.is_dir() for each in sorted(path.rglob("*.c"))]
    found = built or [each.parent for each in sources]
    if len({path.resolve() for path in found}) > 1:
        raise InputError(f"--olden: both {found[0]} and {found[-1]} could be {name}")
    return Original(name=name, executable=next(iter(built), None), sources=sources)


def originals(settings: Settings) -> list[Original]:
    if settings.olden is None:
        return []
    commands = [_original(settings.olden, name) for name in ORIGINAL_ARGUMENTS]
    if not any(each.executable or each.sources for each in commands):
        raise InputError(
            f"--olden: {settings.olden} holds no executable, and no folder of C sources, "
            f"named any of {', '.join(ORIGINAL_ARGUMENTS)}"
        )
    return commands
