"""The time for a curve, beside PyMC, nutpie and pyhf in the same run.

python benchmarks/curves.py ten_bins command shapes unbinned marginalize
"""

import logging
import subprocess
import sys
import tracemalloc

import numpy as np
from populations import miniboone_scores
from timing import best_time, compare

import mixinfer as mi

NEAL = [0.3, 0.5, 0.6, 0.7, 0.8, 0.86, 0.92, 0.96, 0.98]


def pyhf_scan(workspace, strengths):
    """A function that profiles at each strength on JAX, each fit starting from the last one's result."""
    import pyhf

    pyhf.set_backend("jax", precision="64b")
    space = pyhf.Workspace(workspace)
    model = space.model()
    data = space.data(model)

    def scan(points=strengths):
        start = None
        for mu in points:
            start = pyhf.infer.mle.fixed_poi_fit(mu, data, model, init_pars=start).tolist()

    scan(strengths[:1])
    return scan


def workspace_of(samples, counts):
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[0, 100]]}]}
    return {
        "version": "1.0.0",
        "channels": [{"name": "all", "samples": samples}],
        "observations": [{"name": "all", "data": counts.tolist()}],
        "measurements": [{"name": "fit", "config": config}],
    }


def pyhf_sample(name, sample, edges, rate_sd):
    """The same sample for pyhf: per-bin statistics, a rate uncertainty and any shape variations."""

    def yields(each, power=1):
        return np.histogram(each.scores, edges, weights=each.weights**power)[0]

    modifiers = [
        {"name": f"{name}_statistics", "type": "shapesys", "data": np.sqrt(yields(sample, 2)).tolist()},
        {"name": f"{name}_rate", "type": "normsys", "data": {"lo": 1 / (1 + rate_sd), "hi": 1 + rate_sd}},
        *[{"name": "mu", "type": "normfactor", "data": None}] * (name == "signal"),
    ]
    for key, (down, up) in sample.variations.items():
        data = {"lo_data": yields(down).tolist(), "hi_data": yields(up).tolist()}
        modifiers.append({"name": key, "type": "histosys", "data": data})
    return {"name": name, "data": yields(sample).tolist(), "modifiers": modifiers}


def by_hand(signal_counts, background_counts, counts):
    import pymc as pm

    with pm.Model() as model:
        s = pm.HalfFlat("s")
        b, efficiency = pm.Gamma("b", mu=9960, sigma=300), pm.LogNormal("efficiency", -0.005, 0.0998)
        p, q = pm.Dirichlet("p", signal_counts + 0.5), pm.Dirichlet("q", background_counts + 0.5)
        pm.Poisson("n", s * efficiency * p + b * q, observed=counts)
    return model


def ten_bins():
    import nutpie
    import pymc as pm

    signal, background, observed = map(miniboone_scores, ("signal", "background", "observed"))
    priors = {"b": mi.Gamma(9960, 300), "efficiency": mi.LogNormal(1, 0.1)}
    model = mi.BinnedModel(signal, background, NEAL, **priors)
    task, ours = (
        "10 bins with b, ε and finite simulation",
        best_time(lambda: model.marginal_likelihood(observed), 50),
    )
    edges = [0, *NEAL, 1]
    counts = [np.histogram(each, edges)[0] for each in (signal, background, observed)]
    written = by_hand(*counts)
    compare(task, ours, "`pm.sample`", best_time(lambda: pm.sample(model=written, chains=4, progressbar=False), 1))
    compiled = nutpie.compile_pymc_model(written)
    compare(
        task,
        ours,
        "precompiled nutpie",
        best_time(lambda: nutpie.sample(compiled, chains=4, progress_bar=False)),
    )
    samples = [
        pyhf_sample("signal", mi.Sample(signal, total=40), edges, 0.1),
        pyhf_sample("background", mi.Sample(background, total=9960), edges, 0.03),
    ]
    compare(
        task,
        ours,
        "pyhf scan",
        best_time(pyhf_scan(workspace_of(samples, counts[2]), np.linspace(0, 4, 25)), 3),
    )


def command():
    def run(*arguments):
        return best_time(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))

    ours = run("-m", "mixinfer", "count", "7", "--b", "3+-0.5", "--efficiency", "0.8+-0.08")
    compare("`mixinfer count`", ours, "`import scipy.stats`", run("-c", "import scipy.stats"))


def shape_case(seed=0):
    """30 bins, and 20 shape uncertainties that each tilt or ripple the background by a few percent."""
    rng = np.random.default_rng(seed)
    scores, thresholds = rng.normal(0, 1, 200_000), np.linspace(-1, 3, 29)
    ripples = {f"shape{k}": 0.03 * np.sin(scores * (0.3 + k / 8) + rng.uniform(0, 6)) for k in range(20)}
    variations = {name: (np.exp(-0.8 * ripple), np.exp(ripple)) for name, ripple in ripples.items()}
    signal = mi.Sample(rng.normal(2, 1, 50_000), total=100)
    background = mi.Sample(scores, total=10_000, variations=variations)
    model = mi.BinnedModel(signal, background, thresholds, b=mi.Relative(0.03), efficiency=mi.LogNormal(1, 0.1))
    return model, np.append(rng.normal(0, 1, 10_000), rng.normal(2, 1, 100))


def shapes():
    model, observed = shape_case()
    edges = [-np.inf, *model.thresholds, np.inf]
    samples = [
        pyhf_sample(name, model.samples[name], edges, sd) for name, sd in (("signal", 0.1), ("background", 0.03))
    ]
    scan = pyhf_scan(workspace_of(samples, model.counts(observed)), np.linspace(0, 4, 25))
    compare(
        "30 bins with 20 shape uncertainties",
        best_time(lambda: model.marginal_likelihood(observed), 10),
        "pyhf scan",
        best_time(scan, 2),
    )


def unbinned():
    from scipy import stats

    rng = np.random.default_rng(0)
    signal, background = rng.normal(2, 1, 100_000), rng.normal(0, 1, 100_000)
    scores = np.append(rng.normal(0, 1, 9_990_000), rng.normal(2, 1, 10_000))
    sort, log_ratios = best_time(lambda: np.sort(scores), 3), 2 * scores - 2
    routes = {
        "learned": lambda: mi.UnbinnedModel(signal, background).marginal_likelihood(scores),
        "log ratios": lambda: mi.UnbinnedModel.from_log_ratios().marginal_likelihood(log_ratios),
        "two densities": lambda: mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(0)).marginal_likelihood(
            scores
        ),
    }
    for name, route in routes.items():
        tracemalloc.start()
        route()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        compare(
            f"Ten million scores, {name} ({peak / 1e6:.0f} MB beyond them)",
            best_time(route, 2),
            "`np.sort`",
            sort,
        )


def marginalize():
    import pymc as pm

    with pm.Model() as model:
        rate = pm.HalfNormal("s", 20) * pm.Beta("efficiency", 50, 12) + pm.Gamma("b", 36, 12)
        pm.Poisson("n", rate, observed=7)
    theirs = best_time(lambda: pm.sample(model=model, chains=4, progressbar=False), 2)
    compare(
        "`mi.marginalize` on a count",
        best_time(lambda: mi.marginalize(model, "s", progress=False), 2),
        "`pm.sample`",
        theirs,
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Task | mixinfer | Peer | Its time | Ratio |\n| --- | --- | --- | --- | --- |")
    for part in sys.argv[1:] or ["ten_bins", "command", "shapes", "unbinned", "marginalize"]:
        globals()[part]()
