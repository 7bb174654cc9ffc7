"""A proposal that follows a curved posterior, for the cases that a Gaussian fits badly.

Where the data pin the rates down far better than the priors do, the posterior hugs a curved surface. The
directions that the data constrain loosely are drawn first. The tight ones are then moved to cancel the
rates' curvature, which is a shear and so keeps volumes.

A rate that falls away, such as that of a thin component's tail, stops mattering to the data. Along that direction the
density has a shoulder, which reaches as far as the prior does. So such directions are drawn from the density itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from mixinfer.inference.direct.points import flared_points
from mixinfer.inference.modes import Modes
from mixinfer.likelihood.density import Cases, blocks
from mixinfer.support.validation import Array

# How many times more tightly the data constrain a direction than the priors do. On thin simulation, half or twice
# these took more points, for the same limits.
LAYERS = (1.0, 4.0, 15.0)
PROBES = np.sinh(np.linspace(-4, 4, 49))  # in sds along a direction: a sixth apart at the mode, and out to 27
SHOULDER = 4.0  # sds; a direction has one if its density further out exceeds a normal's there
# Of the tightest directions. Where the data add under a quarter to the prior's information, its tails are the target's.
MOST_PROBED, LEAST_INFORMATION = 8, 0.25


class BentProposal:
    """One case's proposal. Its normal variables have a mean and a spread that `adapt` learns."""

    def __init__(self, case: Cases, found: Modes) -> None:
        self.case, self.mode, precision, mode = case, found.v, found.local.precision.dense(), found.v
        self._slopes, self._rates, self._variances = precision.slopes[0], found.local.rates.T, found.local.variances.T
        widths = precision.stiffness[0] ** -0.5
        scaled = self._slopes * widths[:, None]
        information, directions = np.linalg.eigh(scaled @ scaled.T)
        axes = widths[:, None] * directions / np.sqrt(1 + information.clip(0))
        splits = np.searchsorted(information, np.square(LAYERS))
        self._very_tight = bool(information[-1] > LAYERS[1] ** 2)
        self._axes, self._splits = axes, np.unique(splits[splits < len(mode) - self._very_tight])
        self._responses = [axes[:, split:] @ (axes[:, split:].T @ self._slopes) for split in self._splits]
        self._log_volume = np.linalg.slogdet(axes)[1]
        self._mean, self._spread = np.zeros((len(mode), 1)), np.eye(len(mode))
        self._adapted = False
        self._warps = list(self._shoulders(np.flatnonzero(information > LEAST_INFORMATION)[-MOST_PROBED:]))

    def _shoulders(self, directions: Array) -> Iterator[tuple[int, Array, Array]]:
        """Those of the `directions` that have one, each with normal scores and its own quantiles at them."""
        if not len(directions):
            return
        outer = PROBES[PROBES > SHOULDER][::4]  # each twice as far as the last; most directions need no more
        glance = self._along(directions, np.r_[0, outer, -outer])
        for direction in directions[glance[:, 1:].max(axis=1) > glance[:, 0] - SHOULDER**2 / 2]:
            heights = self._along(direction[None], PROBES)[0]
            # Never below the normal, as one line does not show all; nor so low that two scores round to one.
            density = np.exp(np.maximum(heights - heights.max(), -(PROBES**2) / 2).clip(-25))
            masses = np.sqrt(density[1:] * density[:-1]) * np.diff(PROBES)
            below, above = np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[-2::-1]
            scores = np.sign(above - below) * ndtri(np.minimum(below, above) / masses.sum())
            yield direction, np.r_[-1e3, scores, 1e3], np.r_[-1e4, PROBES[1:-1], 1e4]  # no point reaches the ends

    def _along(self, directions: Array, places: Array) -> Array:
        """The log density on each of these lines through the mode."""
        z = (np.arange(len(self.mode))[:, None] == directions)[..., None] * places
        return self._log_density(z.reshape(len(z), -1)).reshape(z.shape[1:])

    def _log_density(self, z: Array) -> Array:
        step, log_jacobian = self._sheared(z)
        step += self.mode
        return self.case.log_density(step[:, None])[0] + log_jacobian

    def _curvature(self, step: Array) -> Array:
        """How far the log rates are from their linear prediction, in standard deviations of the counts."""
        with np.errstate(all="ignore"):
            x = self.case.space.values(self.mode + step)
            ratios = self.case.model.rates(np, self.case.t, x, self.case.data.counts.sum()) / self._rates
        # The clip keeps a rate that vanishes, or explodes, from throwing its point far out.
        bends = np.sqrt(self._rates) * np.log(np.fmin(np.fmax(ratios, 0.01), 100)) - self._slopes.T @ step
        return bends * (self._variances < 1.001 * self._rates)  # near its floor, a rate pins nothing

    def _sheared(self, z: Array) -> tuple[Array, Array]:
        """The steps from the mode, and their log Jacobian. Each layer depends on looser ones alone."""
        step, cancelled, done = np.zeros_like(z), np.zeros((len(self._rates), 1)), 0
        for split, response in zip(self._splits, self._responses, strict=True):
            step += self._axes[:, done:split] @ z[done:split]
            done = split
            curvature = self._curvature(step)
            step -= response @ (curvature - cancelled)
            cancelled = curvature
        if not self._very_tight:
            return step + self._axes[:, done:] @ z[done:], np.zeros(1)
        step += self._axes[:, done:-1] @ z[done:-1]
        # The tightest direction's width varies enough to matter, so it is measured at each point.
        axis = self._axes[:, -1:]
        pull = axis.T @ self._slopes
        here = self._curvature(step)
        slopes = pull.T + self._curvature(step + axis) - here
        # The width may change by up to 4 times; 3 and 6 serve alike.
        stiffness = np.clip(1 - (pull**2).sum() + (slopes**2).sum(axis=0), 1 / 16, 16)
        offset = (slopes * (here - cancelled)).sum(axis=0) / stiffness
        return step + axis * (z[-1] * stiffness**-0.5 - offset), -0.5 * np.log(stiffness)

    def weigh(self, count: int, seed: int, first: int) -> tuple[Array, Array]:
        """The variables for the points from `first` up to `count`, and their log importance weights."""
        z, log_densities = flared_points(len(self.mode), count, seed, first)
        log_weights = self._log_volume - log_densities
        if self._adapted:
            z = self._mean + self._spread @ z
            log_weights += np.linalg.slogdet(self._spread)[1]
        warped = z.copy() if self._warps else z
        for direction, scores, places in self._warps:
            warped[direction] = np.interp(z[direction], scores, places)
            log_weights += np.log(np.diff(places) / np.diff(scores))[np.searchsorted(scores[1:-1], z[direction])]
        for block in blocks(z.shape[1], len(z) // 2):
            log_weights[block] += self._log_density(warped[:, block])
        return z, log_weights

    def adapt(self, z: Array, log_weights: Array) -> bool:
        """Move towards the weighted moments if they clearly differ from the proposal's, and say whether so."""
        if not np.isfinite(log_weights).any():
            return False
        weights = np.exp(log_weights - log_weights.max())
        # Capped, or a few points would set the moments. The cap rises with their number, so its bias dies away.
        weights = np.minimum(weights, weights.mean() * math.sqrt(len(weights)) / 2)
        weights /= weights.sum()
        standard = np.linalg.solve(self._spread, z - self._mean) if self._adapted else z
        shift = standard @ weights
        # Directions come from one half of the points and their variances from the other, or noise would pass
        # for structure.
        half, excess = len(weights) // 2, weights - 1 / len(weights)
        first, second = standard[:, :half], standard[:, half:]
        directions = np.linalg.eigh(first * excess[:half] @ first.T)[1]
        squares = (directions.T @ second) ** 2 - 1
        variances = 1 + 2 * squares @ excess[half:] - (shift @ directions) ** 2
        doubt = 8 * np.sqrt(squares**2 @ excess[half:] ** 2) + 0.1  # 4 standard errors and a tenth
        # It narrows less readily than it widens, since too narrow a proposal fails unseen.
        stretch = np.where(np.abs(variances - 1) > doubt, np.clip(variances, 0.6, 4) ** 0.5, 1)
        offset = max(shift @ shift - 1.5 * len(z) * (weights @ weights), 0)  # less its noise, with a margin
        if offset + 2 * (np.log(stretch) ** 2).sum() < 0.1:  # a smaller gain would not repay a fresh start
            return False
        self._mean = self._mean + self._spread @ shift[:, None] * offset / (shift @ shift + 1e-300)
        self._spread = self._spread @ (directions * stretch @ directions.T)
        self._adapted = True
        return True
