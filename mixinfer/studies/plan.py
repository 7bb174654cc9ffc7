"""Everything that decides a study's result, as one value that can be sent to a worker."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model
from mixinfer.results.record import Record
from mixinfer.studies.cells import find_cells
from mixinfer.studies.fitting import Fitter, Piece
from mixinfer.studies.pools import Pool
from mixinfer.studies.truth import Truth, hold_nuisances, with_exact_templates, with_fitted_factors
from mixinfer.support.validation import Array

# The second keeps each limit to about 1%, which is far below their spread between experiments.
TOLERANCE, LARGE_TOLERANCE = 0.05, 0.3
Result = tuple[Array, list[Piece]]  # one model's counts and curves


@dataclass(frozen=True, eq=False)
class Member:
    """One model's part in a study. `targets` holds its bin for each of the truth's cells."""

    fitter: Fitter
    targets: Array
    record: Record

    def counts(self, in_cells: Array) -> Array:
        counts = np.zeros((len(self.fitter.core.bins), len(in_cells)))
        np.add.at(counts, self.targets, in_cells.T)
        return counts.T


@dataclass(frozen=True, eq=False)
class Plan:
    truth: Truth
    members: tuple[Member, ...]
    seed: int
    depth: float
    chunk_size: int

    def run_chunk(self, index: int, size: int) -> list[Result]:
        """The first `size` experiments of a chunk, which has a random stream of its own."""
        # The signal is part of the seed, so that studies of different signals are independent.
        rng = np.random.default_rng([self.seed, index, int(np.float64(self.truth.signal).view(np.uint64))])
        rows = index * self.chunk_size + np.arange(size)
        in_cells = self.truth.draw(rng, self.chunk_size)[:size]
        counts = [each.counts(in_cells) for each in self.members]
        return [(own, each.fitter.fit(own, rows, self.depth)) for each, own in zip(self.members, counts, strict=True)]

    def with_exact_templates(self) -> Plan:
        def exact(member: Member) -> Member:
            core = with_exact_templates(member.fitter.core)
            kept = dict.fromkeys(each.name for each in core.parameters)
            nuisances, fixed = dict(member.record.nuisances), dict(member.record.fixed)
            fixed |= {name: "exact" for name in nuisances if name not in kept}
            record = replace(member.record, nuisances={name: nuisances[name] for name in kept}, fixed=fixed)
            return Member(replace(member.fitter, core=core), member.targets, record)

        truth = replace(self.truth, core=with_exact_templates(self.truth.core))
        return replace(self, truth=truth, members=tuple(map(exact, self.members)))

    def fingerprint(self) -> str:
        """A digest of what the plan computes. It probes the models, since their objects hold caches."""
        numbers = np.concatenate([np.ravel(part).astype(float) for part in self._probes()])
        words = [f"{each.fitter.method} {each.fitter.core.interest}" for each in self.members]
        words += [str(self.seed), *(f"{number:.9g}" for number in numbers)]
        words += ["floored"] * int(self._meets_floor())  # experiments drawn without the floors must not be resumed
        return hashlib.sha256(" ".join(words).encode()).hexdigest()

    def _meets_floor(self) -> bool:
        core = self.truth.core
        return core.signed and core.parts(np, 0.0, core.space.draw(np.random.default_rng(0), 1000))[0].min() < 0

    def _probes(self) -> Iterator[Any]:
        truth = self.truth
        yield [self.depth, self.chunk_size, truth.signal, truth.n_events or 0, *(truth.pool_sizes or ())]
        for core in (truth.core, *(each.fitter.core for each in self.members)):
            x, densities, *line = probes(core)
            with np.errstate(all="ignore"):
                yield from (x, densities, truth.rates(x) if core is truth.core else [], *line)
        for each in self.members:
            yield [each.fitter.tolerance, *each.targets]


@np.errstate(all="ignore")
def probes(core: Likelihood) -> list[Array]:
    """Four points, with the priors' densities and the rates there, which tell one model from another."""
    offsets = np.sin(np.arange(1.0, 1 + 4 * core.space.size)).reshape(-1, 4)
    x, densities = core.space.evaluate(core.space.centre + core.space.width * offsets)
    # A part that no parameter moves counts once.
    return [x, densities, *(each[:, :1] if (each == each[:, :1]).all() else each for each in core.line(x))]


def make_plan(
    models: Sequence[Model],
    source: Model | Pool,
    parameter: str,
    signal: float,
    n_events: int | None,
    nuisances: str | Mapping[str, Any],
    tolerance: float | None,
    depth: float,
    method: str,
    seed: int,
) -> Plan:
    pool = source if isinstance(source, Pool) else None
    generator = models[0] if isinstance(source, Pool) else source
    events = [pool.samples] if pool else [own for _, own in generator.views]
    generator, *models = (each.with_fixed_bins(events) for each in (generator, *models))
    true_core, *cores = (each.rate_model(parameter, n_events) for each in (generator, *models))
    true_core, notes = with_fitted_factors(true_core, generator.stated_counts(), nuisances)
    binnings = [[binning for binning, _ in model.views] for model in models]
    if any(len(each) != len(events) for each in binnings):
        raise ValueError(f"Every model needs as many channels as the source, {len(events)}.")
    # A supplied ratio says nothing of how its bins are filled, so its events do.
    cells = tuple(
        find_cells(channel, binning, others, own, pooled=pool is not None or binning.transform is not None)
        for channel, (binning, _), others, own in zip(
            true_core.channels, generator.views, zip(*binnings, strict=True), events, strict=True
        )
    )
    members = []
    for index, (model, core) in enumerate(zip(models, cores, strict=True)):
        offsets = np.cumsum([0, *(len(channel.bins) for channel in core.channels)])
        targets = np.concatenate([each.targets[index] + at for each, at in zip(cells, offsets, strict=False)])
        own = tolerance or (LARGE_TOLERANCE if core.large else TOLERANCE)
        members.append(Member(Fitter(core, own, method, seed), targets, model.record(core, n_events).noting(notes)))
    signals, backgrounds = map(len, pool.samples.values()) if pool else (0, 0)
    truth = Truth(
        hold_nuisances(true_core, signal, n_events, nuisances),
        signal,
        n_events,
        cells,
        (signals, backgrounds) if pool and not pool.replace else None,
    )
    # Each experiment needs matrices of this size at every node, which bounds the memory of a chunk.
    largest = max(max(core.space.size, 1) * max(core.space.size, len(core.bins)) for core in cores)
    return Plan(truth, tuple(members), seed, depth, int(np.clip(250_000 // largest, 2, 250)))
