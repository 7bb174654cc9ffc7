"""The output folder of an analysis."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixinfer.analysis import record
from mixinfer.analysis.result import Analysis
from mixinfer.analysis.settings import Settings
from mixinfer.files.folders import whole_folder
from mixinfer.files.hepdata import fill_submission
from mixinfer.files.spreadsheets import write_csv
from mixinfer.plots.figures import drawn, laid_out, save_figure
from mixinfer.report.page import PageContents, misfit, render
from mixinfer.support.saving import PathLike, write_json

FORMAT, VERSION = "mixinfer-result", 1


def write_outputs(
    analysis: Analysis,
    path: PathLike,
    *,
    title: str | None,
    overwrite: bool,
    settings: Settings | None = None,
    inputs: Mapping[Path, str] | None = None,
) -> None:
    """Write the whole folder, or nothing. `settings` and the checksums of `inputs` go into its record."""
    folder = record.check_folder(path, overwrite)
    if warning := misfit(analysis.check):
        warnings.warn(warning, stacklevel=3)
    figures = _figures(analysis)
    named = {record.relative(each, folder): digest for each, digest in (inputs or {}).items()}
    with whole_folder(path, overwrite=overwrite) as scratch:
        for name in ("curves", "figures"):
            (scratch / name).mkdir()
        _write_numbers(analysis, scratch)
        for name, figure in figures.items():
            for suffix in ("pdf", "png"):
                save_figure(figure, scratch / "figures" / f"{name}.{suffix}")
        if analysis.scorer:
            analysis.scorer.write(scratch / "classifier")
        if analysis.valid and not analysis.blind:
            (scratch / "hepdata").mkdir()
            fill_submission(scratch / "hepdata", analysis.labelled_curves, analysis.level, analysis.prior, title)
        page = render(
            replace(page_contents(analysis), title=title, figures=figures, versions=record.versions(), inputs=named)
        )
        (scratch / "report.html").write_text(page, encoding="utf-8")
        record.write_record(scratch, folder, analysis.seed, settings, named)
        record.check_folder(path, overwrite)  # the user may have added to it meanwhile


def page_contents(analysis: Analysis) -> PageContents:
    return PageContents(
        analysis.to_dict(), analysis.curve, analysis.check, analysis.cut.summary() if analysis.cut else None
    )


def _figures(analysis: Analysis) -> dict[str, Figure]:
    drawings: dict[str, Callable[[Axes], Any]] = {"curves": analysis.plot}
    if check := analysis.check:
        drawings["fit"] = check.plot_fit
        drawings |= {"predictive": check.plot_predictive} if check.p_value is not None else {}
        drawings |= {"nuisances": check.plot_nuisances, "impacts": check.plot_impacts} if check.nuisances else {}
    if cut := analysis.cut:
        drawings |= {"scores": cut.plot_scores, "cut": cut.plot, "roc": cut.plot_roc}
    return {name: laid_out(drawn(draw)) for name, draw in drawings.items()}


def _write_numbers(analysis: Analysis, folder: Path) -> None:
    result = {"format": FORMAT, "version": VERSION} | analysis.to_dict()
    result["check"] = analysis.check and analysis.check.to_dict()
    write_json(result, folder / "result.json")
    analysis.curve.save(folder / "curve.json")
    for kind, curve in analysis.curves.items():
        curve.save(folder / "curves" / f"{kind}.json")
        points = np.column_stack(curve.points()).tolist()
        write_csv(folder / "curves" / f"{kind}.csv", [curve.parameter, "log_likelihood_ratio"], points)
    ((binning, _),) = analysis.models[analysis.kind].views
    thresholds = np.asarray(binning.thresholds)
    columns: list[tuple[str, Any]] = [("from", [-np.inf, *thresholds]), ("below", [*thresholds, np.inf])]
    if analysis.observed is not None:
        columns.append(("observed", binning.count(analysis.observed).astype(int)))
    columns += [(name, binning.yields(sample)) for name, sample in analysis.samples.items()]
    header, values = zip(*columns, strict=True)
    write_csv(folder / "yields.csv", header, zip(*(np.asarray(each).tolist() for each in values), strict=True))
