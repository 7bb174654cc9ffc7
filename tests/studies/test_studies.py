"""Pseudo-experiments against exact sums, plain event-by-event simulation, and single curves."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaincc, gammainccinv

import mixinfer as mi
from mixinfer.studies import fitting
from mixinfer.studies.experiments import compare_models, pseudo_experiments
from mixinfer.studies.pools import Pool

RNG = np.random.default_rng(0)
SIGNAL, BACKGROUND = RNG.normal(2, 1, 2000), RNG.normal(0, 1, 3000)
PRIORS = {"b": mi.Gamma(300, 15), "efficiency": mi.LogNormal(1, 0.1)}
EDGES = [0.5, 1.5, 2.5]


def shares(scores, edges=EDGES):
    return np.histogram(scores, [-np.inf, *edges, np.inf])[0] / len(scores)


def assert_means(counts, expected):
    errors = counts.std(axis=0) / math.sqrt(len(counts))
    assert (np.abs(counts.mean(axis=0) - expected) <= 4 * errors).all()


def workspace(modifier):
    samples = [
        {
            "name": "signal",
            "data": [3.0, 6.0],
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        },
        {"name": "background", "data": [50.0, 10.0], "modifiers": [modifier]},
    ]
    document = {
        "channels": [{"name": "one", "samples": samples}],
        "observations": [{"name": "one", "data": [50, 10]}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    return mi.read_workspace(document)[0]


@pytest.fixture(scope="module")
def binned():
    return pseudo_experiments(mi.BinnedModel(SIGNAL, BACKGROUND, EDGES, **PRIORS), s=15, size=1000)


@pytest.mark.parametrize(("s", "b"), [(0, 3.0), (4, 3.0), (30, 200.0)])
def test_one_count_matches_closed_forms(s, b):
    study = pseudo_experiments(mi.CountingModel(b), s=s, size=2000)
    n = study.counts[:, 0]
    limits = gammainccinv(n + 1, 0.1 * gammaincc(n + 1, b)) - b
    assert study.log_ratio(5, reference=1) == pytest.approx(n * np.log((b + 5) / (b + 1)) - 4, abs=2e-3)
    assert study.upper_limit() == pytest.approx(limits, rel=1e-3)
    assert study.score() == pytest.approx(n / (b + s) - 1, abs=5e-3)
    best = np.maximum(n - b, 0)
    assert study.peak() == pytest.approx(best, abs=0.05 * math.sqrt(b))
    assert study.log_ratio_peak_to_zero() == pytest.approx(n * np.log1p(best / b) - best, abs=2e-3)
    assert study.coverage().value == np.mean(limits >= s)
    assert study.expected_limit().median == pytest.approx(np.sort(limits)[999], rel=1e-3)
    assert study.asimov.log_ratio(5) == pytest.approx((s + b) * math.log1p(5 / b) - 5, abs=2e-3)


def test_no_background_gives_infinite_ratios_and_no_nan():
    study = pseudo_experiments(mi.CountingModel(0.0), s=1, size=50)
    assert study.log_ratio(2) == pytest.approx(np.where(study.counts[:, 0] > 0, np.inf, -2), abs=1e-2)
    assert study.upper_limit() == pytest.approx(gammainccinv(study.counts[:, 0] + 1, 0.1), rel=2e-3)


@pytest.mark.parametrize(
    ("nuisances", "mean", "variance"),
    [("prior", 70, 70 + 100 + 16), ("fixed", 70, 70), ({"b": 10.0}, 30, 30 + 16)],
)
def test_nuisances_are_drawn_or_held(nuisances, mean, variance):
    model = mi.CountingModel(mi.Gamma(50, 10), mi.Gamma(1, 0.2))
    counts = pseudo_experiments(model, s=20, size=1000, nuisances=nuisances).counts
    assert_means(counts, mean)
    assert_means((counts - mean) ** 2, variance)


def test_batches_match_single_curves_even_far_outside_the_first_table(binned):
    values = np.array([3.0, 15, 60, 400])
    first = binned.head(12)
    curves = [first.curve(index) for index in range(12)]
    assert first.log_ratio(values) == pytest.approx(np.array([each.log_ratio(values) for each in curves]), abs=0.05)
    for prior in (None, mi.Jeffreys(), mi.Gamma(300, 10)):
        limits = [each.posterior(prior).upper_limit() for each in curves]
        assert first.upper_limit(prior=prior) == pytest.approx(limits, rel=0.01)
    assert binned.errors.max() <= 0.05


@pytest.mark.parametrize(("events", "sd"), [(3000, 15), (150, 15), (3000, 150)])
def test_whole_batches_are_within_the_tolerance_however_unlike_their_experiments(events, sd):
    model = mi.BinnedModel(SIGNAL[:events], BACKGROUND[:events], EDGES, b=mi.Gamma(300, sd))
    study, values = pseudo_experiments(model, s=10, size=40), np.array([5.0, 20, 40])
    extremes = np.concatenate([study.counts.argmin(axis=0), study.counts.argmax(axis=0)])
    expected = np.array([study.curve(index).log_ratio(values) for index in extremes])
    assert study.log_ratio(values)[extremes] == pytest.approx(expected, abs=0.05)


def test_answers_do_not_depend_on_earlier_questions(binned):
    first = binned.head(5)
    before = first.log_ratio(15)
    first.log_ratio(500)
    assert np.array_equal(first.log_ratio(15), before)


def test_scores_have_mean_zero_and_the_variance_of_the_curvature(binned):
    scores = binned.score()
    assert_means(scores, 0)
    assert_means(scores**2 - (binned.score(14.5) - binned.score(15.5)), 0)


def test_mean_score_reveals_a_wrong_model():
    study = pseudo_experiments(mi.CountingModel(100.0), s=10, source=mi.CountingModel(111.0))
    assert 0 not in study.mean_score()
    assert_means(study.score(), 121 / 110 - 1)


@pytest.mark.slow
def test_limits_cover_when_the_signal_is_drawn_from_its_prior():
    model, prior = mi.CountingModel(mi.Gamma(5, 1)), mi.Gamma(6, 3)
    truths = stats.gamma(4, scale=1.5).ppf((np.arange(30) + 0.5) / 30)
    studies = [pseudo_experiments(model, s=truth, size=200) for truth in truths]
    for central in (False, True):
        coverage = np.mean([each.coverage(0.8, prior, central=central).value for each in studies])
        assert coverage == pytest.approx(0.8, abs=0.025)


def test_exact_templates_show_what_more_simulation_buys():
    thin = [SIGNAL[:300], BACKGROUND[:300], [0.5, 1.5]]
    study = pseudo_experiments(mi.BinnedModel(*thin, **PRIORS), s=0, size=250)
    exact = study.with_exact_templates()
    plain = pseudo_experiments(mi.BinnedModel(*thin, exact_templates=True, **PRIORS), s=0, size=250)
    limits = [each.asimov.posterior().upper_limit() for each in (study, exact, plain)]
    assert limits[0] > 1.15 * limits[1]
    assert limits[1] == pytest.approx(limits[2], rel=0.03)
    assert set(exact.asimov.nuisances) == {"b", "efficiency"}
    assert plain.with_exact_templates() is plain


MODELS = {
    "fraction": lambda: (mi.BinnedModel(SIGNAL, BACKGROUND, EDGES), {"f": 0.05, "n_events": 300}),
    "free b": lambda: (mi.BinnedModel(SIGNAL, BACKGROUND, EDGES), {"s": 15, "n_events": 300}),
    "unbinned": lambda: (mi.UnbinnedModel(SIGNAL[:500], BACKGROUND[:500], b=300), {"s": 15}),
    "histograms": lambda: (mi.HistogramModel([1.0, 5.0], mi.Histogram([40.0, 9.0], [4.0, 1.0])), {"mu": 2}),
    "joint": lambda: (
        mi.JointModel([mi.CountingModel(mi.Gamma(9, 2, name="b"), e) for e in (0, 1)]),
        {"s": 6},
    ),
    "negative rates": lambda: (
        workspace({"name": "x", "type": "histosys", "data": {"lo_data": [50, 2], "hi_data": [50, 18]}}),
        {"mu": 1},
    ),
    "known ratio": lambda: (mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(), b=300), {"s": 15}),
    "joint known ratio": lambda: (
        mi.JointModel([mi.UnbinnedModel.from_densities(stats.expon(0, 3), stats.expon(), b=50), mi.CountingModel(9.0)]),
        {"s": 5},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_mean_score_of_zero(name):
    model, truth = MODELS[name]()
    study = pseudo_experiments(model, size=120, method="direct", **truth)
    assert_means(study.score(), 0)
    assert study.errors.max() <= 0.05
    # Skewed nuisance parameters move the marginal peak off the truth, here by up to a tenth of the curve's sd.
    sd = np.ptp(study.asimov.support_interval(math.exp(0.5))) / 2
    assert study.asimov.peak == pytest.approx(study.truth, abs=(0.002 if "known ratio" in name else 0.12) * sd)


def test_a_free_background_makes_up_the_events():
    study = pseudo_experiments(mi.BinnedModel(SIGNAL, BACKGROUND, [1.5], exact_templates=True), s=50, n_events=300)
    assert_means(study.counts, 50 * shares(SIGNAL, [1.5]) + 250 * shares(BACKGROUND, [1.5]))


@pytest.mark.slow
def test_a_known_ratio_matches_its_event_by_event_likelihood():
    model = mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(), b=300)
    rng = np.random.default_rng(1)
    events = (np.append(rng.normal(2, 1, rng.poisson(15)), rng.normal(0, 1, rng.poisson(300))) for _ in range(3000))
    plain = [np.log1p(15 / 300 * np.exp(2 * each - 2)).sum() - 15 for each in events]
    assert stats.ks_2samp(pseudo_experiments(model, s=15, size=3000).log_ratio(15), plain).pvalue > 0.001


@pytest.mark.parametrize("replace", [True, False])
def test_a_pool_matches_drawing_events_one_by_one(replace):
    model = mi.BinnedModel(SIGNAL, BACKGROUND, EDGES, exact_templates=True)
    pool, rng = Pool(SIGNAL[:400], BACKGROUND[:600], replace=replace), np.random.default_rng(2)
    counts = pseudo_experiments(model, f=0.05, n_events=500, source=pool, size=1500).counts
    plain = [
        500 * shares(np.append(rng.choice(SIGNAL[:400], n, replace), rng.choice(BACKGROUND[:600], 500 - n, replace)))
        for n in rng.binomial(500, 0.05, 1500)
    ]
    assert (counts.sum(axis=1) == 500).all()
    assert_means(counts - plain, 0)
    # The mean square about the exact mean is the variance, and has a standard error like any other mean.
    parts = [(0.05, 400, shares(SIGNAL[:400])), (0.95, 600, shares(BACKGROUND[:600]))]
    mean = 500 * sum(f * own for f, _, own in parts)
    variance = mean * (1 - mean / 500)
    if not replace:  # each class is hypergeometric, given its binomial number n: less p(1 − p) · E[n(n − 1)] / (N − 1)
        variance -= sum(own * (1 - own) * 500 * 499 * f**2 / (held - 1) for f, held, own in parts)
    for each in (counts, np.array(plain)):
        assert_means((each - mean) ** 2, variance)


def test_a_weighted_pool_gives_the_shape_and_the_model_the_totals():
    pool = Pool(mi.Sample([0, 2], [1, 3]), mi.Sample([0, 1, 3], [7e3, 2e3, 1e3]))
    model = mi.BinnedModel(SIGNAL, BACKGROUND, EDGES, b=100, efficiency=0.5, exact_templates=True)
    assert_means(pseudo_experiments(model, s=40, source=pool).counts, [75, 20, 15, 10])


@pytest.mark.parametrize("seed", range(4))
def test_models_with_other_bins_see_the_same_experiments(seed):
    rng = np.random.default_rng(seed)
    first, second = (np.sort(rng.uniform(-1, 2.5, size)) for size in rng.integers(1, 5, 2))
    edges = {"first": first, "second": second, "both": np.union1d(first, second)}
    models = {
        name: mi.BinnedModel(SIGNAL, BACKGROUND, each, b=300, exact_templates=True) for name, each in edges.items()
    }
    studies = compare_models(models, s=20, size=500, seed=seed)
    for name, own in edges.items():
        starts = np.append(0, np.searchsorted(edges["both"], own) + 1)
        assert np.array_equal(np.add.reduceat(studies["both"].counts, starts, axis=1), studies[name].counts)
        assert_means(studies[name].counts, 20 * shares(SIGNAL, own) + 300 * shares(BACKGROUND, own))


def test_paired_gains_match_the_divergences():
    edges = {"cut": [1.5], "bins": EDGES}
    models = {
        name: mi.BinnedModel(SIGNAL, BACKGROUND, each, b=300, exact_templates=True) for name, each in edges.items()
    }
    rates = [(15 * shares(SIGNAL, each), 300 * shares(BACKGROUND, each)) for each in edges.values()]
    cut, bins = (((s + b) * np.log1p(s / b) - s).sum() for s, b in rates)
    studies = compare_models(models, s=15, size=2000)
    gain, ratio = studies.gain(15)["bins"], studies.limit_ratio()["bins"]
    assert gain.value == pytest.approx(bins - cut, abs=gain.high - gain.low)
    assert studies.gain(15, baseline="bins")["cut"].value == -gain.value
    assert ratio.value == pytest.approx(studies["bins"].upper_limit().mean() / studies["cut"].upper_limit().mean())
    assert ratio.high < 1


def test_a_missed_tolerance_is_retried_alone_and_then_reported(monkeypatch):
    integrate, model = fitting.direct.integrate, mi.CountingModel(3.0)
    expected = pseudo_experiments(model, s=2, size=30).log_ratio(4)

    def spoiled(above):
        def spoil(core, counts, *arguments):
            table = integrate(core, counts, *arguments)
            if len(counts) > above:
                table.errors[counts[:, 0] % 2 == 0] = 1.0
                table.values[counts[:, 0] % 2 == 0] *= 1.5
            return table

        return spoil

    monkeypatch.setattr(fitting.direct, "integrate", spoiled(above=1))
    assert pseudo_experiments(model, s=2, size=30).log_ratio(4) == pytest.approx(expected, abs=0.01)
    monkeypatch.setattr(fitting.direct, "integrate", spoiled(above=0))
    with pytest.warns(RuntimeWarning, match="of 30 experiments the error in log L is above"):
        pseudo_experiments(model, s=2, size=30, method="direct")


def test_values_too_deep_for_the_tolerance_are_reported():
    study = pseudo_experiments(mi.CountingModel(3.0), s=0, size=5)
    with pytest.warns(RuntimeWarning, match="more than 1,000 below the peak"):
        ratios = study.log_ratio(5000)
    assert ratios == pytest.approx(study.counts[:, 0] * math.log1p(5000 / 3) - 5000, rel=1e-3)


COUNT, SHAPES = mi.CountingModel(mi.Gamma(3, 1)), mi.BinnedModel(SIGNAL, BACKGROUND, EDGES)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (COUNT, {}, "exactly one of"),
        (COUNT, {"s": 1, "mu": 1}, "exactly one of"),
        (COUNT, {"s": -1}, "0 or more"),
        (COUNT, {"s": math.nan}, "0 or more"),
        (COUNT, {"mu": 1}, "expected number of signal"),
        (COUNT, {"s": 1, "size": 2.5}, "size must be a whole number"),
        (COUNT, {"s": 1, "n_events": 9}, "n_events goes with f"),
        (COUNT, {"s": 1, "nuisances": "fix"}, "Did you mean 'fixed'"),
        (COUNT, {"s": 1, "nuisances": {"c": 1}}, "Unknown nuisance parameter"),
        (COUNT, {"s": 1, "nuisances": {"b": -1}}, "cannot be held at -1"),
        (SHAPES, {"f": 0.1}, "needs n_events"),
        (SHAPES, {"f": 2, "n_events": 9}, "from 0 to 1"),
        (SHAPES, {"s": 1}, "how large the free background"),
        (SHAPES, {"s": 10, "n_events": 9}, "already exceed"),
        (SHAPES, {"s": 1, "source": COUNT}, "no scores"),
        (SHAPES, {"s": 1, "source": mi.HistogramModel([1, 2], [3, 4])}, "histograms of the same bins"),
        (SHAPES, {"f": 0, "n_events": 9, "source": Pool([1], [0], replace=False)}, "the pool holds 1"),
        (SHAPES, {"f": 0, "n_events": 9, "source": Pool([1], mi.Sample([0, 2], [3, -1]))}, "less than 0"),
        (mi.JointModel([COUNT, COUNT]), {"s": 1, "source": Pool([1], [0])}, "2 channels"),
        (mi.UnbinnedModel.from_log_ratios(b=9), {"s": 1}, "source=mi.Pool"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        pseudo_experiments(model, **options)


def test_bad_questions_are_named(binned):
    with pytest.raises(ValueError, match="must lie in"):
        binned.log_ratio(-1)
    with pytest.raises(ValueError, match=r"0\.9 for 90%"):
        binned.upper_limit(90)
    with pytest.raises(ValueError, match="unequal weights"):
        Pool(mi.Sample([0, 1], [1, 2]), [0], replace=False)
    with pytest.raises(ValueError, match="There is no limit"):
        pseudo_experiments(mi.CountingModel(3.0, mi.TruncatedNormal(1, 0.5)), s=1, size=5).upper_limit()
