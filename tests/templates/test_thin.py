"""Thin components, merged samples, weak classifiers and negative weights."""

import numpy as np
import pytest
from scipy import stats

import mixinfer as mi
from mixinfer.results.table import Axis, Table
from mixinfer.templates import merging, tails
from mixinfer.templates.groups import histogram_groups, weight_groups
from mixinfer.templates.simulation import SortedChannel
from mixinfer.templates.sums import Sums

RNG = np.random.default_rng(0)
SIGNAL = mi.Sample(RNG.normal(2, 1, 20_000), total=1)
RICH = mi.Sample(RNG.normal(0, 1, 100_000), total=1000)
THIN, THIN_IN_FULL = (mi.Sample(RNG.normal(-1, 1, size), total=300) for size in (30, 30_000))
OBSERVED = np.concatenate([stats.norm(mean).ppf((np.arange(n) + 0.5) / n) for mean, n in ((0, 1000), (-1, 300))])
KNOWN = mi.Relative(0.05)
MODELS = pytest.mark.parametrize("make", [mi.BinnedModel, mi.UnbinnedModel])


def curve(model, observed=OBSERVED):
    return model.marginal_likelihood(observed, method="direct", tolerance=0.1, depth=12)


def findings(model):
    return {each.kind: each.message for each in model.record(model.rate_model(), None).findings}


def merged(*samples):
    return mi.Sample(*np.hstack([(each.scores, each.weights) for each in samples]))


@MODELS
def test_a_thin_component_costs_little(make):
    thin, rich = (make(SIGNAL, {"rich": RICH, "other": each}, b=KNOWN) for each in (THIN, THIN_IN_FULL))
    assert thin.thresholds[-1] > 3
    assert curve(thin).upper_limit() == pytest.approx(1.05 * curve(rich).upper_limit(), rel=0.15)


def test_a_thin_component_invents_no_background():
    model = mi.BinnedModel(SIGNAL, {"rich": RICH, "thin": THIN}, b=KNOWN)
    thin = model.rate_model().channels[0].components[-1]
    # Half an event in each of these bins would be 25, and the truth is 0.4.
    assert thin.nominal[1:][model.thresholds > 1.9].sum() < 2


@pytest.mark.parametrize("shape", [stats.norm(-1), stats.logistic(-1, 0.55), stats.skewnorm(4, -2, 1.6)])
def test_a_tails_posterior_covers_the_truth(shape):
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        channel = SortedChannel({"signal": SIGNAL, "thin": mi.Sample(shape.rvs(30, random_state=rng), total=300)})
        fine, starts = channel.refined(np.array([1.5]))
        draws = tails.fit_tail(fine.parts[0], tails.positions(fine)).above(starts[1:])
        covered.append(np.quantile(draws, 0.05) < 300 * shape.sf(1.5) < np.quantile(draws, 0.95))
    assert np.mean(covered) >= 0.8


def test_a_tail_that_dominates_the_error_is_a_finding():
    thin = mi.Sample(THIN.scores + 0.3, total=300)
    assert "thin" in findings(mi.BinnedModel(SIGNAL, {"rich": RICH, "thin": thin}, b=KNOWN))["tail"]
    assert not findings(mi.BinnedModel(SIGNAL, {"rich": RICH, "thin": THIN_IN_FULL}, b=KNOWN))


def test_a_slow_climb_to_a_far_peak_does_not_overshoot():
    """log L is like this while a tail can mimic the signal. The first interval lies below the depth."""
    nodes = np.array([0, 454, 990, 1272, 1382, 1421, 1454, 1500, 1559, 1628, 1705, 1786, 1865, 1938, 1998, 2044.0])
    values = np.array([[0, 7.1, 14.3, 18.4, 20.2, 20.9, 21.4, 22.3, 23.4, 24.8, 25.6, 24.8, 22.7, 19.7, 16.3, 13.3]])
    for noise in (-0.3, 0.3):
        table = Table(Axis(-2.0), (0, np.inf), nodes, values + noise * (nodes == 1382), 0 * values, depth=10)
        assert table.summits()[0] == pytest.approx(1705, abs=30)


def test_a_bump_in_a_thin_component_is_not_smoothed_away():
    counts = np.array([30, 9, 0, 1, 16, 0, 0, 0])
    backgrounds = {"rich": mi.Histogram(np.full(8, 400), np.full(8, 4)), "thin": mi.Histogram(counts, counts)}
    thin = mi.HistogramModel(2.0 ** np.arange(8), backgrounds).rate_model().channels[0].components[-1]
    assert thin.nominal[4] == pytest.approx(16, abs=4)


@MODELS
def test_a_merged_sample_is_its_parts(make):
    together, apart = make(SIGNAL, merged(RICH, THIN), b=KNOWN), make(SIGNAL, {"a": RICH, "b": THIN}, b=KNOWN)
    assert any("separate samples, with weights near 10, 0.01" in note for note in together.notes)
    np.testing.assert_array_equal(together.thresholds, apart.thresholds)
    assert curve(together).upper_limit() == pytest.approx(curve(apart).upper_limit(), rel=0.06)


@MODELS
@pytest.mark.parametrize("heavy_mean", [-1, -0.3])
def test_light_events_do_not_hide_the_heavy_ones(make, heavy_mean):
    for rng in map(np.random.default_rng, range(4)):
        heavy = mi.Sample(rng.normal(heavy_mean, 1, 2000), total=1e4)
        model = make(SIGNAL, merged(heavy, mi.Sample(rng.normal(1.5, 1, 5000), total=20)), b=KNOWN)
        found = curve(model, np.append(rng.normal(heavy_mean, 1, 10_000), rng.normal(1.5, 1, 20)))
        assert found.log_ratio(found.peak) < 4


def test_far_apart_weights_are_split_and_a_smooth_spread_is_not():
    rng = np.random.default_rng(2)
    kinds = np.repeat([0, 1, 2], [8, 300, 5000])
    np.testing.assert_array_equal(weight_groups(np.array([50, -0.3, 1e-3])[kinds] * rng.lognormal(0, 0.2, 5308)), kinds)
    assert sum(weight_groups(rng.lognormal(0, 2, 2000)) is not None for _ in range(100)) <= 5
    assert weight_groups(rng.pareto(2, 20_000) + 1) is None


def test_a_merged_histogram_is_split_and_keeps_its_sums():
    heavy, light = np.array([900, 300, 40, 3, 0, 0]), np.array([100, 900, 4000, 7000, 5000, 900])
    whole = Sums.of_histogram(50 * heavy + 1e-3 * light, 50**2 * heavy + 1e-6 * light)
    first, second = histogram_groups(whole)
    np.testing.assert_allclose(first.yields + second.yields, whole.yields)
    np.testing.assert_allclose(first.events, heavy, rtol=0.1)


def test_the_best_cut_allows_for_heavy_events_that_did_not_pass():
    ratios = []
    for rng in map(np.random.default_rng, range(9)):
        heavy, light = mi.Sample(rng.normal(-1, 1, 2000), total=1e5), mi.Sample(rng.normal(1.5, 1, 5000), total=20)
        cut = mi.optimize_cut(SIGNAL, merged(heavy, light))
        true = 1e5 * stats.norm(-1).sf(cut.threshold) + 20 * stats.norm(1.5).sf(cut.threshold)
        ratios.append(cut.n_background / true)
    assert 0.7 < np.median(ratios) < 1.5


@MODELS
def test_a_weak_classifier_gets_fewer_bins(make):
    rng = np.random.default_rng(3)
    weak = make(rng.normal(0.3, 1, 200), rng.normal(0, 1, 200))
    assert len(weak.thresholds) <= 2
    assert any("little more than the background's noise" in note for note in weak.notes)
    assert len(make(rng.normal(0.3, 1, 20_000), rng.normal(0, 1, 20_000)).thresholds) >= 9


def test_many_bins_are_merged_only_where_their_noise_adds_up():
    rng, edges = np.random.default_rng(5), np.linspace(-2, 3, 99)
    signal, thin, rich = mi.Sample(rng.normal(0.5, 1, 20_000)), *(rng.normal(0, 1, n) for n in (2000, 500_000))
    assert len(mi.BinnedModel(signal, mi.Sample(thin, total=1e4), edges, b=KNOWN).thresholds) < 20
    assert len(mi.BinnedModel(signal, mi.Sample(rich, total=1e4), edges, b=KNOWN).thresholds) == 99


@MODELS
def test_a_minor_negative_background_costs_nothing(make):
    scores, observed = np.linspace(-2, 2.5, 200), OBSERVED[:1000]
    minor = mi.Sample(scores, np.where(scores > 1, -0.002, 0.01))
    alone, beside = make(SIGNAL, RICH, b=KNOWN), make(SIGNAL, {"rich": RICH, "minor": minor}, b=KNOWN)
    assert len(beside.thresholds) >= len(alone.thresholds) - 1
    assert curve(beside, observed).upper_limit() == pytest.approx(curve(alone, observed).upper_limit(), rel=0.05)


def test_negative_weights_keep_their_mean_and_variance():
    rng = np.random.default_rng(4)
    background = mi.Sample(rng.normal(0, 1, 20_000), np.where(rng.random(20_000) < 0.4, -0.25, 0.25))
    sums = SortedChannel({"background": background}).sums(np.array([0.0, 1.0])).background()
    bins = np.digitize(background.scores, [0, 1])
    plain = [np.bincount(bins, background.weights**power) for power in (1, 2)]
    np.testing.assert_allclose(sums.moments(), plain, rtol=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_merging_equals_a_plain_walk_from_the_top(seed):
    counts = np.random.default_rng(seed).poisson(np.geomspace(20, 0.02, 90)).astype(float)
    starts, held = [], 0
    for index in reversed(range(len(counts))):
        if (held := held + counts[index]) >= 5:
            starts, held = [index, *starts], 0
    assert merging.stretches(counts, counts, 5).tolist() == [0, *starts[1:]]


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_samples_gives_positive_finite_rates(seed):
    rng = np.random.default_rng(seed)
    backgrounds = {"main": mi.Sample(rng.normal(0, 1, 3000), total=10 ** rng.uniform(0, 4))}
    for name in "ab":
        size = int(10 ** rng.uniform(0, 3))
        signs = np.where(np.arange(size) % 5 < rng.choice([5, 3]), 1, -1)
        scores = rng.standard_t(4, size).round(rng.choice([0, 9])) + rng.uniform(-2, 1)
        backgrounds[name] = mi.Sample(scores, signs * 10 ** rng.uniform(-3, 2))
    for make in (mi.BinnedModel, mi.UnbinnedModel):
        core = make(SIGNAL, backgrounds, b=KNOWN).rate_model()
        rates = core.rates(np, 0.0, core.vector())
        assert np.isfinite(rates).all()
        assert (rates > 0).all()


def test_the_gain_from_more_simulation_is_near_the_true_one():
    def model(events):
        yields = np.array([800.0, 400, 200, 100])
        return mi.HistogramModel(
            [1, 3, 5, 8], {"top": mi.Histogram(yields, yields * 1500 / events), "other": yields / 9}
        )

    message = findings(model(500))["simulation"]
    assert message.startswith("The simulation of top limits")
    now, later = (curve(model(events), [889, 444, 222, 111]).upper_limit() for events in (500, 5000))
    assert float(message.split("about ")[1].split("%")[0]) / 100 == pytest.approx(1 - later / now, abs=0.05)
    assert "simulation" not in findings(model(50_000))
