"""Backgrounds that off-source events or a control region measure."""

import numpy as np
import pytest
from scipy import special, stats

import mixinfer as mi

RNG = np.random.default_rng(0)
SIGNAL, OFF, ON = RNG.normal(2, 1, 20_000), RNG.normal(0, 1, 50), RNG.normal(0, 1, 10)
TWENTY = np.linspace(-2, 4, 21)[1:-1]


def closed_form(s, on, off, ratio):
    """log L for one bin: Poisson signal events plus a negative binomial background, under Jeffreys' prior."""
    background = np.arange(on + 1)
    terms = stats.nbinom.logpmf(background, off + 0.5, ratio / (1 + ratio)) + stats.poisson.logpmf(on - background, s)
    return special.logsumexp(terms)


@pytest.mark.parametrize(("on", "off", "ratio"), [(10, 50, 5), (3, 0, 2), (0, 7, 1), (25, 1, 0.2), (0, 0, 3)])
def test_one_bin_is_the_closed_form(on, off, ratio):
    from_scores = mi.OnOffModel(SIGNAL, np.zeros(off), ratio, []).marginal_likelihood(np.ones(on))
    from_counts = mi.OnOffModel.from_counts([1], [off], ratio).marginal_likelihood([on])
    for s in (0.5, 4, 15):
        expected = closed_form(s, on, off, ratio) - closed_form(0, on, off, ratio)
        assert [from_scores.log_ratio(s), from_counts.log_ratio(s)] == pytest.approx([expected] * 2, abs=2e-3)


@pytest.mark.parametrize(("on", "off"), [([99, 21, 9, 3], [410, 95, 22, 30]), ([9, 1, 4, 1], [40, 2, 12, 0])])
def test_a_transfer_factor_in_each_bin(on, off):
    signal, ratio = np.array([1, 4, 6, 2]), [4, 5, 7, 3]
    curve = mi.OnOffModel.from_counts(signal, off, ratio).marginal_likelihood(on)
    with_signal, without = (sum(map(closed_form, mu * signal, on, off, ratio)) for mu in (2, 0))
    assert curve.log_ratio(2) == pytest.approx(with_signal - without, abs=0.01)


def test_scores_and_counts_agree():
    edges, off, ratio = [-0.3, 0.6], np.tile(OFF, 4), [10, 20, 30]
    signal, off_counts, on_counts = (np.bincount(np.digitize(each, edges)) for each in (SIGNAL, off, ON))
    counted = mi.OnOffModel.from_counts(signal / len(SIGNAL), off_counts, ratio).marginal_likelihood(on_counts)
    scored = mi.OnOffModel(SIGNAL, off, ratio, edges).marginal_likelihood(ON)
    assert scored.upper_limit() == pytest.approx(counted.upper_limit(), rel=0.01)


def test_bins_are_kept_and_their_prior_does_not_grow():
    for bins in (20, 200, 900):
        model = mi.OnOffModel(SIGNAL, OFF, 5, np.linspace(-2, 4, bins + 1)[1:-1])
        core = model.rate_model()
        assert len(core.bins) == bins
        assert core.rates(np, 0.0, core.vector()).sum() * 5 == pytest.approx(50, abs=50**0.5)


def test_many_bins_that_tell_nothing_are_merged_or_a_finding():
    off, edges = np.random.default_rng(2).normal(0, 1, 500), np.linspace(-2, 4, 99)
    merged, kept = (mi.OnOffModel(SIGNAL - 1.5, off, ratio, edges) for ratio in (1, np.ones(100)))
    assert (len(merged.thresholds) < 30, merged.findings) == (True, ())
    assert (len(kept.thresholds), [each.kind for each in kept.findings]) == (99, ["many_bins"])


def test_twenty_bins_beat_one():
    many, one = (mi.OnOffModel(SIGNAL, OFF, 5, edges).marginal_likelihood(ON) for edges in (TWENTY, []))
    assert many.valid
    assert many.upper_limit() < one.upper_limit()


@pytest.mark.parametrize("off", [0, 1, 3])
def test_hardly_any_off_events(off):
    curve = mi.OnOffModel(SIGNAL, OFF[:off], 5).marginal_likelihood([])
    assert curve.upper_limit() == pytest.approx(np.log(10), rel=0.01)


def test_an_uncertain_ratio():
    def limit(**options):
        return (
            mi.OnOffModel.from_counts([10, 10], [4000, 1000], 10, **options)
            .marginal_likelihood([400, 100])
            .upper_limit()
        )

    by_factor = limit(variations={"exposure": (0.9, 1 / 0.9)})
    assert by_factor > 1.1 * limit()
    assert limit(variations={"exposure": ([10 / 0.9] * 2, [9, 9])}) == pytest.approx(by_factor, rel=0.01)
    assert limit(b=mi.Relative(0.105)) == pytest.approx(by_factor, rel=0.05)


def test_two_variables():
    rng = np.random.default_rng(1)
    signal, off, on = (rng.normal(mean, 1, (n, 2)) for mean, n in ((1.5, 5000), (0, 1000), (0, 200)))
    one_bin = mi.OnOffModel(signal[:, 0], off[:, 0], 5, []).marginal_likelihood(on[:, 0]).upper_limit()
    for thresholds in (None, [[0, 1], [0, 1]]):
        curve = mi.OnOffModel(signal, off, 5, thresholds).marginal_likelihood(on, tolerance=0.1, depth=12)
        assert curve.upper_limit() < one_bin


def test_few_off_events_are_named_as_the_limit():
    curve = mi.OnOffModel.from_counts([1], [20], 0.2).marginal_likelihood([100])
    assert "Ten times the off exposure would lower the limit" in curve.findings[0].message


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mi.OnOffModel(SIGNAL, OFF, 0), "above 0"),
        (lambda: mi.OnOffModel(SIGNAL, OFF, [1, 2]), "needs the thresholds"),
        (lambda: mi.OnOffModel(SIGNAL, OFF, [1, 2], [0, 1]), "2 values, but there are 3 bins"),
        (lambda: mi.OnOffModel([1, 4, 6], [410, 95, 22], 5), "from_counts"),
        (lambda: mi.OnOffModel(SIGNAL, mi.Sample(OFF, total=3), 5), "each counts once"),
        (lambda: mi.OnOffModel(SIGNAL, [0.5, np.nan], 5), "off events"),
        (lambda: mi.OnOffModel.from_counts([1, 2], [5, -1], 5), "count"),
        (lambda: mi.OnOffModel.from_counts([1, 2], [5, 1, 3], 5), "same number of bins"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_pseudo_experiments_find_the_signal():
    study = mi.pseudo_experiments(mi.OnOffModel(SIGNAL, OFF, [4, 5, 6], [0, 1.5]), s=30, size=250, progress=False)
    peaks = study.peak()
    assert peaks.mean() == pytest.approx(30, abs=3 * stats.sem(peaks))


def test_an_export_keeps_the_limit():
    model = mi.OnOffModel(mi.Sample(SIGNAL, total=1), OFF, 5)
    exported, observed = mi.read_workspace(mi.to_workspace(model, ON))
    ours, theirs = (each.marginal_likelihood(data, depth=12) for each, data in ((model, ON), (exported, observed)))
    assert theirs.upper_limit() == pytest.approx(ours.upper_limit(), rel=0.02)


@pytest.mark.slow
def test_pymc_agrees_on_a_model_with_a_tail():
    model = mi.OnOffModel(SIGNAL, OFF, 5)
    draws = model.sample(ON, draws=3000, progressbar=False).posterior["s"].values
    assert np.quantile(draws, 0.9) == pytest.approx(model.marginal_likelihood(ON).upper_limit(), rel=0.06)


def test_a_step_in_the_exposure_is_not_taken_for_a_shape():
    edges, ratio = [0, 1, 2, 2.5, 3, 3.5], [50, 50, 50, 5, 0.5, 0.5, 0.5]
    middles, off, on = (
        [-1, 0.5, 1.5, 2.2, 2.7, 3.2, 4],
        [50_000, 34_134, 13_591, 165, 5, 0, 0],
        [1000, 683, 272, 33, 10, 2, 1],
    )
    scored = mi.OnOffModel(SIGNAL, np.repeat(middles, off), ratio, edges).marginal_likelihood(np.repeat(middles, on))
    counted = mi.OnOffModel.from_counts(np.bincount(np.digitize(SIGNAL, edges)) / len(SIGNAL), off, ratio)
    assert scored.log_ratio(scored.peak) < np.log(8)
    assert scored.upper_limit() == pytest.approx(counted.marginal_likelihood(on).upper_limit(), rel=0.02)


@pytest.mark.filterwarnings("ignore:The most sensitive bins")
@pytest.mark.parametrize(("on", "off", "ratio"), [(30, 10, 1), (60, 3, 0.2), (8, 0, 1)])
def test_the_significance_is_that_of_li_and_ma(on, off, ratio):
    common = (on + off) / (1 + ratio)
    expected = np.sqrt(2 * (special.xlogy(on, on / common) + special.xlogy(off, off / ratio / common)))
    assert mi.significance(mi.OnOffModel.from_counts([5], [off], ratio), [on]).z == pytest.approx(expected, abs=2e-3)
    assert mi.significance(mi.OnOffModel(SIGNAL, OFF[:off], ratio, []), SIGNAL[:on]).z == pytest.approx(
        expected, abs=2e-3
    )
