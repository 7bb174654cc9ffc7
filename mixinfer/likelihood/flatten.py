"""From channels with their modifiers to one graph, whose layers each serve all components at once.

A *cell* is one component in one bin. Its yield is a coefficient, times a node of its own, times one of its component.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from mixinfer.likelihood import graph
from mixinfer.likelihood.graph import Graph, Layer
from mixinfer.likelihood.modifiers import (
    ONE,
    Channel,
    FlooredShift,
    Formula,
    Modifier,
    Morph,
    Normalize,
    NormSys,
    Operation,
    Pooled,
    Scale,
    Series,
    Share,
    Shift,
    TwoSided,
    Wiggle,
)
from mixinfer.support.validation import Array

Placed = Sequence[tuple[int, Any]]  # modifiers, each after the number of its component
Terms = tuple[Array, Array, Array]  # for each: its owner, its coefficient and its node
NONE = np.empty(0, dtype=int)


def flatten(channels: Sequence[Channel], strength: str, conditional: bool) -> Graph:
    """The row `strength` multiplies the signals. In a `conditional` model it is their share of a total of 1."""
    return _Flattening(channels, strength).build(conditional)


class _Flattening:
    """Factors are owned by cells, and by components, which are numbered after the cells."""

    def __init__(self, channels: Sequence[Channel], strength: str) -> None:
        self.components = [each for channel in channels for each in channel.components]
        sizes = [len(each.nominal) for each in self.components]
        firsts = np.cumsum([0, *(len(channel.bins) for channel in channels)])
        first_bins = np.repeat(firsts[:-1], [len(channel.components) for channel in channels])
        self.bins, self.starts = int(firsts[-1]), np.cumsum([0, *sizes])
        self.cells, self.component = int(self.starts[-1]), np.repeat(np.arange(len(sizes)), sizes)
        self.bin = np.arange(self.cells) + (first_bins - self.starts[:-1])[self.component]
        self.signal = np.array([each.signal for each in self.components])
        self.coefficient = np.concatenate([each.nominal for each in self.components]).astype(float)
        self.factor = np.zeros(self.cells + len(sizes), dtype=int)

        rows = chain.from_iterable(modifier.rows for each in self.components for modifier in each.modifiers)
        self.inputs = {row: node for node, row in enumerate(dict.fromkeys(chain([ONE, None, strength], rows)))}
        self.strength, self.size = self.inputs[strength], len(self.inputs)
        self.layers: list[Layer] = []
        self.totals: dict[int, Array] = {}

    def build(self, conditional: bool) -> Graph:
        shifts, floored, before, after, pooled = (list[tuple[int, Any]]() for _ in range(5))
        totals = {}
        for index, component in enumerate(self.components):
            pending: list[tuple[int, Modifier]] = []
            for modifier in component.modifiers:
                if isinstance(modifier, Shift):
                    (floored if isinstance(modifier, FlooredShift) else shifts).append((index, modifier))
                elif isinstance(modifier, Pooled):
                    pooled.append((index, modifier))
                elif isinstance(modifier, Normalize):
                    before, pending, totals[index] = before + pending, [], modifier.total
                else:
                    pending.append((index, modifier))
            after += pending
        self._shift(shifts, graph.SAME)
        self._shift(floored, graph.POSITIVE_PART)
        if totals:
            self._multiply(list(self._factors(before)))
            self._normalize(totals)
        factors, signals = list(self._factors(after)), self.cells + np.flatnonzero(self.signal)
        if conditional or pooled:
            self._multiply(factors)
            self._pool(pooled)
            factors = []
        self._multiply([*factors, self._shares() if conditional else (signals, np.full(len(signals), self.strength))])
        terms = self.coefficient, self.factor[: self.cells], self.factor[self.cells + self.component]
        self._add(graph.SAME, 2 * self.bins, self.bin + self.bins * self.signal[self.component], *terms)
        cells = Layer(graph.SAME, self.cells, np.arange(self.cells), *terms)
        return Graph({row: node for row, node in self.inputs.items() if row}, tuple(self.layers), cells, self.totals)

    def _add(
        self, function: int, size: int, targets: Array, coefficients: Array, first: Array, second: Any = 0
    ) -> Array:
        """Append a layer, and give its nodes."""
        if size:
            order = np.argsort(targets, kind="stable")
            terms = (each[order] for each in (targets, coefficients, first, np.broadcast_to(second, first.shape)))
            self.layers.append(Layer(function, size, *terms))
            self.size += size
        return np.arange(self.size - size, self.size)

    def _each(self, function: int, nodes: Array, times: Any = 1.0, plus: float = 0.0) -> Array:
        """The function of each node times a factor, plus a constant."""
        own = np.arange(len(nodes))
        terms = [(own, times * np.ones(len(own)), nodes), (own, np.full(len(own), plus), 0 * own)]
        return self._sums(function, terms)[1]

    def _sums(self, function: int, terms: Sequence[Terms]) -> tuple[Array, Array]:
        """The owners that have any terms, and for each the function of their sum."""
        if not terms:
            return NONE, NONE
        owners, coefficients, nodes = (np.concatenate(each) for each in zip(*terms, strict=True))
        kept = coefficients != 0
        owners, targets = np.unique(owners[kept], return_inverse=True)
        return owners, self._add(function, len(owners), targets, coefficients[kept], nodes[kept])

    def _nodes(self, rows: Sequence[str]) -> Array:
        return np.fromiter(map(self.inputs.__getitem__, rows), int, len(rows))

    def _owners(self, component: int, size: int) -> Array:
        """The component's cells, or the component itself for what is the same in all of them."""
        cells = np.arange(self.starts[component], self.starts[component + 1])
        return cells if size == len(cells) else np.array([self.cells + component])

    def _changes(self, placed: Sequence[tuple[int, TwoSided]]) -> list[Terms]:
        """A two-sided change is an odd part times the parameter, and an even part times its smooth size."""
        if not placed:
            return []
        parts = []
        for index, each in placed:
            bins, columns = np.nonzero((each.up != 0) | (each.down != 0))
            size = len(each.up) if len(each.up) > 1 or isinstance(each, Shift) else -1
            owners, nodes = self._owners(index, size)[bins], self._nodes(each.rows)[columns]
            widths = np.broadcast_to(each.widths, len(each.rows))[columns]
            parts.append((owners, nodes, each.down[bins, columns], each.up[bins, columns], widths))
        owners, nodes, down, up, widths = (np.concatenate(each) for each in zip(*parts, strict=True))
        # Sides that were made symmetric differ by rounding, which is not worth a term.
        even = np.abs(up + down) > 1e-13 * np.abs(up - down)
        kinds, kind = np.unique(widths[even], return_inverse=True)
        keys, which = np.unique(kind * self.size + nodes[even], return_inverse=True)
        sizes = self._each(graph.SMOOTH_SIZE, keys % self.size, 1 / kinds[keys // self.size])
        return [(owners, (up - down) / 2, nodes), (owners[even], ((up + down) * widths)[even] / 2, sizes[which])]

    def _shift(self, placed: Placed, function: int) -> None:
        if terms := self._changes(placed):
            moved = np.unique(np.concatenate([owners for owners, _, _ in terms]))
            cells, nodes = self._sums(function, [*terms, (moved, self.coefficient[moved], self.factor[moved])])
            self.factor[cells], self.coefficient[cells] = nodes, 1.0

    def _factors(self, placed: Placed) -> Iterator[tuple[Array, Array]]:
        """Owners, and a node that multiplies each."""

        def of_type(kind: type) -> Placed:
            return [pair for pair in placed if isinstance(pair[1], kind)]

        for index, each in of_type(Scale):
            yield self._owners(index, len(each.rows) if len(each.rows) > 1 else -1), self._nodes(each.rows)
        for index, each in of_type(Share):
            cells, (bins, rows) = self._owners(index, len(each.slopes)), each.slopes.shape
            self.coefficient[cells] *= 1 + np.exp(-each.logit[:, 0])
            slopes = np.repeat(cells, rows), each.slopes.ravel(), np.tile(self._nodes(each.rows), bins)
            yield self._sums(graph.LOGISTIC, [slopes, (cells, each.logit[:, 0] + 1e-300, 0 * cells)])
        if formulas := of_type(Formula):
            yield self.cells + np.array([index for index, _ in formulas]), self._formulas([f for _, f in formulas])
        exponents = self._changes(of_type(Morph))
        exponents += [
            (self._owners(k, len(each.sizes)), each.sizes, self._nodes(each.rows)) for k, each in of_type(Wiggle)
        ]
        exponents += self._series(of_type(Series))
        if rates := of_type(NormSys):
            polynomials, beyond = self._normsys(rates)
            exponents += beyond
            yield polynomials
        yield self._sums(graph.EXP, exponents)

    def _series(self, placed: Sequence[tuple[int, Series]]) -> Iterator[Terms]:
        """Series in one row and range share their polynomials."""
        degrees: dict[tuple[str, float, float], int] = {}
        for _, each in placed:
            key = each.rows[0], each.lower, each.upper
            degrees[key] = max(degrees.get(key, 1), each.coefficients.shape[1] - 1)
        bases = {key: self._chebyshev(*key, degree) for key, degree in degrees.items()}
        for index, each in placed:
            (bins, terms), basis = each.coefficients.shape, bases[each.rows[0], each.lower, each.upper]
            yield np.repeat(self._owners(index, bins), terms), each.coefficients.ravel(), np.tile(basis[:terms], bins)

    def _chebyshev(self, row: str, lower: float, upper: float, degree: int) -> Array:
        """The nodes of T₀ to T_degree. Each layer doubles the degree, by T(m + n) = 2 T(m) T(n) − T(m − n)."""
        scaled = self._each(graph.SAME, self._nodes([row]), 2 / (upper - lower), (upper + lower) / (lower - upper))
        nodes = np.append(0, scaled)
        while (top := len(nodes) - 1) < degree:
            n = np.arange(1, min(top, degree - top) + 1)
            terms = (n - 1, n - 1), (0 * n + 2.0, 0 * n - 1.0), (nodes[n], nodes[top - n]), (0 * n + nodes[top], 0 * n)
            nodes = np.append(nodes, self._add(graph.SAME, len(n), *(np.append(*each) for each in terms)))
        return nodes

    def _formulas(self, formulas: Sequence[Formula]) -> Array:
        """The node of each. Operations of one depth and function share a layer."""
        depths: dict[tuple[Any, Any], int] = {}
        nodes: dict[tuple[Any, Any], int] = {}

        def depth(operand: Operation | str, rows: tuple[tuple[str, str], ...]) -> int:
            if isinstance(operand, str):
                nodes[operand, rows] = self.inputs[dict(rows)[operand]] if operand else 0
                return 0
            if (operand, rows) not in depths:
                depths[operand, rows] = 1 + max(depth(each, rows) for _, *pair in operand.terms for each in pair)
            return depths[operand, rows]

        wanted = [(each.operation, tuple(zip(each.names, each.rows, strict=True))) for each in formulas]
        for each in wanted:
            depth(*each)
        for level, function in sorted({(level, operation.function) for (operation, _), level in depths.items()}):
            members = [key for key, own in depths.items() if (own, key[0].function) == (level, function)]
            terms = [
                (target, float(number), nodes[first, rows], nodes[second, rows])
                for target, (operation, rows) in enumerate(members)
                for number, first, second in operation.terms
            ]
            added = self._add(function, len(members), *map(np.array, zip(*terms, strict=True)))
            nodes |= zip(members, added.tolist(), strict=True)
        return np.array([nodes[each] for each in wanted])

    def _pool(self, placed: Sequence[tuple[int, Pooled]]) -> None:
        """A cell's part of its row's error is its part of the variance. Its component's factor comes later."""
        if not placed:
            return
        cells = np.concatenate([self._owners(index, len(each.rows)) for index, each in placed])
        rows = self._nodes([row for _, each in placed for row in each.rows])
        variances = np.concatenate([each.sds for _, each in placed]) ** 2
        cells, rows, variances = (each[(rows > 0) & (variances > 0)] for each in (cells, rows, variances))
        factors, (rows, which) = self.factor[self.cells + self.component[cells]], np.unique(rows, return_inverse=True)
        own, none = np.arange(len(rows)), 0 * rows
        # The constant keeps the root finite where every factor is 0.
        squares = (np.append(*each) for each in ((which, own), (variances, none + 1e-100), *[(factors, none)] * 2))
        reciprocals = self._each(graph.EXP, self._add(graph.LOG, len(own), *squares), -0.5)
        steps = self._add(graph.SAME, len(own), own, np.ones(len(own)), rows, reciprocals)[which]
        own = np.arange(len(cells))
        terms = (own, own), (self.coefficient[cells], variances), (self.factor[cells], steps), (0 * own, factors)
        self.factor[cells] = self._add(graph.SAME, len(own), *(np.append(*each) for each in terms))
        self.coefficient[cells] = 1.0

    def _normsys(self, placed: Sequence[tuple[int, NormSys]]) -> tuple[tuple[Array, Array], list[Terms]]:
        """The factors for the part of each parameter within ±1, and the exponents for the part beyond."""
        owners = self.cells + np.repeat([index for index, _ in placed], [len(each.rows) for _, each in placed])
        down, up = (np.concatenate([getattr(each, side) for _, each in placed]) for side in ("down", "up"))
        nodes, which = np.unique(self._nodes([row for _, each in placed for row in each.rows]), return_inverse=True)
        signs, own = np.repeat([1.0, -1.0], len(nodes)), np.arange(len(nodes))
        beyond = self._each(graph.POSITIVE_PART, np.tile(nodes, 2), signs, -1.0)
        within = self._sums(graph.SAME, [(own, np.ones(len(own)), nodes), (np.tile(own, 2), -signs, beyond)])[1]
        log_up, log_down = np.log(up), np.log(down)
        wanted = np.array([up - 1, up * log_up, up * log_up**2, down - 1, -down * log_down, down * log_down**2])
        distinct, targets = np.unique(owners, return_inverse=True)
        products = self._add(graph.POLYNOMIALS, len(distinct), targets, (_hermite() @ wanted).T, within[which])
        return (distinct, products), [(owners, log_up, beyond[which]), (owners, log_down, beyond[len(own) + which])]

    def _multiply(self, factors: Sequence[tuple[Array, Array]]) -> None:
        """Fold these into each owner's one factor, two at a time."""
        owners, nodes = (
            np.concatenate(each) for each in zip(*factors, (np.arange(len(self.factor)), self.factor), strict=True)
        )
        owners, nodes = owners[nodes > 0], nodes[nodes > 0]
        while True:
            order = np.lexsort((nodes, owners))
            owners, nodes = owners[order], nodes[order]
            seconds = np.flatnonzero((np.arange(len(owners)) - np.searchsorted(owners, owners)) % 2)
            if not len(seconds):
                break
            base = self.size
            pairs, which = np.unique(nodes[seconds - 1] * base + nodes[seconds], return_inverse=True)
            own = np.arange(len(pairs))
            nodes[seconds - 1] = self._add(graph.SAME, len(own), own, np.ones(len(own)), *np.divmod(pairs, base))[which]
            owners, nodes = np.delete(owners, seconds), np.delete(nodes, seconds)
        self.factor[owners] = nodes

    def _reciprocals(self, cells: Array, groups: Array, size: int, second: Any = 0) -> Array:
        """One over the summed yields of each group of cells."""
        self.totals[len(self.layers)] = self.bin[cells][np.argsort(groups, kind="stable")]
        return self._add(graph.RECIPROCAL, size, groups, self.coefficient[cells], self.factor[cells], second)

    def _normalize(self, totals: dict[int, float]) -> None:
        """A factor on the whole component cancels, so the reciprocal takes its place."""
        members = np.array(list(totals))
        cells = np.flatnonzero(np.isin(self.component, members))
        groups = np.searchsorted(members, self.component[cells])
        self.factor[self.cells + members] = self._reciprocals(cells, groups, len(members))
        self.coefficient[cells] *= np.array(list(totals.values()))[groups]

    def _shares(self) -> tuple[Array, Array]:
        """Factors that make the backgrounds sum to 1 − strength, and the signals to the strength."""
        groups, components = self.signal[self.component].astype(int), self.factor[self.cells + self.component]
        reciprocals = self._reciprocals(np.arange(self.cells), groups, 2, components)
        shares = np.array([0, self.strength, self.strength])
        nodes = self._add(graph.SAME, 2, np.array([0, 0, 1]), np.array([1.0, -1, 1]), reciprocals[[0, 0, 1]], shares)
        return self.cells + np.arange(len(self.signal)), nodes[self.signal.astype(int)]


@cache
def _hermite() -> Array:
    """From the value, slope and curvature at +1 and at −1 to the coefficients of θ to θ⁶."""
    k = np.arange(1, 7)
    return np.linalg.inv(np.vstack([[k**0, k, k * (k - 1)], np.array([k**0, -k, k * (k - 1)]) * (-1) ** k]))
