"""An analysis's figures, and their display as text."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mixinfer.analysis.models import LABELS
from mixinfer.curves import summary as curve_summary
from mixinfer.curves.posterior import ImproperPosterior

if TYPE_CHECKING:
    from mixinfer.analysis.result import Analysis

BAND_KEYS = ("minus_2_sigma", "minus_1_sigma", "median", "plus_1_sigma", "plus_2_sigma")
EXPECTED_CURVE = "This curve is for exactly the expected background; no observed events were used."
BLIND = (
    "Blind: no observed events were used. The limits are medians over {experiments} pseudo-experiments "
    "with no signal, and the curves are those for exactly the expected background."
)


def figures(analysis: Analysis) -> dict[str, Any]:
    curves = {kind: _model_figures(analysis, kind) for kind in analysis.curves}
    return curves[analysis.kind] | {
        "model": analysis.kind,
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
        result["thresholds"] = analysis.models[kind].thresholds.tolist()  # type: ignore[union-attr]
    if analysis.blind:
        result["notes"].remove(EXPECTED_CURVE)  # a summary says it once; a saved curve must say it itself
        result["totals"] = analysis.models[kind].totals()
        try:
            band = analysis.expected[kind].expected_limit(analysis.level, analysis.prior).quantiles.tolist()
        except ImproperPosterior:
            return result | {"expected_limit": None}
        result |= {"upper_limit": band[2], "expected_limit": dict(zip(BAND_KEYS, band, strict=True))}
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
    level = f"{100 * result['level']:g}% credible upper limit"
    if result["blind"]:
        table = [["Model", f"Median {level}", "68% of experiments", "95% of experiments"]]
    else:
        table = [["Model", "Peak", "L(peak) / L(0)", f"1/{result['support_ratio']} support interval", level]]
    for kind, each in result["curves"].items():
        limit = "none" if each["upper_limit"] is None else f"{each['upper_limit']:.4g}"
        if result["blind"]:
            band = list((each["expected_limit"] or {}).values())
            spans = [f"{band[2 - k]:.4g} to {band[2 + k]:.4g}" if band else "none" for k in (1, 2)]
            table.append([LABELS[kind], limit, *spans])
        else:
            shown = dict(curve_summary.rows(each))
            table.append([LABELS[kind], *(shown.get(name, "infinite") for name in table[0][1:-1]), limit])
    return table


def assumptions(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What the quoted model rests on, and the notes of all."""
    rows = curve_summary.rows({**result, "notes": []})
    first = next(index for index, (label, _) in enumerate(rows) if "upper limit" in label) + 1
    notes = [(LABELS[kind], note) for kind, each in result["curves"].items() for note in each["notes"]]
    return [(f"Prior on {result['parameter']}", result["signal_prior"]), *rows[first:], *notes]


def flux_sentence(result: Mapping[str, Any]) -> str | None:
    """The Feldman-Cousins result of the best cut."""
    if result["flux_limit"] is None:
        return None
    cut, level = result["cut"], f"Feldman-Cousins, {100 * result['level']:g}% confidence"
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
    if analysis.blind:
        parts.append(textwrap.fill(BLIND.format(**result), 100))
    if analysis.scorer:
        parts.append(f"Classifier: {analysis.scorer}")
    if analysis.cut:
        parts.append(
            "\n".join(
                [
                    analysis.cut.summary(),
                    *textwrap.wrap(flux_sentence(result) or "", 100, break_on_hyphens=False),
                ]
            )
        )
    if len(analysis.curves) == 1 and not analysis.blind:
        parts.append(curve_summary.as_text(result))
    else:
        parts.append(f"{curve_summary.title(result)}\n{_aligned(comparison(result))}")
        parts.append(f"The result to quote is that of the model {analysis.kind!r}\n{_wrapped(assumptions(result))}")
    return "\n\n".join(parts)


def _aligned(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, cells)) + 3 for cells in zip(*table, strict=True)]
    return "\n".join("  " + "".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _wrapped(rows: Sequence[tuple[str, str]]) -> str:
    width = 96 - max(len(label) for label, _ in rows)
    return _aligned(
        [
            ("" if index else label, line)
            for label, text in rows
            for index, line in enumerate(textwrap.wrap(text, width))
        ]
    )
