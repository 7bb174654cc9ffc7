"""The curves' true errors, against integrals that share no code with the direct integrator.

python benchmarks/accuracy.py random shapes pymc ttbar
"""

import logging
import sys
from pathlib import Path

import numpy as np
from curves import shape_case
from populations import SHARED

import mixinfer as mi

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import plain


def report(name, errors, stated):
    errors, stated = np.array(errors), np.array(stated)
    print(
        f"| {name} | {len(errors)} | {errors.max():.2g} | {stated.max():.2g} | {(errors > stated).sum()} |",
        flush=True,
    )


def random():
    from test_binned import random_histograms
    from test_counting import random_case

    for name, make in (
        ("Counts with random priors", random_case),
        ("Random bins with finite simulation", random_histograms),
    ):
        cases = (make(np.random.default_rng([1, seed])) for seed in range(100))
        report(
            name,
            *zip(*((plain.worst_error(curve, exact, 8), curve.error) for curve, exact in cases), strict=True),
        )


def against_pymc(name, model, observed):
    direct = model.marginal_likelihood(observed, method="direct")
    sampled = model.marginal_likelihood(observed, method="pymc", tolerance=0.03, progress=False)
    report(
        f"{name}, against PyMC",
        [plain.worst_error(direct, sampled.log_ratio)],
        [direct.error + sampled.error],
    )


def shapes():
    against_pymc("30 bins with 20 shapes", *shape_case())


def pymc():
    from test_pymc import UNLIKE_MODELS

    for make in UNLIKE_MODELS:
        model, name, exact = make()
        curve = mi.marginalize(model, name, progress=False)
        report(
            f"`marginalize`: {make.__name__.replace('_', ' ')}",
            [plain.worst_error(curve, exact)],
            [curve.error],
        )


def ttbar():
    """The share of NUTS draws below each of the curve's quantiles, under flat priors and ones that favour its tails."""
    import arviz as az
    import nutpie
    import pymc as pm

    model, observed = mi.read_workspace(SHARED / "data/workspaces/atlas_ttbar_ljets.json")
    curve, levels = model.marginal_likelihood(observed, progress=False), np.array([0.05, 0.5, 0.95])
    with model.to_pymc(observed, mi.Uniform(0.5, 1.6)) as built:
        pm.Potential("tilt", pm.Data("slope", 0.0) * built["mu"])
    compiled = nutpie.compile_pymc_model(built, var_names=["mu"], jitter_rvs=set())
    print(f"Error of the curve: {curve.error:.3f}")
    for slope in (0.0, -150.0, 80.0):
        trace = nutpie.sample(
            compiled.with_data(slope=np.array(slope)),
            draws=2500,
            tune=600,
            chains=2,
            seed=0,
            adaptation="low_rank",
            progress_bar=False,
        )
        draws, effective = trace.posterior["mu"].values, float(az.ess(trace, var_names=["mu"])["mu"])
        quantiles = curve.posterior(lambda mu, slope=slope: np.exp(slope * (np.clip(mu, 0.5, 1.6) - 1))).quantile(
            levels
        )
        shares = np.array([(draws < each).mean() for each in quantiles])
        pulls = (shares - levels) / np.sqrt(levels * (1 - levels) / effective)
        depth = -curve.log_ratio(quantiles[1], curve.peak)
        print(
            f"Median {quantiles[1]:.4f} ({depth:.0f} below the peak), NUTS {np.median(draws):.4f}; "
            f"{effective:.0f} effective draws; shares {shares.round(3)}, pulls {pulls.round(1)}",
            flush=True,
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Cases | Number | Largest error | Largest stated | Above the stated |\n| --- | --- | --- | --- | --- |")
    for part in sys.argv[1:] or ["random", "shapes", "pymc", "ttbar"]:
        globals()[part]()
