"""An analysis's figures, as plain values from which its summary and its page are made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mixinfer.analysis.expectation import EXPECTED_CURVE, Expectation

if TYPE_CHECKING:
    from mixinfer.analysis.result import Analysis


def figures(analysis: Analysis) -> dict[str, Any]:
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
