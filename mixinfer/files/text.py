"""Text files as tables. Arrow parses the cells, and refuses a line with too few or too many."""

import gzip
import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.files.binary import arrow_values
from mixinfer.files.table import EventTable, is_huge
from mixinfer.files.text_layout import COMMENT, MISSING, SPACES, Layout, find_layout, is_number
from mixinfer.support.validation import Array

HEAD_LINES = 200  # enough to pass any preamble and see the layout
MAX_LINE = 2**17  # characters; a file without line ends would else be read whole
CHUNK_CHARACTERS = 2**22  # parsed at once, which bounds the memory
# "1,234" could hold a thousands comma, so it is no evidence.
DECIMAL_COMMA = re.compile(r"[-+−]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][-+]?\d+)?")


@contextmanager
def open_text(path: Path, decimal: str | None) -> Iterator[EventTable]:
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
            rest = iter(lambda: file.read(CHUNK_CHARACTERS) + file.readline(), "")
            for numbers, text in _event_lines(chain(["".join(head[layout.first_line :])], rest), layout, path):
                parse = partial(_parse, text, numbers, layout, decimal=decimal)
                yield [_exact(values, place, parse) for place, values in zip(types, parse(types), strict=True)]

        yield EventTable(layout.offered_names, chunks)


def _exact(values: Array, place: int, parse: Callable[[dict[int, type]], list[Array]]) -> Array:
    """The column again as integers, if it holds whole numbers that doubles have rounded."""
    if values.dtype.kind == "f" and is_huge(values):
        with suppress(ValueError):  # then they are real numbers after all
            return parse({place: np.uint64 if values.max() >= 2**63 else np.int64})[0]
    return values


def _cell_type(layout: Layout, name: str) -> type:
    """One number makes a column numeric, so that a spoilt cell is an error and never turns it into text."""
    place = layout.names.index(name)
    cells = {row[place] for row in layout.sample if place < len(row)} - {"", *MISSING}
    if not cells or any(map(is_number, cells)):
        return float
    return bool if {cell.lower() for cell in cells} <= {"true", "false"} else str


def _event_lines(blocks: Iterator[str], layout: Layout, path: Path) -> Iterator[tuple[Array, str]]:
    """Each block's lines that hold events, after their line numbers."""
    start, blank = layout.first_line + 1, layout.separator + " \t\n"
    no_event = re.compile(rf"\n((?=[{layout.separator} \t]*(?:\n|$)|{COMMENT.pattern}).*)")
    first_blank, warned = 0, False
    for block in filter(None, blocks):
        # Runs of events, with the line that is none between each two.
        parts, runs = no_event.split("\n" + block.removesuffix("\n")), []
        for run, line in zip_longest(parts[::2], parts[1::2]):
            runs.append(np.arange(start, start := start + run.count("\n")))
            if line is not None:
                # Some programs write an event with no values as a blank line, or as bare separators.
                if not line.strip(blank) and line.count(layout.separator) + 1 == len(layout.names):
                    first_blank = first_blank or start
                start += 1
        numbers = np.concatenate(runs)
        if not len(numbers):
            continue
        if not warned and 0 < first_blank < numbers[-1]:
            warnings.warn(
                f"{path}: empty rows were skipped, the first at line {first_blank}. "
                "If they stand for events with missing values, correct the file.",
                stacklevel=2,
            )
            warned = True
        yield numbers, "".join(parts[::2])[1:]


def _parse(lines: str, numbers: Array, layout: Layout, types: dict[int, type], decimal: str) -> list[Array]:
    import pyarrow as pa
    from pyarrow import csv

    if layout.separator == SPACES:
        lines = " ".join(lines.replace("\n", " \0 ").split()).replace(" \0 ", "\n")  # all lines in one split
    text = lines.replace("−", "-").encode() + b"\n"  # the minus sign of typeset tables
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
    if len(table) != len(numbers):
        raise ValueError(f"A quoted cell after line {numbers[0] - 1} runs over its line. Close the quote.")
    return [arrow_values(column.chunk(0)) for column in table.columns]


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
