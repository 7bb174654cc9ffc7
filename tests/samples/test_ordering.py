import numpy as np
import pytest

import mixinfer as mi
from mixinfer.samples.ordering import NEIGHBOURS, ascending, by_score, typical_sizes
from mixinfer.samples.scores import fingerprint
from mixinfer.support import blocks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 97)


@pytest.mark.parametrize("seed", range(6))
def test_events_are_ordered_by_score_alone_whatever_the_order_of_the_file(seed):
    rng = np.random.default_rng(seed)
    values = np.concatenate([rng.normal(size=30), [0.0, -0.0, np.inf, -np.inf, 1e305, 5e-324, -5e-324]])
    scores = rng.choice(values, 5000) * (1 + 2.0**-52 * rng.integers(3, size=5000))
    weights, shuffle = rng.normal(size=5000), rng.permutation(5000)
    ordered = by_score(scores, weights)
    assert np.array_equal(ordered[0], np.sort(scores))
    assert sorted(zip(*ordered, strict=True)) == sorted(zip(scores, weights, strict=True))
    assert np.array_equal(ordered, by_score(scores[shuffle], weights[shuffle]))


@pytest.mark.parametrize("size", [1, 2, 97, 98, 1000])
def test_the_order_is_that_of_a_plain_sort(size):
    values = np.random.default_rng(size).integers(1, 50, size) * (1 + 2.0**-52 * (np.arange(size) % 3))
    order, ordered = ascending(values)
    assert np.array_equal(order, np.argsort(values, kind="stable"))
    assert np.array_equal(ordered, values[order])


@pytest.mark.parametrize("size", [1, 2, 20, 21, 22, 117, 118, 1000])
def test_typical_sizes_are_those_of_a_plain_window(size):
    weights, width = np.random.default_rng(size).normal(size=size), min(size, NEIGHBOURS)
    starts = np.clip(np.arange(size) - (width - 1) // 2, 0, size - width)
    plain = [np.abs(weights[start : start + width]).prod() ** (1 / width) for start in starts]
    assert typical_sizes(weights) == pytest.approx(plain, rel=1e-10)


@pytest.mark.parametrize("model", [mi.BinnedModel, mi.UnbinnedModel])
def test_the_size_of_the_blocks_changes_no_result(model, monkeypatch):
    rng = np.random.default_rng(4)
    weights = rng.lognormal(-1, 0.5, 3000) * rng.choice([1, -0.5, 300], 3000, p=[0.94, 0.05, 0.01])
    signal, background = mi.Sample(rng.normal(2, 1, 3000), total=20), mi.Sample(rng.normal(size=3000), weights)
    observed = rng.normal(size=round(background.total))

    def result():
        made = model(signal, background, b=mi.Relative(0.05))
        return made.marginal_likelihood(observed).upper_limit(), fingerprint(observed)

    limit, digest = result()
    monkeypatch.setattr(blocks, "BLOCK", 10**6)
    assert result() == (pytest.approx(limit, rel=1e-6), digest)
