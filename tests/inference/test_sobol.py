import numpy as np
import pytest


@pytest.mark.parametrize(("size", "count"), [(1, 4), (22, 128), (3, 65_536), (2001, 16)])
def test_sobol_points_are_those_of_scipy_under_a_scramble(size, count):
    from scipy.stats import qmc

    from mixinfer.inference.direct.sobol import sobol_points

    ours, plain = sobol_points(size, count, seed=size), qmc.Sobol(size, scramble=False).random(count)
    assert (np.sort((ours * count).astype(int), axis=0) == np.arange(count)[:, None]).all()

    # A scramble keeps the place of the first binary digit in which two points differ.
    def first_difference(points):
        digits = (points * count).astype(int)
        return np.frexp(digits ^ digits[0])[1]

    assert np.array_equal(first_difference(ours), first_difference(plain))
    assert not np.array_equal(ours, sobol_points(size, count, seed=0))
