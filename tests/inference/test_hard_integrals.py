"""Small inputs that break integrators of this kind. Limits are 90%, under a flat prior."""

import json
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from workspaces import (
    miss_over_error,
    modifier,
    one_channel,
    one_count,
    plain_integral,
    random_workspace,
    rate,
    sample,
    shape,
)

import mixinfer as mi
from mixinfer.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver is deprecated:DeprecationWarning")
both_routes = pytest.mark.parametrize("method", ["auto", "sampler"])


def curve_of(spec, **options):
    model, observed = mi.read_workspace(spec)
    return model.marginal_likelihood(observed, progress=False, **options)


LIMITS = {
    "nine one-sided": (
        one_channel([75], [10], [50], *(shape(f"a{k}", [52 + k], [58 - k / 2]) for k in range(9))),
        1.669,
    ),
    "a background that reaches 0": (one_count(0, 3, shape("a", [0], [6])), 2.303),
    "two shifts that reach 0": (one_count(0, 3, shape("a", [1], [5]), shape("c", [1], [5])), 2.303),
    "a negative signal": (one_channel([460], [-40], [500]), 1.668),
    "a factor far from its init": (one_channel([130, 65], [0, 10], [10, 5], modifier("k", "normfactor")), 1.698),
    "negative fakes": (
        one_channel([100], [10], [120], others=[sample("fakes", [-20], modifier("stat", "staterror", [15]))]),
        3.05,
    ),
}


@both_routes
@pytest.mark.parametrize("name", LIMITS)
def test_limits(name, method):
    spec, limit = LIMITS[name]
    curve = curve_of(spec, method=method)
    assert curve.valid
    assert curve.upper_limit(0.9) == pytest.approx(limit, rel=0.004 if curve.method == "direct" else 0.01)


@both_routes
def test_stated_bounds_hide_no_mode(method):
    def spec(*parameters):
        b = np.array([10000, 20])
        modifiers = shape("norm", 0.99 * b, 1.01 * b), shape("a", [11000, 18], [11000, 30])
        return one_channel([11000, 35], [1, 5], b, *modifiers, parameters=parameters)

    free, bounded = (curve_of(each, method=method) for each in (spec(), spec({"name": "a", "bounds": [[-5, 5]]})))
    assert bounded.log_ratio_peak_to_zero < np.log(2)
    values = [1.0, 3.0, 6.0]
    np.testing.assert_allclose(bounded.log_ratio(values), free.log_ratio(values), atol=free.error + bounded.error)
    np.testing.assert_allclose(bounded.log_ratio(values), plain_integral(spec(), [0, *values])[0][1:], atol=0.03)


@both_routes
def test_a_one_sided_variation_on_the_signal(method):
    spec = one_channel([60, 45], [20, 8], [10, 10], rate("b", 0.9, 1.1), on_signal=[shape("a", [22, 16], [20, 20])])
    curve, values = curve_of(spec, method=method), [2.0, 1.0, 3.0, 4.0]
    exact = plain_integral(spec, values)[0]
    np.testing.assert_allclose(curve.log_ratio(values, 2.0), exact, atol=curve.error + 0.002)


@both_routes
def test_a_prior_with_two_peaks(method):
    b = stats.Mixture([stats.Normal(mu=100, sigma=3), stats.Normal(mu=60, sigma=3)], weights=[0.8, 0.2])
    model = mi.HistogramModel(mi.Histogram([1.0], variations={"scale": 0.1}), [1.0], b=b)
    assert model.marginal_likelihood([100], method=method).upper_limit(0.9) == pytest.approx(46.7, rel=0.01)


@pytest.mark.parametrize(
    "prior", [stats.t(4, 20, 2), stats.dweibull(2, 20, 3), stats.Normal(mu=20, sigma=2), stats.Uniform(a=15, b=25)]
)
def test_scipy_priors(prior):
    b, values = np.linspace(0, 200, 40_001), np.array([0.0, 5, 20])
    exact = np.log(stats.poisson.pmf(25, b + values[:, None]) @ prior.pdf(b))
    for method in ("direct", "sampler"):
        curve = mi.CountingModel(prior).marginal_likelihood(25, method=method)
        np.testing.assert_allclose(curve.log_ratio(values), exact - exact[0], atol=curve.error + 0.002)


@both_routes
@pytest.mark.filterwarnings("ignore:A variation can remove the signal")
@pytest.mark.parametrize("kind", ["histosys", "staterror"])
@pytest.mark.parametrize("sd", [0.08, 0.13, 0.15, 0.22])
def test_a_signal_that_can_vanish_far_out_in_its_prior_keeps_its_limit(sd, kind, method):
    own = shape("a", [1 - sd], [1 + sd]) if kind == "histosys" else modifier("a", kind, [sd])
    curve = curve_of(one_channel([10], [1], [10], rate("b", 1, 1), on_signal=[own]), method=method)
    mu, size = np.linspace(0, 100, 4001), 1 + sd * np.linspace(-7, 7, 701)
    running = np.cumsum(stats.poisson.pmf(10, np.maximum(10 + mu[:, None] * size, 0)) @ stats.norm.pdf(size, 1, sd))
    assert curve.valid
    assert curve.upper_limit(0.9) == pytest.approx(np.interp(0.9 * running[-1], running, mu), rel=0.006)


@both_routes
def test_a_negative_signal_far_out_in_a_prior_makes_no_peak(method):
    with pytest.warns(RuntimeWarning, match="turns the signal negative"):
        curve = curve_of(one_channel([0], [1], [10], on_signal=[shape("a", [0.75], [1.25])]), method=method)
    mu, size = np.linspace(0, 15, 3001), np.linspace(-0.75, 2.75, 701)
    running = np.cumsum(np.exp(-np.maximum(10 + mu[:, None] * size, 0)) @ stats.norm.pdf(size, 1, 0.25))
    assert (curve.peak, curve.valid) == (0, True)
    assert curve.upper_limit(0.9) == pytest.approx(np.interp(0.9 * running[-1], running, mu), rel=0.015)


def test_a_prior_with_steps_does_not_bias_the_sampler():
    prior = stats.rv_histogram(([1, 3, 8, 3, 1], np.linspace(95, 105, 6)), density=False).freeze()
    curve, b = mi.CountingModel(prior).marginal_likelihood(112, method="sampler"), np.linspace(95, 105, 2001)
    values = np.array([0.0, 5, 15, 30])
    exact = np.log(stats.poisson.pmf(112, b + values[:, None]) @ prior.pdf(b))
    np.testing.assert_allclose(curve.log_ratio(values), exact - exact[0], atol=curve.error)


def test_an_uncertainty_far_above_its_yield_raises_a_finding():
    thin = sample("thin", [0.01], modifier("g", "shapesys", [1.0]))
    with pytest.warns(RuntimeWarning, match="over three times its yield"):
        assert curve_of(one_channel([15], [1], [3], others=[thin])).findings[0].kind == "simulation"


def test_an_uncertainty_on_an_empty_bin_counts():
    """It is an exponential background of mean 0.3, for which L(mu) is proportional to (mu + 0.3/1.3) exp(−mu)."""
    curve = curve_of(one_count(1, 0.0, modifier("g", "shapesys", [0.3])))
    assert curve.log_ratio(1.0) == pytest.approx(np.log1p(1.3 / 0.3) - 1, abs=0.005)


def test_a_factor_that_the_data_cannot_bound_is_serious(tmp_path):
    spec = one_count(9, 4.0, modifier("k", "normfactor"), modifier("other", "normfactor"))
    with pytest.warns(RuntimeWarning, match="cannot bound the free factor"):
        curve = curve_of(spec)
    assert (curve.valid, curve.findings[0].kind) == (False, "unbounded")
    assert "NOT VALID" in curve.summary().splitlines()[1]
    (tmp_path / "w.json").write_text(json.dumps(spec))
    with warnings.catch_warnings(action="default"):
        assert CliRunner().invoke(main, ["workspace", str(tmp_path / "w.json")]).exit_code == 3


def test_many_wide_shapesys_raise_a_finding():
    b = np.full(30, 10.0)
    with pytest.warns(RuntimeWarning, match="shapesys or gmN factors"):
        curve = curve_of(one_channel(b + 5, np.full(30, 5.0), b, modifier("g", "shapesys", list(0.3 * b))))
    assert (curve.valid, [each.kind for each in curve.findings]) == (True, ["simulation"])


@pytest.mark.filterwarnings("ignore:Each of the", "ignore:A variation can remove the signal")
@both_routes
@pytest.mark.parametrize(
    "seed", [*range(12), 1050, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 60))]
)
def test_random_workspaces_are_within_their_stated_error(seed, method):
    curve = curve_of(spec := random_workspace(seed), method=method)
    assert curve.valid
    assert miss_over_error(spec, curve) <= 1


@both_routes
def test_a_background_that_the_best_fit_empties_still_gives_a_likelihood_at_zero(method):
    n, signal, b, change = np.array([[55, 3], [0, 1], [100, 1], [10, 0.5]])
    spec = one_channel(
        n, signal, b, shape("shift", b - change, b + change), modifier("idle", "normsys", {"lo": 1, "hi": 1})
    )
    curve, shift = curve_of(spec, method=method), np.linspace(-5, 5, 20_001)[:, None]
    rates = (np.maximum(b + shift * change, 0) + mu * signal for mu in (0.0, 2.0))
    none, two = (stats.poisson.pmf(n, each).prod(axis=1) @ stats.norm.pdf(shift[:, 0]) for each in rates)
    assert curve.log_ratio(2.0) == pytest.approx(np.log(two / none), abs=0.1)
    assert curve.table.nodes[0] == 0  # an extrapolation to 0 from noisy nodes can reach −inf
