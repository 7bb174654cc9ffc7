import csv
import subprocess
import sys
from dataclasses import replace

import arviz as az
import numba
import numpy as np
import pytest
from workspaces import many_shifts, one_channel, rate, shape

import mixinfer as mi
from mixinfer.inference.expected import expected_background, sampled_tables, typical_counts
from mixinfer.inference.sampler.chains import start_chains
from mixinfer.inference.sampler.links import Links
from mixinfer.likelihood.density import Cases


@pytest.fixture(scope="module")
def twins():
    """A large model with its data, and the accurate curve of a small one that has the same likelihood."""
    (model, observed), (small, _) = map(mi.read_workspace, many_shifts(60))
    return model, observed, small.marginal_likelihood(observed, tolerance=0.003)


def test_a_large_model_is_sampled_to_its_stated_error(twins):
    model, observed, exact = twins
    curve, values = model.marginal_likelihood(observed), np.linspace(*exact.support_interval(np.exp(5)), 12)
    assert (curve.method, curve.valid, exact.method) == ("sampler", True, "direct")
    np.testing.assert_allclose(curve.log_ratio(values), exact.log_ratio(values), atol=curve.error + exact.error)
    assert curve.upper_limit(0.95) == pytest.approx(exact.upper_limit(0.95), rel=0.005)


def test_the_number_of_threads_decides_nothing(twins, monkeypatch):
    model, observed, _ = twins

    def values(threads, seed=0):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        return model.marginal_likelihood(observed, seed=seed).table.values

    assert np.array_equal(values(1), first := values(3))
    assert not np.array_equal(values(1, seed=1), first)


def test_the_checks_of_a_large_model_equal_those_of_its_twin(twins):
    model, observed, exact = twins
    result = mi.check(model, observed)
    small = mi.check(mi.read_workspace(many_shifts(60)[1])[0], observed)
    assert (result.method, result.valid) == ("sampler", True)
    assert result.p_value == pytest.approx(small.p_value, abs=0.04)
    np.testing.assert_allclose(result.fit.expected, small.fit.expected, rtol=0.01)
    for each in (result, small):
        draws = each.draws.posterior["mu"].values
        assert np.quantile(draws, [0.5, 0.9]) == pytest.approx(exact.posterior().quantile([0.5, 0.9]), rel=0.05)
    assert float(az.rhat(result.draws)["a0"]) < 1.02


def test_other_priors_from_reweighted_draws_equal_those_of_the_twin():
    """One variation is kept apart, so that both models have it."""
    extra = shape("own", [390, 180, 80, 34], [410, 191, 92, 46])
    models = []
    for spec in many_shifts(60):
        spec["channels"][0]["samples"][1]["modifiers"].append(extra)
        models.append(mi.read_workspace(spec))
    priors = {"own": [0.5, mi.Normal(0, 2), mi.Normal(0, 0.5), mi.Normal(1, 1), mi.Uniform(-1, 2)]}
    large, small = (mi.prior_sensitivity(*each, priors, progress=False) for each in models)
    assert sum(each.table.depth < 10 for each in large.curves) >= 3
    np.testing.assert_allclose(large.table["upper_limit"], small.table["upper_limit"], rtol=0.015)
    assert np.ptp(small.table["change"]) > 0.1


@pytest.mark.parametrize(
    ("n", "prior"), [(11_800, mi.Normal(0, 2)), (10_000, mi.Normal(0, 5)), (10_000, mi.Normal(-6, 1))]
)
def test_reweighting_holds_at_zero_and_in_the_tail(n, prior):
    idle = [rate(f"idle{k}", 0.999999, 1.000001) for k in range(45)]
    large, small = (
        mi.prior_sensitivity(*mi.read_workspace(spec), {"a": [prior]}, progress=False).curves[1]
        for spec in (one_channel([n], [100], [10_000], shape("a", [9800], [10_200]), *each) for each in (idle, []))
    )
    assert large.upper_limit() == pytest.approx(small.upper_limit(), rel=0.015)
    assert large.log_ratio_peak_to_zero == pytest.approx(small.log_ratio_peak_to_zero, abs=0.2)


def test_pseudo_experiments_on_a_large_model_equal_single_curves_of_the_twin():
    (large, _), (small, _) = map(mi.read_workspace, many_shifts(60))
    study = mi.pseudo_experiments(large, mu=0, size=3, progress=False)
    exact = [small.marginal_likelihood(counts).upper_limit(0.9) for counts in study.counts]
    np.testing.assert_allclose(study.upper_limit(0.9), exact, rtol=0.02)


def test_a_check_refuses_the_curve_of_other_data():
    model = mi.HistogramModel([1, 4, 8], [80, 30, 9], b=mi.Relative(0.05))
    reversed_signal = mi.HistogramModel([8, 4, 1], [80, 30, 9], b=mi.Relative(0.05))
    for other in (model.marginal_likelihood([90, 33, 10]), reversed_signal.marginal_likelihood([85, 33, 15])):
        with pytest.raises(ValueError, match="not the marginal likelihood of this model and data"):
            mi.check(model, [85, 33, 15], curve=other)


def test_small_models_compile_nothing():
    script = (
        "import sys, mixinfer as mi\n"
        "model = mi.HistogramModel([1, 4, 8], mi.Histogram([80, 30, 9], [9, 4, 2]), b=mi.Relative(0.05))\n"
        "mi.check(model, [85, 33, 15]), model.fit([85, 33, 15]).errors, model.profile_likelihood([85, 33, 15])\n"
        "print({'numba', 'pymc'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore:Each of the", "ignore:The uncertainty of", "ignore:The model does not describe the data closely"
)
@pytest.mark.parametrize("row", range(16))
def test_published_limits(shared, row):
    """The reference is shared/reference/published_limits.csv."""
    expected = list(csv.DictReader((shared / "reference/published_limits.csv").read_text().splitlines()))[row]
    model, observed = mi.read_workspace(next(shared.rglob(f"{expected['workspace']}.json")))
    curve = model.marginal_likelihood(observed, progress=False)
    assert curve.valid
    allowed = 0.01 + float(expected["relative_error"])
    assert curve.upper_limit(0.95) == pytest.approx(float(expected["upper_limit_95"]), rel=allowed)
    if expected["log_ratio_peak_to_zero"]:
        assert curve.log_ratio_peak_to_zero == pytest.approx(float(expected["log_ratio_peak_to_zero"]), abs=0.1)


def test_a_row_that_the_tuning_froze_still_moves():
    """The posterior of this shift is nearly its prior. 1,600 draws give its mean and sd to about 0.05."""
    model, observed = mi.read_workspace(
        one_channel([100], [1], [100], shape("a", [99.5], [100.5]), rate("b", 0.9, 1.1))
    )
    core, counts = model.prepare(observed)
    links = Links(core, counts, np.ones(1), core.vector())
    (chains,), row = start_chains(Cases.of(core, counts, np.ones(1), links), links.centre, [0]), core.rows.index("a")
    chains.metric.stretch(np.where(np.arange(2) == row, 1e-3, 1.0))
    draws = chains.run(1, 400, 100)[1][:, row]
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("bins", [1, 4])
def test_the_typical_experiments_of_a_large_model_have_the_curves_of_the_twin(bins):
    """At this tolerance a limit has an sd of 1.5%."""
    (large, observed), (small, _) = map(mi.read_workspace, many_shifts(60, bins=bins))
    core, counts = large.prepare(observed)
    typical = typical_counts(expected_background(core, counts), counts.sum())
    for own, table in zip(typical, sampled_tables(core, typical, 0.5, 10.0, 0), strict=True):
        exact = small.marginal_likelihood(own)
        assert replace(exact, table=table).upper_limit(0.95) == pytest.approx(exact.upper_limit(0.95), rel=0.03)
