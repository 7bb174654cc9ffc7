"""A test for gross misfit, cheap enough to run with every curve."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.special import chdtri, kl_div

from mixinfer.inference.branches import best_modes, one_sided
from mixinfer.inference.modes import locate
from mixinfer.likelihood.model import Likelihood
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array

GROSS = 1e-9  # as a p-value
LARGEST_MEAN_DEVIANCE = 1.17  # of one Poisson count; it is reached near 1.3 expected events
MISFIT = "The model does not describe the data"


def gross_misfit(model: Likelihood, counts: Array, peak: float) -> tuple[Finding, ...]:
    """A finding, if the deviance of the counts and of the priors is huge even at the best fit."""
    t, centre, most = np.array([peak]), model.space.centre, chdtri(LARGEST_MEAN_DEVIANCE * len(counts), GROSS)

    def rates(v: Array) -> Array:
        return model.rates(np, t, model.space.values(v), counts.sum())[:, 0]

    expected = rates(centre)
    terms = kl_div(counts, expected.clip(0))
    if not 2 * terms.sum() > most:
        return ()
    if model.space.size:
        modes, _ = best_modes(model, counts, t, locate(model, counts[None]).modes, one_sided(model, counts))
        pulls = model.space.evaluate(centre)[1] - model.space.evaluate(modes)[1]
        constrained = sum(pulls[rows].clip(0).sum() for prior, rows in model.space.blocks if not prior.is_free)
        if not 2 * (kl_div(counts, rates(modes).clip(0)).sum() + constrained) > most:
            return ()
    worst = terms.argmax()
    seen, where = slice(None), ""
    if 2 * kl_div(counts.sum(), expected.sum()) < chdtri(1, GROSS):  # then the fault is in the shape
        seen, where = slice(worst, worst + 1), f" in the bin {model.bins[worst]!r}"
    message = (
        f"{MISFIT}, even at its peak: {counts[seen].sum():g} events were observed{where}, against "
        f"{expected[seen].sum():.5g} expected. Check b, the totals and the observed events, and do not quote the "
        "result until the cause is found."
    )
    return (Finding("misfit", message, serious=True),)


@contextmanager
def expecting_misfit() -> Iterator[None]:
    """Curves made within keep that finding, but give no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISFIT)
        yield
