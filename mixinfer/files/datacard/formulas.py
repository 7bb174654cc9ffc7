"""A rateParam's formula as operations for the graph. The text is parsed, and never run."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping

from mixinfer.files.datacard.card import number
from mixinfer.likelihood.graph import EXP, FUNCTIONS, LOG, POSITIVE_PART, RECIPROCAL, SAME
from mixinfer.likelihood.modifiers import ONE, Operation
from mixinfer.support.validation import one_of

Operand = Operation | str | float
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|@\d{1,4}|x\[\d{1,4}\]|[A-Za-z_][\w:]*|\*\*|.")
LONGEST = 2000  # tokens


def _term(first: Operand, second: Operand) -> tuple[float, Operation | str, Operation | str]:
    size, one = (first, ONE) if isinstance(first, float) else (1.0, first)
    return (size * second, one, ONE) if isinstance(second, float) else (size, one, second)


def combined(function: int, *terms: tuple[Operand, Operand]) -> Operand:
    """The function of a sum of products. Numbers alone give a number, so that an exponent is known to be whole."""
    products = tuple(_term(*pair) for pair in terms)
    if any(first or second for _, first, second in products):
        return Operation(function, products)
    total = sum(each[0] for each in products)
    if function == POSITIVE_PART:
        return max(total, 0.0)
    try:
        return total if function == SAME else FUNCTIONS[function](math, total)
    except (ArithmeticError, ValueError):
        raise ValueError("A part of the formula is infinite or undefined.") from None


def _of(function: int, value: Operand, times: Operand = 1.0) -> Operand:
    return combined(function, (times, value))


def _power(base: Operand, exponent: Operand) -> Operand:
    if not (isinstance(exponent, float) and exponent.is_integer() and abs(exponent) <= 64):
        return _of(EXP, _of(LOG, base), exponent)
    if exponent < 0:
        return _of(RECIPROCAL, _power(base, -exponent))
    if exponent < 2:
        return base if exponent else 1.0
    half = _power(base, exponent // 2)
    return _of(SAME, _of(SAME, half, half), base) if exponent % 2 else _of(SAME, half, half)


def _excess(first: Operand, second: Operand) -> Operand:
    return combined(POSITIVE_PART, (1.0, first), (-1.0, second))


CALLS: dict[str, Callable[..., Operand]] = {
    "exp": lambda x: _of(EXP, x),
    "log": lambda x: _of(LOG, x),
    "log10": lambda x: _of(SAME, _of(LOG, x), 1 / math.log(10)),
    "sqrt": lambda x: _power(x, 0.5),
    "abs": lambda x: combined(SAME, (2.0, _excess(x, 0.0)), (-1.0, x)),
    "pow": _power,
    "max": lambda x, y: combined(SAME, (1.0, y), (1.0, _excess(x, y))),
    "min": lambda x, y: combined(SAME, (1.0, x), (-1.0, _excess(x, y))),
}


def parse_formula(text: str, arguments: Mapping[str, Operand]) -> Operand:
    """`arguments` holds what each of @0, @1 and so on stands for, and each argument's name."""
    tokens = _TOKEN.findall(text.strip("'\""))
    if len(tokens) > LONGEST:
        raise ValueError(f"A formula may have at most {LONGEST} symbols.")
    parser = _Parser(tokens, arguments)
    result = parser.sum()
    parser.expect("")
    return result


class _Parser:
    """By recursive descent, with ROOT's precedence."""

    def __init__(self, tokens: list[str], arguments: Mapping[str, Operand]) -> None:
        self.tokens, self.arguments = ["", *reversed(tokens)], arguments

    def take(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in choices else None

    def expect(self, token: str) -> None:
        if self.take(token) is None:
            found, wanted = (repr(each) if each else "its end" for each in (self.tokens[-1], token))
            raise ValueError(f"The formula has {found} in place of {wanted}. It can use + - * / ^, {', '.join(CALLS)}.")

    def sum(self) -> Operand:
        terms: list[tuple[Operand, Operand]] = [(1.0, self.product())]
        while sign := self.take("+", "-"):
            terms.append((float(f"{sign}1"), self.product()))
        return combined(SAME, *terms) if terms[1:] else terms[0][1]

    def product(self) -> Operand:
        result = self.signed()
        while symbol := self.take("*", "/"):
            result = _of(SAME, result, self.signed() if symbol == "*" else _of(RECIPROCAL, self.signed()))
        return result

    def signed(self) -> Operand:
        if sign := self.take("+", "-"):
            return _of(SAME, self.signed(), float(f"{sign}1"))
        base = self.atom()
        return _power(base, self.signed()) if self.take("^", "**") else base

    def atom(self) -> Operand:
        if not self.tokens[-1]:
            raise ValueError("The formula ends too early.")
        token = self.tokens.pop()
        if token == "(":
            inner = self.sum()
            self.expect(")")
            return inner
        if token[0].isdigit() or token[0] == ".":
            return number(token)
        if not self.take("("):
            return self.arguments[one_of(re.sub(r"x\[(\d+)\]", r"@\1", token), self.arguments, "argument")]
        name = token.removeprefix("TMath::").removeprefix("std::").lower()
        call, values = CALLS[one_of({"power": "pow", "fabs": "abs"}.get(name, name), CALLS, "function")], [self.sum()]
        for _ in range(call.__code__.co_argcount - 1):
            self.expect(",")
            values.append(self.sum())
        self.expect(")")
        return call(*values)
