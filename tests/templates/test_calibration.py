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
