"""What an analysis gives: its curves, its cut and limits, and what they came from."""

from __future__ import annotations

import html
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.analysis.expectation import EXPECTED_CURVE, Expectation
from mixinfer.analysis.search import SignalSearch
from mixinfer.files.spreadsheets import write_csv
from mixinfer.models.base import Model
from mixinfer.priors import PriorLike
from mixinfer.reporting.contents import Section
from mixinfer.reporting.record import check_folder
from mixinfer.reporting.report import Report
from mixinfer.reporting.summary import LABELS, as_text, misfit
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding
from mixinfer.samples import Sample
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, warned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mixinfer.analysis.scorer import Scorer
    from mixinfer.cuts.cut import Cut
    from mixinfer.results.check import Check
    from mixinfer.studies.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of :func:`mixinfer.analyze`. Print it for a summary.

    Attributes
    ----------
    curves, models
        By kind: ``"cut"``, ``"bins"`` and ``"unbinned"``. Blind curves are those of the expected background.
    samples, observed
        The simulated scores by name, none from a classifier that saw the event; and the observed ones.
    cut
        The best :class:`Cut`, if one was chosen.
    expected
        When blind, a :class:`Study` of background-only experiments for each model.
    scorer
        The trained classifiers, if there was training.
    before_selection
        Each sample's expected events before the common selection, or None if there was none.
    """

    curves: Mapping[str, Curve]
    models: Mapping[str, Model]
    samples: Mapping[str, Sample]
    observed: Array | None
    cut: Cut | None
    expected: Mapping[str, Study]
    scorer: Scorer | None
    level: float
    prior: PriorLike
    flux: float | None
    seed: int
    before_selection: Mapping[str, float | None] = field(default_factory=dict)
    _background_is_known: bool = True
    _for_the_report: Mapping[str, Any] = field(default_factory=dict)  # further options of mi.report

    def doubted(self, findings: tuple[Finding, ...]) -> Analysis:
        """The same analysis, with these findings added to each curve."""
        curves = {kind: replace(each, record=each.record.finding(findings)) for kind, each in self.curves.items()}
        return replace(self, curves=curves) if findings else self

    @property
    def blind(self) -> bool:
        """Whether there were no observed events, so that the results are expected ones."""
        return self.observed is None

    @property
    def valid(self) -> bool:
        """Whether no curve has a serious finding."""
        return all(curve.valid for curve in self.curves.values())

    @property
    def kind(self) -> str:
        """The model to quote: bins, if there is a choice. It is fixed beforehand, never by the results."""
        return "bins" if "bins" in self.curves else next(iter(self.curves))

    @property
    def curve(self) -> Curve:
        """The curve of the model to quote."""
        return self.curves[self.kind]

    @property
    def labelled_curves(self) -> dict[str, Curve]:
        """The curves by their labels in a plot, with the one to quote first."""
        kinds = sorted(self.curves, key=lambda kind: kind != self.kind)
        return {LABELS[kind] + ", expected" * self.blind: self.curves[kind] for kind in kinds}

    @property
    def mrf(self) -> float | None:
        """The best cut's model rejection factor, if both samples have totals."""
        return self.cut.mrf if self.cut and self.cut.criterion.name == "mrf" else None

    @property
    def flux_limit(self) -> float | None:
        """The Feldman-Cousins upper limit in the units of `flux`; when blind, its average.

        There is none if the background's size is left free, or if the data contradict it.
        """
        if self.cut is None or self.mrf is None or not self._background_is_known:
            return None
        if self.observed is None:
            return self.mrf * (self.flux or 1.0)
        return float(self.cut.flux_limit(self.cut.count(self.observed), self.flux or 1.0))

    @cached_property
    def search(self) -> SignalSearch:
        """The quoted model with its data."""
        options: dict[str, Any] = {name: getattr(self, name) for name in ("level", "prior", "flux", "seed")}
        options |= {"given_curve": self.curve, "study": self.expected.get(self.kind), "variables": {"events": "Score"}}
        return SignalSearch(self.models[self.kind], self.observed, **options | dict(self._for_the_report))

    @property
    def check(self) -> Check | None:
        """Whether the quoted model describes the data, computed on first use; None when blind."""
        return self.search.check

    @cached_property
    def _figures(self) -> dict[str, Any]:
        return _all_figures(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures, fit for JSON. Those of the model to quote are at the top level.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return dict(self._figures)

    def summary(self) -> str:
        """The result and what it rests on, as text.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        return as_text(self.to_dict(), self.cut.summary() if self.cut else None)

    __repr__ = summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the curves together.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        options
            As for :func:`mixinfer.plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.reporting.figures import plot_quoted

        return plot_quoted(self.labelled_curves, ax, labelled=self.blind, **options)

    def report(self) -> Report:
        """The tables and figures of the quoted model, as from :func:`mixinfer.report`, with the other curves.

        Returns
        -------
        Report
            Nothing is written; :meth:`save` does that.
        """
        sections = []
        if cut := self.cut:
            drawings = {
                "scores": ("The simulated scores, and the cut.", cut.plot_scores),
                "cut": ("The criterion at each threshold.", cut.plot),
                "roc": ("The shares of signal and of background that pass each threshold.", cut.plot_roc),
            }
            sections.append(Section("The best cut", cut.summary(), drawings))
        return replace(
            self.search.report().adding(self.to_dict() | self.search.expectation.figures()),
            curves=self.labelled_curves,
            sections=tuple(sections),
            more=lambda folder: _write_more(self, folder),
        )

    def save(self, folder: PathLike, *, title: str | None = None, overwrite: bool = False) -> None:
        """Write the output folder: curves, figures, classifier, report, HEPData submission and record.

        Parameters
        ----------
        folder
            The folder to create.
        title
            The title of the report's page.
        overwrite
            Whether to replace the output of an earlier run.
        """
        check_folder(folder, overwrite)
        warned(filter(None, [misfit(self.to_dict())]))
        self.report().save(folder, title=title, overwrite=overwrite)


def _all_figures(analysis: Analysis) -> dict[str, Any]:
    curves = {kind: _model_figures(analysis, kind) for kind in analysis.curves}
    search = analysis.search
    return (
        curves[analysis.kind]
        | search.goodness()
        | search.units()
        | {
            "model": analysis.kind,
            "valid": analysis.valid and (search.check is None or search.check.valid),
            "blind": analysis.blind,
            "experiments": len(analysis.expected[analysis.kind]) if analysis.blind else None,
            "mrf": analysis.mrf,
            "flux_limit": analysis.flux_limit,
            "cut": _cut_figures(analysis),
            "classifier": analysis.scorer and analysis.scorer.to_dict() | {"description": repr(analysis.scorer)},
            "samples": {
                name: {
                    "events": len(each),
                    "effective_events": each.effective_events,
                    "total": each.total,
                    "total_before_selection": analysis.before_selection.get(name),
                }
                for name, each in analysis.samples.items()
            },
            "observed_events": None if analysis.observed is None else len(analysis.observed),
            "seed": analysis.seed,
            "curves": curves,
        }
    )


def _model_figures(analysis: Analysis, kind: str) -> dict[str, Any]:
    result = analysis.curves[kind].to_dict(analysis.level, analysis.prior)
    if kind != "unbinned":
        result["thresholds"] = analysis.models[kind].thresholds.tolist()  # type: ignore[attr-defined]
    if analysis.blind:
        result["notes"].remove(EXPECTED_CURVE[0])  # a summary says it once; a saved curve must say it itself
        result["totals"] = analysis.models[kind].totals()
        band = Expectation.of(analysis.expected[kind], analysis.level, analysis.prior).band
        result |= {"upper_limit": band and band["median"], "expected_limit": band}
    return result


def _cut_figures(analysis: Analysis) -> dict[str, Any] | None:
    if (cut := analysis.cut) is None:
        return None
    passed = None if analysis.observed is None else cut.count(analysis.observed)
    result: dict[str, Any] = {
        # JSON has no infinity; the models clip a threshold in the same way.
        "threshold": max(min(cut.threshold, 1.7976931348623157e308), -1.7976931348623157e308),
        "criterion": cut.criterion.name,
        "signal_efficiency": cut.signal.efficiency,
        "background_efficiency": cut.background.efficiency,
        "n_observed": passed,
    }
    if analysis.mrf is not None:
        result |= {name: float(getattr(cut, name)) for name in ("n_signal", "n_background", "mrf", "mrf_error")}
        result |= {name: getattr(cut.criterion, name) for name in ("b_uncertainty", "statistical_only")}
        quoted = passed is not None and analysis.flux_limit is not None
        result["flux_interval"] = list(cut.flux_interval(passed or 0, analysis.flux or 1.0)) if quoted else None
    return result


def _write_more(analysis: Analysis, folder: Path) -> None:
    from mixinfer.reporting.folder import write_curve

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
