"""What a Bayesian network learned about its inputs, and whether its chains settled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixinfer.plots.style import COLOURS, GUIDE, axes, line_style, name_rows
from mixinfer.support.validation import Array

_INCHES_PER_FEATURE = 0.16


def plot_relevance(relevance: Array, by_chain: Array, names: Sequence[str], ax: Axes | None = None) -> Axes:
    """One row for each feature, with the most relevant on top and a mark for each chain."""
    if len(names) != len(relevance):
        raise ValueError(f"There are {len(relevance)} features but {len(names)} names.")
    own_figure = ax is None
    ax = axes(ax)
    if own_figure and (figure := ax.get_figure(root=True)):
        figure.set_figheight(max(figure.get_figheight(), 0.8 + _INCHES_PER_FEATURE * len(names)))
    order, rows = np.argsort(-relevance), np.arange(len(names))
    ax.barh(rows, relevance[order], color=COLOURS[-1], label="all chains")
    marks = by_chain[:, order].ravel(), np.tile(rows, len(by_chain))
    ax.plot(*marks, linestyle="none", marker="|", color="black", label="each chain")
    name_rows(ax, [names[index] for index in order], fontsize="small")
    ax.set_xlabel("Relevance (r.m.s. weight from the input)")
    ax.legend(frameon=False, loc="lower right")
    return ax


def plot_chains(loss_trace: Array, warm_up: int, r_hat: float, ax: Axes | None = None) -> Axes:
    """Each chain's training loss by iteration, on a scale that shows the iterations after the warm-up."""
    ax = axes(ax)
    for index, losses in enumerate(loss_trace):
        style: dict[str, Any] = line_style(index) | {"linewidth": 1.0}
        ax.plot(np.arange(len(losses)) + 1, losses, label=f"chain {index + 1}", **style)
    ax.axvline(warm_up, label="end of warm-up", **GUIDE)
    low, high = loss_trace[:, warm_up:].min(), loss_trace[:, warm_up:].max()
    if high > low:
        ax.set_ylim(low - 0.2 * (high - low), high + 1.5 * (high - low))
    ax.set(xlabel="Iteration", ylabel="Training log loss")
    ax.legend(frameon=False, loc="upper right", ncols=2, title=rf"$\hat R$ = {r_hat:.2f}")
    return ax
