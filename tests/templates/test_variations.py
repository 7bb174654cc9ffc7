"""Variations that are noisy, one-sided, or have a prior of their own."""

from pathlib import Path

import numpy as np
import pytest
from analysis_tools import figures, write_csv, write_scores
from scipy import integrate, stats

import mixinfer as mi
from mixinfer.likelihood.modifiers import Morph
from mixinfer.templates.binning import Binning
from mixinfer.templates.shrinkage import smooth_terms
from mixinfer.templates.sides import Sides, without_noise
from mixinfer.templates.variations import rate_sd

RNG = np.random.default_rng(0)
SIGNAL = mi.Sample(RNG.normal(2, 1, 20_000), total=1)
SCORES = RNG.normal(0, 1, 50_000)
EDGES = np.array([-0.5, 0, 0.5, 1, 1.5, 2])
FRESH = [mi.Sample(RNG.normal(0, 1, 500)) for _ in range(2)]


def varied(variation):
    return mi.Sample(SCORES, total=5000, variations={"v": variation})


def binned(variation):
    return mi.BinnedModel(SIGNAL, varied(variation), EDGES, b=mi.Relative(0))


def log_sides(model):
    modifiers = model.rate_model().channels[0].components[-1].modifiers
    (morph,) = (each for each in modifiers if isinstance(each, Morph) and each.rows == ("v",))
    return np.array([morph.down[:, 0], morph.up[:, 0]])


def measured(*sides):
    shares = [np.bincount(np.digitize(each, EDGES)) / len(each) for each in (SCORES, *(each.scores for each in sides))]
    return np.log(np.array(shares[1:]) / shares[0])


def true_sides(shift):
    shares = np.array([np.diff(stats.norm(mean).cdf([-np.inf, *EDGES, np.inf])) for mean in (0, -shift, shift)])
    return np.log(shares[1:] / shares[0])


def kinds(model):
    return [each.kind for each in model.findings]


def test_pure_noise_is_shrunk_and_named():
    model = binned(FRESH)
    down, up = log_sides(model)
    assert np.abs([down, up]).mean() < np.abs(measured(*FRESH)).mean() / 2
    assert np.abs(down + up).max() < 0.01
    assert "mostly the noise of their own few events: 'v'" in repr(model)
    assert "noisy_variation" in kinds(mi.UnbinnedModel(SIGNAL, varied(FRESH)))
    assert mi.optimize_cut(SIGNAL, varied(FRESH)).noisy_variations == ("v",)


def test_as_given_is_left_alone():
    model = binned(mi.Variation(*FRESH, as_given=True))
    np.testing.assert_allclose(log_sides(model), measured(*FRESH))
    assert not kinds(model)


def test_shrinking_brings_a_real_effect_nearer_to_the_truth():
    rng, errors = np.random.default_rng(1), []
    for _ in range(10):
        sides = [mi.Sample(rng.normal(mean, 1, 2000)) for mean in (-0.2, 0.2)]
        errors.append(np.array([log_sides(model := binned(sides)), measured(*sides)]) - true_sides(0.2))
        assert not kinds(model)
    shrunk, plain = np.square(errors).mean(axis=(0, 2, 3))
    assert shrunk < plain / 2


def test_the_same_events_keep_their_effect():
    shifted = [mi.Sample(SCORES + by) for by in (-0.05, 0.05)]
    np.testing.assert_allclose(log_sides(binned(shifted)), true_sides(0.05), atol=0.008)
    weights = [np.exp(by * SCORES) for by in (-0.05, 0.03)]
    np.testing.assert_array_equal(log_sides(binned(weights)), log_sides(binned(mi.Variation(*weights, as_given=True))))


def test_a_histograms_sides_are_shrunk_only_if_they_have_variances():
    nominal, noise = np.full(8, 500.0), np.random.default_rng(2).poisson(50, (2, 8)) * 10.0

    def model(sides):
        return mi.HistogramModel(np.arange(1, 9), mi.Histogram(nominal, nominal / 10, variations={"v": sides}))

    np.testing.assert_allclose(log_sides(model(list(noise))), np.log(noise / nominal))
    assert kinds(model([mi.Histogram(each, 10 * each) for each in noise])) == ["noisy_variation"]


@pytest.mark.parametrize("lone", [{"up": 1.25}, {"down": 0.8}, mi.Variation(up=np.full(len(SCORES), 1.25))])
def test_a_lone_side_is_mirrored(lone):
    np.testing.assert_allclose(log_sides(binned(lone)), log_sides(binned((0.8, 1.25))))


@pytest.mark.parametrize(
    ("prior", "same"), [(mi.Uniform(0, 1), stats.uniform()), (mi.Normal(0.5, 2), stats.norm(0.5, 2)), (stats.t(5),) * 2]
)
def test_another_prior_is_integrated_out(prior, same):
    background = mi.Histogram([100, 20], variations={"v": mi.Variation(up=[100, 24], prior=prior)})
    curve = mi.HistogramModel([1, 5], background).marginal_likelihood([98, 29])

    def plain(mu):
        def integrand(v):
            return stats.poisson.pmf(29, 5 * mu + 20 * 1.2**v) * same.pdf(v)

        return stats.poisson.logpmf(98, 100 + mu) + np.log(integrate.quad(integrand, -30, 30, points=[0, 1])[0])

    assert curve.log_ratio(3) == pytest.approx(plain(3) - plain(0), abs=0.01)


def test_an_emptied_bin_is_a_finding():
    model = mi.HistogramModel([1, 5], mi.Histogram([100, 20], variations={"v": ([100, 0], [100, 30])}))
    assert kinds(model) == ["emptied_bin"]
    assert "'v' all but empties background in 1 of the bins" in str(model.marginal_likelihood([100, 20]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (mi.Variation, "at least one side"),
        (lambda: binned(mi.Variation(up=1.1, prior=mi.Flat())), "proper prior"),
        (lambda: binned({"up": -1.0}), "factor on the yield"),
        (lambda: binned([1.1]), "For one side"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_events_pass_on_a_lone_side_and_a_prior():
    table, prior = {"x": SCORES[:200], "w": np.ones(200), "w_up": np.full(200, 1.2)}, mi.Uniform(0, 1)
    variations = {"lone": {"up": "w_up"}, "own": mi.Variation(up="w_up", prior=prior, as_given=True)}
    events = mi.Events(table, "w", variations=variations).selected("x > 0")
    sample = events.sample(lambda each: (slice(None), each.table["x"]))
    for each in sample.variations.values():
        assert each.down is None
        assert each.up.total == pytest.approx(1.2 * sample.total)
    assert (sample.variations["own"].prior, sample.variations["own"].as_given) == (prior, True)


def test_an_analysis_file_takes_a_lone_side_and_a_prior(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = write_scores(tmp_path)
    weights = np.full(4000, 0.125)
    up = weights * np.exp(0.1 * scores["background"])
    write_csv("background.csv", score=scores["background"], w=weights, w_up=up)
    Path("a.toml").write_text("""
        signal = { files = "signal.csv" }
        observed = { files = "observed.csv" }
        model = { kind = "bins" }
        priors = { b = "5%" }
        [background]
        files = "background.csv"
        weight = "w"
        variations.tilt = { up = "w_up", prior = "uniform:0:1", as_given = true }
        variations.rate = { down = 0.98 }
    """)
    variations = {"tilt": mi.Variation(up=up, prior=mi.Uniform(0, 1), as_given=True), "rate": {"down": 0.98}}
    model = mi.BinnedModel(
        scores["signal"], mi.Sample(scores["background"], weights, variations=variations), b=mi.Relative(0.05)
    )
    expected = model.marginal_likelihood(scores["observed"]).upper_limit()
    assert figures("analyze a.toml")["upper_limit"] == pytest.approx(expected, rel=1e-3)


def test_an_even_part_that_is_dropped_counts_as_an_error():
    yields = np.array([[400.0, 400, 400], [400, 400, 435], [400, 400, 435]])
    shrunk = without_noise(Sides(yields, np.eye(3)[..., None] * yields, paired=True), smooth_terms(np.arange(3.0)))
    assert np.ptp(shrunk.sides.sum(axis=0)) < 1e-9
    even = shrunk.errors[1]
    assert even.mean[2] > even.mean[0]
    np.testing.assert_array_equal(even.factors[:, -1], even.mean)


@pytest.mark.parametrize(("minor", "is_reported"), [(0.2, False), (20, True)])
def test_an_emptied_bin_is_reported_only_if_the_data_could_feel_it(minor, is_reported):
    varied = mi.Histogram([30, minor], variations={"scale": ([30, 0], [30, 2 * minor])})
    model = mi.HistogramModel([1, 5], {"main": [100, 25], "minor": varied})
    assert [each.kind for each in model.findings] == ["emptied_bin"] * is_reported


def with_sides(scores, weights, sides):
    signal = mi.Sample(np.random.default_rng(1).normal(2, 1, 5000), total=10)
    return mi.BinnedModel(signal, mi.Sample(scores, weights, variations={"v": sides}))


def log_ratios(model):
    (morph,) = (each for each in model.rate_model().components[-1].modifiers if each.rows == ("v",))
    return np.array([morph.down[:, 0], morph.up[:, 0]])


@pytest.mark.parametrize("smear", [0, 0.05])
@pytest.mark.parametrize("order", ["rising", "falling", "three sorted files"])
def test_the_same_events_stay_paired_in_a_sorted_file(smear, order):
    scores, moves = np.random.default_rng(0).normal(size=(2, 3000))
    weights, files = np.full(3000, 1 / 3), np.argsort(scores.reshape(3, -1)) + 1000 * np.arange(3)[:, None]
    rows = {"rising": np.argsort(scores), "falling": np.argsort(-scores), "three sorted files": files.ravel()}[order]

    def effect(rows):
        sides = [mi.Sample((scores * (1 + 0.03 * k) + k * smear * moves)[rows], weights) for k in (-1, 1)]
        return log_ratios(with_sides(scores[rows], weights, sides))

    assert effect(rows) == pytest.approx(effect(slice(None)), abs=1e-9)


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("rounding", [12, 1])
def test_other_events_are_not_paired_by_being_sorted(files, rounding):
    scores = np.sort(np.random.default_rng(0).normal(size=(3, files, 900 // files))).reshape(3, -1).round(rounding)
    nominal, *sides = map(mi.Sample, scores)
    assert not Sides.of_samples(Binning.between(np.linspace(-1, 2, 9)), nominal, sides).paired


def test_an_effect_in_the_top_bins_alone_is_kept_whether_its_weights_are_0_or_tiny():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=3000), np.full(3000, 1 / 3)
    chosen = (rng.random(3000) < 0.1) & (scores > 1)
    models = [
        with_sides(scores, weights, (weights * (1 + chosen), np.where(chosen, each, weights))) for each in (0, 1e-9)
    ]
    zero, tiny = map(log_ratios, models)
    assert zero == pytest.approx(tiny, abs=1e-6)
    # A tenth of 480 events gives the effect to 0.014.
    top = np.append(-np.inf, models[0].thresholds) > 1
    assert zero[:, top].mean(axis=1) == pytest.approx(np.log([1.1, 0.9]), abs=0.04)
    assert zero[:, :2] == pytest.approx(0, abs=0.005)


def test_the_uncertainty_of_a_total_counts_both_sides_and_the_prior():
    def size(variation):
        return rate_sd(mi.Sample([1.0], total=5, variations={"v": variation}))

    assert size((0.5, 1.0)) == size((1.0, 2.0)) == pytest.approx(np.log(2))
    assert size(mi.Variation(up=1.01, prior=mi.Normal(0, 50))) == pytest.approx(50 * np.log(1.01))


@pytest.mark.parametrize("slip", [1.017, 0.98, 20])
def test_a_factor_or_a_percentage_is_not_taken_for_a_relative_uncertainty(slip):
    with pytest.raises(ValueError, match=r"Write 1.7% as 0.017"):
        mi.Sample([1.0], total=5, variations={"lumi": slip})
    assert mi.Sample([1.0], total=5, variations={"fakes": 1}).variations["fakes"] == (0.5, 2)


def test_a_background_that_is_absent_from_a_region_changes_nothing():
    def limit(**more):
        backgrounds = {"main": mi.Histogram([90, 30], [9, 3])} | more
        model = mi.HistogramModel([1, 4], backgrounds, b=dict.fromkeys(backgrounds, mi.Relative(0.1)))
        return model.marginal_likelihood([90, 33]).upper_limit()

    assert limit(absent=mi.Histogram([0, 0], [0, 0], variations={"rate": 0.2})) == limit()
