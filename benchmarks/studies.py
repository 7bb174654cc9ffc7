"""Pseudo-experiments: their speed beside nutpie and pyhf, accuracy, mean score, memory, and a Dask cluster.

    python benchmarks/studies.py [SECTION ...]

With no section, all run. Most read ../shared/data/miniboone, and are skipped without it.
"""

import logging
import os
import signal
import sys
import tempfile
import threading
import time
import tracemalloc
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from scipy import stats

import mixinfer as mi
from mixinfer.studies.experiments import pseudo_experiments
from mixinfer.studies.neal import THRESHOLDS

MINIBOONE = Path(__file__).resolve().parents[2] / "shared" / "data" / "miniboone"
B, B_SD, EFFICIENCY_SD, SIGNAL = 9960.0, 300.0, 0.1, 40.0
PRIORS = {"b": mi.Gamma(B, B_SD), "efficiency": mi.LogNormal(1, EFFICIENCY_SD)}
study_of = partial(pseudo_experiments, progress=False)


def miniboone_scores():
    return [np.loadtxt(MINIBOONE / f"scores_{name}.csv", skiprows=1) for name in ("signal", "background")]


def ten_bins():
    """Neal's bins, with 22 nuisance parameters: b, the efficiency, and each bin of both templates."""
    return mi.BinnedModel(*miniboone_scores(), THRESHOLDS, **PRIORS)


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def templates():
    """The simulated events in each of Neal's bins, for the signal and the background."""
    return [np.bincount(np.searchsorted(THRESHOLDS, each, "right")) for each in miniboone_scores()]


def nutpie_refit(counts, chains):
    """The same model written for NUTS and compiled once. It gives the posterior, not yet the curve."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        p, q = (pm.Gamma(name, events + 0.5, 1) for name, events in zip("pq", templates(), strict=True))
        b = pm.Gamma("b", mu=B, sigma=B_SD)
        efficiency = pm.LogNormal("efficiency", **PRIORS["efficiency"].pymc_arguments()[1])
        rate = pm.HalfFlat("s") * efficiency * p / p.sum() + b * q / q.sum()
        pm.Poisson("n", rate, observed=pm.Data("counts", counts))
    compiled = nutpie.compile_pymc_model(model)

    def refit(counts):
        options = {"chains": chains, "cores": 1, "seed": 0, "progress_bar": False, "save_warmup": False}
        return nutpie.sample(compiled.with_data(counts=counts), draws=1000, **options).posterior["s"]

    return refit


def pyhf_toy(backend):
    """The two fits behind one toy's test statistic, in a workspace with the same 22 nuisance parameters."""
    import pyhf

    pyhf.set_backend(backend)
    samples = []
    for name, events, total, relative in zip(
        ("signal", "background"), templates(), (SIGNAL, B), (EFFICIENCY_SD, B_SD / B), strict=True
    ):
        weight = total / events.sum()
        modifiers = [
            {"name": f"{name}_simulation", "type": "shapesys", "data": (weight * np.sqrt(events)).tolist()},
            {
                "name": f"{name}_total",
                "type": "normsys",
                "data": {"lo": 1 / (1 + relative), "hi": 1 + relative},
            },
        ] + [{"name": "mu", "type": "normfactor", "data": None}] * (name == "signal")
        samples.append({"name": name, "data": (weight * events).tolist(), "modifiers": modifiers})
    model = pyhf.Model({"channels": [{"name": "scores", "samples": samples}]})
    config = model.config
    settings = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    return lambda counts: pyhf.infer.test_statistics.qmu_tilde(1.0, [*counts, *config.auxdata], model, *settings)


def speed():
    """CPU time for each experiment. Ours includes the drawing, the whole curve, a ratio and a limit."""
    model, size = ten_bins(), 2000
    counts = study_of(model, s=SIGNAL, size=20).counts.astype(int)

    def ours(model, size):
        study = study_of(model, s=SIGNAL, size=size)
        return study.log_ratio(SIGNAL), study.upper_limit()

    seconds = min(cpu_seconds(ours, model, size) for _ in range(3)) / size
    print(f"mixinfer, ten bins: {1e3 * seconds:.3f} ms")
    peers = {
        "nutpie, 4 chains of 1,000 draws": partial(nutpie_refit, counts[0], 4),
        "nutpie, 1 chain of 1,000 draws": partial(nutpie_refit, counts[0], 1),
        "pyhf, NumPy": partial(pyhf_toy, "numpy"),
        "pyhf, JAX": partial(pyhf_toy, "jax"),
    }
    for name, prepare in peers.items():
        fit = prepare()
        fit(counts[0])  # compilation is not counted
        theirs = np.median([cpu_seconds(fit, each) for each in counts])
        print(f"{name}: {1e3 * theirs:.1f} ms = {theirs / seconds:.0f}x")
    others = {
        "one count": (mi.CountingModel(mi.Gamma(20, 2), mi.LogNormal(1, 0.1)), 5000),
        "ten bins, exact templates": (
            mi.BinnedModel(*miniboone_scores(), THRESHOLDS, exact_templates=True, **PRIORS),
            2000,
        ),
        "unbinned": (mi.UnbinnedModel(*miniboone_scores(), **PRIORS), 500),
    }
    for name, (other, size) in others.items():
        print(f"mixinfer, {name}: {1e3 * cpu_seconds(ours, other, size) / size:.3f} ms")


def accuracy():
    """Log ratios and limits beside those of single curves, which use other points and a tolerance of 0.01."""
    values = np.array([10.0, 20, 40, 80, 160])
    for name, model in {
        "ten bins": ten_bins(),
        "unbinned": mi.UnbinnedModel(*miniboone_scores(), **PRIORS),
    }.items():
        for truth in (0, SIGNAL):
            study = study_of(model, s=truth, size=500, seed=1)
            curves = [study.curve(index) for index in range(0, 500, 5)]
            ratios = np.abs(study.log_ratio(values)[::5] - [each.log_ratio(values) for each in curves]).max()
            limits = study.upper_limit()[::5] / [each.posterior().upper_limit() for each in curves]
            print(
                f"{name}, s = {truth:g}: largest stated error {study.errors.max():.3f}, largest difference "
                f"{ratios:.4f} in log ratio and {np.abs(limits - 1).max():.2%} in the limit"
            )


def mean_score():
    """In units of the score's own standard deviation, with every nuisance parameter drawn from its prior."""
    count = mi.CountingModel(mi.Gamma(3, 1), mi.LogNormal(1, 0.2))
    known = mi.UnbinnedModel.from_densities(stats.norm(3), stats.norm(), **PRIORS)
    cases = {
        "one count": (count, 5, 50_000),
        "ten bins": (ten_bins(), SIGNAL, 20_000),
        "unbinned": (mi.UnbinnedModel(*miniboone_scores(), **PRIORS), SIGNAL, 4000),
        "known ratio": (known, SIGNAL, 4000),
    }
    for name, (model, strength, size) in cases.items():
        for truth in (0, strength):
            scores = study_of(model, s=truth, size=size).score()
            print(f"{name}, s = {truth:g}, {size}: {scores.mean() / scores.std():+.4f} ± {size**-0.5:.4f}")


def memory():
    """What a finished study holds, and the most that was needed beyond that, with its limits computed."""
    model = ten_bins()
    study_of(model, s=SIGNAL, size=2).upper_limit()
    for size in (1000, 16_000):
        tracemalloc.start()
        study = study_of(model, s=SIGNAL, size=size)
        study.upper_limit()
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"{size}: results {held / size:.0f} bytes each, working memory {(peak - held) / 1e6:.1f} MB")


def run_while_a_worker_dies(model, size, **truth):
    """A study on two Dask workers, one killed while it holds a chunk; the chunks done by then, and in all."""
    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **local) as cluster,
        Client(cluster) as client,
    ):
        (address, victim), _ = client.run(os.getpid).items()
        finished, done_before = threading.Event(), []

        def kill_midway():
            while not finished.wait(0.01):
                done = len(list(Path(folder).glob("experiments-*")))
                if done >= 3 and client.processing()[address]:
                    os.kill(victim, signal.SIGKILL)
                    return done_before.append(done)

        killer = threading.Thread(target=kill_midway)
        killer.start()
        try:
            with joblib.parallel_config(backend="dask"):
                study = study_of(model, size=size, checkpoint=folder, **truth)
        finally:
            finished.set()
            killer.join()
        return study, done_before, len(list(Path(folder).glob("experiments-*")))


def dask():
    model, size = ten_bins(), 4000
    study, done_before, chunks = run_while_a_worker_dies(model, size, s=SIGNAL)
    serial = study_of(model, s=SIGNAL, size=size)
    ratios, limits = (
        np.abs(result(study) - result(serial)).max()
        for result in (lambda each: each.log_ratio(SIGNAL), lambda each: each.upper_limit())
    )
    print(f"worker killed after {done_before} of {chunks} chunks; largest differences {ratios} and {limits}")


def run_sections(sections):
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        print(f"\n# {name}", flush=True)
        try:
            by_name[name]()
        except FileNotFoundError as error:
            print(f"skipped, as it needs the MiniBooNE files: {error}")


if __name__ == "__main__":
    run_sections([speed, accuracy, mean_score, memory, dask])
