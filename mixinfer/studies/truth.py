"""Drawing the counts of pseudo-experiments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.models.controls import fit_free_factors
from mixinfer.priors import Normal
from mixinfer.studies.cells import Cells
from mixinfer.support.validation import Array


@dataclass(frozen=True, eq=False)
class Truth:
    """What the experiments are drawn from. The parameters still free in `core` come from their priors.

    `pool_sizes` holds the signal and background events of a pool that is drawn from without replacement.
    """

    core: Likelihood
    signal: float
    n_events: int | None
    cells: tuple[Cells, ...]
    pool_sizes: tuple[int, int] | None = None

    def rates(self, x: Array) -> Array:
        """Expected signal and background events, of shape (2, cells, experiments)."""
        blocks = []
        for channel, cells, yields in zip(
            self.core.channels, self.cells, self.core.yields(self.signal, x), strict=True
        ):
            block = np.zeros((2, cells.shares.shape[1], x.shape[1]))
            for index, component in enumerate(channel.components):
                block[int(not component.signal)] += cells.spread(index, yields[index])
            blocks.append(block)
        return np.concatenate(blocks, axis=1) * ((self.n_events or 0) if self.core.conditional else 1)

    def expected(self) -> Array:
        """The Asimov counts, with every nuisance parameter at its nominal value; shape (1, cells)."""
        return self.rates(self.core.vector()).sum(axis=0).T

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Counts of shape (experiments, cells)."""
        rates = self.rates(self._nuisances(rng, size))
        if self.pool_sizes is None:
            return self._count(rng, rates.sum(axis=0).T)
        events = self._count(rng, rates.sum(axis=1).T)
        counts = np.zeros((size, rates.shape[1]), dtype=int)
        signals = [each.signal for each in self.core.channels[0].components]
        for name, wanted, held in zip(("signal", "background"), events.T, self.pool_sizes, strict=True):
            if wanted.max() > held:
                raise ValueError(
                    f"An experiment needs {wanted.max()} {name} events, but the pool holds {held}. "
                    "Draw with replace=True, or from a larger pool."
                )
            urn = np.rint(self.cells[0].shares[signals.index(name == "signal")] * held).astype(int)
            counts += [rng.multivariate_hypergeometric(urn, number) for number in wanted]
        return counts

    def _nuisances(self, rng: np.random.Generator, size: int) -> Array:
        """A normal parameter's rows need not be neighbours in that order, so they get their scores first."""
        core, x = self.core, np.empty((len(self.core.rows), size))
        owners = [each for each in core.parameters for _ in each.rows]
        for each, group in groupby(_order_of_draws(core), owners.__getitem__):
            rows, prior = list(group), each.bounded_prior if each.prior.proper else each.prior
            shape = len(rows), size
            x[rows] = rng.standard_normal(shape) if isinstance(each.prior, Normal) else prior.draw(rng, shape)
        for each in (each for each in core.parameters if isinstance(each.prior, Normal)):
            x[core.slices[each.name]] = each.bounded_prior.quantile(x[core.slices[each.name]])
        return x.clip(*core.values.domain)

    def _count(self, rng: np.random.Generator, means: Array) -> Array:
        if self.core.conditional:
            return rng.multinomial(self.n_events or 0, means / means.sum(axis=1, keepdims=True))
        return rng.poisson(np.maximum(means, 0))


def _order_of_draws(core: Likelihood) -> Array:
    """It is part of a checkpoint's format: the rows go by family, with cut normals as one of their own."""
    families: list[str] = []
    for each in core.parameters:
        prior = each.prior
        cut = isinstance(prior, Normal) and each.bounded_prior is not prior
        far = each.domain == (0, np.inf) and prior.mean > 8 * prior.sd  # so far from 0, a cut never counted
        truncated = np.broadcast_to(cut & ~np.ravel(far), len(each.rows))
        families += np.where(truncated, "TruncatedNormal", type(prior).__name__).tolist()
    return np.argsort(families, kind="stable")


def with_fitted_factors(
    core: Likelihood, counts: Mapping[str, Array], nuisances: str | Mapping[str, Any]
) -> tuple[Likelihood, tuple[str, ...]]:
    """The core with the free parameters that `nuisances` leaves open held where a file's own `counts` put them."""
    if not counts:
        return core, ()
    values, notes = fit_free_factors(core.fixing(nuisances) if isinstance(nuisances, Mapping) else core, counts)
    return core.fixing(values), notes


def hold_nuisances(
    core: Likelihood, signal: float, n_events: int | None, nuisances: str | Mapping[str, Any]
) -> Likelihood:
    """The core without the parameters that are not to be drawn."""
    held = dict(nuisances) if isinstance(nuisances, Mapping) else {}
    start = core.vector(held)
    for each in (each for each in core.parameters if each.name in held):
        value = np.asarray(held[each.name], dtype=float)
        if not (np.isfinite(value) & (value >= min(each.prior.lower, 0))).all():
            raise ValueError(f"The nuisance parameter {each.name!r} cannot be held at {held[each.name]}.")
    free = [each.name for each in core.parameters if not each.prior.proper and each.name not in held]

    def total(x: Array) -> float:
        return float(core.rates(np, signal, x).sum())

    def events_per_unit(name: str) -> float:
        return total(start + (np.array(core.rows) == name)[:, None]) - total(start)

    if n_events is not None and len(free) == 1:
        (name,) = free
        held[name] = start[core.rows.index(name), 0] + (n_events - total(start)) / events_per_unit(name)
        if held[name] < 0:
            raise ValueError(f"The signal and the known backgrounds already exceed n_events={n_events}.")
    elif n_events is not None and core.interest != "f":
        raise ValueError(
            "n_events goes with f, or with one background that is left free. Here the model itself says how "
            "many events there are; leave n_events out, or set them with nuisances={'b': ...}."
        )
    for name in (name for name in free if name not in held):
        # A background that is only a shape counts as one event for each unit, starting from one unit.
        if start[core.rows.index(name), 0] == 1 and np.isclose(events_per_unit(name), 1):
            raise ValueError(
                f"Nothing says how large the free background {name!r} is. Give n_events= (the expected "
                f"total), nuisances={{{name!r}: ...}}, or a proper prior."
            )
    if nuisances == "fixed":
        values = np.split(start[:, 0], np.cumsum([len(each.rows) for each in core.parameters]))
        held = {each.name: value for each, value in zip(core.parameters, values, strict=False)} | held
    return core.fixing(held)


def with_exact_templates(core: Likelihood) -> Likelihood:
    """The core with the simulation's statistics (the unnamed per-bin parameters) held at nominal values."""
    x = dict(zip(core.rows, core.vector()[:, 0], strict=True))
    statistics = [each for each in core.parameters if not each.shared and each.rows[0].endswith("]")]
    return core.fixing({each.name: [x[row] for row in each.rows] for each in statistics})
