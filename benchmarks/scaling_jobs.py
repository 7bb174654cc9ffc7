"""A job for each feature, at `k` times its usual size, on inputs that are used nowhere else.

A Python job returns the function to time. A command's job returns its words, after writing its files to the
working folder.
"""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special, stats

import mixinfer as mi
from mixinfer.datasets import telescope

PRIORS = {"b": mi.Relative(0.04), "efficiency": mi.Beta(0.7, 0.05)}
PYTHON, COMMANDS = {}, {}


def job(table, name):
    return lambda function: table.setdefault(name, function)


def columns(k):
    """Single-precision scores, and so some ties, as most classifiers give them."""
    rng = np.random.default_rng(99)
    signal, background, observed = (
        rng.gamma(shape, size=size * k).astype(np.float32) for shape, size in ((6, 100_000), (2, 100_000), (2, 10_000))
    )
    weights = rng.lognormal(-2.4276, 0.5, len(background))
    return {"score": signal}, {"score": background, "weight": weights}, {"score": observed}


def scores(k, variations=0):
    signal, background, observed = columns(k)
    tilts = [1 + 0.02 * np.cos(n * background["score"] / 3) for n in range(variations)]
    varied = {f"tilt{n}": (background["weight"] / tilt, background["weight"] * tilt) for n, tilt in enumerate(tilts)}
    return (
        mi.Sample(signal["score"], total=30),
        mi.Sample(background["score"], background["weight"], variations=varied),
        observed["score"],
    )


def features(k):
    rng = np.random.default_rng(98)
    return [rng.standard_t(6, (round(5000 * k), 6)) * scale + shift for scale, shift in ((0.6, 0.7), (1, 0), (1, 0))]


def labelled(k):
    signal, background, _ = features(k)
    return np.vstack([signal, background]), np.repeat([1, 0], len(signal))


def histograms(k):
    yields = 500 * np.exp(-3 * np.linspace(0, 1, 10 * k)) / k
    background = mi.Histogram(yields, yields / 50, variations={"slope": (yields**0.98, yields**1.02)})
    return mi.HistogramModel(np.linspace(0, 4, 10 * k) / k, background, b=mi.Relative(0.05)), np.round(yields)


def binned():
    return mi.BinnedModel(*scores(1)[:2], **PRIORS)


def curves(count):
    return [mi.CountingModel(mi.Gamma(5 + n / 10, 1)).marginal_likelihood(3 + n % 5) for n in range(count)]


def fresh(stem):
    return next(path for n in range(100) if not (path := Path(f"{stem}{n}")).exists())


@job(PYTHON, "`CountingModel`: 100 events")
def _(k):
    return lambda: mi.CountingModel(mi.Gamma(90 * k, 9 * k), mi.Beta(0.7, 0.05)).marginal_likelihood(100 * k)


@job(PYTHON, "`BinnedModel`: 200,000 simulated events")
def _(k):
    signal, background, observed = scores(k)
    return lambda: mi.BinnedModel(signal, background, **PRIORS).marginal_likelihood(observed)


@job(PYTHON, "`UnbinnedModel`: the same")
def _(k):
    signal, background, observed = scores(k)
    return lambda: mi.UnbinnedModel(signal, background, **PRIORS).marginal_likelihood(observed)


@job(PYTHON, "Variations: 2")
def _(k):
    signal, background, observed = scores(1, variations=2 * k)
    return lambda: mi.BinnedModel(signal, background, **PRIORS).marginal_likelihood(observed)


@job(PYTHON, "A known ratio: 100,000 scores")
def _(k):
    observed = np.random.default_rng(97).gamma(2, size=100_000 * k)
    model = mi.UnbinnedModel.from_densities(stats.gamma(6), stats.gamma(2), b=mi.Gamma(1e5 * k, 3e3 * k))
    return lambda: model.marginal_likelihood(observed)


@job(PYTHON, "`HistogramModel`: 10 bins")
def _(k):
    model, counts = histograms(k)
    return lambda: model.marginal_likelihood(counts)


@job(PYTHON, "`JointModel`: 2 channels of 10 bins")
def _(k):
    model, counts = histograms(1)
    return lambda: mi.JointModel([model] * 2 * k).marginal_likelihood([counts] * 2 * k)


@job(PYTHON, "`profile_likelihood`: 10 bins")
def _(k):
    model, counts = histograms(k)
    return lambda: model.profile_likelihood(counts)


@job(PYTHON, "`check`: 10 bins")
def _(k):
    model, counts = histograms(k)
    return lambda: mi.check(model, counts)


@job(PYTHON, "Workspace out, in and its curve: 10 bins")
def _(k):
    def run():
        mi.write_workspace(*histograms(k), path := fresh("workspace"))
        model, observed = mi.read_workspace(path)
        return model.marginal_likelihood(observed)

    return run


@job(PYTHON, "`sample`: 10 bins")
def _(k):
    model, counts = histograms(k)
    return lambda: model.sample(counts)


@job(PYTHON, '`method="pymc"`: 10 bins')
def _(k):
    model, counts = histograms(k)
    return lambda: model.marginal_likelihood(counts, method="pymc")


@job(PYTHON, "`marginalize`: a regression on 200 points")
def _(k):
    import pymc as pm

    x, noise = np.random.default_rng(96).normal(size=(2, 200 * k))
    with pm.Model() as model:
        line = pm.Normal("slope", 0, 5) * x + pm.Normal("offset", 0, 5)
        pm.StudentT("y", nu=5, mu=line, sigma=pm.HalfNormal("width"), observed=0.1 * x + noise)
    return lambda: mi.marginalize(model, "slope")


@job(PYTHON, "Limits and Bayes factors: 10 priors")
def _(k):
    (curve,), priors = curves(1), [mi.Gamma(1 + n / k, 2) for n in range(10 * k)]
    return lambda: [(curve.posterior(each).upper_limit(), curve.bayes_factor(each)) for each in priors]


@job(PYTHON, "Save, load and multiply: one product")
def _(k):
    made = curves(k + 1)

    def run():
        for n, curve in enumerate(made):
            curve.save(f"{n}.json", overwrite=True)
        return np.prod([mi.load(f"{n}.json") for n in range(len(made))])

    return run


@job(PYTHON, "`plot_curves`: 2 curves")
def _(k):
    made = curves(2 * k)
    return lambda: mi.plot_curves(made, Figure().subplots()).figure.savefig(io.BytesIO())


@job(PYTHON, "`write_hepdata`: 2 curves")
def _(k):
    made = {str(n): curve for n, curve in enumerate(curves(2 * k))}
    return lambda: mi.write_hepdata(made, fresh("hepdata"))


@job(PYTHON, "`optimize_cut`: 200,000 events")
def _(k):
    signal, background, _ = scores(k)
    return lambda: mi.optimize_cut(signal, background)


@job(PYTHON, "`feldman_cousins`: 100 counts")
def _(k):
    return lambda: mi.feldman_cousins(np.arange(100 * k) % 50, np.linspace(1, 30, 100 * k))


@job(PYTHON, "`average_upper_limit`: 10 backgrounds")
def _(k):
    return lambda: mi.average_upper_limit(np.linspace(1, 30, 10 * k))


@job(PYTHON, "`pseudo_experiments`: 400")
def _(k):
    model = binned()
    return lambda: mi.pseudo_experiments(model, s=30, size=400 * k).upper_limit()


@job(PYTHON, "`compare_models`: 200 experiments, bins and unbinned")
def _(k):
    models = {"unbinned": mi.UnbinnedModel(*scores(1)[:2], **PRIORS), "bins": binned()}
    return lambda: mi.compare_models(models, s=30, size=200 * k).gain(30)


@job(PYTHON, "`error_rates`: two studies of 400")
def _(k):
    null, alternative = (mi.pseudo_experiments(binned(), s=s, size=400 * k) for s in (0, 30))
    return lambda: mi.error_rates(null, alternative)


@job(PYTHON, "`signal_needed`: 200 experiments a step")
def _(k):
    model = binned()
    return lambda: mi.signal_needed(model, size=200 * k)


@job(PYTHON, "`neal_experiment`: 200 experiments")
def _(k):
    signal, background = (special.expit(4 * np.log(each["score"]) - 5.5) for each in columns(1)[:2])
    return lambda: mi.neal_experiment(signal, background, size=200 * k).error_rates


@job(PYTHON, "`prior_sensitivity`: 10 priors")
def _(k):
    model, observed = binned(), scores(1)[2]
    return lambda: mi.prior_sensitivity(
        model, observed, {"b": [mi.Relative(0.01 + n / 100 / k) for n in range(10 * k)]}
    )


@job(PYTHON, "`information_kept`: 200,000 events")
def _(k):
    signal, background, _ = scores(k)
    return lambda: mi.information_kept(signal, background)


@job(PYTHON, "`PenalizedLogit.fit`: 10,000 events")
def _(k):
    X, y = labelled(k)
    return lambda: mi.PenalizedLogit(random_state=0).fit(X, y)


@job(PYTHON, "`PenalizedLogit.fit`: 4,000 events")
def _(k):
    X, y = labelled(0.4 * k)
    return lambda: mi.PenalizedLogit(random_state=0).fit(X, y)


@job(PYTHON, "`BayesianMLP.fit`, one short chain: 10,000 events")
def _(k):
    X, y = labelled(k)
    return lambda: mi.BayesianMLP(chains=1, iterations=30, random_state=0).fit(X, y)


@job(PYTHON, "Load both classifiers and score 50,000 events")
def _(k):
    for n, classifier in enumerate([mi.PenalizedLogit(), mi.BayesianMLP(chains=1, iterations=30, random_state=0)]):
        classifier.fit(*labelled(1)).save(f"{n}.npz")
    X = labelled(5 * k)[0]
    return lambda: [mi.load_classifier(f"{n}.npz").decision_function(X) for n in range(2)]


@job(PYTHON, "`SettingsAware` and `scan_setting`: 5 × 10,000 events")
def _(k):
    size, scales = 10_000 * k, np.random.default_rng(95).uniform(0.7, 1.3, 10_000 * k)
    training, observed = telescope.simulate(size, energy_scale=scales, seed=91), telescope.observe(seed=94)
    made = {scale: telescope.simulate(size, energy_scale=scale, seed=93) for scale in (0.7, 0.85, 1, 1.15, 1.3)}
    simulations = {scale: (each.features, each.w_signal, each.w_background) for scale, each in made.items()}

    def run():
        classifier = mi.SettingsAware(mi.PenalizedLogit())
        classifier.fit_reweighted(training.features, training.w_signal, training.w_background, settings={"e": scales})
        return mi.scan_setting(classifier, "e", simulations, observed, nominal=1, b=mi.Relative(0.05))

    return run


@job(PYTHON, "`analyze`: 15,000 rows of features")
def _(k):
    signal, background, observed = features(k)
    return lambda: mi.analyze(mi.Events(signal, total=30), mi.Events(background, total=5000 * k), observed, **PRIORS)


@job(PYTHON, "`Analysis.save`: 200,000 scores")
def _(k):
    samples = scores(k)
    return lambda: mi.analyze(*samples, model="all", **PRIORS).save(fresh("output"))


def _reading(suffix):
    def prepare(k):
        write(columns(k)[1], path := Path(f"events.{suffix}"))
        return lambda: mi.read_columns(path, ["score", "weight"], selection="score > 0.5")

    return prepare


PYTHON |= {
    f"`read_columns`: 100,000 rows of .{each}": _reading(each) for each in ("csv", "parquet", "root", "h5", "npz")
}


def write(table, path):
    import h5py
    import uproot

    if path.suffix == ".root":
        with uproot.recreate(path) as file:
            file.mktree("events", {name: values.dtype for name, values in table.items()}).extend(table)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(table)
    elif path.suffix == ".npz":
        np.savez(path, **table)
    else:
        getattr(pd.DataFrame(table), f"to_{path.suffix[1:]}")(path, index=False)


def files(tables, suffix, roles=("signal", "background", "observed")):
    for role, table in zip(roles, tables, strict=False):
        write(table, Path(f"{role}.{suffix}"))
    return " ".join(f"--{role} {role}.{suffix}" for role in roles)


def feature_files(k):
    return files([{f"x{n}": column for n, column in enumerate(each.T)} for each in features(k)], "parquet")


def curve_files(k):
    for n, curve in enumerate(curves(2 * k)):
        curve.save(f"{n}.json")
    return " ".join(f"{n}.json" for n in range(2 * k))


def workspace_file(k):
    Path("workspace.json").write_text(json.dumps(mi.to_workspace(*histograms(k))))
    return "workspace.json"


MODEL, SIMULATED = "--signal-total 30 --b 4% --efficiency beta:0.7+-0.05", ("signal", "background")
COMMANDS |= {
    "`count`: 100 events": lambda k: f"count {100 * k} --b {90 * k}+-10% --efficiency beta:0.7+-0.05",
    "`analyze`: 200,000 scores in CSV": lambda k: f"analyze {files(columns(k), 'csv')} {MODEL}",
    "`analyze --model all`: the same in ROOT": lambda k: f"analyze {files(columns(k), 'root')} {MODEL} --model all",
    "`analyze`, blind: the same in Parquet": lambda k: f"analyze {files(columns(k), 'parquet', SIMULATED)} {MODEL}",
    "`analyze --output`: the same": lambda k: (
        f"analyze {files(columns(k), 'parquet')} {MODEL} --output out --overwrite"
    ),
    "`analyze`: 15,000 rows of features": lambda k: (
        f"analyze {feature_files(k)} {MODEL} --background-total {5000 * k} --features x*"
    ),
    "`init`: the same": lambda k: f"init {feature_files(k)} --overwrite",
    "`study`: 400 experiments": lambda k: f"study {files(columns(1), 'parquet', SIMULATED)} {MODEL} --size {400 * k}",
    "`study --workspace`: the same": lambda k: f"study --workspace {workspace_file(1)} --size {400 * k}",
    "`workspace --profile --check`: 10 bins": lambda k: f"workspace {workspace_file(k)} --profile --check",
    "`combine`: 2 curves": lambda k: f"combine {curve_files(k)}",
    "`plot`: 2 curves": lambda k: f"plot {curve_files(k)} --overwrite",
    "`demo`: 100,000 events": lambda k: f"demo --events {100_000 * k} --seed 92 --overwrite",
}
