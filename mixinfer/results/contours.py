"""Where values at scattered points, joined by straight lines, cross 0."""

from __future__ import annotations

from typing import Any

import numpy as np

from mixinfer.support.validation import Array

SLIVER = 0.2  # a triangle's roundness, over that of the usual one


def spans_a_plane(positions: Array) -> bool:
    return len(positions) > 2 and np.linalg.matrix_rank(positions - positions[0]) == 2


def triangulated(positions: Array) -> Any:
    """Delaunay's triangles, with each axis in units of its own range."""
    from matplotlib.tri import TriAnalyzer, Triangulation

    if not spans_a_plane(positions):
        raise ValueError("A contour needs points that do not all lie on one line. For a line, use scan.at().")
    scaled = (positions - positions.min(axis=0)) / np.ptp(positions, axis=0)
    mesh = Triangulation(positions[:, 0], positions[:, 1], Triangulation(scaled[:, 0], scaled[:, 1]).triangles)
    # Along a hollow edge of the grid, slivers would join points that are far apart.
    shapes = TriAnalyzer(mesh)
    mesh.set_mask(shapes.get_flat_tri_mask(SLIVER * float(np.median(np.asarray(shapes.circle_ratios())))))
    return mesh


def borders(positions: Array, values: Array) -> list[Array]:
    """In two dimensions, the lines at 0. In one, the ends of each range above 0."""
    positions, values = positions[~np.isnan(values)], values[~np.isnan(values)]
    if positions.shape[1] == 2:
        from matplotlib.figure import Figure

        lines = Figure().subplots().tricontour(triangulated(positions), values, [0.0]).allsegs[0]
        return [line for line in lines if len(line)]
    order = np.argsort(positions[:, 0])
    x, y = positions[order, 0], values[order]
    before = np.flatnonzero(np.diff(y > 0))
    crossings = x[before] + np.diff(x)[before] * y[before] / -np.diff(y)[before]
    return list(np.concatenate([x[:1][y[:1] > 0], crossings, x[-1:][y[-1:] > 0]]).reshape(-1, 2))
