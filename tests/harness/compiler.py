"""Builds programs with `markus cc`, and checks what the plugin makes of IR."""

import re
from pathlib import Path

import pytest

from harness.support import BUILD, COMMAND, EMULATOR, ROOT, TESTS, build_once, run

HERE = TESTS / "compiler"
PLUGIN = BUILD / "markus-plugin.so"
LLVM = Path(re.search(r"^LLVM_BINDIR = ?(.*)", (BUILD / "Makefile").read_text(), re.M)[1])
LEVELS = ["-O0", "-O2"]

needs_compiler = pytest.mark.skipif(
    not PLUGIN.exists() or bool(EMULATOR), reason="needs a native build with LLVM 19"
)


def driver(*arguments, language="cc", **keywords):
    """Runs `markus cc` or `markus c++`. Returns a support.Result, whose keywords these are."""
    return run([COMMAND, language, *arguments], library=None, **keywords)


def build(source, protect, *flags):
    """Returns the executable (with -shared, the library) made from one C or C++ file.

    A relative `source` is taken from tests/compiler. The result is cached in the build folder.
    """
    source = HERE / source
    folders = [ROOT / "include", HERE, source.parent]
    command = [COMMAND, "c++" if source.suffix == ".cpp" else "cc", f"--protect={protect}"]
    command += ["-pthread", "-D_GNU_SOURCE=", *(f"-I{folder}" for folder in folders)]
    command = [str(word) for word in (*command, source, *flags)]
    return build_once(command, source, folders, [PLUGIN, COMMAND])


def run_built(program, *arguments, options="", **keywords):
    """Runs what `build` made, with no preload. Returns a support.Result.

    Thousands of these runs abort, and putting names to each stack would take minutes.
    """
    options = ",".join(filter(None, ["report_names=0", options]))
    return run([program, *arguments], options, library=None, **keywords)


def file_check(source, protect, *flags, prefix="CHECK"):
    """Asserts that the instrumented IR matches the CHECK lines in `source`.

    A .ll file goes through the plugin alone, with `flags` for opt. C and C++ go through the driver.
    """
    source = HERE / source
    if source.suffix == ".ll":
        passes = [f"-load-pass-plugin={PLUGIN}", f"-markus-protect={protect}", "-passes=markus"]
        made = run([LLVM / "opt", *passes, *flags, "-S", source], library=None)
    else:
        language = "c++" if source.suffix == ".cpp" else "cc"
        arguments = [f"--protect={protect}", *flags, "-S", "-emit-llvm", source, "-o", "-"]
        made = driver(*arguments, language=language)
    check = [LLVM / "FileCheck", f"--check-prefixes={prefix}", source]
    run(check, library=None, stdin=made.check().stdout).check()
