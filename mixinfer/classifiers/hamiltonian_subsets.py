"""Which events each step of the dynamics looks at.

An event with rate r is visited r times per step on average and then counts 1/r times, so that every step's
gradient is unbiased whatever the rates are. Its visits are evenly spaced from a random start: the errors of
successive steps then cancel, where those of independent subsets would add up and heat the chain.
"""

from itertools import pairwise

import numpy as np

from mixinfer.support.validation import Array

# This share of the effort ignores hardness, which bounds the weight of an event wrongly thought easy.
EVEN_SHARE = 0.03


def visit_rates(pull: Array, subset_size: int) -> Array:
    """Visits per step, at most 1 and `subset_size` in all, for events whose gradients have the size `pull`.

    Between visits, an event's error in the momentum grows to pull / rate. For a given effort, the summed
    squares of those errors are least where the rate goes as pull^(2/3).
    """
    if subset_size >= len(pull):
        return np.ones(len(pull))
    need = pull.astype(float) ** (2 / 3) + np.finfo(np.float32).tiny
    need += need.mean() * EVEN_SHARE / (1 - EVEN_SHARE)
    rates = need * (subset_size / need.sum())
    while rates.max() > 1:
        full = rates >= 1
        rates = np.where(full, 1, need * ((subset_size - full.sum()) / need[~full].sum()))
    return rates


def subsets(rates: Array, steps: int, rng: np.random.Generator) -> list[Array]:
    """The events of each of `steps` steps. Each step holds an event with the probability in `rates`."""
    phases = rng.random(len(rates))
    visits = np.ceil(steps * rates - phases).astype(np.intp)
    events = np.repeat(np.arange(len(rates)), visits)
    earlier_visits = np.arange(len(events)) - (np.cumsum(visits) - visits)[events]
    # NumPy sorts 16-bit integers in linear time.
    step = ((earlier_visits + phases[events]) / rates[events]).astype(np.uint16)
    in_order = events[np.argsort(step, kind="stable")]
    ends = np.cumsum(np.bincount(step, minlength=steps)[:steps])
    return [in_order[start:end] for start, end in pairwise([0, *ends])]
