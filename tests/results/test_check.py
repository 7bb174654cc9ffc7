"""How a check shows its impacts beside their noise."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mixinfer as mi
from mixinfer.results.check import FALSE_IMPACT


@pytest.fixture(scope="module")
def result():
    background = mi.Histogram([80, 30, 9], variations={"scale": ([75, 27, 7], [84, 33, 11]), "idle": 1e-6})
    return mi.check(mi.HistogramModel([1, 4, 8], background), [85, 33, 15])


def test_a_parameter_that_does_nothing_is_shown_as_noise(result):
    noise, rows = result.impact_noise("limit"), {line.split()[0]: line for line in result.summary().splitlines()[-2:]}
    assert np.abs(result.impacts("limit")["idle"]).max() < noise["idle"] < min(np.abs(result.impacts("limit")["scale"]))
    assert (rows["idle"].count("("), rows["scale"].count("(")) == (2, 0)
    ax = result.plot_impacts(Figure().subplots())
    (shade,) = (each for each in ax.containers if each.get_label() == "Numerical noise")
    assert [each.get_x() for each in shade] == pytest.approx([-noise["scale"], -noise["idle"]])


@pytest.mark.parametrize("bins", [1, 20])
def test_pure_noise_seldom_passes_its_level(result, bins):
    rng, like, passed = np.random.default_rng(0), result.nuisances["idle"], 0
    for _ in range(trials := 100):
        nuisances = {
            str(index): replace(like, name=str(index), group=f"group {index // bins}", peak_impact=(-size, size))
            for index, size in enumerate(rng.normal(0, 0.1, 100))
        }
        noisy = replace(result, nuisances=nuisances, impact_errors=(0.1, 0.1))
        levels = noisy.impact_noise()
        passed += any(abs(up) > levels[name] for name, (_, up) in noisy.impacts().items())
    assert passed <= stats.binom.isf(0.01, trials, FALSE_IMPACT)
