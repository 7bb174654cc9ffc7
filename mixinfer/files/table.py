"""What every format offers, and how names are looked up in it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mixinfer.support.validation import Array, listed, one_of

CHUNK_ROWS = 2**18  # 2 MB for a column of doubles, so that a selection never holds a whole file
EXACT_IN_DOUBLES = 2**53  # whole numbers from here on, such as event numbers, must stay integers


@dataclass(frozen=True)
class EventTable:
    """An open table of events: `chunks(names)` yields those columns, a run of rows at a time."""

    names: Sequence[str]
    chunks: Callable[[list[str]], Iterator[list[Array]]]
    rows: int = 0  # where the format records it; only a hint for reserving memory


def table_of_arrays(arrays: Mapping[str, Any]) -> EventTable:
    """Columns that have a length and can be sliced."""

    def chunks(names: list[str]) -> Iterator[list[Array]]:
        columns = [arrays[name] for name in names]
        for name in (name for name, each in zip(names, columns, strict=True) if getattr(each, "shape", None) == ()):
            raise not_flat(name, "a single value")
        lengths = {name: len(column) for name, column in zip(names, columns, strict=True)}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length, so are not of the same events: {lengths}.")
        for start in range(0, len(columns[0]) or 1, CHUNK_ROWS):
            yield [column[start : start + CHUNK_ROWS] for column in columns]

    return EventTable(list(arrays), chunks)


def is_huge(values: Array) -> bool:
    """Whether doubles could not tell some of these numbers from the next whole one."""
    return bool(np.fmax.reduce(values, None, initial=0) >= EXACT_IN_DOUBLES) or bool(
        np.fmin.reduce(values, None, initial=0) <= -EXACT_IN_DOUBLES
    )


def as_text(values: Array) -> Array:
    """Bytes or objects as text, without the spaces that pad a fixed width. None and NaN are blank."""
    if values.dtype == object:
        cells = [each if isinstance(each, str | bytes) else "" for each in values.tolist()]
        values = np.array([each.decode() if isinstance(each, bytes) else each for each in cells], dtype=str)
    return np.strings.strip(np.strings.decode(values) if values.dtype.kind == "S" else values)


def numbered_names(count: int) -> list[str]:
    """Names for columns that have none."""
    return [f"column{index}" for index in range(count)]


def not_flat(name: str, holds: str) -> ValueError:
    """The refusal of a column that has no single value per event."""
    return ValueError(
        f"Column {name!r} holds {holds}, not one value per event. Reduce it to one (the leading value, a sum "
        "or a count) and save that as a column of its own, or choose another column."
    )


def find_name(wanted: str, names: Sequence[str], kind: str = "column") -> str:
    """The file's spelling of `wanted`. Letter case counts only where it tells two names apart."""
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if name.casefold() == wanted.casefold()]
    if len(found) > 1:
        raise ValueError(f"{wanted!r} could be any of the {kind}s {found}. Give each a name of its own.")
    return found[0] if found else one_of(wanted, names, kind)


def match_columns(wanted: Sequence[str] | None, names: Sequence[str]) -> dict[str, str]:
    """The file's name for each column asked for, with patterns expanded in the file's order."""
    if wanted is None:
        if len(names) != 1:
            raise ValueError(f"It has {len(names)} columns, so name those to read: {listed(names)}.")
        wanted = names
    matched = {}
    for entry in wanted:
        hits = []
        if not any(name.casefold() == entry.casefold() for name in names):  # "E[GeV]" may be no pattern
            hits = [name for name in names if fnmatchcase(name, entry)]
            hits = hits or [name for name in names if fnmatchcase(name.casefold(), entry.casefold())]
        matched.update({key: find_name(key, names) for key in hits or [entry]})
    return matched


def choose_tree(tree: str | None, trees: Collection[str], kind: str) -> str:
    """The table to read from a file that can hold several."""
    if not trees:
        raise ValueError(f"It holds no {kind} of events. Choose a file with one row per event.")
    if tree is not None:
        return find_name(tree.strip("/") or "/", list(trees), kind)
    if len(trees) > 1:
        raise ValueError(f"It holds {len(trees)} {kind}s: {listed(trees)}. Choose one with the tree option.")
    return next(iter(trees))
