"""The one layout of all summaries, as text and as HTML. Cells are plain text."""

import html
import textwrap
from collections.abc import Sequence

WIDTH = 100
Rows = Sequence[Sequence[str]]


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def rounded(value: float, digits: int) -> str:
    """To significant digits, without the exponent that 1200 would get at two."""
    return f"{float(f'{value:.{digits}g}'):g}"


def paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def columns(rows: Rows) -> str:
    """Cells in aligned columns."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def labelled(title: str, rows: Rows) -> str:
    """A title over pairs of a label and a text, which is wrapped."""
    room = WIDTH - 4 - max(len(label) for label, _ in rows)
    lines = [
        ("" if index else label, line) for label, text in rows for index, line in enumerate(textwrap.wrap(text, room))
    ]
    return f"{title}\n{columns(lines)}"


def html_table(rows: Rows, title: str | None = None) -> str:
    """With a title, the first column holds the headings; without one, the first row."""
    left = 'style="text-align:left;vertical-align:top"'

    def cell(text: str, heading: bool) -> str:
        return "<{0} {1}>{2}</{0}>".format("th" if heading else "td", left, html.escape(text))

    body = "".join(
        "<tr>" + "".join(cell(text, not (j if title else i)) for j, text in enumerate(row)) + "</tr>"
        for i, row in enumerate(rows)
    )
    caption = f"<caption {left}><b>{html.escape(title)}</b></caption>" if title else ""
    return f"<table>{caption}{body}</table>"
