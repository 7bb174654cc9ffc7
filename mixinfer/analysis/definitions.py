"""Which of an analysis file's definitions have an effect. One that has none is most likely a misspelt name."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from mixinfer.analysis.channels import SCORE
from mixinfer.analysis.events import ID, weight_like
from mixinfer.analysis.settings import AnalysisSettings, EventSource, SimulatedSource
from mixinfer.files.selection import names_in


def idle_definitions(settings: AnalysisSettings) -> list[tuple[AnalysisSettings | EventSource, str]]:
    """Each name that nothing uses, with the section that defines it.

    Samples that share a definition, as they do one from [simulation], need only one of them to use it.
    """
    sources = settings.sources
    used = [_used_by(each, settings) for each in sources]
    anywhere = set().union(*used)
    own = {pair for each, names in zip(sources, used, strict=True) for pair in each.define.items() if pair[0] in names}
    idle: list[tuple[AnalysisSettings | EventSource, str]] = [
        (settings, x) for x in settings.define if x not in anywhere
    ]
    return idle + [(each, pair[0]) for each in sources for pair in each.define.items() if pair not in own]


def _used_by(source: EventSource, settings: AnalysisSettings) -> set[str]:
    define = settings.define | source.define
    # These are columns, which may be spelt in any case, or patterns; some are taken without being named.
    columns = [source.score or settings.score or SCORE, source.weight, settings.features]
    formulas: list[Any] = [source.condition, settings.selection]
    formulas += [[each.selection, each.variables] for each in settings.channels.values()]
    if isinstance(source, SimulatedSource):
        columns += [source.id or settings.id or ID, weight_like(list(define)) if source.weight is None else None]
        columns += [msgspec.to_builtins(source.variations)]
    patterns = [text.casefold() for text in _texts(columns)]
    waiting = [name for name in define if any(fnmatchcase(name.casefold(), each) for each in patterns)]
    waiting += [name for text in _texts([formulas, columns]) for name in names_in(text)]
    used = set()
    while waiting:
        if (name := waiting.pop()) in define and name not in used:
            used.add(name)
            waiting += names_in(str(define[name]))
    return used


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def refuse_idle_definitions(settings: AnalysisSettings) -> None:
    roles = {id(each): role for role, each in settings.samples.items()} | {id(settings): "top of the file"}
    for section, name in idle_definitions(settings):
        raise ValueError(
            f"The {roles.get(id(section), 'section of real events')} defines {name!r}, which no weight, score, "
            "feature, selection or channel uses. Correct its spelling, or delete it."
        )
