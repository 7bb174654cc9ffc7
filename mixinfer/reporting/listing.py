"""One table of a report, as text, CSV and LaTeX. Users' names stay text in each."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mixinfer.files.spreadsheets import write_csv
from mixinfer.support import display
from mixinfer.support.saving import PathLike, whole_file

_TEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the end of a row, these two would be its options
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "→": r"$\to$",
    "\n": " ",
}


class Measured(NamedTuple):
    """A value with its standard error."""

    value: float
    error: float

    def __str__(self) -> str:
        if not (math.isfinite(self.error) and self.error > 1e-9 * abs(self.value)):
            return _shown(self.value)
        if (decimals := 1 - math.floor(math.log10(self.error))) > 5:
            return f"{self.value:.3g} ± {self.error:.2g}"
        return " ± ".join(f"{round(each, decimals) + 0:.{max(decimals, 0)}f}" for each in self)


@dataclass(frozen=True, repr=False)
class Listing:
    """A table of a :class:`Report`. Print it, or write it for a spreadsheet or a paper.

    Attributes
    ----------
    caption, header, rows
        A cell is text, a number, a pair of a value and its error, or None.
    widest
        The most columns to show beside the first. A wider table is shown in several parts.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    widest: int = 6

    def parts(self) -> Iterator[list[list[str]]]:
        """The header and the rounded rows, in runs of columns. A run leaves out the rows that are blank in it."""
        count = max(math.ceil((len(self.header) - 1) / self.widest), 1)
        step = max(math.ceil((len(self.header) - 1) / count), 1)
        for start in range(1, max(len(self.header), 2), step):
            header, *rows = ([_shown(each) for each in (row[0], *row[start : start + step])] for row in self._lines)
            yield [header, *(row for row in rows if any(row[1:]) or count == 1)]

    @property
    def _lines(self) -> list[Sequence[Any]]:
        return [self.header, *self.rows]

    def __repr__(self) -> str:
        return "\n".join([display.paragraph(self.caption), "\n\n".join(map(display.columns, self.parts()))])

    def _repr_html_(self) -> str:
        return "".join(map(display.html_table, self.parts()))

    def to_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the unrounded numbers, with each error in a column of its own."""
        paired = [any(isinstance(cell, Measured) for cell in column) for column in zip(*self._lines, strict=True)]

        def spread(row: Sequence[Any]) -> Iterator[Any]:
            for cell, two in zip(row, paired, strict=True):
                error = f"{cell} error" if row is self.header else None
                yield from cell if isinstance(cell, Measured) else (cell, error)[: 1 + two]

        with whole_file(path, overwrite=overwrite) as scratch:
            write_csv(Path(scratch), list(spread(self.header)), (list(spread(row)) for row in self.rows))

    def to_latex(self) -> str:
        """A ``tabular`` for each part, to ``\\input`` in a ``table``. It needs no package."""
        blocks = []
        for part in self.parts():
            header, *rows = (" & ".join(map(_tex, row)) + r" \\" for row in part)
            begin = rf"\begin{{tabular}}{{l{'r' * (len(part[0]) - 1)}}}"
            blocks.append("\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]))
        return f"% {' '.join(self.caption.split())}\n" + "\n\n\\medskip\n".join(blocks) + "\n"


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def _tex(text: str) -> str:
    def sign(letter: str) -> str:
        words = unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split()
        if len(words) == 4 and words[:3] == ["GREEK", "SMALL", "LETTER"] and words[3] != "OMICRON":
            return f"$\\{words[3].lower()}$"
        if letter in "ΓΔΘΛΞΠΣΥΦΨΩ":
            return f"$\\{words[3].capitalize()}$"
        return _TEX.get(letter, letter)

    return "".join(map(sign, text))
