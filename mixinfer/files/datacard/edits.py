"""A card's `nuisance edit` lines. Their patterns are regular expressions for a whole name, or * for any."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator

from mixinfer.files.datacard.card import LOG_NORMAL, SHAPE, Card, Column, Effect, NuisanceLine, effect, sides
from mixinfer.support.validation import one_of

FORMS = {
    "add": "process channel name type value",
    "drop": "process channel name",
    "rename": "old new",
    "changepdf": "name type",
    "merge": "process channel kept merged",
    "split": "process channel old new1 new2 value1 value2",
    "freeze": "name",
    "flip": "process channel name",
}


def edit(card: Card, line: int, words: list[str]) -> None:
    command, words = one_of("".join(words[:1]), FORMS, "edit"), words[1:]
    if len(words) < len(FORMS[command].split()):
        raise ValueError(f"The form is: nuisance edit {command} {FORMS[command]}.")
    found = getattr(_Edit(card, line, words), command)(*words[: len(FORMS[command].split())])
    if not found and "ifexists" not in words:
        message = f"nuisance edit {command} {' '.join(words)} finds nothing to act on."
        if command in ("rename", "freeze") or (command not in ("add", "changepdf") and words[1] != "*"):
            raise ValueError(f"{message} If that is meant, add ifexists.")
        card.doubts.append(f"Line {line}: {message}")  # Combine goes on in these cases


def _matcher(pattern: str) -> Callable[[str], object]:
    try:
        return re.compile(".*" if pattern == "*" else pattern).fullmatch
    except (re.error, OverflowError, FutureWarning) as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}.") from None


def _in_quadrature(first: Effect, second: Effect) -> Effect:
    logs = [(math.log(one), math.log(other)) for one, other in zip(sides(first), sides(second), strict=True)]
    if any(one * other < 0 for one, other in logs):
        raise ValueError(f"{first} and {second} go in opposite directions, so they cannot be added in quadrature.")
    down, up = (math.exp(math.copysign(math.hypot(*pair), sum(pair))) for pair in logs)
    return down, up


def _converted(value: Effect, kind: str) -> float:
    """Between a log-normal's factor and a trG's slope."""
    if isinstance(value, tuple) or value > 100:
        raise ValueError(f"The entry {value} has no counterpart in {kind}.")
    return math.log(value) if kind == "trG" else math.exp(value)


class _Edit:
    """Each command says whether it found anything to act on."""

    def __init__(self, card: Card, line: int, options: list[str]) -> None:
        self.card, self.line, self.options = card, line, options

    def _columns(self, process: str, channel: str) -> list[Column]:
        processes, channels = _matcher(process), _matcher(channel.replace("+", r"\+"))
        return [column for column in self.card.rates if channels(column[0]) and processes(column[1])]

    def _named(self, pattern: str) -> list[NuisanceLine]:
        matches = _matcher(pattern)
        return [each for each in self.card.nuisances if matches(each.name)]

    def _taken(
        self, process: str, channel: str, nuisances: list[NuisanceLine]
    ) -> Iterator[tuple[NuisanceLine, Column, Effect]]:
        """Remove these effects."""
        for each in nuisances:
            for column in self._columns(process, channel):
                if column in each.effects:
                    yield each, column, each.effects.pop(column)

    def _put(self, name: str, kind: str, column: Column, value: Effect, option: str = "") -> NuisanceLine:
        target = next((each for each in self.card.nuisances if (each.name, each.kind) == (name, kind)), None)
        if target is None:
            self.card.nuisances.append(target := NuisanceLine(name, kind, self.line))
        if value and column in target.effects and option != "overwrite":
            if option != "addq" or kind not in LOG_NORMAL:
                advice = "Add overwrite, or for a log-normal addq."
                raise ValueError(f"{name} already acts on {column[1]} in {column[0]}. {advice}")
            value = _in_quadrature(target.effects[column], value)
        if value:
            target.effects[column] = value
        return target

    def _movable(self, nuisances: list[NuisanceLine]) -> list[NuisanceLine]:
        for each in nuisances:
            if each.kind in ("gmN", "unif"):
                raise ValueError(f"{each.name} is a {each.kind}, which cannot be renamed, merged or split.")
        return nuisances

    def add(self, process: str, channel: str, name: str, kind: str, value: str) -> bool:
        if SHAPE.fullmatch(kind) and effect(value, kind) == 1:
            raise ValueError("Combine ignores an added value of 1, even for a shape. Give the shape a line of its own.")
        if not SHAPE.fullmatch(kind):
            one_of(kind, (*LOG_NORMAL, "gmM", "trG", "shape"), "type to add")
        option = next((each for each in ("addq", "overwrite") if each in self.options[5:]), "")
        for column in (columns := self._columns(process, channel)):
            self._put(name, kind, column, effect(value, kind), option)
        return bool(columns)

    def drop(self, process: str, channel: str, name: str) -> bool:
        list(self._taken(process, channel, self._named(name)))
        return self._exist(process, channel, name)

    def _exist(self, process: str, channel: str, name: str) -> bool:
        return bool(self._named(name) and self._columns(process, channel))

    def rename(self, old: str, new: str) -> bool:
        everywhere, process, channel = len(self.options) < 4, "*", "*"
        if not everywhere:
            process, channel, old, new = self.options[:4]
        nuisances = self._movable([each for each in self.card.nuisances if each.name == old])
        for each, column, value in list(self._taken(process, channel, nuisances)):
            self._put(new, each.kind, column, value, "overwrite").templates[column] = each.templates.get(column, old)
        if everywhere:
            for each in nuisances:
                each.name = new
            self.card.renamed = {name: new if own == old else own for name, own in self.card.renamed.items()}
            self.card.renamed |= {old: new} if nuisances else {}
        return bool(nuisances and self._columns(process, channel))

    def changepdf(self, name: str, kind: str) -> bool:
        for each in self._named(name):
            kinds = {each.kind, kind}
            if not (kinds <= {*LOG_NORMAL, "trG"} or all(map(SHAPE.fullmatch, kinds))):
                raise ValueError(f"{each.name} can change among lnN, lnU and trG, or among shapes; not to {kind}.")
            if "trG" in kinds and len(kinds) > 1:
                each.effects = {column: _converted(value, kind) for column, value in each.effects.items()}
            each.kind = kind
        return bool(self._named(name))

    def merge(self, process: str, channel: str, kept: str, merged: str) -> bool:
        others = self._movable([each for each in self._named(merged) if each.name != kept])
        for each, column, value in list(self._taken(process, channel, others)):
            if each.kind not in LOG_NORMAL:
                raise ValueError(f"Only log-normals can be merged, and {each.name} is a {each.kind}.")
            self._put(kept, each.kind, column, value, "addq")
        return self._exist(process, channel, merged)

    def split(self, process: str, channel: str, old: str, *new: str) -> bool:
        for each, column, _ in list(self._taken(process, channel, self._movable(self._named(old)))):
            for name, value in zip(new[:2], new[2:], strict=True):
                self._put(name, each.kind, column, effect(value, each.kind), "overwrite")
        return self._exist(process, channel, old)

    def freeze(self, name: str) -> bool:
        """Combine looks among the constrained parameters only if no free one matches."""
        found = list(filter(_matcher(name), self.card.values)) or [each.name for each in self._named(name)]
        self.card.frozen.update(found)
        return bool(found)

    def flip(self, process: str, channel: str, name: str) -> bool:
        if not {"p2n", "n2p"} & {*self.options} or any(each.kind != "lnN" for each in self._named(name)):
            raise ValueError("flip acts on lnN only, and needs p2n or n2p.")
        for each, column, value in list(self._taken(process, channel, self._named(name))):
            down, up = sides(value)
            flipped = down != 1 and ("p2n" if down < 1 else "n2p") in self.options
            each.effects[column] = (1 / down, 1 / up) if flipped else value
        return self._exist(process, channel, name)
