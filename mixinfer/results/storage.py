"""A curve or a surface as versioned, strict JSON. The dataclasses here are the files' layouts, which msgspec checks."""

from __future__ import annotations

import json
import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from mixinfer.results.findings import Finding
from mixinfer.results.record import Record
from mixinfer.results.sheet import Sheet, Slice
from mixinfer.results.table import STENCIL, Axis, Table
from mixinfer.support.saving import PathLike, write_json

CURVE, SURFACE, SCAN = "mixinfer-curve", "mixinfer-surface", "mixinfer-scan"
VERSIONS = {CURVE: 2, SURFACE: 1, SCAN: 1}
SCAN_CHECKPOINT = "mixinfer scan"  # the format in the folder's scan.json
LARGEST_FILE, LARGEST_SCAN = 20_000_000, 1_000_000_000  # bytes; a file of events given by mistake is refused unread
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
Layout = TypeVar("Layout")


@dataclass(frozen=True, kw_only=True)
class SavedTable:
    bounds: tuple[float, float]
    axis: Axis
    depth: float
    growth: float
    values: list[float]
    log_likelihood: list[float]
    errors: list[float]

    def __post_init__(self) -> None:
        nodes, columns = self.values, (self.values, self.log_likelihood, self.errors)
        if len(set(map(len, columns))) > 1 or len(nodes) <= STENCIL or not np.isfinite(columns).all():
            raise ValueError(f"its table needs more than {STENCIL} whole rows of finite numbers")
        edges = [self.axis.low_pole, self.bounds[0], nodes[0], nodes[-1], self.bounds[1], self.axis.high_pole]
        if (np.diff(nodes) <= 0).any() or edges != sorted(edges):
            raise ValueError("its values must rise, and lie within its bounds")

    @staticmethod
    def of(table: Table, row: int = 0) -> SavedTable:
        return SavedTable(
            bounds=table.bounds,
            axis=table.axis,
            depth=table.depth,
            growth=table.growth,
            values=table.nodes.tolist(),
            log_likelihood=table.values[row].tolist(),
            errors=table.errors[row].tolist(),
        )

    def table(self) -> Table:
        columns = np.array(self.values), np.array([self.log_likelihood]), np.array([self.errors])
        return Table(self.axis, self.bounds, *columns, self.depth, self.growth)


@dataclass(frozen=True, kw_only=True)
class SavedRecord:
    """A record without its defaults, with which a file that had lost its findings would pass as valid."""

    parameter: str
    method: str
    scales: dict[str, float]
    totals: dict[str, float]
    nuisances: dict[str, str]
    fixed: dict[str, str]
    shared: tuple[str, ...]
    notes: tuple[str, ...]
    tail_power: float
    events: tuple[str, ...]
    findings: tuple[Finding, ...]
    digest: str

    def record(self) -> Record:
        return Record(**{each.name: getattr(self, each.name) for each in fields(Record)})


@dataclass(frozen=True, kw_only=True)
class SavedCurve(SavedTable, SavedRecord):
    @staticmethod
    def joining(table: Table, record: Record) -> SavedCurve:
        return SavedCurve(**vars(record), **vars(SavedTable.of(table)))


@dataclass(frozen=True, kw_only=True)
class SavedSurface(SavedRecord):
    parameters: tuple[str, str]
    tolerance: float
    ridge: SavedTable
    slices: list[SavedTable]

    def __post_init__(self) -> None:
        if self.parameters.count(self.parameter) != 1:
            raise ValueError("one of its two parameters must be that of its slices")
        if len(self.slices) != len(self.ridge.values) or len({each.bounds for each in self.slices}) != 1:
            raise ValueError("it needs one slice for each value of its ridge, all with the same bounds")

    @staticmethod
    def joining(parameters: tuple[str, str], sheet: Sheet, record: Record, tolerance: float) -> SavedSurface:
        ridge, slices = SavedTable.of(sheet.ridge), [SavedTable.of(each.table) for each in sheet.slices]
        return SavedSurface(**vars(record), parameters=parameters, tolerance=tolerance, ridge=ridge, slices=slices)

    def sheet(self) -> Sheet:
        ridge, slices = self.ridge.table(), tuple(Slice(each.table()) for each in self.slices)
        return Sheet(ridge.axis, ridge.bounds, ridge.nodes, slices, ridge.depth)


def as_document(saved: Any) -> Any:
    """A layout in JSON's types. JSON has no infinity, so that becomes text which float() reads."""

    def spelled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: spelled(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [spelled(each) for each in value]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    return spelled(msgspec.to_builtins(saved, enc_hook=lambda numpy_value: numpy_value.tolist()))


def from_document(document: Any, layout: type[Layout]) -> Layout:
    try:
        return msgspec.convert(document, layout, strict=False)  # so that it reads those texts
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def require_json_name(path: PathLike) -> None:
    if Path(path).suffix.lower() in (".csv", ".txt", ".npy", ".npz", ".root", ".png", ".pdf", ".svg"):
        raise ValueError(
            f"A result is saved as JSON, so {path} would mislead; end the name in .json. For a table, use "
            "curve.points() (or analyze --output) or scan.table() (--table), and for a figure, plot() (--plot)."
        )


def write(kind: str, saved: Any, path: PathLike, overwrite: bool) -> None:
    require_json_name(path)
    write_json({"format": kind, "version": VERSIONS[kind], **as_document(saved)}, path, overwrite=overwrite)


def is_scan(path: PathLike) -> bool:
    """Whether it is a saved scan or a scan's checkpoint folder. The format may stand anywhere among the keys."""
    file, kind = (Path(path, "scan.json"), SCAN_CHECKPOINT) if Path(path).is_dir() else (Path(path), SCAN)
    if not (file.is_file() and 0 < file.stat().st_size <= LARGEST_SCAN):
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(f'"{kind}"'.encode()) >= 0


@contextmanager
def opened(path: PathLike) -> Iterator[dict[str, Any]]:
    """A saved result's JSON, in the newest version. Any fault that is then found in it is reported as damage."""
    largest, kind = (LARGEST_SCAN, "scan") if is_scan(path) else (LARGEST_FILE, "curve")
    if Path(path).stat().st_size > largest:
        limits = f"{LARGEST_FILE // 10**6} MB for a curve or a surface, and {LARGEST_SCAN // 10**6:,} MB for a scan"
        raise ValueError(f"{path} is larger than a saved result can be: {limits}.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a saved {kind}: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or str(document.get("format")) not in VERSIONS:
        raise ValueError(f"{path} is not a saved curve, surface or scan; those come from .save() or --save.")
    if document.get("version") not in range(1, (newest := VERSIONS[document["format"]]) + 1):
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, but this mixinfer reads up to version {newest}. "
            "Upgrade mixinfer."
        )
    try:
        yield _upgraded(document) if (document["format"], document["version"]) == (CURVE, 1) else document
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    every = from_document(document.get("notes"), list[str])
    findings = [
        {"kind": kind, "message": note, "serious": serious}
        for note in every
        for words, (kind, serious) in _DOUBTS_IN_VERSION_1.items()
        if words in note
    ]
    notes = [note for note in every if note not in {each["message"] for each in findings}]
    return {"events": (), "growth": math.inf, "digest": ""} | document | {"notes": notes, "findings": findings}
