"""Figures as files, with no window and no global state."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixinfer.plots.style import FIGURE_SIZE
from mixinfer.support.saving import PathLike, whole_file
from mixinfer.support.validation import one_of

# Leaving out the date makes the same figure the same file.
_METADATA: dict[str, dict[str, Any]] = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def figure_format(path: PathLike) -> str:
    return one_of(Path(path).suffix.lower(), _METADATA, "figure format")


def drawn(draw: Callable[[Axes], Any], size: tuple[float, float] = FIGURE_SIZE) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    draw(figure.subplots())
    return figure


def laid_out(figure: Figure) -> Figure:
    """The figure with its layout settled, which saving it would otherwise work out again for each format."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def save_figure(figure: Figure | Callable[[Axes], Any], path: PathLike, *, overwrite: bool = False) -> None:
    """Write a figure, or what a function draws on fresh axes."""
    metadata = _METADATA[figure_format(path)]
    with whole_file(path, overwrite=overwrite) as scratch:
        (figure if isinstance(figure, Figure) else drawn(figure)).savefig(scratch, dpi=200, metadata=metadata)
