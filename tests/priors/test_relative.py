import pytest

import mixinfer as mi


@pytest.mark.parametrize("given", [mi.Gamma(1, 0.1), "5%", None])
def test_only_a_number_is_a_relative_uncertainty(given):
    with pytest.raises(TypeError, match=r"takes a number.*0\.05 for 5%"):
        mi.Relative(given)
