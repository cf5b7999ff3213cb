"""The HTML elements of a report. Each function escapes the text that it is given."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import chain, repeat

import pandas as pd
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from wineclass.ui.figures.style import FigureSpec
from wineclass.ui.formatting import format_cells, select_first_rows
from wineclass.ui.widgets import read_assets

MAX_ROWS = 1000
PAGE_WIDTH = 680  # pixels that fit between the margins of A4 and of Letter paper
PAGE_CHARACTERS = 108  # that fit in a row of a table
MAX_COLUMN_CHARACTERS = 22  # longer cells wrap
BOLD_WIDTH = 1.25  # of a header's character, relative to a cell's
DRAW_SCRIPT = """
for (const script of document.querySelectorAll("figure script")) {
  const { data, layout } = JSON.parse(script.textContent);
  Plotly.newPlot(script.previousElementSibling, data, layout, { staticPlot: true });
}
"""


def render_document(title: str, body: str) -> str:
    """Return a page that needs no other file. Only a page with figures includes plotly."""
    scripts = [get_plotlyjs(), DRAW_SCRIPT] if "<figure" in body else []
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{read_assets('report.css')}</style>\n{render_title(title)}{body}\n"
        f"{''.join(f'<script>{script}</script>' for script in scripts)}</html>"
    )


def render_section(title: str, *parts: str) -> str:
    """Return the rendered `parts` under a heading, or nothing if they are all empty."""
    return f"<h2>{escape(title)}</h2>{''.join(parts)}\n" if any(parts) else ""


def render_paragraphs(*lines: str) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines if line)


def render_title(title: str) -> str:
    return f"<h1>{escape(title)}</h1>"


def render_headline(text: str, alert: str = "") -> str:
    """Return the decision in a box, with `alert` marked as needing action."""
    marked = f" <mark>{escape(alert)}</mark>" if alert else ""
    return f'<p class="headline{" danger" if alert else ""}">{escape(text)}{marked}</p>'


def render_warning(text: str) -> str:
    return f'<p class="caution">{escape(text)}</p>'


def render_facts(facts: Mapping[str, object]) -> str:
    """Return a list of titles and values, without the values that are empty."""
    rows = [f"<dt>{escape(k)}</dt><dd>{escape(str(v))}</dd>" for k, v in facts.items() if v != ""]
    return f"<dl>{''.join(rows)}</dl>" if rows else ""


def render_signature() -> str:
    fields = "".join(f"<span>{title}</span>" for title in ("Name", "Date", "Signature"))
    return f'<div class="signature">{fields}</div>'


def render_table(table: pd.DataFrame, severities: Sequence[str] = ()) -> str:
    """Return the table, split to fit the page's width. Each part repeats the first column.

    `severities` has each row's CSS class, or "".
    """
    head = select_first_rows(table, MAX_ROWS)
    rows = [[str(name) for name in head.columns], *format_cells(head)]
    widths = []
    for name, *cells in zip(*rows, strict=True):
        header_width = BOLD_WIDTH * max(map(len, re.split("(?<=[ _])", name)))
        widths.append(min(max([header_width, *map(len, cells)]), MAX_COLUMN_CHARACTERS) + 2)
    parts = [[0]]
    for column in range(1, len(widths)):
        if sum(widths[index] for index in parts[-1]) + widths[column] > PAGE_CHARACTERS:
            parts.append([0])
        parts[-1].append(column)

    header = [f"<th>{escape(name).replace('_', '_<wbr>')}</th>" for name in rows[0]]
    body = [[_render_cell(cell) for cell in cells] for cells in rows[1:]]

    def render_rows(rows: list[list[str]], columns: list[int], classes: Sequence[str] = ()) -> str:
        return "".join(
            f"<tr{f' class={name}' if name else ''}>{''.join(row[i] for i in columns)}</tr>"
            for row, name in zip(rows, chain(classes, repeat("")), strict=False)
        )

    footer = f"The first {len(head):,} of {len(table):,} rows." if len(head) < len(table) else ""
    return "".join(
        f"<table><thead>{render_rows([header], columns)}</thead>"
        f"{render_rows(body, columns, severities)}</table>"
        for columns in parts
    ) + render_paragraphs(footer)


def _render_cell(text: str) -> str:
    # A browser would break short ids and numbers too, to make room for long cells.
    return f"<td{' class=long' if len(text) > MAX_COLUMN_CHARACTERS else ''}>{escape(text)}</td>"


def render_figure(caption: str, figure: FigureSpec, height: int, width: int = PAGE_WIDTH) -> str:
    # to_json_plotly escapes < and >, so no text can end the script.
    layout = figure["layout"] | {"width": width, "height": height}
    return (
        f'<figure style="width:{width}px"><figcaption>{escape(caption)}</figcaption><div></div>'
        f'<script type="application/json">{to_json_plotly(figure | {"layout": layout})}</script>'
        "</figure>"
    )
