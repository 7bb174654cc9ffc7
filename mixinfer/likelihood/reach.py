"""Which nuisance parameters move one bin only."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from mixinfer.support.validation import Array

FEWEST_SAVED = 40  # columns; below this, plain matrices are faster


class Reach:
    """The rows of the nuisance vector, sorted into columns whose members never move the same bin.

    Each `wide` row is a column of its own. The others follow in layers, of at most one row for each bin.
    `owners` has the row for each column and bin, or `size` for none; `columns` has the column of each row.
    """

    def __init__(self, size: int, bins: int, homes: Mapping[int, int]) -> None:
        """`homes` holds the bin of each row that moves only one."""
        layers = max(Counter(homes.values()).values(), default=0)
        if len(homes) - layers < FEWEST_SAVED:
            homes, layers = {}, 0
        self.size, self.wide = size, np.array([row for row in range(size) if row not in homes], dtype=int)
        self.owners, self.columns = np.full((len(self.wide) + layers, bins), size), np.empty(size, dtype=int)
        self.owners[: len(self.wide)], self.columns[self.wide] = self.wide[:, None], np.arange(len(self.wide))
        filled = np.full(bins, len(self.wide))
        for row, home in homes.items():
            self.owners[filled[home], home], self.columns[row] = row, filled[home]
            filled[home] += 1

    def by_column(self, values: Array) -> Array:
        """From shape (rows, cases) to one that broadcasts to (bins, columns, cases), with 1 for no row."""
        return values if len(self.wide) == self.size else np.vstack([values, np.ones_like(values[:1])])[self.owners.T]

    def by_layer(self, values: Array) -> Array:
        """From shape (rows, ...) to (layers, bins, ...), with 0 for no row."""
        return np.concatenate([values, np.zeros_like(values[:1])])[self.owners[len(self.wide) :]]

    def joined(self, wide: Array, layers: Array) -> Array:
        """From shapes (wide rows, ...) and (layers, bins, ...) to (rows, ...)."""
        values = np.empty((self.size + 1, *wide.shape[1:]))
        values[self.wide], values[self.owners[len(self.wide) :]] = wide, layers
        return values[:-1]

    def by_row(self, terms: Array) -> Array:
        """Each row's sum of terms of shape (bins, columns, cases)."""
        wide = terms[:, : len(self.wide)].sum(axis=0)
        return wide if len(wide) == self.size else self.joined(wide, terms[:, len(wide) :].swapaxes(0, 1))
