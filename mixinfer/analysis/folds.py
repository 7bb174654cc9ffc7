"""Which part of a split each event belongs to.

An event's part follows from a hash of its features. So the split is the same for any order of the rows and
for any format of the file, copies of an event stay together even across files, and observed events are dealt
out by the very rule that dealt the simulation. Rows with one id go together, by the least of their hashes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph

from mixinfer.classifiers.base import MOST_COPIES
from mixinfer.support.validation import Array


@dataclass(frozen=True)
class Dealer:
    """Gives each row a uniform number in [0, 1).

    `common` holds the keys of rows that recur too often to be copies of one event, as with features that take
    few values. Those are dealt one by one, or no classifier could learn about the values that it must score.
    """

    seed: int
    common: tuple[int, ...] = ()

    @classmethod
    def for_samples(cls, matrices: Iterable[Array], seed: int) -> Dealer:
        common: set[int] = set()
        for matrix in matrices:
            keys, copies = np.unique(feature_keys(matrix, seed), return_counts=True)
            common.update(keys[copies > MOST_COPIES].tolist())
        return cls(seed, tuple(sorted(common)))

    def positions(self, matrix: Array, *, observed: bool = False) -> Array:
        return uniform(self._row_keys(matrix, observed))

    def grouped_positions(self, matrices: Sequence[Array], ids: Sequence[Array | None]) -> list[Array]:
        """For several samples, whose rows go together if they have the same features, or one id in one sample."""
        ends = np.cumsum([len(each) for each in matrices])
        keys = np.concatenate([self._row_keys(each, False) for each in matrices])
        if any(each is not None for each in ids):
            distinct, nodes = np.unique(keys, return_inverse=True)
            leaders = [
                rows if own is None else rows[_first_alike(own)]
                for rows, own in zip(np.split(nodes, ends[:-1]), ids, strict=True)
            ]
            links = coo_array((np.ones(len(nodes), bool), (nodes, np.concatenate(leaders))), (len(distinct),) * 2)
            groups = csgraph.connected_components(links, directed=False)[1]
            least = distinct[_first_alike(groups)]
            # The least of several keys is not uniform until it is mixed again.
            keys = np.where(np.bincount(groups)[groups] > 1, mix(least), least)[nodes]
        return np.split(uniform(keys), ends[:-1])

    def _row_keys(self, matrix: Array, observed: bool) -> Array:
        keys = feature_keys(matrix, self.seed)
        rows = np.flatnonzero(np.isin(keys, np.array(self.common, dtype=np.uint64)))
        rows = rows[np.argsort(keys[rows], kind="stable")]
        occurrence = np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])
        # Observed events must not follow the simulation's own sequence of draws.
        keys[rows] = mix(keys[rows] + (2 * occurrence + observed).astype(np.uint64))
        return keys


def uniform(keys: Array) -> Array:
    return (keys >> np.uint64(11)) * 2.0**-53


def _first_alike(values: Array) -> Array:
    """For each value, the position where it first occurs."""
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first[which]


def feature_keys(matrix: Array, seed: int) -> Array:
    keys = mix(np.full(len(matrix), seed, dtype=np.uint64))
    for values in matrix.T:
        with np.errstate(over="ignore"):  # single precision is what formats agree on; adding 0 turns −0 into 0
            keys = mix(keys ^ (values.astype(np.float32) + 0).view(np.uint32))
    return keys


def mix(keys: Array) -> Array:
    """One step of the SplitMix64 generator."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
