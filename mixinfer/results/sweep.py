"""Choosing a sheet's slices: find the range of y, then refine until interpolation is accurate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mixinfer.results.sheet import HELD_DEPTH, Sheet, Slice
from mixinfer.results.table import STENCIL, Axis, Table
from mixinfer.results.tabulation import LARGEST_JUMP, Request, extensions, first_nodes_across, middles
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array

FIRST_SLICES, MOST_SLICES, MOST_SAMPLED = 9, 150, 24  # each is a whole curve, and a sampled one takes seconds
SLICES_SHARE, BETWEEN_SHARE = 0.7, 0.3  # of a surface's tolerance
NOISE = 0.7  # of the slices' own error: more of them would only trace what is below this


def sweep(
    slice_at: Callable[[float], Table],
    axis: Axis,
    bounds: tuple[float, float],
    span: tuple[float, float],
    request: Request,
    progress: bool = False,
) -> Sheet:
    """`slice_at` tabulates log L along x, on one scale for all y. `span` is a guess at where y matters."""
    limits, found = axis.forward(np.array(bounds)), dict[float, Slice]()
    new = first_nodes_across(axis, limits, np.clip(span, *bounds), FIRST_SLICES)
    with progress_bar(description="Slices of the surface", show=progress) as bar:
        while True:
            wanted = np.where(new <= limits[0], bounds[0], np.where(new >= limits[1], bounds[1], axis.backward(new)))
            fresh = [y for y in np.unique(wanted.clip(*bounds)).tolist() if y not in found]
            for y in fresh:
                found[y] = Slice(slice_at(y))
                bar.update()
            nodes = sorted(found)
            if len(nodes) <= STENCIL:
                raise ValueError(f"The range from {span[0]:.17g} to {span[1]:.17g} is too narrow to tabulate.")
            sheet = Sheet(axis, bounds, np.array(nodes), tuple(found[y] for y in nodes), request.depth)
            if not fresh or len(nodes) >= (MOST_SLICES if np.isinf(sheet.growth) else MOST_SAMPLED):
                return sheet
            if not len(new := np.append(extensions(sheet.ridge, limits, request), _splits(sheet, request.tolerance))):
                return sheet


def _splits(sheet: Sheet, tolerance: float) -> Array:
    """The middles of the intervals that are too coarse."""
    _, depths, own, between = sheet.probed
    excess = between / np.maximum(tolerance * sheet.slack(depths), NOISE * own)
    excess = np.where(depths < sheet.depth, excess, 0).max(axis=1)
    # One rough place spoils all the stencils that hold it, so the worst go first.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(excess, 1), 3).max(axis=1)
    split = (excess > 1) & (excess > 0.6 * around)  # near ties go together, to save rounds
    split |= (depths.min(axis=1) < HELD_DEPTH) & (np.abs(np.diff(sheet.ridge.values[0])) > LARGEST_JUMP)
    return middles(sheet.ridge.u, split)
