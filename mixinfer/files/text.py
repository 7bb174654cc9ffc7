"""Text files as tables. Arrow parses the cells, and refuses a line with too few or too many."""

import gzip
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.checks import Array
from mixinfer.files.binary import arrow_values
from mixinfer.files.table import Table
from mixinfer.files.text_layout import COMMENT, MISSING, SPACES, Layout, find_layout, is_number

HEAD_LINES = 200
MAX_LINE = 2**17
CHUNK_CHARACTERS = 2**22
# "1,234" could hold a thousands comma, so it is no evidence.
DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][-+]?\d+)?")


@contextmanager
def open_text(path: Path, decimal: str | None) -> Iterator[Table]:
    """A table in UTF-8, plain or gzipped."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        head = list(islice(iter(partial(file.readline, MAX_LINE), ""), HEAD_LINES))
        if any(len(line) == MAX_LINE for line in head):
            raise ValueError(f"A line has {MAX_LINE:,} characters or more. Put one event on each line.")
        layout = find_layout(head)
        if decimal is None:
            decimal = "," if any(map(DECIMAL_COMMA.fullmatch, chain.from_iterable(layout.sample))) else "."

        def chunks(names: list[str]) -> Iterator[list[Array]]:
            types = {layout.names.index(name): _cell_type(layout, name) for name in names}
            blocks = chain([head[layout.first_line :]], iter(partial(file.readlines, CHUNK_CHARACTERS), []))
            for numbers, lines in _event_lines(blocks, layout, path):
                yield _parse(lines, numbers, layout, types, decimal)

        yield Table(layout.offered_names, chunks)


def _cell_type(layout: Layout, name: str) -> type:
    """One number makes a column numeric, so that a spoilt cell is an error and never turns it into text."""
    place = layout.names.index(name)
    cells = {row[place] for row in layout.sample if place < len(row)} - {"", *MISSING}
    if not cells or any(map(is_number, cells)):
        return float
    return bool if {cell.lower() for cell in cells} <= {"true", "false"} else str


def _event_lines(blocks: Iterator[list[str]], layout: Layout, path: Path) -> Iterator[tuple[Array, list[str]]]:
    """Each block's lines that hold events, after their line numbers."""
    start, blank = layout.first_line + 1, layout.separator + " \t\n"
    first_blank, warned = 0, False
    for block in blocks:
        kept = [bool(line.strip(blank)) and not ("#" in line and COMMENT.match(line)) for line in block]
        numbers = start + np.flatnonzero(kept)
        for index in np.flatnonzero(np.logical_not(kept)):
            # Some programs write an event with no values as a blank line, or as bare separators.
            line = block[index]
            if not line.strip(blank) and line.count(layout.separator) + 1 == len(layout.names):
                first_blank = first_blank or start + int(index)
        start += len(block)
        if not len(numbers):
            continue
        if not warned and 0 < first_blank < numbers[-1]:
            warnings.warn(
                f"{path}: empty rows were skipped, the first at line {first_blank}. "
                "If they stand for events with missing values, correct the file.",
                stacklevel=2,
            )
            warned = True
        yield numbers, [line for line, keep in zip(block, kept, strict=True) if keep]


def _parse(lines: list[str], numbers: Array, layout: Layout, types: dict[int, type], decimal: str) -> list[Array]:
    import pyarrow as pa
    from pyarrow import csv

    if layout.separator == SPACES:
        lines = [" ".join(line.split()) + "\n" for line in lines]
    text = "".join(lines).encode() + b"\n"
    places = list(map(str, range(len(layout.names))))
    try:
        table = csv.read_csv(
            io.BytesIO(text),
            csv.ReadOptions(column_names=places, use_threads=False, block_size=len(text)),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                column_types={places[place]: pa.from_numpy_dtype(np.dtype(types[place])) for place in types},
                include_columns=[places[place] for place in types],
                null_values=["", " ", *MISSING],
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(_explain(str(error), numbers, layout, decimal)) from None
    if len(table) != len(lines):
        raise ValueError(f"A quoted cell after line {numbers[0] - 1} runs over its line. Close the quote.")
    columns = [arrow_values(column.chunk(0)) for column in table.columns]
    return [np.strings.strip(column) if column.dtype.kind == "U" else column for column in columns]


def _explain(message: str, numbers: Array, layout: Layout, decimal: str) -> str:
    """Arrow's complaint about a block, in terms of the file's lines and names."""
    if cell := re.search(r"column #(\d+): Row #(\d+): .*invalid value (.*)", message):
        return (
            f"Line {numbers[int(cell[2]) - 1]} has {cell[3]} in column {layout.names[int(cell[1])]!r}, which "
            f"is not a number with the decimal mark {decimal!r}. Correct the cell, remove any thousands "
            "separators or row of units, or set the decimal option."
        )
    if ragged := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+)", message):
        return (
            f"Line {numbers[int(ragged[1]) - 1]} has {ragged[3]} cells, but the table has {ragged[2]} "
            "columns. Correct the line, or start it with # if it is no event."
        )
    return message
