"""All of a model's priors as one vector of coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from mixinfer.priors import Gamma, LogNormal, Normal, Prior
from mixinfer.support.validation import Array


class Space:
    """Maps coordinates v, of shape (rows, points), to parameter values and log prior densities."""

    def __init__(self, priors: Sequence[tuple[Prior, int]]) -> None:
        self.blocks: list[tuple[Prior, slice]] = []
        self.size = 0
        for family, group in groupby(priors, key=lambda pair: type(pair[0])):
            members = list(group)
            if family in (Gamma, LogNormal, Normal) and len(members) > 1:
                columns = [
                    np.vstack([np.broadcast_to(getattr(prior, moment), (size, 1)) for prior, size in members])
                    for moment in ("mean", "sd")
                ]
                members = [(family(*columns), len(columns[0]))]
            for prior, size in members:
                self.blocks.append((prior, slice(self.size, self.size + size)))
                self.size += size
        self.centre, self.width, self.lowest = np.empty((3, self.size, 1))
        for prior, rows in self.blocks:
            self.centre[rows], self.width[rows] = prior.centre_and_width
            self.lowest[rows] = prior.lowest_coordinate

    def values(self, v: Array) -> Array:
        return np.concatenate([v[:0], *(prior.value(v[rows]) for prior, rows in self.blocks)])

    def evaluate(self, v: Array) -> tuple[Array, Array]:
        """The values, and each one's log density in its coordinate, which is NaN or −inf out of range."""
        values, densities = [], []
        for prior, rows in self.blocks:
            values.append(prior.value(v[rows]))
            densities.append(prior.log_density(v[rows], values[-1]))
        if len(values) == 1:
            return values[0], densities[0]
        return np.concatenate([v[:0], *values]), np.concatenate([v[:0], *densities])

    def draw(self, rng: np.random.Generator, points: int) -> Array:
        """Values from the priors. An improper prior gives its typical value."""
        draws = [prior.draw(rng, (rows.stop - rows.start, points)) for prior, rows in self.blocks]
        return np.concatenate([np.empty((0, points)), *draws])
