"""The ways to build a program, and the cache of sources and builds."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .allocators import MARKUS, Allocator
from .benchmark import Unavailable
from .paths import BUILD, EVAL, InputError

CACHE = Path(os.environ.get("MARKUS_EVAL_CACHE", BUILD / "eval-cache")).resolve()
PLUGIN = BUILD / "markus-plugin.so"
PROTECTIONS = ("pools", "tags", "bounds")


@dataclass(frozen=True)
class Build(Allocator):
    """A column of the results. Without a protection or a sanitizer, it is plain clang."""

    protections: tuple[str, ...] = ()
    sanitized: bool = False

    def describe(self) -> str:
        if self.protections:
            return f"markus cc --protect={','.join(self.protections)} {self.options}".strip()
        return "clang -fsanitize=address" if self.sanitized else super().describe()

    def compilers(self) -> dict[str, str]:
        if self.protections:
            flag = f"--protect={','.join(self.protections)}"
            words = [[str(BUILD / "markus"), name, flag] for name in ("cc", "c++")]
        else:
            flags = ["-fsanitize=address"] * self.sanitized
            words = [[str(_llvm() / name), *flags] for name in ("clang", "clang++")]
        return {
            name: shlex.join([*each, "-O2", "-w"])
            for name, each in zip(("cc", "cxx"), words, strict=True)
        }


PLAIN = Build("glibc")
PRELOADED = Build(MARKUS.name, MARKUS.library)
SANITIZED = Build("asan", sanitized=True)


def parse(text: str) -> Build:
    """Reads the value of --build."""
    words = re.findall(r"[^,+\s]+", text.lower())
    for build in (PRELOADED, SANITIZED):
        if words == [build.name]:
            return build
    if not words or not set(words) <= set(PROTECTIONS):
        raise InputError(f"--build {text}: give markus, asan, or some of {','.join(PROTECTIONS)}")
    chosen = tuple(name for name in PROTECTIONS if name in words)
    return Build("+".join(chosen), protections=chosen)


@functools.cache
def _llvm() -> Path:
    if not PLUGIN.exists():
        raise Unavailable("markus was built without LLVM 19")
    return Path(re.findall(r"^LLVM_BINDIR = (.*)", (BUILD / "Makefile").read_text(), re.M)[0])


@contextlib.contextmanager
def _making(folder: Path) -> Iterator[bool]:
    """Yields whether `folder` has yet to be filled. Another session may want the same."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = folder / ".done"
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield not done.exists()
        done.touch()


def _call(argv: Sequence[str | Path], folder: Path, what: str) -> str:
    try:
        done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Unavailable(f"cannot {what}: {error}") from None
    if done.returncode:
        raise Unavailable(f"cannot {what}: {done.stderr.strip()[-500:]}")
    return done.stdout


def _source_apt() -> list[str]:
    """apt-get, with private lists of the distribution's sources. The system's stay as they are."""
    folder = CACHE / "apt"
    places = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "Cache": "."}
    places["State::lists"] = "lists"
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / name}" for key, name in places.items())]
    with _making(folder) as needed:
        if needed:
            form = "--format=$(ORIGIN) deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
            listing = ["apt-get", "indextargets", form, "Identifier: Packages"]
            known = _call(listing, folder, "list the distribution's archives")
            # The release alone, without its updates, so that the programs stay the same.
            release = r"^(?:Debian|Ubuntu) (deb-src \S+ \w+ \S+\n)"
            lines = dict.fromkeys(re.findall(release, known, re.M))
            (folder / "sources.list").write_text("".join(lines))
            (folder / "lists/partial").mkdir(parents=True)
            (folder / "none").mkdir()
            _call([*apt, "update", "--error-on=any"], folder, "fetch the lists of sources")
    return apt


def source_of(package: str) -> Path:
    """The upstream source of a Debian source package."""
    folder = CACHE / "sources" / package
    with _making(folder) as needed:
        if needed:
            what = f"fetch the source of {package}"
            _call([*_source_apt(), "source", "--download-only", package], folder, what)
            archive = min(folder.glob("*.orig.tar.*"))  # before its signature
            (folder / "tree").mkdir()
            _call(["tar", "-xf", archive, "--strip-components=1", "-C", "tree"], folder, what)
    return folder / "tree"


def shell_script(build: Build, commands: str) -> list[str]:
    """In `commands`, cc and cxx are the build's compilers."""
    functions = (f'{name}() {{ {line} "$@"; }}\n' for name, line in build.compilers().items())
    return ["sh", "-ec", "".join(functions) + commands]


def built(build: Build, name: str, source: Path, recipe: str) -> Path:
    """A copy of `source` in which `recipe` has run. It finds our own programs in ours/."""
    script = shell_script(build, recipe)
    digest = hashlib.sha256(repr(script).encode() + (_llvm() / "clang").read_bytes())
    patterns = ("bench.h", "compiled/*", "olden/*")
    ours = [path for each in patterns for path in sorted((EVAL / "programs").glob(each))]
    for path in [*ours, *[PLUGIN] * bool(build.protections)]:
        digest.update(path.read_bytes())
    folder = CACHE / "builds" / f"{name}-{digest.hexdigest()[:16]}"
    with _making(folder) as needed:
        if needed:
            shutil.copytree(source, folder, dirs_exist_ok=True, symlinks=True)
            shutil.copytree(EVAL / "programs", folder / "ours")
            _call(script, folder, f"build {name} for {build.name}")
    return folder
