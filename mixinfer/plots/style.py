"""One look for all figures, readable in grey and by the colour-blind, with no global settings."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.mathtext import MathTextParser

from mixinfer.results.record import MEANINGS

# Okabe and Ito's palette. Each colour has its own dashes, so that lines differ in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)))
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
SYMBOLS = {"f": "f", "s": "s", "mu": r"\mu"}
AXIS_LABELS = {name: f"{meaning.capitalize()} ${SYMBOLS[name]}$" for name, meaning in MEANINGS.items()}
FIGURE_SIZE = (5.6, 3.8)
WIDE = 20.0  # the ratio of the largest value to the smallest from which an axis is logarithmic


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
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes to draw on, not a {type(ax).__name__}.")
    ax.tick_params(which="both", direction="in", top=True, right=True)
    return ax


def plain(text: str) -> str:
    """A user's name for something, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def typeset(label: str) -> str:
    """A label that the user wrote for a plot: mathematics between dollar signs, if it is that; else plain text."""
    try:
        for line in label.split("\n"):  # Matplotlib takes each on its own
            if "$" in line.replace(r"\$", ""):
                MathTextParser("path").parse(line)
    except ValueError:
        return plain(label.replace(r"\$", "$"))
    return label


def short(text: str, most: int) -> str:
    """The same, with the middle of a long name left out."""
    return plain(text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}")


def symbol(parameter: str) -> str:
    return f"${SYMBOLS[parameter]}$" if parameter in SYMBOLS else plain(parameter)


def name_rows(ax: Axes, names: Sequence[Any], *, above: float = 0.0, below: float = 0.0, **text: Any) -> None:
    """Label rows from the top down, with room for a legend `above` or `below` them."""
    ax.set_yticks(range(len(names)), [short(str(name), 40) for name in names], **text)
    ax.set_ylim(len(names) - 0.4 + below, -0.6 - above)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
