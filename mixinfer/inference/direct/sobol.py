"""The points of `scipy.stats.qmc.Sobol`, without the import of `scipy.stats`.

That would nearly double the time of every command on a small model with two or more nuisance parameters: from 0.5 to
0.9 s for `mixinfer workspace` on two bins.

`sobol_directions.npy` holds the first 16 of Joe and Kuo's (2008) direction numbers in each of 2,001 dimensions, as
SciPy distributes them.
"""

from pathlib import Path

import numpy as np

from mixinfer.support.validation import Array

BITS, STORED_BITS = 30, 16  # SciPy's default; and enough for 65,536 points


def sobol_points(size: int, count: int, seed: int) -> Array:
    """Shape (count, size), under a random linear scramble and shift. `count` is a power of 2, up to 65,536."""
    directions = np.load(Path(__file__).with_name("sobol_directions.npy"))[:size, : count.bit_length() - 1]
    size = len(directions)
    rng, places = np.random.default_rng(seed).spawn(1)[0], 2 ** np.arange(BITS, dtype=np.uint32)
    points = (rng.integers(2, size=(size, BITS), dtype=np.uint32) @ places)[None]
    scramble = np.tril(rng.integers(2, size=(size, BITS, BITS), dtype=np.uint32), -1) + np.eye(BITS, dtype=np.uint32)
    digits = directions[:, None] >> np.arange(STORED_BITS, dtype=np.uint32)[::-1, None] & 1
    for direction in (places[::-1] @ (scramble[..., :STORED_BITS] @ digits & 1)).T:
        points = np.vstack([points, points[::-1] ^ direction])  # in the order of the Gray code
    return points / 2**BITS
