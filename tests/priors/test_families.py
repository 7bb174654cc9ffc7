"""Each family against SciPy's, and against its own mean, sd and coordinate."""

import numpy as np
import pytest
from scipy import integrate, stats

import mixinfer as mi
from mixinfer.priors.restricted import Restricted
from mixinfer.priors.split import SplitNormal

SCORES = np.array([-5.0, -2, -0.3, 0, 1, 5])
PAIRS = [
    (mi.Gamma(6, 3), stats.gamma(4, scale=1.5)),
    (mi.Gamma(1, 2), stats.gamma(0.25, scale=4)),
    (mi.OffSource(3, 4), stats.gamma(3.5, scale=1 / 4)),
    (mi.LogNormal(np.exp(0.5), np.sqrt(np.e * (np.e - 1))), stats.lognorm(1)),
    (mi.Beta(0.6, 0.2), stats.beta(3, 2)),
    (mi.Normal(-1, 2), stats.norm(-1, 2)),
    (mi.TruncatedNormal(1, 2), stats.truncnorm(-0.5, np.inf, 1, 2)),
    (mi.TruncatedNormal(0, 1, lower=3, upper=4), stats.truncnorm(3, 4)),
    (mi.Uniform(-2, 6), stats.uniform(-2, 8)),
    (SplitNormal(1, 2, 2), stats.norm(1, 2)),
]


@pytest.mark.parametrize(("prior", "same"), PAIRS, ids=[repr(prior) for prior, _ in PAIRS])
def test_a_family_is_scipys(prior, same):
    values = same.ppf(stats.norm.cdf(SCORES))
    assert (prior.mean, prior.sd) == pytest.approx((same.mean(), same.std()))
    assert prior.quantile(SCORES) == pytest.approx(values)
    assert prior.score(values) == pytest.approx(SCORES, abs=1e-4)
    assert prior.logpdf(values) == pytest.approx(same.logpdf(values))


@pytest.mark.parametrize("prior", [prior for prior, _ in PAIRS] + [SplitNormal(1, 0.5, 3)], ids=repr)
def test_the_density_of_the_coordinate_holds_the_mass_between_quantiles(prior):
    ends = prior.coordinate(prior.quantile(np.array([-2.0, 1.0])))
    v = np.linspace(*ends, 2001)
    mass = integrate.simpson(np.exp(prior.log_density(v, prior.value(v))), x=v)
    assert mass == pytest.approx(stats.norm.cdf(1) - stats.norm.cdf(-2), rel=1e-5)


@pytest.mark.parametrize("bounds", [(-1, 0.5), (8, 9), (-np.inf, -10)])
def test_a_restricted_prior_is_the_truncated_one_even_far_out(bounds):
    prior, same = Restricted(mi.Normal(0, 1), *bounds), stats.truncnorm(*bounds)
    assert prior.quantile(SCORES) == pytest.approx(same.ppf(stats.norm.cdf(SCORES)))
    assert prior.logpdf(same.median()) - prior.log_mass == pytest.approx(same.logpdf(same.median()))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mi.Gamma(3, 0), "plain number"),
        (lambda: mi.Beta(0.9, 0.4), "an sd below 0.3"),
        (lambda: mi.Uniform(2, 1), "below its upper"),
        (lambda: mi.Flat(typical=-1), "typical value"),
    ],
)
def test_impossible_priors_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
