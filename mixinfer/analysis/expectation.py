"""The credible limit to expect if there is no signal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.inference.expected import expected_background, typical_counts
from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model
from mixinfer.priors import PriorLike
from mixinfer.results.posterior import ImproperPosterior, Posteriors
from mixinfer.studies.estimates import Band
from mixinfer.studies.fitting import Fitter
from mixinfer.support.validation import Array

if TYPE_CHECKING:
    from mixinfer.studies.study import Study

EXPECTED_CURVE = (
    "This curve is for exactly the expected background; no observed events were used.",
    "This curve is for exactly the background that the control regions predict; the other channels are blind.",
)
# A limit comes from near the peak, where log L is far more precise than the tolerance asks of the far tail.
DEPTH, TOLERANCE, LARGE_TOLERANCE = 10.0, 0.3, 0.5
MOST_FOR_EXPERIMENTS = 12  # nuisance parameters that are not one for each bin


@dataclass(frozen=True)
class Expectation:
    """The limit's quantiles from −2σ to +2σ, if it has any; and the pseudo-experiments behind them, if any."""

    band: dict[str, float] | None
    experiments: int | None = None

    @classmethod
    def of(cls, study: Study, level: float, prior: PriorLike) -> Expectation:
        try:
            return cls(study.expected_limit(level, prior).to_dict(), len(study))
        except ImproperPosterior:
            return cls(None, len(study))

    def figures(self) -> dict[str, Any]:
        return {"expected_limit": self.band, "experiments": self.experiments}


def background_only(model: Model, parameter: str, size: int, seed: int, progress: bool, **options: Any) -> Study:
    """Pseudo-experiments with no signal, just good enough for limits."""
    from mixinfer.studies.experiments import pseudo_experiments

    options |= {parameter: 0.0, "depth": DEPTH, "tolerance": TOLERANCE}
    return pseudo_experiments(model, size=size, seed=seed, progress=progress, **options)


def expectation(
    model: Model,
    core: Likelihood,
    counts: Array,
    level: float,
    prior: PriorLike,
    size: int | None,
    seed: int,
    progress: bool,
) -> Expectation:
    """With the free parameters fitted to the counts. For a large model or no `size`, five typical experiments serve."""
    if any(each.checked_bins == 1 for each in core.channels):
        return Expectation(None)  # a supplied ratio does not say how the scores are distributed
    background = expected_background(core, counts)
    few = sum(each.labels is None for each in core.parameters) <= MOST_FOR_EXPERIMENTS
    if size and few and core.interest in ("s", "mu", "f") and (core.conditional or core.interest != "f"):
        free = {each.name: background.x[core.slices[each.name], 0] for each in core.parameters if each.prior.is_free}
        events = max(round(counts.sum()), 1) if core.conditional else None
        study = background_only(model, core.interest, size, seed, progress, nuisances=free, n_events=events)
        return Expectation.of(study, level, prior)
    typical = typical_counts(background, float(counts.sum()))
    fitter, limits = Fitter(core, LARGE_TOLERANCE if core.large or not size else TOLERANCE / 3, "auto", seed), []
    try:
        for piece in fitter.fit(typical, np.arange(len(typical)), DEPTH):
            limits += Posteriors(piece.table, prior, core.tail_power).quantiles(np.array([level]))[:, 0].tolist()
    except ImproperPosterior:
        return Expectation(None)
    return Expectation(Band(np.sort(limits)).to_dict())
