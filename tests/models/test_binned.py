import csv
import math

import numpy as np
import plain
import pytest
from scipy import integrate, special, stats

import mixinfer as mi
from mixinfer.datasets import telescope
from mixinfer.templates.simulation import Sorted

NEAL = [0.3, 0.5, 0.6, 0.7, 0.8, 0.86, 0.92, 0.96, 0.98]
MODELS = [mi.BinnedModel, mi.UnbinnedModel]


@pytest.fixture(scope="module")
def toy():
    rng = np.random.default_rng(0)
    return (
        rng.normal(2, 1, 4000),
        rng.normal(0, 1, 8000),
        np.append(rng.normal(0, 1, 2000), rng.normal(2, 1, 30)),
    )


def limit(model, observed, **options):
    return model.marginal_likelihood(observed, **options).posterior().upper_limit(0.9)


def test_miniboone_reference_curves(shared):
    signal, background, observed = (
        np.loadtxt(shared / f"data/miniboone/scores_{kind}.csv", skiprows=1)
        for kind in ("signal", "background", "observed")
    )
    rows = list(csv.DictReader((shared / "reference/miniboone_curves.csv").read_text().splitlines()))
    assert len(rows) == 20
    for row in rows:
        priors = {} if row["priors"] == "none" else {"b": mi.Gamma(9960, 300), "efficiency": mi.LogNormal(1, 0.1)}
        model = mi.BinnedModel(
            signal, background, 0.98 if row["bins"] == "cut" else NEAL, exact_templates=True, **priors
        )
        curve = model.marginal_likelihood(observed)
        assert curve.parameter == row["parameter"]
        assert curve.log_ratio(float(row["value"])) == pytest.approx(float(row["log_ratio"]), abs=0.001)


def test_finite_simulation_with_one_cut_is_two_jeffreys_betas(toy):
    signal, background, observed = toy[0][:60], toy[1][:500], toy[2]
    curve = mi.BinnedModel(signal, background, 2.0).marginal_likelihood(observed)
    grid = (np.arange(1500) + 0.5) / 1500
    p, q = grid[:, None], grid / 5
    weights = sum(
        stats.beta.logpdf(share, (x >= 2).sum() + 0.5, (x < 2).sum() + 0.5)
        for share, x in ((p, signal), (q, background))
    )
    above, below = (observed >= 2).sum(), (observed < 2).sum()

    def exact(fractions):
        shares = (f * p + (1 - f) * q for f in fractions)
        return np.array([special.logsumexp(weights + above * np.log(x) + below * np.log1p(-x)) for x in shares])

    assert plain.worst_error(curve, exact, points=6) < min(0.01, curve.error)


def random_histograms(rng):
    bins = rng.integers(2, 15)
    # Weights more than 32 times apart would be taken for a merged sample.
    scale, simulated = (
        10 ** (rng.uniform(-2, 0) + rng.uniform(0, 1.5, bins)),
        np.round(10 ** rng.uniform(0.75, 3, bins)),
    )
    signal, yields = rng.dirichlet(np.ones(bins)) * 20, scale * simulated
    counts = rng.poisson(rng.gamma(simulated, scale) + rng.choice([0, 1, 3]) * signal)
    curve = mi.HistogramModel(signal, mi.Histogram(yields, yields * scale)).marginal_likelihood(counts)
    heavy = np.maximum(scale, scale**0.25 * (yields @ scale / yields.sum()) ** 0.75)
    means = (simulated + 0.1) * scale + 0.4 * heavy
    sds = np.sqrt((simulated + 0.1) * scale**2 + 0.4 * heavy**2)
    return curve, lambda mu: plain.gamma_bins_log_likelihood(counts, signal, means, sds, mu)


def test_random_gamma_bins_against_exact_sums():
    cases = [random_histograms(np.random.default_rng(seed)) for seed in range(20)]
    errors, stated = np.array([(plain.worst_error(curve, exact, 10), curve.error) for curve, exact in cases]).T
    assert errors.max() < 0.01
    assert (errors > stated).mean() <= 0.05


def test_s_without_b_leaves_b_free_under_jeffreys(toy):
    signal, background, observed = toy
    curve = mi.BinnedModel(signal, background, 1.0, exact_templates=True).marginal_likelihood(observed, parameter="s")
    p, q, n = (np.array([(x < 1).sum(), (x >= 1).sum()]) for x in toy)

    def likelihood(s):
        return integrate.quad(
            lambda b: stats.poisson.pmf(n, s * p / 4000 + b * q / 8000).prod() / b**0.5, 1400, 2600, epsabs=0
        )[0]

    assert curve.log_ratio(100) == pytest.approx(math.log(likelihood(100) / likelihood(0)), abs=1e-3)
    with pytest.raises(ValueError, match="parameter='s'"):
        mi.BinnedModel(signal, background).marginal_likelihood(observed).to("s")


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scaled_weights_rescale_the_limit(toy, make, scale):
    signal, background, observed = toy
    weights = np.random.default_rng(1).lognormal(0, 0.5, 4000)
    limits = [
        limit(
            make(mi.Sample(signal, weights * k), mi.Sample(background, total=2000), b=mi.Relative(0.05)),
            observed,
            parameter="mu",
        )
        * k
        for k in (1, scale)
    ]
    assert limits[1] == pytest.approx(limits[0], rel=1e-3)


@pytest.mark.parametrize("make", MODELS)
def test_only_the_order_of_scores_matters(toy, make):
    assert limit(make(*map(special.expit, toy[:2])), special.expit(toy[2])) == pytest.approx(
        limit(make(*toy[:2]), toy[2])
    )


@pytest.mark.parametrize("exact", [False, True])
def test_a_bin_that_is_empty_everywhere_changes_nothing(toy, exact):
    signal, background, observed = (x[np.abs(x - 1.5) > 0.1] for x in toy)
    limits = [
        limit(mi.BinnedModel(signal, background, edges, exact_templates=exact), observed)
        for edges in ([0, 1.5], [-50, 0, 1.45, 1.55, 50])
    ]
    assert limits[1] == pytest.approx(limits[0], rel=1e-4)


def test_events_where_no_background_was_simulated(toy):
    signal, background, observed = toy
    observed = np.append(observed, [4.6, 4.7, 30])
    model = mi.BinnedModel(signal, background, [1, 2.5, 4.5])
    assert model.thresholds.tolist() == [1, 2.5]
    curve = model.marginal_likelihood(observed)
    assert np.isfinite(curve.log_ratio(curve.peak))
    assert "merged" in curve.summary()
    with pytest.raises(ValueError, match="bin 'from 20'"):
        mi.BinnedModel(signal, background, [1, 20], exact_templates=True).marginal_likelihood(observed)
    with pytest.raises(ValueError, match="None of the thresholds"):
        mi.BinnedModel(signal, background, 4.5)


def test_one_heavy_weight_is_about_one_event():
    background = mi.Sample([0, 0, 1, 1, 1, 1], [1, 1, 100, 1, 1, 1])
    assert mi.BinnedModel([0, 1], background, 0.5, exact_templates=True).effective_events == pytest.approx(
        [2, 1.06], abs=0.001
    )


@pytest.mark.parametrize("last", [-2, -1])
def test_negative_weights_merge_until_positive_and_keep_their_variance(last):
    background = mi.Sample([0] * 9 + [1] * 9 + [2, 2], [1] * 19 + [last])
    model = mi.BinnedModel([0, 1, 2], background, [0.5, 1.5], exact_templates=True)
    assert model.thresholds.tolist() == [0.5]
    assert model.effective_events[1] == pytest.approx((10 + last) ** 2 / (10 + last**2))
    with pytest.raises(ValueError, match="sum of the weights"):
        mi.Sample([0, 1], [1, last])


@pytest.mark.parametrize("make", MODELS)
def test_zero_weights_drop_out_and_negative_ones_work(toy, make):
    signal, background, observed = toy
    weights = np.random.default_rng(2).choice([0, 1.0, 2.0, -1.0], len(background), p=[0.2, 0.4, 0.3, 0.1])
    full, kept = mi.Sample(background, weights), mi.Sample(background[weights != 0], weights[weights != 0])
    assert limit(make(signal, full), observed) == limit(make(signal, kept), observed)
    # 100 signal-like events that cancel. If their negative twins were lost, they would hide 25 of a limit of 46 events.
    twins = np.random.default_rng(0).normal(2, 1, 100)
    cancelling = mi.Sample(np.concatenate([background, twins, twins]), np.repeat([1, 1, -1], [8000, 100, 100]))
    # Their variance, 200 / 4², widens an sd of 14 events by 3%; the bins move a little too.
    assert limit(make(signal, cancelling), observed) == pytest.approx(
        limit(make(signal, background), observed), rel=0.06
    )


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("transform", [lambda p: p, special.logit], ids=["saturated", "infinite"])
def test_saturated_scores_fall_in_the_end_bins(toy, make, transform):
    signal, background, observed = (transform(special.expit(np.float32(60) * (x.astype("f4") - 1.8))) for x in toy)
    assert (signal == signal.max()).mean() > 0.3
    model = make(signal, background)
    assert model.counts(observed).sum() == len(observed)
    # In float32 the scores are the same from about 2.08 up, and from 0.3 down. Ranks do not change otherwise.
    *samples, clipped = (each.clip(0.3, 2.08) for each in toy)
    assert limit(model, observed) == pytest.approx(limit(make(*samples), clipped), rel=0.05)


@pytest.mark.parametrize("make", MODELS)
def test_tied_scores_give_distinct_thresholds(toy, make):
    signal, background, observed = (np.digitize(x, [1, 2.5]) / 2 for x in toy)
    model = make(signal, background)
    assert model.thresholds.tolist() == [0.5, 1.0]
    assert model.counts(observed).tolist() == [(observed == x).sum() for x in (0, 0.5, 1)]
    assert limit(model, observed) == pytest.approx(limit(mi.BinnedModel(*toy[:2], [1, 2.5]), toy[2]), rel=0.03)


@pytest.mark.parametrize("make", MODELS)
def test_data_on_another_scale_are_refused(toy, make):
    with pytest.raises(ValueError, match="do not look like the simulation"):
        make(*map(special.expit, toy[:2])).marginal_likelihood(toy[2])
    with pytest.raises(ValueError, match="do not look like the simulation"):
        make(*toy[:2]).marginal_likelihood(special.expit(toy[2]))


def test_nan_is_named_with_its_rows(toy):
    with pytest.raises(ValueError, match="scores is NaN in rows 1, 3"):
        mi.Sample([0, np.nan, 1, np.nan])
    with pytest.raises(ValueError, match="weights is NaN or infinite in row 0"):
        mi.Sample([0, 1], [np.nan, 1])
    with pytest.raises(ValueError, match="observed scores is NaN in row 2"):
        mi.BinnedModel(*toy[:2]).marginal_likelihood([0, 1, np.nan])


@pytest.mark.parametrize("make", MODELS)
def test_no_observed_scores(toy, make):
    curve = make(*toy[:2], b=mi.Gamma(3, 1), efficiency=mi.Gamma(1, 0.2)).marginal_likelihood([])
    assert plain.worst_error(curve, lambda s: -25 * np.log1p(s / 25)) < 0.01
    with pytest.raises(ValueError, match="at least one observed event"):
        make(*toy[:2]).marginal_likelihood([])


@pytest.mark.parametrize("make", MODELS)
def test_identical_classes_give_a_flat_curve(toy, make):
    curve = make(toy[1], toy[1], exact_templates=True).marginal_likelihood(toy[2])
    assert curve.log_ratio(np.linspace(0, 1, 11)) == pytest.approx(0, abs=1e-6)
    assert curve.support_interval(8) == (0, 1)
    assert curve.posterior().upper_limit(0.9) == pytest.approx(0.9, abs=1e-4)


def test_a_fraction_near_one(toy):
    signal = np.clip(toy[0], 0, None)
    observed = np.append(signal[:200], -1.0)
    curve = mi.BinnedModel(signal, toy[1], [-0.5, 1], exact_templates=True).marginal_likelihood(observed)
    p, q, n = (np.histogram(x, [-9, -0.5, 1, 9])[0] for x in (signal, toy[1], observed))

    def exact(f):
        return special.xlogy(n, np.outer(f, p / 4000) + np.outer(1 - f, q / 8000)).sum(axis=1)

    assert curve.log_ratio([0, 0.5, 0.999999, 1], 0.9) == pytest.approx(
        exact(np.array([0, 0.5, 0.999999, 1])) - exact(np.array([0.9])), abs=0.02
    )


def test_a_shape_alone_has_no_yield(toy):
    with pytest.raises(ValueError, match="weights or a total"):
        mi.BinnedModel(*toy[:2], b=mi.Relative(0.05))
    with pytest.raises(ValueError, match="weights or a total"):
        mi.BinnedModel(*toy[:2]).marginal_likelihood(toy[2], parameter="mu")


def test_the_order_of_simulated_events_does_not_matter():
    rng = np.random.default_rng(3)
    scores, weights, order = rng.integers(5, size=300) / 4, rng.lognormal(0, 1, 300), rng.permutation(300)
    first, second = (Sorted(scores[rows], weights[rows]).sums(np.array([0.5])) for rows in (order, slice(None)))
    assert np.allclose(first.moments(), second.moments())


def test_the_same_seed_gives_the_same_curve(toy):
    model = mi.BinnedModel(*toy[:2])
    assert limit(model, toy[2], seed=5) == limit(model, toy[2], seed=5) != limit(model, toy[2], seed=6)


@pytest.mark.parametrize("make", MODELS)
def test_very_light_events_do_not_inflate_the_uncertainty(make):
    events = telescope.simulate(10_000)
    scores = telescope.true_logit(events.features)
    samples = [mi.Sample(scores, weights) for weights in (events.w_signal, events.w_background)]
    observed = telescope.true_logit(telescope.observe(0))
    assert limit(make(*samples), observed) < 1.5 * limit(mi.BinnedModel(*samples, exact_templates=True), observed)


def test_a_variation_may_move_the_data_past_a_sharp_edge():
    rng = np.random.default_rng(4)
    signal, background, observed = (1 + rng.exponential(scale, 5000) for scale in (5, 1, 1))
    varied = mi.Sample(background, variations={"scale": (mi.Sample(0.95 * background), mi.Sample(1.05 * background))})
    assert mi.BinnedModel(signal, varied).counts(0.9 * observed).sum() == 5000
    with pytest.raises(ValueError, match="do not look like"):
        mi.BinnedModel(signal, varied).counts(np.log(observed))
