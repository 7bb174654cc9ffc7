"""The rate model with several backgrounds, channels, shared parameters and experiments."""

import hist
import numpy as np
import plain
import pytest
from scipy import special, stats

import mixinfer as mi
from mixinfer.inference.direct.curve import integrate
from mixinfer.inference.direct.importance import Effort
from mixinfer.results.tabulation import Request

SIGNAL = np.array([1.0, 4.0])
FIRST, SECOND = np.array([50.0, 10.0]), np.array([5.0, 5.0])
OBSERVED = {"a": [60, 22], "c": [48, 12]}


@pytest.fixture(scope="module")
def joint():
    tilted = mi.Histogram(FIRST, variations={"tilt": (FIRST * [1.1, 0.8], FIRST / [1.1, 0.8])})
    b = {"first": mi.Relative(0), "second": mi.Relative(0.3)}
    return mi.JointModel(
        {
            "a": mi.HistogramModel(SIGNAL, {"first": tilted, "second": SECOND}, b=b),
            "c": mi.HistogramModel(None, tilted),
        }
    )


def by_hand(mu, tilt, factor):
    tilt, factor = np.asarray(tilt)[..., None], np.asarray(factor)[..., None]
    first = FIRST * np.array([1.1, 0.8]) ** -tilt
    return np.concatenate(np.broadcast_arrays(mu * SIGNAL + first + factor * SECOND, first), axis=-1)


def test_rates_of_two_channels_with_a_shared_modifier(joint):
    core = joint.rate_model()
    rates = core.rates(np, 2.0, core.vector({"tilt": 1.7, "a.b_second_factor": 0.6}))
    assert rates[:, 0] == pytest.approx(by_hand(2, 1.7, 0.6))


def test_the_joint_curve_against_a_grid(joint):
    tilt, factor = np.linspace(-9, 9, 240)[:, None], np.linspace(0.005, 5, 300)
    prior = stats.norm.logpdf(tilt) + plain.gamma(1, 0.3).logpdf(factor)

    def exact(strengths):
        rates = (by_hand(mu, tilt, factor) for mu in strengths)
        return np.array(
            [special.logsumexp(np.log(each) @ [60, 22, 48, 12] - each.sum(axis=-1) + prior) for each in rates]
        )

    curve = joint.marginal_likelihood(OBSERVED)
    assert plain.worst_error(curve, exact, 10) < curve.error < 0.011


def test_a_batch_equals_its_experiments_one_by_one(joint):
    core = joint.rate_model()
    counts = np.random.default_rng(0).poisson(by_hand(3, 0, 1), (20, 4)).astype(float)
    batch = integrate(core, counts, Request(0.01), Effort())(np.array([0.0, 2, 8]))
    for row, each in zip(batch, counts, strict=True):
        single = joint.marginal_likelihood([each[:2], each[2:]])
        assert row[1:] - row[0] == pytest.approx(single.log_ratio([2, 8]), abs=0.01)


def test_a_shared_background_widens_the_limit():
    shared = mi.CountingModel(mi.Gamma(100, 20, name="b"))
    joint = mi.JointModel([shared, shared]).marginal_likelihood([100, 100]).posterior().upper_limit()
    summed = mi.CountingModel(mi.Gamma(200, 40), 2).marginal_likelihood(200).posterior().upper_limit()
    single = mi.CountingModel(mi.Gamma(100, 20)).marginal_likelihood(100)
    assert joint == pytest.approx(summed, rel=1e-3)
    assert (single * single).posterior().upper_limit() / joint == pytest.approx(0.8, abs=0.04)


def test_independent_channels_equal_the_product():
    models = [
        mi.CountingModel(mi.Gamma(5, 1), mi.Beta(0.6, 0.1)),
        mi.CountingModel(mi.LogNormal(2, 1), mi.Gamma(0.3, 0.03)),
    ]
    joint = mi.JointModel(models).marginal_likelihood([12, 3])
    product = models[0].marginal_likelihood(12) * models[1].marginal_likelihood(3)
    assert plain.worst_error(joint, product.log_ratio) < max(0.01, joint.error)


def test_channels_that_predict_different_signals_share_mu_but_not_s():
    joint = mi.JointModel([mi.CountingModel(1.0, signal=total) for total in (90, 10)])
    assert joint.marginal_likelihood([91, 11]).peak == pytest.approx(1, abs=1e-3)
    for call in (joint.marginal_likelihood, joint.profile_likelihood):
        with pytest.raises(ValueError, match="s = 10 and the other 90"):
            call([91, 11], parameter="s")
    split = mi.JointModel([mi.CountingModel(1.0, share, signal=100 * share) for share in (0.9, 0.1)])
    assert split.marginal_likelihood([91, 11], parameter="s").peak == pytest.approx(100, rel=1e-3)


def test_a_control_region_is_an_off_source_measurement():
    free = mi.Free(name="background")
    regions = {"on": mi.HistogramModel([1.0], [2.0], b=free), "off": mi.HistogramModel(None, [8.0], b=free)}
    joint = mi.JointModel(regions).marginal_likelihood({"on": [6], "off": [0]})
    assert plain.worst_error(joint, mi.CountingModel(mi.OffSource(0, 4)).marginal_likelihood(6).log_ratio) < 0.002


def test_one_name_for_two_priors_is_refused():
    models = [mi.CountingModel(mi.Gamma(mean, 1, name="b")) for mean in (3, 4)]
    with pytest.raises(ValueError, match="two different parameters"):
        mi.JointModel(models).marginal_likelihood([1, 2])


def test_a_variation_that_halves_a_bin_stays_positive():
    core = mi.HistogramModel(
        SIGNAL, mi.Histogram(FIRST, variations={"x": (FIRST * [1, 0.5], FIRST * 1.2)})
    ).rate_model()
    assert core.rates(np, 0.0, core.vector({"x": -1}))[:, 0] == pytest.approx([50, 5])
    assert core.rates(np, 0.0, core.vector({"x": -5}))[:, 0] == pytest.approx([50, 10 / 32])


def test_rate_and_per_bin_uncertainties_are_log_normal():
    prior = stats.lognorm(np.log(1.2), scale=20)
    single = mi.CountingModel(prior).marginal_likelihood(25)
    rate = mi.HistogramModel([1.0], mi.Histogram([20.0], variations={"x": 0.2})).marginal_likelihood([25])
    assert plain.worst_error(rate, single.log_ratio) < 0.002
    both = mi.HistogramModel([1.0, 1.0], mi.Histogram([20.0, 20.0], variations={"x": mi.PerBin(0.2)}))
    assert plain.worst_error(both.marginal_likelihood([25, 25]), (single * single).log_ratio) < 0.01


@pytest.mark.parametrize("make", [mi.BinnedModel, mi.UnbinnedModel])
@pytest.mark.parametrize("form", ["weights", "samples"])
def test_a_shifted_background_is_not_taken_for_signal(make, form):
    rng = np.random.default_rng(1)
    signal, background, observed = (
        rng.normal(2, 1, 20_000),
        rng.normal(0, 1, 200_000),
        rng.normal(0.1, 1, 20_000),
    )
    sides = [
        np.exp(shift * background - shift**2 / 2) if form == "weights" else mi.Sample(rng.normal(shift, 1, 200_000))
        for shift in (-0.1, 0.1)
    ]
    with pytest.warns(RuntimeWarning, match="does not describe the data"):
        naive = make(signal, background).marginal_likelihood(observed)
    varied = make(signal, mi.Sample(background, variations={"shift": sides})).marginal_likelihood(observed)
    assert naive.log_ratio(naive.peak) > np.log(100)
    assert varied.log_ratio(varied.peak) < np.log(8)
    assert varied.record.shared == ("shift",)


def test_histogram_objects_keep_their_overflow_and_variances():
    rng = np.random.default_rng(2)
    scores, weights = np.append(rng.random(500), [1.0] * 50), rng.uniform(0.1, 0.3, 550)
    filled = hist.Hist.new.Reg(4, 0, 1).Weight().fill(scores, weight=weights)
    observed = hist.Hist.new.Reg(4, 0, 1).Double().fill(scores[::-5])
    arrays = mi.Histogram(*(np.histogram(scores, 4, (0, 1), weights=w)[0] for w in (weights, weights**2)))
    counts = np.histogram(scores[::-5], 4, (0, 1))[0]
    curves = [
        mi.HistogramModel([0, 1, 2, 5], b).marginal_likelihood(n) for b, n in ((filled, observed), (arrays, counts))
    ]
    assert curves[0].log_ratio(2) == pytest.approx(curves[1].log_ratio(2))
    with pytest.raises(ValueError, match="edges"):
        mi.HistogramModel(hist.Hist.new.Reg(4, 0, 2).Double().fill(scores), filled)


def test_the_profile_of_a_gamma_background_has_a_closed_form():
    curve = mi.CountingModel(mi.OffSource(10, 2, prior_count=1)).profile_likelihood(12)

    def exact(s):
        linear = 22 - 3 * s
        b = (linear + np.sqrt(linear**2 + 120 * s)) / 6
        return 12 * np.log(b + s) + 10 * np.log(b) - 3 * b - s

    assert plain.worst_error(curve, exact) < 0.01
    assert "Maximized over" in curve.summary()


def test_a_varied_sample_keeps_its_own_total():
    sides = [mi.Sample([0, 1], total=48), mi.Sample([0, 1], [25.5, 25.5])]
    assert [
        side.total for side in mi.Sample([0, 1], total=50, variations={"x": sides}).variations["x"]
    ] == pytest.approx([48, 51])


def test_variations_with_an_empty_bin():
    core = mi.HistogramModel([1, 5], mi.Histogram([100, 2], variations={"x": ([100, 0], [100, 3])})).rate_model()
    assert core.rates(np, 0.0, np.linspace(0, 1, 21)[None])[1].max() == pytest.approx(3)
    with pytest.raises(ValueError, match="no factor can do that"):
        mi.HistogramModel([1, 5], mi.Histogram([10, 0], variations={"x": ([10, 0], [10, 5])}))


@pytest.mark.parametrize("off", [0, 1, 5])
def test_the_profile_of_an_off_source_count_is_li_and_mas(off):
    curve = mi.CountingModel(mi.OffSource(off, 5)).profile_likelihood(5)
    null = (5 + off) / 6
    assert curve.log_ratio_peak_to_zero == pytest.approx(
        5 * np.log(5 / null) + special.xlogy(off, off / 5 / null), abs=0.01
    )


@pytest.mark.parametrize("other", [{"jes": -1.0}, {}])
def test_a_shared_parameter_that_the_members_fix_differently_is_refused(other):
    model = mi.HistogramModel(
        mi.Histogram([5.0]), mi.Histogram([100.0], variations={"jes": (0.8, 1.2)}), b=mi.Relative(0)
    )
    with pytest.raises(ValueError, match="'jes' is fixed at"):
        mi.JointModel([model.with_priors({"jes": 1.0}), model.with_priors(other) if other else model]).fit([[99], [99]])
    alike = mi.JointModel([model.with_priors({"jes": 1.0})] * 2).fit([[120], [120]], fixed={"mu": 0})
    assert np.concatenate(list(alike.expected.values())) == pytest.approx([120, 120])
