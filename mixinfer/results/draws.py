"""Weighted draws from the joint posterior of the signal and the nuisance parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array

RESAMPLED = 4000  # as many as PyMC gives by default, in four chains
ENOUGH_EFFECTIVE = 400  # draws, as Vehtari et al. (2021) advise
Layout = Mapping[str, tuple[slice, tuple[str, ...] | None]]  # each parameter's rows, and its labels if it is a vector


@dataclass(frozen=True, eq=False)
class Draws:
    """The signal `t`, nuisance values `x` with shape (rows, draws), and weights that sum to 1.

    Draws from Markov chains have equal weights, and come one whole chain after another. Others have `chains` of 0.
    """

    t: Array
    x: Array
    weights: Array
    method: str
    effective: float
    findings: tuple[Finding, ...] = ()
    chains: int = 0

    @cached_property
    def _by_signal(self) -> tuple[Array, Array]:
        """Their order, and the running weight. Even steps through it represent the signal with next to no noise."""
        order = np.argsort(self.t, kind="stable")
        return order, np.cumsum(self.weights[order])

    def resampled(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of equal weight, in random order."""
        order, running = self._by_signal
        chosen = order[np.searchsorted(running, (rng.permutation(size) + rng.random(size)) / size * running[-1])]
        return self.t[chosen], self.x[:, chosen]

    def for_arviz(self, interest: str, layout: Layout) -> Any:
        import arviz as az
        import xarray as xr

        size = min(RESAMPLED, int(self.effective)) // 4 * 4 or 4
        t, x = (self.t, self.x) if self.chains else self.resampled(size, np.random.default_rng(0))
        shape = (self.chains or 4, -1)
        variables: dict[str, Any] = {interest: (("chain", "draw"), t.reshape(shape))}
        coordinates: dict[str, Sequence[Any]] = {"chain": range(shape[0]), "draw": range(len(t) // shape[0])}
        for name, (rows, labels) in layout.items():
            values = x[rows].T.reshape(*shape, rows.stop - rows.start)
            variables[name] = (
                (("chain", "draw", f"{name}_bin"), values) if labels else (("chain", "draw"), values[..., 0])
            )
            coordinates |= {f"{name}_bin": list(labels)} if labels else {}
        tree = xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coordinates, {"method": self.method})})
        return getattr(az, "from_datatree", lambda same: same)(tree)  # ArviZ before 1.0 has a class of its own
