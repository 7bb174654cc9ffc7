"""The same likelihood under other names, so that it can be joined to others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from mixinfer.likelihood.model import Likelihood
from mixinfer.likelihood.modifiers import Component


def renamed(core: Likelihood, rename: Callable[[str], str], channel_prefix: str = "") -> Likelihood:
    """`rename` takes the name of a parameter, or a fixed row. The parameter of interest keeps its name."""
    parameters = [replace(each, name=rename(each.name)) for each in core.parameters]
    rows = {row: rename(row) for row in core.fixed}
    for old, new in zip(core.parameters, parameters, strict=True):
        rows |= zip(old.rows, new.rows, strict=True)

    def component(old: Component) -> Component:
        modifiers = (replace(each, rows=tuple(rows.get(row, row) for row in each.rows)) for each in old.modifiers)
        return replace(old, modifiers=tuple(modifiers))

    channels = (
        replace(each, name=channel_prefix + each.name, components=tuple(map(component, each.components)))
        for each in core.channels
    )
    fixed = {rows[row]: value for row, value in core.fixed.items()}
    return replace(core, channels=tuple(channels), parameters=tuple(parameters), fixed=fixed)
