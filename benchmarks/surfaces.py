"""Surfaces: their error against plain sums, their time against one curve's, and the coverage of their regions.

python benchmarks/surfaces.py [accuracy] [coverage] [pymc] [workspace]

The first two are the default. All but `pymc` need ../shared. Times are CPU seconds.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, roots_hermitenorm

import mixinfer as mi

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from plain import poisson, worst_surface_error  # noqa: E402

SHARED = ROOT.parent / "shared"
PIVOT, EDGES = 30.0, np.geomspace(4, 90, 11)  # in GeV
TRUTHS, EXPERIMENTS = [(1.0, 2.0), (3.0, 2.0), (3.0, 2.6), (10.0, 1.7)], 75
NODES, WEIGHTS = roots_hermitenorm(201)


def cpu_time(function, repeats=3):
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), function()
        times.append(time.process_time() - start)
    return result, min(times)


def report(label, make, names, plain=None, repeats=3):
    _, one = cpu_time(lambda: make(names[0]), max(repeats, 2))
    surface, both = cpu_time(lambda: make(names), repeats)
    error = f"{worst_surface_error(surface, plain):.4f}" if plain else "no plain sum"
    slices = len(surface.sheet.nodes)
    print(f"| {label} | {slices} | {both:.2g} s | {both / one:.0f}× | {surface.error:.3f} | {error} |", flush=True)
    return surface


def pingu():
    return pd.read_parquet(SHARED / "data/pingu/events.parquet")


def signal_weights(events, index):
    return events.w_signal.to_numpy() * (events.true_energy.to_numpy() / PIVOT) ** (2 - index)


def pingu_model(events, **options):
    energy = events.true_energy.to_numpy() / PIVOT
    index = mi.Reweight(lambda index: energy ** (2 - index), mi.Uniform(1, 3.5))
    signal = mi.Sample(events.reco_energy, events.w_signal, variations={"index": index})
    return mi.BinnedModel(
        signal, mi.Sample(events.reco_energy, events.w_background), EDGES, b=mi.Relative(0.05), **options
    )


def accuracy():
    print("| Model | Slices | Time | Over one curve's | Stated error | Error |\n| --- | --- | --- | --- | --- | --- |")
    for events in (3, 10_000):
        model = mi.CountingModel(mi.Gamma(0.9 * events, 0.1 * events))
        report(
            f"One count of {events:,}: s and b",
            lambda names, model=model, events=events: model.marginal_likelihood(events, parameter=names),
            ("s", "b"),
            lambda s, b, events=events: poisson(events, (s + b)[:, None]),
        )

    first, second, background, counts = np.array([[12, 6, 1], [1, 2, 5], [100, 30, 3], [120, 38, 11.0]])
    two = mi.HistogramModel({"ggH": first, "VBF": second}, mi.Histogram(background, variations={"lumi": 0.1}))

    def over_lumi(ggh, vbf):
        rates = (np.outer(ggh, first) + np.outer(vbf, second))[:, None] + np.outer(1.1**NODES, background)
        return logsumexp(poisson(counts, rates), b=WEIGHTS, axis=1)

    report(
        "Two signals", lambda names: two.marginal_likelihood(counts, parameter=names), ("mu_ggH", "mu_VBF"), over_lumi
    )

    events = pingu()
    bins = np.searchsorted(EDGES, events.reco_energy, "right")
    rng, expected = np.random.default_rng(0), np.bincount(bins, events.w_background)
    observed = np.repeat(events.reco_energy, rng.poisson(events.w_background + 3 * signal_weights(events, 2.2)))
    seen, b = np.bincount(np.searchsorted(EDGES, observed, "right")), np.arange(0.7, 1.3, 0.002)

    def over_b(mu, index):
        signals = mu[:, None] * [np.bincount(bins, signal_weights(events, each)) for each in index]
        return logsumexp(
            poisson(seen, signals[:, None] + np.outer(b, expected)) + stats.gamma.logpdf(b, 400, scale=1 / 400), axis=1
        )

    for label, exact in (("PINGU: flux and index, exact templates", True), ("PINGU, with finite simulation", False)):
        model = pingu_model(events, exact_templates=exact)
        report(
            label,
            lambda names, model=model: model.marginal_likelihood(observed, parameter=names),
            ("mu", "index"),
            over_b if exact else None,
        )


def coverage():
    """The events stand for nature. Each experiment draws its data from them, and its own simulation too."""
    events, rng = pingu(), np.random.default_rng(1)
    print("| True mu and index | In the 90% region | In the 68% region | Valid |\n| --- | --- | --- | --- |")
    found = {truth: [] for truth in TRUTHS}
    for _ in range(EXPERIMENTS):
        model = pingu_model(events.iloc[rng.integers(len(events), size=len(events))])
        for mu, index in TRUTHS:
            weights = rng.gamma(400, 1 / 400) * events.w_background + mu * signal_weights(events, index)
            observed = np.repeat(events.reco_energy.to_numpy(), rng.poisson(weights))
            surface = model.marginal_likelihood(observed, parameter=("mu", "index"), progress=False)
            found[mu, index].append([*((mu, index) in surface.region(level) for level in (0.9, 0.68)), surface.valid])
    for truth, rows in (*found.items(), ("all", np.vstack(list(found.values())))):
        print(f"| {truth} |", " | ".join(f"{each:.1%}" for each in np.mean(rows, axis=0)), "|")


def pymc():
    import pymc as pm

    energy, signal, background, counts = np.array([[0.3, 1, 3, 10], [8, 6, 4, 2], [100, 30, 5, 1], [110, 38, 11, 5]])
    with pm.Model() as model:
        flux, index, b = pm.HalfFlat("flux"), pm.Uniform("index", 1, 4), pm.Normal("b", 1, 0.1)
        pm.Poisson("counts", flux * signal * energy ** (2 - index) + b * background, observed=counts)

    def plain(flux, index):
        b = np.linspace(0.3, 1.7, 300)
        rates = (flux[:, None] * signal * energy ** (2 - index[:, None]))[:, None] + np.outer(b, background)
        return logsumexp(poisson(counts, rates) - (b - 1) ** 2 / 0.02, axis=1)

    report(
        "mi.marginalize: flux and index",
        lambda names: mi.marginalize(model, names, progress=False),
        ("flux", "index"),
        plain,
        1,
    )


def workspace():
    model, observed = mi.read_workspace(SHARED / "published/workspaces/atlas_sbottom_A.json")
    names = ("mu", "mu_ttbar")
    surface = report(
        "atlas_sbottom_A: mu and mu_ttbar",
        lambda names: model.marginal_likelihood(observed, parameter=names, progress=False),
        names,
        None,
        1,
    )
    limits = surface.integrate(mu_ttbar=None), model.marginal_likelihood(observed)
    print(
        "95% limits, from the surface and from the curve:",
        *(f"{each.upper_limit(0.95):.4g}" for each in limits),
        surface.findings,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    for part in sys.argv[1:] or ("accuracy", "coverage"):
        {"accuracy": accuracy, "coverage": coverage, "pymc": pymc, "workspace": workspace}[part]()
