"""The layouts of a scan and of its points in JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from mixinfer.results.cls import SIGMAS, Profiles, ToyGrid
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding
from mixinfer.results.point import Point
from mixinfer.results.storage import SavedCurve, SavedTable

Key = int | float | str | tuple[int | float | str, ...]


@dataclass(frozen=True)
class SavedProfiles:
    observed: SavedTable
    asimov: SavedTable
    peak: float

    def __post_init__(self) -> None:
        if self.observed.values != self.asimov.values:
            raise ValueError("its two profiles need the same values")

    @staticmethod
    def of(found: Profiles) -> SavedProfiles:
        return SavedProfiles(SavedTable.of(found.table, 0), SavedTable.of(found.table, 1), found.peak)

    def restored(self) -> Profiles:
        tables = self.observed.table(), self.asimov.table()
        values, errors = np.vstack([each.values for each in tables]), np.vstack([each.errors for each in tables])
        return Profiles(replace(tables[0], values=values, errors=errors), self.peak)


@dataclass(frozen=True)
class SavedToys:
    signals: list[float]
    cls: list[list[float]]
    errors: list[float]

    def __post_init__(self) -> None:
        if len(self.cls) != 1 + len(SIGMAS) or {len(row) for row in (*self.cls, self.errors)} != {len(self.signals)}:
            raise ValueError(f"its toys need an error and {1 + len(SIGMAS)} values of CLs for each signal")

    @staticmethod
    def of(found: ToyGrid) -> SavedToys:
        return SavedToys(found.signals.tolist(), found.values.tolist(), found.errors.tolist())

    def restored(self) -> ToyGrid:
        return ToyGrid(np.array(self.signals), np.array(self.cls), np.array(self.errors))


@dataclass(frozen=True)
class SavedPoint:
    curve: SavedCurve
    band: list[SavedTable]
    profiles: SavedProfiles | None
    toys: SavedToys | None
    cls: tuple[float, ...]
    z: float
    findings: tuple[Finding, ...]

    def __post_init__(self) -> None:
        if len(self.band) not in (0, len(SIGMAS)) or len(self.cls) not in (0, 1 + len(SIGMAS)):
            raise ValueError(f"a band needs {len(SIGMAS)} entries")

    @staticmethod
    def of(point: Point) -> SavedPoint:
        found = point.cls_curve
        return SavedPoint(
            SavedCurve.joining(point.curve.table, point.curve.record),
            [SavedTable.of(each) for each in point.band],
            SavedProfiles.of(found) if isinstance(found, Profiles) else None,
            SavedToys.of(found) if isinstance(found, ToyGrid) else None,
            point.cls,
            point.z,
            point.doubts,
        )

    def point(self) -> Point:
        curve, band = Curve(self.curve.table(), self.curve.record()), tuple(each.table() for each in self.band)
        found = self.profiles or self.toys
        return Point(curve, band, found.restored() if found else None, self.cls, self.z, self.findings)


@dataclass(frozen=True)
class KeyedPoint(SavedPoint):
    key: Key
    cross_section: float | None


@dataclass(frozen=True)
class Failure:
    key: Key
    reason: str


@dataclass(frozen=True)
class SavedScan:
    labels: tuple[str, ...]
    unit: str
    blind: bool
    failures: list[Failure]
    pending: tuple[Key, ...]
    points: Annotated[list[KeyedPoint], Meta(min_length=1)]


def keyed(points: Mapping[Any, Point], cross_sections: Mapping[Any, float]) -> list[KeyedPoint]:
    return [
        KeyedPoint(**vars(SavedPoint.of(point)), key=key, cross_section=cross_sections.get(key))
        for key, point in points.items()
    ]
