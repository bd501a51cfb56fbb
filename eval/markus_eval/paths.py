"""Where things are, and the compilation of the programs in programs/."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

EVAL = Path(__file__).resolve().parent.parent
ROOT = EVAL.parent
BUILD = Path(os.environ.get("MARKUS_BUILD", ROOT / "build")).resolve()
WORKLOADS = EVAL / "workloads"

# Left to itself, pytest would look for its settings near every path among the arguments.
PYTEST_ARGUMENTS = (str(EVAL), f"--config-file={ROOT / 'pyproject.toml'}", f"--rootdir={ROOT}")


class InputError(Exception):
    """A mistake in an option or a file, worded for the user."""


@functools.cache
def compiled(name: str, *, shared: bool = False) -> Path:
    """Compiles programs/NAME.c, once in each session."""
    target = BUILD / "eval-programs" / (Path(name).name + (".so" if shared else ""))
    target.parent.mkdir(parents=True, exist_ok=True)
    # Another session may be running the old file.
    partial = target.with_name(f"partial-{os.getpid()}")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=gnu11", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT / 'include'}"]
    flags += ["-fPIC", "-shared"] if shared else ["-fPIE", "-pie"]
    subprocess.run([*compiler, *flags, EVAL / f"programs/{name}.c", "-o", partial], check=True)
    return partial.replace(target)
