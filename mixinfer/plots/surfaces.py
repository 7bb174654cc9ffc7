"""Credible regions and contours of two parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mixinfer.plots.style import AXIS_LABELS, COLOURS, DASHES, axes, plain, typeset
from mixinfer.priors import PriorLike
from mixinfer.results.surface import Surface
from mixinfer.support.display import percent

_PEAK = "mixinfer-surface"


def plot_surface(
    surface: Surface,
    ax: Axes | None = None,
    *,
    levels: Sequence[float] = (0.68, 0.95),
    priors: Mapping[str, PriorLike] | None = None,
    ratios: Sequence[float] | None = None,
    label: str | None = None,
    color: Any = None,
) -> Axes:
    if ratios is None and surface.method == "profile":  # it has no posterior
        ratios = (8, 32)
    if ratios is None:
        outlines = {
            f"{percent(each)} credible": surface.region(each, priors).contours for each in np.sort(levels, None)
        }
    else:
        outlines = {rf"$L_\mathrm{{max}}$ / {each:g}": surface.contours(each) for each in np.sort(ratios, None)}
    ax = axes(ax)
    drawn = [str(each.get_gid()).split("\n")[1:3] for each in ax.lines if (each.get_gid() or "").startswith(_PEAK)]
    names = drawn[0] if drawn else list(surface.parameters)
    if set(names) != set(surface.parameters):
        raise ValueError(f"These axes show {tuple(names)}, so a surface in {surface.parameters} cannot join them.")
    columns, colour = [surface.parameters.index(name) for name in names], color or COLOURS[len(drawn) % len(COLOURS)]
    for index, (text, lines) in enumerate(outlines.items()):
        path = Path.make_compound_path(*(Path(line[:, columns], closed=True) for line in lines))
        style: dict[str, Any] = {"facecolor": to_rgba(colour, 0.16), "edgecolor": colour, "linewidth": 1.6}
        name = f"{typeset(label)}, {text}" if label else text
        ax.add_patch(patch := PathPatch(path, linestyle=DASHES[index % len(DASHES)], label=name, **style))
        for edges, own in zip((patch.sticky_edges.x, patch.sticky_edges.y), names, strict=True):
            edges.extend(filter(np.isfinite, surface.bounds[own]))
    gid = "\n".join([_PEAK, *names, str(len(drawn))])
    ax.plot(*np.array(surface.peak)[columns], "+", color=colour, markersize=9, gid=gid, clip_on=False)
    ax.margins(0.15)
    ax.set(xlabel=AXIS_LABELS.get(names[0], plain(names[0])), ylabel=AXIS_LABELS.get(names[1], plain(names[1])))
    ax.legend(frameon=False)
    return ax
