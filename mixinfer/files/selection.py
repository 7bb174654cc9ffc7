"""Conditions on events. They are parsed and worked out here, and never run as code."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from mixinfer.support.validation import Array, first_rows, one_of

MAX_LENGTH = 2000  # characters; definitions that use each other can double it at each step
MAX_DEPTH = 50  # well within Python's limit on recursion

# A comparison with NaN is undecided, and a failure is 0. In this order, "and" is a minimum and "or" a maximum.
UNDECIDED, PASSES = np.int8(1), np.int8(2)

FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "isnan", "isfinite")
}
ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
COMPARISONS: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# As words, these bind more loosely than comparisons, so "a > 1 & b > 2" means what it appears to.
LOGIC = {"&": " and ", "|": " or ", "!": " not ", "~": " not "}
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]+`|(?<![\w.])[^\W\d]\w*+(?:\.[^\W\d_]\w*)*(?!:)|&&?|\|\|?|!(?!=)|~|[\n#]""")
# Python's other reserved words, such as "class", can only be names of columns.
GRAMMAR = {"and", "or", "not", "True", "False", "in", "is", "if", "else", "for"}
KEEP_WHOLE = {np.add, np.subtract, np.multiply, np.mod, np.negative, np.positive, np.abs}
LARGEST_WHOLE = 9e18  # safely within 64 bits

Term = Callable[[Mapping[str, Array]], Any]


class Selection:
    """A condition such as ``"energy > 10 and abs(eta) < 2.5"``, with the `names` of the columns it uses."""

    _kind = "selection"
    _advice = "Write comparisons joined by and, or, not, as in \"energy > 10 and label == 's'\""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"A {self._kind} can have at most {MAX_LENGTH} characters, not {len(text)}.")
        self.text = text
        self.names: list[str] = []
        self._quoted: dict[str, str] = {}
        try:
            tree = ast.parse(TOKEN.sub(self._translate, text).strip(), mode="eval")
        except (SyntaxError, RecursionError, MemoryError):
            lone = ", since equality is written ==" * bool(re.search(r"(?<![=!<>])=(?!=)", text))
            raise self._refusal(f"it is not a well-formed condition{lone}") from None
        self._whole = self._compile(tree.body)
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        self._labels = {each for each in constants if isinstance(each, str)}

    def _compile(self, node: ast.expr) -> Term:
        condition = self._logic(node, 0)
        if not self.names:
            raise self._refusal("it names no column")
        return condition

    def _evaluate(self, columns: Mapping[str, Array]) -> Any:
        self._refuse_other_spellings(columns)
        try:
            with np.errstate(all="ignore"):
                return self._whole(columns)
        except TypeError:
            raise self._refusal("it mixes text with numbers") from None

    def rows(self, columns: Mapping[str, Array], start: int = 0) -> Array:
        """The positions of the events that pass. A message counts rows as if these began at `start`."""
        verdicts = self._evaluate(columns)
        if (undecided := verdicts == UNDECIDED).any():
            raise ValueError(
                f"The selection {self.text!r} meets NaN or a blank in {first_rows(np.pad(undecided, (start, 0)))}. "
                'Say what to do with those events, as in "isfinite(x) and x > 1" or "tag != \'\'".'
            )
        return np.flatnonzero(verdicts == PASSES)

    def _refuse_other_spellings(self, columns: Mapping[str, Array]) -> None:
        """A label typed as "Signal" or "signal." would fail a test for "signal", and its event be lost."""
        meant = {_plain(label): label for label in self._labels if label}
        for name in (name for name in self.names if meant and columns[name].dtype.kind == "U"):
            for label in sorted({*np.unique(columns[name]).tolist()} - self._labels):
                if _plain(label) in meant:
                    raise ValueError(
                        f"Column {name!r} holds {label!r}, which may or may not be the {meant[_plain(label)]!r} of the "
                        f'selection. Correct it, or name both, with "or {name} == {label!r}" or '
                        f'"and {name} != {label!r}".'
                    )

    def _refusal(self, cause: str) -> ValueError:
        cause = re.sub(r"_quoted_name_\d+", lambda match: self._quoted.get(match[0], match[0]), cause)
        return ValueError(
            f"Cannot use the {self._kind} {self.text!r}: {cause}. {self._advice}, with `backticks` around names that "
            "hold other signs."
        )

    def _translate(self, token: re.Match[str]) -> str:
        text = token[0]
        if text == "#":
            raise self._refusal("# is not allowed")
        is_word = text[0].isalpha() or text[0] == "_"
        # Python would take a dot for an attribute, and would respell letters such as µ.
        odd = "." in text or not text.isascii() or (keyword.iskeyword(text) and text not in GRAMMAR)
        if text[0] == "`" or (is_word and odd):
            stand_in = f"_quoted_name_{len(self._quoted)}"
            self._quoted[stand_in] = text.strip("`")
            return f" {stand_in} "
        return " " if text == "\n" else LOGIC.get(text[0], text)

    def _logic(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self._refusal(f"it is nested more than {MAX_DEPTH} deep")
        match node:
            case ast.BoolOp(op, values):
                join = np.minimum if isinstance(op, ast.And) else np.maximum
                parts = [self._logic(value, depth + 1) for value in values]
                return lambda columns: reduce(join, (part(columns) for part in parts))
            case ast.UnaryOp(ast.Not(), operand):
                part = self._logic(operand, depth + 1)
                return lambda columns: PASSES - part(columns)
            case ast.Compare(left, ops, others) if all(type(op) in COMPARISONS for op in ops):
                terms = [self._value(value, depth + 1) for value in (left, *others)]
                return lambda columns: _compare(ops, [term(columns) for term in terms])
        flag = self._value(node, depth)
        return lambda columns: self._flag(flag(columns), ast.unparse(node))

    def _flag(self, values: Any, name: str) -> Array:
        if not np.all((values == 0) | (values == 1) | np.isnan(values)):
            raise self._refusal(f"{name} is not true or false, so it needs a comparison")
        return _compare([ast.Eq()], [values, 1])

    def _value(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self._refusal(f"it is nested more than {MAX_DEPTH} deep")
        match node:
            case ast.Constant(constant) if isinstance(constant, str | float | int):
                return lambda columns: constant
            case ast.UnaryOp(ast.USub(), ast.Constant(number)) if isinstance(number, float | int):
                return lambda columns: -number  # a plain number is compared at the column's own precision
            case ast.Name(word) if word in ("true", "false"):
                return lambda columns: word == "true"
            case ast.Name(word):
                name = self._quoted.get(word, word)
                self.names += [name] * (name not in self.names)
                return lambda columns: columns[name]
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                function, operands = ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in ARITHMETIC:
                function, operands = ARITHMETIC[type(sign)], [operand]
            case ast.Call(ast.Name(word), [argument], []):
                function, operands = FUNCTIONS[one_of(word, FUNCTIONS, "selection function")], [argument]
            case ast.Subscript(ast.Name(word)):
                raise self._refusal(f"it cannot pick from a list for each event, so save {word}'s entry as a column")
            case _:
                raise self._refusal(f"{ast.unparse(node)} is not allowed")
        terms = [self._value(operand, depth + 1) for operand in operands]
        return lambda columns: _calculate(function, [np.asarray(term(columns)) for term in terms])


class Expression(Selection):
    """A number for each event, such as ``"xsec * lumi * genWeight / sumw"``. In it, a condition counts as 1 or 0."""

    _kind, _advice = "formula", 'Write arithmetic on columns, as in "xsec * genWeight * (n_jets > 1)"'

    def _compile(self, node: ast.expr) -> Term:
        return self._value(node, 0)

    def values(self, columns: Mapping[str, Array]) -> Any:
        """NaN where a value is missing. A formula of constants gives a single number."""
        return self._evaluate(columns)

    def _value(self, node: ast.expr, depth: int) -> Term:
        compares = isinstance(node, ast.Compare) and all(type(op) in COMPARISONS for op in node.ops)
        if compares or isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not):
            condition = self._logic(node, depth)
            return lambda columns: np.array([0, np.nan, 1])[condition(columns)]
        return super()._value(node, depth)


def names_in(text: str) -> list[str]:
    """The words of a formula or a condition, among which are the names that it uses."""
    return [token.strip("`") for token in TOKEN.findall(text)]


def expanded(text: str, definitions: Mapping[str, Any]) -> str:
    """The text with each defined name written out. Within its own definition, a name is the file's column."""

    def written_out(token: re.Match[str]) -> str:
        if (name := token[0].strip("`")) not in definitions:
            return token[0]
        inner = expanded(str(definitions[name]), {key: each for key, each in definitions.items() if key != name})
        if len(inner) > MAX_LENGTH:
            raise ValueError(f"The definition of {name!r} comes to over {MAX_LENGTH} characters.")
        return f"({inner})"

    return TOKEN.sub(written_out, text) if definitions else text


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip(". ")


def _calculate(function: Any, operands: list[Array]) -> Any:
    """In doubles, where small types cannot wrap round nor powers run for ever; exactly, where whole numbers allow."""
    result = function(*(each.astype(float, casting="safe") for each in operands))
    whole = function in KEEP_WHOLE and all(each.dtype.kind in "iu" for each in operands)
    if not (whole and np.abs(result).max(initial=0) < LARGEST_WHOLE):
        return result
    kind = np.int64 if all(each.max(initial=0) < LARGEST_WHOLE for each in operands) else object
    return np.asarray(function(*(each.astype(kind) for each in operands)), dtype=np.int64)


def _compare(ops: list[ast.cmpop], values: list[Any]) -> Array:
    verdicts = [
        np.where(
            _missing(left, right) | _missing(right, left),
            UNDECIDED,
            PASSES * COMPARISONS[type(op)](left, right),
        )
        for op, left, right in zip(ops, values, values[1:], strict=False)
    ]
    return reduce(np.minimum, verdicts)


def _missing(values: Any, other: Any) -> Any:
    """Where there is NaN, or blank text that is not being tested for."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        return (values == "") & (other != "")
    return values != values
