"""The models in PyMC, and curves through PyMC."""

import os
import subprocess
import sys

import arviz as az
import numpy as np
import plain
import pymc as pm
import pytest
from scipy import stats
from workspaces import many_shifts

import mixinfer as mi

slow = pytest.mark.slow
PRIORS = {"b": mi.Gamma(500, 30), "efficiency": mi.LogNormal(1, 0.1)}


def case(name):
    rng = np.random.default_rng(0)
    signal, background = rng.normal(2, 1, 1000), rng.normal(0, 1, 3000)
    observed = np.append(rng.normal(0, 1, 500), rng.normal(2, 1, 20))
    one_sided = mi.Histogram([40.0, 8.0], variations={"x": ([44, 10], [42, 11]), "y": mi.PerBin(0.1)})
    return {
        "counting": lambda: (mi.CountingModel(mi.Gamma(3, 0.5), mi.Beta(0.8, 0.05)), 7),
        "binned": lambda: (mi.BinnedModel(signal, background, [1, 2], **PRIORS), observed),
        "fraction": lambda: (mi.BinnedModel(signal, background, [1, 2]), observed),
        "unbinned": lambda: (mi.UnbinnedModel(signal, background, **PRIORS), observed),
        "known ratio": lambda: (mi.UnbinnedModel.from_log_ratios(**PRIORS), 2 * observed - 2),
        "one-sided": lambda: (mi.HistogramModel([1.0, 4.0], one_sided), [41, 15.5]),
        "free b": lambda: (
            mi.BinnedModel(signal, background, 1.5, efficiency=stats.uniform(0.5, 0.4)),
            observed,
        ),
    }[name]()


@pytest.mark.parametrize("name", ["counting", "binned", "fraction", "unbinned", "known ratio", "one-sided", "free b"])
def test_numpy_and_pymc_give_the_same_log_density(name):
    model, observed = case(name)
    core, counts = model.prepare(observed)
    built = pm.model.transform.conditioning.remove_value_transforms(model.to_pymc(observed))
    in_pymc, rng, differences = built.compile_logp(mode="FAST_COMPILE"), np.random.default_rng(1), []
    for _ in range(4):
        t, point, prior = rng.uniform(0, 1), {}, 0.0
        for each in core.parameters:
            value = each.prior.quantile(rng.normal(size=(len(each.rows), 1)))
            point[each.name], prior = (
                value[:, 0] if each.labels else value[0, 0],
                prior + each.prior.logpdf(value).sum(),
            )
        in_numpy = core.log_likelihood(counts[None], np.array(t), core.vector(point)[:, None])[0, 0] + prior
        differences.append(in_numpy - in_pymc(point | {core.interest: t}))
    assert np.ptp(differences) < 1e-6


@pytest.mark.parametrize(
    "name", ["binned", *(pytest.param(each, marks=slow) for each in ("counting", "fraction", "unbinned"))]
)
def test_draws_agree_with_the_curve(name, tmp_path):
    model, observed = case(name)
    curve, trace = model.marginal_likelihood(observed), model.sample(observed)
    draws, levels = trace.posterior[curve.parameter].values, np.array([0.1, 0.5, 0.9])
    effective = min(
        float(az.ess(trace, var_names=[curve.parameter], method=kind)[curve.parameter]) for kind in ("bulk", "tail")
    )
    shares = [(draws < value).mean() for value in curve.posterior().quantile(levels)]
    assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / effective)).all()
    assert trace.posterior.attrs["convergence"] == "passed"
    trace.to_netcdf(tmp_path / "trace.nc")
    assert list(az.from_netcdf(tmp_path / "trace.nc").posterior["rate"].coords["bin"].values) == list(
        model.rate_model().bins
    )


@slow
def test_short_chains_are_reported():
    with pytest.warns(RuntimeWarning, match="effective draws"):
        mi.CountingModel(3).sample(7, draws=50, tune=100)


def test_priors_that_pymc_lacks_are_tabulated():
    import pymc as pm

    b, values = mi.CountingModel(stats.rice(2)).to_pymc(3)["b"], np.array([0.5, 2.0, 4.5])
    np.testing.assert_allclose(pm.logp(b, values).eval(mode="FAST_COMPILE"), stats.rice(2).logpdf(values), atol=1e-4)


def test_an_improper_posterior_is_refused():
    with pytest.raises(ValueError, match="density at 0"):
        mi.CountingModel(3, mi.TruncatedNormal(1, 0.5)).to_pymc(3)


@slow
@pytest.mark.parametrize("name", ["counting", "binned", "unbinned", "one-sided"])
def test_the_two_integrators_agree(name):
    model, observed = case(name)
    direct, sampled = (
        model.marginal_likelihood(observed, method=method, progress=False) for method in ("direct", "pymc")
    )
    assert (direct.method, sampled.method) == ("direct", "pymc")
    assert plain.worst_error(sampled, direct.log_ratio) < sampled.error + direct.error < 0.065


def test_auto_turns_to_the_sampler_when_the_direct_error_is_too_large(monkeypatch):
    monkeypatch.setattr("mixinfer.inference.direct.importance.USUAL_POINTS", 8)
    monkeypatch.setattr("mixinfer.inference.direct.importance.MOST_POINTS", 8)
    background = mi.Histogram([20.0], variations={"x": ([40], [40]), "y": ([35], [35])})
    assert mi.HistogramModel([1.0], background).marginal_likelihood([70], progress=False).method == "sampler"


Y, SIGMA = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
X = np.linspace(0, 3, 8)


def normal_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0, 10), pm.math.sqrt(pm.InverseGamma("variance", 3, 200)), observed=Y)
    return model, "m", lambda m: -7 * np.log(200 + ((Y - m[:, None]) ** 2).sum(axis=1) / 2)


def hierarchical_scale():
    with pm.Model() as model:
        effects = pm.Normal("mean", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
        pm.Normal("y", effects, SIGMA, observed=Y)
    return (
        model,
        "tau",
        lambda taus: np.array(
            [stats.multivariate_normal.logpdf(Y, cov=np.diag(SIGMA**2 + tau**2) + 25) for tau in taus]
        ),
    )


def regression_slope():
    with pm.Model() as model:
        x = pm.Data("x", X)
        pm.Normal(
            "y",
            pm.Normal("a", 0, 20) + pm.Laplace("slope", 0, 1) * x + pm.Normal("c", 0, 3) * x**2,
            5,
            observed=Y,
        )
    noise = stats.multivariate_normal(cov=25 * np.eye(8) + 400 + 9 * np.outer(X**2, X**2))
    return model, "slope", lambda slopes: noise.logpdf(Y - slopes[:, None] * X)


def binomial_share():
    counts = np.array([3, 9, 6, 12])
    with pm.Model() as model:
        share = pm.Beta("share", 2, 2)
        pm.Binomial("k", 20, pm.Beta("p", 1 + 30 * share, 1 + 30 * (1 - share), shape=4), observed=counts)
    return (
        model,
        "share",
        lambda x: stats.betabinom.logpmf(counts, 20, 1 + 30 * x[:, None], 31 - 30 * x[:, None]).sum(axis=1),
    )


def poisson_without_background():
    with pm.Model() as model:
        pm.Poisson("n", pm.Exponential("s", 1) * pm.Gamma("exposure", 20, 20), observed=4)
    return model, "s", lambda s: stats.nbinom.logpmf(4, 20, 20 / (20 + s))


def own_term_added():
    def add_leakage(rate):
        return rate + pm.Gamma("leakage", 4, 6)

    model = mi.CountingModel(mi.Gamma(3, 0.5**0.5), mi.LogNormal(1, 0.1)).to_pymc(
        9, mi.Jeffreys(), adjust_rate=add_leakage
    )
    return (
        model,
        "s",
        lambda s: plain.counting_log_likelihood(9, stats.gamma(22, scale=1 / 6), plain.lognormal(1, 0.1), s, 300),
    )


UNLIKE_MODELS = [
    normal_mean,
    hierarchical_scale,
    regression_slope,
    binomial_share,
    poisson_without_background,
    own_term_added,
]


@pytest.mark.parametrize(
    "make", [pytest.param(each, marks=[] if each is own_term_added else slow) for each in UNLIKE_MODELS]
)
def test_marginalize_matches_exact_curves(make):
    model, name, exact = make()
    curve = mi.marginalize(model, name, progress=False)
    assert plain.worst_error(curve, exact) < min(0.05, curve.error + 0.002)


@slow
@pytest.mark.parametrize(
    ("make", "bounds"),
    [
        (lambda: pm.HalfNormal("x", 3, default_transform=None), (0, np.inf)),
        (lambda: pm.VonMises("x", 0, 1), (-np.pi, np.pi)),
        (lambda: pm.TruncatedNormal("x", 0, 3, upper=1), (-np.inf, 1)),
    ],
)
@pytest.mark.filterwarnings("ignore:The curve stops at")
def test_the_range_of_a_curve_is_the_support_of_its_variable(make, bounds):
    with pm.Model() as model:
        pm.Normal("y", make() + pm.Normal("offset", 0, 0.3), 0.4, observed=0.5)
    curve, values = mi.marginalize(model, "x", progress=False), np.array([0.1, 0.5, 0.9])
    assert curve.table.bounds == pytest.approx(bounds)
    np.testing.assert_allclose(curve.log_ratio(values, 0.5), -2 * (values - 0.5) ** 2, atol=curve.error + 0.002)


@slow
def test_a_large_model_is_stacked_in_pymc_and_its_trace_has_each_name():
    model, observed = mi.read_workspace(many_shifts(60)[0])
    assert len(model.to_pymc(observed).free_RVs) == 2
    posterior = model.sample(observed, var_names=["mu", "a7"], draws=3000).posterior
    assert set(posterior.data_vars) == {"mu", "a7"}
    median = model.marginal_likelihood(observed).posterior().quantile(0.5)
    assert float(posterior["mu"].median()) == pytest.approx(median, rel=0.04)
    with pytest.raises(ValueError, match="'a77', which is no variable"):
        model.sample(observed, var_names=["a77"])


def test_marginalize_refuses_what_has_no_curve():
    with pm.Model() as model:
        vector = pm.Normal("vector", shape=2)
        pm.Deterministic("total", vector.sum())
        pm.Normal("y", pm.Uniform("inner", 0, pm.HalfNormal("outer")) + vector.sum(), observed=1.0)
        pm.Normal("unused")
    refusals = {
        "vector": "vector",
        "total": "derived",
        "y": "observed",
        "inner": "bounds",
        "unused": "Nothing",
        "innr": "Did you mean",
    }
    for name, reason in refusals.items():
        with pytest.raises(ValueError, match=reason):
            mi.marginalize(model, name)
    with model:
        pm.Poisson("k", 3)
    for name in ("k", "outer"):
        with pytest.raises(ValueError, match="'k' is discrete"):
            mi.marginalize(model, name)


@slow
def test_one_seed_gives_one_result_whether_or_not_the_code_was_compiled_before(tmp_path):
    program = """
import mixinfer as mi
background = mi.Histogram([90, 20, 6], [9, 2, 0.4], variations={"x": ([95, 17, 5], [85, 23, 8])})
model = mi.HistogramModel([1, 4, 6], background, b=mi.Relative(0.1), efficiency=mi.LogNormal(1, 0.1))
print(model.marginal_likelihood([95, 27, 9], method="pymc").upper_limit())
print(model.sample([95, 27, 9]).posterior["mu"].values.mean())
"""
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2))
    assert len(fresh.split()) == 2
    assert fresh == cached
