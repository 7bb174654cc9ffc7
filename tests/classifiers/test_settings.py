"""Background N(shift, 1) and signal N(shift + 2.5, 1), whose logit and Fisher information are known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mixinfer.classifiers.base import load_classifier
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.classifiers.settings import SettingsAware
from mixinfer.samples import Sample
from mixinfer.studies.settings import _fit_setting, scan_setting

GAP = 2.5
VALUES = (-0.3, 0.0, 0.3)


def training(size=4000):
    rng = np.random.default_rng(0)
    y, shift = np.arange(size) % 2, rng.uniform(-1, 1, size)
    return (rng.normal(size=size) + GAP * y + shift)[:, None], y, {"shift": shift}


def true_logit(x, shift):
    return GAP * (x - shift) - GAP**2 / 2


def simulation(shift, size=20_000):
    """Each class at its exact quantiles, so that the simulation adds no noise."""
    x, y = np.tile(ndtri((np.arange(size) + 0.5) / size), 2), np.repeat([0, 1], size)
    return (x + GAP * y + shift)[:, None], y * 50 / size, (1 - y) * 2000 / size


def observe(shift, seed, signal=50):
    rng = np.random.default_rng(seed)
    return rng.normal(shift + GAP * np.repeat([0, 1], rng.poisson([2000, signal])))[:, None]


@cache
def linear(given=True):
    X, y, settings = training()
    return SettingsAware(LogisticRegression(), given=given).fit(X, y, settings=settings)


def scan(observed, classifier=None, values=VALUES, **options):
    simulations = {value: simulation(value) for value in values}
    options = {"nominal": 0, "b": 2000, "exact_templates": True} | options
    return scan_setting(classifier or linear(), "shift", simulations, observed, **options)


@pytest.fixture(scope="module")
def shifted():
    return scan(observe(0.25, seed=0))


@pytest.mark.parametrize(
    "classifier",
    [
        BayesianMLP(6, chains=1, iterations=40, progress=False, random_state=0),
        PenalizedLogit(random_state=0),
    ],
    ids=["network", "logit"],
)
def test_a_given_setting_moves_the_logit_as_it_should(classifier, tmp_path):
    X, y, settings = training(12_000)
    model = SettingsAware(classifier).fit(pd.DataFrame(X, columns=["x"]), y, settings=pd.DataFrame(settings))
    model.save(tmp_path / "model.npz")
    loaded = load_classifier(tmp_path / "model.npz")
    for shift in (-0.7, 0.0, 0.7):
        table = pd.DataFrame({"x": np.linspace(0.5, 2, 5) + shift})
        scores = model.decision_function(table, {"shift": shift})
        assert_allclose(scores, true_logit(table.x, shift), atol=0.45)
        assert_array_equal(loaded.decision_function(table, {"shift": shift}), scores)
    assert list(model.classifier_.feature_names_in_) == ["x", "shift"]


def test_a_robust_classifier_is_the_pooled_fit():
    X, y, _ = training()
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    assert_allclose(linear(given=False).predict_proba(X), expected)
    assert_allclose(linear(given=False).predict_proba(X, {"shift": 0.5}), expected)


@pytest.mark.parametrize("classifier", [LogisticRegression(tol=1e-8), GaussianNB(var_smoothing=0)])
def test_other_libraries_take_two_weights_per_row(classifier):
    X, y, settings = training()
    table = pd.DataFrame(X, columns=["x"])
    labelled = SettingsAware(classifier).fit(table, y, settings=settings)
    reweighted = SettingsAware(classifier).fit_reweighted(table, 1e-6 * y, 1e-6 * (1 - y), settings=settings)
    assert_allclose(*(model.decision_function(table, settings) for model in (labelled, reweighted)), atol=1e-4)
    assert labelled.decision_function(table[:0], {"shift": 0}).shape == (0,)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression__tol": [1e-3, 1e-4]}, cv=2),
        LinearDiscriminantAnalysis(),  # which takes no weights
    ],
)
@pytest.mark.parametrize(("w_signal", "w_background"), [(1e-8, 1e-8), (1e-7, 1)])
def test_other_libraries_learn_a_rare_signal_from_weights_in_any_unit(classifier, w_signal, w_background):
    X, y, settings = training(12_000)
    weights = np.where(y, w_signal, w_background) * np.random.default_rng(1).uniform(0.5, 1.5, len(y))
    model, x = SettingsAware(classifier).fit(X, y, weights, settings=settings), np.linspace(1, 2.5, 4)
    expected = true_logit(x, 0.5) + np.log(w_signal / w_background)
    assert_allclose(model.decision_function(x[:, None], {"shift": 0.5}), expected, atol=0.2)  # some 3 standard errors


def test_settings_go_by_name_and_not_by_order():
    X, y, settings = training()
    model = SettingsAware(LogisticRegression()).fit(X, y, settings=settings | {"gain": np.arange(4000) % 3})
    one, other = {"shift": 1, "gain": 0}, {"gain": 0, "shift": 1}
    assert_array_equal(model.decision_function(X, one), model.decision_function(X, other))


def test_faults_in_training_are_named():
    X, y, settings = training()
    model, shift = SettingsAware(LogisticRegression()), settings["shift"]
    for given, message in [
        (shift, "by name"),
        ({"shift": shift[1:]}, "4000 rows of features but 3999 values of setting 'shift'"),
        ({"shift": np.append(np.nan, shift[1:])}, "'shift' is NaN or infinite in row 0"),
        ({"shift": 1.0}, "is 1 for all events"),
        ({"shift": shift * y}, "simulated at different values of 'shift'"),
        ({"x": shift}, "both a setting and a feature"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(pd.DataFrame(X, columns=["x"]), y, settings=given)
    with pytest.raises(NotFittedError):
        model.decision_function(X, settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, r"none for \['shift'\]"),
        ({"shfit": 0}, "Did you mean 'shift'"),
        ({"shift": 1.2}, "wider range"),
    ],
)
def test_faults_in_assumed_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        linear().decision_function([[0.0]], settings)


def test_the_scan_finds_the_shift_with_the_precision_that_fisher_allows(shifted):
    low, high = shifted.interval(0.6827)
    assert shifted.best == pytest.approx(0.25, abs=3 / np.sqrt(2000))
    assert 1 < (high - low) / 2 * np.sqrt(2050) < 1.25
    assert shifted.p_value > 0.01
    assert f"fits best at {shifted.best:.4g}" in repr(shifted)


def test_integrating_the_setting_out_covers_where_the_nominal_one_does_not(shifted):
    low, high = shifted.curve.posterior().interval(0.95)
    assert low < 50 < high
    assert shifted.assumed[0].posterior().interval(0.95)[0] > 50
    assert "shift" in shifted.curve.nuisances
    assert np.all(np.diff([curve.peak for curve in shifted.assumed.values()]) < 0)


def test_the_fit_is_the_same_for_any_classifier_that_orders_events_alike(shifted):
    X, y, _ = training()
    observed = observe(0.25, seed=0)
    for other in (
        scan(observed, linear(given=False)),
        scan(observed, LogisticRegression().fit(X, y)),
        scan(observed, summary=lambda features: np.exp(features[:, 0])),
    ):
        assert_allclose(other.log_likelihood, shifted.log_likelihood, atol=1e-6)


def test_the_setting_s_interval_covers_with_thin_simulation_too():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng([1, seed])
        signal, background = rng.normal(GAP, size=2000), rng.normal(size=2000)
        samples = {value: [Sample(signal + value), Sample(background + value)] for value in VALUES}
        grid, log_likelihood, _ = _fit_setting(samples, 0.0, observe(0.1, seed))
        covered.append(np.interp(0.1, grid, log_likelihood) > -(1.645**2) / 2)
    assert 0.82 <= np.mean(covered) <= 0.98


@pytest.mark.filterwarnings("ignore:The model does not describe the data")
def test_data_that_no_simulated_setting_explains_give_a_warning():
    with pytest.warns(UserWarning, match="the end of the simulated range"):
        scan(observe(0.5, seed=0))
    with pytest.warns(UserWarning, match="No value of shift describes"):
        scan(observe(0, seed=0) * 0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": (0, 0.3)}, "3 or more values"),
        ({"nominal": 0.1}, "no simulation at shift = 0.1"),
        ({"one_sigma": (-0.1, 0.3)}, "no simulation at shift = -0.1"),
        ({"nominal": 0.3}, "strictly between"),
    ],
)
def test_faults_in_a_scan_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        scan(observe(0, seed=0), **options)


def test_plots_show_the_scan_s_own_numbers(shifted):
    assert_array_equal(shifted.plot_fit().lines[0].get_ydata(), shifted.log_likelihood)
    peaks = [curve.peak for curve in shifted.assumed.values()]
    assert_array_equal(shifted.plot_signal().lines[0].get_ydata(), peaks)
