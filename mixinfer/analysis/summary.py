"""An analysis's figures, and their display as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mixinfer.analysis.models import LABELS
from mixinfer.results import summary as curve_summary
from mixinfer.results.findings import finding_rows
from mixinfer.results.posterior import ImproperPosterior
from mixinfer.support import display

if TYPE_CHECKING:
    from mixinfer.analysis.result import Analysis

EXPECTED_CURVE = "This curve is for exactly the expected background; no observed events were used."
BLIND = (
    "Blind: no observed events were used. The limits are medians over {experiments} pseudo-experiments "
    "with no signal, and the curves are those for exactly the expected background."
)


def figures(analysis: Analysis) -> dict[str, Any]:
    curves = {kind: _model_figures(analysis, kind) for kind in analysis.curves}
    return curves[analysis.kind] | {
        "model": analysis.kind,
        "valid": analysis.valid,
        "blind": analysis.blind,
        "experiments": len(analysis.expected[analysis.kind]) if analysis.blind else None,
        "mrf": analysis.mrf,
        "flux": analysis.flux,
        "flux_limit": analysis.flux_limit,
        "cut": _cut_figures(analysis),
        "classifier": analysis.scorer and analysis.scorer.to_dict(),
        "seed": analysis.seed,
        "curves": curves,
    }


def _model_figures(analysis: Analysis, kind: str) -> dict[str, Any]:
    result = analysis.curves[kind].to_dict(analysis.level, analysis.prior)
    if kind != "unbinned":
        result["thresholds"] = analysis.models[kind].thresholds.tolist()  # type: ignore[attr-defined]
    if analysis.blind:
        result["notes"].remove(EXPECTED_CURVE)  # a summary says it once; a saved curve must say it itself
        result["totals"] = analysis.models[kind].totals()
        try:
            band = analysis.expected[kind].expected_limit(analysis.level, analysis.prior).to_dict()
        except ImproperPosterior:
            return result | {"expected_limit": None}
        result |= {"upper_limit": band["median"], "expected_limit": band}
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
        unit = (analysis.flux or 1.0) / cut.n_signal
        result["b_uncertainty"] = cut.criterion.b_uncertainty
        result["flux_interval"] = None if passed is None else [unit * limit for limit in cut.interval(passed)]
    return result


def comparison(result: Mapping[str, Any]) -> list[list[str]]:
    """A header, and a row for each model."""
    curves = {LABELS[kind]: each for kind, each in result["curves"].items()}
    if result["blind"]:
        from mixinfer.studies.summary import limit_table

        return limit_table(result["level"], {name: each["expected_limit"] for name, each in curves.items()})
    header = ["Peak", "L(peak) / L(0)", f"1/{result['support_ratio']} support interval"]
    table = [["Model", *header, curve_summary.limit(result["level"], None)[0]]]
    for name, each in curves.items():
        shown = dict([*curve_summary.evidence_rows(each), curve_summary.limit(each["level"], each["upper_limit"])])
        table.append([name, *(shown.get(label, "infinite") for label in table[0][1:])])
    return table


def assumptions(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What the quoted model rests on, and the notes of all. The best cut has a summary of its own."""
    notes = [
        (LABELS[kind], note)
        for kind, each in result["curves"].items()
        for note in each["notes"]
        if not (kind == "cut" and result["cut"] and note.startswith("Thresholds:"))
    ]
    return [(f"Prior on {result['parameter']}", result["signal_prior"]), *curve_summary.assumptions(result), *notes]


def serious_findings(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Those of all models."""
    return [
        (f"{label} ({LABELS[kind].lower()})", message)
        for kind, each in result["curves"].items()
        for label, message in finding_rows(each["findings"], serious=True)
    ]


def flux_sentence(result: Mapping[str, Any]) -> str | None:
    """The Feldman-Cousins result of the best cut."""
    if result["flux_limit"] is None:
        return None
    cut, level = result["cut"], f"Feldman-Cousins, {display.percent(result['level'])} confidence"
    level += "; the efficiency is taken as known" * ("efficiency" in result["integrated_out"])
    unit = " times the simulated signal's" if result["flux"] is None else ""
    if result["blind"]:
        return f"The average upper limit on the flux is {result['flux_limit']:.3g}{unit} ({level})."
    low, high = cut["flux_interval"]
    claim = f"lies between {low:.3g} and {high:.3g}" if low else f"is below {high:.3g}"
    passed = f"{cut['n_observed']} observed event{' passes' if cut['n_observed'] == 1 else 's pass'}"
    return f"{passed} the cut: the flux {claim}{unit} ({level})."


def as_text(analysis: Analysis) -> str:
    result, parts = analysis.to_dict(), []
    if len(analysis.curves) > 1 or analysis.blind:  # one curve's own summary starts with them
        parts += [display.paragraph(f"{label}: {text}") for label, text in serious_findings(result)]
    if analysis.blind:
        parts.append(display.paragraph(BLIND.format(**result)))
    if analysis.scorer:
        parts.append(f"Classifier: {analysis.scorer}")
    if analysis.cut:
        parts.append(f"{analysis.cut.summary()}\n{display.paragraph(flux_sentence(result) or '')}".rstrip())
    if len(analysis.curves) == 1 and not analysis.blind:
        parts.append(curve_summary.as_text(result))
    else:
        parts.append(f"{curve_summary.title(result)}\n{display.columns(comparison(result))}")
        quoted = f"The result to quote is that of the model {analysis.kind!r}"
        parts.append(display.labelled(quoted, assumptions(result)))
    return "\n\n".join(parts)
