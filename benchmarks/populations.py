"""True score distributions, from which each trial draws both its simulation and its data."""

from pathlib import Path

import numpy as np

import mixinfer as mi

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
    import pandas as pd

    events = pd.read_parquet(SHARED / "data/pingu/events.parquet")
    energy = events["reco_energy"].to_numpy(float)
    cases["MiniBooNE"] = tuple(Pool(miniboone_scores(kind)) for kind in ("signal", "background"))
    cases["pingu"] = tuple(Pool(energy, events[f"w_{kind}"].to_numpy(float)) for kind in ("signal", "background"))
    return cases
