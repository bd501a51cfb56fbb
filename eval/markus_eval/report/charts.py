"""The few kinds of chart that the figures are made of."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from .summary import NOISE, Cell

# Okabe and Ito's colours, which stay apart for colour-blind readers.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"]
FIXED_COLOURS = {
    "glibc": "#666666",
    "stock": "#666666",
    **dict(zip(["markus", "mimalloc", "jemalloc", "scudo", "unaudited"], PALETTE, strict=False)),
}
NOTHING = "no figure"
LOG_NOTE = "(logarithmic scale)"
MARK_COLOUR = "#b2182b"
MARK_STYLES = ("-", ":")
WIDTH_INCHES = 10
FEWEST_SLOTS = 3  # keeps the bars of a lone group from filling the page
MOST_NUMBERED = 26  # more bars than this leave no room for their numbers
LOG_ABOVE = 6  # a ratio beyond this would flatten the other bars

# Names are the user's text: never mathematics, and still text in the SVG.
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "markus",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "axes.grid.axis": "y",
        "grid.color": "#e6e6e6",
    }
)


class Chart:
    """Panels with one legend, in which a name has the same colour throughout."""

    def __init__(self, panels: int = 1, columns: int = 1, row_inches: float = 2.7) -> None:
        columns = min(columns, panels)
        rows = math.ceil(panels / columns)
        self.figure = Figure(figsize=(WIDTH_INCHES, rows * row_inches + 0.3), layout="constrained")
        self.panels = [self.figure.add_subplot(rows, columns, i + 1) for i in range(panels)]
        self._colours: dict[str, str] = {}
        self._legend: dict[str, Artist] = {}
        self._has_noise = False
        self._columns = columns
        self._drawn: set[Axes] = set()

    def __iter__(self) -> Iterator[Axes]:
        return iter(self.panels)

    def _colour(self, name: str) -> str:
        if name not in self._colours:
            unused = [each for each in PALETTE if each not in self._colours.values()] or PALETTE
            fixed = FIXED_COLOURS.get(name)
            usable = fixed and fixed not in self._colours.values()
            self._colours[name] = fixed if fixed and usable else unused[0]
        return self._colours[name]

    def bars(
        self, axes: Axes, groups: Sequence[str], cells: Mapping[str, Sequence[Cell]], ratio: bool
    ) -> None:
        """Whiskers span the rounds. A failure is written where its bar would be."""
        width = 0.8 / max(len(cells), 1)
        has_room = len(groups) * len(cells) <= MOST_NUMBERED / self._columns
        for number, (name, row) in enumerate(cells.items()):
            for group, cell in enumerate(row):
                x = group - 0.4 + (number + 0.5) * width
                if cell.median is not None:
                    self._bar(axes, name, x, width, cell)
                    # A bar of no height would look like one that is missing.
                    if (has_room and not cell.is_noise) or not cell.median:
                        _write_above(axes, x, cell, ratio)
                elif cell.failure:
                    _write_instead(axes, x, f"{name}: {cell.failure}", "red")
        for group in range(len(groups)):
            if all(row[group] == Cell() for row in cells.values()):
                _write_instead(axes, group, NOTHING, "grey")
        crowded = len(groups) * max(map(len, groups)) > 125 * axes.get_position().width
        axes.set_xticks(range(len(groups)), groups)
        if crowded:
            axes.set_xticks(range(len(groups)), groups, rotation=30, ha="right")
        margin = 0.6 + max(0, FEWEST_SLOTS - len(groups)) / 2
        axes.set_xlim(-margin, len(groups) - 1 + margin)
        axes.margins(y=0.12)
        medians = [cell.median or 0 for row in cells.values() for cell in row]
        if ratio:
            axes.axhline(1, color="black", linewidth=0.7, linestyle="--")
            if any(median > LOG_ABOVE for median in medians):
                log_scale(axes, base=2)
        elif not any(medians):
            axes.set_ylim(0, 1)

    def _bar(self, axes: Axes, name: str, x: float, width: float, cell: Cell) -> None:
        colour = self._colour(name)
        fill = "white" if cell.is_noise else colour
        axes.bar(x, cell.median or 0, width, color=fill, edgecolor=colour, linewidth=0.8)
        axes.vlines(x, cell.least, cell.greatest, color="black", linewidth=0.7)
        self._legend[name] = Patch(color=colour)
        self._has_noise |= cell.is_noise
        self._drawn.add(axes)

    def line(
        self, axes: Axes, name: str, x: Sequence[float], y: Sequence[float], marker: str = ""
    ) -> None:
        marker = "o" if len(x) == 1 else marker  # A line through one point is invisible.
        self._legend[name] = axes.plot(x, y, color=self._colour(name), marker=marker)[0]
        if x:
            self._drawn.add(axes)

    def marks(self, axes: Axes, values: Mapping[str, float]) -> None:
        """Level lines, for figures from elsewhere."""
        for (name, value), style in zip(values.items(), MARK_STYLES, strict=False):
            line = axes.axhline(value, color=MARK_COLOUR, linewidth=1.1, linestyle=style)
            self._legend[name] = line
            axes.set_ylim(top=max(axes.get_ylim()[1], 1.1 * value))

    def _finish(self) -> None:
        """Leaves no panel blank, and no logarithmic axis unannounced."""
        for axes in self.panels:
            if axes not in self._drawn and not axes.texts:
                axes.text(0.5, 0.5, NOTHING, transform=axes.transAxes, ha="center")
            if axes.get_yscale() == "log" and LOG_NOTE not in axes.get_ylabel():
                axes.set_ylabel(f"{axes.get_ylabel()}\n{LOG_NOTE}")
        if self._has_noise:
            self._legend[f"hollow: {NOISE}"] = Patch(facecolor="white", edgecolor="black")

    def svg(self) -> str:
        self._finish()
        # The browser draws the text, so it does not matter which glyphs matplotlib has.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            if self._legend:
                # The space keeps matplotlib from hiding a name that begins with an underscore.
                self.figure.legend(
                    list(self._legend.values()),
                    [f" {name}" for name in self._legend],
                    loc="outside upper center",
                    ncols=6,
                    frameon=False,
                )
            text = io.StringIO()
            self.figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()


def _write_instead(axes: Axes, x: float, text: str, colour: str) -> None:
    place = axes.get_xaxis_transform()
    axes.text(x, 0.02, text, transform=place, rotation=90, ha="center", color=colour)


def _write_above(axes: Axes, x: float, cell: Cell, ratio: bool) -> None:
    value = cell.median or 0
    text = f"{value:.2f}" if ratio else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    # The backing keeps a level line from striking the number through.
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
    place = (x, max(cell.greatest, 0))
    axes.annotate(
        text, place, (0, 3), textcoords="offset points", ha="center", size=7, bbox=backing
    )


def log_scale(axes: Axes, base: int) -> None:
    """With plain numbers at the ticks, since mathematical text is switched off."""
    axes.set_yscale("log", base=base)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
