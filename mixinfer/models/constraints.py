"""HistFactory's constraint terms as priors: each term, times a flat density."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixinfer.likelihood.parameters import WHOLE_LINE, Parameter
from mixinfer.priors import Flat, Gamma, Normal, Prior
from mixinfer.priors.families import FreeFactor
from mixinfer.support.validation import Array, as_column, one_of

PER_BIN = ("staterror", "shapesys", "shapefactor")
FAR = 8.0  # standard deviations, beyond which a factor's normal prior need not be cut at 0
# The settings that each kind of parameter has, besides its bounds, its inits and whether it is fixed.
OWN_SETTINGS = {
    "alpha": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
    "normfactor": (),
    "shapefactor": (),
}


class Settings:
    """What a measurement states about one parameter of `size` entries, checked as pyhf checks it."""

    def __init__(self, stated: Mapping[str, Any], kind: str, size: int) -> None:
        self.kind, self.fixed, self._lists = kind, stated.get("fixed"), {}
        if not isinstance(self.fixed, bool | None):
            raise ValueError(f"fixed must be true or false, not {self.fixed!r}.")
        for key, values in stated.items():
            one_of(key, ("name", "fixed", "inits", "bounds", *OWN_SETTINGS[kind]), "setting")
            if key in ("name", "fixed"):
                continue
            if not isinstance(values, Sequence | np.ndarray) or len(values) != size:
                raise ValueError(f"{key} must be a list of length {size}, not {values!r}.")
            self._lists[key] = _intervals(values) if key == "bounds" else as_column(values, key).tolist()

    def entry(self, key: str, index: int, default: Any) -> Any:
        return self._lists[key][index] if key in self._lists else default

    def init(self, index: int) -> float:
        default = self.entry("auxdata", 0, 1.0) if self.kind == "lumi" else float(self.kind != "alpha")
        return self.entry("inits", index, default)

    def parameters(self, name: str, relative_sds: Array) -> list[Parameter]:
        """The entries that are not held at their inits. A negative relative sd is that of a negative yield."""
        if self.fixed:
            return []
        if self.kind == "lumi" and "sigmas" not in self._lists:
            raise ValueError("The measurement must give its sigmas, or fix it.")
        # Simulation statistics belong to one analysis, whatever they are called.
        shared, per_bin = self.kind not in ("staterror", "shapesys"), self.kind in PER_BIN
        entries = {index: self._term(index, sd) for index, sd in enumerate(relative_sds.tolist())}
        free = {index: entry for index, entry in entries.items() if entry}
        kinds = {(family, bounds) for family, _, bounds in free.values()}
        if per_bin and len(kinds) == 1 and self.kind != "shapefactor":
            (family, bounds), columns = kinds.pop(), np.array([each[1] for each in free.values()]).T[..., None]
            found = [Parameter(name, family(*columns), tuple(map(str, free)), shared, "", bounds, family is Gamma)]
        else:
            found = [
                Parameter(
                    f"{name}[{index}]" if per_bin else name,
                    family(*arguments),
                    None,
                    shared,
                    "",
                    bounds,
                    family is Gamma,
                )
                for index, (family, arguments, bounds) in free.items()
            ]
        for each in found:
            if each.bounds != WHOLE_LINE and not np.all(_has_room(each.prior, *each.bounds)):
                raise ValueError(f"The prior {each.bounded_prior} has next to no probability within its bounds.")
        return found

    def _term(self, index: int, relative_sd: float) -> tuple[Any, tuple[float, ...], tuple[float, float]] | None:
        """One entry's family, its arguments and its bounds; or None if it is held."""
        bounds = self.entry("bounds", index, None)
        if self.kind in ("normfactor", "shapefactor"):
            if bounds:
                return FreeFactor, (*bounds, self.init(index)), WHOLE_LINE
            # pyhf's upper bound of 10 is an optimizer's box. As a prior, it could fake a signal.
            return _unbounded, (self.init(index),), WHOLE_LINE
        if self.kind == "alpha":
            return Normal, (self.entry("auxdata", index, 0.0), 1.0), bounds or WHOLE_LINE
        # pyhf holds a bin with no uncertainty, unless told not to; then it gives it one of 100%.
        if self.kind != "lumi" and not relative_sd and self.fixed is None:
            return None
        if self.kind == "shapesys":
            events = (relative_sd or 1.0) ** -2
            shape, rate = self.entry("auxdata", index, events) + 1, self.entry("factors", index, events)
            if shape < 1 or rate <= 0:
                raise ValueError("Its auxdata must be 0 or more, and its factors above 0.")
            return Gamma, (shape / rate, math.sqrt(shape) / rate), bounds or WHOLE_LINE
        mean, sd = self.entry("auxdata", index, 1.0), self.entry("sigmas", index, abs(relative_sd) or 1.0)
        # A negative yield is a subtraction, whose error may well change its sign.
        uncut = relative_sd < 0 or (self.kind == "lumi" and mean > FAR * sd)
        return (Normal, (mean, sd), bounds or (WHOLE_LINE if uncut else (0.0, math.inf))) if sd else None


def _unbounded(init: float) -> Prior:
    return Flat(typical=init if init > 0 else 1.0)


def _has_room(prior: Prior, lower: float, upper: float) -> Array:
    return (lower < prior.quantile(np.array(6.0))) & (upper > prior.quantile(np.array(-6.0)))


def _intervals(values: Any) -> list[Any]:
    for pair in values:
        if np.shape(pair) != (2,) or not np.diff(as_column(pair, "bounds"))[0] > 0:
            raise ValueError(f"Each of its bounds must be [lower, upper], in that order, not {pair!r}.")
    return [(float(lower), float(upper)) for lower, upper in values]
