"""The report of a scan, which has many curves and quotes none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.files.hepdata import write_hepdata
from mixinfer.files.spreadsheets import write_csv
from mixinfer.priors import PriorLike
from mixinfer.reporting.contents import Section
from mixinfer.reporting.listing import Listing
from mixinfer.reporting.report import Report
from mixinfer.results import scan_summary
from mixinfer.results.contours import borders, spans_a_plane
from mixinfer.results.scan import SUFFIXES, Scan
from mixinfer.results.scan_keys import coordinates
from mixinfer.support import display
from mixinfer.support.validation import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CASES = ("Observed", "Expected −2σ", "Expected −1σ", "Expected", "Expected +1σ", "Expected +2σ")
BESIDE_CLS = " They average over the nuisance parameters, where CLs takes their best values, so the two can differ."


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


def write_points(path: Path, figures: Mapping[str, Any]) -> None:
    """Every column of a scan's table, as CSV."""
    write_csv(path, list(figures["points"][0]), (list(row.values()) for row in figures["points"]))


def _tables(figures: Mapping[str, Any]) -> dict[str, Listing]:
    """One for each quantity that the scan has, with a row for each point."""
    points, labels, level = figures["points"], figures["labels"], display.percent(figures["level"])

    def listing(caption: str, headings: Mapping[str, str]) -> Listing:
        shown = {key: text for key, text in headings.items() if key in points[0]}
        rows = [[", ".join(str(row[name]) for name in labels), *(row[key] for key in shown)] for row in points]
        return Listing(caption, [", ".join(labels), *shown.values()], rows if shown else [])

    size = "the cross-section" + f" ({figures['unit']})" * bool(figures["unit"])
    captions = {
        "cls_limit": f"The {level} CLs upper limits on {figures['parameter']}.",
        "cls_cross_section": f"The {level} CLs upper limits on {size}.",
        "cls": "CLs at each point's predicted signal.",
        "credible_limit": f"The {level} credible upper limits on {figures['parameter']}.",
        "credible_cross_section": f"The {level} credible upper limits on {size}.",
    }
    tables = {
        stem: listing(caption, {stem + end: text for end, text in zip(SUFFIXES, CASES, strict=True)})
        for stem, caption in captions.items()
    }
    peaks = {"peak": "Peak", "log_ratio_peak_to_zero": "log L(peak) / L(0)", "local_z": "Local significance (σ)"}
    return tables | {"peaks": listing("The peak of each point's curve.", peaks)}


def _reach(scan: Scan, level: float, prior: PriorLike) -> str:
    """The largest value along each axis that the quoted contour holds."""
    if (
        not scan.numeric
        or scan.pending
        or len(scan.labels) > 2
        or (scan.labels[1:] and not spans_a_plane(scan.positions()))
    ):
        return ""
    margins = scan.margins(level, prior, scan.has_cls)[:, 3 if scan.blind else 0]
    lines = [np.reshape(each, (-1, len(scan.labels))) for each in borders(scan.positions(), margins)]
    largest = np.vstack([scan.positions()[margins > 0], *lines]).max(axis=0)
    ends = (f"{each:.4g} in {name}" for name, each in zip(scan.labels, largest, strict=True))
    return f" The excluded region reaches up to {', and up to '.join(ends)}."


def scan_report(scan: Scan, figures: Mapping[str, Any], prior: PriorLike) -> Report:
    """`figures` are the scan's own."""
    level, drawings = figures["level"], {}
    if not why_not_drawn(list(scan), scan.labels):
        for name, cls in [*[("CLs", True)] * scan.has_cls, ("credible", False)]:
            caption = f"The {display.percent(level)} {name} limits." + BESIDE_CLS * (scan.has_cls and not cls)
            drawings[f"{name.lower()}_limits"] = caption, partial(draw_scan, scan, level=level, prior=prior, cls=cls)

    def more(folder: Path) -> None:
        scan.save(folder / "scan.json")
        write_points(folder / "tables" / "points.csv", figures)
        if scan.valid and not scan.blind:
            write_hepdata(scan, folder / "hepdata", level=level, prior=prior)

    points = f"{len(scan)} signal point{'s' * (len(scan) > 1)}"
    lead = f"{'Expected limits' if scan.blind else 'Limits'} on {scan.parameter} at {points}."
    if excluded := figures["excluded"].get(("cls" if scan.has_cls else "credible") + "_median" * scan.blind):
        lead += f" The {display.percent(level)} {'CLs' if scan.has_cls else 'credible'} limit excludes {excluded}."
        lead += _reach(scan, level, prior)
    section = Section("Summary", scan_summary.as_text(figures), drawings, _tables(figures))
    return Report(figures, None, {}, prior, sections=(section,), lead=lead, more=more)
