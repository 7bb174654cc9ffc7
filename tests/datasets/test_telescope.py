import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mixinfer.datasets import telescope


@pytest.fixture(scope="module")
def simulation():
    return telescope.simulate(40_000, seed=1)


def test_the_weights_sum_to_the_expected_events(simulation):
    assert simulation.features.shape == (40_000, len(telescope.FEATURES))
    assert simulation.w_signal.sum() == pytest.approx(telescope.SIGNAL_EVENTS)
    assert simulation.w_background.sum() == pytest.approx(telescope.BACKGROUND_EVENTS)


def test_the_spectra_differ_by_a_power_of_1_7(simulation):
    ratio = np.log(simulation.w_signal / simulation.w_background)
    assert np.polyfit(np.log(simulation.true_energy), ratio, 1)[0] == pytest.approx(1.7, abs=0.005)


@pytest.mark.parametrize("scale", [1.0, 0.5, np.geomspace(0.3, 3, 40_000)], ids=["1", "0.5", "per event"])
def test_the_true_logit_cannot_be_improved(scale):
    """Its residuals are uncorrelated with every feature, and with itself."""
    events = telescope.simulate(40_000, energy_scale=scale, seed=2)
    logit = telescope.true_logit(events.features, energy_scale=scale)
    residuals = events.w_signal * expit(-logit) - events.w_background * expit(logit)
    probes = np.column_stack([logit, np.log(events.features), np.log(scale) + np.arange(40_000) % 2])
    terms = residuals[:, None] * (probes - probes.mean(axis=0))
    assert np.abs(terms.sum(axis=0) / np.sqrt((terms**2).sum(axis=0))).max() < 3.5


def test_the_true_logit_has_unit_slope_and_the_wrong_scale_has_not():
    events = telescope.simulate(40_000, energy_scale=2.0, seed=3)

    def refitted(scale):
        logit = telescope.true_logit(events.features, energy_scale=scale)
        weights = 1e4 * np.concatenate([events.w_signal, events.w_background])
        fit = LogisticRegression().fit(np.tile(logit, 2)[:, None], np.repeat([1, 0], 40_000), weights)
        return fit.coef_.item(), fit.intercept_.item()

    assert refitted(2.0) == pytest.approx((1, 0), abs=0.06)
    assert refitted(1.0)[1] < -0.5


def test_the_quadrature_has_converged(simulation, monkeypatch):
    coarse = telescope.true_logit(simulation.features[:1000])
    nodes = np.polynomial.legendre.leggauss(300)
    monkeypatch.setattr(np.polynomial.legendre, "leggauss", lambda _: nodes)
    assert coarse == pytest.approx(telescope.true_logit(simulation.features[:1000]), abs=1e-3)


@pytest.mark.parametrize(("mu", "scale"), [(0, 1.0), (100, 1.0), (10, 1.5)])
def test_observed_events_follow_the_weighted_simulation(mu, scale):
    events = telescope.simulate(200_000, energy_scale=scale, seed=4)
    weights = 5 * (mu * events.w_signal + events.w_background)
    observed = np.concatenate([telescope.observe(mu, energy_scale=scale, seed=seed) for seed in range(5)])
    for simulated, seen in zip(events.features.T, observed.T, strict=True):
        edges = np.quantile(simulated, [0, 0.1, 0.2, 0.4, 0.6, 1])
        expected, variance = (np.histogram(simulated, edges, weights=w)[0] for w in (weights, weights**2))
        pulls = (np.histogram(seen, edges)[0] - expected) / np.sqrt(expected + variance)
        assert np.abs(pulls).max() < 4


def test_a_seed_gives_the_same_neutrinos_at_every_scale():
    nominal, again, shifted = (telescope.simulate(500, energy_scale=k, seed=5) for k in (1, 1, 1.2))
    assert np.array_equal(nominal.features, telescope.simulate(5e2, seed=5).features)
    assert np.array_equal(nominal.features, again.features)
    assert np.array_equal(nominal.w_signal, shifted.w_signal)
    assert np.log(shifted.features / nominal.features)[:, 0].mean() > 0.02
    assert np.array_equal(telescope.observe(seed=5), telescope.observe(seed=5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: telescope.simulate(0), "1 or more"),
        (lambda: telescope.simulate(2.5), "whole number"),
        (lambda: telescope.simulate(5, energy_scale=0), "factor above 0"),
        (lambda: telescope.simulate(5, energy_scale=[1, 2]), "one per event"),
        (lambda: telescope.observe(-1), "signal strength"),
        (lambda: telescope.true_logit(np.ones((3, 4))), "5 columns"),
        (lambda: telescope.true_logit([[1, 1, 1, 1, 45]]), "zenith from 90 to 180"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
