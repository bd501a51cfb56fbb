"""Writes results as an HTML page, as Markdown tables, and as one chart."""

import base64
from pathlib import Path

import jinja2

from ..results import Results
from ..suites import SUITES
from . import figures, opening, paper, tables


def _data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def html(results: Results) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["data_url"] = _data_url
    sections = [
        (suite, figures.suite_figures(results, suite), tables.suite_tables(results, suite))
        for suite in SUITES
        if results.of_suite(suite.name)
    ]
    return environment.get_template("page.html").render(
        machine=results.machine,
        opening=opening.sentences(results),
        legend=tables.legend(results),
        summary=tables.headline_table(results),
        problems=tables.problems(results),
        sections=sections,
        paper=paper,
        paper_table=paper.table(results),
        comparisons=paper.comparisons(results),
        method=tables.method_tables(results),
    )


def markdown(results: Results) -> str:
    def items(lines: list[str]) -> str:
        return "".join(f"- {tables.escape_markdown(line)}\n" for line in lines)

    details = [*tables.all_tables(results), paper.table(results), *tables.method_tables(results)]
    parts = [
        items(opening.sentences(results)),
        *(table.as_markdown() for table in tables.headline_table(results)),
        tables.legend(results) + "\n",
        items(tables.problems(results)),
        *(table.as_markdown() for table in details),
    ]
    return "\n".join(filter(None, parts))


def text(results: Results) -> str:
    def paragraph(lines: list[str]) -> str:
        return "".join(f"{line}\n" for line in lines)

    parts = [
        paragraph(opening.sentences(results)),
        *(table.as_text() for table in tables.headline_table(results)),
        paragraph(tables.problems(results)),
        *(table.as_text() for table in tables.all_tables(results) if table.in_terminal),
        tables.legend(results),
    ]
    return "\n".join(filter(None, parts))


def write(results: Results, folder: Path) -> list[Path]:
    """Returns the files that it wrote."""
    contents = {
        folder / "report.html": html(results),
        folder / "tables.md": markdown(results),
        folder / "headline.svg": figures.headline_chart(results),
    }
    for path, content in contents.items():
        if content:
            path.write_text(content, encoding="utf-8")
    return [path for path, content in contents.items() if content]
