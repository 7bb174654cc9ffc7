"""What pseudo-experiments show, as figures and as text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixinfer.priors import PriorLike
from mixinfer.results.posterior import signal_prior
from mixinfer.results.summary import SUPPORT_RATIO
from mixinfer.studies.comparison import Comparison
from mixinfer.studies.estimates import Band, share_of
from mixinfer.studies.study import Study, heading
from mixinfer.support import display

TITLES = {
    "upper_limit": "{level} credible upper limit",
    "upper_limit_exact_templates": "  with exact templates",
    "coverage": "Coverage of that limit",
    "share_with_peak": f"Share with L(peak) ≥ {SUPPORT_RATIO}·L(0)",
    "mean_score": "Mean score at the truth",
    "limit_ratio": "Mean limit over the cut's",
    "gain": "Gain in log ratio over the cut",
}


def _figures(study: Study, level: float, prior: PriorLike, checkpoint: Path | None) -> dict[str, Any]:
    limits, exact = study.upper_limit(level, prior), study.with_exact_templates(checkpoint)
    figures: dict[str, Any] = {"upper_limit": Band.of(limits)}
    if exact is not study:
        figures["upper_limit_exact_templates"] = exact.expected_limit(level, prior)
    return figures | {
        "coverage": share_of(limits >= study.truth),
        "share_with_peak": share_of(study.log_ratio_peak_to_zero() >= math.log(SUPPORT_RATIO)),
        "mean_score": study.mean_score(),
    }


def report(
    studies: Comparison, names: Mapping[str, str], level: float, prior: PriorLike, nuisances: str, folder: Path | None
) -> tuple[dict[str, Any], str]:
    """All the figures, for JSON and as text. Studies with exact templates keep their checkpoints in `folder`."""
    first = next(iter(studies.values()))
    figures = {
        kind: _figures(each, level, prior, folder and folder / f"exact-{kind}") for kind, each in studies.items()
    }
    if len(studies) > 1:
        for kind, ratio in studies.limit_ratio(level, prior).items():
            figures[kind]["limit_ratio"] = ratio
        for kind, gain in (studies.gain(first.truth) if first.truth else {}).items():
            figures[kind]["gain"] = gain
    stated = str(signal_prior(prior, (0, math.inf)))
    drawn = "held at nominal values" if nuisances == "fixed" else "drawn from their priors"
    lines = [
        f"{heading(first)}; nuisances {drawn}.",
        f"Prior on {first.parameter} for the limits: {stated}. Brackets hold 95% intervals.",
    ]
    lines += ["All models see the same experiments, drawn from the unbinned one."] * (len(studies) > 1)
    models = {}
    for kind, own in figures.items():
        error = studies[kind].errors.max()
        rows = [(TITLES[key].format(level=display.percent(level)), str(value)) for key, value in own.items()]
        lines += ["", f"{names[kind]} (error in log L at most {error:.2g})", display.columns(rows)]
        models[kind] = {key: value.to_dict() for key, value in own.items()} | {"error": error}
    settings = {"parameter": first.parameter, "truth": first.truth, "size": len(first), "nuisances": nuisances}
    return settings | {"level": level, "prior": stated, "models": models}, "\n".join(lines)
