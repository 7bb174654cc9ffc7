"""The choice of an engine for draws from the joint posterior."""

from __future__ import annotations

from mixinfer.inference.direct.draws import importance_draws
from mixinfer.inference.effort import Effort
from mixinfer.likelihood import Likelihood
from mixinfer.priors import Flat, Prior
from mixinfer.results.curve import Curve
from mixinfer.results.draws import Draws
from mixinfer.support.validation import Array


def posterior_draws(
    core: Likelihood, counts: Array, curve: Curve, cut: Prior | None, method: str, effort: Effort
) -> Draws:
    """Under a flat prior on the signal from 0, or else under the prior `cut`."""
    if method == "direct" or (method == "auto" and not core.large):
        draws = importance_draws(core, counts, curve.posterior(cut), effort.seed)
        if method == "direct" or not draws.findings:
            return draws
    prior: Prior | None = cut or (Flat() if core.bounds[0] < 0 and core.interest == core.strength else None)
    if method == "pymc":
        from mixinfer.inference.pymc.nuts import nuts_draws

        return nuts_draws(core, counts, prior, effort)
    from mixinfer.inference.sampler.draws import chain_draws

    return chain_draws(core, counts, prior, effort)
