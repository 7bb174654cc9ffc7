"""From the text of a datacard to a Card."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from mixinfer.files.datacard.card import (
    LINEAR,
    LOG_NORMAL,
    SHAPE,
    Card,
    FormulaLine,
    NuisanceLine,
    Shapes,
    Statistics,
    Value,
    effect,
    number,
)
from mixinfer.files.datacard.edits import edit
from mixinfer.support.validation import listed, one_of, within

Line = tuple[int, list[str]]
ARGUMENTS = dict.fromkeys((*LOG_NORMAL, *LINEAR, "gmM"), 0) | {"gmN": 1, "unif": 2}  # before the columns
DIRECTIVES = ("param", "rateParam", "extArg", "flatParam", "group", "autoMCStats", "edit")
REFUSED = {
    "discrete": "it switches between RooFit shapes",
    "constr": "it constrains the parameters of a physics model",
    "dFD": "use lnN, lnU, trG or unif",
    "dFD2": "use lnN, lnU, trG or unif",
    "shapeL": "Combine has dropped it too",
}


def parse(text: str) -> Card:
    card, lines = Card(), _lines(text)
    stated = _table(card, lines)
    for line, words in lines:
        with within(f"Line {line}"):
            if len(words) > 1:
                _statement(card, line, words)
                stated = None if words[1] == "edit" else stated
            elif line == len(text.splitlines()):
                raise ValueError(f"It holds only {words[0]!r}. Is the card cut short?")
    if stated is not None and stated != len(card.nuisances):
        hint = "Is the card cut short? If not, " if stated > len(card.nuisances) else "If they are all meant, "
        raise ValueError(f"kmax is {stated}, but {len(card.nuisances)} nuisances follow. {hint}write kmax *.")
    return card


def _lines(text: str) -> Iterator[Line]:
    for line, content in enumerate(text.splitlines(), 1):
        words = content.partition("#")[0].split()
        if words and not words[0].startswith("--"):
            yield line, words


def _bin(word: str) -> str:
    """Early cards number their bins and nuisances, and Combine named them so."""
    return f"bin{word}" if word.isdigit() else word


def _whole(word: str) -> int:
    if not number(word).is_integer():
        raise ValueError(f"{word!r} is not a whole number.")
    return int(number(word))


def _table(card: Card, lines: Iterator[Line]) -> int | None:
    """Read up to the rates, and give kmax. As in Combine, any other line up there is a title."""
    counts: dict[str, int] = {}
    bins: list[str] = []
    processes: list[list[str]] = []
    observed = None
    for line, (key, *words) in lines:
        with within(f"Line {line}"):
            if key in ("imax", "jmax", "kmax") and words[:1] != ["*"]:
                counts[key] = _whole("".join(words[:1]))
            elif key == "shapes":
                _shapes(card, line, words)
            elif key == "bin":
                card.bins, bins = card.bins or bins, list(map(_bin, words))
            elif key in ("observation", "Observation"):
                observed, card.lines["observation"] = list(map(number, words)), line
            elif key == "process":
                processes.append(words)
            elif key == "rate":
                card.lines["rate"] = line
                _columns(card, bins, processes, words)
                break
            elif words and (words[0] in ("lnN", "gmN", "rateParam", "autoMCStats")):
                raise ValueError(f"A {words[0]} line must come after the rate line, and none has come yet.")
    else:
        raise ValueError("There is no rate line, so this is no datacard, or it is cut short.")
    for key, found, what in (("imax", len(card.bins), "bins"), ("jmax", len({p for _, p in card.rates}) - 1, "")):
        if counts.get(key, found) != found:
            raise ValueError(f"{key} is {counts[key]}, but there are {found} {what or 'processes less one'}.")
    if observed is not None:
        if len(observed) != len(card.bins):
            where = f"Line {card.lines['observation']}"
            raise ValueError(f"{where}: There are {len(observed)} observations for {len(card.bins)} bins.")
        card.observed = dict(zip(card.bins, observed, strict=True))
    return counts.get("kmax")


def _shapes(card: Card, line: int, words: list[str]) -> None:
    if len(words) < 4 and words[2:] != ["FAKE"]:
        raise ValueError("A shapes line needs a process, a bin, a file and a histogram; or FAKE for the last two.")
    if (column := (_bin(words[1]), words[0])) in card.shapes:
        raise ValueError(f"Line {card.shapes[column].line} already gives the shapes of {words[0]} in {words[1]}.")
    card.shapes[column] = Shapes(line, *words[2:5])


def _columns(card: Card, bins: list[str], processes: list[list[str]], rates: list[str]) -> None:
    if len(processes) != 2 or not bins:
        raise ValueError("The rates need a bin line and two process lines above them: the names, and their numbers.")
    names, numbers = sorted(processes, key=lambda words: all(re.fullmatch(r"[-+]?\d+", each) for each in words))
    if not len(bins) == len(names) == len(numbers) == len(rates):
        raise ValueError(
            f"The bin, process and rate lines must be equally long, but have {len(bins)}, {len(names)}, "
            f"{len(numbers)} and {len(rates)} entries. Is the card cut short?"
        )
    card.bins = card.bins or list(dict.fromkeys(bins))
    if len(set(card.bins)) < len(card.bins) or set(card.bins) != set(bins):
        raise ValueError(f"The rates are in {listed(dict.fromkeys(bins))}, but the bins are {listed(card.bins)}.")
    card.signals = {name for name, each in zip(names, numbers, strict=True) if _whole(each) <= 0}
    for channel, name, each, rate in zip(bins, names, numbers, rates, strict=True):
        if (channel, name) in card.rates:
            raise ValueError(f"The process {name!r} is in the bin {channel!r} twice.")
        if name in card.signals and _whole(each) > 0:
            raise ValueError(f"The process {name!r} is a signal in one bin, and a background in another.")
        card.rates[channel, name] = number(rate)


def _statement(card: Card, line: int, words: list[str]) -> None:
    name, kind, *rest = words
    name = name.removesuffix("[nofloat]")
    if kind in REFUSED:
        raise ValueError(f"{kind} ({name}) is not supported: {REFUSED[kind]}.")
    if kind in ("rateParam", "extArg") and any(".root" in each for each in rest):
        raise ValueError(f"The {kind} {name!r} comes from a RooFit workspace, which cannot be read. State its value.")
    if not SHAPE.fullmatch(kind):
        one_of(kind, (*ARGUMENTS, "shape", "shapeN", *DIRECTIVES), "type of nuisance")
    if kind not in DIRECTIVES:
        card.nuisances.append(_nuisance(card, line, name, kind, rest))
    elif kind == "param":
        card.nuisances.append(_param(line, name, rest))
    elif kind == "rateParam":
        _rate_param(card, line, name, rest)
    elif kind == "extArg":
        if "".join(rest[1:]) == "[const]":
            rest = rest[:1]
            card.frozen.add(name)
        card.values.setdefault(name, _value(line, rest, multiplies=False))
    elif kind == "autoMCStats":
        if not 1 <= len(rest) <= 3 or rest[2:] not in ([], ["1"], ["2"]):
            raise ValueError("autoMCStats takes a threshold, then 0 or 1 to count the signal, then the mode, 1 or 2.")
        settings = Statistics(number(rest[0]), bool(rest[1:] and _whole(rest[1])), 2 if rest[2:] == ["2"] else 1)
        card.statistics |= dict.fromkeys(_matches(_bin(name), card.bins, "bin"), settings)
    elif kind == "group":
        if rest[:1] != ["+=" if name in card.groups else "="]:
            raise ValueError(f"A group starts as '{name} group = a b', and grows by '{name} group += c'.")
        card.groups.setdefault(name, []).extend(rest[1:])
    elif kind == "edit":
        edit(card, line, rest)


def _nuisance(card: Card, line: int, name: str, kind: str, words: list[str]) -> NuisanceLine:
    first = ARGUMENTS.get(kind, 0)
    entries, extra = words[first : first + len(card.rates)], words[first + len(card.rates) :]
    if len(entries) < len(card.rates):
        raise ValueError(f"{name} has {len(entries)} entries for {len(card.rates)} columns. Is the card cut short?")
    if extra and all(re.fullmatch(r"[-\d./]+", each) for each in extra):  # anything else is a comment
        card.doubts.append(
            f"Line {line} has {len(extra)} more entries than there are columns; Combine ignores them too."
        )
    effects = {
        column: value
        for column, word in zip(card.rates, entries, strict=True)
        if word != "-" and (value := effect(word, kind))
    }
    arguments = tuple(map(number, words[:first]))
    if kind == "gmN" and _whole(words[0]) < 0:
        raise ValueError(f"gmN takes a count of events, not {words[0]}.")
    own = f"theta{name}" if name[:1].isdigit() else name
    return NuisanceLine(
        own, kind, line, arguments, effects, dict.fromkeys(effects if SHAPE.fullmatch(kind) else (), name)
    )


def _range(words: Sequence[str]) -> tuple[float, float] | None:
    if not words:
        return None
    match = re.fullmatch(r"\[([^,]+),([^,]+)\]", "".join(words))
    if not match or number(match[1]) > number(match[2]):
        raise ValueError(f"A range is written [lower,upper], not {' '.join(words)[:40]!r}.")
    return number(match[1]), number(match[2])


def _param(line: int, name: str, words: list[str]) -> NuisanceLine:
    if len(words) < 2:
        raise ValueError("param takes a mean and an sd, or -down/+up in place of the sd.")
    two = re.fullmatch(r"-(.+)/\+(.+)", words[1])
    down, up = map(number, two.groups() if two else [words[1]] * 2)
    if min(down, up) <= 0:
        raise ValueError(f"The sd of a param must be above 0, not {words[1]}.")
    bounds = _range(words[2:] if "".join(words[2:3]).startswith("[") else [])
    return NuisanceLine(name, "param", line, (number(words[0]), down, up), bounds=bounds or (-math.inf, math.inf))


def _value(line: int, words: list[str], *, multiplies: bool) -> Value:
    init, bounds = number("".join(words[:1])), _range(words[1:])
    if bounds and not bounds[0] <= init <= bounds[1]:
        raise ValueError(f"The value {init:g} lies outside its range, {''.join(words[1:])}.")
    return Value(line, init, bounds, multiplies)


def _matches(pattern: str, names: Sequence[str], what: str) -> list[str]:
    if pattern in names or not set(pattern) & set("*?["):
        return [one_of(pattern, names, what)]
    if not (found := [each for each in names if fnmatchcase(each, pattern)]):
        raise ValueError(f"No {what} matches {pattern!r}. They are {listed(names)}.")
    return found


def _rate_param(card: Card, line: int, name: str, words: list[str]) -> None:
    """As in Combine, the first line with a name defines it."""
    if len(words) < 3:
        raise ValueError("rateParam takes a bin, a process, and a value or a formula with its arguments.")
    if len(words) == 3 or words[3].startswith("["):
        card.values.setdefault(name, _value(line, words[2:], multiplies=True))
    elif len(words) == 4:
        card.expressions.setdefault(name, FormulaLine(line, words[2], tuple(words[3].split(","))))
    else:
        raise ValueError("A formula and its list of arguments must each be written without spaces.")
    processes = _matches(words[1], list(dict.fromkeys(process for _, process in card.rates)), "process")
    for channel in _matches(_bin(words[0]), card.bins, "bin"):
        for column in ((channel, each) for each in processes if (channel, each) in card.rates):
            if name in card.factors.setdefault(column, []):
                card.doubts.append(f"Line {line} puts {name} on {column[1]} in {channel} again, so it applies twice.")
            card.factors[column].append(name)
