"""Lists what a build of markus offers its users, one promise to a line.

    PYTHONPATH=tests python -m scripts.offer PREFIX >tests/packaging/releases/VERSION/offer.txt

records a release, which test_promises.py then holds every later build to.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.support import compile_program, run

KINDS = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}


def keys(name, value, path=""):
    """Each key's place and kind. A null says nothing about the kind."""
    if path and value is not None:
        yield f"key {name} {path} {KINDS[type(value)]}"
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys(name, inner, f"{path}.{key}")
    if isinstance(value, list):
        for inner in value:
            yield from keys(name, inner, f"{path}[]")


def of_library(library, header):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    for kind, name in (line.split()[1:] for line in listing.splitlines()):
        if kind != "A":
            yield f"export {name}"
    dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
    yield "soname " + re.search(r"soname: \[(.*)\]", dynamic)[1]
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    for declaration in re.findall(r"^[^#\s].*\bmarkus_\w+\(.*\);", text, re.M):
        yield f"function {declaration}"
    for name, value in re.findall(r"\b(MARKUS_\w+) = (\d+)", text):
        yield f"constant {name} {value}"
    for place, name in enumerate(re.findall(r"^ +X\((\w+),\s", text, re.M)):
        yield f"statistic {place} {name}"


def of_command(command, folder):
    def markus(*arguments):
        return run([command, *arguments], library=None).stdout

    for name in re.findall(r"^  ([a-z+]+) ", markus("--help"), re.M):
        yield f"command {name}"
        for flag in re.findall(r"^  (--[\w-]+)", markus(name, "--help"), re.M):
            yield f"flag {name} {flag}"
    for option, words in re.findall(
        r"^  --([\w-]+)\[?=([\w|]+\|\w+)", markus("run", "--help"), re.M
    ):
        yield from (f"choice {option.replace('-', '_')}={word}" for word in words.split("|"))
    options = json.loads(markus("options", "--json"))
    yield from (f"option {option['name']}" for option in options["options"])
    yield from keys("options", options)
    yield from keys("doctor", json.loads(markus("doctor", "--json")))
    check = markus("run", "sh", "-c", f'"{command}" check --json $$; true')
    yield from keys("check", json.loads(check))

    files = {name: folder / name for name in ("stats_file", "audit_log", "dangling_file")}
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in files.items()]
    markus("run", *flags, compile_program("packaging/releases/dangler.c"))
    yield from keys("stats_file", json.loads(files["stats_file"].read_text()))
    yield from keys("audit_log", json.loads(files["audit_log"].read_text().splitlines()[0]))
    yield from keys("report", json.loads(markus("report", "--json", files["dangling_file"])))


def offer(library, header, command):
    with tempfile.TemporaryDirectory() as folder:
        return {*of_library(library, header), *of_command(command, Path(folder))}


if __name__ == "__main__":
    prefix = Path(sys.argv[1]).resolve()
    found = offer(prefix / "lib/libmarkus.so", prefix / "include/markus.h", prefix / "bin/markus")
    print(*sorted(found), sep="\n")
