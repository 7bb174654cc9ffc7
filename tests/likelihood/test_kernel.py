"""The rates are written twice: for NumPy and PyTensor, and compiled."""

import numpy as np
import pytest
from workspaces import random_workspace

import mixinfer as mi
from mixinfer.likelihood import compiled


def own_models():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(0, 1, 3000), np.full(3000, 0.1)
    variations = {"tilt": (weights * np.exp(-0.05 * scores), weights * np.exp(0.1 * scores)), "bins": mi.PerBin(0.1)}
    signal, background = mi.Sample(rng.normal(2, 1, 900), total=9), mi.Sample(scores, weights, variations=variations)
    binned = mi.BinnedModel(signal, background, b=mi.Relative(0.1), efficiency=mi.LogNormal(1, 0.1))
    plain = mi.Sample(scores, weights)
    return [
        binned.rate_model(),
        mi.BinnedModel(signal, background).rate_model(),
        mi.UnbinnedModel(signal, plain).prepare(scores[:50])[0],
    ]


@pytest.mark.parametrize("case", range(23))
def test_the_kernel_equals_numpy_and_its_gradient_equals_differences(case):
    core = own_models()[case] if case < 3 else mi.read_workspace(random_workspace(case))[0].core
    rng = np.random.default_rng(case)
    t, x = rng.uniform(0.1, 0.9, 19), core.space.draw(rng, 19)
    np.testing.assert_allclose(compiled.parts(core, t, x), np.vstack(core.parts(np, t, x)), rtol=1e-11, atol=1e-12)
    counts = rng.poisson(core.rates(np, t, x, 50).min(axis=1)) * 1.0
    steps = 1e-6 * np.eye(len(x))[:, :, None]
    up, down = (core.log_likelihood(np.tile(counts, (len(x), 1)), t, x[:, None] + sign * steps) for sign in (1, -1))
    np.testing.assert_allclose(compiled.gradient(core, counts, t, x), (up - down) / 2e-6, rtol=1e-4, atol=1e-4)
