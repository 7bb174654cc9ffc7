"""CLs and scans: their speed beside NextStat, their accuracy, and the averaged Bayes factor with no signal.

    python benchmarks/scans.py [cls | reference | curves | bands | evidence]

With no section, all run. Times are CPU seconds of one thread. All but the last read ../shared, and NextStat
(pip install nextstat) is timed only where it is installed.
"""

import csv
import importlib.util
import json
import tarfile
import time
import warnings
from pathlib import Path

import jsonpatch
import numpy as np
from scipy import spatial, stats
from studies import run_sections
from timing import timed

import mixinfer as mi
from mixinfer.results.contours import borders

SHARED = Path(__file__).resolve().parents[2] / "shared"
PATCHSET = SHARED / "published" / "atlas_1Lbb_patchset.tar.gz"
HAS_NEXTSTAT = importlib.util.find_spec("nextstat") is not None
EDGES = np.linspace(100, 200, 101)
SPECTRUM = 5000 * np.diff(stats.expon(100, 40).cdf(EDGES))


def cpu(function, *arguments, **options):
    return timed(lambda: function(*arguments, **options), clock=time.process_time)


def by_nextstat(text, mu):
    import nextstat

    return cpu(nextstat.hypotest, mu, nextstat.from_pyhf(text))


def cls():
    """At each workspace's credible limit, after both have read the file. The two largest take NextStat minutes."""
    with (SHARED / "reference" / "published_limits.csv").open() as file:
        signals = {row["workspace"]: float(row["upper_limit_95"]) for row in csv.DictReader(file)}
    paths = [path for path in sorted((SHARED / "published" / "workspaces").glob("*.json")) if "mcstat" not in path.name]
    mi.cls(*mi.read_workspace(paths[0]))  # loads the kernel
    ratios = []
    for path in paths:
        ours, seconds = cpu(mi.cls, *mi.read_workspace(path), signals[path.stem])
        line = f"| {path.stem} | {ours.observed:.4g} | {seconds:.3f} s |"
        if HAS_NEXTSTAT:
            try:
                theirs, their_seconds = by_nextstat(path.read_text(), signals[path.stem])
                ratios.append(their_seconds / seconds)
                line += f" {theirs:.4g} | {their_seconds:.3f} s | {ratios[-1]:.1f}× |"
            except (ValueError, RuntimeError) as error:
                line += f" failed: {error} |"
        print(line, flush=True)
    if ratios:
        print(f"geometric mean: {stats.gmean(ratios):.1f}× over {len(ratios)} workspaces")


def recorded_cls():
    with (SHARED / "reference" / "atlas_1Lbb_cls.csv").open() as file:
        rows = [list(map(float, row.values())) for row in csv.DictReader(file)]
    return {(m1, m2): values for m1, m2, *values in rows}


def distance(first, second):
    """The furthest that a vertex of either set of lines lies from the other set."""

    def dense(lines):
        return np.vstack([np.linspace(line[:-1], line[1:], 2000).reshape(-1, 2) for line in lines])

    return max(spatial.KDTree(dense(a)).query(np.vstack(b))[0].max() for a, b in ((first, second), (second, first)))


def reference():
    (models, observed), recorded = mi.read_patchset(PATCHSET), recorded_cls()
    results, seconds = cpu(lambda: [mi.cls(models[key], observed) for key in recorded])
    ours, theirs = np.array([(each.observed, each.expected[2]) for each in results]), np.array(list(recorded.values()))
    print(f"{seconds / len(ours):.3f} s for each point, with the building of its model")
    for name, mine, other in zip(("observed", "expected"), ours.T, theirs.T, strict=True):
        off, above = np.abs(mine / other - 1), other > 1e-3
        lines = [
            borders(np.array(list(recorded)), stats.norm.ppf(0.05) - stats.norm.ppf(each)) for each in (mine, other)
        ]
        print(f"{name}: within {off[above].max():.2%} at the {above.sum()} points above 0.001;", end=" ")
        print(f"contours within {distance(*lines):.2f} GeV")
        for key, ratio in zip(recorded, mine / other, strict=True):
            if abs(ratio - 1) > 0.01:
                print(f"  {key}: {ratio:.3f} times the reference")


def curves():
    (models, observed), reading = cpu(mi.read_patchset, PATCHSET)
    scan, seconds = cpu(mi.scan, models, observed, expected=False)
    print(f"{len(scan)} curves, valid: {scan.valid}; {(reading + seconds) / len(scan):.2f} s each, with the reading")
    some = sorted(models)[12::25]
    limits = [[scan[key], models[key].marginal_likelihood(observed, seed=1)] for key in some]
    print(
        "limits over those at the default tolerance:",
        [round(a.upper_limit(0.95) / b.upper_limit(0.95), 4) for a, b in limits],
    )
    if HAS_NEXTSTAT:
        with tarfile.open(PATCHSET) as archive:
            background, patches = (
                json.load(archive.extractfile(f"1Lbb/{name}.json")) for name in ("BkgOnly", "patchset")
            )
        patches = {tuple(each["metadata"]["values"]): each["patch"] for each in patches["patches"]}
        times = [by_nextstat(json.dumps(jsonpatch.apply_patch(background, patches[key])), 1.0)[1] for key in some]
        print(f"NextStat: {np.mean(times):.2f} s for one CLs, as the mean of {len(some)} points")


def bands():
    """The expected limits from five typical experiments, over the quantiles of many pseudo-experiments."""
    cases = {
        "one count, b = 100 ± 20": mi.CountingModel(mi.Gamma(100, 20), signal=1),
        "one count, b = 3 ± 1": mi.CountingModel(mi.Gamma(3, 1), mi.LogNormal(1, 0.2), signal=1),
        "b = 50, 5, 0.6, 0.05": mi.HistogramModel(
            [1, 2, 3, 3], mi.Histogram([50, 5, 0.6, 0.05], [1, 0.3, 0.02, 0.001])
        ),
        "a peak on 100 bins": peak_at(150),
    }
    for name, model in cases.items():
        limits = mi.pseudo_experiments(model, mu=0, size=4000).upper_limit(0.95)
        ratios = mi.scan({0: model}).limits()[0, 1:] / np.quantile(limits, stats.norm.cdf([-2, -1, 0, 1, 2]))
        print(f"| {name} | {' | '.join(f'{each:.2f}' for each in ratios)} |", flush=True)
    models, observed = mi.read_patchset(PATCHSET)
    some = {key: models[key] for key in sorted(models)[12::25]}
    mi.cls(*next((model, observed) for model in some.values()))
    for options in ({"expected": False}, {"expected": False, "cls": True}, {}):
        print(f"1Lbb with {options}: {cpu(mi.scan, some, observed, **options)[1] / len(some):.2f} s for each point")


def peak_at(mass):
    return mi.HistogramModel(40 * np.diff(stats.norm(mass, 1.0).cdf(EDGES)), SPECTRUM, b=mi.Relative(0.05))


def false_evidence(experiments, masses=50, seed=0):
    """For each experiment with no signal: the averaged Bayes factor, the best point's, and its L(peak) / L(0)."""
    rng, prior = np.random.default_rng(seed), mi.Uniform(0, 1)
    models = {mass: peak_at(mass) for mass in np.linspace(102, 198, masses)}
    for _ in range(experiments):
        scan = mi.scan(models, rng.poisson(SPECTRUM * rng.gamma(400, 1 / 400)), expected=False, progress=False)
        best = max(curve.bayes_factor(prior) for curve in scan.values())
        yield scan.bayes_factor(prior), best, np.exp(max(curve.log_ratio_peak_to_zero for curve in scan.values()))


def evidence():
    found = np.array(list(false_evidence(120)))
    for name, values in zip(("averaged Bayes factor", "best point's", "best L(peak) / L(0)"), found.T, strict=True):
        print(f"{name}: above 8 in {(values > 8).sum()} of {len(values)} experiments")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*The most sensitive bins")
    run_sections([cls, reference, curves, bands, evidence])
