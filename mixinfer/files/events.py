"""Named columns of events, from one file or many."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from mixinfer.files.binary import JAGGED, open_numpy, open_parquet, open_root
from mixinfer.files.hdf5 import open_hdf5
from mixinfer.files.selection import Selection
from mixinfer.files.table import EventTable, as_text, find_name, is_huge, match_columns, not_flat
from mixinfer.files.text import open_text
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, first_rows, one_of

MAX_FILES = 10_000  # so that a pattern that matches a whole disk is refused quickly
FORMATS = {
    "text": (".csv", ".tsv", ".txt", ".dat"),
    "Parquet": (".parquet", ".pq"),
    "ROOT": (".root",),
    "HDF5": (".h5", ".hdf5", ".hdf", ".hd5"),
    "NumPy": (".npy", ".npz"),
}


def read_columns(
    paths: PathLike | Sequence[PathLike],
    columns: str | Sequence[str] | None = None,
    *,
    tree: str | None = None,
    selection: str | None = None,
    allow_nan: bool = False,
    decimal: str | None = None,
    format: str | None = None,
    progress: bool = True,
) -> dict[str, Array]:
    """Read columns of events from text, Parquet, ROOT, HDF5 or NumPy files.

    Parameters
    ----------
    paths
        Local files, or patterns such as ``"runs/*.root"``. Events are joined in the order given, and a
        pattern's files in the order of their names.
    columns
        Names, or patterns such as ``"DER_*"``. May be left out for files of one column.
    tree
        The ROOT tree or RNTuple, or the HDF5 group or table, where a file has several. Other formats
        ignore it.
    selection
        Keeps the events that meet a condition, such as ``"energy > 10 and abs(eta) < 2.5"``.
    allow_nan
        Return NaN for NaN, null or blank cells, instead of refusing them.
    decimal
        The decimal mark of text files, ``"."`` or ``","``, where their numbers do not show it.
    format
        ``"text"``, ``"parquet"``, ``"root"``, ``"hdf5"`` or ``"numpy"``, for files whose endings do not tell.
    progress
        Show a bar if the reading takes long.

    Returns
    -------
    dict
        One array for each column, in the order asked for. A name is spelt as you gave it, and a pattern's
        matches as in the first file. Binary formats keep their types; text gives floats, booleans or strings,
        and integers where whole numbers are too large for floats.

    Raises
    ------
    FileNotFoundError
        If a path or pattern matches no file.
    ValueError
        For any fault in a file or in the request, with the file's name.
    """
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if wanted == []:
        raise ValueError("Name at least one column to read.")
    if decimal is not None:
        one_of(decimal, ".,", "decimal mark")
    condition = None if selection is None else Selection(selection)
    files = find_files(paths)
    gathered: dict[str, _GrowingColumn] = {}
    with progress_bar(description="Reading events", show=progress) as bar:
        for path in files:
            with _open_table(path, tree, decimal, format) as table:
                matched = match_columns(wanted, table.names)
                reserve = table.rows if condition is None else 0
                gathered = gathered or {key: _GrowingColumn(key, reserve) for key in matched}
                sources = _same_columns(matched, list(gathered), files[0])
                for chunk in _selected_chunks(table, sources, condition, allow_nan):
                    for column, values in zip(gathered.values(), chunk, strict=True):
                        column.extend(values)
                    bar.update(len(chunk[0]))
    return {key: column.values for key, column in gathered.items()}


def column_names(path: PathLike, tree: str | None = None, *, format: str | None = None) -> list[str]:
    """The names of the columns in a file, or in the first file that a pattern matches.

    Parameters
    ----------
    path, tree, format
        As for :func:`read_columns`.

    Returns
    -------
    list of str
        Columns with no name are ``column0``, ``column1`` and so on.
    """
    with _open_table(find_files(path)[0], tree, None, format) as table:
        return list(table.names)


def find_files(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    files: dict[Path, Path] = {}
    for entry in [paths] if isinstance(paths, str | os.PathLike) else paths:
        pattern = os.path.expanduser(entry)
        if os.path.isdir(pattern):
            raise ValueError(f"{entry} is a folder. Name its files, as in {Path(entry, '*.parquet')}.")
        found = [pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True)
        matches = sorted(islice(filter(os.path.isfile, found), MAX_FILES + 1))
        if not matches:
            raise FileNotFoundError(f"No local file matches {entry}.")
        if len(files) + len(matches) > MAX_FILES:
            raise ValueError(f"At most {MAX_FILES:,} files can be read at once. Merge them into fewer.")
        for path in map(Path, matches):
            if files.setdefault(path.resolve(), path) is not path:
                raise ValueError(f"{path} is named twice, so its events would count twice. Name it once.")
    if not files:
        raise ValueError("Name at least one file to read.")
    return list(files.values())


@contextmanager
def _open_table(path: Path, tree: str | None, decimal: str | None, format: str | None) -> Iterator[EventTable]:
    known = {name.lower(): name for name in FORMATS}
    kind = _format(path) if format is None else known[one_of(format.lower(), known, "format")]
    openers: dict[str, AbstractContextManager[EventTable]] = {
        "text": open_text(path, decimal),
        "Parquet": open_parquet(path),
        "ROOT": open_root(path, tree),
        "HDF5": open_hdf5(path, tree),
        "NumPy": open_numpy(path),
    }
    with reading(path, kind), openers[kind] as table:
        yield table


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever goes wrong with the file's name and kind."""
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as {kind}. {error}") from None
    except Exception as error:  # each library has its own exceptions for a damaged file
        raise ValueError(
            f"Cannot read {path} as {kind}. It may be damaged or cut short; copy or write it again. ({error})"
        ) from error


def _format(path: Path) -> str:
    name = path.name.lower()
    for kind, suffixes in FORMATS.items():
        if (name.removesuffix(".gz") if kind == "text" else name).endswith(suffixes):
            return kind
    known = ", ".join(suffix for suffixes in FORMATS.values() for suffix in suffixes)
    hint = " For a HistFactory workspace, use read_workspace." if name.endswith(".json") else ""
    raise ValueError(
        f"Cannot tell the format of {path}: a file of events must end in one of {known}, "
        f"or else its format must be named (--format).{hint}"
    )


def _same_columns(matched: dict[str, str], keys: list[str], first_file: Path) -> list[str]:
    """This file's names for the first file's columns."""
    if len(matched) != len(keys):
        raise ValueError(f"It gives the columns {list(matched)}, but {first_file} gives {keys}.")
    return [matched[find_name(key, list(matched))] for key in keys]


def _selected_chunks(
    table: EventTable, sources: list[str], condition: Selection | None, allow_nan: bool
) -> Iterator[list[Array]]:
    tested = {name: find_name(name, table.names) for name in condition.names} if condition else {}
    needed = list(dict.fromkeys([*sources, *tested.values()]))
    start = 0
    for arrays in table.chunks(needed):
        chunk = {name: _one_per_event(values, name) for name, values in zip(needed, arrays, strict=True)}
        kept: Array | slice = slice(None)
        if condition and len(arrays[0]):
            kept = condition.rows({name: chunk[source] for name, source in tested.items()}, start)
        selected = [chunk[name][kept] for name in sources]
        for name, values in zip(sources, selected, strict=True):
            if not allow_nan and values.dtype.kind == "f" and np.isnan(values.max(initial=0)):
                missing = np.zeros(start + len(arrays[0]), dtype=bool)
                missing[start:][kept] = np.isnan(values)
                raise ValueError(
                    f"Column {name!r} is NaN or blank in {first_rows(missing)}. Correct those events, or "
                    f"leave them out with the selection 'not isnan(`{name}`)'."
                )
        yield selected
        start += len(arrays[0])


def _one_per_event(values: Array, name: str) -> Array:
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1:
        raise not_flat(name, f"an array of shape {values.shape[1:]} for each event")
    if values.dtype.kind == "S" or (values.dtype == object and all(isinstance(v, str | bytes) for v in values)):
        return as_text(values)
    if values.dtype.kind in "OV":
        raise not_flat(name, JAGGED)
    if values.dtype.kind not in "biufU":
        raise ValueError(f"Column {name!r} holds {values.dtype} values. Save it as real numbers.")
    return values


def _common_type(earlier: Array, later: Array) -> np.dtype:
    """The type that holds both. NumPy's choice for mixed types would round huge whole numbers."""
    for huge, other in ((later, earlier), (earlier, later)):
        if huge.dtype != other.dtype and huge.dtype.kind in "iu" and is_huge(huge):
            with np.errstate(invalid="ignore"):
                if (other.astype(huge.dtype) == other).all():
                    return huge.dtype.newbyteorder("=")
    return np.result_type(earlier.dtype, later.dtype)


class _GrowingColumn:
    """Chunks copied once into one array, which halves the peak memory of joining them at the end."""

    def __init__(self, name: str, reserve: int) -> None:
        self._name, self._reserve, self._length = name, reserve, 0
        self._buffer: Array = np.empty(0)

    @property
    def values(self) -> Array:
        return self._buffer[: self._length]

    def extend(self, values: Array) -> None:
        if not len(values):
            return
        earlier = self.values if self._length else values
        if (earlier.dtype.kind == "U") != (values.dtype.kind == "U"):
            raise ValueError(f"Column {self._name!r} holds text in one file and numbers in another.")
        dtype, end = _common_type(earlier, values), self._length + len(values)
        if end > len(self._buffer) or dtype != self._buffer.dtype:
            # Pages that are never written take no memory, so the spare room is free.
            larger = np.empty(self._reserve if end <= self._reserve else 3 * end, dtype)
            if self._length:
                larger[: self._length] = self.values
            self._buffer = larger
        self._buffer[self._length : end] = values
        self._length = end
