"""True score distributions, from which each trial draws both its simulation and its data."""

from functools import partial
from pathlib import Path

import numpy as np

import mixinfer as mi

SHARED = Path(__file__).resolve().parents[2] / "shared"


def normal(rng, size):
    return rng.normal(size=size)


def skew_normal(rng, size, lean):
    values = lean * np.abs(rng.normal(size=size)) + np.sqrt(1 - lean**2) * rng.normal(size=size)
    return (values - lean * np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 * lean**2 / np.pi)


# Shapes of mean 0 and variance 1. The priors on tails and on noise were chosen on the first set, with seed 0.
TUNED_ON = {
    "normal": normal,
    "skewed up": partial(skew_normal, lean=0.97),
    "skewed down": partial(skew_normal, lean=-0.97),
    "t4": lambda rng, size: rng.standard_t(4, size) / np.sqrt(2),
    "logistic": lambda rng, size: rng.logistic(0, np.sqrt(3) / np.pi, size),
}
HELD_OUT = {
    "Gumbel": lambda rng, size: (rng.gumbel(size=size) - np.euler_gamma) * np.sqrt(6) / np.pi,
    "Laplace": lambda rng, size: rng.laplace(0, np.sqrt(0.5), size),
    "t7": lambda rng, size: rng.standard_t(7, size) * np.sqrt(5 / 7),
    "gamma, mirrored": lambda rng, size: (6 - rng.gamma(6, size=size)) / np.sqrt(6),
}


class Gaussian:
    """N(mean, 1). With `spread`, simulated events get log-normal weights of that σ."""

    def __init__(self, mean, spread=0.0):
        self.mean, self.spread = mean, spread

    def simulate(self, rng, size):
        return mi.Sample(self.observe(rng, size), rng.lognormal(0, self.spread, size) if self.spread else None)

    def observe(self, rng, size):
        return rng.normal(self.mean, 1, size)


class Pool:
    """Real simulated events as the truth. Simulation resamples them with their weights, and data by weight."""

    def __init__(self, scores, weights=None):
        self.scores, self.weights = scores, weights
        self.shares = np.cumsum(np.ones(len(scores)) if weights is None else weights, dtype=float)

    def simulate(self, rng, size):
        rows = rng.integers(len(self.scores), size=size)
        return mi.Sample(self.scores[rows], None if self.weights is None else self.weights[rows])

    def observe(self, rng, size):
        return self.scores[np.searchsorted(self.shares, np.sort(rng.random(size)) * self.shares[-1])]


def miniboone_scores(kind):
    return np.loadtxt(SHARED / f"data/miniboone/scores_{kind}.csv", skiprows=1)


def pingu(columns):
    """Its signal and background in one reconstructed variable, or in a list of them."""
    import pandas as pd

    events = pd.read_parquet(SHARED / "data/pingu/events.parquet")
    values = events[columns].to_numpy(float)
    return tuple(Pool(values, events[f"w_{kind}"].to_numpy(float)) for kind in ("signal", "background"))


def populations():
    """Signal and background by the name of each case. The real ones need ../shared."""
    cases = {
        "toy": (Gaussian(2), Gaussian(0)),
        "toy, σ = 1": (Gaussian(2), Gaussian(0, 1)),
        "toy, σ = 2": (Gaussian(2), Gaussian(0, 2)),
    }
    if not SHARED.is_dir():
        print("Skipping MiniBooNE and pingu, which need ../shared.")
        return cases
    cases["MiniBooNE"] = tuple(Pool(miniboone_scores(kind)) for kind in ("signal", "background"))
    cases["pingu"] = pingu("reco_energy")
    return cases
