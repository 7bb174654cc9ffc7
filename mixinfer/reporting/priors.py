"""Families of priors on the signal, with all that the page's slider shows. The page computes nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from mixinfer.priors import Gamma, PowerLaw, Prior, PriorLike
from mixinfer.results.curve import Curve
from mixinfer.results.posterior import signal_prior
from mixinfer.support.validation import Array

POINTS = 161  # of each line that the page draws, which it must hold for every prior
EXPONENTS = np.arange(-5, 11) / 10  # from Jeffreys' prior for a count with no background, through flat
MEANS = np.geomspace(0.1, 10, 21)  # in units of the upper end of the support interval


def slider(curve: Curve, level: float, chosen: PriorLike = None) -> dict[str, Any]:
    """Each family's steps and the one to start at, and their axis. The first family starts at the `chosen` prior."""
    name, last = curve.parameter, curve.table.nodes[-1]
    scale = min(curve.support_interval()[1], last)
    low, high = np.clip(curve.support_interval(math.exp(6)), 0, min(last, 4 * scale))
    low = 0.0 if low < high / 2 else low
    # The middles of small steps, since a prior may be infinite at 0.
    grid = low + (high - low) * (np.arange(POINTS) + 0.5) / POINTS
    powers = {f"∝ {name}^{each:g}" if each else "flat": PowerLaw(each) for each in EXPONENTS.tolist()}
    means = dict.fromkeys(float(f"{each * scale:.2g}") for each in MEANS)
    families: dict[str, tuple[dict[str, Any], int]] = {
        "Power law": (powers, list(powers).index("flat")),
        "Exponential": (
            {f"exponential with mean {each:g}": Gamma(each, each) for each in means},
            len(means) // 2,
        ),
    }
    if chosen is not None:
        prior = signal_prior(chosen, curve.table.bounds)
        if isinstance(prior, PowerLaw) and prior.exponent in EXPONENTS:
            families["Power law"] = powers, EXPONENTS.tolist().index(prior.exponent)
        else:
            families = {"As quoted": ({str(prior): prior}, 0)} | families
    ticks = [tick for tick in MaxNLocator(6).tick_values(low, high) if low <= tick <= high]
    return {
        "ticks": [{"at": (tick - low) / (high - low), "text": f"{tick:.6g}"} for tick in ticks],
        "likelihood": _heights(curve.log_ratio(grid, reference=curve.peak)),
        "families": [
            {
                "name": family,
                "start": start,
                "steps": [_step(curve, label, prior, level, grid, low, high) for label, prior in priors.items()],
            }
            for family, (priors, start) in families.items()
        ],
    }


def _step(curve: Curve, label: str, prior: Prior, level: float, grid: Array, low: float, high: float) -> dict[str, Any]:
    with np.errstate(divide="ignore", invalid="ignore"):
        log_prior = np.where((grid >= prior.lower) & (grid <= prior.upper), prior.logpdf(grid), -np.inf).clip(-1e300)
    step = {"label": label, "prior": _heights(log_prior), "bayes_factor": "given for the exponential family"}
    try:
        limit = curve.upper_limit(level, prior)
        if prior.proper:
            decades = curve.log_bayes_factor(prior) / math.log(10)
            step["bayes_factor"] = f"{10**decades:.3g}" if decades < 300 else f"10^{decades:.0f}"
    except ValueError:  # the likelihood falls too slowly for this prior
        return step | {"limit": "none", "at": None, "posterior": []}
    posterior = _heights(log_prior + curve.log_ratio(grid, reference=curve.peak))
    return step | {"limit": f"{limit:.4g}", "at": (limit - low) / (high - low), "posterior": posterior}


def _heights(logs: Array) -> list[float]:
    return np.exp(logs - logs.max()).round(3).tolist()
