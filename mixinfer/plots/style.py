"""One look for all figures, readable in grey and by the colour-blind, with no global settings."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette. Each colour has its own dashes, so that lines differ in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)))
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
FIGURE_SIZE = (5.6, 3.8)


def line_style(index: int) -> dict[str, Any]:
    """Keywords for the `index`-th line of a plot."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": 1.8,
    }


def axes(ax: Axes | None = None) -> Axes:
    """The caller's axes, or new ones, with inward ticks on all sides."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=FIGURE_SIZE, layout="constrained")
    ax.tick_params(which="both", direction="in", top=True, right=True)
    return ax


def plain(text: str) -> str:
    """A user's name for something, safe from being read as mathematics."""
    return text.replace("$", r"\$")
