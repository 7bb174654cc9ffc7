"""False peaks, coverage and power over trials that redraw the simulation as well as the data.

python benchmarks/calibration.py coverage binned
python benchmarks/calibration.py power unbinned
"""

import argparse
import math

import numpy as np
from populations import Gaussian, populations
from scipy import stats

import mixinfer as mi

EVENTS = 10_000
MODELS = {"binned": mi.BinnedModel, "unbinned": mi.UnbinnedModel}
# The model's settings are the defaults. Only the integration is coarser, which these rates cannot notice.
QUICK = {"tolerance": 0.1, "depth": 10, "method": "direct", "progress": False}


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


def coverage(model, trials, seed, only):
    print("| Case | Simulated | False peaks | Coverage | Median limit |\n| --- | --- | --- | --- | --- |")
    for name, (signal, background) in populations().items():
        for size in (200, 2_000, 20_000):
            if only in f"{name} {size};":
                rng = np.random.default_rng([seed, size])
                false, covered, median = trial_rates(MODELS[model], signal, background, size, trials, rng)
                print(f"| {name} | {size:,} | {false:.1%} | {covered:.1%} | {median:.1f} |", flush=True)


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
                [
                    each.marginal_likelihood(empty, **QUICK).posterior().upper_limit(0.9)
                    for each in (fitted, true)
                ]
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
    for name, (signal, background) in populations().items():
        for size in (200, 2_000, 20_000):
            if only not in f"{name} {size};":
                continue
            rng = np.random.default_rng([seed, size])
            true = min(3 * trial_rates(mi.BinnedModel, signal, background, size, 25, rng)[2] / EVENTS, 0.9)
            rows = []
            for _ in range(trials):
                samples = signal.simulate(rng, size), background.simulate(rng, size)
                observed = observe(rng, signal, background, true)
                rows.append(
                    [
                        each(*samples).marginal_likelihood(observed, **QUICK).log_ratio(true)
                        for each in MODELS.values()
                    ]
                )
            binned, unbinned = np.mean(rows, axis=0)
            print(
                f"| {name} | {size:,} | {binned:.2f} | {unbinned:.2f} | {unbinned / binned:.0%} |", flush=True
            )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (coverage, power, information)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", choices=MODELS, nargs="?", default="binned")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose name and size contain this")
    arguments = vars(parser.parse_args())
    parts[arguments.pop("part")](**arguments)
