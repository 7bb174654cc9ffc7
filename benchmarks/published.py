"""Published workspaces: accuracy over seeds, time beside NextStat, and long PyMC runs.

python benchmarks/published.py accuracy speed draws check first_run pymc random [names of workspaces]
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from populations import SHARED
from timing import one_time, run_command, timed

import mixinfer as mi

REFERENCE = {
    row["workspace"]: row
    for row in csv.DictReader((SHARED / "reference/published_limits.csv").read_text().splitlines())
}
PEER_SECONDS = 45
PEER = """
import sys, time, nextstat, numpy
model, top = nextstat.from_pyhf(open(sys.argv[1]).read()), float(sys.argv[2])
start = time.perf_counter()
nextstat.profile_scan(model, numpy.linspace(0, top, 21).tolist())
print(time.perf_counter() - start)
"""


def path_of(name):
    return next(SHARED.rglob(f"{name}.json"))


def curve_of(name, **options):
    model, observed = mi.read_workspace(path_of(name))
    return timed(lambda: model.marginal_likelihood(observed, progress=False, **options))


def accuracy(names, seeds=10):
    for name in names:
        curves, expected = [curve_of(name, seed=seed)[0] for seed in range(seeds)], REFERENCE[name]
        limits = np.array([each.upper_limit(0.95) for each in curves])
        values = np.linspace(*curves[0].support_interval(np.exp(4.5)), 30)
        ratios = np.array([each.log_ratio(values, curves[0].peak) for each in curves])
        misses = (
            np.abs(ratios - ratios.mean(axis=0)).max(axis=1) * seeds / (seeds - 1) / [each.error for each in curves]
        )
        off = limits / float(expected["upper_limit_95"]) - 1
        evidence = np.array([each.log_ratio_peak_to_zero for each in curves])
        stated = expected["log_ratio_peak_to_zero"]
        print(
            f"| {name} | {limits.mean():.4g} | {off.min():+.1%} to {off.max():+.1%} "
            f"| {limits.std(ddof=1) / limits.mean():.2%} "
            f"| {f'{np.abs(evidence - float(stated)).max():.2f}' if stated else ''} | {misses.max():.2f} |"
            + " NOT VALID"
            * (not all(each.valid for each in curves)),
            flush=True,
        )


def speed(names):
    curve_of("cms_htt_tautau", method="sampler")
    ratios = []
    for name in names:
        curve, seconds = curve_of(name)
        command = [sys.executable, "-c", PEER, str(path_of(name)), str(2 * curve.upper_limit(0.95))]
        try:
            peer = float(subprocess.run(command, capture_output=True, timeout=PEER_SECONDS, check=True).stdout)
            ratios.append(peer / seconds)
            theirs = f"{peer:.3g} | {ratios[-1]:.2g}×"
        except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
            theirs = f"fails, or over {PEER_SECONDS} | "
        print(
            f"| {name} | {len(mi.read_workspace(path_of(name))[0].core.rows)} | {seconds:.2f} | {theirs} |", flush=True
        )
    print(f"Geometric mean over {len(ratios)}: {np.exp(np.log(ratios).mean()):.2g}×")


def draws(_):
    import arviz as az
    import nextstat

    from mixinfer.inference.effort import Effort
    from mixinfer.inference.sampler.draws import chain_draws

    model, observed = mi.read_workspace(path := path_of("atlas_1Lbb"))
    chain_draws(*model.prepare(observed), None, Effort())
    found, seconds = timed(chain_draws, *model.prepare(observed), None, Effort())
    ours = float(az.ess(found.t.reshape(found.chains, -1))) / seconds
    peer = nextstat.from_pyhf(path.read_text())
    run, seconds = timed(lambda: nextstat.sample_nuts(peer, n_chains=2, n_warmup=150, n_samples=150, seed=0))
    theirs = float(az.ess(np.array(run["posterior"][model.poi]))) / seconds
    print(f"Effective draws of mu a second, with warm-up: {ours:.0f}; NextStat {theirs:.2g}; {ours / theirs:.0f}×")


def check(names):
    curve_of("cms_htt_tautau", method="sampler")
    for name in names:
        model, observed = mi.read_workspace(path_of(name))
        curve, seconds = curve_of(name)
        result, own = timed(lambda: mi.check(model, observed, curve=curve, progress=False))  # noqa: B023
        print(
            f"| {name} | {own:.2f} s | {own / seconds:.1f}× | {result.effective_draws:.0f} | {result.valid} |",
            flush=True,
        )
    model, observed = mi.read_workspace(path_of("atlas_1Lbb"))
    mi.prior_sensitivity(mi.CountingModel(mi.Gamma(3, 1)), 7)  # for its imports
    print("20 experiments:", one_time(lambda: mi.pseudo_experiments(model, mu=0, size=20, progress=False)))
    print(
        "Ten priors over one curve:",
        one_time(lambda: mi.prior_sensitivity(model, observed, progress=False)) / curve_of("atlas_1Lbb")[1],
    )


def first_run(_):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        for label, name in (("first", "atlas_1Lbb"), ("again", "atlas_1Lbb"), ("largest", "cms_ttgamma_1l_mcstat")):
            megabytes, seconds = timed(run_command, ["workspace", str(path_of(name)), "--check"])
            print(f"mixinfer workspace {name}.json --check, {label}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
        del os.environ["NUMBA_CACHE_DIR"]


def pymc(names):
    import arviz as az

    for name in names:
        model, observed = mi.read_workspace(path_of(name))
        trace = model.sample(observed, draws=10_000, chains=2, target_accept=0.9, var_names=["mu"])
        mu = trace.posterior["mu"].values
        error = float(az.mcse(trace, method="quantile", prob=0.95)["mu"])
        ours = curve_of(name)[0].upper_limit(0.95)
        verdict = trace.posterior.attrs["convergence"]
        print(f"| {name} | {ours:.4g} | {np.quantile(mu, 0.95):.4g} ± {error:.2g} | {verdict} |", flush=True)


def random(_, count=500):
    sys.path[:0] = [str(Path(__file__).parents[1] / "tests")]
    from workspaces import miss_over_error, random_workspace

    misses, times, invalid = [], [], []
    for seed in range(1000, 1000 + count):
        model, observed = mi.read_workspace(spec := random_workspace(seed))
        curve, seconds = timed(lambda: model.marginal_likelihood(observed, progress=False))  # noqa: B023
        misses.append(miss_over_error(spec, curve) if curve.valid else np.inf)
        times.append(seconds)
        if not curve.valid:
            invalid.append(seed)
        if not curve.valid or not misses[-1] <= 1 or seconds > 5:
            print(
                json.dumps([seed, curve.method, misses[-1], seconds, [each.kind for each in curve.findings]]),
                flush=True,
            )
    within = np.count_nonzero(np.array(misses) <= 1)
    print(f"{within} of {count} within the stated error; worst {np.nanmax(misses):.2f} of it; not valid: {invalid}")
    print(f"Median {np.median(times):.3f} s; longest {max(times):.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = [word for word in sys.argv[1:] if word in REFERENCE]
    for word in sys.argv[1:]:
        if word not in REFERENCE:
            globals()[word](chosen or list(REFERENCE))
