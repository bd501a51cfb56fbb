"""Builds the library again from a changed copy of its source, or with other flags.

The library has no switches for tests. What a variant leaves alone is taken from the build folder.
"""

import fcntl
import functools
import hashlib
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.support import BUILD, CC, EMULATOR, LIBRARY, ROOT, TESTS

native = pytest.mark.skipif(bool(EMULATOR), reason="this runs native tools")

PREPROCESSOR_FLAGS = ["-I.", "-Iinclude", "-Isrc", "-Igc", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"]
PREPROCESSOR_FLAGS += ['-DBINDIR="/nowhere/bin"', '-DLIBDIR="/nowhere/lib"']


@dataclass(frozen=True)
class Edit:
    """Replaces `old`, which must stand exactly once in the file."""

    path: str
    old: str
    new: str

    def apply(self, root):
        text = (root / self.path).read_text()
        assert text.count(self.old) == 1, f"{self.path} no longer has exactly one {self.old!r}"
        (root / self.path).write_text(text.replace(self.old, self.new))


@dataclass(frozen=True)
class Wrap:
    """Sends the calls that other files make of a function to `body`, which may call `real`.

    Unlike an Edit, it holds for as long as the function's declaration does.
    """

    header: str
    declaration: str
    body: str

    @property
    def name(self):
        return re.search(r"(\w+)\(", self.declaration)[1]

    def source(self):
        declaration = self.declaration.replace(self.name, f"__wrap_{self.name}")
        return f"""
            #include "{self.header}"
            __typeof__({self.name}) __real_{self.name}, __wrap_{self.name};
            #undef real
            #define real __real_{self.name}
            {declaration} {{ {self.body} }}
        """


def call(*argv, cwd=None):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{shlex.join(done.args)}\n{done.stdout}{done.stderr}"
    return done.stdout


@functools.cache
def from_makefile(expression):
    rule = f"--eval=show-expression: ; @echo {expression}"
    return call("make", "-s", "--no-print-directory", rule, "show-expression", cwd=BUILD).split()


def library_sources():
    return from_makefile("$(filter %.c,$(libcommon_la_SOURCES) $(libmarkus_la_SOURCES))")


def _built_object(source):
    (found,) = [
        path
        for target in ("libcommon", "libmarkus")
        if (path := BUILD / source.parent / ".libs" / f"{target}_la-{source.stem}.o").exists()
    ]
    return found


def _copy_source(copy, edits):
    for folder in ("src", "gc", "include"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(BUILD / "config.h", copy)
    for edit in edits:
        edit.apply(copy)


def _build(copy, changes, flags, extra_sources, library):
    edits = [change for change in changes if isinstance(change, Edit)]
    wraps = [change for change in changes if isinstance(change, Wrap)]
    _copy_source(copy, edits)
    if wraps:
        shared = '#include "os/ranges.h"\nstatic range_set kept;\n'
        (copy / "wraps.c").write_text(shared + "".join(wrap.source() for wrap in wraps))
        extra_sources = [*extra_sources, copy / "wraps.c"]
    edited = {edit.path for edit in edits}
    everything = flags or any(not path.endswith(".c") for path in edited)
    cflags = from_makefile("$(CFLAGS)")
    compiler = [*CC, *PREPROCESSOR_FLAGS]
    compiler += ["-fPIC", *from_makefile("$(library_cflags)"), *cflags, *flags]

    def object_of(source):
        if not (everything or str(source) in edited or source.is_absolute()):
            return _built_object(source)
        output = library.parent / f"{source.parent.name}-{source.stem}.o"
        call(*compiler, "-w", "-c", source, "-o", output, cwd=copy)
        return output

    sources = [*map(Path, library_sources()), *extra_sources]
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(object_of, sources))
    linker = [*CC, "-shared", *cflags, *flags, *objects, *from_makefile("$(library_ldflags)")]
    linker += [f"-Wl,--wrap={wrap.name}" for wrap in wraps]
    call(*linker, "-Wl,-soname,libmarkus.so.1", "-o", library, cwd=BUILD)


def build_variant(*edits, flags=(), extra_sources=()):
    """Returns the library, changed by each Edit or Wrap; the Wraps share a range_set `kept`.

    A relative extra source is taken from tests/. The result is cached.
    """
    extra_sources = [TESTS / source for source in extra_sources]
    digest = hashlib.sha256(repr((edits, flags)).encode())
    for path in [LIBRARY, Path(__file__), *extra_sources]:
        digest.update(path.read_bytes())
    folder = BUILD / "test-variants" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libmarkus.so"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another pytest worker may want the same.
        if not library.exists():
            with tempfile.TemporaryDirectory(prefix="markus-variant-") as copy:
                _build(Path(copy), edits, flags, extra_sources, folder / "partial.so")
            (folder / "partial.so").replace(library)
    return library


def build_with_parts(folder, source, parts, *edits, sanitize):
    """Returns a sanitized program, made in `folder` from a file of tests/ and library parts."""
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    _copy_source(folder, edits)
    flags = ["-std=gnu11", "-O1", "-g", "-pthread", "-fno-strict-aliasing", *PREPROCESSOR_FLAGS]
    flags += [f"-fsanitize={sanitize}", "-fno-sanitize-recover=all"]
    flags += ["-ffunction-sections", "-Wl,--gc-sections"]  # What is not called needs no company.
    call("clang", *flags, TESTS / source, *parts, "-o", "program", cwd=folder)
    return folder / "program"


# What --enable-debug does.
DEBUG = Edit("config.h", "#define DEBUG_CHECKS ", "#define DEBUG_CHECKS 1 // ")

# As if a hypervisor stole all the time of every thread but the one that asks.
STILL_CLOCKS = Edit(
    "src/world/blocked.c",
    "(uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec",
    "(id == sys_gettid()) * ((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec)",
)
NO_COUNT_OF_TURNS = Wrap("world/witness.h", "uint64_t witness_turns(pid_t id)", "return 1;")
