"""Calibration on thin, merged, weak, noisy and negative simulation, and on off-source data.

python benchmarks/real_simulation.py rates --seed 11 --models bins unbinned count --only "^merged;"
python benchmarks/real_simulation.py rates --seed 11 --shapes held-out --only "^thin;"
python benchmarks/real_simulation.py speed --trials 5 --only "^(thin|merged|weak|noisy|negative|on/off, 20 bins);"

The model "count" is the best cut with its Feldman-Cousins limit, and "cut" is a binned model at that threshold.
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from calibration import QUICK, is_false_peak
from populations import HELD_OUT, TUNED_ON, normal

import mixinfer as mi

PRIORS = {"relative": mi.Relative(0.05), "known": mi.Relative(0), "free": None}


@dataclass(frozen=True)
class Case:
    """`parts` holds each background's shape, mean and expected events. `simulate` gives the model's background."""

    parts: list[tuple[Callable, float, float]]
    simulate: Callable
    signal: tuple[Callable, float, int] = (normal, 2, 20_000)  # its shape, mean and simulated events
    true_signal: float | None = None  # by default three times the median limit
    make: Callable | None = None  # for a model of another kind

    def samples(self, rng):
        shape, mean, size = self.signal
        return mi.Sample(mean + shape(rng, size), total=1), self.simulate(rng)

    def observe(self, rng, s):
        parts = [*self.parts, (*self.signal[:2], s)]
        return np.concatenate([mean + shape(rng, rng.poisson(events)) for shape, mean, events in parts])


def simulated(rng, part, size, negative=0.0, **options):
    shape, mean, total = part
    while True:  # a sample whose weights sum to less than 0 is refused, and would be simulated again
        weights = np.where(rng.random(size) < negative, -1.0, 1.0)
        if weights.sum() > 0:
            return mi.Sample(mean + shape(rng, size), weights * total / size / (1 - 2 * negative), **options)


def several(parts, sizes, negative=(0, 0, 0, 0, 0), merged=False, **options):
    def simulate(rng):
        samples = [simulated(rng, *each) for each in zip(parts, sizes, negative, strict=False)]
        if merged:
            return mi.Sample(*np.hstack([(each.scores, each.weights) for each in samples]))
        return {f"b{index}": each for index, each in enumerate(samples)}

    return Case(parts, simulate, **options)


def noisy(shape, size=50_000, shift=0.0):
    """Five variations whose sides are 500 fresh events. Each truly shifts the scores by `shift`."""

    def simulate(rng):
        sides = {f"v{k}": [mi.Sample(sign * shift + shape(rng, 500)) for sign in (-1, 1)] for k in range(5)}
        return simulated(rng, (shape, 0, 5000), size, variations=sides)

    return Case([(lambda rng, n: shape(rng, n) + shift * rng.normal(size=5).sum(), 0, 5000)], simulate)


class Counted:
    """A model of counts, for observed scores."""

    def __init__(self, model, edges):
        self.model, self.edges = model, edges

    def marginal_likelihood(self, observed, **options):
        return self.model.marginal_likelihood(np.histogram(observed, self.edges)[0], **options)


def on_off(shape, bins, off=50, ratio=5, counts=False):
    thresholds = None if bins is None else np.linspace(-2, 4, bins + 1)[1:-1]

    def make(signal, off_scores, b):
        if not counts:
            return mi.OnOffModel(signal, off_scores, ratio, thresholds)
        edges = [-np.inf, *thresholds, np.inf]
        yields = np.histogram(signal.scores, edges, weights=signal.weights)[0]
        return Counted(mi.OnOffModel.from_counts(yields, np.histogram(off_scores, edges)[0], ratio), edges)

    return Case([(shape, 0, off / ratio)], lambda rng: shape(rng, rng.poisson(off)), make=make)


def cases(shape):
    """The hard inputs and their kin, with `shape` for what is thin, or else for the whole background."""
    thin, heavy = [(normal, 0, 1000), (shape, -1, 300)], [(shape, -1, 100_000), (normal, 1.5, 20)]
    fine_bins = partial(mi.BinnedModel, thresholds=np.linspace(-2, 4, 99))
    return {
        "thin": several(thin, (100_000, 30), true_signal=45),
        "thin, richly simulated": several(thin, (100_000, 30_000), true_signal=45),
        "thin, 5 events": several([thin[0], (shape, -1, 50)], (100_000, 5)),
        "thin, three times as large": several([thin[0], (shape, -1, 900)], (100_000, 30)),
        "thin, ten times the events": several([(normal, 0, 10_000), (shape, -1, 3000)], (100_000, 30)),
        "thin, heavy and like the signal": several([thin[0], (shape, 1.5, 500)], (100_000, 15)),
        "thin, like the signal": several([thin[0], (shape, 1.5, 30)], (100_000, 15)),
        "thin, merged": several(thin, (100_000, 30), merged=True, true_signal=45),
        "thin, four of them": several([thin[0], *((shape, -k / 2, 100) for k in range(4))], (100_000, 100, 50, 20, 10)),
        "merged": several(heavy, (2000, 20_000), merged=True),
        "merged, 200 heavy events": several([(shape, -1, 10_000), heavy[1]], (200, 20_000), merged=True),
        "merged, 20,000 heavy events": several([(shape, -0.5, 20_000), heavy[1]], (20_000, 20_000), merged=True),
        "weak": several([(shape, 0, 10_000)], (200,), signal=(shape, 0.3, 200)),
        "weak, 0.5σ": several([(shape, 0, 10_000)], (200,), signal=(shape, 0.5, 200)),
        "weak, 2,000 events": several([(shape, 0, 10_000)], (2000,), signal=(shape, 0.15, 2000)),
        "100 bins": several([(shape, 0, 10_000)], (5000,), make=fine_bins),
        "100 bins, weak": several([(shape, 0, 10_000)], (2000,), signal=(shape, 0.5, 20_000), make=fine_bins),
        "noisy": noisy(shape),
        "noisy, thin nominal": noisy(shape, 500),
        "noisy, with a true shift": noisy(shape, shift=0.04),
        "negative": several([(shape, 0, 1000)], (20_000,), (0.4,)),
        "negative, 2,000 events": several([(shape, 0, 1000)], (2000,), (0.4,)),
        "negative, minor": several([thin[0], (shape, 0, 5)], (100_000, 200), (0, 0.4)),
        "negative, minor left out": several([thin[0]], (100_000,)),
        "on/off, 20 bins": on_off(shape, 20),
        "on/off, one bin": on_off(shape, 1),
        "on/off, default bins": on_off(shape, None),
        "on/off, 100 bins and 500 events": on_off(shape, 100, 500),
        "on/off, 100 bins and a weak signal": replace(on_off(shape, 100, 500, 1), signal=(shape, 0.5, 20_000)),
        "on/off, 20 bins and a weak signal": replace(on_off(shape, 20, 50, 1), signal=(shape, 0.5, 20_000)),
        "on/off, ratio 1": on_off(shape, 20, ratio=1),
        "on/off, ratio 0.2": on_off(shape, 20, ratio=0.2),
        "control region, 20 bins": on_off(shape, 20, counts=True),
        "control region, ratio 1": on_off(shape, 20, ratio=1, counts=True),
        "control region, 8 bins and ratio 1": on_off(shape, 8, ratio=1, counts=True),
    }


def histograms(signal, background, b):
    """The samples as histograms on even bins, which no longer show the events' own weights."""
    edges = np.array([-np.inf, *np.arange(-1, 4.1, 0.5), np.inf])

    def filled(sample):
        sums = (np.histogram(sample.scores, edges, weights=sample.weights**power)[0] for power in (1, 2))
        variations = {name: [filled(side) for side in sides] for name, sides in sample.variations.items()}
        return mi.Histogram(*sums, variations=variations)

    backgrounds = background if isinstance(background, dict) else {"background": background}
    return Counted(mi.HistogramModel(filled(signal), {k: filled(v) for k, v in backgrounds.items()}, b=b), edges)


def one_cut(signal, background, b):
    return mi.BinnedModel(signal, background, mi.optimize_cut(signal, background).threshold, b=b)


MODELS = {"bins": mi.BinnedModel, "unbinned": mi.UnbinnedModel, "histograms": histograms, "cut": one_cut, "count": None}


def limit_in_events(curve, observed):
    return curve.upper_limit(0.9) * (len(observed) if curve.parameter == "f" else 1)


def trial(case, model, b, rng, s):
    """Whether there is a peak, and the 90% limit in events, on fresh simulation and data."""
    samples, observed = case.samples(rng), case.observe(rng, s)
    if model == "count":
        cut = mi.optimize_cut(*samples)
        n = cut.count(observed)
        variance = cut.n_background + (cut.background.uncertainty * cut.background.total) ** 2
        return n - cut.n_background > np.sqrt(2 * np.log(8) * variance), cut.flux_limit(n)
    curve = (case.make or MODELS[model])(*samples, b=b).marginal_likelihood(observed, **QUICK)
    return is_false_peak(curve), limit_in_events(curve, observed)


def chosen(shapes, only):
    for label, shape in {"tuned": TUNED_ON, "held-out": HELD_OUT, "normal": {"normal": normal}}[shapes].items():
        yield from ((name, label, case) for name, case in cases(shape).items() if re.search(only, f"{name}; {label}"))


def rates(models, shapes, b, trials, seed, only):
    print("| Case | Shape | Model | False peaks | Coverage | Median limit | Signal found |\n" + "| --- " * 7 + "|")
    for name, label, case in chosen(shapes, only):
        for model in models[:1] if case.make else models:
            # Each trial has a seed of its own, so that models and their changes are compared on the same trials.
            run = partial(trial, case, model, PRIORS[b])
            peaks, limits = np.transpose([run(np.random.default_rng([seed, 0, k]), 0) for k in range(trials)])
            true = case.true_signal or 3 * np.median(limits)
            found, above = np.transpose([run(np.random.default_rng([seed, 1, k]), true) for k in range(trials)])
            figures = (
                f"{peaks.mean():.1%} | {(above >= true).mean():.1%} | {np.median(limits):.1f} | {found.mean():.0%}"
            )
            print(f"| {name} | {label} | {model} | {figures} |", flush=True)


def speed(models, shapes, b, trials, seed, only):
    """The CPU time of building a model and its default curve, over that of ten bins with b, ε and finite simulation."""
    rng = np.random.default_rng(seed)
    plain = several([(normal, 0, 10_000)], (20_000,))
    ten_bins = partial(mi.BinnedModel, thresholds=np.linspace(-1, 3, 9), efficiency=mi.LogNormal(1, 0.1))

    def timed(case, make, s):
        samples, observed, start = case.samples(rng), case.observe(rng, s), time.process_time()
        curve = make(*samples, b=PRIORS[b]).marginal_likelihood(observed, progress=False)
        return time.process_time() - start, curve.valid, limit_in_events(curve, observed)

    titles = "Case", "Shape", "Model", "Ten bins (ms)", "Median ratio", "With a signal", "Largest", "Valid"
    print("| " + " | ".join(titles) + " |\n" + "| --- " * len(titles) + "|")
    for name, label, case in chosen(shapes, only):
        for model in models[:1] if case.make else models:
            unit, make = np.median([timed(plain, ten_bins, 0)[0] for _ in range(7)]), case.make or MODELS[model]
            empty = np.array([timed(case, make, 0) for _ in range(trials)])
            full = np.array([timed(case, make, case.true_signal or 3 * np.median(empty[:, 2])) for _ in range(trials)])
            both = np.vstack([empty, full])
            ratios = " | ".join(
                f"{each / unit:.1f}" for each in (np.median(empty[:, 0]), np.median(full[:, 0]), both[:, 0].max())
            )
            print(
                f"| {name} | {label} | {model} | {1000 * unit:.0f} | {ratios} | {both[:, 1].mean():.0%} |", flush=True
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)  # a rare trial's findings are part of the rates
    parts = {each.__name__: each for each in (rates, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["bins", "unbinned"])
    parser.add_argument("--shapes", choices=["normal", "tuned", "held-out"], default="normal")
    parser.add_argument("--b", choices=PRIORS, default="relative", help="the prior on the background")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose 'name; shape' match this pattern")
    arguments = vars(parser.parse_args())
    parts[arguments.pop("part")](**arguments)
