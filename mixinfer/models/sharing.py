"""Which parameters the members of a joint model have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixinfer.likelihood import Likelihood, Parameter
from mixinfer.likelihood.names import renamed
from mixinfer.models.changes import is_pattern, matching
from mixinfer.priors import Prior
from mixinfer.support.validation import one_of

Shared = str | Sequence[str | Mapping[str, str]] | Mapping[str, str]
Names = dict[str, dict[str, str]]  # for each member: its own name for a parameter, and the common one
AGREEMENT = 2e-3  # of a prior's sd, in its quantiles; bounds that are far out make less difference than that


def _own_names(member: str, core: Likelihood) -> dict[str, bool]:
    """Those of its parameters and fixed rows, and whether a pattern may share each."""
    names = {row: not row.endswith("]") for row in core.fixed} | {each.name: each.shared for each in core.parameters}
    return {name.removeprefix(f"{member}."): public for name, public in names.items()}


def common_names(cores: Mapping[str, Likelihood], shared: Shared, signals: set[str]) -> tuple[Names, list[str]]:
    """What `shared` means for these members, and the names in it that only one of them has."""
    pairs: list[tuple[str, str]] = []
    for entry in [shared] if isinstance(shared, str | Mapping) else shared:
        pairs += entry.items() if isinstance(entry, Mapping) else [(entry, entry)]
    if not all(isinstance(name, str) for pair in pairs for name in pair):
        raise TypeError("shared takes names, as in ['lumi'], or maps one name to another, as in {'JES': 'jes'}.")
    own = {member: _own_names(member, core) for member, core in cores.items()}
    everywhere: dict[str, list[tuple[str, str]]] = {}
    for member in own:
        for name in own[member]:
            for key in (name, f"{member}.{name}"):
                everywhere.setdefault(key, []).append((member, name))
    common: Names = {member: {} for member in cores}
    # Files often give the same name to the statistics of different simulated events.
    simulation = {
        each.name.removeprefix(f"{member}.")
        for member, core in cores.items()
        for each in core.parameters
        if each.rows[0].endswith("]") and not each.shared
    }
    pairs = [pair for pair in pairs if pair[0] not in simulation]
    named = []
    for old, new in (pair for pair in pairs if pair[0] in everywhere or pair[0] not in signals):
        if old == new and is_pattern(old) and old not in everywhere:
            users = [[each for each in everywhere[name] if own[each[0]][each[1]]] for name in matching(old, everywhere)]
            if not (found := [each for members in users if len(members) > 1 for each in members]):
                raise ValueError(f"shared has {old!r}, but no name that matches it is in two of the models.")
            for member, name in found:
                common[member].setdefault(name, name)
            continue
        # A shapefactor has a parameter for each bin.
        bins = [] if old in everywhere else matching(f"{old}[*]", everywhere)
        for source in bins or [one_of(old, everywhere, "parameter to share")]:
            target = new + source.removeprefix(old)
            others = everywhere.get(target, [])
            named.append(name := others[0][1] if others else target)
            for member, own_name in (*everywhere[source], *others):
                common[member][own_name] = (
                    name if (member, own_name) in everywhere[source] else common[member].get(own_name, name)
                )
    for member, names in common.items():
        if len(set(names.values())) < len(names):
            twice = [name for name in names if list(names.values()).count(names[name]) > 1]
            raise ValueError(f"shared gives one name to {twice}, which are different parameters of {member!r}.")
    uses = [name for names in common.values() for name in names.values()]
    return common, [name for name in dict.fromkeys(named) if uses.count(name) < 2]


def with_common_names(cores: Mapping[str, Likelihood], common: Names, prefix: str) -> list[Likelihood]:
    """The cores, in which each common parameter is one and the same object. `prefix` is that of the joint model."""
    found: dict[str, tuple[str, Parameter | float]] = {}
    public = {each.name for core in cores.values() for each in core.parameters if each.shared}
    results = []
    for member, core in cores.items():
        names: dict[str, str] = {}
        for old, new in common[member].items():
            names |= dict.fromkeys((old, f"{prefix}{member}.{old}"), new if new in public else prefix + new)
        if names:
            core = renamed(core, lambda name, names=names: names.get(name, name))  # type: ignore[misc]
        own: dict[str, Parameter | float] = {**core.fixed, **{each.name: each for each in core.parameters}}
        for name in (name for name in own if name in names.values()):
            if name in found and not _agree(found[name][1], own[name]):
                first, second = (_described(each) for each in (found[name][1], own[name]))
                raise ValueError(
                    f"The shared parameter {name!r} is {first} in {found[name][0]!r}, but {second} in {member!r}. "
                    "Give both the same prior, with with_priors, or leave it out of shared."
                )
            found.setdefault(name, (member, own[name]))
        results.append(core)
    agreed = [replace(each, shared=True) for _, each in found.values() if isinstance(each, Parameter)]
    by_name = {each.name: each for each in agreed}
    return [
        replace(core, parameters=tuple(by_name.get(each.name, each) for each in core.parameters)) for core in results
    ]


def _described(parameter: Parameter | float) -> str:
    return str(parameter.bounded_prior) if isinstance(parameter, Parameter) else f"fixed at {parameter:g}"


def _agree(first: Parameter | float, second: Parameter | float) -> bool:
    if not (isinstance(first, Parameter) and isinstance(second, Parameter)):
        return first == second
    if first.rows != second.rows:
        return False
    if not (first.prior.proper and second.prior.proper):
        return (repr(first.prior), first.domain) == (repr(second.prior), second.domain)
    one, other = (_quantiles(each.bounded_prior) for each in (first, second))
    return bool(np.all(np.abs(one - other) <= AGREEMENT * first.prior.sd))


def _quantiles(prior: Prior) -> np.ndarray:
    return prior.quantile(np.array([-2.0, -1, 0, 1, 2]))
