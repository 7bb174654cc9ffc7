"""The report of a scan, which has many curves and quotes none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.files.hepdata import write_hepdata
from mixinfer.priors import PriorLike
from mixinfer.reporting.contents import Section
from mixinfer.reporting.listing import Listing
from mixinfer.reporting.report import Report
from mixinfer.results import scan_summary
from mixinfer.results.contours import spans_a_plane
from mixinfer.results.scan import Scan
from mixinfer.results.scan_keys import coordinates
from mixinfer.support import display
from mixinfer.support.validation import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _axes(keys: Sequence[Any], labels: Sequence[str]) -> tuple[dict[str, tuple[Any, ...]], dict[str, Any]]:
    """The values along each axis that varies, and the one value of each other. One axis always counts as varying."""
    values = dict(zip(labels, zip(*map(coordinates, keys), strict=True), strict=True))
    varying = {name: each for name, each in values.items() if len(set(each)) > 1} or {labels[0]: values[labels[0]]}
    return varying, {name: each[0] for name, each in values.items() if name not in varying}


def why_not_drawn(keys: Sequence[Any], labels: Sequence[str]) -> str | None:
    """The reason and its remedy, if these points give neither a line of limits nor a contour."""
    varying = _axes(keys, labels)[0]
    positions, (last, values) = np.transpose(list(varying.values())), list(varying.items())[-1]
    hold = f'with --where "{last} == {values[0]!r}"'
    if len(varying) > 2 or (len(varying) == 2 and positions.dtype.kind == "U"):
        return f"the points vary in {listed(varying)}, but a plot has one axis, or two of numbers. Hold one, as {hold}."
    if len(varying) == 2 and not spans_a_plane(positions):
        return "a contour needs three or more points that do not lie on one line. Take more points."
    return None


def draw_scan(scan: Scan, ax: Axes, **options: Any) -> None:
    """Along the axes that vary."""
    held = _axes(list(scan), scan.labels)[1]
    (scan.at(held) if held else scan).plot(ax, **options)
    if held:
        from mixinfer.plots.style import plain

        ax.set_xlabel(f"{ax.get_xlabel()}, at {plain(', '.join(f'{name} = {each}' for name, each in held.items()))}")


def scan_report(scan: Scan, figures: Mapping[str, Any], prior: PriorLike) -> Report:
    """`figures` are the scan's own."""
    level, drawings = figures["level"], {}
    if not why_not_drawn(list(scan), scan.labels):
        for name, cls in [("credible", False), *[("CLs", True)] * scan.has_cls]:
            caption = f"The {display.percent(level)} {name} limits."
            drawings[f"{name.lower()}_limits"] = caption, partial(draw_scan, scan, level=level, prior=prior, cls=cls)
    names = list(figures["points"][0])
    axes = len(scan.labels)
    rows = [
        [", ".join(str(row[name]) for name in names[:axes]), *(row[x] for x in names[axes:])]
        for row in figures["points"]
    ]
    points = Listing("The results at each point.", [", ".join(names[:axes]), *names[axes:]], rows, 4)

    def more(folder: Path) -> None:
        scan.save(folder / "scan.json")
        if scan.valid and not scan.blind:
            write_hepdata(scan, folder / "hepdata", level=level, prior=prior)

    lead = f"{'Expected limits' if scan.blind else 'Limits'} on {scan.parameter} at {len(scan)} signal points."
    section = Section("Summary", scan_summary.as_text(figures), drawings, {"points": points})
    return Report(figures, None, {}, prior, sections=(section,), lead=lead, more=more)
