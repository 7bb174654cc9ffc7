"""Models built straight from histograms."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.mixture import SIGNAL, by_role, signal_names
from mixinfer.models.templates import Templates
from mixinfer.priors import Free, PriorLike, Relative
from mixinfer.samples import PerBin, Reweight, Sample, Variation
from mixinfer.samples.axes import (
    Axis,
    Categories,
    Contents,
    Edges,
    each_axis,
    fullest_axis,
    observed_counts,
    read_contents,
)
from mixinfer.samples.signals import with_signals_summed
from mixinfer.samples.variation import as_variation
from mixinfer.support.validation import Array, within
from mixinfer.templates import grids, merging
from mixinfer.templates.binning import MOST_BINS, Binning, cell_labels, edge_labels
from mixinfer.templates.groups import histogram_groups
from mixinfer.templates.posteriors import risks
from mixinfer.templates.sides import Sides
from mixinfer.templates.sums import EXACT, ChannelSums, Sums


class Histogram:
    """Expected events in bins.

    Parameters
    ----------
    yields
        An array, or a hist, boost-histogram or uproot histogram, whose underflow and overflow join its end bins.
        It may have several axes. Categories, the labels of a Series, and axes that have names are matched by name.
    variances
        Σw² in each bin. A histogram object brings its own; an array without them is taken as exact.
    variations
        As for :class:`Sample`, with ``(down, up)`` as arrays, histogram objects or other :class:`Histogram` s.
        Sides that have variances are shrunk by their statistical error; plain arrays are exact.
    """

    def __init__(
        self, yields: Any, variances: ArrayLike | None = None, *, variations: Mapping[str, Any] | None = None
    ) -> None:
        self._contents = read_contents(yields, "The histogram")
        if variances is not None:
            given = read_contents(variances, "variances").along(self._contents.axis, "the variances")
            if given.shape != self._contents.shape or (given.values < 0).any():
                raise ValueError(
                    f"variances must hold {len(self._contents.values)} numbers, one for each yield, and none below 0."
                )
            self._contents = replace(self._contents, variances=given.values)
        self.yields, self.variances = self._contents.values, self._contents.variances
        if self.variances is None and self._contents.was_filled:
            raise ValueError(
                "This histogram was filled with weights or scaled, but kept no variances. Fill it with Weight storage "
                "(Sumw2 in ROOT), give variances=, or pass its values as an array to take them as exact."
            )
        self.variations = {
            name: given if isinstance(given, Reweight) else read_variation(name, given)
            for name, given in (variations or {}).items()
        }

    def _parts(self) -> Iterator[Contents]:
        sides = (side for each in self.variations.values() if isinstance(each, Variation) for side in each.sides)
        yield from (self._contents, *(side for side in sides if isinstance(side, Contents)))

    def _variations_along(self, axis: Axis | None) -> dict[str, Variation | PerBin | Reweight]:
        """Its variations in the bins of `axis`. A plain array lies along its histogram's own axis."""
        own = self._contents

        def placed(side: Any, name: str) -> Any:
            if not isinstance(side, Contents):
                return side
            if (side.axis is None or own.axis is None) and side.shape != own.shape:
                raise ValueError(f"The variation {name!r} has {_size(side.shape)} bins, not {_size(own.shape)}.")
            return replace(side, axis=side.axis or own.axis).along(axis, f"the variation {name!r}")

        variations = dict(self.variations)
        for name, given in self.variations.items():
            if isinstance(given, Variation):
                variations[name] = given.mapped(partial(placed, name=name))
            elif isinstance(given, Reweight):
                order = replace(own, values=np.arange(len(own.values)), variances=None).along(axis, "the histogram")
                variations[name] = given.of_rows(order.values.astype(int), len(own.values))
            elif (size := np.size(given.relative)) > 1:
                grid = own.shape if size == len(own.values) else None
                cells = Contents(np.asarray(given.relative), axis=given.axis, grid=grid)
                variations[name] = PerBin(placed(cells, name).values)
        return variations


def read_variation(name: str, given: Any) -> Variation | PerBin:
    """A variation whose sides are factors or histograms."""

    def read(side: Any) -> Any:
        if np.isscalar(side):
            return side
        return side._contents if isinstance(side, Histogram) else read_contents(side, f"Variation {name!r}")

    return variation if isinstance(variation := as_variation(name, given), PerBin) else variation.mapped(read)


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def _as_events(contents: Contents, variations: Mapping[str, Variation | PerBin | Reweight]) -> Sample:
    """A histogram as events whose scores are bin numbers."""
    numbers, forms = np.arange(len(contents.values)), dict(variations)
    for name, each in variations.items():
        if isinstance(each, Variation):
            with within(f"Variation {name!r}"):
                forms[name] = each.mapped(lambda side: side if np.isscalar(side) else Sample(numbers, side.values))
    return Sample(numbers, contents.values, variations=forms)


def _sums_of(contents: Contents) -> Sums:
    variances = 0.0 if contents.variances is None else contents.variances
    return Sums.of_histogram(contents.values, np.maximum(variances, EXACT * contents.values**2))


class Histogrammed(Templates):
    """A channel of histograms on common axes, whose observed data are counts."""

    normalized = False

    def __init__(self, signal: Any, background: Any, b: Any, efficiency: PriorLike, exact: bool) -> None:
        given, signals = by_role(signal, background), signal_names(signal)
        histograms = {name: each if isinstance(each, Histogram) else Histogram(each) for name, each in given.items()}
        self._axis = fullest_axis(part for each in histograms.values() for part in each._parts())
        self._contents = {name: each._contents.along(self._axis, name) for name, each in histograms.items()}
        shapes = {name: each.shape for name, each in self._contents.items()}
        if self._axis is not None:
            shapes["their axis"] = tuple(map(len, each_axis(self._axis)))
        self._shape = max(shapes.values())
        self.given_bins = math.prod(self._shape)
        if len(set(shapes.values())) > 1 or self.given_bins > MOST_BINS:
            sizes = ", ".join(f"{_size(shape)} in {name}" for name, shape in shapes.items())
            raise ValueError(f"The histograms need the same number of bins, at most {MOST_BINS:,}, not {sizes}.")
        for name in (name for name in (SIGNAL, *signals) if name in given and not self._contents[name].values.any()):
            del self._contents[name]
        # A process is often absent from one region.
        backgrounds = [name for name in given if name not in (SIGNAL, *signals)]
        absent = [name for name in backgrounds if not any(each.values.any() for each in histograms[name]._parts())]
        for name in absent if absent != backgrounds else ():
            if isinstance(b, Mapping) and not (isinstance(b.get(name, 0), Relative | Free) or b.get(name, 0) == 0):
                raise ValueError(f"The background {name!r} is 0 in every bin, so there is no shape for its b to fill.")
            del self._contents[name]
            b = {key: each for key, each in b.items() if key != name} if isinstance(b, Mapping) else b
        self._forms, samples = {}, {}
        for name, each in self._contents.items():
            with within(f"In {name}"):
                self._forms[name] = histograms[name]._variations_along(self._axis)
                samples[name] = _as_events(each, self._forms[name])
        samples = with_signals_summed(samples, signals)
        if parts := [self._contents[name] for name in signals if name in self._contents]:
            sums = np.sum([_sums_of(each).columns for each in parts], axis=0)
            exact_parts = not any(np.any(each.variances) for each in parts)
            self._contents[SIGNAL] = replace(parts[0], values=sums[0], variances=None if exact_parts else sums[1])
        self.samples, self._all_exact = samples, exact
        self._exact = {name for name, each in self._contents.items() if exact or not np.any(each.variances)}
        super().__init__(
            {name: each.total for name, each in samples.items()}, Relative(0) if b is None else b, efficiency
        )
        self.default_parameter = "mu"

    @property
    def _categories(self) -> list[int]:
        axes = () if self._axis is None else each_axis(self._axis)
        return [index for index, each in enumerate(axes) if isinstance(each, Categories)]

    @property
    def _in_a_row(self) -> bool:
        """Whether each bin has just the two neighbours that its number says."""
        return len(self._shape) == 1 and not self._categories

    def _signal_sums(self, name: str) -> Sums:
        return _sums_of(self._contents[name]).gathered(self._targets)

    def _given_sums(self) -> ChannelSums:
        own = {name: _sums_of(each) for name, each in self._contents.items()}
        parts = [
            (name, part)
            for name in self._backgrounds
            for part in ((own[name],) if name in self._exact else histogram_groups(own[name]))
        ]
        owners, backgrounds = zip(*parts, strict=True)
        return ChannelSums(own.get(SIGNAL), backgrounds, owners).scaled(self._factors())

    def _use(self, sums: ChannelSums, targets: Array, logits: Array) -> None:
        """Take the bins that `targets` names, in the user's order. `logits` rank the given bins as a score would."""
        firsts = np.unique(targets, return_index=True)[1]
        self._targets = grids.ranks(firsts)[targets]
        self.binning = Binning.of_histogram(self._targets, self._labels())
        ranks, bins = grids.ranked_bins(self._targets, logits, sums.signal), np.arange(len(firsts))
        self._fill(sums.gathered(ranks[self._targets]), bins, ranks, bins.astype(float) if self._in_a_row else None)

    def _labels(self) -> tuple[str, ...]:
        if self._in_a_row:
            starts = np.flatnonzero(np.diff(self._targets, prepend=-1))
            if isinstance(self._axis, Edges):
                return edge_labels(self._axis.edges[starts[1:]])
            spans = zip(starts, np.append(starts[1:], self.given_bins) - 1, strict=True)
            return tuple(str(first) if first == last else f"{first} to {last}" for first, last in spans)
        along = [tuple(map(str, range(size))) for size in self._shape]
        if self._axis is not None:
            along = [
                edge_labels(each.edges[1:-1]) if isinstance(each, Edges) else each.names
                for each in each_axis(self._axis)
            ]
        return cell_labels([", ".join(names) for names in product(*along)], self._targets)

    def _given_yields(self, name: str) -> Array:
        return self._contents[name].values

    def _compare(self, name: str, variation: str, sides: list[Any]) -> Sides:
        form = self._forms[name][variation]
        assert isinstance(form, Variation)
        contents = [self._contents[name], *form.sides]
        yields = np.array([np.bincount(self._targets, each.values) for each in contents])
        if not all(np.any(each.variances) for each in contents[1:]):
            return Sides(yields)
        variances = [
            np.bincount(self._targets, each.variances if np.any(each.variances) else EXACT * each.values**2)
            for each in contents
        ]
        return Sides(yields, np.eye(len(contents))[..., None] * variances)

    @property
    def no_events(self) -> Array:
        """Observed counts that are all 0."""
        return np.zeros(self._shape)

    def counts(self, observed: Any) -> Array:
        """The events in each bin in use, from an array or an unweighted histogram with the model's bins.

        Parameters
        ----------
        observed
            The observed histogram, or its counts as an array.

        Returns
        -------
        numpy.ndarray
            One count for each bin in use.
        """
        return np.bincount(self._targets, observed_counts(observed, self._axis, self._shape))


class HistogramModel(Histogrammed):
    """Counts in bins whose expected yields are given. The default parameter is mu.

    Parameters
    ----------
    signal, background
        Each a :class:`Histogram`, or what one takes as its yields. Either may be a dictionary of
        several, and `signal` may be None in a control region.
    b
        As for :class:`BinnedModel`, but by default the background's yields are taken as they are.
    efficiency, exact_templates
        As for :class:`BinnedModel`. Where the background has variances, thin bins are merged in the same way.
    """

    def __init__(
        self,
        signal: Any,
        background: Any,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        exact_templates: bool = False,
    ) -> None:
        super().__init__(signal, background, b, efficiency, exact_templates)
        sums, merge = self._given_sums(), any(name not in self._exact for name in self._backgrounds)
        regions = np.arange(self.given_bins)
        several, logits = merge and len(sums.parts) > 1, regions.astype(float)
        if not self._in_a_row or (several and sums.signal):
            logits = grids.cell_logits(sums, self._shape, self._categories)
        if not self._in_a_row:
            regions = grids.regions(sums, self._shape, logits, merging.ENOUGH_EVENTS * merge, self._categories)
            self.notes += grids.merged_note(regions)
        ranks, count = grids.ranked_bins(regions, logits, sums.signal), int(regions.max()) + 1
        heavy = risks(sums.gathered(ranks[regions]), np.arange(count)) if several else {}
        heavy = {part: risk[ranks] for part, risk in heavy.items() if sums.owners[part] not in self._exact}
        starts = self._merge(sums.gathered(regions), merge, heavy)
        self._use(sums, merging.targets_of(starts, count)[regions], logits)
