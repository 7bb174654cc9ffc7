import numpy as np
import pytest

import mixinfer as mi
from mixinfer.inference.expansion import expand
from mixinfer.inference.precision import BinwisePrecision, NormalizedPrecision, Precision
from mixinfer.likelihood.density import Cases


def channels(rng, normalized):
    yields = rng.uniform(20, 90, (3, 30))
    cuts = np.linspace(-1, 2, 120 if normalized else 5)
    varied = mi.Histogram(yields[0], yields[0] / 99, variations={"x": (yields[0] ** 0.97, yields[0] ** 1.03)})
    signal, backgrounds = (
        mi.Histogram(yields[2] / 9, yields[2] / 99),
        {"a": varied, "b": mi.Histogram(yields[1], yields[2] / 99)},
    )
    return [
        mi.HistogramModel(signal, backgrounds, b=mi.Relative(0.1)),
        mi.BinnedModel(mi.Sample(rng.normal(1, 1, 9000), total=5), rng.normal(0, 1, 9000), cuts, b=mi.Gamma(900, 90)),
        mi.HistogramModel(yields[0, :9] / 9, mi.Histogram(*yields[1:, :9]), b=mi.Relative(0.1)),
        mi.CountingModel(mi.Gamma(5, 1), signal=2),
    ]


@pytest.mark.parametrize("kind", [BinwisePrecision, NormalizedPrecision])
@pytest.mark.parametrize("seed", range(2))
def test_eliminating_per_bin_parameters_equals_the_plain_matrices(seed, kind, monkeypatch):
    rng = np.random.default_rng(seed)
    model = mi.JointModel(channels(rng, kind is NormalizedPrecision))
    fast, t = model.rate_model(), np.array([0.0, 1.0])
    space, counts = fast.space, rng.poisson(fast.rates(np, t, fast.vector())).T
    v = space.centre + space.width * rng.normal(size=(space.size, 2))
    ours = expand(Cases.of(fast, counts, t), v)
    for name in ("FEWEST_SAVED", "FEWEST_SAVED_BY_HOLDING"):
        monkeypatch.setattr(f"mixinfer.likelihood.reach.{name}", np.inf)
    dense = expand(Cases.of(model.rate_model(), counts, t), v)
    assert (type(ours.precision), type(dense.precision)) == (kind, Precision)

    vectors, per_bin = rng.normal(size=(2, space.size, 3)), rng.normal(size=(*counts.shape, 2))
    (spread, log_volumes), matrix = ours.precision.gaussians(), ours.precision.dense().matrix()
    maps = spread(np.arange(2), np.eye(space.size)).swapaxes(0, 1)
    for found, expected in [
        (ours.gradient, dense.gradient),
        (ours.precision.dense().slopes, dense.precision.slopes),
        (ours.precision.coupling(per_bin), dense.precision.coupling(per_bin)),
        (matrix @ ours.precision.solve(vectors), vectors),
        (maps.mT @ matrix @ maps, [np.eye(space.size)] * 2),
        (log_volumes, -np.linalg.slogdet(matrix)[1] / 2),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
