"""False peaks and coverage on the toy, over seeded trials that redraw the simulation."""

import numpy as np
import pytest
from scipy import stats

import mixinfer as mi

TRIALS, EVENTS = 300, 10_000
COARSE = {"method": "direct", "tolerance": 0.3, "depth": 10}  # rates over many trials need no better


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The error in log L")
@pytest.mark.parametrize("make", [mi.BinnedModel, mi.UnbinnedModel])
@pytest.mark.parametrize(("size", "spread"), [(200, 0), (2000, 1), (20_000, 2)])
def test_defaults_are_calibrated(make, size, spread):
    rng = np.random.default_rng(size)

    def curve(fraction):
        background = mi.Sample(rng.normal(0, 1, size), rng.lognormal(0, spread, size))
        observed = rng.normal(2.0 * (rng.random(EVENTS) < fraction), 1)
        return make(rng.normal(2, 1, size), background).marginal_likelihood(observed, **COARSE)

    empty = [curve(0) for _ in range(TRIALS)]
    true = 3 * np.median([each.posterior().upper_limit() for each in empty])
    false_peaks = sum(each.log_ratio(each.peak) > np.log(8) for each in empty)
    covered = sum(curve(true).posterior().upper_limit() >= true for _ in range(TRIALS))
    assert false_peaks <= 0.075 * TRIALS
    assert covered >= stats.binom.ppf(0.05, TRIALS, 0.85)


def thin(rng):
    backgrounds = {
        "rich": mi.Sample(rng.normal(0, 1, 30_000), total=1000),
        "thin": mi.Sample(rng.normal(-1, 1, 30), total=300),
    }
    return backgrounds, np.append(rng.normal(0, 1, rng.poisson(1000)), rng.normal(-1, 1, rng.poisson(300)))


def merged(rng):
    scores = np.append(rng.normal(-1, 1, 2000), rng.normal(1.5, 1, 5000))
    observed = np.append(rng.normal(-1, 1, rng.poisson(100_000)), rng.normal(1.5, 1, rng.poisson(20)))
    return mi.Sample(scores, np.repeat([50, 0.004], [2000, 5000])), observed


def noisy(rng):
    sides = {str(name): [mi.Sample(rng.normal(0, 1, 500)) for _ in range(2)] for name in range(5)}
    return mi.Sample(rng.normal(0, 1, 20_000), total=5000, variations=sides), rng.normal(0, 1, rng.poisson(5000))


def negative(rng):
    weights = np.where(rng.random(20_000) < 0.4, -0.25, 0.25)
    return mi.Sample(rng.normal(0, 1, 20_000), weights), rng.normal(0, 1, rng.poisson(1000))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The error in log L")
@pytest.mark.parametrize(
    ("make", "case", "true"),
    [
        (mi.BinnedModel, thin, 45),
        (mi.BinnedModel, merged, 800),
        (mi.UnbinnedModel, merged, 800),
        (mi.BinnedModel, noisy, 120),
        (mi.BinnedModel, negative, 66),
    ],
)
def test_hard_simulation_is_calibrated(make, case, true):
    rng, trials = np.random.default_rng(0), 150

    def curve(s):
        background, observed = case(rng)
        model = make(rng.normal(2, 1, 20_000), background, b=mi.Relative(0.05))
        return model.marginal_likelihood(np.append(observed, rng.normal(2, 1, rng.poisson(s))), **COARSE)

    empty = [curve(0) for _ in range(trials)]
    assert sum(each.log_ratio(each.peak) > np.log(8) for each in empty) <= 0.075 * trials
    assert np.median([each.upper_limit() for each in empty]) < true / 2.5  # caution alone would pass the rest
    assert sum(curve(true).upper_limit() >= true for _ in range(trials)) >= stats.binom.ppf(0.05, trials, 0.85)
