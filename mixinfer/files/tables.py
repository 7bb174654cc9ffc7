"""Curves and yields as plain tables."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.checks import Array
from mixinfer.curves.curve import Curve

POINTS = 201
DEPTH = 20.0


def curve_points(curve: Curve) -> tuple[Array, Array]:
    """Values of the signal, and log(L / L_max) there down to −20, close enough for straight lines."""
    nodes = curve.table.nodes
    low, high = np.clip(curve.support_interval(math.exp(DEPTH)), nodes[0], nodes[-1])
    # The table's own nodes crowd where the curve bends, even if it has a long tail.
    ends = np.interp([low, high], nodes, np.arange(len(nodes)))
    spread = np.interp(np.linspace(ends[0], ends[1], POINTS), np.arange(len(nodes)), nodes)
    values = np.unique([float(f"{value:.7g}") for value in (*spread, curve.peak)])
    values = np.unique(np.append(values.clip(nodes[0], nodes[-1]), [0.0] * curve.table.covers(np.zeros(1)).sum()))
    return values, curve.log_ratio(values, reference=curve.peak)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (header, *rows))


def _inert(cell: Any) -> Any:
    """Spreadsheets take text that starts with these signs for a formula, unless an apostrophe leads."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
