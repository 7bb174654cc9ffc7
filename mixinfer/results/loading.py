"""Reading a saved result, of whichever kind."""

from typing import Any

from mixinfer.results import storage
from mixinfer.results.curve import Curve
from mixinfer.results.scan import Scan, scan_from
from mixinfer.results.surface import Surface
from mixinfer.support.saving import PathLike


def load(path: PathLike) -> Any:
    """Read a result that was saved as JSON.

    Parameters
    ----------
    path
        A file from the ``save`` method of a curve, a surface or a scan.

    Returns
    -------
    Curve, Surface or Scan
        Whichever was saved. It needs no model, but cannot be extended beyond its saved range.
    """
    with storage.opened(path) as document:
        if document["format"] == storage.SCAN_FORMAT:
            return scan_from(document)
        if document["format"] == storage.SURFACE_FORMAT:
            return Surface(*storage.surface_from(document))
        return Curve(*storage.curve_from(document))


def load_curve(path: PathLike) -> Curve:
    if isinstance(found := load(path), Scan):
        raise ValueError(f"{path} holds a scan, and no single curve. Give it to mixinfer scan.")
    if not isinstance(found, Curve):
        raise ValueError(f"{path} holds a surface. In Python, its at() and integrate() give curves that you can save.")
    return found
