"""The speed of Feldman-Cousins limits and of the best cut, the honesty of the quoted MRF, and the coverage.

Run as ``python benchmarks/cuts.py speed``, or with ``honesty`` or ``coverage``.
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import norm

from mixinfer.cuts import average_upper_limit, feldman_cousins, optimize_cut
from mixinfer.files import read_columns
from mixinfer.samples import Sample

PINGU = Path(__file__).resolve().parents[2] / "shared/data/pingu/events.parquet"
REPEATS = 500
TOTALS, MEANS = (10, 2000), (2.2, 0)


def milliseconds(function, repeat=15):
    return 1e3 * min(timeit.repeat(function, number=1, repeat=repeat))


def independent(size, scatter, rng):
    """Two samples of unit normals with log-normal weights, and the true yields above a threshold."""
    samples = [
        Sample(rng.normal(mean, 1, size), total / size * rng.lognormal(-(scatter**2) / 2, scatter, size))
        for total, mean in zip(TOTALS, MEANS, strict=True)
    ]
    return samples, normal_yields


def two_weights(size, rng):
    scores = rng.normal(1, 2, size)
    weights = norm.pdf(scores[:, None], MEANS) * TOTALS / (size * norm.pdf(scores[:, None], 1, 2))
    return [Sample(scores, column) for column in weights.T], normal_yields


def normal_yields(threshold):
    return norm.sf(threshold, MEANS) * TOTALS


def resampled(events, size, rng):
    """Rows drawn from a real simulation, which as a whole serves as the truth."""
    scores, weights = events[0], events[1:]
    rows = rng.integers(len(scores), size=size)
    samples = [Sample(scores[rows], column[rows] * len(scores) / size) for column in weights]
    return samples, lambda threshold: weights @ (scores >= threshold)


def speed():
    rng = np.random.default_rng(0)
    n, b = np.meshgrid(np.arange(21), np.linspace(0, 15, 20))
    print(f"Average upper limit at b = 15: {milliseconds(lambda: average_upper_limit(15), 200):.2f} ms")
    print(f"420 intervals: {milliseconds(lambda: feldman_cousins(n, b)):.2f} ms\n")
    apart, _ = independent(500_000, 1, rng)
    print(f"First call, which tabulates the limit: {milliseconds(lambda: optimize_cut(*apart).mrf, 1):.0f} ms\n")
    print("| A million events | np.sort (ms) | optimize_cut (ms) | Ratio |\n" + "| --- " * 4 + "|")
    shared_rows, _ = two_weights(1_000_000, rng)
    for name, samples, scores in [
        ("two weighted samples", apart, np.concatenate([sample.scores for sample in apart])),
        ("one sample with two weights", shared_rows, shared_rows[0].scores),
    ]:
        sort = milliseconds(partial(np.sort, scores))
        ours = milliseconds(lambda samples=samples: optimize_cut(*samples).mrf)
        print(f"| {name} | {sort:.1f} | {ours:.1f} | {ours / sort:.1f} |")


def honesty():
    cases = {
        "200 events each": partial(independent, 200, 0),
        "2,000 each": partial(independent, 2000, 0),
        "50,000 each": partial(independent, 50_000, 0),
        "5,000 each, log-normal weights of σ = 1": partial(independent, 5000, 1),
        "5,000 each, σ = 2": partial(independent, 5000, 2),
        "500 rows with two weights": partial(two_weights, 500),
    }
    if PINGU.exists():
        events = np.array([*read_columns(PINGU, ["reco_energy", "w_signal", "w_background"]).values()], float)
        cases |= {f"{size:,} PINGU rows": partial(resampled, events, size) for size in (2000, 20_000)}
    print("| Simulation | Uncorrected / true | Quoted / true | Within 2 errors | Refused |\n" + "| --- " * 5 + "|")
    for name, simulate in cases.items():
        results = []
        for seed in range(1000, 1000 + REPEATS):
            samples, true_yields = simulate(np.random.default_rng(seed))
            try:
                cut = optimize_cut(*samples, statistical_only=True, seed=seed)
            except ValueError:  # too few effective events
                continue
            plain = [sample.weights @ (sample.scores >= cut.threshold) for sample in samples]
            naive, truth = (average_upper_limit(b) / s for s, b in (plain, true_yields(cut.threshold)))
            results.append((naive / truth, cut.mrf / truth, abs(cut.mrf - truth) < 2 * cut.mrf_error))
        naive, quoted, within = np.mean(results, axis=0)
        error = np.std(results, axis=0)[1] / np.sqrt(len(results))
        print(f"| {name} | {naive:.3f} | {quoted:.3f} ± {error:.3f} | {within:.0%} | {REPEATS - len(results)} |")


def covered(size, strength, seed, *, scatter=0.0, signal_size=None, **options):
    """Whether the flux limit, and the whole interval, hold the true flux, for fresh simulation and data."""
    rng, totals = np.random.default_rng(seed), np.array([100, 20_000])
    samples = [
        Sample(rng.normal(mean, 1, events), total / events * rng.lognormal(-(scatter**2) / 2, scatter, events))
        for total, mean, events in zip(totals, MEANS, (signal_size or size, size), strict=True)
    ]
    cut = optimize_cut(*samples, seed=seed, **options)
    lower, upper = cut.flux_interval(rng.poisson(norm.sf(cut.threshold, MEANS) * totals @ [strength, 1]))
    return strength <= upper, lower <= strength <= upper


def coverage(trials=500):
    strengths = (0, 0.5, 1, 2, 5, 20)
    cases = {
        "2,000 events": (2000, {}),
        "20,000 events": (20_000, {}),
        "2,000 events, log-normal weights of σ = 1": (2000, {"scatter": 1}),
        "20,000 events, but 50 of signal": (20_000, {"signal_size": 50}),
        "2,000 events, statistical only": (2000, {"statistical_only": True}),
        "20,000 events, statistical only": (20_000, {"statistical_only": True}),
    }
    print(f"| Simulation | {' | '.join(f'Flux {each:g}' for each in strengths)} |\n" + "| --- " * 7 + "|")
    for name, (size, options) in cases.items():
        shares = [
            np.mean([covered(size, strength, 10_000 * k + trial, **options) for trial in range(trials)], axis=0)
            for k, strength in enumerate(strengths, 1)
        ]
        print(f"| {name} | {' | '.join(f'{limit:.1%} ({both:.1%})' for limit, both in shares)} |", flush=True)


if __name__ == "__main__":
    {"speed": speed, "honesty": honesty, "coverage": coverage}[sys.argv[1]]()
