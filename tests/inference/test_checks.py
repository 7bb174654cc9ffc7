import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import mixinfer as mi
from mixinfer.models.checking import check

SIGNAL, BACKGROUND = np.array([0.2, 0.5, 1, 2, 4, 6]), np.array([400.0, 150, 60, 20, 6, 1.5])
TILT = np.linspace(-0.05, 0.1, 6)
COUNTS = [390, 160, 66, 21, 13, 9]


def histogram_model(name="tilt"):
    variations = {name: (BACKGROUND * np.exp(-TILT), BACKGROUND * np.exp(TILT))}
    return mi.HistogramModel(SIGNAL, mi.Histogram(BACKGROUND, variations=variations), b=mi.Relative(0.05))


def samples(rng):
    return mi.Sample(rng.normal(2, 1, 4000), total=20), mi.Sample(rng.normal(0, 1, 10_000), total=1000)


def on_a_grid(n, rate, prior, top):
    """The posterior mean, sd and impacts of one nuisance parameter, by sums over a dense grid."""
    s = np.linspace(0, top, 1501)
    x = np.linspace(*prior.ppf([1e-8, 1 - 1e-8]), 500)
    joint = stats.poisson.pmf(n, rate(s[:, None], x)) * prior.pdf(x)
    marginal = np.trapezoid(joint, axis=0) / np.trapezoid(joint, axis=0).sum()
    z = stats.norm.ppf(np.clip(np.cumsum(marginal) - marginal / 2, 1e-12, 1 - 1e-12))

    def result(sign):
        curve = joint @ np.exp(sign * z)
        below = np.cumsum(curve) - (curve + curve[0]) / 2
        return np.array([s[curve.argmax()], np.interp(0.9, below / below[-1], s)])

    mean = marginal @ x
    return mean, np.sqrt(marginal @ (x - mean) ** 2), np.array([result(-1), result(1)]) - result(0)


def gamma(mean, sd):
    return stats.gamma((mean / sd) ** 2, scale=sd**2 / mean)


@pytest.mark.parametrize(
    ("n", "name", "mean", "sd", "top"),
    [
        (7, "b", 3, 1.5, 30),
        (2, "b", 8, 3, 20),
        (41_000, "b", 40_000, 1000, 7000),
        (12, "efficiency", 0.8, 0.16, 100),
        (0, "efficiency", 1, 0.2, 30),
    ],
)
def test_posteriors_and_impacts_match_a_dense_grid(n, name, mean, sd, top):
    model = mi.CountingModel(**{"b": 3.0} | {name: mi.Gamma(mean, sd)})
    rate = (lambda s, b: s + b) if name == "b" else (lambda s, efficiency: s * efficiency + 3)
    exact_mean, exact_sd, changes = on_a_grid(n, rate, gamma(mean, sd), top)
    result = check(model, n)
    found = result.nuisances[name]
    assert (found.pull, found.width) == pytest.approx(((exact_mean - mean) / sd, exact_sd / sd), abs=0.02)
    np.testing.assert_allclose(found.peak_impact, changes[:, 0], atol=0.015 * result.upper_limit)
    np.testing.assert_allclose(found.limit_impact, changes[:, 1], atol=0.015 * result.upper_limit)


@pytest.mark.parametrize("b", [3.0, 5.0])
def test_a_deficit_is_no_rarer_than_poisson_says(b):
    exact = stats.poisson.pmf(0, b)
    assert exact - 3 * np.sqrt(exact / 4000) < check(mi.CountingModel(b), 0).p_value < 2 * exact


def p_values(trials, mu, distortion=1.0, seed=0):
    rng, model = np.random.default_rng(seed), histogram_model()
    scales, tilts = gamma(1, 0.05).rvs((trials, 1), rng), rng.normal(size=(trials, 1))
    experiments = rng.poisson(mu * SIGNAL + distortion * BACKGROUND * scales * np.exp(tilts * TILT))
    return np.array([check(model, counts, seed=index).p_value for index, counts in enumerate(experiments)])


def assert_not_too_small(found):
    for level in (0.01, 0.05, 0.2, 0.5):
        assert stats.binomtest(int((found <= level).sum()), len(found), level, "greater").pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("mu", [0, 2])
def test_p_values_of_a_right_model_are_not_too_small(mu):
    assert_not_too_small(p_values(200, mu))


@pytest.mark.slow
def test_p_values_allow_for_finite_simulation():
    rng, found = np.random.default_rng(1), []
    for seed in range(80):
        model = mi.BinnedModel(rng.normal(2, 1, 500), rng.normal(0, 1, 1000))
        found.append(check(model, rng.normal(0, 1, 2000), seed=seed).p_value)
    assert_not_too_small(np.array(found))


@pytest.mark.parametrize("distortion", [np.array([1, 1, 1.9, 1, 1, 1]), 1.45], ids=["bump", "scale"])
def test_a_wrong_background_is_caught(distortion):
    assert np.median(p_values(5, 0, distortion)) < 0.01


@pytest.mark.parametrize("kind", [mi.BinnedModel, mi.UnbinnedModel])
@pytest.mark.parametrize("parameter", ["f", "mu"])
def test_models_of_scores_tell_right_data_from_wrong(kind, parameter):
    rng = np.random.default_rng(3)
    model, observed = kind(*samples(rng)), np.append(rng.normal(0, 1, 1000), rng.normal(2, 1, 20))
    result = check(model, observed, parameter)
    assert result.p_value > 0.05
    assert result.fit.observed.sum() == 1020
    assert result.fit.expected.sum() == pytest.approx(1020, abs=4)
    assert check(model, np.append(observed, rng.normal(1, 0.1, 250)), parameter).p_value < 0.01


def test_the_fitted_signal_is_the_posterior_mean():
    model = histogram_model()
    mean = model.marginal_likelihood(COUNTS).posterior().mean
    np.testing.assert_allclose(check(model, COUNTS).fit.components["signal"], mean * SIGNAL, rtol=0.005)


def test_a_supplied_ratio_has_only_its_total_checked():
    observed = np.random.default_rng(0).normal(-2, 2, 500)
    assert check(mi.UnbinnedModel.from_log_ratios(), observed).p_value is None
    result = check(mi.UnbinnedModel.from_log_ratios(b=mi.Gamma(800, 20)), observed)
    assert result.p_value < 0.001
    assert result.fit.observed.tolist() == [500]


def test_an_improper_posterior_gives_no_limit_but_the_rest():
    result = check(mi.CountingModel(3.0, mi.TruncatedNormal(1, 0.5)), 7)
    assert result.upper_limit is result.nuisances["efficiency"].limit_impact is None
    assert "no limit" in result.summary()
    down, up = result.nuisances["efficiency"].peak_impact
    assert down > 0 > up


def test_large_pulls_and_reached_bounds_are_named():
    joint = mi.JointModel({"a": mi.CountingModel(mi.Uniform(0, 50)), "b": mi.CountingModel(mi.Gamma(100, 10))})
    notes = " ".join(check(joint, {"a": 70, "b": 12}).notes)
    assert "prior sds: b.b" in notes
    assert "a.b reaches its upper bound" in notes


def test_results_repeat_and_keep_names_as_text():
    name = r"<b>$\bad$"
    model = histogram_model(name)
    result = check(model, COUNTS, seed=4)
    again = pickle.loads(pickle.dumps(check(model, COUNTS, seed=4, curve=model.marginal_likelihood(COUNTS, seed=4))))
    assert json.dumps(result.to_dict(), allow_nan=False) == json.dumps(again.to_dict())
    assert name in result.summary()
    assert name not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    figure = result.plot()
    figure.draw_without_rendering()
    np.testing.assert_array_equal(figure.axes[0].containers[0][0].get_ydata(), COUNTS)


def test_a_model_without_nuisances_plots():
    figure = check(mi.CountingModel(0.0), 0).plot()
    figure.draw_without_rendering()
    assert "no nuisance" in figure.axes[3].texts[0].get_text()


def test_another_curve_is_refused():
    model = histogram_model()
    for curve in (model.profile_likelihood(COUNTS), model.marginal_likelihood(np.add(COUNTS, 1))):
        with pytest.raises(ValueError, match="not the marginal likelihood"):
            check(model, COUNTS, curve=curve)


@pytest.mark.slow
def test_usual_models_need_no_pymc():
    code = (
        "import sys, mixinfer as mi; from mixinfer.models.checking import check;"
        "check(mi.CountingModel(mi.Gamma(3, 1), mi.Beta(0.8, 0.1)), 7); print('pymc' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.slow
def test_degenerate_weights_turn_to_chains_and_both_agree_with_sample(monkeypatch):
    variations = {"tilt": (BACKGROUND * np.exp(-TILT), BACKGROUND * np.exp(2 * TILT))}
    background = mi.Histogram(BACKGROUND, BACKGROUND / 5, variations=variations)
    model = mi.HistogramModel(SIGNAL, background, b=mi.Relative(0.05), efficiency=mi.Beta(0.7, 0.1))
    direct = check(model, COUNTS)
    monkeypatch.setattr("mixinfer.inference.direct.draws.LARGEST_WEIGHT", 0)
    chains, trace = check(model, COUNTS, progress=False), model.sample(COUNTS).posterior
    assert (direct.method, chains.method) == ("direct", "sampler")
    for name, found in direct.nuisances.items():
        variable, _, label = name.rstrip("]").partition("[")
        draws = (trace[variable].sel(bin=label) if label else trace[variable]).values
        for each in (found, chains.nuisances[name]):
            np.testing.assert_allclose(each.interval, np.quantile(draws, [0.1587, 0.8413]), atol=0.1 * draws.std())
        np.testing.assert_allclose(
            chains.nuisances[name].limit_impact, found.limit_impact, atol=0.03 * direct.upper_limit
        )
    for result in (direct, chains):
        np.testing.assert_allclose(result.fit.expected, trace["rate"].mean(("chain", "draw")), rtol=0.02)
