"""Reading a saved result, of whichever kind."""

from pathlib import Path
from typing import Any

from mixinfer.results import storage
from mixinfer.results.curve import Curve
from mixinfer.results.record import MEANINGS
from mixinfer.results.scan import Scan
from mixinfer.results.scan_checkpoint import finished_part
from mixinfer.results.scan_keys import axis_names, cross_sections_of
from mixinfer.results.scan_storage import SavedScan
from mixinfer.results.surface import Surface
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import listed


def load(path: PathLike) -> Any:
    """Read a result that was saved as JSON.

    Parameters
    ----------
    path
        A file from the ``save`` method of a curve, a surface or a scan. Or a scan's checkpoint folder, for the points
        that its latest call has finished.

    Returns
    -------
    Curve, Surface or Scan
        Whichever was saved. It needs no model, but cannot be extended beyond its saved range.
    """
    if Path(path).is_dir():
        if not storage.is_scan(path):
            raise ValueError(f"{path} is a folder, and not a scan's checkpoint. Name a file, such as curve.json.")
        return finished_part(Path(path))
    with storage.opened(path) as document:
        if document["format"] == storage.SCAN:
            return _scan(storage.from_document(document, SavedScan))
        if document["format"] == storage.SURFACE:
            surface = storage.from_document(document, storage.SavedSurface)
            return Surface(surface.parameters, surface.sheet(), surface.record(), surface.tolerance)
        curve = storage.from_document(document, storage.SavedCurve)
        return Curve(curve.table(), curve.record())


def _scan(saved: SavedScan) -> Scan:
    points = {each.key: each.point() for each in saved.points}
    if (names := {each.curve.parameter for each in points.values()}) not in [{name} for name in MEANINGS]:
        raise ValueError(f"its curves must all be in one of {listed(MEANINGS)}, not in {listed(sorted(names))}")
    failures = {each.key: each.reason for each in saved.failures}
    labels = axis_names([*points, *failures, *saved.pending], saved.labels)
    stated = {each.key: each.cross_section for each in saved.points if each.cross_section is not None}
    sizes = cross_sections_of(list(points), stated or None)
    return Scan(points, labels, failures, sizes, saved.unit, saved.blind, saved.pending)


def load_curve(path: PathLike) -> Curve:
    if isinstance(found := load(path), Scan):
        raise ValueError(f"{path} holds a scan, and no single curve. Give it to mixinfer scan.")
    if not isinstance(found, Curve):
        raise ValueError(f"{path} holds a surface. In Python, its at() and integrate() give curves that you can save.")
    return found
