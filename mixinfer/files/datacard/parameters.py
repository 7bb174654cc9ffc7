"""A card's parameters with their priors, and the factors that they put on whole processes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mixinfer.files.datacard.card import Card, NuisanceLine, Value
from mixinfer.files.datacard.formulas import Operand, parse_formula
from mixinfer.likelihood import Parameter
from mixinfer.likelihood.graph import SAME
from mixinfer.likelihood.modifiers import ONE, Formula, Operation, Scale
from mixinfer.likelihood.parameters import RESERVED, WHOLE_LINE
from mixinfer.priors import Flat, Gamma, Normal, Uniform
from mixinfer.priors.families import STANDARD, FreeFactor
from mixinfer.priors.split import SplitNormal
from mixinfer.support.validation import one_of, within

INTEREST = "r"
WIDE = 1000.0  # times its value; the range of a parameter that may have either sign, and states none
DEEPEST = 60  # operations within operations


def count_prior(count: Any, unit: Any = 1.0) -> Gamma:
    """A Poisson term times a flat density, for the count's mean in this unit."""
    return Gamma((count + 1) / unit, (count + 1) ** 0.5 / unit)


class CardParameters:
    """Only those that act on something are declared. `inits` gives the card's own rates; `starts` are Combine's."""

    def __init__(self, card: Card, mass: float | None) -> None:
        self._card, self._mass = card, mass
        self._lines: dict[str, list[NuisanceLine]] = {}
        for each in card.nuisances:
            if each.effects or each.kind == "param":
                self._lines.setdefault(each.name, []).append(each)
        self._formulas: dict[str, tuple[Operand, tuple[str, ...]] | None] = {}
        self.declared: dict[str, Parameter] = {}
        self.inits: dict[str, float] = {}
        self.starts: dict[str, float] = {}
        self.fixed: dict[str, float] = {}
        self.notes: list[str] = []

    def row(self, name: str) -> str:
        """Declare a parameter."""
        if name == INTEREST:
            raise ValueError(
                "r is the signal strength. To use it anywhere else makes a physics model, which is not supported."
            )
        name = name if name in self._lines else self._card.renamed.get(name, name)
        row = f"{name}_nuisance" if name in RESERVED else name
        if name not in self.declared:
            one_of(name, [name] if name in self._lines else [*self._card.values, *self._lines], "parameter")
            parameter, self.inits[row] = self._constrained(name) if name in self._lines else self._free(name)
            self.declared[name] = replace(parameter, name=row, shared=True)
            self.starts[row] = self.inits[row] + parameter.flat_under_count
            if name in self._card.frozen or parameter.bounds[0] == parameter.bounds[1]:
                self.fixed[row] = self.inits[row] = self.starts[row]
        return row

    def _constrained(self, name: str) -> tuple[Parameter, float]:
        """As in Combine, a rateParam of the same name has no say, not even in the range."""
        lines, found = self._lines[name], []
        for each in lines:
            with within(f"Line {each.line}"):
                found.append(_constraint(each))
        if len({(type(each.prior), each.prior.mean, each.prior.sd) for each, _ in found}) > 1:
            raise ValueError(f"Lines {[each.line for each in lines]} give {name} different priors.")
        parameter, init = found[0]
        for other, _ in found:
            parameter = parameter.within(*other.bounds)
        if not parameter.bounds[0] <= init <= parameter.bounds[1]:
            raise ValueError(f"Line {lines[0].line}: The value {init:g} of {name} lies outside its range.")
        return parameter, init

    def _free(self, name: str) -> tuple[Parameter, float]:
        value: Value = self._card.values[name]
        if value.bounds and value.bounds[0] == value.bounds[1]:
            return Parameter(name, STANDARD, bounds=value.bounds), value.init
        if value.bounds:
            return Parameter(name, FreeFactor(*value.bounds, value.init)), value.init
        if value.multiplies and value.init >= 0:
            return Parameter(name, Flat(typical=value.init or 1.0)), value.init
        reach = WIDE * max(abs(value.init), 1)
        if name not in self._card.frozen:
            self.notes.append(f"{name} has no stated range, so its prior is flat within ±{reach:g}.")
        return Parameter(name, FreeFactor(-reach, reach, value.init)), value.init

    def factor(self, name: str) -> Scale | Formula:
        """Of a rateParam."""
        if name not in self._card.expressions or name in self._card.values or name in self._lines:
            return Scale((self.row(name),))
        with within(f"Line {self._card.expressions[name].line}"):
            try:
                operand, rows = self._operand(name)
                if _depth(operand, {}) > DEEPEST:
                    raise RecursionError
            except RecursionError:
                raise ValueError(f"The formula of {name} is nested more than {DEEPEST} deep.") from None
        if not isinstance(operand, Operation):
            operand = Operation(SAME, ((1.0, operand, ONE) if isinstance(operand, str) else (operand, ONE, ONE),))
        return Formula(rows, rows, operand)

    def _operand(self, name: str) -> tuple[Operand, tuple[str, ...]]:
        """What a name stands for in a formula, and the rows that it reads."""
        card = self._card
        if name == "MH" and name not in (*card.values, *card.expressions, *self._lines):
            if self._mass is None:
                raise ValueError("Give the value of MH with mass= (--mass).")
            return float(self._mass), ()
        if name not in card.expressions or name in card.values or name in self._lines:
            return self.row(name), (self.row(name),)
        if name not in self._formulas:
            self._formulas[name], (_, text, names) = None, card.expressions[name]
            operands, rows = zip(*map(self._operand, names), strict=True)
            arguments = {f"@{index}": each for index, each in enumerate(operands)} | dict(
                zip(names, operands, strict=True)
            )
            self._formulas[name] = parse_formula(text, arguments), tuple(dict.fromkeys(sum(rows, ())))
        if (found := self._formulas[name]) is None:
            raise ValueError(f"The formula of {name} depends on itself.")
        return found

    def unranged(self) -> set[str]:
        """The rows of the `param` lines that state no range."""
        params = {each.name for each in self._card.nuisances if each.kind == "param"}
        return {each.name for name, each in self.declared.items() if name in params and each.bounds == WHOLE_LINE}

    def groups(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The rows of each group. A member that acts on nothing has none."""
        card = self._card
        known = {*(each.name for each in card.nuisances), *card.values, *card.expressions, *card.renamed}
        for group, names in card.groups.items():
            for name in (name for name in names if name not in known):
                with within(f"Group {group!r}"):
                    one_of(name, sorted(known), "nuisance")
            current = (card.renamed.get(name, name) for name in names)
            yield group, tuple(self.declared[name].name for name in current if name in self.declared)


def _depth(operand: Operand, known: dict[Operation, int]) -> int:
    if not isinstance(operand, Operation):
        return 0
    if operand not in known:
        known[operand] = 1 + max(_depth(each, known) for _, *pair in operand.terms for each in pair)
    return known[operand]


def _constraint(line: NuisanceLine) -> tuple[Parameter, float]:
    """The parameter, and its value at which the rates are as stated."""
    name, kind = line.name, line.kind.removesuffix("?")
    sizes = [each for each in line.effects.values() if isinstance(each, float)]
    if kind == "gmN":
        return Parameter(name, count_prior(line.arguments[0]), flat_under_count=True), line.arguments[0]
    if kind == "gmM":
        if len(set(sizes)) > 1:
            raise ValueError(f"A gmM has one uncertainty, but {name} has {sorted(set(sizes))}.")
        return Parameter(name, Gamma(1.0, sizes[0])), 1.0
    if kind == "param":
        mean, down, up = line.arguments
        return Parameter(
            name, Normal(mean, up) if up == down else SplitNormal(mean, down, up), bounds=line.bounds
        ), mean
    if kind in ("lnU", "shapeU", "unif"):
        prior = Uniform(*line.arguments or (-1.0, 1.0))
        return Parameter(name, prior), prior.mean
    if kind == "trG":  # cut where a yield would reach 0
        lower = max((-1 / each for each in sizes if each > 0), default=-math.inf)
        return Parameter(name, STANDARD, bounds=(lower, min((-1 / x for x in sizes if x < 0), default=math.inf))), 0.0
    return Parameter(name, STANDARD), 0.0
