"""What the report of an analysis of scores has beside that of its model."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.analysis.result import Analysis
from mixinfer.files.spreadsheets import write_csv
from mixinfer.reporting.contents import Report, Section
from mixinfer.reporting.folder import write_curve


def report_of(analysis: Analysis) -> Report:
    sections = []
    if cut := analysis.cut:
        drawings = {
            "scores": ("The simulated scores, and the cut.", cut.plot_scores),
            "cut": ("The criterion at each threshold.", cut.plot),
            "roc": ("The shares of signal and of background that pass each threshold.", cut.plot_roc),
        }
        sections.append(Section("The best cut", cut.summary(), drawings))
    return replace(
        analysis.search.report().adding(analysis.to_dict() | analysis.search.expectation.figures()),
        curves=analysis.labelled_curves,
        sections=tuple(sections),
        more=lambda folder: _write_more(analysis, folder),
    )


def _write_more(analysis: Analysis, folder: Path) -> None:
    (folder / "curves").mkdir()
    for kind, curve in analysis.curves.items():
        write_curve(curve, folder / "curves" / f"{kind}.json")
    if analysis.scorer:
        analysis.scorer.write(folder / "classifier")
    ((binning, _),) = analysis.models[analysis.kind].views
    thresholds = np.asarray(binning.thresholds)
    columns: list[tuple[str, Any]] = [("from", [-np.inf, *thresholds]), ("below", [*thresholds, np.inf])]
    if analysis.observed is not None:
        columns.append(("observed", binning.count(analysis.observed).astype(int)))
    columns += [(name, binning.yields(sample)) for name, sample in analysis.samples.items()]
    header, values = zip(*columns, strict=True)
    write_csv(folder / "yields.csv", header, zip(*(np.asarray(each).tolist() for each in values), strict=True))
