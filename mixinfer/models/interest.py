"""What ``parameter=`` can name: the signal, one of several signals, any nuisance parameter, or a pair of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mixinfer.inference.surfaces import about
from mixinfer.likelihood import Likelihood
from mixinfer.results.record import MEANINGS, Record
from mixinfer.support.validation import Array, one_of

Prepare = Callable[[str | None], tuple[Likelihood, Array]]  # from f, s, mu or None to the core and the counts


def names_of(parameter: Any, alias: str | None) -> tuple[str, ...]:
    """None, one or two names. `alias` is what a workspace calls mu."""
    names = () if parameter is None else (parameter,) if isinstance(parameter, str) else parameter
    if not isinstance(names, Sequence) or len(names) > 2 or not all(isinstance(name, str) for name in names):
        raise ValueError(f"parameter must be one name for a curve, or two for a surface, not {parameter!r:.80}.")
    names = tuple("mu" if name == alias else name for name in names)
    if len(set(names)) < len(names) or sum(name in MEANINGS for name in names) > 1:
        raise ValueError(f"A surface needs two different parameters, but {names[0]!r} and {names[1]!r} are the same.")
    return names


def with_strengths(prepare: Prepare, names: Sequence[str]) -> tuple[Likelihood, Array]:
    """The core in the signal that `names` holds: f, s, mu or the default; or a strength for each of several signals."""
    signal = next((name for name in names if name in MEANINGS), None)
    core, counts = prepare(signal)
    if not (own := [name for name in names if name in core.own_strengths]):
        return core, counts
    if signal:
        raise ValueError(f"{signal} scales all the signals at once, so it cannot be told from {own[0]}.")
    return (core if core.interest == "mu" else prepare("mu")[0]).apart(own[0]), counts


def chosen(prepare: Prepare, names: tuple[str, ...]) -> tuple[Likelihood, Array]:
    """The core about one of the `names`. Of two, a signal's strength goes first, as its curves are the best."""
    core, counts = with_strengths(prepare, names)
    for name in (name for name in names if name != core.interest):
        if name in core.fixed or any(each.name == name and each.labels for each in core.parameters):
            kind = "is fixed" if name in core.fixed else "has a value for each bin"
            raise ValueError(f"{name!r} {kind}, and a likelihood can only be a function of one free number.")
        scalars = [each.name for each in core.parameters if each.labels is None]
        one_of(name, dict.fromkeys([*MEANINGS, *core.own_strengths, *scalars]), "parameter")
    if not names or core.interest in names:
        return core, counts
    first, *second = sorted(
        names, key=lambda name: next(each.prior.proper for each in core.parameters if each.name == name)
    )
    return about(core, counts, first, *second), counts


def without(record: Record, core: Likelihood, names: tuple[str, ...]) -> Record:
    """The record of a result in `names`, from that of the signal's curve."""
    record = replace(
        record,
        nuisances={name: prior for name, prior in record.nuisances.items() if name not in names},
        shared=tuple(name for name in record.shared if name not in names),
    )
    return record if core.guide is None else replace(record, parameter=core.interest, scales={})
