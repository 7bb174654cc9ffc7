"""Where the events lie in a text file, judged from its first lines.

The csv module's sniffer finds the separator. Which lines are events is decided here, because readers that
guess it (DuckDB's, for one) skip the events above a ragged line as a title and take a spreadsheet's
"#DIV/0!" for a comment, all in silence.
"""

import csv
import re
from dataclasses import dataclass
from statistics import median_high

from mixinfer.files.table import numbered_names

SPACES = " "
SEPARATORS = "\t;|,"  # the comma comes last, since beside another separator it is a decimal comma
MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]
NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,]*(e[-+−]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
UNIT = re.compile(r"[\[(].*[])]|[kMGTP]?eV.*|deg(rees)?|rad|Hz|[kcm]?m|[mn]?s|-")
GEANT4_MARK = "#class tools::wcsv::ntuple"


@dataclass(frozen=True)
class Layout:
    """A table's separator and column names, the line where its events start, and a sample of them."""

    separator: str
    names: list[str]
    first_line: int
    sample: list[list[str]]

    @property
    def offered_names(self) -> list[str]:
        """The names, less the empty column that a separator at the end of each line makes."""
        unnamed = len(self.names) > 1 and self.names[-1] == numbered_names(len(self.names))[-1]
        return self.names[:-1] if unnamed and not any(row[-1] for row in self.sample) else self.names


def find_layout(head: list[str]) -> Layout:
    """The layout of the table that starts in these lines."""
    filled = [line for line in head if line.strip()]
    if not filled:
        raise ValueError("It is empty. A table of no events still needs its row of column names.")
    if filled[0].startswith(GEANT4_MARK):
        return _geant4_layout(head)
    body = [line for line in filled if not COMMENT.match(line)] or filled[-1:]
    separator = _sniff_separator(body[len(body) // 2 :][-20:])  # the later lines are clear of any title
    if separator == "," and not any("," in line for line in body if not _is_event(_cells(line, ","))):
        # Under a header with no commas in it, they are decimal commas.
        separator = separator if _is_event(_cells(body[0], ",")) else SPACES
    return _locate_table(head, separator)


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, or a mark for a missing one."""
    return cell in MISSING or bool(NUMBER.fullmatch(cell))


def _geant4_layout(head: list[str]) -> Layout:
    """Geant4 gives the separator's character code, and each column's type and name, in comments."""
    text = "".join(head)
    code = re.search(r"(?m)^#separator (\d+)", text)
    separator = chr(int(code[1])) if code else ","
    names = [name.strip() for name in re.findall(r"(?m)^#column \S+ (.+)", text)]
    events = [_cells(line, separator) for line in head if line.strip() and not COMMENT.match(line)]
    return Layout(separator, names, 0, events)


def _sniff_separator(lines: list[str]) -> str:
    # One ragged line would make the sniffer give up, so it sees only the typical ones.
    counts = [sum(map(line.count, SEPARATORS)) for line in lines]
    typical = [line for line, count in zip(lines, counts, strict=True) if count == median_high(counts)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff("".join(typical), SEPARATORS).delimiter or SPACES
    except csv.Error:
        return SPACES


def _locate_table(head: list[str], separator: str) -> Layout:
    """The header is the row of names above the first event, and anything above that is a title."""
    rows = {index: _cells(line, separator) for index, line in enumerate(head) if line.strip(separator + " \n")}
    body = [index for index in rows if not COMMENT.match(head[index])]
    events = [index for index in body if _is_event(rows[index])]

    def layout(header: list[str], first_line: int) -> Layout:
        names = [name or number for name, number in zip(header, numbered_names(len(header)), strict=True)]
        return Layout(separator, names, first_line, [rows[index] for index in body if index >= first_line])

    def fullest(indices: list[int]) -> Layout:
        # The fullest row wins over a padded title; the first such, over a row of units or a spoilt event.
        index = max(indices, key=lambda index: sum(map(bool, rows[index])))
        return layout(rows[index], index + 1)

    if not rows:
        raise ValueError("It has neither column names nor events.")
    if not events:
        return fullest(body or [max(rows)])
    typical = rows[events[len(events) // 2]]
    width = len(typical)
    aligned = [index for index in rows if len(rows[index]) == width]
    first = next(
        index
        for index in events
        if index in aligned
        and all(is_number(cell) for cell, like in zip(rows[index], typical, strict=True) if is_number(like))
    )
    above = [index for index in aligned if index < first and not _is_event(rows[index])]
    headers = [index for index in above if index in body] or above[-1:]
    if width == 1:  # a one-word title differs from a name only by the empty line below it
        headers = [index for index in headers if any(rows.get(index + 1, [])) or index == headers[-1]]
    while width > 1 and len(headers) > 1 and _is_title(head, headers[0], rows[headers[-1]], separator):
        del headers[0]
    if headers:
        return fullest(headers)

    first = next(index for index in events if index in aligned or 2 * _numbers(rows[index]) >= len(rows[index]))
    if first - 1 in body:
        if width == 1:
            return layout([head[first - 1].strip()], first)
        raise ValueError(
            f"Line {first} has {len(rows[first - 1])} names, but the events have {width} cells. "
            "Give each column one name, or start the line with # if it is a title."
        )
    counted = [str(number) for number in range(width)]
    if rows[first] in (counted, ["", *counted[:-1]]) and any("." in head[index] for index in events):
        raise ValueError(
            f"Line {first + 1}, {head[first].strip()!r}, could be an event or pandas' numbering of the "
            "columns. Replace it with column names, or put names above it."
        )
    return layout([""] * width, first)


def _is_title(head: list[str], index: int, below: list[str], separator: str) -> bool:
    """Whether a line that splits into as many words as there are columns is prose above the names `below`."""
    if len(set(below)) < len(below) or any(map(UNIT.fullmatch, below)):
        return False
    set_apart = not head[index + 1].strip(separator + ' "\n')
    spaces = sum(name.count(" ") for name in below)
    return set_apart or (separator != SPACES and head[index].strip().count(" ") > spaces)


def _cells(line: str, separator: str) -> list[str]:
    if COMMENT.match(line):  # NumPy writes its header as a comment
        line = line.lstrip().lstrip("#")
    if separator == SPACES:
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_event(cells: list[str]) -> bool:
    return _numbers(cells) > 0


def _numbers(cells: list[str]) -> int:
    return 1 if cells == [""] else sum(map(is_number, cells))
