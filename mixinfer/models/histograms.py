"""Models built straight from histograms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.mixture import SIGNAL, by_role
from mixinfer.models.templates import Templates
from mixinfer.priors import PriorLike, Relative
from mixinfer.samples import PerBin, Sample, down_and_up
from mixinfer.support.validation import Array, as_column, as_counts, frozen
from mixinfer.templates import simulation
from mixinfer.templates.binning import MOST_BINS, Binning


def _contents(given: Any, name: str) -> tuple[Array, Array | None, Array | None]:
    """Values, variances and edges of an array or a histogram object, whose flow joins its end bins."""
    if not hasattr(given, "axes") or not hasattr(given, "variances"):
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 1:
            raise ValueError(f"{name} holds two arrays, as np.histogram gives. Pass the first, with the contents.")
        return as_column(np.full(1, given) if np.isscalar(given) else given, name, per="bin"), None, None
    if len(given.axes) != 1:
        raise ValueError(f"{name} has {len(given.axes)} axes; project it onto one.")
    edges = given.axes[0].edges
    edges = np.asarray(edges() if callable(edges) else edges)
    extra = len(given.values(flow=True)) - (len(edges) - 1)
    underflow = extra == 2 or (extra == 1 and given.axes[0].traits.underflow)
    starts = np.append(0, np.arange(1, len(edges) - 1) + underflow)
    values, variances = (
        None if column is None else np.add.reduceat(as_column(column, name), starts)
        for column in (given.values(flow=True), given.variances(flow=True))
    )
    return values, variances, edges  # type: ignore[return-value]


class Histogram:
    """Expected events in bins.

    Parameters
    ----------
    yields
        An array, or a hist, boost-histogram or uproot histogram, whose underflow and overflow join its end bins.
    variances
        Σw² in each bin. A histogram object brings its own; an array without them is taken as exact.
    variations
        As for :class:`Sample`, with ``(down, up)`` as arrays or histogram objects.
    """

    def __init__(
        self, yields: Any, variances: ArrayLike | None = None, *, variations: Mapping[str, Any] | None = None
    ) -> None:
        values, own, self.edges = _contents(yields, "yields")
        if self.edges is not None and own is None and variances is None:
            raise ValueError(
                "This histogram was filled with weights but kept no variances. Fill it with Weight storage, "
                "or pass its values as an array to take them as exact."
            )
        self.yields = frozen(values)
        self.variances = own if variances is None else frozen(as_column(variances, "variances"))
        if self.variances is not None and (self.variances.shape != values.shape or (self.variances < 0).any()):
            raise ValueError(f"variances must hold {len(values)} numbers, one for each yield, and none below 0.")
        self.variations = {
            name: given
            if isinstance(given, PerBin) or np.isscalar(given)
            else [side if np.isscalar(side) else _contents(side, name)[0] for side in down_and_up(given)]
            for name, given in (variations or {}).items()
        }


class HistogramModel(Templates):
    """Counts in bins whose expected yields are given. The default parameter is mu.

    Parameters
    ----------
    signal, background
        Each a :class:`Histogram`, or what one takes as its yields. `background` may be a dictionary of
        several, and `signal` may be None in a control region.
    b
        As for :class:`BinnedModel`, but by default the background's yields are taken as they are.
    efficiency, exact_templates
        As for :class:`BinnedModel`. Where the background has variances, thin bins are merged in the same way.
    """

    normalized = False

    def __init__(
        self,
        signal: Any,
        background: Any,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        given = by_role(signal, background)
        histograms = {name: each if isinstance(each, Histogram) else Histogram(each) for name, each in given.items()}
        sizes = {name: len(each.yields) for name, each in histograms.items()}
        if len(set(sizes.values())) > 1 or max(sizes.values()) > MOST_BINS:
            raise ValueError(f"The histograms need the same number of bins, at most {MOST_BINS:,}, not {sizes}.")
        self.given_bins = max(sizes.values())
        self._axis = next((each.edges for each in histograms.values() if each.edges is not None), None)
        positions, samples, sums, uncertain = np.arange(self.given_bins), {}, {}, set()
        for name, each in histograms.items():
            self._require_same_edges(each.edges, name)
            if name == SIGNAL and not each.yields.any():
                continue
            samples[name] = Sample(positions, each.yields, variations=each.variations)
            variances = np.zeros(self.given_bins) if each.variances is None else each.variances
            if variances.any() and not exact_templates:
                uncertain.add(name)
            # Exact yields are as good as a billion simulated events.
            sums[name] = simulation.histogram_sums(each.yields, np.maximum(variances, 1e-9 * each.yields**2))
        super().__init__(
            {name: each.total for name, each in samples.items()}, Relative(0) if b is None else b, efficiency
        )
        self.default_parameter = "mu"
        merge = bool(uncertain - {SIGNAL})
        self._set_bins(samples, sums, positions[1:], uncertain, merge)
        self.notes += self._merge_note(merge)
        self.findings += self._if_thin()

    def _require_same_edges(self, edges: Array | None, name: str) -> None:
        if edges is not None and self._axis is not None and not np.allclose(edges, self._axis, rtol=1e-6, atol=0):
            raise ValueError(f"The bin edges of {name} differ from those of the other histograms.")

    def _merged_binning(self, candidates: Array) -> Binning:
        return Binning.of_histogram(self.given_bins, self._starts, self._axis)

    def counts(self, observed: Any) -> Array:
        values, _, edges = _contents(observed, "The observed counts")
        if len(values) != self.given_bins:
            raise ValueError(f"The model has {self.given_bins} bins, but {len(values)} counts were observed.")
        self._require_same_edges(edges, "the observed counts")
        return np.add.reduceat(as_counts(values, "Each observed count", whole=False), self._starts)
