"""The penalized logit against XGBoost, and against the same search in scikit-learn.

    python benchmarks/penalized_logit.py [SECTION ...]

The sections are telescope, speed, growth, miniboone, pingu and higgsml; with none, all run. The last three read
../shared/data, and are skipped without it.
"""

import sys
import time
import tracemalloc
import warnings
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from scipy import stats
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from timing import timed

from mixinfer import Sample
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.classifiers.rows import Rows
from mixinfer.classifiers.scaling import fit_scaling
from mixinfer.cuts import average_upper_limit, optimize_cut
from mixinfer.datasets import telescope

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BOOSTING = {"learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.6}
EARLY_STOPPING = {"n_estimators": 5000, "early_stopping_rounds": 50}


def with_odds(events, odds):
    """The events with this ratio of signal to background and a mean weight of 1, and the logit's shift."""
    factor = odds * events.w_background.sum() / events.w_signal.sum()
    tilted = Rows(events.X, factor * events.w_signal, events.w_background)
    return tilted.scaled(1 / tilted.weights.mean()), np.log(factor)


def penalized_logit(events, seed=0, make=PenalizedLogit):
    classifier = make(random_state=seed, progress=False)
    return classifier.fit_reweighted(events.X, events.w_signal, events.w_background)


def tuned_xgboost(events, seed, judged_odds):
    """A scoring function. Its settings and rounds are chosen on a fifth, and then it is fitted to all."""
    rows = train_test_split(np.arange(len(events)), test_size=0.2, random_state=seed)

    def fit(part, extra, odds, **settings):
        tilted, shift = with_odds(events, odds)
        train, held = tilted[part], tilted[rows[1]]
        # A share of signal as the label takes both weights of a row at once.
        model = xgboost.XGBRegressor(objective="reg:logistic", eval_metric="logloss", random_state=seed)
        model.set_params(**BOOSTING, **extra, **settings).fit(
            train.X,
            train.w_signal / train.weights,
            sample_weight=train.weights,
            eval_set=[(held.X, held.w_signal / held.weights)],
            sample_weight_eval_set=[held.weights],
            verbose=False,
        )
        return model, lambda X: model.predict(X, output_margin=True).astype(float) - shift

    judge, judge_shift = with_odds(events[rows[1]], judged_odds)
    settings, tried = {"odds": 0.1, "max_depth": 3, "min_child_weight": 1}, {}
    for name, values in {"odds": (0.01, 0.1, 1), "max_depth": (2, 4, 6), "min_child_weight": (10,)}.items():
        for value in values:
            model, score = fit(rows[0], EARLY_STOPPING, **(trial := settings | {name: value}))
            tried[judge.loss(score(judge.X) + judge_shift)] = trial, model.best_iteration + 1
        settings, rounds = tried[min(tried)]
    return fit(slice(None), {"n_estimators": rounds}, **settings)[1]


def best_cut(scores, events):
    return optimize_cut(Sample(scores, events.w_signal), Sample(scores, events.w_background), statistical_only=True)


def simulated(size, seed):
    simulation = telescope.simulate(size, seed=seed)
    return Rows(simulation.features, simulation.w_signal, simulation.w_background)


def population(size):
    """Fresh events whose weight is shared out by the true logit, which removes most of their noise."""
    events = simulated(size, seed=1000)
    truth = telescope.true_logit(events.X)
    return Rows(events.X, events.weights * expit(truth), events.weights * expit(-truth)), truth


def excess_kl(scores, events):
    return (events.loss(scores) - events.entropy) / events.weights.sum()


def telescope_accuracy():
    everything, truth = population(500_000)
    best_mrf = best_cut(truth, everything).mrf
    balanced, shift = with_odds(everything, 1)
    print(f"The true logit's MRF is {best_mrf:.4f}")
    results = []
    for size in (50_000, 200_000):
        for seed in (101, 102, 103):
            training, test = simulated(size, seed), simulated(size // 2, seed + 100)
            scorers = {
                "default": penalized_logit(training, seed).decision_function,
                "paper": penalized_logit(training, seed, PenalizedLogit.paper).decision_function,
                "XGBoost": tuned_xgboost(training, seed, judged_odds=0.01),
            }
            for name, score in scorers.items():
                scores = score(everything.X)
                passing = everything[scores >= best_cut(score(test.X), test).threshold]
                mrf = average_upper_limit(passing.w_background.sum()) / passing.w_signal.sum()
                distances = excess_kl(scores, everything), excess_kl(scores + shift, balanced)
                results.append((size, name, seed, *np.multiply(distances, 1e5), mrf / best_mrf))
    columns = ["events", "classifier", "seed", "excess KL × 1e5", "at equal totals", "true MRF / best"]
    table = pd.DataFrame(results, columns=columns).set_index(columns[:3])
    print(table.round(4), table.groupby(columns[:2]).mean().round(4), sep="\n")


def scikit_learn_search(events, ours, solver, dtype):
    """Our search's list of fits, then the final one, with kernels and coefficients reused across λ."""
    tilted, shift = with_odds(events, 0.1)
    tilted = tilted.scaled(tilted.weights.sum() / (tilted.weights @ tilted.weights) / ours.dispersion_)
    scaling = fit_scaling(events.X, tilted.weights, "auto")
    scaled = Rows(scaling(events.X).astype(dtype), tilted.w_signal, tilted.w_background)
    training, tuning = scaled.split(0.2, np.random.default_rng(0))

    def fits(part, n_centres, sigma, penalties):
        kernels = Nystroem(gamma=0.5 / sigma**2, n_components=n_centres, random_state=0).fit(part.X)

        def terms(X):
            return np.column_stack([X, kernels.transform(X)])

        stacked, labels = np.tile(terms(part.X), (2, 1)), np.repeat([1, 0], len(part))
        model = LogisticRegression(solver=solver, warm_start=True, max_iter=1000, tol=1e-4)
        for penalty in penalties:  # its own penalty is |c|² / 2
            model.fit(stacked, labels, np.concatenate([part.w_signal, part.w_background]) / (2 * penalty))
            yield penalty, lambda X: model.decision_function(terms(X))

    losses = {}
    for kernel, trials in groupby(ours.history_, lambda trial: (trial.n_centres, trial.sigma)):
        for penalty, score in fits(training, *kernel, [trial.penalty for trial in trials]):
            losses[*kernel, penalty] = tuning.loss(score(tuning.X))
    n_centres, sigma, penalty = min(losses, key=losses.get)
    _, score = next(fits(scaled, n_centres, sigma, [penalty]))
    return lambda X: score(scaling(X).astype(dtype)) - shift


def speed():
    everything, _ = population(100_000)
    for seed in (101, 102, 103):
        events = simulated(100_000, seed)
        ours, our_time = timed(penalized_logit, events, seed)
        distance = excess_kl(ours.decision_function(everything.X), everything)
        print(f"Seed {seed}: {len(ours.history_)} fits in {our_time:.2f} s, excess KL {distance:.2e}")
        for solver, dtype in PEERS:
            runs = []
            for threads in (1, None):
                # In single precision its Newton solver warns that it falls back on L-BFGS.
                with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
                    runs.append(timed(scikit_learn_search, events, ours, solver, dtype))
            score, seconds = min(runs, key=lambda run: run[1])
            print(
                f"  scikit-learn, {solver}, {dtype}: {seconds:.1f} s ({seconds / our_time:.1f}×), "
                f"excess KL {excess_kl(score(everything.X), everything):.2e}",
                flush=True,
            )


def growth(first_seed=501, seeds=5):
    """CPU time and peak memory for ten times the events, on two kinds of problem; then what more centres buy."""
    shapes = (0.7, 0.6), (0, 1)  # the place and width of signal and of background

    def heavy_tailed(size, seed):
        rng = np.random.default_rng(seed)
        X = np.vstack([rng.standard_t(6, (size // 2, 6)) * scale + shift for shift, scale in shapes])
        return X, np.arange(size) < size // 2

    def labelled(size, seed):
        X, y = heavy_tailed(size, seed)
        return lambda model: model.fit(X, y)

    def reweighted(size, seed):
        events = simulated(size, seed)
        return lambda model: model.fit_reweighted(events.X, events.w_signal, events.w_background)

    def cost(fit, seed):
        model = PenalizedLogit(random_state=seed, progress=False)
        seconds = timed(fit, model, clock=time.process_time)[1]
        tracemalloc.start()  # in a run of its own, since it slows small fits most
        fit(model)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak / 1e6, max(trial.n_centres for trial in model.history_)

    cost(labelled(1000, 0), 0)  # imports
    chosen = range(first_seed, first_seed + seeds)
    names = [each for name in ("Time (s)", "Memory (MB)", "Centres tried") for each in (name, "At 10×", "Growth")]
    print(f"| Events | {' | '.join(names)} |\n" + "| --- " * 10 + "|")
    for problem, size in ((labelled, 4000), (labelled, 10_000), (reweighted, 10_000)):
        costs = np.array([[cost(problem(k * size, seed), seed) for k in (1, 10)] for seed in chosen])
        cells = [each for few, many in costs.T for each in (few, many, many / few)]
        texts = [f"{np.median(x):.4g} ({min(x):.4g}–{max(x):.4g})" for x in np.round(cells, 2)]
        print(f"| {size:,} {problem.__name__} | {' | '.join(texts)} |", flush=True)

    X = heavy_tailed(50_000, 0)[0]
    truth = np.subtract(*(stats.t.logpdf(X, 6, *shape).sum(axis=1) for shape in shapes))
    fresh = Rows(X, expit(truth), expit(-truth))
    for size, most in product((4000, 40_000), (128, 1024)):
        models = (labelled(size, seed)(PenalizedLogit(max_centres=most, random_state=seed)) for seed in chosen)
        distances = [excess_kl(model.decision_function(X), fresh) for model in models]
        mean, error = np.mean(distances), stats.sem(distances)
        print(f"{size:,} labelled, at most {most} centres: excess KL {mean:.4f} ± {error:.4f}")


def miniboone():
    train, test = (pd.read_parquet(DATA / "miniboone" / f"{name}.parquet") for name in ("train", "test"))
    y, y_test = train.pop("signal"), test.pop("signal")

    def boosted(seed):
        X_fit, X_stop, y_fit, y_stop = train_test_split(train, y, test_size=0.1, random_state=seed)
        model = xgboost.XGBClassifier(**BOOSTING, **EARLY_STOPPING, random_state=seed)
        return model.fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], verbose=False)

    def ours(seed):
        return PenalizedLogit(random_state=seed, progress=False).fit(train, y)

    for seed in range(3):
        for name, fit in {"PenalizedLogit": ours, "XGBoost": boosted}.items():
            model, seconds = timed(fit, seed)
            error, loss = 1 - model.score(test, y_test), log_loss(y_test, model.predict_proba(test))
            print(f"Seed {seed}, {name}: error {error:.2%}, log loss {loss:.4f}, {seconds:.1f} s", flush=True)


def held_out_mrf(events, seeds=range(5), resamples=40):
    """Train on one half, and find the MRF on the other. The ratio's error comes from resampling that half."""
    halves = np.split(np.random.default_rng(0).permutation(len(events)), [len(events) // 2])
    training, test = (events[half] for half in halves)
    totals = events.w_signal.sum(), events.w_background.sum()
    scores = {
        "PenalizedLogit": [penalized_logit(training, seed).decision_function(test.X) for seed in seeds],
        "XGBoost": [tuned_xgboost(training, seed, judged_odds=0.1)(test.X) for seed in seeds],
    }

    def mrfs(name, rows):
        weights = list(zip((test.w_signal[rows], test.w_background[rows]), totals, strict=True))
        samples = ([Sample(each[rows], w, total=total) for w, total in weights] for each in scores[name])
        return np.array([optimize_cut(*pair, statistical_only=True).mrf for pair in samples])

    def ratio(rows):
        return mrfs("PenalizedLogit", rows).mean() / mrfs("XGBoost", rows).mean()

    for name in scores:
        each = mrfs(name, slice(None))
        print(f"{name}: MRF {each.mean():.4f}, by seed {each.round(4)}")
    resampled = np.random.default_rng(1).integers(len(test), size=(resamples, len(test)))
    print(f"Ratio {ratio(slice(None)):.4f} ± {np.std([ratio(rows) for rows in resampled], ddof=1):.4f}")


def pingu():
    table = pd.read_parquet(DATA / "pingu" / "events.parquet")
    features = table.filter(like="reco_")
    held_out_mrf(Rows(features.to_numpy(), table.w_signal.to_numpy(), table.w_background.to_numpy()))


def higgsml():
    signal, background = (pd.read_csv(DATA / "higgsml" / f"{name}.csv") for name in ("signal", "background"))
    table = pd.concat([signal, background])
    is_signal, weights = np.arange(len(table)) < len(signal), table.KaggleWeight.to_numpy()
    features = table.filter(regex="^(DER|PRI)_").to_numpy()
    held_out_mrf(Rows(features, 16.5377 * weights * is_signal, 32.7104 * weights * ~is_signal))


PEERS = [("newton-cholesky", "float64"), ("newton-cholesky", "float32"), ("lbfgs", "float32")]
SIMULATED = {"telescope": telescope_accuracy, "speed": speed, "growth": growth}
SECTIONS = SIMULATED | {"miniboone": miniboone, "pingu": pingu, "higgsml": higgsml}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n{section}", flush=True)
        if section not in SECTIONS:
            sys.exit(f"There is no such section. The choices are {', '.join(SECTIONS)}.")
        if section in SIMULATED or DATA.is_dir():
            SECTIONS[section]()
        else:
            print("Skipped: needs ../shared/data")
