"""HDF5 files as tables: groups of columns, datasets of records, and IceCube's table for each key."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.files.table import EventTable, choose_tree, not_flat, table_of_arrays
from mixinfer.support.validation import Array

MAX_NESTING = 16  # links can make groups nest without end
# Each of IceCube's tables starts with these columns. Its index says which rows belong to which event.
EVENT_NUMBERS, EXISTS = ("Run", "Event", "SubEvent", "SubEventStream"), "exists"
INDEX, HEADER = "__I3Index__", "I3EventHeader"


@contextmanager
def open_hdf5(path: Path, tree: str | None) -> Iterator[EventTable]:
    """The group or dataset of records at the path `tree`, which may be left out if there is only one."""
    import h5py

    with h5py.File(path, "r") as file:
        item = None if tree is None else file.get(tree)
        if item is None or not _columns(item):
            tables = _tables(file)
            item = tables[choose_tree(tree, tables, "group")]
        if any("pandas_type" in each.attrs for each in (item, item.parent)):
            raise ValueError("It has pandas' own layout, which can hold pickles. Save it with to_parquet.")
        yield table_of_arrays(_columns(item))


def _tables(file: Any) -> dict[str, Any]:
    """Each table by its shortest path. Links are followed, which h5py's own walk does not do."""
    tables, seen, waiting = {}, {file["/"].id}, deque([("", file["/"])])
    while waiting:
        path, group = waiting.popleft()
        if path.count("/") >= MAX_NESTING:
            raise ValueError(f"Its groups are nested more than {MAX_NESTING} deep. Save a flatter file.")
        keys = _icecube_keys(group)
        if _columns(group):
            tables[path.rstrip("/") or "/"] = group
        for name, item in group.items():
            if item is None or item.id in seen or name == INDEX or name in keys:
                continue
            seen.add(item.id)
            if isinstance(item, Mapping):
                waiting.append((f"{path}{name}/", item))
            elif _fields(item):
                tables[path + name] = item
    return tables


def _fields(item: Any) -> tuple[str, ...]:
    return (item.dtype.names or ()) if getattr(item, "shape", None) else ()


def _columns(item: Any) -> dict[str, Any]:
    if not isinstance(item, Mapping):
        if _is_icecube_table(item):
            return {field: _IceCubeColumn(item, field, item) for field in _fields(item)}
        return {field: _missing_source(item) or item.fields(field) for field in _fields(item)}
    plain = {
        name: _Unreadable(f"Column {name!r} is a link to something that is missing. Restore it.")
        if each is None
        else _missing_source(each) or each
        for name, each in item.items()
        if each is None or (getattr(each, "shape", None) and not _fields(each))
    }
    keys = _icecube_keys(item)
    return plain | _joined(keys, item.get(INDEX, {})) if keys else plain


@dataclass(frozen=True)
class _Unreadable:
    """A column that is listed, so that nothing is hidden, but refused if it is asked for."""

    reason: str

    def __len__(self) -> int:
        raise ValueError(self.reason)

    def __bool__(self) -> bool:
        return True


def _missing_source(dataset: Any) -> _Unreadable | None:
    """HDF5 reads a virtual dataset whose source has gone as zeros."""
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if not any((folder / source.file_name).exists() for folder in (Path(dataset.file.filename).parent, Path())):
            return _Unreadable(f"{dataset.name!r} draws on the file {source.file_name}, which is missing. Restore it.")
    return None


def _is_icecube_table(item: Any) -> bool:
    return {"Event", EXISTS} <= set(_fields(item))


def _icecube_keys(group: Any) -> dict[str, Any]:
    """The group's tables, if they are several of IceCube's. A lone one is a table by itself."""
    keys = {name: item for name, item in group.items() if _is_icecube_table(item)}
    return keys if len(keys) > 1 else {}


def _joined(keys: Mapping[str, Any], index: Mapping[str, Any]) -> dict[str, Any]:
    """The events' numbers, and each key's columns as ``Key.column``."""
    lengths = Counter(len(index.get(name, table)) for name, table in keys.items())
    events = len(keys[HEADER]) if HEADER in keys else max(lengths, key=lambda length: (lengths[length], -length))
    aligned = {name: table for name, table in keys.items() if len(table) == events}
    first: Any = aligned.get(HEADER, next(iter(aligned.values()), None))
    columns: dict[str, Any] = {name: first.fields(name) for name in EVENT_NUMBERS if name in _fields(first)}
    for name, table in keys.items():
        for field in (each for each in _fields(table) if each not in EVENT_NUMBERS):
            ragged = _Unreadable(str(not_flat(f"{name}.{field}", f"{len(table)} rows for {events} events")))
            columns[f"{name}.{field}"] = _IceCubeColumn(table, field, first) if name in aligned else ragged
    return columns


@dataclass(frozen=True)
class _IceCubeColumn:
    """A column that is missing where the event lacks its key. Its rows must be those of the table `events`."""

    table: Any
    field: str
    events: Any

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice) -> Array:
        records, others = self.table[rows], self.events[rows]
        values, exists = records[self.field], records[EXISTS] != 0
        both = exists & ((others[EXISTS] != 0) | (others["Event"] != 0))  # a padding row may have no number
        for name in set(EVENT_NUMBERS) & set(records.dtype.names) & set(others.dtype.names):
            if (records[name] != others[name])[both].any():
                raise ValueError(f"{self.table.name!r} and {self.events.name!r} do not list the same events.")
        if exists.all() or self.field in (*EVENT_NUMBERS, EXISTS) or values.ndim > 1:
            return values
        return np.where(exists, values, b"" if values.dtype.kind in "SO" else np.nan)
