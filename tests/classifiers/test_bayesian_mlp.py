import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixinfer.classifiers import bayesian_network as network
from mixinfer.classifiers import hamiltonian
from mixinfer.classifiers.base import load_classifier
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.hamiltonian_mass import LayerMass, fisher_factors, leverages
from mixinfer.classifiers.hamiltonian_subsets import subsets, visit_rates
from mixinfer.datasets import telescope

BENCHMARK = Path(__file__).resolve().parents[2] / "benchmarks" / "bayesian_mlp.py"


def quick(hidden=6, **settings):
    defaults = {"chains": 2, "iterations": 25, "n_jobs": 1, "progress": False, "random_state": 0}
    return BayesianMLP(hidden, **defaults | settings)


def bowl(size, seed, noise_features=0):
    """Features, labels, and the true probability of signal, which depends on the first two features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 2 + noise_features))
    truth = expit(2 * X[:, 0] + 1.5 * X[:, 1] ** 2 - 2)
    return X, rng.random(size) < truth, truth


def random_problem(hidden, size, seed):
    """A network and weighted events in double precision, which finite differences need."""
    rng = np.random.default_rng(seed)
    layers = [rng.normal(size=layer.shape) for layer in network.starting_network([3, *hidden], rng)[0]]
    inputs = network.with_ones(rng.normal(size=(size, 3)), float)
    return layers, network.Batch(inputs, rng.beta(0.3, 0.3, size), rng.lognormal(size=size)), rng


def flat(layers):
    return np.concatenate([layer.ravel() for layer in layers])


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = bowl(5000, 0, noise_features=3)
    table = pd.DataFrame(X, columns=["slope", "bowl", "noise $1", "noise 2", "noise 3"]).assign(constant=7.0)
    return quick(iterations=60, subset_size=600).fit(table, y), table


@pytest.mark.parametrize("hidden", [(1,), (4, 3), (2, 5, 3)])
def test_gradient_matches_finite_differences(hidden):
    layers, events, rng = random_problem(hidden, 40, 0)
    direction = [rng.normal(size=layer.shape) for layer in layers]

    def loss(step):
        moved = [layer + step * change for layer, change in zip(layers, direction, strict=True)]
        return events.loss(network.log_odds_of(moved, events.inputs))

    slope = flat(network.loss_gradient(layers, events)) @ flat(direction)
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("step", [0, 3, 6])
def test_gradient_on_hard_events_is_unbiased(step):
    layers, events, rng = random_problem((3,), 200, 1)
    errors = expit(network.log_odds_of(layers, events.inputs)) - events.signal_share
    rates = visit_rates(events.weights * np.abs(errors), 60)
    assert rates.max() == 1 > 20 * rates.min()
    exact = flat(network.loss_gradient(layers, events))
    chosen = [subsets(rates, 7, rng)[step] for _ in range(1500)]

    def pulls(assumed_rates):
        found = np.array([flat(network.loss_gradient(layers, events.subset(r, assumed_rates))) for r in chosen])
        return np.abs(found.mean(axis=0) - exact) / (found.std(axis=0) / np.sqrt(len(found)))

    assert pulls(rates).max() < 4
    assert pulls(np.full(200, 60 / 200)).max() > 20  # so the test would notice the weights' absence


@pytest.mark.parametrize("seed", range(10))
def test_rates_fill_the_subset_and_visits_are_evenly_spaced(seed):
    rng = np.random.default_rng(seed)
    pull = rng.lognormal(sigma=rng.uniform(0, 8), size=300) * (rng.random(300) < 0.9)
    size = rng.integers(1, 300)
    rates = visit_rates(pull, size)
    assert rates.sum() == pytest.approx(size)
    assert 0 < rates.min() <= rates.max() <= 1
    assert (np.diff(rates[np.argsort(pull)]) >= 0).all()
    visits = np.cumsum([np.bincount(rows, minlength=300) for rows in subsets(rates, 40, rng)], axis=0)
    assert np.abs(visits - np.outer(np.arange(1, 41), rates)).max() < 1


def test_mass_inverts_the_kronecker_product_plus_the_prior():
    rng = np.random.default_rng(0)
    over_units, over_inputs = np.cov(rng.normal(size=(3, 9))), np.cov(rng.normal(size=(4, 9)))
    scales, gradient = rng.lognormal(size=4), rng.normal(size=(3, 4))
    dense = np.kron(over_units, over_inputs) + np.diag(np.tile(scales**-2, 3))
    mass = LayerMass(over_units, over_inputs, scales)
    expected = -np.linalg.solve(dense, gradient.ravel())
    assert_allclose(mass.velocity(mass.force(gradient)).ravel(), expected, atol=1e-5)


def test_leverage_is_the_squared_force_of_one_event():
    layers, events, rng = random_problem((4, 2), 30, 2)
    log_odds = network.log_odds_of(layers, events.inputs)
    scales = [np.ones(layer.shape[1]) for layer in layers]
    masses = list(map(LayerMass, *fisher_factors(layers, events, log_odds, rng), scales))
    for row, leverage in enumerate(leverages(layers, masses, events.inputs)):
        wrong_by_one = network.Batch(events.inputs[[row]], expit(log_odds[[row]]) - 1, np.ones(1))
        forces = map(LayerMass.force, masses, network.loss_gradient(layers, wrong_by_one))
        assert leverage == pytest.approx(np.square(flat(forces)).sum(), rel=1e-5)


def test_posterior_matches_weighting_the_prior_by_the_likelihood():
    rng = np.random.default_rng(0)
    X, y = np.linspace(-1, 1, 12)[:, None], np.array([0, 0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1])
    model = quick(2, chains=1, iterations=1000, draws=1000).fit(X, y)

    def prior_weights(width, fan_in, size=300_000):
        precision = rng.gamma(network.PRECISION_SHAPE, fan_in / network.PRECISION_SHAPE / width**2, size)
        return rng.normal(size=(2, size)) / np.sqrt(precision)

    first, second = prior_weights(network.INPUT_WIDTH, 1), prior_weights(network.HIDDEN_WIDTH, 2)
    units = np.tanh(model.scaling_(X)[..., None] * first + rng.normal(0, network.HIDDEN_BIAS_SD, first.shape))
    log_odds = (second * units).sum(axis=1) + rng.normal(0, network.OUTPUT_BIAS_SD, first.shape[1])
    posterior = softmax(log_expit(log_odds * (2 * y - 1)[:, None]).sum(axis=0))
    assert_allclose(model.predict_proba(X)[:, 1], expit(log_odds) @ posterior, atol=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")  # PyMC's and ArviZ's notices
def test_predictions_match_nuts():
    nuts_log_odds = runpy.run_path(str(BENCHMARK))["nuts_log_odds"]
    (X, y, _), new = bowl(120, 0), bowl(30, 1)[0]
    exact, on_subsets = (quick(3, iterations=700, draws=700, subset_size=size).fit(X, y) for size in (120, 40))
    reference = expit(nuts_log_odds(exact.scaling_(X), y, exact.scaling_(new), [3], draws=400))
    for model in (exact, on_subsets):
        draws = expit(model.decision_draws(new))
        assert_allclose(draws.mean(axis=(0, 1)), reference.mean(axis=(0, 1)), atol=0.04)
        assert np.median(draws.std(axis=(0, 1)) / reference.std(axis=(0, 1))) == pytest.approx(1, abs=0.12)


def test_it_finds_the_true_probabilities(fitted):
    model, table = fitted
    X, _, truth = bowl(2000, 1, noise_features=3)
    found = model.predict_proba(pd.DataFrame(X, columns=table.columns[:5]).assign(constant=7.0))[:, 1]
    assert np.abs(found - truth).mean() < 0.025


def test_noise_has_the_lowest_relevance(fitted):
    relevance = fitted[0].relevance_
    assert relevance[:2].min() > 3 * relevance[2:].max()
    assert relevance[-1] == 0


def test_probabilities_are_the_mean_over_draws(fitted):
    model, table = fitted
    draws = model.decision_draws(table[:50])
    assert draws.shape == (2, 25, 50)
    assert_allclose(model.predict_proba(table[:50])[:, 1], expit(draws).mean(axis=(0, 1)))
    assert model.decision_function(table[:0]).shape == (0,)


def test_diagnostics_tell_settled_chains_from_unsettled_ones(fitted):
    model, table = fitted
    hasty = quick(chains=4, iterations=6, subset_size=20).fit(table, bowl(5000, 0, noise_features=3)[1])
    assert model.r_hat_ < 1.1 < 1.3 < hasty.r_hat_
    assert model.chain_spread_ < 0.02 < hasty.chain_spread_
    assert (model.acceptance_ > 0.8).all()


def test_saving_keeps_the_scores_and_the_diagnostics(fitted, tmp_path):
    model, table = fitted
    model.save(tmp_path / "network.npz")
    loaded = load_classifier(tmp_path / "network.npz")
    assert_array_equal(loaded.decision_function(table[:50]), model.decision_function(table[:50]))
    assert (loaded.r_hat_, loaded.get_params()) == (model.r_hat_, model.get_params())


def test_plots_name_the_features_in_order_of_relevance(fitted):
    model, _ = fitted
    ax = model.plot_relevance()
    labels = [label.get_text() for label in ax.get_yticklabels()][:: -1 if ax.yaxis_inverted() else 1]  # upward
    assert (labels[0], set(labels[-2:])) == ("constant", {"slope", "bowl"})
    assert_array_equal(model.plot_chains().lines[1].get_ydata(), model.loss_trace_[1])
    with pytest.raises(ValueError, match="6 features but 1 names"):
        model.plot_relevance(names=["one"])
    with pytest.raises(NotFittedError):
        BayesianMLP().plot_chains()


def test_two_weights_per_row_give_the_telescope_s_true_logit():
    train, new = telescope.simulate(4000), telescope.observe(30, seed=1)[:1000]
    model = quick(10, iterations=40).fit_reweighted(train.features, train.w_signal, train.w_background)
    assert np.median(np.abs(model.decision_function(new) - telescope.true_logit(new))) < 0.25


def test_the_unit_of_the_weights_does_not_matter():
    X, y, _ = bowl(200, 0)
    weights = np.random.default_rng(0).lognormal(size=200)
    small, large = (quick(iterations=5).fit(X, y, weights * 2.0**power) for power in (-20, 20))
    assert_allclose(small.decision_function(X), large.decision_function(X))


def test_separable_classes_with_broken_features_give_finite_distinct_scores():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    X = np.column_stack([x, x, np.where(rng.random(600) < 0.3, -999, rng.random(600)), rng.random(600)])
    X[0, 3] = 1e7
    model = quick(subset_size=200).fit(X, x > 0)
    scores = model.decision_function(X)
    assert np.isfinite(scores).all()
    assert len(np.unique(scores)) == 600
    assert model.score(X, x > 0) > 0.99


def test_a_trajectory_that_overflows_is_refused():
    X, y, _ = bowl(300, 0)
    events = network.Batch(network.with_ones(X), y.astype("f"), np.ones(300, "f"))
    chain = hamiltonian.Chain(events, hamiltonian.ChainPlan([4], 100, 1, 50, True), np.random.default_rng(0))
    start, chain.step_size = flat(chain.layers), 1e6
    chain.advance(events, 1)
    assert_array_equal(flat(chain.layers), start)
    assert chain.step_size < 1e6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": ()}, "at least one layer"),
        ({"hidden": (5, 0)}, "Each size in hidden must be a whole number"),
        ({"hidden": (2.5,)}, "not 2.5"),
        ({"chains": 0}, "chains must be"),
        ({"iterations": -1}, "iterations must be"),
        ({"draws": None}, "draws must be"),
        ({"subset_size": 0.1}, "subset_size must be"),
        ({"scaling": "ranks"}, "Did you mean 'rank'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*bowl(20, 0)[:2])


@pytest.mark.slow
def test_workers_do_not_change_the_result():
    X, y, _ = bowl(300_000, 0)  # enough that joblib shares the arrays through files
    one, two = (quick(iterations=4, subset_size=500, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert_array_equal(flat(one.layers_), flat(two.layers_))
    assert not np.array_equal(*one.layers_[0])


@parametrize_with_checks([quick(4, chains=1, iterations=8)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_miniboone_beats_neal_s_error(shared):
    train, test = (pd.read_parquet(shared / f"data/miniboone/{part}.parquet") for part in ("train", "test"))
    model = quick((25, 10), iterations=100).fit(train.drop(columns="signal"), train.signal)
    found = model.predict_proba(test.drop(columns="signal"))[:, 1]
    assert np.mean((found > 0.5) != test.signal) < 0.0518
    assert log_loss(test.signal, found) < 0.139  # XGBoost's
