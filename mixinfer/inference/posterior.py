"""The choice of an engine for draws from the joint posterior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from mixinfer.inference.direct.draws import importance_draws
from mixinfer.inference.effort import Effort
from mixinfer.likelihood import Likelihood
from mixinfer.priors import Flat, Prior
from mixinfer.priors.improper import Density
from mixinfer.results.curve import Curve
from mixinfer.results.draws import ENOUGH_EFFECTIVE, Draws
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array


def posterior_draws(
    core: Likelihood, counts: Array, curve: Curve, cut: Prior | None, method: str, effort: Effort
) -> Draws:
    """Under a flat prior on the signal from 0, or else under the prior `cut`."""
    if method == "direct" or (method == "auto" and not core.large):
        draws = importance_draws(core, counts, curve.posterior(cut), effort.seed)
        if method == "direct" or not draws.findings:
            return draws
    if isinstance(cut, Density):  # no sampler can take a Python function, so it acts through the weights
        flat = posterior_draws(core, counts, curve, None, "pymc" if method == "pymc" else "sampler", effort)
        with np.errstate(divide="ignore"):
            weights = softmax(cut.logpdf(flat.t))
        effective = flat.effective / (len(weights) * (weights @ weights))
        doubt = Finding("draws", "These checks may be inaccurate: the prior is far from flat. Give a mixinfer prior.")
        findings = (*flat.findings, *[doubt] * bool(effective < ENOUGH_EFFECTIVE))
        return replace(flat, weights=weights, effective=effective, findings=findings, chains=0)
    prior: Prior | None = cut or (Flat() if core.bounds[0] < 0 and core.interest == core.strength else None)
    if method == "pymc":
        from mixinfer.inference.pymc.nuts import nuts_draws

        return nuts_draws(core, counts, prior, effort)
    from mixinfer.inference.sampler.draws import chain_draws

    return chain_draws(core, counts, prior, effort)
