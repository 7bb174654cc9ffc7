"""A curve, a surface or a scan as versioned, strict JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.results.findings import Finding
from mixinfer.results.record import Record
from mixinfer.results.sheet import Sheet, Slice
from mixinfer.results.table import STENCIL, Axis, Table
from mixinfer.support.saving import PathLike, write_json

FORMAT, VERSION = "mixinfer-curve", 2
SURFACE_FORMAT, SURFACE_VERSION = "mixinfer-surface", 1
SCAN_FORMAT, SCAN_VERSION = "mixinfer-scan", 1
NEWEST = {FORMAT: VERSION, SURFACE_FORMAT: SURFACE_VERSION, SCAN_FORMAT: SCAN_VERSION}
LARGEST_FILE, LARGEST_SCAN = 20_000_000, 1_000_000_000
# Version 1 kept its doubts among the notes. These are their words, with the kind and whether it is serious.
_DOUBTS_IN_VERSION_1 = {
    "The error in log L is": ("tolerance", True),
    "Both modes count for only": ("modes", True),
    "The model does not describe the data": ("misfit", True),
    "If it is meant as a share": ("efficiency", False),
    "though the simulation predicts": ("background", False),
    "Are the two samples swapped": ("swapped", False),
    "the allowance for events not yet": ("simulation", False),
    "where its prior does": ("range", False),
}


def number(value: float) -> float | str:
    """JSON has no infinity, so it is written as text that float() reads."""
    return float(value) if math.isfinite(value) else str(value)


def require_json_name(path: PathLike) -> None:
    if Path(path).suffix.lower() in (".csv", ".txt", ".npy", ".npz", ".root", ".png", ".pdf", ".svg"):
        raise ValueError(
            f"A curve is saved as JSON, so {path} would mislead; end the name in .json. For a table, use "
            "curve.points() (or analyze --output), and for a figure, curve.plot() (--plot)."
        )


def write(table: Table, record: Record, path: PathLike, overwrite: bool) -> None:
    require_json_name(path)
    document = {"format": FORMAT, "version": VERSION, **record_entries(record), **table_entries(table)}
    write_json(document, path, overwrite=overwrite)


def write_surface(
    parameters: tuple[str, str], sheet: Sheet, record: Record, tolerance: float, path: PathLike, overwrite: bool
) -> None:
    require_json_name(path)
    document = {"format": SURFACE_FORMAT, "version": SURFACE_VERSION, "parameters": parameters, "tolerance": tolerance}
    tables = {"ridge": table_entries(sheet.ridge), "slices": [table_entries(each.table) for each in sheet.slices]}
    write_json(document | record_entries(record) | tables, path, overwrite=overwrite)


def record_entries(record: Record) -> dict[str, Any]:
    return asdict(record) | {"tail_power": number(record.tail_power)}


def table_entries(table: Table) -> dict[str, Any]:
    return {
        "bounds": [number(bound) for bound in table.bounds],
        "axis": {name: number(value) for name, value in asdict(table.axis).items()},
        "depth": table.depth,
        "growth": number(table.growth),
        "values": table.nodes.tolist(),
        "log_likelihood": table.values[0].tolist(),
        "errors": table.errors[0].tolist(),
    }


def is_scan(path: PathLike) -> bool:
    """From the file's first line or two, where the format stands."""
    with Path(path).open("rb") as file:
        return f'"{SCAN_FORMAT}"'.encode() in file.read(100)


@contextmanager
def opened(path: PathLike) -> Iterator[dict[str, Any]]:
    """A saved result's JSON. Any fault that is then found in it is reported as damage."""
    largest, kind = (LARGEST_SCAN, "scan") if is_scan(path) else (LARGEST_FILE, "curve")
    if Path(path).stat().st_size > largest:
        raise ValueError(f"{path} is larger than {largest // 10**6:,} MB, so it is not a saved {kind}.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a saved {kind}: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or str(document.get("format")) not in NEWEST:
        raise ValueError(f"{path} is not a saved curve; those come from Curve.save or --save.")
    if document.get("version") not in range(1, (newest := NEWEST[document["format"]]) + 1):
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, but this mixinfer reads up to version {newest}. "
            "Upgrade mixinfer."
        )
    try:
        yield document
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None


def surface_from(document: dict[str, Any]) -> tuple[Any, Sheet, Record, float]:
    names, ridge, record = tuple(map(str, document["parameters"])), table_from(document["ridge"]), record_from(document)
    slices = tuple(Slice(table_from(each)) for each in document["slices"])
    if len(names) != 2 or names.count(record.parameter) != 1:
        raise ValueError("it needs two parameters, of which one is that of its slices")
    if len(slices) != len(ridge.nodes) or len({each.table.bounds for each in slices}) != 1:
        raise ValueError("it needs one slice for each value of its ridge, all with the same bounds")
    return (
        names,
        Sheet(ridge.axis, ridge.bounds, ridge.nodes, slices, ridge.depth),
        record,
        float(document["tolerance"]),
    )


def curve_from(document: dict[str, Any]) -> tuple[Table, Record]:
    document = _upgraded(document) if document["version"] == 1 else document
    return table_from(document), record_from(document)


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    findings = [
        {"kind": kind, "message": note, "serious": serious}
        for note in document["notes"]
        for words, (kind, serious) in _DOUBTS_IN_VERSION_1.items()
        if words in note
    ]
    notes = [note for note in document["notes"] if note not in {each["message"] for each in findings}]
    return {"events": (), "growth": math.inf, "digest": ""} | document | {"notes": notes, "findings": findings}


def table_from(document: dict[str, Any]) -> Table:
    columns = np.array([document[key] for key in ("values", "log_likelihood", "errors")], dtype=float)
    lower, upper = map(float, document["bounds"])
    axis = Axis(**{name: float(value) for name, value in document["axis"].items()})
    if columns.ndim != 2 or columns.shape[1] <= STENCIL or not np.isfinite(columns).all():
        raise ValueError(f"its table needs more than {STENCIL} rows of finite numbers")
    nodes = columns[0]
    if (np.diff(nodes) <= 0).any() or not axis.low_pole <= lower <= nodes[0] < nodes[-1] <= upper <= axis.high_pole:
        raise ValueError("its values must rise, and lie within its bounds")
    return Table(
        axis, (lower, upper), nodes, columns[1:2], columns[2:], float(document["depth"]), float(document["growth"])
    )


def record_from(document: dict[str, Any]) -> Record:
    def mapping(key: str, kind: type) -> dict[str, Any]:
        return {name: kind(value) for name, value in document[key].items()}

    return Record(
        str(document["parameter"]),
        str(document["method"]),
        mapping("scales", float),
        mapping("totals", float),
        mapping("nuisances", str),
        mapping("fixed", str),
        tuple(map(str, document["shared"])),
        tuple(map(str, document["notes"])),
        float(document["tail_power"]),
        tuple(map(str, document["events"])),
        tuple(Finding(str(each["kind"]), str(each["message"]), bool(each["serious"])) for each in document["findings"]),
        str(document["digest"]),
    )
