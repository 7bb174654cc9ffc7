"""The report's text and figures, put into its template."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from mixinfer.inference.misfit import MISFIT
from mixinfer.report import summary
from mixinfer.report.priors import slider
from mixinfer.results import summary as curve_summary
from mixinfer.results.check import Check
from mixinfer.results.check_summary import SUSPECT_P_VALUE
from mixinfer.results.curve import Curve
from mixinfer.results.record import MEANINGS
from mixinfer.support import display


@dataclass(frozen=True)
class PageContents:
    """All that the page shows.

    Attributes
    ----------
    result
        The figures, as in result.json.
    curve, check
        The curve to quote, and its check unless the run was blind.
    cut_summary
        The best cut as text, if one was chosen.
    figures, versions, inputs
        The plots by name, each package's version, and each input file's checksum.
    """

    result: Mapping[str, Any]
    curve: Curve
    check: Check | None = None
    cut_summary: str | None = None
    title: str | None = None
    figures: Mapping[str, Figure] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)


def render(contents: PageContents) -> str:
    """The whole page. Every name that a user chose is escaped."""
    result = contents.result
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixinfer.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        title=contents.title or curve_summary.title(result),
        check=contents.check,
        cut_summary=contents.cut_summary,
        samples=summary.sample_table(result),
        result=result,
        meaning=MEANINGS[result["parameter"]],
        level=display.percent(result["level"]),
        sentence=sentence(result),
        blind=summary.BLIND.format(**result),
        serious=summary.serious_findings(result),
        misfit=misfit(contents.check),
        flux_sentence=summary.flux_sentence(result),
        comparison=summary.comparison(result),
        figures={name: _embedded(figure) for name, figure in contents.figures.items()},
        slider=slider(contents.curve, result["level"]),
        versions=contents.versions,
        inputs=contents.inputs,
    )


def misfit(check: Check | None) -> str | None:
    """A warning, if the data are unlike anything that the model predicts."""
    if check is None or check.p_value is None or check.p_value >= SUSPECT_P_VALUE:
        return None
    return (
        f"{MISFIT}: the predictive p-value is below {SUSPECT_P_VALUE:g}. Look at "
        "the fit, and do not quote the result until the cause is found."
    )


def sentence(result: Mapping[str, Any]) -> str:
    """The result in one sentence, with its level and its prior."""
    name, (kind, limit) = result["parameter"], curve_summary.limit(result["level"], result["upper_limit"])
    prior = f"(prior: {result['signal_prior']})"
    claim = (
        f"there is no {kind} {prior}" if result["upper_limit"] is None else f"the {kind} on {name} is {limit} {prior}"
    )
    if result["blind"]:
        return f"In the median experiment with no signal, {claim}."
    if result["peak"] == 0:
        return f"The marginal likelihood is highest with no signal, and {claim}."
    ratio = curve_summary.ratio_to_zero(result).replace("infinite", "infinitely many")
    return (
        f"The marginal likelihood peaks at {name} = {result['peak']:.4g}, at {ratio} times its value for no "
        f"signal, and {claim}."
    )


def _embedded(figure: Figure) -> str:
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "mixinfer"}):  # the same figure gives the same text
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
