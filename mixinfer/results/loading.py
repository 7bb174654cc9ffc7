"""Reading a saved result, of whichever kind."""

from typing import Any

from mixinfer.results import storage
from mixinfer.results.curve import Curve
from mixinfer.results.surface import Surface
from mixinfer.results.table import Table
from mixinfer.support.saving import PathLike


def load(path: PathLike) -> Any:
    """Read the :class:`Curve` or the :class:`Surface` that its ``save`` wrote to `path`."""
    parts = storage.read(path)
    return Curve(*parts) if isinstance(parts[0], Table) else Surface(*parts)


def load_curve(path: PathLike) -> Curve:
    if not isinstance(found := load(path), Curve):
        raise ValueError(f"{path} holds a surface. In Python, its at() and integrate() give curves that you can save.")
    return found
