"""False peaks, coverage and power over trials that redraw the simulation as well as the data.

python benchmarks/calibration.py coverage binned
python benchmarks/calibration.py power unbinned
"""

import argparse
import math
import re

import numpy as np
from populations import Gaussian, pingu, populations
from scipy import stats

import mixinfer as mi

EVENTS = 10_000
HEADER = "| Case | Simulated | False peaks | Coverage | Median limit |\n| --- | --- | --- | --- | --- |"
MODELS = {"binned": mi.BinnedModel, "unbinned": mi.UnbinnedModel}
# The model's settings are the defaults. Only the integration is coarser, which these rates cannot notice.
QUICK = {"tolerance": 0.3, "depth": 10, "method": "direct", "progress": False}


def observe(rng, signal, background, fraction):
    signals = rng.binomial(EVENTS, fraction)
    return np.concatenate([signal.observe(rng, signals), background.observe(rng, EVENTS - signals)])


def is_false_peak(curve):
    return curve.log_ratio(curve.peak) > math.log(8)


def trial_rates(make_model, signal, background, size, trials, rng):
    """The share of false peaks, the coverage at three times the median limit, and that median in events."""
    models = [make_model(signal.simulate(rng, size), background.simulate(rng, size)) for _ in range(trials)]
    empty = [model.marginal_likelihood(observe(rng, signal, background, 0), **QUICK) for model in models]
    median = np.median([curve.posterior().upper_limit(0.9) for curve in empty])
    true = min(3 * median, 0.9)
    found = (model.marginal_likelihood(observe(rng, signal, background, true), **QUICK) for model in models)
    covered = np.mean([curve.posterior().upper_limit(0.9) >= true for curve in found])
    return np.mean([is_false_peak(curve) for curve in empty]), covered, median * EVENTS


def cases(seed, only):
    for name, (signal, background) in populations().items():
        for size in (200, 2_000, 20_000):
            if re.search(only, f"{name} {size};"):
                yield name, signal, background, size, np.random.default_rng([seed, size])


def print_rates(name, size, false_peaks, covered, median):
    print(f"| {name} | {size:,} | {false_peaks:.1%} | {covered:.1%} | {median:.1f} |", flush=True)


def coverage(model, trials, seed, only):
    print(HEADER)
    for name, signal, background, size, rng in cases(seed, only):
        print_rates(name, size, *trial_rates(MODELS[model], signal, background, size, trials, rng))


class Shifting:
    """A population whose scores all move by one amount, drawn anew for each data set, with samples at ∓1σ.

    Pooled scores are moved on a log scale, so that they keep their range.
    """

    def __init__(self, population):
        self.population, self.pooled = population, not isinstance(population, Gaussian)

    def moved(self, scores, by):
        if not self.pooled:
            return scores + 0.05 * by
        factor = np.exp(0.05 * by)
        return scores * factor if self.population.scores.max() > 1 else scores * factor / (1 + scores * (factor - 1))

    def simulate(self, rng, size):
        sample = self.population.simulate(rng, size)
        sides = [mi.Sample(self.moved(sample.scores, by), sample.weights) for by in (-1, 1)]
        return mi.Sample(sample.scores, sample.weights, variations={"scale": sides})


def systematics(model, trials, seed, only):
    """As `coverage` but in s, with b, the efficiency and a shift of the scores drawn from their priors."""
    priors = {"b": mi.Gamma(EVENTS, 300), "efficiency": mi.LogNormal(1, 0.1)}

    def curves(models, signal, background, s, rng):
        for each in models:
            b, efficiency = (prior.draw(rng, ()) for prior in priors.values())
            shift = rng.normal()
            parts = ((signal, s * efficiency), (background, b))
            scores = [part.moved(part.population.observe(rng, rng.poisson(mean)), shift) for part, mean in parts]
            yield each.marginal_likelihood(np.concatenate(scores), **QUICK)

    print(HEADER)
    for name, signal, background, size, rng in cases(seed, only):
        signal, background = Shifting(signal), Shifting(background)
        models = [
            MODELS[model](signal.simulate(rng, size), background.simulate(rng, size), **priors) for _ in range(trials)
        ]
        empty = list(curves(models, signal, background, 0, rng))
        median = np.median([curve.posterior().upper_limit(0.9) for curve in empty])
        limits = np.array(
            [curve.posterior().upper_limit(0.9) for curve in curves(models, signal, background, 3 * median, rng)]
        )
        print_rates(
            name,
            size,
            np.mean([is_false_peak(curve) for curve in empty]),
            (limits >= 3 * median).mean(),
            median,
        )


class HiddenHeavy(Gaussian):
    """N(0, 1), simulated a hundred times too rarely for a third of the events above 2."""

    def simulate(self, rng, size):
        scores = self.observe(rng, size)
        rare = (scores > 2) & (rng.random(size) < 1 / 3)
        kept = ~rare | (rng.random(size) < 0.01)
        return mi.Sample(scores[kept], np.where(rare, 100.0, 1.0)[kept])


def limits_of_the_method(model, trials, seed, only):
    print(HEADER)
    for name, signal, background, size in (
        ("Unseen weights of ×100", Gaussian(2), HiddenHeavy(0), 20_000),
        ("Classes 0.5σ apart", Gaussian(0.5), Gaussian(0), 200),
    ):
        print_rates(
            name,
            size,
            *trial_rates(MODELS[model], signal, background, size, trials, np.random.default_rng(seed)),
        )


def variables(model, trials, seed, only):
    """pingu in energy, in zenith, and in both. Each row of a size has the same simulated and observed events."""
    print(HEADER)
    for size in (2_000, 20_000):
        for name, columns in (
            ("energy", "reco_energy"),
            ("zenith", "reco_coszen"),
            ("both", ["reco_energy", "reco_coszen"]),
        ):
            if re.search(only, f"{name} {size};"):
                rng = np.random.default_rng([seed, size])
                print_rates(name, size, *trial_rates(MODELS[model], *pingu(columns), size, trials, rng))


def power(model, trials, seed, only):
    """The toy's median limit with no signal, and its mean log L(0.01)/L(0) at f = 0.01."""
    signal, background = Gaussian(2), Gaussian(0)
    true = mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(0))
    print("| Simulated | Median limit | Mean log ratio | Of the true densities' |\n| --- | --- | --- | --- |")
    for size in (10_000, 100_000):
        rng, rows = np.random.default_rng([seed, size]), []
        for _ in range(trials):
            fitted = MODELS[model](signal.simulate(rng, size), background.simulate(rng, size))
            empty, full = (observe(rng, signal, background, fraction) for fraction in (0, 0.01))
            rows.append(
                [each.marginal_likelihood(empty, **QUICK).posterior().upper_limit(0.9) for each in (fitted, true)]
                + [each.marginal_likelihood(full, **QUICK).log_ratio(0.01) for each in (fitted, true)]
            )
        limits, ratios = np.median(rows, axis=0)[:2] * EVENTS, np.mean(rows, axis=0)[2:]
        print(
            f"| {size:,} | {limits[0]:.1f} | {ratios[0]:.2f} | {limits[0] / limits[1]:.2f}× ({limits[1]:.1f}), "
            f"{ratios[0] / ratios[1]:.1%} ({ratios[1]:.2f}) |",
            flush=True,
        )


def information(model, trials, seed, only):
    """The unbinned model's mean log ratio at a true signal, over the default bins' on the same trials."""
    print("| Case | Simulated | Bins | Unbinned | Ratio |\n| --- | --- | --- | --- | --- |")
    for name, signal, background, size, rng in cases(seed, only):
        true, rows = (
            min(3 * trial_rates(mi.BinnedModel, signal, background, size, 25, rng)[2] / EVENTS, 0.9),
            [],
        )
        for _ in range(trials):
            samples = signal.simulate(rng, size), background.simulate(rng, size)
            observed = observe(rng, signal, background, true)
            rows.append(
                [each(*samples).marginal_likelihood(observed, **QUICK).log_ratio(true) for each in MODELS.values()]
            )
        binned, unbinned = np.mean(rows, axis=0)
        print(f"| {name} | {size:,} | {binned:.2f} | {unbinned:.2f} | {unbinned / binned:.0%} |", flush=True)


if __name__ == "__main__":
    parts = (coverage, systematics, limits_of_the_method, variables, power, information)
    parts = {each.__name__: each for each in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", choices=MODELS, nargs="?", default="binned")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose name and size match this pattern")
    arguments = vars(parser.parse_args())
    parts[arguments.pop("part")](**arguments)
