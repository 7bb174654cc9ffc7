import numpy as np
import pytest

import mixinfer as mi

RNG = np.random.default_rng(0)
SCORES, SIGNAL, OBSERVED = RNG.normal(0, 1, 20_000), mi.Sample(RNG.normal(2, 1, 5000), total=20), RNG.normal(0, 1, 1000)
EVEN, ONES = np.full(20_000, 0.05), np.ones(20_000)


def limit(background, signal=SIGNAL, observed=OBSERVED):
    return mi.BinnedModel(signal, background, b=mi.Relative(0.05)).marginal_likelihood(observed).upper_limit()


def shifted(*weights, **total):
    return {"scale": [mi.Sample(SCORES + shift, *weights, **total) for shift in (-0.05, 0.05)]}


@pytest.mark.parametrize(
    "background",
    [
        lambda: mi.Sample(SCORES, total=1000, variations=shifted(EVEN)),
        lambda: mi.Sample(SCORES, total=1000, variations=shifted()),
        lambda: mi.Sample(SCORES, EVEN, variations=shifted(total=1000)),
        lambda: mi.Sample(SCORES, 7 * EVEN, total=1000, variations=shifted(7 * EVEN)),
        lambda: mi.Sample(SCORES, 7 * EVEN, total=1000, variations=shifted(3 * EVEN, total=1000)),
    ],
)
def test_each_way_to_say_one_yield_gives_one_limit(background):
    assert limit(background()) == pytest.approx(limit(mi.Sample(SCORES, EVEN, variations=shifted(EVEN))), rel=1e-6)


@pytest.mark.parametrize(
    ("nominal", "total", "unit"), [(None, 1000, ONES), (EVEN, None, EVEN), (3 * EVEN, 1000, 3 * EVEN)]
)
def test_arrays_take_the_place_of_the_nominal_weights(nominal, total, unit):
    sample = mi.Sample(SCORES, nominal, total=total, variations={"x": (0.9 * unit, 1.2 * unit)})
    assert [side.total for side in sample.variations["x"]] == pytest.approx([900, 1200])


@pytest.mark.parametrize(
    ("nominal", "total", "variations"),
    [
        (EVEN, None, {"factors for weights": (0.9 * ONES, 1.1 * ONES)}),
        (None, 1000, {"weights for factors": (0.9 * EVEN, 1.1 * EVEN)}),
        (None, 1000, shifted(ONES)),
        (ONES, 1000, shifted(EVEN)),
        (None, None, shifted(EVEN)),
        (None, None, shifted(total=1000)),
    ],
)
def test_sides_in_other_units_are_refused(nominal, total, variations):
    with pytest.raises(ValueError, match=r"Variation .*(other units|only a shape)"):
        mi.Sample(SCORES, nominal, total=total, variations=variations)


@pytest.mark.parametrize("seed", range(1, 5))
def test_rescaled_weights_and_reordered_rows_or_samples_leave_the_limit(seed):
    rng = np.random.default_rng(seed)
    weights, other = rng.lognormal(0, 0.5, 20_000), mi.Sample(rng.normal(1, 1, 3000), total=30)

    def background(rows, unit):
        x, w = SCORES[rows], unit * weights[rows]
        variations = {"scale": [mi.Sample(x + shift, w) for shift in (-0.05, 0.05)], "tilt": (w * 0.97**x, w * 1.03**x)}
        return mi.Sample(x, w, total=1000, variations=variations)

    plain, changed = background(slice(None), 1), background(rng.permutation(20_000), 10 ** rng.uniform(-6, 6))
    cores = [mi.BinnedModel(SIGNAL, each, b=mi.Relative(0.05)).rate_model() for each in (plain, changed)]
    first, second = (core.rates(np, 9.0, core.vector({"scale": 1.3, "tilt": -0.7})) for core in cores)
    assert first == pytest.approx(second, rel=1e-10)
    reordered = limit({"other": other, "main": changed}, observed=rng.permutation(OBSERVED))
    assert reordered == pytest.approx(limit({"main": plain, "other": other}), rel=3e-3)  # other draws integrate it


@pytest.mark.parametrize("seed", range(3))
def test_reordered_channels_leave_the_limit(seed):
    rng = np.random.default_rng(seed)
    yields = {name: rng.uniform(5, 50, size) for name, size in zip("abc", (1, 2, 3), strict=True)}
    channels = {
        name: mi.HistogramModel(rng.uniform(1, 5, len(b)), mi.Histogram(b, variations={"rate": 0.1}))
        for name, b in yields.items()
    }
    observed = {name: rng.poisson(b) for name, b in yields.items()}
    first, second = (
        mi.JointModel({name: channels[name] for name in order}).marginal_likelihood(observed).upper_limit()
        for order in ("abc", "cab")
    )
    assert first == pytest.approx(second, rel=1e-6)
