"""The report of a scan, which has many curves and quotes none."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mixinfer.files.hepdata import write_hepdata
from mixinfer.priors import PriorLike
from mixinfer.reporting.contents import Report, Section
from mixinfer.reporting.listing import Listing
from mixinfer.results import scan_summary
from mixinfer.results.scan import Scan
from mixinfer.support import display


def scan_report(scan: Scan, figures: Mapping[str, Any], prior: PriorLike) -> Report:
    """`figures` are the scan's own."""
    level, drawings = figures["level"], {}
    if scan.numeric and len(scan.labels) <= 2 and len(scan) > len(scan.labels):
        for name, cls in [("credible", False), *[("CLs", True)] * scan.has_cls]:
            caption = f"The {display.percent(level)} {name} limits."
            drawings[f"{name.lower()}_limits"] = caption, partial(scan.plot, level=level, prior=prior, cls=cls)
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
