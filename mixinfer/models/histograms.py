"""Models built straight from histograms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.mixture import SIGNAL, by_role
from mixinfer.models.templates import Templates
from mixinfer.priors import PriorLike, Relative
from mixinfer.samples import PerBin, Sample, down_and_up
from mixinfer.samples.axes import Axis, Categories, Contents, Edges, fullest_axis, observed_counts, read_contents
from mixinfer.support.validation import Array, as_column, frozen, within
from mixinfer.templates import simulation
from mixinfer.templates.binning import MOST_BINS, Binning


class Histogram:
    """Expected events in bins.

    Parameters
    ----------
    yields
        An array, or a hist, boost-histogram or uproot histogram, whose underflow and overflow join its end bins.
        Categories are matched by name.
    variances
        Σw² in each bin. A histogram object brings its own; an array without them is taken as exact.
    variations
        As for :class:`Sample`, with ``(down, up)`` as arrays or histogram objects.
    """

    def __init__(
        self, yields: Any, variances: ArrayLike | None = None, *, variations: Mapping[str, Any] | None = None
    ) -> None:
        self._contents = read_contents(yields, "The histogram")
        if variances is not None:
            given = frozen(as_column(variances, "variances", per="bin"))
            self._contents = replace(self._contents, variances=given)
        self.yields, self.variances = self._contents.values, self._contents.variances
        if self.variances is None and self._contents.axis is not None:
            raise ValueError(
                "This histogram was filled with weights or scaled, but kept no variances. Fill it with Weight storage "
                "(Sumw2 in ROOT), give variances=, or pass its values as an array to take them as exact."
            )
        if self.variances is not None and (self.variances.shape != self.yields.shape or (self.variances < 0).any()):
            raise ValueError(f"variances must hold {len(self.yields)} numbers, one for each yield, and none below 0.")
        self.variations = {
            name: given
            if isinstance(given, PerBin) or np.isscalar(given)
            else [
                side if np.isscalar(side) else read_contents(side, f"Variation {name!r}") for side in down_and_up(given)
            ]
            for name, given in (variations or {}).items()
        }

    def _parts(self) -> Iterator[Contents]:
        sides = (side for each in self.variations.values() if isinstance(each, list) for side in each)
        yield from (self._contents, *(side for side in sides if isinstance(side, Contents)))

    def _sample(self, axis: Axis | None) -> Sample:
        """Its yields and variations along `axis`, as events whose scores are bin numbers."""
        own = self._contents.axis

        def placed(values: Array, name: str) -> Array:
            """A plain array lies along its histogram's own axis."""
            if len(values) != len(self.yields):
                raise ValueError(f"The variation {name!r} has {len(values)} bins, not {len(self.yields)}.")
            return Contents(values, axis=own).along(axis, name).values

        def varied(side: Any, name: str) -> Any:
            if not isinstance(side, Contents):
                return side
            label = f"the variation {name!r}"
            values = placed(side.values, name) if side.axis is None else side.along(axis, label).values
            with within(f"Variation {name!r}"):
                return Sample(np.arange(len(values)), values)

        variations = dict(self.variations)
        for name, given in self.variations.items():
            if isinstance(given, list):
                variations[name] = [varied(side, name) for side in given]
            elif isinstance(given, PerBin) and np.size(given.relative) > 1:
                variations[name] = PerBin(placed(np.asarray(given.relative), name))
        yields = self._contents.along(axis, "").values
        return Sample(np.arange(len(yields)), yields, variations=variations)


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
        self._axis = fullest_axis(part for each in histograms.values() for part in each._parts())
        contents = {name: each._contents.along(self._axis, name) for name, each in histograms.items()}
        sizes = {name: len(each.values) for name, each in contents.items()}
        if self._axis is not None:
            sizes["their axis"] = len(self._axis)
        if len(set(sizes.values())) > 1 or max(sizes.values()) > MOST_BINS:
            raise ValueError(f"The histograms need the same number of bins, at most {MOST_BINS:,}, not {sizes}.")
        self.given_bins = max(sizes.values())
        positions, samples, sums, uncertain = np.arange(self.given_bins), {}, {}, set()
        for name, each in contents.items():
            if name == SIGNAL and not each.values.any():
                continue
            with within(f"In {name}"):
                samples[name] = histograms[name]._sample(self._axis)
            variances = np.zeros(self.given_bins) if each.variances is None else each.variances
            if variances.any() and not exact_templates:
                uncertain.add(name)
            # Exact yields are as good as a billion simulated events.
            sums[name] = simulation.histogram_sums(each.values, np.maximum(variances, 1e-9 * each.values**2))
        super().__init__(
            {name: each.total for name, each in samples.items()}, Relative(0) if b is None else b, efficiency
        )
        self.default_parameter = "mu"
        merge = bool(uncertain - {SIGNAL})
        self._set_bins(samples, sums, positions[1:], uncertain, merge)
        self.notes += self._merge_note(merge)
        self.findings += self._if_thin()

    def _merged_binning(self, candidates: Array) -> Binning:
        edges = self._axis.edges if isinstance(self._axis, Edges) else None
        binning = Binning.of_histogram(self.given_bins, self._starts, edges)
        if not isinstance(self._axis, Categories):
            return binning
        groups = np.split(np.array(self._axis.names), self._starts[1:])
        return replace(binning, labels=tuple(" + ".join(group) for group in groups))

    def counts(self, observed: Any) -> Array:
        """The events in each bin in use, from an array or an unweighted histogram with the model's bins."""
        counts = observed_counts(observed, self._axis)
        if len(counts) != self.given_bins:
            raise ValueError(f"The model has {self.given_bins} bins, but {len(counts)} counts were observed.")
        return np.add.reduceat(counts, self._starts)
