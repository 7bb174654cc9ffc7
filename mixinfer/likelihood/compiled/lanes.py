"""Sixteen numbers that compiled code treats as one, so that it reads like scalar code and runs in vector registers.

Numba does not keep short loops over chains in registers, and its exp and log take one number at a time. With this
type the kernel is several times faster. LLVM splits the vectors to suit any processor.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16  # chains: enough for their spread to give an error, and a multiple of any processor's vector width
_FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a small number's nearest integer in the last bits
# The first times a small integer is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its type does not say
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
inner: Any = njit(**_OPTIONS, no_cpython_wrapper=True)  # type: ignore[call-overload]
# Only entry points are cached: a cached inner function would be linked differently, and could round differently.
entry: Any = njit(**_OPTIONS, nogil=True, cache=True)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _spread(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors: a number stands for itself in every lane."""

    def vector(value: Any, kind: Any) -> Any:
        if kind == _LANES:
            return value
        number, undefined = context.cast(builder, value, kind, types.float64), ir.Constant(_FLOATS, ir.Undefined)
        first = builder.insert_element(undefined, number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, undefined, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))

    return list(map(vector, arguments, signature.args))


def _define(function: Any, instruction: str) -> None:
    def result(first: Any, second: Any) -> Any:
        return _LANES if _LANES in (first, second) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_spread(context, builder, signature, arguments), flags=["contract"])

    type_callable(function)(lambda context: result)
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous array whose last axis holds the lanes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=8)

    return _LANES(array, row), lower


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, row, _LANES), lower


def _on_vectors(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, *rest: make(builder, *_spread(context, builder, *rest))


@intrinsic
def lanes(typing: Any, value: Any) -> Any:
    return _LANES(value), _on_vectors(lambda builder, vector: vector)


@intrinsic
def if_less(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` where first < second, and `otherwise` elsewhere, which includes NaN."""

    def make(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)

    return _LANES(first, second, then, otherwise), _on_vectors(make)


def _integers(value: int) -> Any:
    return ir.Constant(_INTEGERS, [value] * LANES)


@intrinsic
def _power_of_two(typing: Any, rounded: Any) -> Any:
    """2ⁿ, from n + _ROUNDER."""

    def make(builder: Any, vector: Any) -> Any:
        biased = builder.add(builder.bitcast(vector, _INTEGERS), _integers(1023))
        return builder.bitcast(builder.shl(biased, _integers(52)), _FLOATS)

    return _LANES(rounded), _on_vectors(make)


@intrinsic
def _exponent(typing: Any, value: Any) -> Any:
    """2⁵² + 1023 + floor(log₂) of a positive number."""

    def make(builder: Any, vector: Any) -> Any:
        field = builder.lshr(builder.bitcast(vector, _INTEGERS), _integers(52))
        return builder.bitcast(builder.or_(field, _integers(0x433 << 52)), _FLOATS)

    return _LANES(value), _on_vectors(make)


_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))  # the next term is under 1e-14
_LOG_SERIES = tuple(2 / k for k in range(17, 0, -2))  # likewise


@inner
def exp(x: Any) -> Any:
    """Good to 14 digits, and level beyond ±700."""
    x = if_less(x, -700.0, -700.0, if_less(700.0, x, 700.0, x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest, series = x - twos * _LOG_2_HIGH - twos * _LOG_2_LOW, lanes(_EXP_SERIES[0])
    for k in range(1, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[k]
    return series * _power_of_two(rounded)


@inner
def log(x: Any) -> Any:
    """Good to 14 digits. It is −inf from 10⁻³⁰⁰ down, negative numbers and NaN included."""
    twos = _exponent(x * math.sqrt(2)) - (2.0**52 + 1023)
    rest = x * _power_of_two(_ROUNDER - twos)
    ratio, series = (rest - 1.0) / (rest + 1.0), lanes(_LOG_SERIES[0])
    square = ratio * ratio
    for k in range(1, len(_LOG_SERIES)):
        series = series * square + _LOG_SERIES[k]
    return if_less(1e-300, x, series * ratio + twos * math.log(2), -math.inf)


@inner
def softplus(x: Any) -> tuple[Any, Any]:
    """log(1 + eˣ), and its derivative."""
    small = exp(if_less(x, 0.0, x, 0.0 - x))
    rest = if_less(small, 1e-6, small * (1.0 - 0.5 * small), log(1.0 + small))
    return if_less(x, 0.0, rest, x + rest), if_less(x, 0.0, small, 1.0) / (1.0 + small)
