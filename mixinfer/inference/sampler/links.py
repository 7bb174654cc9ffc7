"""Coordinates for the chains: unbounded, and with a curvature that is bounded too, as one step size must serve.

A coordinate u is clamped softly to y within the parameter's bounds, and a shape then gives the value.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_expit

from mixinfer.inference.expansion import expand
from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.likelihood.space import Space
from mixinfer.priors import Gamma, Normal, Prior, TruncatedNormal
from mixinfer.support.validation import Array

# x is centre + scale · y for a normal prior; centre · (scale · y)^power for a gamma; and else centre + scale · sinh y,
# whose logarithmic tails straighten the products of factors.
NORMAL, GAMMA, FLAT, TABULATED = range(4)
LINK = np.dtype(
    [(name, np.int64) for name in ("kind", "table")]
    + [(name, float) for name in ("centre", "scale", "power", "shape", "low", "high", "softness", "least", "most")]
)
LINEAR = 3.0  # posterior sds, within which a free factor's coordinate is nearly its value
NEAR = 8.0  # widths; a bound further out is a plain wall, which chains do not reach
STEP = 0.02  # in log density, between neighbours in a table, beyond what their slope foretells
TABLE_POINTS, TABLE_REACH = 8192, 9.0  # even in asinh of the distance in widths


class Links(Space):
    """For one experiment, given a value `t` and values `x` near its posterior's bulk."""

    def __init__(self, model: Likelihood, counts: Array, t: Array, x: Array) -> None:
        super().__init__(model.parameters)
        sds = _rough_sds(Cases.of(model, counts, t, model.values), x)
        self.links = np.zeros(self.size, LINK)
        self.width, middles = np.ones((self.size, 1)), model.space.values(model.space.centre)
        for prior, rows in self.blocks:
            for name, value in _shape_of(prior, sds[rows]).items():
                self.links[name][rows] = np.ravel(value)
            if self.links["kind"][rows][0] >= FLAT:
                ends = self._unshaped(x + sds * [-1, 1])[rows]
                self.width[rows] = np.minimum(np.ptp(ends, axis=1, keepdims=True) / 2, 1)
        low, high = self._unshaped(np.hstack(list(self.domain))).T
        middle, plain = self._unshaped(middles)[:, 0], self.links["kind"] < FLAT
        self.links["least"], self.links["most"] = low, high
        fitted = self._unshaped(x)[:, 0]
        self.links["low"] = np.where(plain & (np.minimum(middle, fitted) - low > NEAR), -np.inf, low)
        self.links["high"] = np.where(plain & (high - np.maximum(middle, fitted) > NEAR), np.inf, high)
        # A sharper clamp would force short steps; a softer one would bend the bulk.
        self.links["softness"] = np.minimum(0.4 * self.width[:, 0], (high - low) / 4)
        self.box[..., 0] = [
            np.where(np.isinf(self.links[side]), end, np.inf * sign)
            for side, end, sign in (("low", low, -1), ("high", high, 1))
        ]
        self.links["table"] = np.cumsum(self.links["kind"] == TABULATED) - 1
        self.centre = self.coordinates(np.where(model.values.free, x, middles))

    def _columns(self, *names: str) -> list[Array]:
        return [self.links[name][:, None] for name in names]

    @np.errstate(all="ignore")
    def _unshaped(self, x: Array) -> Array:
        kind, centre, scale, power = self._columns("kind", "centre", "scale", "power")
        linear = (x - centre) / scale
        rooted = np.maximum(x / centre, 0) ** (1 / power) / scale
        return np.where(kind == NORMAL, linear, np.where(kind == GAMMA, rooted, np.arcsinh(linear)))

    @np.errstate(all="ignore")
    def coordinates(self, x: Array) -> Array:
        low, high, softness = self._columns("low", "high", "softness")
        y = self._unshaped(x)
        above, below = (np.log(-np.expm1(-np.maximum(gap / softness, 1e-6))) for gap in (y - low, high - y))
        return y + softness * (above - below)

    @np.errstate(all="ignore")
    def _linked(self, u: Array) -> tuple[Array, Array]:
        """The values, and log dx/du."""
        x, log_slopes = np.array(u), np.zeros(u.shape)
        if len(rows := np.flatnonzero(np.isfinite(self.links["low"]) | np.isfinite(self.links["high"]))):
            low, high, softness = (each[rows] for each in self._columns("low", "high", "softness"))
            above, below = (u[rows] - low) / softness, (high - u[rows]) / softness
            raised = np.where(np.isfinite(low), low - softness * log_expit(-above), u[rows])
            x[rows], log_slopes[rows] = raised + softness * log_expit(below), log_expit(above) + log_expit(below)
        for _, rows in self.blocks:
            (kind, centre, scale, power), y = (
                (each[rows] for each in self._columns("kind", "centre", "scale", "power")),
                x[rows],
            )
            if kind[0] == GAMMA:
                log_slopes[rows] += (power - 1) * np.log(y)
                x[rows] = centre * (scale * y) ** power
            else:
                log_slopes[rows] += 0 if kind[0] == NORMAL else np.log(np.cosh(y))
                x[rows] = centre + scale * (y if kind[0] == NORMAL else np.sinh(y))
        return x, log_slopes

    def values(self, v: Array) -> Array:
        return self._linked(v)[0]

    def evaluate(self, v: Array) -> tuple[Array, Array]:
        x, log_slopes = self._linked(v)
        inside = x.clip(np.nextafter(self.domain[0], np.inf), np.nextafter(self.domain[1], -np.inf))
        return x, log_slopes + self._by_block(lambda prior, own: prior.logpdf(own), inside)

    def is_smooth_near(self, v: Array) -> bool:
        """Whether chains around `v` meet no wall and no step in a prior. Only then is the gradient's mean 0."""
        return not self._stepped and bool((np.abs(v - self.box) > NEAR / 2).all())

    @cached_property
    def _stepped(self) -> bool:
        densities = self.tables[:, 2:]
        # 12 below the top, chains hardly come.
        matters = densities[:, 1:-1] > densities.max(axis=1, keepdims=True, initial=-np.inf) - 12
        return bool((np.abs(np.diff(densities, 2)) * matters > STEP).any())

    @cached_property
    def tables(self) -> Array:
        """For each tabulated row: the table's centre and width, and then the log density."""
        rows, found = np.flatnonzero(self.links["kind"] == TABULATED), []
        offsets = np.sinh(np.linspace(-TABLE_REACH, TABLE_REACH, TABLE_POINTS))
        for part in np.array_split(offsets, 1 + self.size // 100) if len(rows) else ():
            with np.errstate(all="ignore"):
                found.append(self.evaluate(self.centre + self.width * part)[1][rows])
        densities = np.hstack(found) if found else np.empty((0, TABLE_POINTS))
        densities = np.where(densities < np.inf, np.maximum(densities, -1e6), -1e6)
        return np.ascontiguousarray(np.hstack([self.centre[rows], self.width[rows], densities]))


def _rough_sds(case: Cases, x: Array) -> Array:
    """The posterior's, for the free factors. They say where each should turn from linear to logarithmic."""
    values = case.model.values
    sds, rows = values.width.copy(), np.flatnonzero(values.free)
    if len(rows):
        # Rows in one column never share a bin, so one solve serves them all.
        columns, which = np.unique(case.model.reach.columns[rows], return_inverse=True)
        units = np.zeros((1, len(x), len(columns)))
        units[0, rows, which] = 1
        variances = expand(case, x).precision.solve(units)[0, rows, which]
        # A flat prior's sd is its range over 3.5. The other cap is for a factor that the data leave open.
        widest = np.minimum(np.diff(values.domain, axis=0)[0] / 3.5, 30 * values.scales(x))
        sds[rows, 0] = np.fmin(np.sqrt(np.abs(variances)), widest[rows, 0])
    return sds


def _shape_of(prior: Prior, sds: Array) -> dict[str, Any]:
    if isinstance(prior, Normal | TruncatedNormal):
        return {"kind": NORMAL, "centre": prior.measured, "scale": getattr(prior, "sigma", prior.sd), "power": 1}
    if isinstance(prior, Gamma):
        power = np.maximum(2, 1 / prior.shape)
        scale = 1 / (power * np.sqrt(prior.shape))
        return {"kind": GAMMA, "centre": prior.mean, "scale": scale, "power": power, "shape": prior.shape}
    if prior.is_free:
        return {"kind": TABULATED if getattr(prior, "exponent", 0) else FLAT, "scale": LINEAR * sds, "power": 1}
    low, middle, high = prior.quantile(np.array([-2.0, 0.0, 2.0]))
    skewed = math.isfinite(prior.lower) and high - middle > 2 * (middle - low)
    centre, scale = (prior.lower, (low + middle) / 2 - prior.lower) if skewed else (middle, (high - low) / 2)
    return {"kind": TABULATED, "centre": centre, "scale": scale, "power": 1}
