"""The information that bins keep, and the thresholds that keep the most.

The measure is Neal's: the expected log L(s)/L(0) when the signal is s, with known templates. For expected
signal and background events sⱼ and bⱼ it is Σ (sⱼ + bⱼ) log(1 + sⱼ/bⱼ) − sⱼ. Each bin adds its own term, so
dynamic programming finds the best thresholds, after a penalty on bins with little simulated background.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from mixinfer.samples import Sample, as_sample, required_total
from mixinfer.samples.sample import one_score
from mixinfer.support.validation import Array, positive
from mixinfer.templates.merging import ENOUGH_EVENTS
from mixinfer.templates.simulation import Sorted, usable_thresholds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FOLDS = 5  # bins are chosen on four fifths of the events, and judged on the rest
MOST_BINS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Information:
    """What the best thresholds keep, for each number of bins, which is the index of `table`.

    `in_sample` is the expected log ratio on the events that chose the thresholds, and so is too high.
    `held_out` is that on other events, with its standard `error`; `kept` is its share of the highest.
    """

    table: pd.DataFrame
    _thresholds: dict[int, Array]

    def thresholds(self, bins: int) -> Array:
        """The thresholds that keep the most in this many bins.

        Parameters
        ----------
        bins
            The number of bins.

        Returns
        -------
        numpy.ndarray
            Their inner edges, for :class:`BinnedModel`.
        """
        if bins not in self._thresholds:
            raise ValueError(
                f"There are thresholds for 1 to {max(self._thresholds)} bins, not {bins}. More need a larger "
                "max_bins, or more simulated background with distinct scores."
            )
        return self._thresholds[bins].copy()

    def bins_needed(self, share: float = 0.99) -> int:
        """The fewest bins that keep this share.

        Parameters
        ----------
        share
            Of the information that the best binning keeps, between 0 and 1.

        Returns
        -------
        int
            A number of bins, for :meth:`thresholds`.
        """
        if not 0 < share <= 1:
            raise ValueError(f"The share must be above 0 and at most 1, not {share}.")
        return int((self.table["kept"] >= share).idxmax())

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.4g}".format)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The expected log ratio against the number of bins.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_information

        return plot_information(self, ax)


def information_kept(
    signal: Sample | ArrayLike,
    background: Sample | ArrayLike,
    *,
    s: float | None = None,
    b: float | None = None,
    max_bins: int = 20,
    seed: int = 0,
) -> Information:
    """Find the best thresholds for 1 to `max_bins` bins, each with 5 effective background events or more.

    Parameters
    ----------
    signal, background
        Simulated scores, each as a :class:`Sample` or an array.
    s, b
        The expected signal and background events; by default the samples' totals.
    max_bins
        The largest number of bins to try.
    seed
        For the split into folds. Thresholds and ratios from four fifths of the events are judged on the
        other fifth, by a formula that is linear in its yields and so has no bias from thin bins.

    Returns
    -------
    Information
        The best thresholds for each number of bins, and the expected log L(s)/L(0) that they keep.
    """
    if not 1 <= max_bins <= MOST_BINS:
        raise ValueError(f"max_bins must lie between 1 and {MOST_BINS}, not {max_bins}.")
    samples = [_scaled(signal, s, "signal", "s"), _scaled(background, b, "background", "b")]
    candidates = _candidates(*(Sorted(each.scores, each.weights) for each in samples))
    rng = np.random.default_rng(seed)
    sums = np.array([_fold_sums(sample, candidates, rng) for sample in samples])  # (class, power, fold, cell)
    whole = sums.sum(axis=2)
    best = _best_partitions(whole, max_bins)
    if not best:
        raise ValueError(f"The background needs at least {ENOUGH_EVENTS:g} effective events.")
    trained = [whole - sums[:, :, fold] for fold in range(FOLDS)]
    partitions = [_best_partitions(each, max_bins) or best[:1] for each in trained]
    rows = []
    for index, starts in enumerate(best):
        ratios = np.array(
            [_ratios(each, own[min(index, len(own) - 1)]) for each, own in zip(trained, partitions, strict=True)]
        )
        held_out, error = _expected_log_ratio(sums, ratios)
        rows.append((_expected_log_ratio(whole, _ratios(whole, starts, 0))[0], held_out, error))
    numbers = pd.RangeIndex(1, len(best) + 1, name="bins")
    table = pd.DataFrame(rows, columns=["in_sample", "held_out", "error"], index=numbers)
    table["kept"] = table["held_out"] / table["held_out"].max()
    return Information(table, {len(starts): candidates[starts[1:] - 1] for starts in best})


def _scaled(given: Sample | ArrayLike, total: float | None, role: str, name: str) -> Sample:
    sample = one_score(as_sample(given), "The search for thresholds")
    total = required_total(sample.total, role, f"Without {name}=, the information") if total is None else total
    return Sample(sample.scores, sample.weights, total=positive(total, name))


def _candidates(signal: Sorted, background: Sorted) -> Array:
    """Quantiles that are even in the normal score, which reach far into the background's upper tail."""
    quantiles = [
        signal.quantiles(ndtr(np.linspace(-3, 3, 240))),
        background.quantiles(ndtr(np.linspace(-2, 5, 120))),
    ]
    return usable_thresholds(np.concatenate(quantiles), [signal, background])


def _fold_sums(sample: Sample, candidates: Array, rng: np.random.Generator) -> Array:
    """Σw and Σw², with shape (2, folds, cells)."""
    cells = len(candidates) + 1
    index = rng.permutation(len(sample)) % FOLDS * cells + np.searchsorted(candidates, sample.scores, "right")
    sums = [np.bincount(index, sample.weights**power, FOLDS * cells) for power in (1, 2)]
    return np.reshape(sums, (2, FOLDS, cells))


def _best_partitions(sums: Array, max_bins: int) -> list[Array]:
    """For each number of bins that is possible, the first cell of each bin."""
    running = np.pad(np.cumsum(sums, axis=-1), ((0, 0), (0, 0), (1, 0)))
    (s, _), (b, variance) = running[:, :, None, :] - running[:, :, :, None]  # from the row's edge to the column's
    allowed = np.triu((b > 0) & (s >= 0) & (b * b >= ENOUGH_EVENTS * variance * (1 - 1e-9)), 1)
    with np.errstate(all="ignore"):
        # As in Akaike's criterion: noise in b flatters a bin as much as it then costs on other events.
        penalty = variance * s * s / (b * b * (s + b))
        terms = np.where(allowed, (s + b) * np.log1p(s / b) - s - penalty, -np.inf)
    totals = terms[0]
    previous: list[Array] = []
    partitions: list[Array] = []
    while len(partitions) < max_bins and np.isfinite(totals[-1]):
        edges = [len(totals) - 1]
        for step in reversed(previous):
            edges.append(step[edges[-1]])
        partitions.append(np.array([0, *edges[:0:-1]]))
        extended = totals[:, None] + terms
        totals = extended.max(axis=0)
        previous.append(extended.argmax(axis=0))
    return partitions


def _ratios(sums: Array, starts: Array, extra_events: float = 1.0) -> Array:
    """s/b of the bin that each cell lies in. One extra background event removes the bias of 1/b."""
    (s, _), (b, variance) = np.add.reduceat(sums, starts, axis=-1)
    return np.repeat(s / (b + extra_events * variance / b), np.diff(starts, append=sums.shape[-1]))


def _expected_log_ratio(sums: Array, ratios: Array) -> tuple[float, float]:
    """The mean of Σ n · log(1 + r) − b · r, and its standard error. It is highest for the true ratios r."""
    per_event = np.array([np.log1p(ratios), np.log1p(ratios) - ratios])
    weights, squares = sums[:, 0], sums[:, 1]
    variance = 0.0
    for terms, weight, square in zip(per_event, weights, squares, strict=True):
        variance += (square * (terms - (weight * terms).sum() / weight.sum()) ** 2).sum()
    return float((weights * per_event).sum()), float(np.sqrt(variance))
