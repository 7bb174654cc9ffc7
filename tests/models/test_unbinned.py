import numpy as np
import plain
import pytest
from scipy import integrate, special, stats

import mixinfer as mi

SIGNAL, BACKGROUND = stats.norm(2), stats.norm(0)


def events(rng, signal, background):
    return np.append(rng.normal(2, 1, signal), rng.normal(0, 1, background))


@pytest.mark.parametrize(
    ("signal", "background"), [(0, 1), (3, 20), (0, 10_000), (100, 10_000), (100_000, 200_000), (500, 0)]
)
def test_known_densities_give_the_plain_sum(signal, background):
    scores = events(np.random.default_rng(signal), signal, background)
    curve = mi.UnbinnedModel.from_densities(SIGNAL, BACKGROUND).marginal_likelihood(scores)
    excess = np.expm1(2 * scores - 2)
    assert plain.worst_error(curve, lambda fractions: np.array([np.log1p(f * excess).sum() for f in fractions])) < 0.002


def test_known_densities_with_an_uncertain_background():
    scores = events(np.random.default_rng(1), 10, 100)
    curve = mi.UnbinnedModel.from_densities(
        SIGNAL.pdf, BACKGROUND.pdf, b=mi.Gamma(100, 10), efficiency=0.5
    ).marginal_likelihood(scores)

    def likelihood(s):
        def integrand(b):
            return (
                np.prod((b + s / 2 * np.exp(2 * scores - 2)) / 100)
                * np.exp(100 - b - s / 2)
                * plain.gamma(100, 10).pdf(b)
            )

        return integrate.quad(integrand, 30, 200, epsabs=0)[0]

    assert curve.log_ratio(25) == pytest.approx(np.log(likelihood(25) / likelihood(0)), abs=0.001)


def test_the_three_forms_of_a_known_ratio_agree():
    scores = events(np.random.default_rng(2), 30, 3000)
    log_ratios = 2 * scores - 2
    curves = [
        mi.UnbinnedModel.from_densities(SIGNAL, BACKGROUND).marginal_likelihood(scores),
        mi.UnbinnedModel.from_log_ratios().marginal_likelihood(log_ratios),
        mi.UnbinnedModel.from_probabilities(0.25).marginal_likelihood(special.expit(log_ratios + np.log(0.25))),
    ]
    assert [curve.log_ratio(0.02) for curve in curves] == pytest.approx([curves[0].log_ratio(0.02)] * 3, abs=1e-4)


def test_edges_of_a_known_ratio():
    probabilities = mi.UnbinnedModel.from_probabilities()
    assert np.isfinite(probabilities.marginal_likelihood([0, 0.3, 1]).log_ratio([0.5, 1])).all()
    with pytest.raises(ValueError, match="from_log_ratios"):
        probabilities.marginal_likelihood([-2, 0.3])
    assert mi.UnbinnedModel.from_log_ratios().marginal_likelihood([200, 100, 0]).log_ratio(0.5) == pytest.approx(
        300 + 2 * np.log(0.5), abs=0.01
    )
    assert mi.UnbinnedModel.from_log_ratios(b=3).marginal_likelihood([]).log_ratio(2) == pytest.approx(-2, abs=1e-4)
    with pytest.raises(ValueError, match=r"Neither density.*row 1"):
        mi.UnbinnedModel.from_densities(stats.uniform(), stats.beta(1, 2)).marginal_likelihood([0.5, 7])
    assert "as supplied" in repr(probabilities)


def test_known_densities_beat_the_best_ten_bins():
    # Expected log L(0.01)/L(0), by coordinate ascent over the thresholds and by a fine quantile grid of events.
    def binned(edges):
        p, q = (np.diff(each.cdf([-np.inf, *edges, np.inf])) for each in (SIGNAL, BACKGROUND))
        return 10_000 * special.rel_entr(0.01 * p + 0.99 * q, q).sum()

    from scipy.optimize import minimize

    best = -minimize(lambda edges: -binned(np.sort(edges)), np.linspace(0, 4.5, 9)).fun
    rng, model = np.random.default_rng(3), mi.UnbinnedModel.from_densities(SIGNAL, BACKGROUND)
    stratified = [
        np.concatenate(
            [
                each.ppf((np.arange(n) + (shift + rng.random()) / 60) / n)
                for each, n in ((SIGNAL, 100), (BACKGROUND, 9900))
            ]
        )
        for shift in range(60)
    ]
    assert np.mean([model.marginal_likelihood(scores).log_ratio(0.01) for scores in stratified]) > best


@pytest.mark.parametrize("exact", [False, True])
def test_ample_simulation_learns_the_true_ratio(exact):
    rng = np.random.default_rng(4)
    model = mi.UnbinnedModel(rng.normal(2, 1, 300_000), rng.normal(0, 1, 300_000), exact_templates=exact)
    scores = events(rng, 60, 2000)
    learned, true = (
        each.marginal_likelihood(scores) for each in (model, mi.UnbinnedModel.from_densities(SIGNAL, BACKGROUND))
    )
    assert learned.support_interval(8) == pytest.approx(true.support_interval(8), abs=0.001)  # a seventh of an sd


@pytest.mark.parametrize("make", [mi.BinnedModel, mi.UnbinnedModel])
def test_split_backgrounds_act_like_their_sum(make):
    rng = np.random.default_rng(5)
    low, high, signal = rng.normal(-0.5, 1, 30_000), rng.normal(0.5, 1, 10_000), rng.normal(2.5, 1, 10_000)
    scores = np.concatenate([rng.normal(-0.5, 1, 750), rng.normal(0.5, 1, 250), rng.normal(2.5, 1, 40)])
    split = {"low": mi.Sample(low, total=750), "high": mi.Sample(high, total=250)}
    curves = [
        make(signal, each, b=mi.Relative(0.05)).marginal_likelihood(scores)
        for each in (split, mi.Sample(np.append(low, high), total=1000))
    ]
    assert curves[0].support_interval(8) == pytest.approx(curves[1].support_interval(8), rel=0.04)
