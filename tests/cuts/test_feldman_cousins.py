import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

from mixinfer.cuts import average_upper_limit, feldman_cousins


def neyman_construction(n, b, cl, signals):
    """Whether each signal accepts n, by ranking every count as the paper describes."""
    counts = np.arange(int(signals.max() + b + 8 * np.sqrt(signals.max() + b) + 20))
    log_chance = poisson.logpmf(counts, signals[:, None] + b)
    rank = log_chance - poisson.logpmf(counts, np.maximum(counts, b))
    return (np.exp(log_chance) * (rank > rank[:, [n]])).sum(axis=1) < cl


def test_published_intervals(shared):
    table = pd.read_csv(shared / "reference/feldman_cousins_intervals.csv")
    assert len(table) == 1680
    for cl, rows in table.groupby("cl"):
        limits = feldman_cousins(rows.n_obs, rows.b, cl)
        np.testing.assert_allclose(limits, [rows.lower, rows.upper], atol=0.01)


def test_published_sensitivities(shared):
    table = pd.read_csv(shared / "reference/feldman_cousins_sensitivity.csv")
    assert len(table) == 80
    for cl, rows in table.groupby("cl"):
        np.testing.assert_allclose(average_upper_limit(rows.b, cl), rows.sensitivity, atol=0.01)


@pytest.mark.parametrize(
    ("n", "b", "upper"), [(0, 0, 2.44), (0, 3, 1.08), (0, 3.5, 1.06), (40, 40, 11.53), (100, 100, 17.54)]
)
def test_upper_limits_past_gaps_and_beyond_the_tables(n, b, upper):
    assert feldman_cousins(n, b) == pytest.approx((0, upper), abs=0.005)


def test_average_upper_limits_beyond_the_tables():
    np.testing.assert_allclose(average_upper_limit([30, 60, 100]), [10.74, 14.68, 18.57], atol=0.005)


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_the_construction_on_a_grid(seed):
    rng = np.random.default_rng(seed)
    b, cl = rng.exponential(6), rng.choice([0.2, 0.5, 0.6827, 0.9, 0.99, 0.9999])
    n = rng.poisson(b) + rng.integers(1, 12)
    lower, upper = feldman_cousins(n, b, cl)
    signals, step = np.linspace(0, 1.2 * upper + 1, 2500, retstep=True)
    accepted = signals[neyman_construction(n, b, cl, signals)]
    assert accepted.min() >= lower - 1e-9
    assert accepted.max() <= upper + 1e-9
    assert neyman_construction(n, b, cl, np.array([lower + 1e-7]))
    if n > b:
        assert accepted.max() == pytest.approx(upper, abs=step)


@pytest.mark.parametrize(("n", "b", "cl"), [(0, 2.5, 0.9), (1, 6.3, 0.6827), (4, 17.2, 0.95)])
def test_upper_limit_is_the_largest_at_any_greater_background(n, b, cl):
    upper = feldman_cousins(n, b, cl)[1]
    signals = upper + np.array([-0.005, 1e-6, 0.01, 0.03, 0.1])
    accepted = np.any([neyman_construction(n, more, cl, signals) for more in b + np.arange(0, 1.2, 0.002)], 0)
    assert accepted.tolist() == [True, False, False, False, False]


@pytest.mark.parametrize("cl", [0.3, 0.6827, 0.9, 0.999])
def test_intervals_cover_and_are_monotonic(cl):
    rng = np.random.default_rng(1)
    n, b = np.arange(200)[:, None], np.sort(rng.uniform(0, 60, 30))
    lower, upper = feldman_cousins(n, b, cl)
    assert (np.diff(upper, axis=0) >= -1e-9).all()
    assert (np.diff(upper, axis=1) <= 1e-9).all()
    for s in rng.exponential(8, 40):
        assert ((poisson.pmf(n, s + b) * ((lower <= s) & (s <= upper))).sum(axis=0) >= cl).all()


def test_large_counts_reach_the_gaussian_interval():
    # Table X of the paper: 0.58 to 3.64 for a measurement two standard deviations above the boundary.
    assert np.divide(feldman_cousins(1e10 + 2e5, 1e10), 1e5) == pytest.approx([0.58, 3.64], abs=0.01)


def test_spaced_counts_give_the_full_sum():
    n = np.arange(97_500, 102_500)
    assert average_upper_limit(1e5) == pytest.approx(poisson.pmf(n, 1e5) @ feldman_cousins(n, 1e5)[1], 1e-4)


def test_shapes():
    assert isinstance(feldman_cousins(3, 1)[1], float)
    assert feldman_cousins([[1], [2]], [0, 1, 2])[0].shape == (2, 3)
    assert average_upper_limit([]).shape == (0,)
    singly = [[average_upper_limit(b) for b in row] for row in [[3, 0], [3, 1]]]
    np.testing.assert_allclose(average_upper_limit([[3, 0], [3, 1]]), singly)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.5, 1), "n must be a whole number"),
        ((1, -1), "b must be a number"),
        ((1, np.nan), "b must be a number"),
        ((1, 1, 90), "0.9 for 90%"),
        ((1e13, 1), "at most"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        feldman_cousins(*arguments)
