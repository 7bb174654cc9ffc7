"""A test for gross misfit, cheap enough to run with every curve."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.special import chdtri, kl_div

from mixinfer.likelihood.density import Cases
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array

GROSS = 1e-9  # as a p-value
LARGEST_MEAN_DEVIANCE = 1.17  # of one Poisson count; it is reached near 1.3 expected events
ROUGH_FIT = 4.0  # for each bin; residuals of under twice their noise are no gross misfit, however many there are
MISFIT = "The model does not describe the data"


def _deviance(case: Cases, x: Array) -> float:
    """Of the counts and of the constraint terms."""
    model, counts = case.model, case.data.counts[0]
    with np.errstate(all="ignore"):
        pulls = model.values.evaluate(model.values.start)[1] - model.values.evaluate(x)[1]
        return float(2 * (kl_div(counts, model.rates(np, case.t, x, counts.sum())[:, 0]).sum() + pulls.clip(0).sum()))


def is_gross(case: Cases, x: Array) -> bool:
    """Whether chance cannot explain the deviance at these values."""
    return not _deviance(case, x) <= chdtri(LARGEST_MEAN_DEVIANCE * len(case.model.bins), GROSS)


def misfit_at(case: Cases, best: Array) -> list[Finding]:
    """A finding, if that is so even at the `best` fit."""
    if not is_gross(case, best):
        return []
    model, counts = case.model, case.data.counts[0]
    if (deviance := _deviance(case, best)) < ROUGH_FIT * len(counts):
        message = f"{MISFIT} closely: its deviance is {deviance:.0f} in {len(counts)} bins. An uncertainty may be"
        return [Finding("tension", f"{message} missing, such as that of the simulation's statistics.")]
    expected = model.rates(np, case.t, np.where(model.values.free, best, model.vector()), counts.sum())[:, 0]
    worst = kl_div(counts, expected).argmax()
    seen, where = slice(None), ""
    if 2 * kl_div(counts.sum(), expected.sum()) < chdtri(1, GROSS):  # then the fault is in the shape
        seen, where = slice(worst, worst + 1), f" in the bin {model.bins[worst]!r}"
    message = (
        f"{MISFIT}, even at its peak: {counts[seen].sum():g} events were observed{where}, against "
        f"{expected[seen].sum():.5g} expected. Check b, the totals and the observed events, and do not quote the "
        "result until the cause is found."
    )
    return [Finding("misfit", message, serious=True)]


@contextmanager
def expecting_misfit() -> Iterator[None]:
    """Curves made within keep that finding, but give no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISFIT)
        yield
