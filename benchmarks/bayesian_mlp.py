"""The Bayesian network against XGBoost, against itself on uniform subsets, and against NUTS; and the
recovery of a simulator's setting.

    python benchmarks/bayesian_mlp.py [SECTION ...]

With no section, all run. Those on MiniBooNE read ../shared/data/miniboone, and are skipped without it.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import sem
from sklearn.metrics import log_loss
from timing import timed

from mixinfer.classifiers import bayesian_network as prior
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.settings import SettingsAware
from mixinfer.datasets import telescope
from mixinfer.priors import Relative
from mixinfer.studies.settings import scan_setting
from mixinfer.support.validation import one_of

MINIBOONE = Path(__file__).resolve().parents[2] / "shared" / "data" / "miniboone"


def small_problem(size, seed):
    """Two features with a curved boundary between the classes, and one of noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    return X, rng.random(size) < expit(3 * X[:, 0] + 2 * X[:, 1] ** 2 - 2.5)


def nuts_log_odds(inputs, y, new_inputs, hidden, draws, seed=0):
    """Log odds by (chain, draw, new event) from NUTS, on the same network and prior written in PyMC."""
    import pymc as pm

    with pm.Model():
        units = np.vstack([inputs, new_inputs])
        sizes = [inputs.shape[1], *hidden, 1]
        for depth, shape in enumerate(pairwise(sizes)):
            width, groups = (prior.HIDDEN_WIDTH, 1) if depth else (prior.INPUT_WIDTH, shape[0])
            rate = prior.PRECISION_SHAPE * width**2 / shape[0]
            precision = pm.Gamma(f"precision{depth}", prior.PRECISION_SHAPE, rate, shape=groups)
            weights = pm.Normal(f"weights{depth}", shape=shape) / pm.math.sqrt(precision)[:, None]
            is_output = depth == len(hidden)
            bias_sd = prior.OUTPUT_BIAS_SD if is_output else prior.HIDDEN_BIAS_SD
            summed = pm.math.dot(units, weights) + pm.Normal(f"biases{depth}", 0, bias_sd, shape=shape[1])
            units = summed if is_output else pm.math.tanh(summed)
        pm.Bernoulli("y", logit_p=units[: len(y), 0], observed=y)
        pm.Deterministic("log_odds", units[len(y) :, 0])
        trace = pm.sample(
            draws, chains=4, target_accept=0.9, nuts_sampler="nutpie", random_seed=seed, progressbar=False
        )
    return trace.posterior["log_odds"].to_numpy()


def miniboone(part):
    events = pd.read_parquet(MINIBOONE / f"{part}.parquet")
    return events.drop(columns="signal").to_numpy(), events["signal"].to_numpy().astype(int)


def validation_split():
    """The training file's first four fifths, and the rest. Its order is random."""
    X, y = miniboone("train")
    return (X[:48_000], y[:48_000]), (X[48_000:], y[48_000:])


def network(*hidden, **settings):
    return BayesianMLP(*hidden, **{"progress": False, "random_state": 0} | settings)


def quality(model, X, y):
    found, seconds = timed(model.predict_proba, X)
    error = np.mean(found.argmax(axis=1) != y)
    return f"error {error:.2%}, log loss {log_loss(y, found):.4f}, scoring {seconds:.1f} s"


def fit_xgboost(X, y):
    from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=5000, learning_rate=0.05, subsample=0.8, colsample_bytree=0.6, early_stopping_rounds=50
    )
    held = len(y) // 10
    return model.fit(X[held:], y[held:], eval_set=[(X[:held], y[:held])], verbose=False)


def miniboone_speed():
    """Neal's architecture against XGBoost, both on all cores."""
    train, test = miniboone("train"), miniboone("test")
    trees, peer = min((timed(fit_xgboost, *train) for _ in range(2)), key=lambda result: result[1])
    print(f"XGBoost: {quality(trees, *test)}, fit {peer:.1f} s")
    for settings in ({}, {"chains": 2, "iterations": 30}):
        model, seconds = timed(network(**settings).fit, *train)
        print(f"{settings or 'defaults'}: {quality(model, *test)}, fit {seconds:.1f} s = {seconds / peer:.1f}x")
        print(f"  R-hat {model.r_hat_:.3f}, spread between chains {model.chain_spread_:.3f}")


def miniboone_best():
    """The size of network that does best on a validation split, then refitted and tested once."""
    train, (X, y) = validation_split()
    losses = {
        hidden: log_loss(y, network(hidden, chains=1, draws=50).fit(*train).predict_proba(X))
        for hidden in [(25, 10), (50, 20)]
    }
    print("validation log loss:", {hidden: round(loss, 4) for hidden, loss in losses.items()})
    best = min(losses, key=losses.get)
    model, seconds = timed(network(best).fit, *miniboone("train"))
    print(f"{best}: {quality(model, *miniboone('test'))}, fit {seconds:.0f} s")


def mean_of_five_fits(**settings):
    """The CPU time and the validation log loss of one chain, as means over seeds."""
    train, (X, y) = validation_split()
    runs = []
    for seed in range(5):
        model = network(chains=1, draws=70, random_state=seed, **settings)
        _, seconds = timed(model.fit, *train, clock=time.process_time)
        runs.append((seconds, log_loss(y, model.predict_proba(X))))
    seconds, loss = np.mean(runs, axis=0)
    print(f"{settings}: {seconds:.1f} s, log loss {loss:.4f} ± {sem([run[1] for run in runs]):.4f}")
    return seconds, loss


def independent_subsets(rates, steps, rng):
    """Ordinary minibatches, in place of evenly spaced visits."""
    return rng.integers(len(rates), size=(steps, round(rates.sum())))


def miniboone_focus():
    """How much sooner the focus on hard events reaches the validation log loss of uniform subsets."""
    seconds, losses = np.transpose([mean_of_five_fits(iterations=n) for n in (15, 25, 40, 60, 90)])

    def compare(size, iterations):
        uniform, loss = mean_of_five_fits(focus=False, subset_size=size, iterations=iterations)
        focused = np.exp(np.interp(-loss, -losses, np.log(seconds), left=np.nan, right=np.nan))
        print(f"  the focus reaches that in {focused:.1f} s: {uniform / focused:.1f}x sooner")

    # Uniform subsets get a choice of sizes at each of two costs; the focus keeps its default.
    for size, iterations in [(4096, 70), (8192, 40), (4096, 140), (8192, 80), (16384, 45)]:
        compare(size, iterations)
    print("Uniform subsets, drawn independently at each step:")
    with mock.patch("mixinfer.classifiers.hamiltonian.subsets", independent_subsets):
        compare(8192, 80)


def miniboone_relevance():
    """The real features, and ten more that are real ones shuffled."""
    X, y = miniboone("train")
    noise = np.random.default_rng(0).permuted(X[:, ::5], axis=0)
    relevance = network(chains=2).fit(np.hstack([X, noise]), y).relevance_
    real, fake = relevance[:50], relevance[50:]
    print(f"noise: {fake.min():.3f} to {fake.max():.3f}; real: {real.min():.3f} to {real.max():.3f}")
    print("ranks of the noise, from the lowest:", np.flatnonzero(np.argsort(relevance) >= 50) + 1)


def telescope_relevance():
    """The five features, and five of noise."""
    events = telescope.simulate(20_000)
    X = np.hstack([events.features, np.random.default_rng(1).normal(size=(20_000, 5))])
    model = network(chains=2).fit_reweighted(X, events.w_signal, events.w_background)
    print("real:", model.relevance_[:5].round(3), "noise:", model.relevance_[5:].round(3))


def nuts():
    """Probabilities at 50 new events, from a (5, 3) network trained on 300."""
    (X, y), (new, _) = small_problem(300, 0), small_problem(50, 1)
    models = {
        label: network((5, 3), iterations=600, draws=420, subset_size=size).fit(X, y)
        for label, size in [("all events", 300), ("subsets of 60", 60)]
    }
    scaling = models["all events"].scaling_
    reference = expit(nuts_log_odds(scaling(X), y, scaling(new), (5, 3), draws=600))
    print(f"NUTS: mean posterior sd {reference.std(axis=(0, 1)).mean():.3f}")
    pairs = {label: (expit(model.decision_draws(new)), reference) for label, model in models.items()}
    for label, (one, other) in ({"half of NUTS, against the rest": np.split(reference, 2)} | pairs).items():
        gap = one.mean(axis=(0, 1)) - other.mean(axis=(0, 1))
        ratio = np.median(one.std(axis=(0, 1)) / other.std(axis=(0, 1)))
        rms = np.sqrt(np.mean(gap**2))
        print(f"{label}: r.m.s. gap {rms:.4f}, largest {np.abs(gap).max():.4f}, sd ratio {ratio:.2f}")


class Remembering(SettingsAware):
    """Scores each large simulation once, however many experiments are analysed against it."""

    def decision_function(self, X, settings):
        if len(X) < 10_000:
            return super().decision_function(X, settings)
        memory, key = vars(self).setdefault("memory", {}), (id(X), *settings.values())
        if key not in memory:
            memory[key] = super().decision_function(X, settings)
        return memory[key]


def energy_scale(experiments=200, true_scale=1.2, mu=1.0):
    """Experiments whose energy scale is not the nominal one, analysed with it fixed and with it free."""
    scales = np.random.default_rng(0).uniform(0.7, 1.3, 30_000)
    train = telescope.simulate(len(scales), energy_scale=scales, seed=1)
    classifier = Remembering(network(chains=2, draws=10)).fit_reweighted(
        train.features, train.w_signal, train.w_background, settings={"energy_scale": scales}
    )
    simulations = {}
    for scale in (0.7, 0.85, 1.0, 1.15, 1.3):
        events = telescope.simulate(100_000, energy_scale=scale, seed=2)
        simulations[scale] = events.features, events.w_signal, events.w_background
    rows = []
    for seed in range(experiments):
        observed = telescope.observe(mu, energy_scale=true_scale, seed=[3, seed])
        scan = scan_setting(
            classifier,
            "energy_scale",
            simulations,
            observed,
            nominal=1.0,
            b=Relative(0.05),
            parameter="mu",
            progress=False,
        )
        low, high = scan.interval(0.9)
        rows.append({"best scale": scan.best, "scale covered": low <= true_scale <= high})
        for label, curve in [("fixed", scan.assumed[1.0]), ("integrated", scan.curve)]:
            low, high = curve.posterior().interval(0.9)
            figures = {"peak": curve.peak, "width": high - low, "covered": low <= mu <= high}
            rows[-1] |= {f"{label}: mu {name}": value for name, value in figures.items()}
    print(pd.DataFrame(rows).astype(float).agg(["mean", "sem", "std"]).T.round(3))


SECTIONS = {
    section.__name__: section
    for section in (
        miniboone_speed,
        miniboone_best,
        miniboone_focus,
        miniboone_relevance,
        telescope_relevance,
        nuts,
        energy_scale,
    )
}

if __name__ == "__main__":
    for name in [one_of(name, SECTIONS, "section") for name in sys.argv[1:]] or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
        if name.startswith("miniboone") and not MINIBOONE.is_dir():
            print(f"Skipped: there is no {MINIBOONE}.")
        else:
            SECTIONS[name]()
