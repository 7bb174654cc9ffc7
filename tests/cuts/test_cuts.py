import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import nbinom, norm, poisson

from mixinfer.cuts import average_upper_limit, feldman_cousins, optimize_cut
from mixinfer.cuts.criteria import Criterion, discovery_significance, interval_with_uncertain_background
from mixinfer.cuts.tallies import FOLDS, Ranking
from mixinfer.files import read_columns
from mixinfer.samples import Sample

SIGNAL, BACKGROUND, GAP = 10, 1000, 2.5


def simulate(seed, size, scatter=0.0):
    """Unit normals GAP apart, with log-normal weights whose logarithms have this scatter."""
    rng = np.random.default_rng(seed)
    return [
        Sample(rng.normal(mean, 1, size), total / size * rng.lognormal(-(scatter**2) / 2, scatter, size))
        for mean, total in ((GAP, SIGNAL), (0, BACKGROUND))
    ]


def reweight(seed, size):
    """The same normals, as two weights on one broad sample."""
    scores = np.random.default_rng(seed).normal(1, 2, size)
    drawn = size * norm.pdf(scores, 1, 2)
    return [Sample(scores, total * norm.pdf(scores, mean) / drawn) for mean, total in ((GAP, SIGNAL), (0, BACKGROUND))]


def true_mrf(threshold):
    return average_upper_limit(BACKGROUND * norm.sf(threshold)) / (SIGNAL * norm.sf(threshold, GAP))


@pytest.fixture(scope="module")
def cut():
    return optimize_cut(*simulate(0, 200_000), statistical_only=True)


def test_finds_the_true_optimum(cut):
    assert true_mrf(cut.threshold) < 1.01 * true_mrf(np.linspace(1, 4, 100)).min()
    assert cut.mrf == pytest.approx(true_mrf(cut.threshold), abs=3 * cut.mrf_error)
    assert cut.background.efficiency == pytest.approx(norm.sf(cut.threshold), abs=3 * cut.background.error)
    assert cut.mrf == average_upper_limit(cut.n_background) / cut.n_signal
    assert not cut.limited_by_simulation


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(lambda seed: simulate(seed, 200), id="small"),
        pytest.param(lambda seed: reweight(seed, 400), id="two weights"),
        pytest.param(lambda seed: simulate(seed, 20_000), id="large", marks=pytest.mark.slow),
        pytest.param(lambda seed: simulate(seed, 3000, 1.5), id="heavy weights", marks=pytest.mark.slow),
    ],
)
def test_quoted_mrf_is_that_of_the_chosen_cut(samples):
    cuts = [optimize_cut(*samples(seed), statistical_only=True, seed=seed) for seed in range(400)]
    quoted, error = np.array([(cut.mrf, cut.mrf_error) for cut in cuts]).T
    truth = true_mrf([cut.threshold for cut in cuts])
    assert np.mean(quoted / truth) == pytest.approx(1, abs=0.03)
    assert np.mean(abs(quoted - truth) < 2 * error) > 0.85


@pytest.mark.parametrize("seed", range(4))
def test_tallies_equal_plain_sums(seed):
    rng = np.random.default_rng(seed)
    nearly_tied = 1 + np.finfo(float).eps * rng.integers(-50, 50, 300)
    scores = rng.permutation([*rng.normal(size=300).round(1), *nearly_tied, *-nearly_tied, np.inf, -np.inf, -0.0])
    weights, folds = rng.normal(1, 1, len(scores)), rng.integers(FOLDS, size=len(scores))
    thresholds = np.unique(scores)[::-1][: -seed or None]
    [(whole, rest)] = Ranking(scores).tallies(thresholds, folds, weights)
    passes = scores >= thresholds[:, None]
    np.testing.assert_allclose([whole.weight, whole.variance], [passes @ weights, passes @ weights**2])
    np.testing.assert_allclose(rest.weight[3], passes @ (weights * (folds != 3)) * FOLDS / (FOLDS - 1))


def test_nothing_is_lost_against_trying_every_threshold():
    signal, background = simulate(1, 100_000)
    every = np.sort(np.concatenate([signal.scores, background.scores]))
    s, n = (100_000 - np.searchsorted(np.sort(sample.scores), every) for sample in (signal, background))
    mrf = Criterion("mrf", 0.9, None).value(np.maximum(s, 1), (n + np.sqrt(n)) * BACKGROUND / 100_000, 0)
    assert mrf[np.searchsorted(every, optimize_cut(signal, background).threshold)] < 1.002 * mrf[n >= 10].min()


@pytest.mark.parametrize("cl", [0.6827, 0.9, 0.99])
def test_interpolated_limit_is_near_the_exact_one(cl):
    b = 10 ** np.random.default_rng(0).uniform(-3, 6, 40)
    np.testing.assert_allclose(Criterion("mrf", cl, None).value(1, b, 0), average_upper_limit(b, cl), rtol=0.01)


@pytest.mark.parametrize("signal_below", [0, 300])
def test_a_top_of_pure_signal_is_not_free_of_background(signal_below):
    rng = np.random.default_rng(0)
    signal = Sample([*rng.uniform(2, 3, 200), *rng.random(signal_below)], total=10)
    cut = optimize_cut(signal, Sample(rng.random(1000), total=500))
    assert cut.threshold < 1
    assert cut.n_background > 1
    assert "More simulation may allow" in cut.summary()


def test_rescaling_the_signal_or_the_scores_leaves_the_flux_limit():
    signal, background = simulate(2, 3000, 0.5)
    plain = optimize_cut(signal, background)
    for factor in (1e-6, 1e6):
        stronger = Sample(np.exp(signal.scores), signal.weights * factor)
        scaled = optimize_cut(stronger, Sample(np.exp(background.scores), background.weights))
        assert scaled.threshold == pytest.approx(np.exp(plain.threshold))
        assert scaled.flux_limit(4, flux=factor) == pytest.approx(plain.flux_limit(4))


def test_the_seed_moves_only_the_correction():
    first, again, other = (optimize_cut(*simulate(3, 5000), seed=seed) for seed in (0, 0, 1))
    assert first.mrf == again.mrf
    assert first.threshold == other.threshold


def test_ties_infinities_and_odd_weights():
    signal = Sample(np.repeat([-np.inf, 0.3, np.inf], [100, 100, 800]), total=5)
    weights = np.tile([1.5, 1.5, -1, 0], 2500) / 50
    background = Sample(np.repeat([-np.inf, 0.3, np.inf], [8000, 1600, 400]), weights)
    cut = optimize_cut(signal, background)
    assert (cut.threshold, cut.count([0.3, np.inf])) == (np.inf, 1)
    assert (cut.n_signal, cut.n_background) == pytest.approx((4, 4))
    assert "score ≥ inf" in cut.summary()
    same = optimize_cut(Sample(np.ones(20), total=2), Sample(np.ones(20), total=3), statistical_only=True)
    assert same.mrf == pytest.approx(4.42 / 2, abs=0.005)
    for result in (cut, same):
        assert all(plot().has_data() for plot in (result.plot, result.plot_roc, result.plot_scores))


def test_flux_limit(cut):
    upper = feldman_cousins([0, 7], cut.n_background)[1]
    np.testing.assert_allclose(cut.flux_limit([0, 7], flux=1e-6), 1e-6 * upper / cut.n_signal)
    n = np.arange(100)
    assert poisson.pmf(n, cut.n_background) @ cut.flux_limit(n) == pytest.approx(cut.mrf)
    assert "statistical only" in repr(cut)


def test_an_uncertain_background_tightens_the_cut_and_weakens_the_limit(cut):
    unsure = optimize_cut(*simulate(0, 200_000), b_uncertainty=0.5)
    assert unsure.threshold > cut.threshold
    assert unsure.mrf > 1.05 * cut.mrf
    assert "statistical only" not in unsure.summary()
    assert "±50%" in unsure.summary()


@pytest.mark.parametrize(("b", "relative"), [(0.5, 0.5), (3, 0.3), (10, 0.2), (10, 0.5), (100, 0.1)])
def test_limits_cover_on_average_over_an_uncertain_background(b, relative):
    n = np.arange(500)
    lower, upper = interval_with_uncertain_background(n, b, (relative * b) ** 2, 0.9)
    background = nbinom.pmf(n, relative**-2, 1 / (1 + b * relative**2))  # Poisson over a gamma
    coverage = [
        np.convolve(background, poisson.pmf(n, s))[: len(n)] @ ((lower <= s) & (s <= upper))
        for s in np.linspace(0, 6 * np.sqrt(b + 3), 60)
    ]
    assert min(coverage) > 0.87
    assert 0.895 < np.mean(coverage) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("size", [2000, 20_000])
def test_the_default_flux_limit_covers_with_fresh_simulation(size):
    rng, held = np.random.default_rng(size), []
    for flux in np.tile([0.5, 1, 3, 10], 150):
        cut = optimize_cut(Sample(rng.normal(2, 1, size), total=100), Sample(rng.normal(0, 1, size), total=20_000))
        lower, upper = cut.flux_interval(rng.poisson(norm.sf(cut.threshold, [2, 0]) @ [100 * flux, 20_000]))
        held.append((flux <= upper, lower <= flux <= upper))
    assert np.mean(held, axis=0).min() > 0.87


def flat(total, size=100_000, **variations):
    """A sample that no cut divides."""
    return Sample(np.ones(size), total=total, variations=variations)


def test_the_simulations_error_counts_by_default():
    cut = optimize_cut(flat(10), flat(400, 100))  # b = 400 ± 40
    assert cut.flux_limit(400) == pytest.approx(feldman_cousins(2000, 2000)[1] / 10, rel=1e-3)
    assert cut.mrf == pytest.approx(average_upper_limit(2000) / 10, rel=1e-3)
    assert "allow for the finite simulation" in cut.summary()
    exact = optimize_cut(flat(10), flat(400, 100), statistical_only=True)
    assert exact.flux_limit(400) == pytest.approx(feldman_cousins(400, 400)[1] / 10, rel=1e-3)


@pytest.mark.parametrize(
    "background",
    [
        flat(400, x=(0.9, 1.1)),
        flat(400, x=(flat(360), flat(440))),
        flat(400, x=(0.94, 1.06), y=(1.08, 1.08)),
        {"a": flat(100, x=(0.9, 1.1)), "b": flat(300, x=(0.9, 1.1))},
        {"a": flat(100, x=(0.76, 1.24)), "b": flat(300, y=(268 / 300, 332 / 300))},
    ],
)
def test_variations_count_as_an_uncertainty_of_that_size(background):
    cut, plain = optimize_cut(flat(10), background), optimize_cut(flat(10), flat(400), b_uncertainty=0.1)
    assert cut.flux_interval(500) == pytest.approx(plain.flux_interval(500), rel=2e-3)
    assert ", x" in cut.summary()


def test_several_signals_are_added_up_with_their_variations():
    parts = optimize_cut({"a": flat(4, x=(0.75, 1.25)), "b": flat(6)}, flat(400))
    whole = optimize_cut(flat(10, 200_000, x=(0.9, 1.1)), flat(400))
    assert parts.flux_interval(500) == pytest.approx(whole.flux_interval(500), rel=1e-4)


@pytest.mark.parametrize("b", [1e5, 1e7, 1e11])
def test_a_large_uncertain_background_gives_the_gaussian_interval(b):
    cut, sd = optimize_cut(flat(10), flat(b), b_uncertainty=0.2), 0.2 * b
    # Table X of Feldman and Cousins, to its rounding, at 2 standard deviations; then their mean limit at b = 10⁶.
    assert np.divide(cut.interval(1.4 * b), sd) == pytest.approx([0.58, 3.64], abs=0.01)
    assert cut.average_upper_limit / sd == pytest.approx(average_upper_limit(1e6) / 1e3, abs=0.01)


def test_any_seed_serves_a_thin_background():
    signal, rich = simulate(4, 5000)
    backgrounds = {"rich": rich, "thin": Sample(rich.scores[:30] - 1, total=300)}
    assert len({optimize_cut(signal, backgrounds, seed=seed).threshold for seed in (0, np.random.default_rng(1))}) == 1


def test_a_varied_tail_is_counted_at_the_threshold():
    even = norm.isf(np.arange(0.5, 200_000) / 200_000)
    signal, background = Sample(even + GAP, total=SIGNAL), Sample(even, total=BACKGROUND)
    sides = [Sample(background.scores + shift) for shift in (-0.1, 0.1)]
    cut = optimize_cut(signal, Sample(background.scores, background.weights, variations={"scale": sides}))
    exact = norm.sf(cut.threshold, [-0.1, 0.1]) / norm.sf(cut.threshold) - 1
    assert cut.background.shifts["scale"] == pytest.approx(exact, abs=0.01)
    assert cut.plot().lines[0].get_ydata()[cut.thresholds[cut.allowed] == cut.threshold] == pytest.approx(cut.mrf, 0.03)


@pytest.mark.parametrize(("b", "flux"), [(1, 0.5), (1, 5), (100, 5), (100, 30)])
def test_flux_limits_cover_over_a_variation_of_both_samples(b, flux):
    cut = optimize_cut(flat(10, luminosity=0.2), flat(b, luminosity=0.2))
    rng = np.random.default_rng(0)
    counts, repeats = np.unique(rng.poisson((10 * flux + b) * 1.2 ** rng.normal(size=20_000)), return_counts=True)
    lower, upper = cut.flux_interval(counts)
    assert 0.87 < np.average((lower <= flux) & (flux <= upper), weights=repeats) < 0.96


def test_significance_is_the_profile_likelihood_ratio():
    s, b, control = 12, 8, 16  # a control count of 16 measures b to 25%

    def log_likelihood(signal, background):
        return poisson.logpmf(s + b, signal + background) + poisson.logpmf(control, background * control / b)

    null = minimize_scalar(lambda background: -log_likelihood(0, background), bounds=(1, 30))
    assert discovery_significance(s, b, 4) == pytest.approx(np.sqrt(2 * (log_likelihood(s, b) + null.fun)))
    known = np.sqrt(2 * (log_likelihood(s, b) - log_likelihood(0, b)))
    assert discovery_significance(s, b, 0) == pytest.approx(known)


@pytest.mark.parametrize(
    ("criterion", "merit"),
    [
        ("s/sqrt(b)", lambda s, b: s / np.sqrt(b)),
        ("discovery", lambda s, b: np.sqrt((s + b) * np.log1p(s / b) - s)),
    ],
)
def test_other_criteria_find_their_optimum(criterion, merit):
    cut = optimize_cut(*reweight(0, 50_000), criterion=criterion)
    thresholds = np.append(np.linspace(0, 6, 200), cut.threshold)
    merits = merit(SIGNAL * norm.sf(thresholds, GAP), BACKGROUND * norm.sf(thresholds))
    assert merits[-1] > 0.99 * merits.max()


def test_neals_threshold_on_miniboone(shared):
    scores = [read_columns(shared / f"data/miniboone/scores_{role}.csv") for role in ("signal", "background")]
    cut = optimize_cut(*(Sample(columns["score"]) for columns in scores), criterion="s/sqrt(b)")
    assert cut.threshold == pytest.approx(0.98, abs=0.005)
    assert "arbitrary units" in cut.plot().get_ylabel()
    with pytest.raises(ValueError, match="only a shape"):
        cut.flux_limit(3)


def test_plots_show_the_result(cut):
    np.testing.assert_allclose(cut.plot().lines[-1].get_xydata(), [[cut.threshold, cut.mrf]], rtol=0.01)
    false, true = cut.plot_roc().lines[0].get_data()
    np.testing.assert_allclose(true[false > 1e-3], norm.sf(norm.isf(false[false > 1e-3]), GAP), atol=0.02)
    areas = [patch.get_data().values.sum() for patch in cut.plot_scores().patches]
    assert areas == pytest.approx([SIGNAL, BACKGROUND])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"signal": Sample(np.arange(50))}, "only a shape"),
        ({"signal": np.arange(50)}, "has only a shape"),
        ({"background": Sample(np.arange(4), [100, 1, 1, 1])}, r"1\.\d+ of background\. Simulate more"),
        ({"criterion": "discover"}, "Did you mean 'discovery'"),
        ({"b_uncertainty": 10}, "0.1 for 10%"),
        ({"b_uncertainty": 0.1, "statistical_only": True}, "take the background as known"),
        ({"cl": 90}, "0.9 for 90%"),
        ({"min_effective_events": 0}, "above 0"),
    ],
)
def test_bad_input(changes, message):
    signal, background = simulate(0, 100)
    with pytest.raises(ValueError, match=message):
        optimize_cut(**{"signal": signal, "background": background, **changes})
