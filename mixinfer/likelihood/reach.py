"""Which parameters move one bin only."""

import numpy as np

from mixinfer.likelihood.graph import Graph
from mixinfer.support.validation import Array

FEWEST_SAVED = 40  # columns; below this, plain matrices are faster
FEWEST_SAVED_BY_HOLDING = 100  # the same for holding the totals, which has more overhead


class Reach:
    """The rows of x, sorted into columns whose members never move the same bin.

    Each `wide` row is a column of its own. The others follow in layers, of at most one row for each bin.
    `owners` has the row for each column and bin, or `size` for none; `columns` has the column of each row,
    and `homes` its one bin, or −1 if it is wide.

    In normalized yields, a bin's own parameter moves all other bins too, but only through the total. With
    `holds_totals`, it counts as moving its own bin, and the totals are allowed for on their own.
    """

    def __init__(self, graph: Graph, places: Array) -> None:
        self.size, self.holds_totals, bins = len(places), False, graph.layers[-1].size // 2
        homes, ranks = np.full(self.size, -1), np.zeros(self.size, dtype=int)
        if self.size > FEWEST_SAVED:
            plain = _homes(graph, places, True)
            if _columns(*plain) <= self.size - FEWEST_SAVED:
                homes, ranks = plain
        if self.size > FEWEST_SAVED_BY_HOLDING and graph.totals:
            held, totals = _homes(graph, places, False), sum(graph.layers[index].size for index in graph.totals)
            if _columns(*held) + 2 * totals <= _columns(homes, ranks) - FEWEST_SAVED_BY_HOLDING:
                (homes, ranks), self.holds_totals = held, True
        self.homes, self.wide, narrow = homes, np.flatnonzero(homes < 0), np.flatnonzero(homes >= 0)
        self.columns = len(self.wide) + ranks
        self.columns[self.wide] = np.arange(len(self.wide))
        self.owners = np.full((_columns(homes, ranks), bins), self.size)
        self.owners[: len(self.wide)], self.owners[self.columns[narrow], homes[narrow]] = self.wide[:, None], narrow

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


def _homes(graph: Graph, places: Array, through_totals: bool) -> tuple[Array, Array]:
    """Each row's one bin, or −1; and its rank among the rows of that bin."""
    first, last = (each[places] for each in graph.bins_moved(through_totals))
    homes = np.where(first == last, first, -1)
    order, ranks = np.argsort(homes, kind="stable"), np.empty_like(homes)
    ranks[order] = np.arange(len(homes)) - np.searchsorted(homes[order], homes[order])
    return homes, ranks


def _columns(homes: Array, ranks: Array) -> int:
    return int((homes < 0).sum() + ranks[homes >= 0].max(initial=-1) + 1)
