import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixinfer.classifiers import kernel_basis, newton, tuning
from mixinfer.classifiers.base import load_classifier
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.classifiers.rows import Rows
from mixinfer.datasets import telescope


def curved(size, seed):
    """Features, labels, and the logit that the labels were drawn from."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    logit = 1.5 * X[:, 0] * X[:, 1] + X[:, 2] - 0.5
    return X, (rng.random(size) < expit(logit)).astype(int), logit


def excess_kl(logit, truth, weights=None):
    def loss(f):
        return np.logaddexp(0, f) - expit(truth) * f

    return np.average(loss(logit) - loss(truth), weights=weights)


X, Y, _ = curved(3000, 0)
X_TEST, Y_TEST, TRUTH = curved(5000, 1)


@pytest.fixture(scope="module")
def fitted():
    return PenalizedLogit().fit(X, Y)


@parametrize_with_checks([PenalizedLogit()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_it_finds_a_known_logit(fitted):
    assert excess_kl(fitted.decision_function(X_TEST), TRUTH) < 0.01


@pytest.mark.parametrize("make", [PenalizedLogit, PenalizedLogit.paper])
def test_it_finds_the_telescope_s_logit(make):
    training, test = telescope.simulate(10_000, seed=0), telescope.simulate(10_000, seed=1)
    classifier = make().fit_reweighted(training.features, training.w_signal, training.w_background)
    truth, weights = telescope.true_logit(test.features), test.w_signal + test.w_background
    knowing_nothing = excess_kl(np.log(0.01), truth, weights)
    assert excess_kl(classifier.decision_function(test.features), truth, weights) < 0.03 * knowing_nothing


def test_the_paper_s_search_has_a_grid_and_a_simplex_at_each_doubling():
    classifier = PenalizedLogit.paper().fit(X, Y)
    history = pd.DataFrame(classifier.history_)
    steps = list(history.groupby(["n_centres", "stage"], sort=False).groups)
    assert steps[:4] == [(64, "grid"), (64, "simplex"), (128, "grid"), (128, "simplex")]
    best = history.loc[history.kl.idxmin()]
    assert (classifier.penalty_, classifier.sigma_) == (best.penalty, best.sigma)
    assert np.array_equal(classifier.basis_.metric, np.eye(3))


def test_the_metric_plays_down_features_of_pure_noise():
    features, labels, _ = curved(8000, 3)  # with fewer, the noise of the tuning events blurs the comparison
    rng = np.random.default_rng(7)
    noisy, noisy_test = (np.c_[x, rng.normal(size=(len(x), 12))] for x in (features, X_TEST))
    learned, plain = (PenalizedLogit(learn_metric=choice).fit(noisy, labels) for choice in (True, False))
    scales = np.linalg.norm(learned.basis_.metric, axis=1)
    assert scales[:2].min() > max(scales[3:].max(), 2 * scales[3:].mean())
    errors = [excess_kl(each.decision_function(noisy_test), TRUTH) for each in (learned, plain)]
    assert errors[0] < 0.7 * errors[1]


def test_a_learned_metric_in_many_features_is_followed_by_many_centres():
    noisy = np.c_[X[:1000], np.random.default_rng(8).normal(size=(1000, 30))]
    history = PenalizedLogit(tol=0.5, max_centres=300).fit(noisy, Y[:1000]).history_  # no gain is that large
    assert history[-1].n_centres == 300


@pytest.mark.parametrize("balance", ["auto", "given", 0.5])
def test_probabilities_refer_to_the_given_weights(balance):
    classifier = PenalizedLogit(balance=balance).fit(X, Y, np.where(Y, 0.1, 1))
    assert np.median(classifier.decision_function(X_TEST) - TRUTH) == pytest.approx(np.log(0.1), abs=0.15)


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
def test_the_signal_s_normalization_only_shifts_the_score(fitted, factor):
    scores = PenalizedLogit().fit(X, Y, np.where(Y, factor, 1)).decision_function(X_TEST)
    np.testing.assert_allclose(scores - np.log(factor), fitted.decision_function(X_TEST), atol=1e-9)


def test_two_weights_on_a_row_equal_two_labelled_rows():
    events = telescope.simulate(2000)
    one = PenalizedLogit().fit_reweighted(events.features, events.w_signal, events.w_background)
    weights = np.r_[events.w_signal, events.w_background]
    two = PenalizedLogit().fit(np.tile(events.features, (2, 1)), np.repeat([1, 0], 2000), weights)
    assert np.array_equal(one.decision_function(events.features), two.decision_function(events.features))


def test_the_seed_alone_decides_the_result(fitted):
    """Neither the order of the rows nor rows of weight 0 matter."""
    padded = PenalizedLogit().fit(np.r_[X[::-1], X_TEST], np.r_[Y[::-1], Y_TEST], np.arange(8000) < 3000)
    assert np.array_equal(padded.decision_function(X_TEST), fitted.decision_function(X_TEST))
    assert PenalizedLogit(random_state=1).fit(X, Y).history_ != fitted.history_


DEFECTS = {
    "constant": lambda x: np.c_[x, np.full(len(x), 0.1)],
    "duplicated": lambda x: np.c_[x, x[:, 0], x[:, 0]],
    # Where x₂ is below -2 its value hardly matters, so the code hides almost nothing.
    "undefined": lambda x: np.where((x < -2) & [False, False, True], -999, x),
    "often undefined": lambda x: np.c_[x, np.where(x[:, 0] > 0, x[:, 1], -999)],
    "1e7 once": lambda x: np.where(np.arange(x.size).reshape(x.shape) == 30, 1e7, x),
    "odd units": lambda x: x * [1e-12, 1, 1e12] + [0, 1e6, 0],
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defective_feature_does_no_harm(fitted, defect):
    spoil = DEFECTS[defect]
    scores = PenalizedLogit().fit(spoil(X), Y).decision_function(spoil(X_TEST))
    assert excess_kl(scores, TRUTH) < excess_kl(fitted.decision_function(X_TEST), TRUTH) + 0.004


@pytest.mark.parametrize("make", [PenalizedLogit, PenalizedLogit.paper])
@pytest.mark.parametrize("gap", [0, 5])
def test_classes_that_a_plane_separates(make, gap):
    side = X[:, 0] + X[:, 1] > 0
    apart = X + gap * side[:, None]
    classifier = make().fit(apart[:2000], side[:2000])
    assert np.isfinite(classifier.decision_function(np.r_[apart, 1e6 * apart])).all()
    assert classifier.score(apart[2000:], side[2000:]) > 0.99


def test_features_that_say_nothing_give_the_prior_odds():
    assert PenalizedLogit().fit(np.ones((3000, 2)), Y).predict_proba([[1, 1]])[0, 1] == pytest.approx(
        Y.mean(), abs=0.005
    )


def test_discrete_features_give_each_cell_s_share():
    cells = (X[:, :2] > 0).astype(float)
    shares = pd.Series(Y).groupby([*cells.T]).mean()
    predicted = PenalizedLogit().fit(cells, Y).predict_proba(list(shares.index))[:, 1]
    assert predicted == pytest.approx(shares.to_numpy(), abs=0.02)


def test_too_few_events_are_fitted_without_tuning():
    classifier = PenalizedLogit().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert classifier.predict([[0.5], [2.5]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="too few events"):
        classifier.plot_tuning()


def test_no_observed_events_give_no_scores(fitted):
    assert fitted.decision_function(np.empty((0, 3))).shape == (0,)


def test_a_fit_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(newton, "MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning):
        PenalizedLogit().fit(X[:30], Y[:30])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.fit(pd.DataFrame({"energy": [1, np.nan]}), [0, 1]), "'energy' is NaN.* row 1"),
        (lambda c: c.fit(X, Y, np.where(np.arange(3000) == 4, -1, 1)), "negative in row 4.*absolute"),
        (lambda c: c.fit(X, Y, np.full(3000, np.nan)), "sample_weight is NaN"),
        (lambda c: c.fit(X, 0 * Y), "1 class"),
        (lambda c: c.fit_reweighted(X, 0 * Y, Y), "Every signal weight is zero"),
        (lambda c: c.fit_reweighted(X, Y, Y[1:]), "2999 values of w_background"),
        (lambda c: c.set_params(scaling="ranks").fit(X, Y), "Did you mean 'rank'"),
        (lambda c: c.set_params(search="slow").fit(X, Y), "Unknown search"),
        (lambda c: c.set_params(balance=2).fit(X, Y), "balance"),
        (lambda c: c.set_params(tuning_fraction=1).fit(X, Y), "tuning_fraction"),
        (lambda c: c.set_params(max_centres=0).fit(X, Y), "max_centres"),
    ],
)
def test_bad_input_is_named_and_leaves_no_fit(call, message):
    classifier = PenalizedLogit()
    with pytest.raises(ValueError, match=message):
        call(classifier)
    with pytest.raises(NotFittedError):
        classifier.predict(X)


@pytest.mark.parametrize("scaling", ["auto", "log"])
def test_saving_keeps_everything(scaling, tmp_path):
    table, path = pd.DataFrame(X[:500], columns=["a", "b", "c"]), tmp_path / "classifier.npz"
    original = PenalizedLogit(scaling=scaling).fit(table, np.where(Y[:500], "signal", "background"))
    original.save(path)
    loaded = load_classifier(path)
    assert np.array_equal(loaded.decision_function(table), original.decision_function(table))
    assert np.array_equal(loaded.predict(table), original.predict(table))
    assert (loaded.get_params(), loaded.history_) == (original.get_params(), original.history_)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(table[["b", "a", "c"]])
    with pytest.raises(FileExistsError):
        original.save(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "upgrade mixinfer"),
        ({"format": "other"}, "its format is 'other'"),
        ({"classifier": {"class": "base.expit", "given": {"items": []}, "learned": {}}}, "no part of"),
    ],
)
def test_foreign_files_are_refused(fitted, change, message, tmp_path):
    path = tmp_path / "classifier.npz"
    fitted.save(path)
    with np.load(path, allow_pickle=False) as archive:
        contents = dict(archive)
    np.savez(path, **contents | {"header": json.dumps(json.loads(contents["header"].item()) | change)})
    with pytest.raises(ValueError, match=message):
        load_classifier(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="Cannot read"):
        load_classifier(path)


def test_damage_anywhere_in_a_file_is_named_or_harmless(fitted, tmp_path):
    fitted.save(path := tmp_path / "classifier.npz")
    whole, messages = path.read_bytes(), []
    for at in range(0, len(whole) - 8, len(whole) // 60):
        path.write_bytes(whole[:at] + b"\xff" * 8 + whole[at + 8 :])
        try:
            loaded = load_classifier(path)
        except ValueError as error:
            messages.append(str(error))
        else:
            assert np.array_equal(loaded.decision_function(X[:50]), fitted.decision_function(X[:50]))
    assert len(messages) > 40
    assert all(message.startswith("Cannot read") for message in messages)


def test_a_search_that_ends_at_a_limit_of_its_range_stays_within_it(monkeypatch):
    monkeypatch.setattr(tuning, "_PENALTY_RANGE", (0.002 * (1 + 1e-8), 1e4))  # just past a point of the grid
    monkeypatch.setattr(tuning, "_GRID_PENALTIES", (0.002,))
    history = PenalizedLogit(learn_metric=False).fit(X, Y).history_
    assert min(trial.penalty for trial in history) >= 0.002 * (1 - 1e-12)


@pytest.mark.parametrize(("tol", "retuned"), [(0.002, True), (0.5, False)])
def test_a_large_basis_is_retuned_only_if_its_centres_gained_much(tol, retuned, monkeypatch):
    monkeypatch.setattr(tuning, "_ALWAYS_RETUNED", tuning.FIRST_CENTRES)
    features = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
    chequered = np.sin(4 * features).prod(axis=1) > 0
    classifier = PenalizedLogit(learn_metric=False, max_centres=128, tol=tol).fit(features, chequered)
    fits = sum(trial.n_centres == 128 for trial in classifier.history_)
    assert fits > 3 if retuned else fits == 1


def test_the_plots_show_the_fit(fitted):
    best_so_far = next(line for line in fitted.plot_tuning().lines if line.get_label() == "Best so far")
    assert best_so_far.get_ydata()[-1] == min(trial.kl for trial in fitted.history_)
    points = fitted.plot_calibration(X_TEST, Y_TEST, 1 - Y_TEST).containers[0].lines[0]
    assert np.polyfit(*points.get_data(), 1) == pytest.approx([1, 0], abs=0.15)


def test_memory_follows_the_events_and_not_the_centres():
    rng = np.random.default_rng(0)
    events = Rows(*(part.astype("f") for part in (rng.normal(size=(10_000, 3)), *rng.random((2, 10_000)))))
    basis = kernel_basis.KernelBasis(np.eye(3), rng.normal(size=(1024, 3)), 1.0)
    tracemalloc.start()
    try:
        newton.NewtonSolver(basis, events).solve(0.2, np.zeros(10_000, "f"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < kernel_basis.cache_for(10_000) + 8e6  # less than one more square matrix


@pytest.mark.slow
def test_memory_is_bounded_for_a_million_events(monkeypatch):
    monkeypatch.setattr(kernel_basis, "CACHE_BYTES", 40 * 2**20)
    features, labels, _ = curved(1_000_000, 2)
    tracemalloc.start()
    try:
        classifier = PenalizedLogit().fit(features, labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < kernel_basis.CACHE_BYTES + 12 * features.nbytes
    assert excess_kl(classifier.decision_function(X_TEST), TRUTH) < 0.001


@pytest.mark.slow
def test_miniboone(shared):
    train, test = (pd.read_parquet(shared / f"data/miniboone/{name}.parquet") for name in ("train", "test"))
    classifier = PenalizedLogit().fit(train.drop(columns="signal"), train.signal)
    features = test.drop(columns="signal")
    assert 1 - classifier.score(features, test.signal) <= 0.053
    assert log_loss(test.signal, classifier.predict_proba(features)) <= 0.134
