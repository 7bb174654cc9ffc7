"""One column of a card as a component, with Combine's interpolation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mixinfer.files.datacard.card import LINEAR, SHAPE, Card, Column, NuisanceLine, sides
from mixinfer.files.datacard.parameters import CardParameters
from mixinfer.files.datacard.templates import ShapeFiles
from mixinfer.likelihood import Component
from mixinfer.likelihood.graph import SAME
from mixinfer.likelihood.modifiers import ONE, FlooredShift, Formula, Modifier, Morph, Normalize, Operation, Scale
from mixinfer.support.validation import Array

FROM_TEMPLATE = -1.0  # as a rate or an observation
SMOOTH_WITHIN = 0.5  # σ; where the two sides of a log-normal are joined
NO_CHANGE = 1e-3  # of a total, below which Combine ignores a shape's effect on it
ROUNDING = 3e-7  # of a bin's content, in single precision


class Process(NamedTuple):
    """`sds` are the errors of the nominal yields, in a bin with autoMCStats."""

    component: Component
    sds: Array | None


def process(
    card: Card, column: Column, lines: list[NuisanceLine], parameters: CardParameters, templates: ShapeFiles
) -> Process | None:
    """From the `lines` that act on the column. None if it has no events."""
    rate, counted = card.rates[column], [each for each in lines if each.kind == "gmN"]
    if not rate and not counted:
        return None
    has_shape = templates.line_of(column) is not None
    nominal, statistics = templates.read(column) if has_shape else np.array([rate]), card.statistics.get(column[0])
    where, total = f"Line {card.lines['rate']}", float(nominal.sum())
    if not has_shape:
        statistics = None
        if rate == FROM_TEMPLATE:
            raise ValueError(f"{where}: A rate of -1 takes a histogram's total, but no shapes line gives one.")
    elif rate != FROM_TEMPLATE and abs(total - rate) > 0.01 * max(1, rate):  # as in Combine
        raise ValueError(f"{where}: The rate is {rate:g}, but its histogram holds {total:.6g}. Write -1 to take that.")
    elif not nominal.any():
        return None
    elif total <= 0:
        raise ValueError(f"Its histogram sums to {total:.6g}, and a shape needs a positive total.")
    rate = total if rate == FROM_TEMPLATE else rate
    # With autoMCStats, Combine takes the histogram as it is, and does not normalize it after a change of shape.
    size = total if statistics else rate
    if counted:
        per_event = _per_event(counted, column, rate)
        size = total / max(counted[0].arguments[0], 1) if statistics else per_event
    unit = size / total if has_shape else 0.0
    nominal = nominal * unit if has_shape else np.array([size])

    shapes, logs, factors = [], [], [parameters.factor(name) for name in card.factors.get(column, ())]
    for each in lines:
        value, file_name = each.effects[column], each.templates.get(column, each.name)
        if SHAPE.fullmatch(each.kind) and (not each.kind.endswith("?") or templates.has(column, f"{file_name}Up")):
            if not has_shape:
                _no_template(card, each, column)
            elif isinstance(value, tuple):
                raise ValueError(f"Line {each.line}: {each.name} has histograms here, so it takes one value, not two.")
            else:
                varied = [unit * _side(templates, column, file_name + side, len(nominal)) for side in ("Down", "Up")]
                shapes.append((each, parameters.row(each.name), value, np.array(varied)))
        elif each.kind in ("gmN", "gmM"):
            factors.append(Scale((parameters.row(each.name),)))
        elif each.kind in LINEAR and not isinstance(value, tuple):
            line = Operation(SAME, ((1.0, ONE, ONE), (value, "x", ONE)))
            factors.append(Formula((parameters.row(each.name),), ("x",), line))
        elif value != 1:
            logs.append((parameters.row(each.name), *map(math.log, sides(value))))

    changes: list[Modifier] = []
    if shapes:
        nuisances, rows, scales, pairs = zip(*shapes, strict=True)
        both = np.transpose(pairs, (1, 2, 0))
        if not (statistics and statistics.mode == 2):
            ratios = both.sum(axis=1) / size
            both = both / ratios[:, None]
            moving = (np.abs(ratios - 1) >= NO_CHANGE).any(axis=0)
            logs += [(rows[k], *(scales[k] * np.log(ratios[:, k]))) for k in np.flatnonzero(moving)]
        nominal, changes = _morphed(nominal, both, rows, np.array(scales), _in_logs(nuisances))
    elif has_shape:
        nominal = np.maximum(nominal, 0)
    if has_shape and not statistics:
        nominal, changes = (nominal, [*changes, Normalize(size)]) if changes else (nominal * (size / nominal.sum()), [])
    if logs:
        rows, down, up = zip(*logs, strict=True)
        changes.append(Morph(rows, np.array([down]), np.array([up]), SMOOTH_WITHIN))
    sds = unit * np.sqrt(np.abs(templates.read(column, variances=True))) if statistics else None
    return Process(Component(column[1], nominal, (*changes, *factors), column[1] in card.signals), sds)


def _per_event(lines: list[NuisanceLine], column: Column, rate: float) -> float:
    """The yield for each event of a gmN's count."""
    if len(lines) > 1:
        raise ValueError(f"Lines {lines[0].line} and {lines[1].line} both give it a gmN.")
    (count,), factor = lines[0].arguments, sides(lines[0].effects[column])[1]
    if abs(factor * count - rate) > max(0.05 * max(rate, 1), factor):  # cards round both numbers
        raise ValueError(f"Line {lines[0].line}: gmN gives {count:g} × {factor:g} events, but the rate is {rate:g}.")
    return factor


def _no_template(card: Card, line: NuisanceLine, column: Column) -> None:
    if not card.shapes:
        raise ValueError(f"Line {line.line}: {line.name} is a shape, but the card has no shapes line.")
    card.doubts.append(f"Line {line.line}: {column[0]} is only counted, so the shape {line.name} does nothing there.")


def _side(templates: ShapeFiles, column: Column, name: str, bins: int) -> Array:
    values = templates.read(column, name)
    if len(values) != bins:
        raise ValueError(f"The histogram for {name} has {len(values)} bins, but the nominal one has {bins}.")
    if values.sum() <= 0:
        raise ValueError(f"The histogram for {name} sums to {values.sum():.6g}, and a shape needs a positive total.")
    return values


def _in_logs(lines: tuple[NuisanceLine, ...]) -> bool:
    if len({"N" in each.kind for each in lines}) > 1:
        raise ValueError("It has both shape and shapeN lines, and Combine morphs each process in one way only.")
    return "N" in lines[0].kind


def _morphed(
    nominal: Array, both: Array, rows: tuple[str, ...], scales: Array, in_logs: bool
) -> tuple[Array, list[Modifier]]:
    """The yields and their change, for sides of shape (2, bins, rows).

    Combine reads a template at its parameter times its scale, and smooths within the smallest of the scales and 1.
    """
    central, widths = nominal[:, None], min(scales.min(), 1) / scales
    moved = np.abs(both - central) > ROUNDING * np.abs(central)
    if in_logs:
        moved &= (both > 0) & (central > 0)
        change = np.log(np.divide(both, central, out=np.ones(both.shape), where=moved))
    else:
        change = (both - central) * moved
    nominal = np.where(moved.any(axis=(0, 2)), nominal, np.maximum(nominal, 0))
    down, up = change * scales
    return nominal, [(Morph if in_logs else FlooredShift)(rows, down, up, widths)] if moved.any() else []
