"""Error rates, the signal needed, priors, information, Neal's experiment and the plots."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mixinfer as mi
from mixinfer.studies.estimates import mean_of, share_of
from mixinfer.studies.experiments import pseudo_experiments
from mixinfer.studies.information import information_kept
from mixinfer.studies.neal import THRESHOLDS, neal_experiment
from mixinfer.studies.power import error_rates, signal_needed
from mixinfer.studies.sensitivity import prior_sensitivity


def divergence(s, b):
    return ((s + b) * np.log1p(s / b) - s).sum()


def counting_studies(size, seed=0):
    return [pseudo_experiments(mi.CountingModel(10.0), s=s, size=size, seed=seed) for s in (0, 10)]


def test_intervals_match_scipy():
    values = np.random.default_rng(0).normal(size=30)
    mean = mean_of(values)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    for hits in (0, 7, 30):
        share = share_of(np.arange(30) < hits)
        assert (share.low, share.high) == pytest.approx(stats.binomtest(hits, 30).proportion_ci(method="wilson"))


def test_error_rates_of_a_count_are_poisson_tails():
    null, alternative = counting_studies(4000)
    rates = error_rates(null, alternative, 0.065)  # P(n > 15) = 0.049 and P(n > 14) = 0.083
    assert rates.type_one.value == np.mean(null.counts > 15)
    assert rates.type_two.value == np.mean(alternative.counts <= 15)
    assert stats.poisson(20).cdf(15) in rates.type_two
    assert rates.threshold == pytest.approx(15 * math.log(2) - 10, abs=0.01)
    with pytest.raises(ValueError, match="at least 10000 experiments"):
        error_rates(null, alternative, 1e-4)
    with pytest.raises(ValueError, match="two signals"):
        error_rates(null, null)


@pytest.mark.slow
def test_the_type_two_interval_allows_for_the_threshold():
    model, hits = mi.CountingModel(1e6), 0
    for seed in range(150):
        studies = (pseudo_experiments(model, s=s, size=250, seed=seed) for s in (0, 2000))
        hits += stats.poisson(1e6 + 2000).cdf(stats.poisson(1e6).ppf(0.96)) in error_rates(*studies, 0.04).type_two
    assert hits >= 0.9 * 150


@pytest.mark.parametrize(("b", "efficiency", "ratio", "power"), [(10.0, 1, 8, 0.5), (400.0, 1e-3, 1e3, 0.9)])
def test_the_signal_needed_matches_a_poisson_sum(b, efficiency, ratio, power):
    enough = next(n for n in itertools.count(int(b)) if n * math.log(n / b) - n + b >= math.log(ratio))
    exact = optimize.brentq(lambda s: stats.poisson(b + s).sf(enough - 1) - power, 0, 1e3) / efficiency
    needed = signal_needed(mi.CountingModel(b, efficiency), ratio, power=power).signal
    assert needed.value == pytest.approx(exact, abs=needed.high - needed.low)
    assert needed.low < needed.value < needed.high < 1.2 * needed.low


def test_an_unreachable_evidence_is_refused():
    model = mi.BinnedModel([0, 1, 1], [0, 0, 1], [0.5], exact_templates=True)
    with pytest.raises(ValueError, match="Even at f = 1"):
        signal_needed(model, 1e6, n_events=5, size=100)


def test_prior_sensitivity_equals_models_built_anew():
    b, efficiency, wide = mi.Gamma(3, 0.5), mi.Gamma(0.8, 0.08), mi.Uniform(0, 9)
    priors = {
        "b": [3, wide],
        "efficiency": [mi.Beta(0.5, 0.1), mi.TruncatedNormal(1, 0.5)],
        "s": [mi.Jeffreys()],
    }
    table = prior_sensitivity(mi.CountingModel(b, efficiency), 7, priors).table
    cases = [
        (b, efficiency, None),
        (3, efficiency, None),
        (wide, efficiency, None),
        (b, mi.Beta(0.5, 0.1), None),
    ]
    limits = [
        mi.CountingModel(*case[:2]).marginal_likelihood(7).posterior(case[2]).upper_limit()
        for case in [*cases, (b, efficiency, mi.Jeffreys())]
    ]
    assert table["upper_limit"].drop(4).to_numpy() == pytest.approx(limits, rel=1e-4)
    assert table["upper_limit"][0] == pytest.approx(11.381, abs=2e-3)  # RooStats
    assert math.isnan(table["upper_limit"][4])
    assert table["change"][3] == pytest.approx(limits[3] / limits[0] - 1, rel=1e-3)


def test_prior_sensitivity_by_default_and_for_relative_priors():
    def model(sd):
        return mi.HistogramModel([1.0, 5.0], [40.0, 9.0], b=mi.Relative(sd), efficiency=mi.Beta(0.95, 0.06))

    assert set(prior_sensitivity(model(0.1), [42, 12]).table["varied"]) == {
        "nothing",
        "b_factor",
        "efficiency",
        "mu",
    }
    table = prior_sensitivity(model(0.1), [42, 12], {"b": [mi.Relative(0.3)]}).table
    assert table["upper_limit"][1] == pytest.approx(model(0.3).marginal_likelihood([42, 12]).posterior().upper_limit())
    with pytest.raises(ValueError, match="factor on the simulated yield"):
        prior_sensitivity(model(0.1), [42, 12], {"b": [mi.Gamma(49, 5)]})
    with pytest.raises(ValueError, match="Give b a prior in the model"):
        prior_sensitivity(mi.CountingModel(3.0), 7, {"b": [4]})


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_match_an_exhaustive_search(seed):
    s, b = np.random.default_rng(seed).uniform(0.5, 5, (2, 8)) * [np.arange(1, 9), np.arange(40, 0, -5)]
    samples = (mi.Sample(np.repeat(np.arange(8), 5000), np.repeat(each / 5000, 5000)) for each in (s, b))
    information = information_kept(*samples, max_bins=4)
    for bins in (2, 3, 4):
        kept = {
            edges: divergence(*np.add.reduceat([s, b], [0, *edges], axis=1))
            for edges in itertools.combinations(range(1, 8), bins - 1)
        }
        assert kept[tuple(information.thresholds(bins))] == pytest.approx(max(kept.values()), rel=1e-3)
        assert information.table["in_sample"][bins] == pytest.approx(max(kept.values()), rel=1e-3)


def test_held_out_information_is_not_fooled_by_noise():
    rng = np.random.default_rng(0)
    tables = [information_kept(*rng.normal(size=(2, 500)), s=20, b=100, max_bins=8).table for _ in range(5)]
    mean, nothing = sum(tables) / 5, divergence(np.array(20), 100)
    assert mean["in_sample"][8] > 1.05 * nothing > nothing > mean["held_out"][8]
    assert mean["held_out"][1] == pytest.approx(nothing, rel=1e-3)
    with pytest.raises(ValueError, match="Without s="):
        information_kept([1.0], [0.0])


def test_neal_gains_match_the_divergences_on_miniboone(shared):
    scores = [pd.read_csv(shared / f"data/miniboone/scores_{name}.csv")["score"] for name in ("signal", "background")]
    expected = []
    for edges in (THRESHOLDS, [0.98]):
        p, q = (np.histogram(each, [0, *edges, 1])[0] / len(each) for each in scores)
        mixture = 0.004 * p + 0.996 * q
        expected.append(10_000 * np.array([mixture, q]) @ np.log(mixture / q))
    experiment = neal_experiment(*scores, size=1000)
    for gain, exact in zip(experiment.gains["Bins"], expected[0] - expected[1], strict=True):
        assert gain.value == pytest.approx(exact, abs=gain.high - gain.low)
    cut, bins, _ = experiment.error_rates.values()
    assert bins.type_one.value == cut.type_one.value
    assert bins.type_two.value < cut.type_two.value


def test_neal_figures_show_the_results():
    rng = np.random.default_rng(0)
    experiment = neal_experiment(rng.beta(4, 0.5, 500), rng.beta(0.4, 1.5, 5000), f=0.01, n_events=1000, size=40)
    figures = [experiment.plot(number) for number in range(1, 6)]
    assert [len(figure.axes) for figure in figures] == [1, 2, 2, 2, 1]
    assert figures[3].axes[0].lines[0].get_ydata()[40] == pytest.approx(
        experiment.alternative["One cut"].log_ratio(0.01)[0], abs=0.01
    )
    assert np.array_equal(figures[4].axes[0].lines[1].get_ydata(), experiment.error_rates["Bins"].alternative)
    assert experiment.alternative.plot(0.01).lines[0].get_xdata()[1] == experiment.gains["Bins"][0].value
    with pytest.raises(ValueError, match="Figures 1 to 5"):
        experiment.plot(6)
    with pytest.raises(ValueError, match="takes probabilities"):
        neal_experiment([3.0], [-2.0])


def test_plots_show_the_results():
    null, study = counting_studies(200)
    grid, median = study.plot().lines[0].get_data()
    assert median == pytest.approx(np.sort(study.counts[:, 0])[99] * np.log1p(grid / 10) - grid, abs=0.01)
    assert null.plot_limits().collections[0].get_segments()[0][0, 0] == null.expected_limit().median
    assert study.plot_scores().lines[0].get_ydata() == pytest.approx(study.counts[0] / (10 + grid) - 1, abs=0.01)
    assert study.plot_coverage().lines[1].get_ydata()[8] == study.coverage(0.9).value
    rates = error_rates(null, study)
    assert rates.type_two.value in rates.plot().lines[0].get_ydata()
    needed = signal_needed(mi.CountingModel(10.0), size=100)
    assert list(needed.plot().lines[2].get_xdata()) == list(needed.powers)
    sensitivity = prior_sensitivity(mi.CountingModel(mi.Gamma(3, 1)), 4, {"b": [3]})
    assert list(sensitivity.plot().collections[0].get_offsets()[:, 0]) == list(sensitivity.table["upper_limit"])
    information = information_kept(np.arange(50, 150), np.arange(100), s=5, b=50, max_bins=3)
    assert list(information.plot().lines[0].get_ydata()) == list(information.table["held_out"])


def test_a_study_without_background_can_be_plotted():
    study = pseudo_experiments(mi.CountingModel(0.0), s=3, size=50)
    for ax in (study.plot(), study.plot_scores()):
        assert np.isfinite(ax.lines[0].get_ydata()).all()


def test_scores_of_three_values_need_three_bins():
    signal, background = np.repeat([0, 1, 2], [1000, 9000, 10_000]), np.repeat([0, 1, 2], [90_000, 9000, 1000])
    information = mi.information_kept(signal, background, s=50, b=1000)
    assert (information.bins_needed(0.5), information.bins_needed(0.99)) == (2, 3)
