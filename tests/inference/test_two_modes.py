"""A one-sided variation has a mode of each sign. Every route must count both, as a plain grid does."""

import numpy as np
import plain
import pytest
from scipy import special, stats

import mixinfer as mi

NOMINAL, DOWN, UP = np.array([[10_000, 20], [11_000, 18], [11_000, 30]])
SIGNAL, COUNTS = np.array([1, 5]), [11_000, 35]
MODEL = mi.HistogramModel(SIGNAL, mi.Histogram(NOMINAL, variations={"x": (DOWN, UP)}), b=mi.Relative(0.01))
X, FACTOR = np.linspace(-4, 4, 1601)[:, None], np.linspace(0.94, 1.06, 121)


def log_joint(strengths, x_prior=stats.norm):
    """For each strength, a grid over x and the factor on the background."""
    size = np.where(np.abs(X) < 1, X**2 * (15 - 10 * X**2 + 3 * X**4) / 8, np.abs(X))
    varied = NOMINAL * np.exp(X * np.log(UP / DOWN) / 2 + size * np.log(UP * DOWN / NOMINAL**2) / 2)
    prior = x_prior.logpdf(X) + plain.gamma(1, 0.01).logpdf(FACTOR)
    for mu in strengths:
        rates = varied[:, None] * FACTOR[:, None] + mu * SIGNAL
        yield np.log(rates) @ COUNTS - rates.sum(axis=-1) + prior


def marginal(strengths, **options):
    return np.array([special.logsumexp(each) for each in log_joint(strengths, **options)])


@pytest.fixture(scope="module")
def exact():
    """The posterior's share at x > 0, and the mean of x."""
    logs = [special.logsumexp(each, axis=1) for each in log_joint(np.arange(0.1, 12, 0.2))]
    masses = special.softmax(special.logsumexp(logs, axis=0))
    assert 0.2 < masses[X[:, 0] > 0].sum() < 0.8
    return masses[X[:, 0] > 0].sum(), masses @ X[:, 0]


def test_the_direct_curve():
    assert plain.worst_error(MODEL.marginal_likelihood(COUNTS), marginal, 8) < 0.01


def test_a_prior_that_favours_one_side():
    curve = mi.prior_sensitivity(MODEL, COUNTS, {"x": [mi.Normal(0.5, 0.7)]}).curves[1]
    assert plain.worst_error(curve, lambda mu: marginal(mu, x_prior=stats.norm(0.5, 0.7)), 8) < 0.01


def test_the_profile_takes_the_higher_mode():
    curve, strengths = MODEL.profile_likelihood(COUNTS), np.array([0.0, 0.5, 1, 3.4, 6, 10])
    heights = np.array([each.max() for each in log_joint(strengths)])
    np.testing.assert_allclose(curve.log_ratio(strengths), heights - heights[0], atol=0.03)


@pytest.mark.parametrize("method", ["direct", pytest.param("pymc", marks=pytest.mark.slow)])
def test_the_check(exact, method):
    result = mi.check(MODEL, COUNTS, method=method)
    assert result.method == method
    assert result.nuisances["x"].pull == pytest.approx(exact[1], abs=0.02)


@pytest.mark.slow
def test_draws(exact):
    trace = MODEL.sample(COUNTS)
    x, mu = (trace.posterior[name].values for name in ("x", "mu"))
    assert (x > 0).mean() == pytest.approx(exact[0], abs=0.025)
    assert np.quantile(mu, 0.9) == pytest.approx(MODEL.marginal_likelihood(COUNTS).upper_limit(), rel=0.04)
    with pytest.raises(ValueError, match="two modes"):
        MODEL.sample(COUNTS, adjust_rate=lambda rate: rate + 1)


@pytest.mark.slow
def test_both_routes_through_pymc():
    for curve in (mi.marginalize(MODEL.to_pymc(COUNTS), "mu"), MODEL.marginal_likelihood(COUNTS, method="pymc")):
        assert plain.worst_error(curve, marginal, 8) < 0.05


@pytest.mark.parametrize(("bins", "events"), [(1, 100), (1, 1e7), (1, 1e8), (150, 20), (150, 1000), (150, 1e5)])
@pytest.mark.parametrize("excess", [1.0, 1.05, 1.2333])
def test_a_lone_variation_with_narrow_modes(bins, events, excess):
    nominal, signal = np.append(np.full(bins, events), 20), np.append(np.zeros(bins), 5)
    down, up = np.log([[1.06, 0.9], [1.1, 1.5]])
    sides = [nominal * np.exp(np.repeat(side, [bins, 1])) for side in (down, up)]
    counts = np.append(np.full(bins, round(excess * events)), 35)
    model = mi.HistogramModel(signal, mi.Histogram(nominal, variations={"x": sides}))
    x = np.linspace(-7, 7, 140_001)[:, None]
    size = np.where(np.abs(x) < 1, x**2 * (15 - 10 * x**2 + 3 * x**4) / 8, np.abs(x))
    rest, last = ([events, 20] * np.exp(x * (up - down) / 2 + size * (up + down) / 2)).T
    common = bins * -special.kl_div(counts[0], rest) - x[:, 0] ** 2 / 2

    def exact(strengths):
        return np.array([special.logsumexp(common + 35 * np.log(last + 5 * mu) - last - 5 * mu) for mu in strengths])

    assert plain.worst_error(model.marginal_likelihood(counts, method="direct"), exact, 6) < 0.01
