"""Rewrites the lists of options and statistics in the manual; `make reference` runs it.

Standard input is the output of `markus options --json`. With --check, nothing is written, and
the exit status says whether the manual is current.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Option = dict[str, Any]
GENERATED = re.compile(r"(Begin generated[^\n]*\n).*?([^\n]*End generated)", re.DOTALL)


def statistics() -> list[tuple[str, str]]:
    return re.findall(r'^ +X\((\w+), "(.*)"\)', (ROOT / "include/markus.h").read_text(), re.M)


def in_units(values: str) -> str:
    """Shortens the limits of a size: 4096 becomes 4K."""

    def shorten(match: re.Match[str]) -> str:
        number, units = int(match[0]), ["", "K", "M", "G", "T"]
        while number and number % 1024 == 0 and len(units) > 1:
            number, units = number // 1024, units[1:]
        return f"{number}{units[0]}"

    return re.sub(r"\d+", shorten, values)


def value_range(option: Option) -> str:
    """The limits of a number or size, and otherwise nothing."""
    limits = re.search(r"\d+ to \d+", option["values"])
    if not limits:
        return ""
    return in_units(limits[0]) if option["syntax"] == "SIZE" else limits[0]


def markdown_options(options: list[Option]) -> Iterator[str]:
    yield "\n| Option | Values | Default | Live | Meaning |\n|---|---|---|---|---|"
    for option in options:
        syntax = option["syntax"]
        values = syntax.lower() if syntax.isupper() else f"`{syntax.replace('|', '`, `')}`"
        default = f"`{option['default']}`" if option["default"] else ""
        live = "yes" if option["anytime"] else ""
        cells = [f"`{option['name']}`", value_range(option) or values, default, live]
        yield f"| {' | '.join(cells)} | {option['help']} |"
    yield ""


def markdown_statistics() -> Iterator[str]:
    yield "\n| Statistic | Meaning |\n|---|---|"
    yield from (f"| `{name}` | {meaning} |" for name, meaning in statistics())
    yield ""


def roff(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-")


def sentence(text: str) -> str:
    return roff(f"{text[0].upper()}{text[1:]}.")


def roff_options(options: list[Option]) -> Iterator[str]:
    for option in options:
        font = "I" if option["syntax"].isupper() else "B"
        value = rf"=\f{font}{roff(option['syntax'])}\fR"
        flag = roff("--" + option["name"].replace("_", "-"))
        yield ".TP"
        yield rf"\fB{flag}\fR" + (f"[{value}]" if option["switch"] else value)
        yield sentence(option["help"])
        if value_range(option):
            yield f"From {value_range(option)}."
        if option["default"]:
            yield f"The default is {roff(option['default'])}."


def roff_statistics() -> Iterator[str]:
    for name, meaning in statistics():
        yield f".TP\n.I {name}\n{sentence(meaning)}"


def main() -> int:
    options = json.load(sys.stdin)["options"]
    lists = {
        "docs/manual/options.md": markdown_options(options),
        "docs/manual/linking.md": markdown_statistics(),
        "packaging/markus.1": roff_options(options),
        "packaging/markus.3": roff_statistics(),
    }
    status = 0
    for name, lines in lists.items():
        old = (ROOT / name).read_text()
        markers = GENERATED.search(old)
        if not markers:
            sys.exit(f"{name} has lost the markers around its generated part")
        new = old[: markers.end(1)] + "\n".join(lines) + "\n" + old[markers.start(2) :]
        if new != old and "--check" in sys.argv:
            print(f"{name} is out of date; run `make -C build reference`", file=sys.stderr)
            status = 1
        elif new != old:
            (ROOT / name).write_text(new)
    return status


if __name__ == "__main__":
    sys.exit(main())
