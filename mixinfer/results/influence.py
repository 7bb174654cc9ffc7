"""What the parameters do: to the yields, and to the error of the signal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.results.fit import Fit
from mixinfer.support.validation import Array, listed, one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = 12
MOST_CORRELATED = 2000  # parameters; the covariance of more would take too much memory
WEAKEST_CORRELATION = 0.1  # that is shown; a weaker one explains under 1% of a variance
TOTAL, DATA, ALL_NUISANCES = "Total", "The data alone", "All nuisance parameters"


@dataclass(frozen=True, eq=False, repr=False)
class Variations:
    """The yields with one parameter at a time at −1σ and at +1σ of its prior.

    Attributes
    ----------
    channels, bins, samples, signal
        For each cell, which is one sample in one bin: its channel, bin and sample, and whether that is a signal.
    places
        Each cell's bin, counted over all channels.
    nominal, sides
        Each cell's yield; and by parameter, those at down and up, with shape (2, cells).
    """

    channels: Array
    bins: Array
    samples: Array
    signal: Array
    places: Array
    nominal: Array
    sides: Mapping[str, Array]

    def __repr__(self) -> str:
        return f"<Variations: {listed(self.sides, 8)}>"

    def changes(self, name: str, *, signal: bool = False) -> Array:
        """The relative change of the whole background, or of the `signal`, with shape (2, bins).

        Parameters
        ----------
        name
            The parameter.
        signal
            Whether to give the signal's change, in place of the background's.

        Returns
        -------
        numpy.ndarray
            The changes at −1σ in the first row, and at +1σ in the second.
        """
        yields = (self.nominal, *self.sides[one_of(name, self.sides, "variation")])
        nominal, *sides = (np.bincount(self.places, each * (self.signal == signal)) for each in yields)
        return np.divide(np.array(sides) - nominal, nominal, out=np.zeros((2, len(nominal))), where=nominal > 0)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The parameter, channel, bin, sample, and nominal, down and up yields of each cell that one changes."""
        for name, sides in self.sides.items():
            moved = ~np.isclose(sides, self.nominal, rtol=1e-6, atol=0).all(axis=0)
            columns = (self.channels, self.bins, self.samples, self.nominal, *sides)
            yield from ((name, *row) for row in zip(*(each[moved].tolist() for each in columns), strict=True))

    def plot(self, name: str, ax: Axes | None = None) -> Axes:
        """One parameter's change of the background and of the signal in each bin.

        Parameters
        ----------
        name
            The parameter.
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.influence import plot_variation

        return plot_variation(self, name, ax)


def named_groups(patterns: Mapping[str, str | Sequence[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """The parameters that each group's patterns match, and those left over. A per-bin one goes by its own name."""
    groups = {}
    for group, given in patterns.items():
        wanted = [given] if isinstance(given, str) else given
        groups[group] = [
            name for name in names if any(each == name or fnmatchcase(name.partition("[")[0], each) for each in wanted)
        ]
        if not groups[group]:
            raise ValueError(f"The group {group!r} matches none of the parameters, which are {listed(names)}.")
    taken = {name for members in groups.values() for name in members}
    return groups | {"In no group": [name for name in names if name not in taken]}


def guessed_groups(names: Sequence[str], free: Sequence[str]) -> dict[str, list[str]]:
    """Per-bin parameters, free ones, and the rest by the first word of their names, as in JET_JES and JET_JER."""
    groups: dict[str, list[str]] = {}
    for name in names:
        word = name.removeprefix("alpha_").partition("_")[0] + "_*"
        group = "Free factors" if name in free else "Per-bin errors" if name.endswith("]") else word
        groups.setdefault(group, []).append(name)
    return {(own[0] if len(own) == 1 and key.endswith("*") else key): own for key, own in groups.items()}


def split_error(fit: Fit, groups: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """The signal's sd in all, and each group's part: that which fixing the group would remove, in quadrature."""
    position, scales = {name: index for index, name in enumerate(fit.names)}, np.sqrt(np.diag(fit.covariance))
    correlation = fit.covariance / np.outer(scales, scales)

    def share(members: Sequence[str]) -> float:
        rows = [position[name] for name in members]
        with_signal = correlation[0, rows]
        return float(np.clip(with_signal @ np.linalg.solve(correlation[np.ix_(rows, rows)], with_signal), 0, 1))

    shares = dict(sorted(((name, share(own)) for name, own in groups.items() if own), key=lambda pair: -pair[1]))
    if len(rest := list(shares)[MOST_GROUPS:]) > 1:
        others = list(dict.fromkeys(name for group in rest for name in groups[group]))
        shares = dict(list(shares.items())[:MOST_GROUPS]) | {f"The other {len(rest)} groups": share(others)}
    nuisances = share(fit.names[1:])
    shares = {TOTAL: 1.0, DATA: 1 - nuisances, ALL_NUISANCES: nuisances} | shares
    return {name: float(scales[0] * each**0.5) for name, each in shares.items()}


def strongest_correlations(fit: Fit, most: int) -> tuple[list[str], Array]:
    """The signal, those most correlated with it, and the strongest pairs; and their correlation matrix."""
    scales = np.sqrt(np.diag(fit.covariance))
    matrix = fit.covariance / np.outer(scales, scales)
    sizes = np.abs(matrix - np.eye(len(matrix)))
    by_pair = np.argsort(-sizes.max(axis=1), kind="stable")
    pairs = np.column_stack([by_pair, sizes.argmax(axis=1)[by_pair]]).ravel()
    with_first = np.argsort(-sizes[0], kind="stable")[: most // 3]
    rows = [0, *with_first[sizes[0, with_first] >= WEAKEST_CORRELATION], *pairs]
    rows = [row for row in dict.fromkeys(rows) if sizes[row].max() >= WEAKEST_CORRELATION][:most]
    return [fit.names[row] for row in rows], matrix[np.ix_(rows, rows)]
