"""A signal that its variations can swell until it fills a control region, beside a grid over their one joint effect."""

import numpy as np
import pytest
from scipy import special, stats
from workspaces import modifier, rate, sample, workspace

import mixinfer as mi

Z, FACTOR = np.linspace(-7, 7, 2801)[:, None], np.linspace(0, 1.5, 601)


def search(log_sd, count=6, slight=0.001):
    """The variations are exponential beyond ±1 and nearly so within, so together they are one log-normal factor."""
    mu, k, up = modifier("mu", "normfactor"), modifier("k", "normfactor"), np.exp(log_sd / count**0.5)
    variations = [rate(f"a{index}", 1 / up, up) for index in range(count)]
    channels = {
        "control": [sample("signal", [slight], mu, *variations), sample("main", [400.0], k)],
        "search": [sample("signal", [5.0], mu), sample("main", [40.0], k), sample("other", [3.0])],
    }
    return mi.read_workspace(workspace(channels, {"control": [400], "search": [40]}))


def log_joint(mu, log_sd, slight=0.001):
    control, searched = mu * slight * np.exp(log_sd * Z) + 400 * FACTOR, 5 * mu + 40 * FACTOR + 3
    return stats.poisson.logpmf(400, control) + stats.poisson.logpmf(40, searched) - Z**2 / 2


def marginal(strengths, *shape):
    heights = np.array([special.logsumexp(log_joint(mu, *shape)) for mu in (0, *strengths)])
    return heights[1:] - heights[0]


def test_fits_find_the_mode():
    """The grid's steps cost it up to 0.01."""
    (model, observed), strengths = search(2.5), [10.0, 12.0]
    exact = [log_joint(mu, 2.5).max() - log_joint(0, 2.5).max() for mu in strengths]
    fits = [model.fit(observed, fixed={"mu": mu}) for mu in (0, *strengths)]
    assert all(each.values["k"] < 0.5 for each in fits[1:])
    assert [each.log_likelihood - fits[0].log_likelihood for each in fits[1:]] == pytest.approx(exact, abs=0.02)
    assert model.profile_likelihood(observed).log_ratio(strengths) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    ("count", "slight", "method", "valid"), [(45, 0.02, "sampler", False), (1, 0.001, "direct", True)]
)
def test_a_curve_that_misses_the_mode_says_so(count, slight, method, valid):
    """With the slighter signal, the mode matters only far below the peak."""
    model, observed = search(2.5, count, slight)
    with pytest.warns(RuntimeWarning, match="fill the bin 'control: 0'"):
        curve = model.marginal_likelihood(observed, progress=False)
    assert (curve.method, curve.valid) == (method, valid)
    assert curve.log_ratio(12.0) < marginal([12.0], 2.5, slight)[0] - 1


@pytest.mark.parametrize(("log_sd", "count", "slight"), [(1.0, 6, 0.001), (2.5, 1, 0.02)])
def test_a_mode_out_of_reach_or_on_a_fork_is_no_finding(log_sd, count, slight):
    model, observed = search(log_sd, count, slight)
    curve, strengths = model.marginal_likelihood(observed, progress=False), [1.0, 3.0, 8.0]
    assert not curve.findings
    assert curve.log_ratio(strengths) == pytest.approx(marginal(strengths, log_sd, slight), abs=0.05)  # its tolerance


def test_a_curve_that_has_reached_the_mode_along_a_ridge_is_valid():
    signal = mi.Histogram([2, 5], variations={"v": ([2 / 3, 5 / 1.1], [6, 5.5])})
    model, strengths = mi.HistogramModel(signal, [300, 30], b=mi.Relative(0.5)), np.array([0, 2, 4, 6])
    with pytest.warns(RuntimeWarning, match="can miss that second mode"):
        curve = model.marginal_likelihood([315, 32], progress=False)
    assert curve.valid
    factor = FACTOR[1:]
    priors = stats.gamma.logpdf(factor, 4, scale=0.25) - Z**2 / 2
    rates = [(2 * mu * 3**Z + 300 * factor, 5 * mu * 1.1**Z + 30 * factor) for mu in strengths]
    exact = [special.logsumexp(stats.poisson.logpmf(315, a) + stats.poisson.logpmf(32, b) + priors) for a, b in rates]
    assert curve.log_ratio(strengths) == pytest.approx(exact - exact[0], abs=0.1)  # the sampler's tolerance
