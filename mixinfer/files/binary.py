"""Parquet, ROOT and NumPy files as tables."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.files.table import CHUNK_ROWS, EventTable, choose_tree, not_flat, numbered_names, table_of_arrays
from mixinfer.support.validation import Array

JAGGED = "a list or a record for each event (it is jagged or nested)"


@contextmanager
def open_parquet(path: Path) -> Iterator[EventTable]:
    """A Parquet file. Its nulls become NaN."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    def chunks(names: list[str]) -> Iterator[list[Array]]:
        for name in names:
            if pa.types.is_nested(schema.field(name).type):
                raise not_flat(name, JAGGED)
        batches = file.iter_batches(CHUNK_ROWS, columns=names)
        ahead = decoder.submit(next, batches, None)  # the next batch is decoded while this one is copied
        while (batch := ahead.result()) is not None:
            ahead = decoder.submit(next, batches, None)
            yield [arrow_values(batch[name]) for name in names]

    with (
        pa.OSFile(str(path)) as source,
        ParquetFile(source, pre_buffer=False) as file,
        ThreadPoolExecutor(1) as decoder,
    ):
        schema = file.schema_arrow
        yield EventTable(schema.names, chunks, file.metadata.num_rows)


def arrow_values(column: Any) -> Array:
    """An Arrow column in NumPy, with NaN for a missing number and "" for missing text."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        text = column.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False)
        return np.strings.strip(text.astype(str))
    if column.null_count or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64(), safe=pa.types.is_integer(column.type))  # huge ones are not rounded
    if not column.null_count and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return np.from_dlpack(column)  # unlike to_numpy, this does not import pandas
    return column.to_numpy(zero_copy_only=False)


@contextmanager
def open_root(path: Path, tree: str | None) -> Iterator[EventTable]:
    """A TTree or an RNTuple. Fields are fetched by name, since uproot would run an expression as Python."""
    import uproot

    # An open file keeps uproot from reading the name as a URL, or as "file:object".
    with path.open("rb") as source, uproot.open(source, array_cache=None) as file:
        kinds = file.classnames(cycle=False)
        tables = [name for name in kinds if kinds[name] in ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")]
        name = choose_tree(tree, tables, "tree")
        yield _rntuple(file[name]) if kinds[name] == "ROOT::RNTuple" else _ttree(file[name])


def _ttree(tree: Any) -> EventTable:
    from uproot.interpretation.numerical import Numerical
    from uproot.interpretation.strings import AsStrings

    if (factor := tree.all_members.get("fWeight", 1)) != 1:
        raise ValueError(
            f"The tree has a weight of its own, {factor:g}, which ROOT applies to every event. Save it in a branch."
        )
    by_path = dict(tree.iteritems())
    uses = Counter(branch.name for branch in by_path.values())
    rows = int(tree.num_entries)  # Geant4 writes ROOT's old layout, in which this is a double
    columns: dict[str, tuple[str, str]] = {}
    for path, branch in by_path.items():
        name = path if uses[branch.name] > 1 else branch.name
        columns |= {f"{name}.{leaf}": (path, leaf) for leaf in _leaves(branch)} or {name: (path, "")}

    def chunks(names: list[str]) -> Iterator[list[Array]]:
        places = [columns[name] for name in names]
        for name, (path, _) in zip(names, places, strict=True):
            if not isinstance(by_path[path].interpretation, Numerical | AsStrings):
                raise not_flat(name, f"a {by_path[path].typename} (it is jagged or nested)")
        for start, stop in _spans(by_path[places[0][0]].entry_offsets, rows):
            read = {
                path: by_path[path].array(entry_start=start, entry_stop=stop, library="np") for path in dict(places)
            }
            yield [read[path][leaf] if leaf else read[path] for path, leaf in places]

    return EventTable(list(columns), chunks, rows)


def _leaves(branch: Any) -> tuple[str, ...]:
    """The names in a branch that is a list of leaves, such as "x/D:y/I"."""
    if len(branch.member("fLeaves")) < 2:  # spares the others an interpretation
        return ()
    return getattr(getattr(branch.interpretation, "to_dtype", None), "names", None) or ()


def _rntuple(ntuple: Any) -> EventTable:
    def flat(name: str, start: int, stop: int) -> Array:
        values = ntuple[name].array(entry_start=start, entry_stop=stop)
        if values.ndim != 1 or values.fields:
            raise not_flat(name, JAGGED)
        column = values.to_numpy()
        return column.astype(float).filled(np.nan) if np.ma.is_masked(column) else np.asarray(column)

    def chunks(names: list[str]) -> Iterator[list[Array]]:
        clusters = [cluster.num_first_entry for cluster in ntuple.cluster_summaries]
        for start, stop in _spans(clusters, ntuple.num_entries):
            yield [flat(name, start, stop) for name in names]

    return EventTable(ntuple.keys(), chunks, ntuple.num_entries)


def _spans(block_starts: list[int], rows: int) -> Iterator[tuple[int, int]]:
    """Runs of rows that end where compressed blocks do, so that no block is unpacked twice."""
    edges = [0]
    for start in block_starts:
        if edges[-1] + CHUNK_ROWS <= start < rows:
            edges.append(start)
    return pairwise([*edges, rows])


@contextmanager
def open_numpy(path: Path) -> Iterator[EventTable]:
    """An .npy array (a column, rows by columns, or records) or an .npz of columns. Never unpickles."""
    if path.suffix.lower() == ".npz" or (path.suffix.lower() != ".npy" and zipfile.is_zipfile(path)):
        with path.open("rb") as source, np.lib.npyio.NpzFile(source, allow_pickle=False) as archive:
            yield table_of_arrays(archive)
        return
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.names:
        yield table_of_arrays({name: array[name] for name in array.dtype.names})
    elif array.ndim in (1, 2):
        columns = np.atleast_2d(array.T)
        if len(columns) > max(len(array), 1000):
            raise ValueError(f"Its shape is {array.shape}, but events go in rows. Save its transpose.")
        yield table_of_arrays(dict(zip(numbered_names(len(columns)), columns, strict=True)))
    else:
        raise ValueError(f"Its shape is {array.shape}. Save one row for each event, in 1 or 2 dimensions.")
