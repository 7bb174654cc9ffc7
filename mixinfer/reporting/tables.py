"""The tables of a report."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import kl_div

from mixinfer.reporting import summary
from mixinfer.reporting.contents import ReportContents
from mixinfer.reporting.listing import Listing, Measured
from mixinfer.results.check import Check
from mixinfer.results.check_summary import errors_in_words
from mixinfer.results.fit import Fit
from mixinfer.results.influence import MOST_CORRELATED, TOTAL, strongest_correlations
from mixinfer.results.yields import FittedYields
from mixinfer.support import display

STRONGEST, WORST_BINS = 15, 5  # rows; the JSON has all
CHANNELS_ACROSS = 4  # cells of a value with its error that fit across a printed page


def tables(report: ReportContents) -> dict[str, Listing]:
    result, found = report.result, {} if report.lead else {"limits": limits(report.result)}
    if len(result.get("curves", ())) > 1:
        header, *rows = summary.comparison(result)
        found["models"] = Listing("The result of each curve.", header, rows)
    for name, yields in (("before", report.before), ("after", report.after)):
        if yields is not None:
            found[f"yields_{name}"] = yields_by_channel(yields, f"Events {summary.stage(result, name)}.")
    if report.after is not None:
        found["worst_bins"] = worst_bins(report.after)
    if report.check is not None:
        found |= {"pulls": pulls(report.check), "impacts": impacts(report.check)}
    if parts := report.error_parts:
        caption = (
            f"The {'expected ' * result['blind']}error of {result['parameter']} at the best fit. A group's part is "
            "what fixing it would remove, in quadrature. Groups are correlated, so the parts need not add up."
        )
        shares = [[name, each, f"{each / parts[TOTAL]:.0%}"] for name, each in parts.items()]
        found["error_parts"] = Listing(caption, ["Source", "Error", "Of the total"], shares)
    if report.fit is not None:
        found["correlations"] = correlations(report.fit)
    if result.get("samples"):
        header, *rows = summary.sample_table(result)
        found["samples"] = Listing("The simulated samples.", header, rows)
    if report.curve:
        found["parameters"] = parameters(result, report.fit)
    found |= {name: each for section in report.sections for name, each in section.tables.items()}
    return {name: each for name, each in found.items() if each.rows}


def limits_by_kind(result: Mapping[str, Any]) -> dict[str, list[float | None]]:
    """The observed limit, and the expected ones from −2σ to +2σ; None where there is none."""
    band = result.get("expected_limit")
    kinds = {
        f"{display.percent(result['level'])} credible": [
            result["upper_limit"],
            *(band.values() if band else [None] * 5),
        ]
    }
    if cls := result.get("cls_limit"):
        kinds[f"{display.percent(cls['level'])} CLs"] = [cls["observed"], *cls["expected"]]
    units = {result["parameter"]: 1.0}
    if result.get("flux_scale"):
        units[summary.flux_label(result)] = result["flux_scale"]
    return {
        f"{kind}, on {label}": [None if each is None else each * scale for each in values]
        for label, scale in units.items()
        for kind, values in kinds.items()
    }


def limits(result: Mapping[str, Any]) -> Listing:
    band, cls, rows = result.get("expected_limit"), result.get("cls_limit"), []
    for kind, (seen, *five) in limits_by_kind(result).items():
        spans = [None if None in five else f"{five[k]:.3g} to {five[-1 - k]:.3g}" for k in (1, 0)]
        rows.append([kind, "none" if seen is None else seen, five[2], *spans])
    header = ["Upper limit", "Observed", "Expected", "68% of experiments", "95% of experiments"]
    kept = [0, *[1] * (not result["blind"]), *[2, 3, 4] * (result["blind"] or bool(band or cls))]
    caption = f"Credible limits are under the prior: {result['signal_prior']}."
    caption += " CLs limits are frequentist." * bool(cls) + " Expected limits are for no signal." * (2 in kept)
    return Listing(caption, [header[k] for k in kept], [[row[k] for k in kept] for row in rows])


def yields_by_channel(yields: FittedYields, caption: str) -> Listing:
    summed = yields.by_channel()

    def row(label: str, values: Any, errors: Any) -> list[Any]:
        return [label, *(Measured(*pair) if any(pair) else None for pair in np.transpose([values, errors]).tolist())]

    backgrounds = [name for name in summed.components if name not in summed.signals]
    backgrounds.sort(key=lambda name: -summed.components[name].sum())
    signals = [name for name in summed.signals if summed.components[name].any()]
    rows = [row(name, summed.components[name], summed.errors[name]) for name in backgrounds]
    if len(backgrounds) > 1:
        rows.append(
            row("All backgrounds", sum(summed.components[name] for name in backgrounds), summed.background_errors)
        )
    rows += [row(name, summed.components[name], summed.errors[name]) for name in signals]
    rows += [row("All together", summed.expected, summed.total_errors)] * bool(signals)
    rows.append(["Data", *("blind" if math.isnan(each) else each for each in summed.observed.tolist())])
    return Listing(caption, ["Sample", *summed.channels], rows, CHANNELS_ACROSS)


def worst_bins(yields: FittedYields) -> Listing:
    observed, expected = yields.observed, np.maximum(yields.expected, 1e-100)
    residuals = np.sign(observed - expected) * np.sqrt(2 * kl_div(observed, expected))
    order = [index for index in np.argsort(-np.abs(residuals), kind="stable") if not np.isnan(observed[index])]
    places = [f"{channel}: {label}" for channel, label in zip(yields.channels, yields.bins, strict=True)]
    labels = places if len(yields.channel_names) > 1 else yields.bins
    rows = [
        [labels[k], observed[k].item(), expected[k].item(), round(residuals[k].item(), 2)] for k in order[:WORST_BINS]
    ]
    caption = "The bins that lie farthest from the fit, in units of their Poisson error."
    return Listing(caption, ["Bin", "Data", "Fit", "Residual (σ)"], rows)


def pulls(check: Check) -> Listing:
    rows = [[name, Measured(pull, width)] for name, pull, width in check.pulls()[:STRONGEST]]
    caption = "The parameters that the data changed most: the shift of each posterior and its sd, in sds of its prior."
    return Listing(caption, ["Parameter", "Pull"], rows)


def impacts(check: Check) -> Listing:
    results = ["peak"] if check.upper_limit is None else ["limit", "peak"]
    found = [(check.impacts(on), check.impact_noise(on)) for on in results]
    rows = []
    for name in found[0][0]:
        pairs = [sides[name] if max(map(abs, sides[name])) > noise[name] else (None, None) for sides, noise in found]
        rows.append([name, *(side and float(f"{side:.2g}") for pair in pairs for side in pair)])
    header = ["Parameter", *(f"{on.capitalize()}, {side}" for on in results for side in ("down", "up"))]
    sizes = errors_in_words(check.impact_errors, results)
    caption = (
        "The largest changes when one parameter moves by its posterior sd. Each has a numerical error of about "
        f"{sizes}. Those that could be only noise are left out."
    )
    return Listing(caption, header, [row for row in rows if any(row[1:])][:STRONGEST])


def correlations(fit: Fit) -> Listing:
    rows = []
    if 1 < len(fit.names) <= MOST_CORRELATED:
        names, matrix = strongest_correlations(fit, 3 * STRONGEST)
        pairs = sorted(zip(*np.triu_indices(len(names), 1), strict=True), key=lambda pair: -abs(matrix[pair]))
        rows = [
            [names[i], names[j], round(float(matrix[i, j]), 3)] for i, j in pairs[:STRONGEST] if matrix[i, j].round(2)
        ]
    return Listing("The strongest correlations at the best fit.", ["Parameter", "With", "Correlation"], rows)


def parameters(result: Mapping[str, Any], fit: Fit | None) -> Listing:
    fitted = {} if fit is None else {name: Measured(value, fit.errors[name]) for name, value in fit.values.items()}
    rows = [[name, f"integrated out: {prior}", fitted.get(name)] for name, prior in result["integrated_out"].items()]
    rows += [[name, f"fixed: {value}", None] for name, value in result["fixed"].items()]
    columns = 2 + any(row[2] for row in rows)
    header = ["Parameter", "Treatment", "Fit to the control regions" if result["blind"] else "Best fit"]
    return Listing("Every parameter but the signal.", header[:columns], [row[:columns] for row in rows])
