"""The proposal for posteriors that a Gaussian fits badly, against a plain sum on a grid."""

import numpy as np
import pytest
from scipy.special import logsumexp
from workspaces import one_channel, sample

import mixinfer as mi
from mixinfer.inference.direct.bent import BentProposal
from mixinfer.inference.direct.importance import GOOD_FIT
from mixinfer.inference.direct.points import flared_points, log_mean
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood.density import Cases


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [10, 12, 15])
def test_a_shoulder_is_drawn_from(count, seed):
    """A small background with a wide factor explains the excess. Where it falls away, only its prior is left."""
    small = {"name": "k", "type": "normsys", "data": {"hi": 8.0, "lo": 0.125}}
    main = {"name": "n", "type": "normsys", "data": {"hi": 1.1, "lo": 1 / 1.1}}
    model, observed = mi.read_workspace(one_channel([count], [1], [3], main, others=[sample("small", [0.02], small)]))
    core, counts = model.prepare(observed, None)
    case = Cases.of(core, counts, np.zeros(1))
    grid = np.linspace(-7, 7, 281)
    plain = logsumexp(case.log_density(np.reshape(np.meshgrid(grid, grid), (2, 1, -1)))) + 2 * np.log(0.05)

    proposal = BentProposal(case, find_modes(case, np.array([[2.0], [2.0]])))
    value, error, effective = (each[0] for each in log_mean(proposal.weigh(1024, seed, 0)[1][None]))
    assert abs(value - plain) < error < 0.05  # a 99% bound, within what the direct route accepts
    assert effective > GOOD_FIT


def test_later_points_continue_the_earlier_ones():
    for whole, rest in zip(flared_points(5, 256, 0, 0), flared_points(5, 256, 0, 128), strict=True):
        np.testing.assert_array_equal(whole[..., 128:], rest)
