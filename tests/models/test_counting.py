import math

import numpy as np
import plain
import pytest
from scipy import integrate, optimize, special, stats

import mixinfer as mi

INF = math.inf
# Exact sums for gamma priors. RooStats gives the same 11.381 for n = 7.
# n, b, its sd, efficiency, its sd, s, log L(s)/L(0), log L(3s)/L(s), 90% limit
EXACT = [
    (0, 0.0, 0.0, 1.0, 0.0, 1.2, -1.2, -2.4, 2.30259),
    (0, 3.0, 0.0, 1.0, 0.0, 1.2, -1.2, -2.4, 2.30259),
    (0, 10.0, 0.0, 1.0, 0.0, 1.2, -1.2, -2.4, 2.30259),
    (0, 3.0, 1.0, 1.0, 0.2, 1.3, -1.26733, -2.35682, 2.51736),
    (1, 0.0, 0.0, 1.0, 0.0, 1.9, INF, -2.70139, 3.88972),
    (7, 3.0, 0.5, 0.8, 0.08, 5.7, 1.77449, -3.25674, 11.38147),
    (2, 9.0, 2.0, 1.0, 0.1, 1.5, -1.07928, -2.30107, 3.02827),
    (5, 0.2, 0.3, 0.3, 0.06, 17.0, 5.78456, -3.35421, 34.37597),
    (60, 5.0, 1.0, 1.0, 0.1, 35.0, 57.85141, -4.32673, 70.21327),
    (100, 100.0, 10.0, 1.0, 0.0, 12.0, -0.3028, -2.74039, 23.93306),
    (30, 28.0, 5.0, 0.005, 0.0, 1400.0, -0.08387, -2.69653, 2866.91199),
    (40000, 40000.0, 1000.0, 1.0, 0.0, 830.0, -0.31536, -2.72308, 1661.28988),
]


def gamma(mean, sd):
    return mi.Gamma(mean, sd) if sd else mean


@pytest.mark.parametrize("row", EXACT)
def test_exact_sums(row):
    n, b, b_sd, efficiency, efficiency_sd, s, to_zero, thrice, limit = row
    curve = mi.CountingModel(gamma(b, b_sd), gamma(efficiency, efficiency_sd)).marginal_likelihood(n)
    assert curve.log_ratio(s) == pytest.approx(to_zero, abs=0.001)
    assert curve.log_ratio(3 * s, reference=s) == pytest.approx(thrice, abs=0.001)
    assert curve.posterior().upper_limit(0.9) == pytest.approx(limit, rel=2e-4)


@pytest.mark.parametrize("b", [0, 3, 10, mi.Gamma(3, 2)])
def test_no_events_say_the_same_whatever_the_background(b):
    curve = mi.CountingModel(b).marginal_likelihood(0)
    s = np.linspace(0, 40, 9)
    assert curve.log_ratio(s) == pytest.approx(-s, abs=1e-3)
    assert curve.peak == 0


def test_an_event_without_background_is_infinite_evidence(tmp_path):
    curve = mi.CountingModel(0).marginal_likelihood(1)
    curve.save(tmp_path / "curve.json")
    for each in (curve, mi.load(tmp_path / "curve.json")):
        assert each.log_ratio([0, 1e-30, 1]).tolist() == [0, INF, INF]
        assert each.log_ratio(1e-30, 1) == pytest.approx(math.log(1e-30) + 1, abs=0.01)
        assert each.peak == pytest.approx(1, abs=1e-3)
        assert each.bayes_factor(mi.Uniform(0, 5)) == INF
        assert "nan" not in each.summary()
        assert np.isfinite(each.plot().lines[0].get_ydata()).all()


@pytest.mark.parametrize("efficiency", [mi.TruncatedNormal(1, 0.5), mi.Normal(1, 0.5), stats.norm(1, 0.5)])
def test_an_efficiency_with_density_at_zero_gives_a_curve_but_no_flat_limit(efficiency):
    curve = mi.CountingModel(3, efficiency).marginal_likelihood(5)

    def likelihood(s):
        return integrate.quad(lambda e: stats.poisson.pmf(5, 3 + s * e) * stats.norm.pdf(e, 1, 0.5), 0, min(6, 80 / s))[
            0
        ]

    assert curve.log_ratio(1e4, 2) == pytest.approx(math.log(likelihood(1e4) / likelihood(2)), abs=0.003)
    with pytest.raises(ValueError, match=r"density at 0.*LogNormal"):
        curve.posterior().upper_limit(0.9)
    assert curve.to_dict()["upper_limit"] is None
    efficiencies = np.linspace(0, 2, 1001)[1:] ** 2
    weights = stats.norm.pdf(efficiencies, 1, 0.5) * efficiencies**0.5  # the steps grow like the root

    def below(s, power):
        """∫ L · s^power up to s, as a sum over the efficiency and over the events that are signal."""
        shapes = np.arange(6)[:, None] + 1 + power
        events = stats.poisson.pmf(5 - np.arange(6), 3) * special.poch(np.arange(1, 7), power)
        return events @ special.gammainc(shapes, s * efficiencies) @ (weights / efficiencies ** (1 + power))

    for prior, power, end in ((mi.Uniform(0, 50), 0, 50), (mi.Jeffreys(), -0.5, INF)):
        assert below(curve.upper_limit(0.9, prior), power) / below(end, power) == pytest.approx(0.9, abs=2e-3)


def test_a_slowly_falling_tail_keeps_its_mass():
    # With no events L(s) = (1 + s/k)^-k, whose flat-prior quantiles are known.
    k = 1.5
    limit = mi.CountingModel(2, mi.Gamma(1, k**-0.5)).marginal_likelihood(0).posterior().upper_limit(0.9)
    assert limit == pytest.approx(k * (0.1 ** (1 / (1 - k)) - 1), rel=2e-3)


def random_case(rng):
    mean, efficiency = 10 ** rng.uniform(-1.5, 2.5), rng.uniform(0.05, 0.7)
    families = [(mi.Gamma, plain.gamma), (mi.LogNormal, plain.lognormal), (mi.Beta, plain.beta)]
    b = families[rng.integers(2)][0](mean, mean * 10 ** rng.uniform(-1.2, 0))
    plain_b = dict(families)[type(b)](b.mean, b.sd)
    ours, theirs = families[rng.integers(3)]
    spread = efficiency * rng.uniform(0.04, 0.25)
    n = rng.poisson(plain_b.rvs(random_state=rng) + rng.choice([0, 5, 30]))
    curve = mi.CountingModel(b, ours(efficiency, spread)).marginal_likelihood(n)
    return curve, lambda s: plain.counting_log_likelihood(n, plain_b, theirs(efficiency, spread), s)


@pytest.mark.parametrize("seed", range(6))
def test_random_priors_against_a_dense_grid(seed):
    curve, exact = random_case(np.random.default_rng(seed))
    assert plain.worst_error(curve, exact, points=6) < 0.005


@pytest.mark.parametrize(
    "prior",
    [
        stats.uniform(2, 3),
        stats.triang(0.3, 1, 5),
        stats.weibull_min(2, scale=3),
        stats.t(4, 3, 1),
        stats.gamma(4, loc=1),
        stats.halfnorm(0, 3),
    ],
)
def test_scipy_priors(prior):
    curve = mi.CountingModel(prior).marginal_likelihood(6)
    low, high = max(prior.support()[0], 0), min(prior.support()[1], 80)
    exact = [
        integrate.quad(lambda b, s=s: stats.poisson.pmf(6, b + s) * prior.pdf(b), low, high)[0] for s in (0, 4, 15)
    ]
    assert curve.log_ratio([4, 15]) == pytest.approx(np.log(exact[1:]) - np.log(exact[0]), abs=0.001)


@pytest.mark.parametrize("off", [0, 12])
def test_an_off_source_count_is_a_jeffreys_measurement(off):
    curve = mi.CountingModel(mi.OffSource(off, 4)).marginal_likelihood(5)

    def likelihood(s):  # b = r², which absorbs Jeffreys' prior
        return integrate.quad(
            lambda r: stats.poisson.pmf(5, r * r + s) * stats.poisson.pmf(off, 4 * r * r), 0, 8, epsabs=0
        )[0]

    assert curve.log_ratio(3) == pytest.approx(math.log(likelihood(3) / likelihood(0)), abs=0.001)


def test_two_gamma_backgrounds_of_one_scale_add_up():
    two = mi.CountingModel({"a": mi.Gamma(4, 1), "c": mi.Gamma(9, 1.5)}, mi.LogNormal(1, 0.1)).marginal_likelihood(20)
    one = mi.CountingModel(mi.Gamma(13, math.sqrt(13) / 2), mi.LogNormal(1, 0.1)).marginal_likelihood(20)
    assert plain.worst_error(two, one.log_ratio) < two.error < 0.011


def test_mu_is_one_at_the_predicted_count():
    curve = mi.CountingModel(100, mi.Beta(0.5, 0.001), signal=50).marginal_likelihood(150, parameter="mu")
    assert curve.peak == pytest.approx(1, abs=1e-3)
    assert curve.to("s").peak == pytest.approx(100, abs=0.1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: mi.CountingModel(3).marginal_likelihood(-1), "whole number"),
        (lambda: mi.CountingModel(3).marginal_likelihood(2.5), "whole number"),
        (lambda: mi.CountingModel(3).marginal_likelihood([1, 2]), "one count"),
        (lambda: mi.CountingModel(3).marginal_likelihood(2, parameter="mu"), "signal="),
        (lambda: mi.CountingModel(3).marginal_likelihood(2, method="drect"), "Did you mean 'direct'"),
        (lambda: mi.CountingModel(3, 0).marginal_likelihood(2), "no signal"),
        (lambda: mi.CountingModel(-3), "0 or more"),
        (lambda: mi.CountingModel(mi.Relative(0.1)), "no simulated yield"),
        (lambda: mi.CountingModel(3, mi.Flat()), "proper prior"),
        (lambda: mi.Gamma(3, 0), "plain number"),
        (lambda: mi.Beta(0.9, 0.5), "sd below 0.3"),
        (lambda: mi.Beta(1.2, 0.1), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize(("n", "b", "sd"), [(300_000, 10, 0.1), (20_000, 10, 0.5), (10**7, 1000, 0.02)])
def test_a_huge_signal_is_limited_by_its_efficiency(n, b, sd):
    limit = mi.CountingModel(b, mi.LogNormal(1, sd)).marginal_likelihood(n).posterior().upper_limit(0.9)
    variance = math.log1p(sd**2)
    assert limit == pytest.approx((n - b) * math.exp(1.5 * variance + stats.norm.ppf(0.9) * variance**0.5), rel=1e-3)


def test_a_narrow_likelihood_under_a_wide_prior():
    curve = mi.CountingModel(mi.Jeffreys()).marginal_likelihood(10**6, method="direct")
    assert curve.posterior().upper_limit(0.9) == pytest.approx(0.99e6, rel=1e-3)


def test_a_likelihood_that_levels_off_for_a_while():
    limit = mi.CountingModel(3, stats.loguniform(1e-4, 1)).marginal_likelihood(50).posterior().upper_limit(0.9)
    efficiencies = np.geomspace(1e-4, 1, 4001)

    def below(s):
        """∫ L up to s: for each efficiency an incomplete gamma function, over that efficiency."""
        return np.trapezoid((special.gammainc(51, 3 + s * efficiencies) - special.gammainc(51, 3)) / efficiencies)

    assert limit == pytest.approx(optimize.brentq(lambda s: below(s) / below(1e9) - 0.9, 1, 1e7), rel=3e-3)
