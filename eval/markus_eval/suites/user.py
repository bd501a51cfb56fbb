"""The user's own program, described in a TOML file."""

import difflib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from ..apps.service import SEARCH_PATH
from ..benchmark import Settings
from ..command import Command
from ..paths import InputError
from ..results import VARYING_OUTPUT, Run

FORMAT = 1
RESERVED_VARIABLES = ("LD_PRELOAD", "MARKUS_OPTIONS")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_filled(value: Any) -> bool:
    return _is_text(value) and bool(value.strip())


def _is_command(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _is_filled(value[0]) and all(map(_is_text, value))
    return _is_filled(value)


def _is_environment(value: object) -> bool:
    return isinstance(value, dict) and all(
        _is_filled(name) and "=" not in name and _is_text(text) for name, text in value.items()
    )


def _is_pattern(value: Any) -> bool:
    try:
        return _is_filled(value) and bool(re.compile(value.encode()))
    except re.error:
        return False


A_COMMAND = "a list of strings, or a string for the shell"
KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "format": (lambda value: type(value) is int and value == FORMAT, str(FORMAT)),
    "name": (lambda value: _is_filled(value) and min(value) >= " ", "a string of one line"),
    "command": (_is_command, A_COMMAND),
    "prepare": (_is_command, A_COMMAND),
    "directory": (_is_filled, "a path"),
    "stdin": (_is_filled, "a path"),
    "env": (_is_environment, "a table of strings"),
    "timeout_s": (
        lambda value: type(value) in (int, float) and 0 < value < 1e9,
        "a positive number of seconds",
    ),
    "compare_output": (lambda value: isinstance(value, bool), "true or false"),
    "ignore_lines": (_is_pattern, "a regular expression"),
    "exit_status": (lambda value: type(value) is int and 0 <= value < 256, "from 0 to 255"),
}


def _argv(command: str | list[str]) -> list[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else command


@dataclass(kw_only=True)
class UserProgram(Command):
    file: Path
    preparation: list[str]

    def prepare(self, inputs: Path) -> None:
        """The preparation may be what makes the program and its input."""
        assert self.directory
        if self.preparation:
            done = subprocess.run(
                ["env", *(f"{key}={value}" for key, value in self.env.items()), *self.preparation],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode:
                cause = f"exit status {done.returncode}\n{done.stderr[-2000:]}"
                raise InputError(f"{self.file}: prepare: {cause}")
        program = self.argv[0]
        located = self.directory / program if "/" in program else program
        if not shutil.which(located, path=self.env.get("PATH", SEARCH_PATH)):
            raise InputError(f"{self.file}: command: there is no executable {located}")
        stdin = self.directory / self.stdin
        if stdin.is_dir() or not os.access(stdin, os.R_OK):
            raise InputError(f"{self.file}: stdin: cannot read {stdin}")

    def advice(self, run: Run) -> str:
        if run.status == VARYING_OUTPUT:
            return (
                f"in {self.file}, give ignore_lines = 'PATTERN' for the lines that vary,"
                " or compare_output = false"
            )
        if status := re.match(r"exit status (\d+)", run.detail):
            return f"if that is expected, put exit_status = {status[1]} in {self.file}"
        return ""


def _read_table(path: Path) -> dict[str, Any]:
    try:
        table = tomli.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: TOML must be saved as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    for key, value in table.items():
        if key not in KEYS:
            similar = difflib.get_close_matches(key, KEYS, 1)
            hint = f"did you mean {similar[0]}?" if similar else f"the keys are {', '.join(KEYS)}"
            raise InputError(f"{path}: {key}: no such key; {hint}")
        is_valid, expected = KEYS[key]
        if not is_valid(value):
            raise InputError(f"{path}: {key}: must be {expected}, not {value!r}")
    if "command" not in table:
        raise InputError(f"{path}: command: missing; it is {A_COMMAND}")
    for name in table.get("env", {}):
        if name in RESERVED_VARIABLES:
            raise InputError(f"{path}: env.{name}: the harness sets this; use --allocator")
    return table


def read_program(path: Path) -> UserProgram:
    table = _read_table(path)
    directory = path.parent.absolute() / os.path.expanduser(table.get("directory", "."))
    if not directory.is_dir():
        raise InputError(f"{path}: directory: there is no folder {directory}")
    return UserProgram(
        file=path,
        name=table.get("name", path.stem),
        argv=_argv(table["command"]),
        preparation=_argv(table.get("prepare", [])),
        directory=directory,
        stdin=os.path.expanduser(table.get("stdin", os.devnull)),
        env=table.get("env", {}),
        timeout_s=table.get("timeout_s", 600),
        compare_output=table.get("compare_output", True),
        ignored_lines=table.get("ignore_lines", ""),
        exit_status=table.get("exit_status", 0),
        log_audits=True,
    )


def programs(settings: Settings) -> list[Command]:
    by_name: dict[str, UserProgram] = {}
    for program in map(read_program, settings.programs):
        if program.name in by_name:
            other = by_name[program.name].file
            raise InputError(f"{program.file}: name: {other} is also named {program.name!r}")
        by_name[program.name] = program
    return list(by_name.values())
