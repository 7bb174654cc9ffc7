"""Curves of any parameter and surfaces of any two, against plain sums."""

import numpy as np
import pytest
from plain import gamma, poisson, worst_error, worst_surface_error
from scipy import stats
from scipy.special import logsumexp, xlogy

import mixinfer as mi

SIGNAL, BACKGROUND, COUNTS = np.array([1, 3, 8.0]), np.array([100, 30, 5.0]), np.array([98, 36, 14])
TILT = np.array([0.95, 1.1, 1.25])
NORMAL = np.linspace(-9, 9, 181)


def varied():
    variations = {"jes": (BACKGROUND / TILT, BACKGROUND * TILT), "lumi": 0.1}
    return mi.HistogramModel(SIGNAL, mi.Histogram(BACKGROUND, variations=variations))


def joint(mu, jes, lumi):
    mu, jes, lumi = (np.asarray(each)[..., None] for each in (mu, jes, lumi))
    return poisson(COUNTS, mu * SIGNAL + BACKGROUND * TILT**jes * 1.1**lumi)


def over_lumi(mu, jes):
    return logsumexp(joint(mu[..., None], jes[..., None], NORMAL) - NORMAL**2 / 2, axis=-1)


@pytest.fixture(scope="module")
def surface():
    return varied().marginal_likelihood(COUNTS, parameter=("mu", "jes"))


def test_a_surface_is_the_plain_integral(surface):
    assert worst_surface_error(surface, over_lumi) < min(0.05, 2 * surface.error)
    assert surface.valid
    assert dict(surface.nuisances) == {"lumi": "Normal(0 ± 1)"}


def test_the_order_of_the_names_is_the_order_of_the_points(surface):
    other = varied().marginal_likelihood(COUNTS, parameter=("jes", "mu"))
    assert other.peak == surface.peak[::-1]
    assert other.log_ratio((0.3, 2.0)) == surface.log_ratio({"jes": 0.3, "mu": 2.0})
    assert other.region().extent == surface.region().extent


@pytest.mark.parametrize("events", [0, 3, 110, 10_000])
def test_a_ridge_that_runs_into_both_bounds(events):
    model = mi.CountingModel(mi.Gamma(0.9 * events + 2, 0.1 * events + 1))
    with np.errstate(all="ignore"):
        surface = model.marginal_likelihood(events, parameter=("s", "b"))
    assert worst_surface_error(surface, lambda s, b: xlogy(events, s + b) - s - b) < 0.05


def test_two_nuisance_parameters_with_the_signal_integrated_out():
    surface, mu = varied().marginal_likelihood(COUNTS, parameter=("jes", "lumi")), np.arange(0.004, 8, 0.008)
    assert (
        worst_surface_error(surface, lambda jes, lumi: logsumexp(joint(mu, jes[:, None], lumi[:, None]), axis=1)) < 0.05
    )
    assert surface.nuisances["mu"] == "flat"


@pytest.mark.parametrize("seed", range(4))
def test_random_models_with_a_free_background(seed):
    rng = np.random.default_rng(seed)
    signal, background = rng.lognormal(0, 1, (2, 4)) * 10.0 ** rng.uniform(-1, 4, (2, 1))
    counts = rng.poisson(background + signal * rng.choice([0, 1, 30]) * np.sqrt(background.sum()) / signal.sum())
    model = mi.HistogramModel(signal, background, b=mi.Free())
    surface = model.marginal_likelihood(counts, parameter=("b_factor", "mu"))
    assert (
        worst_surface_error(surface, lambda b, mu: poisson(counts, np.outer(mu, signal) + np.outer(b, background)))
        < 0.05
    )


def test_the_profile_surface_maximizes():
    surface, lumi = varied().profile_likelihood(COUNTS, parameter=("mu", "jes")), np.linspace(-6, 6, 1201)
    assert (
        worst_surface_error(surface, lambda mu, jes: (joint(mu[:, None], jes[:, None], lumi) - lumi**2 / 2).max(1))
        < 0.05
    )
    assert "credible" not in surface.summary()


@pytest.mark.slow
def test_the_samplers_slices_are_put_on_one_scale():
    variations = {"jes": (BACKGROUND / TILT, BACKGROUND * TILT), "lumi": 0.1, "idle": 1e-9}
    model = mi.HistogramModel(SIGNAL, mi.Histogram(BACKGROUND, variations=variations))
    surface = model.marginal_likelihood(COUNTS, parameter=("mu", "jes"), method="sampler")
    assert surface.method == "sampler"
    assert worst_surface_error(surface, over_lumi) < 0.05


@pytest.mark.slow
def test_a_surface_of_any_pymc_model():
    import pymc as pm

    with pm.Model() as model:
        mu, jes, lumi = pm.HalfNormal("mu", 3), pm.Normal("jes", 0, 2), pm.Normal("lumi")
        pm.Poisson("counts", mu * SIGNAL + BACKGROUND * TILT**jes * 1.1**lumi, observed=COUNTS)
    surface = mi.marginalize(model, ("mu", "jes"), progress=False)
    assert worst_surface_error(surface, over_lumi) < 0.05
    assert list(surface.nuisances) == ["lumi"]
    with pytest.raises(ValueError, match="two different"):
        mi.marginalize(model, ("mu", "mu"))


def test_a_nuisance_parameters_curve_leaves_out_its_prior():
    curve, mu = varied().marginal_likelihood(COUNTS, parameter="jes"), np.arange(0.01, 10, 0.02)
    values = np.linspace(-8, 6, 15)
    exact = logsumexp(over_lumi(mu, np.append(values, 0)[:, None]), axis=1)
    assert curve.log_ratio(values) == pytest.approx(exact[:-1] - exact[-1], abs=0.03)
    assert (curve.parameter, set(curve.nuisances)) == ("jes", {"mu", "lumi"})
    assert curve.posterior().quantile(0.01) < 0  # its flat prior does not start at 0, as a signal's does


def test_the_background_of_a_count_has_a_closed_form():
    curve = mi.CountingModel(mi.Gamma(20, 4)).marginal_likelihood(25, parameter="b")
    assert worst_error(curve, lambda b: stats.poisson.logcdf(25, b)) < 0.01


def test_curves_that_both_integrate_out_the_signal_do_not_multiply():
    first, second = (mi.CountingModel(mi.Gamma(20, 4)).marginal_likelihood(n, parameter="b") for n in (25, 30))
    with pytest.raises(ValueError, match="Both curves integrate out 's'"):
        first * second


def test_a_parameter_that_the_data_cannot_bound_keeps_its_priors_range():
    model = mi.HistogramModel(SIGNAL, BACKGROUND, efficiency=mi.Gamma(1, 0.1))
    with pytest.warns(RuntimeWarning, match="do not bound efficiency"):
        surface = model.marginal_likelihood(COUNTS, parameter=("mu", "efficiency"))
    assert surface.bounds["efficiency"] == pytest.approx(gamma(1, 0.1).ppf(stats.norm.cdf([-5, 5])))
    assert worst_surface_error(surface, lambda mu, e: poisson(COUNTS, np.outer(mu * e, SIGNAL) + BACKGROUND)) < 0.01


def test_gross_misfit_is_found_in_a_surface_too():
    with pytest.warns(RuntimeWarning, match="does not describe"):
        surface = mi.HistogramModel(SIGNAL, BACKGROUND, b=mi.Free()).marginal_likelihood(
            [100, 900, 5], parameter=("mu", "b_factor")
        )
    assert not surface.valid


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("jez", "Did you mean 'jes'"),
        (("mu", "jez"), "Did you mean 'jes'"),
        (("mu", "s"), "are the same"),
        (("jes", "jes"), "are the same"),
        (("mu", "jes", "lumi"), "one name for a curve, or two"),
        (3, "one name for a curve, or two"),
    ],
)
def test_bad_names_are_refused(parameter, message):
    with pytest.raises(ValueError, match=message):
        varied().marginal_likelihood(COUNTS, parameter=parameter)


def test_a_parameter_with_a_value_in_each_bin_is_refused():
    model = mi.HistogramModel(SIGNAL, mi.Histogram(BACKGROUND, variations={"closure": mi.PerBin(0.1)}))
    with pytest.raises(ValueError, match="a value for each bin"):
        model.marginal_likelihood(COUNTS, parameter="closure")
