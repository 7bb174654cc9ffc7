"""A proposal that follows a curved posterior, for the cases that a Gaussian fits badly.

Where the data pin the rates down far better than the priors do, the posterior hugs a curved surface. The
directions that the data constrain loosely are drawn first. The tight ones are then moved to cancel the
rates' curvature, which is a shear and so keeps volumes.
"""

from __future__ import annotations

import math

import numpy as np

from mixinfer.checks import Array
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.rates import RateModel
from mixinfer.rates.modes import Expansion, blocks, log_joint

CORRECTIONS = 2


class BentProposal:
    """One case's proposal. Its normal variables have a mean and a spread that `adapt` learns."""

    def __init__(
        self, model: RateModel, counts: Array, t: float, mode: Array, local: Expansion, case: int
    ) -> None:
        self.model, self.counts, self.t, self.mode = model, counts, np.array([t]), mode[:, None]
        self._slopes, self._rates = local.slopes[case], local.rates[case][:, None]
        widths = local.stiffness[case] ** -0.5
        scaled = self._slopes * widths[:, None]
        information, directions = np.linalg.eigh(scaled @ scaled.T)
        axes = widths[:, None] * directions / np.sqrt(1 + information.clip(0))
        self._split = int((information <= 1).sum())
        self._loose, self._tight = axes[:, : self._split], axes[:, self._split :]
        self._response = self._tight @ (self._tight.T @ self._slopes)
        self._log_volume = np.linalg.slogdet(axes)[1]
        self._mean, self._spread = np.zeros((len(mode), 1)), np.eye(len(mode))

    def _curvature(self, step: Array) -> Array:
        """How far the log rates are from their linear prediction, in standard deviations of the counts."""
        with np.errstate(all="ignore"):
            x = self.model.space.evaluate(self.mode + step)[0]
            ratios = self.model.rates(np, self.t, x, self.counts.sum()) / self._rates
        return np.sqrt(self._rates) * np.log(np.fmin(np.fmax(ratios, 0.01), 100)) - self._slopes.T @ step

    def weigh(self, normals: Array) -> tuple[Array, Array]:
        """The variables that standard `normals` map to, and their log importance weights."""
        # Slightly heavy tails cost a quarter of the points, and guard against a target that has them.
        flare = 0.08 / math.sqrt(len(normals))
        z, log_weights = np.empty_like(normals), np.empty(normals.shape[1])
        for block in blocks(normals.shape[1], len(normals) // 2):
            each = normals[:, block]
            squares = each * each
            z[:, block] = self._mean + self._spread @ (each * (1 + flare * (squares - 2)))
            step = loose = self._loose @ z[: self._split, block]
            for _ in range(CORRECTIONS if self._tight.size else 0):
                step = loose - self._response @ self._curvature(step)
            v = self.mode + step + self._tight @ z[self._split :, block]
            log_weights[block] = log_joint(self.model, self.counts[None], self.t, v[:, None])[0]
            log_weights[block] += (
                np.log1p(flare * (3 * squares - 2)) - standard_normal_log_density(each)
            ).sum(axis=0)
        return z, log_weights + self._log_volume + np.linalg.slogdet(self._spread)[1]

    def adapt(self, z: Array, log_weights: Array) -> None:
        """Move towards the weighted moments, as far as they stand out from their own noise."""
        if not np.isfinite(log_weights).any():
            return
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, weights.mean() * math.sqrt(len(weights)) / 2)
        weights /= weights.sum()
        noise = len(z) * (weights @ weights)
        standard = np.linalg.solve(self._spread, z - self._mean)
        shift = standard @ weights
        standard -= shift[:, None]
        variances, directions = np.linalg.eigh(standard * weights @ standard.T)
        # Marchenko and Pastur's edges: sampling alone spreads the variances this far.
        real = (variances > (1 + math.sqrt(noise)) ** 2) | (variances < max(1 - math.sqrt(noise), 0) ** 2)
        stretch = np.where(real, np.clip(variances, 0.4, 4) ** 0.5, 1)
        self._mean = self._mean + self._spread @ shift[:, None] * max(
            0, 1 - noise / 2 / (shift @ shift + 1e-300)
        )
        self._spread = self._spread @ (directions * stretch @ directions.T)
