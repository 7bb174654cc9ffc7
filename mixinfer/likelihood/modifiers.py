"""How parameters change a component's yields. Each formula serves NumPy and PyTensor alike.

Yields have shape (bins, points). A modifier names the parameter entries that it reads in `rows`, and
receives their values with shape (rows, points).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mixinfer.support.validation import Array

ONE = ""  # the row of a factor that is always 1


class Modifier(Protocol):
    @property
    def rows(self) -> tuple[str, ...]: ...

    def apply(self, xp: Any, yields: Any, values: Any) -> Any: ...


@dataclass(frozen=True, eq=False)
class Scale:
    """One factor on all bins, or one on each."""

    rows: tuple[str, ...]

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields * values


@dataclass(frozen=True, eq=False)
class Normalize:
    """Makes the yields so far sum to `total`."""

    total: float
    rows: tuple[str, ...] = ()

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields * (self.total / yields.sum(axis=0, keepdims=True))


@dataclass(frozen=True, eq=False)
class _TwoSided:
    rows: tuple[str, ...]
    down: Array  # (bins or 1, rows): the change at −1
    up: Array

    def change(self, xp: Any, values: Any) -> Any:
        """Straight beyond ±1, with two continuous derivatives within (HistFactory's code 4p)."""
        square = xp.minimum(values * values, 1.0)
        smooth_size = square * (15 / 8 + square * (square * (3 / 8) - 10 / 8)) * xp.maximum(abs(values), 1.0)
        return xp.dot((self.up - self.down) / 2, values) + xp.dot((self.up + self.down) / 2, smooth_size)


class Shift(_TwoSided):
    """Adds to the yields, which can turn negative (HistFactory's histosys)."""

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields + self.change(xp, values)


class Morph(_TwoSided):
    """Adds to the log yields, which therefore stay positive."""

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields * xp.exp(self.change(xp, values))


@dataclass(frozen=True, eq=False)
class Wiggle:
    """Each bin has a parameter of its own, which adds `sizes` to the log yield at +1."""

    rows: tuple[str, ...]
    sizes: Array  # (bins,)

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields * xp.exp(self.sizes[:, None] * values)


@dataclass(frozen=True, eq=False)
class NormSys:
    """Factors of `down` at −1 and `up` at +1: exponential beyond, polynomial within (HistFactory's code 4)."""

    rows: tuple[str, ...]
    down: Array  # (rows,)
    up: Array

    @cached_property
    def _coefficients(self) -> Array:
        """Of θ to θ⁶, matching the exponentials' value, slope and curvature at ±1."""
        k = np.arange(1, 7)
        at_up, at_down = np.array([k**0, k, k * (k - 1)]), np.array([k**0, -k, k * (k - 1)]) * (-1) ** k
        up, down, log_up, log_down = self.up, self.down, np.log(self.up), np.log(self.down)
        wanted = [up - 1, up * log_up, up * log_up**2, down - 1, -down * log_down, down * log_down**2]
        return np.linalg.solve(np.vstack([at_up, at_down]), np.array(wanted))[:, :, None]

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        within = xp.clip(values, -1.0, 1.0)
        polynomial = self._coefficients[-1] * within
        for coefficient in self._coefficients[-2::-1]:
            polynomial += coefficient
            polynomial *= within
        beyond = values - within
        log_up, log_down = np.log(self.up[None]), np.log(self.down[None])
        exponent = xp.dot((log_up - log_down) / 2, beyond) + xp.dot((log_up + log_down) / 2, abs(beyond))
        return yields * (xp.prod(1 + polynomial, axis=0, keepdims=True) * xp.exp(exponent))


@dataclass(frozen=True, eq=False)
class Share:
    """Multiplies by a logistic function of the parameters, relative to its value where they are 0."""

    rows: tuple[str, ...]
    logit: Array  # (bins, 1)
    slopes: Array  # (bins, rows)

    def apply(self, xp: Any, yields: Any, values: Any) -> Any:
        return yields * (1 + np.exp(-self.logit)) / (1 + xp.exp(-self.logit - xp.dot(self.slopes, values)))
