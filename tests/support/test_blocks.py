import numpy as np
import pytest

from mixinfer.support.blocks import BLOCK, WORTH_THREADS, in_blocks


@pytest.mark.parametrize("size", [1, BLOCK, BLOCK + 1, WORTH_THREADS * BLOCK + 5])
def test_blocks_hold_every_row_once_and_in_order(size):
    rows = np.concatenate(in_blocks(lambda own: np.arange(own.start, own.stop), size))
    assert np.array_equal(rows, np.arange(size))
