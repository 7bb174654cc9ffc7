"""Each feature's time and memory at its usual size and at ten times that, on inputs used nowhere else.

python benchmarks/scaling.py [PATTERN]
"""

import contextlib
import io
import json
import re
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from timing import one_time, readable

import mixinfer as mi
from mixinfer.cli import main

PRIORS = {"b": mi.Relative(0.04), "efficiency": mi.Beta(0.7, 0.05)}


def scores(k):
    rng = np.random.default_rng(99)
    signal = mi.Sample(rng.gamma(6, size=30_000 * k), total=30)
    background = mi.Sample(rng.gamma(2, size=30_000 * k), rng.uniform(0.5, 1.5, 30_000 * k), total=3000 * k)
    return signal, background, rng.gamma(2, size=3000 * k)


def features(k):
    rng = np.random.default_rng(98)
    return [rng.standard_t(6, (2000 * k, 6)) * scale + shift for scale, shift in ((0.6, 0.7), (1, 0), (1, 0))]


def labelled(k):
    signal, background, _ = features(k)
    return np.vstack([signal, background]), np.repeat([1, 0], len(signal))


def histograms(k):
    yields = 500 * np.exp(-3 * np.linspace(0, 1, 10 * k)) / k
    background = mi.Histogram(yields, yields / 50, variations={"slope": (yields**0.98, yields**1.02)})
    return mi.HistogramModel(np.linspace(0, 4, 10 * k) / k, background, b=mi.Relative(0.05)), np.round(yields)


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        main([str(word) for word in words], standalone_mode=False)


def jobs(k, folder):
    signal, background, observed = scores(k)
    binned, (histogram, counts), (X, y) = mi.BinnedModel(signal, background, **PRIORS), histograms(k), labelled(k)
    files = {}
    for kind, tables in (("scores", (signal.scores, background.scores, observed)), ("features", features(k))):
        files[kind] = []
        for role, table in zip(("signal", "background", "observed"), tables, strict=True):
            path = folder / f"{kind}_{role}.csv"
            pd.DataFrame(table).add_prefix("x").to_csv(path, index=False)
            files[kind] += [f"--{role}", path]
    (folder / "workspace.json").write_text(json.dumps(mi.to_workspace(histogram, counts)))
    saved = [folder / f"{n}.json" for n in range(2 * k)]
    for n, path in enumerate(saved):
        mi.CountingModel(mi.Gamma(5 + n / 10, 1)).marginal_likelihood(3 + n % 5).save(path)
    totals = ["--signal-total", 30, "--background-total", 2000 * k, "--features", "x*"]
    return {
        "Binned curve: 60,000 simulated": lambda: mi.BinnedModel(signal, background, **PRIORS).marginal_likelihood(
            observed
        ),
        "Unbinned curve: the same": lambda: mi.UnbinnedModel(signal, background, **PRIORS).marginal_likelihood(
            observed
        ),
        "Histogram curve: 10 bins": lambda: histogram.marginal_likelihood(counts),
        "`check`: 10 bins": lambda: mi.check(histogram, counts),
        "`optimize_cut`: 60,000 events": lambda: mi.optimize_cut(signal, background),
        "`feldman_cousins`: 100 counts": lambda: mi.feldman_cousins(np.arange(100 * k) % 50, 7.5),
        "`pseudo_experiments`: 200": lambda: mi.pseudo_experiments(binned, s=30, size=200 * k).upper_limit(),
        "`PenalizedLogit`: 4,000 events": lambda: mi.PenalizedLogit(random_state=0).fit(X, y),
        "`BayesianMLP`, one chain: the same": lambda: mi.BayesianMLP(chains=1, iterations=30, random_state=0).fit(X, y),
        "`mixinfer count`: 100 events": lambda: command("count", 100 * k, "--b", f"{90 * k}+-10%"),
        "`mixinfer analyze`: 63,000 scores": lambda: command("analyze", *files["scores"]),
        "`mixinfer analyze`: 6,000 rows of features": lambda: command("analyze", *files["features"], *totals),
        "`mixinfer study`: 200": lambda: command("study", *files["scores"][:4], "--b", "3000+-90", "--size", 200 * k),
        "`mixinfer workspace`: 10 bins": lambda: command("workspace", folder / "workspace.json"),
        "`mixinfer combine`: 2 curves": lambda: command("combine", *saved),
    }


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    print("| Feature and usual size | Time | At 10× | Memory (MB) | At 10× |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        usual, large = jobs(1, Path(first)), jobs(10, Path(second))
        for name in filter(re.compile("".join(sys.argv[1:])).search, usual):
            usual[name]()  # imports
            memory = [f"{peak_megabytes(each[name]):.1f}" for each in (usual, large)]
            times = [readable(one_time(each[name])) for each in (usual, large)]
            print(f"| {name} | {' | '.join(times + memory)} |", flush=True)
