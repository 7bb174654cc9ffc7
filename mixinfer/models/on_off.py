"""A background that is measured, in events from elsewhere, instead of simulated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.models.binned import ScoredBins
from mixinfer.models.histograms import Histogram, Histogrammed, read_variation
from mixinfer.models.mixture import BACKGROUND, named_samples
from mixinfer.models.templates import Templates
from mixinfer.priors import PriorLike, Relative
from mixinfer.results.findings import Finding
from mixinfer.samples import Sample, Variation, as_sample
from mixinfer.samples.axes import Contents, observed_counts, read_contents
from mixinfer.samples.columns import as_events
from mixinfer.support.validation import Array, within
from mixinfer.templates import grids, merging, posteriors
from mixinfer.templates.posteriors import YieldPosterior
from mixinfer.templates.sides import Sides
from mixinfer.templates.sums import ChannelSums, Sums

EVEN_EXPOSURE = 1.2  # the largest ratio over the smallest, within the scatter that a tail allows anyway
TRACE = 1e-9  # of an event in every bin, so that no off events at all are a sample like any other


class OffMeasured(Templates):
    """Bins whose background is the off events over the ratio. While it is built, the sample counts each as 1."""

    _ratio: Array  # in each bin in use

    def _in_bins(self, given: Any, name: str) -> Array:
        """A ratio for each bin in use, from one for all or one for each that the user gave."""
        contents = given if isinstance(given, Contents) else read_contents(given, name)
        values = _exposures(self._aligned(contents, name), name)
        if len(values) not in (1, len(self._targets)):
            raise ValueError(f"{name} has {len(values)} values, but there are {len(self._targets)} bins.")
        return np.broadcast_to(values, len(self._targets))[np.unique(self._targets, return_index=True)[1]]

    def _aligned(self, contents: Contents, name: str) -> Array:
        return contents.values

    def _measure(self, ratio: Any, variations: Mapping[str, Any] | None) -> None:
        self._given_ratio = ratio
        self._mean_ratio = float(_exposures(read_contents(ratio, "ratio").values, "ratio").mean())
        self._ratio_variations = {name: read_variation(name, each) for name, each in (variations or {}).items()}

    def _too_many(self, sums: ChannelSums) -> bool:
        """Whether the noise of the off counts in so many bins would too often pass for a signal."""
        if sums.signal is None or len(sums) <= 2:
            return False
        return merging.pull(sums.scaled({BACKGROUND: 1 / self._mean_ratio}), self._rate_sd) > merging.MOST_PULL

    def _off_means(self, fine: ChannelSums, starts: Array) -> YieldPosterior:
        """The expected off events in the bins that begin at the cells `starts`, each from its own count."""
        sums = fine.merged(starts)
        return posteriors.counted(
            sums.background().yields, np.ones(len(sums)) if sums.signal is None else sums.signal.sizes
        )

    def _fill(self, *arguments: Any, **options: Any) -> None:
        super()._fill(*arguments, **options)
        self._estimates[BACKGROUND] = replace(
            self._estimates[BACKGROUND], counts=self._sums.background().yields.round()
        )

    def _posteriors(self, fine: ChannelSums, starts: Array, ranks: Array) -> dict[str, YieldPosterior]:
        self._ratio, off = self._in_bins(self._given_ratio, "ratio"), self.samples[BACKGROUND]
        found = self._off_means(fine, starts).rearranged(ranks, 1 / self._ratio)
        if self._too_many(fine.merged(starts)):
            message = (
                f"The off events are spread over {len(starts)} bins that hardly tell signal from background, and "
                "their noise favours a signal. Bins with ratios of their own are not merged for you: use fewer."
            )
            self.findings += (Finding("many_bins", message),)
        own = Sample(off.scores, off.weights / self._ratio[self.binning.index(off.scores)])
        vars(own).update(columns=off.columns)
        self.samples, self._expected[BACKGROUND] = {**self.samples, BACKGROUND: own}, found.typical.sum()
        self.notes += (f"The background is measured by {off.summed:.0f} off events.",)
        return {BACKGROUND: found}

    def _factors(self) -> dict[str, float]:
        return {BACKGROUND: 1.0}

    def _doubts(self) -> Any:
        return (each for each in super()._doubts() if each.kind != "background")

    def _given_variations(self, name: str) -> Mapping[str, Any]:
        return self._ratio_variations if name == BACKGROUND else super()._given_variations(name)

    def _compare(self, name: str, variation: str, sides: list[Any]) -> Sides:
        if name != BACKGROUND:
            return super()._compare(name, variation, sides)
        return Sides(1 / np.array([self._ratio, *(self._in_bins(side, f"Variation {variation!r}") for side in sides)]))

    def _limited_by(self, name: str) -> str:
        if name != BACKGROUND:
            return super()._limited_by(name)
        return "The number of off events limits the result. Ten times the off exposure"


class OnOffModel(OffMeasured, ScoredBins):
    """Counts in bins, whose background is measured by off-source or time-scrambled events.

    The off events give the background's shape and its rate, so it needs no simulation. Empty bins are kept. In one
    bin this is ``CountingModel(OffSource(len(off_scores), ratio))``.

    Parameters
    ----------
    signal
        Simulated scores, as a :class:`Sample` or an array.
    off_scores
        The scores of the events seen where there is no signal; there may be none.
    ratio
        The off exposure over the on exposure, which is 1/α in gamma-ray astronomy. With `thresholds`, there may be
        one for each bin.
    thresholds
        The inner edges of the bins, as for :class:`BinnedModel`; ``[]`` is one bin.
    b
        :class:`Relative` for an uncertain ratio, or :class:`Free` to take only the shape from the off events.
    efficiency
        As for :class:`BinnedModel`.
    variations
        Further uncertainties of the background, by name: a number, a pair of factors, a :class:`PerBin`, or
        ``(down, up)`` as arrays of other values for `ratio`.

    Examples
    --------
    >>> import mixinfer as mi
    >>> rng = np.random.default_rng(0)
    >>> model = mi.OnOffModel(rng.normal(2, 1, 5000), rng.normal(0, 1, 50), ratio=5)
    >>> model.marginal_likelihood(rng.normal(0, 1, 10)).upper_limit(0.9) < 6
    True
    """

    def __init__(
        self,
        signal: Sample | ArrayLike | Mapping[str, Sample],
        off_scores: ArrayLike,
        ratio: ArrayLike,
        thresholds: Any = None,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        variations: Mapping[str, Any] | None = None,
    ) -> None:
        _refuse_counts(signal, off_scores)
        if thresholds is None and np.size(ratio) > 1:
            raise ValueError("A ratio for each bin needs the thresholds of those bins.")
        off = _off_sample(
            off_scores, as_sample(next(iter(signal.values()), ()) if isinstance(signal, Mapping) else signal)
        )
        super().__init__(named_samples(signal, off), Relative(0) if b is None else b, efficiency, False)
        self._measure(ratio, variations)
        self._projection, channel = self._sorted(thresholds, 0)
        edges = channel.default_thresholds() if self._projection.thresholds is None else self._projection.thresholds
        starts = np.arange(len(edges) + 1)
        if np.size(ratio) == 1 and not self._varies_each_ratio:
            starts = merging.fewer_bins(channel.sums(edges), self._too_many)
            self.notes += (merging.weak_note(len(starts)),) * (len(starts) <= len(edges))
        self._use(edges, starts)
        self._fill(*channel.refined(edges[starts[1:] - 1]))

    @property
    def _varies_each_ratio(self) -> bool:
        forms = self._ratio_variations.values()
        return any(isinstance(side, Contents) for each in forms if isinstance(each, Variation) for side in each.sides)

    def _off_means(self, fine: ChannelSums, starts: Array) -> YieldPosterior:
        """Scores have an order, so sparse bins borrow from their neighbours, and the top ones from a fitted tail."""
        if self._ratio.max() > EVEN_EXPOSURE * self._ratio.min():  # a step in it would pass for the background's shape
            return super()._off_means(fine, starts)
        counts = np.maximum(fine.background().yields, TRACE)
        fine = replace(fine, parts=(Sums(np.tile(counts, (5, 1))),), owners=(BACKGROUND,))
        merged = fine.merged(starts).parts[0]
        thin = np.array([len(starts) > 1 and merged.yields[-1] < max(merging.needed_events(merged), 0.5)])
        return posteriors.of_backgrounds(fine, starts, thin, sparse=True)[BACKGROUND]

    @staticmethod
    def from_counts(signal: Any, off_counts: Any, ratio: Any, **options: Any) -> ControlRegionModel:
        """The same from histograms, as for a control region with a transfer factor in each bin.

        The bins need have no order: each one's background rests on its own off count.

        Parameters
        ----------
        signal
            The expected signal in each bin: a :class:`Histogram`, or what one takes as its yields.
        off_counts
            The events observed in each bin of the control region.
        ratio
            The control region's expected background over the search region's, which is one over the transfer
            factor: one number, or one for each bin.
        options
            ``b``, ``efficiency`` and ``variations``.

        Returns
        -------
        ControlRegionModel
            A model in mu, whose observed data are the search region's counts.

        Examples
        --------
        >>> import mixinfer as mi
        >>> model = mi.OnOffModel.from_counts([1, 4, 6], [410, 95, 22], ratio=[4, 5, 7])
        >>> round(model.marginal_likelihood([99, 21, 3]).upper_limit(0.9), 1)
        0.7
        """
        return ControlRegionModel(signal, off_counts, ratio, **options)


class ControlRegionModel(OffMeasured, Histogrammed):
    """What :meth:`OnOffModel.from_counts` gives."""

    def __init__(
        self,
        signal: Any,
        off_counts: Any,
        ratio: Any,
        *,
        b: Any = None,
        efficiency: PriorLike = None,
        variations: Mapping[str, Any] | None = None,
    ) -> None:
        contents = read_contents(off_counts, "The off histogram")
        counts = np.maximum(observed_counts(off_counts, contents.axis, contents.shape, "The off histogram"), TRACE)
        off = Histogram(counts, counts)
        off._contents = replace(contents, values=counts, variances=counts)
        super().__init__(signal, off, b, efficiency, False)
        self._measure(ratio, variations)
        sums = self._given_sums()
        self._use(sums, np.arange(self.given_bins), grids.cell_logits(sums, self._shape, self._categories))

    def _aligned(self, contents: Contents, name: str) -> Array:
        if len(contents.values) == self.given_bins and contents.along(self._axis, name).shape != self._shape:
            raise ValueError(f"{name} has the shape {contents.shape}, but the histograms have {self._shape}.")
        return contents.along(self._axis, name).values


def _exposures(values: Array, name: str) -> Array:
    if not (values > 0).all():
        raise ValueError(f"{name} is the off exposure over the on exposure, and must be above 0, not {values.min():g}.")
    return values


def _refuse_counts(signal: Any, off: Any) -> None:
    binned = any(isinstance(each, Histogram) or hasattr(each, "variances") for each in (signal, off))
    if not binned and not isinstance(signal, Sample) and not isinstance(off, Sample):
        values = np.asarray(off)
        whole = values.dtype.kind in "iuf" and (values == np.abs(np.round(values))).all()
        binned = bool(whole and np.shape(signal) == values.shape) or not values.ndim
    if binned:
        raise ValueError("These look like the contents of bins, not scores. Use mi.OnOffModel.from_counts for those.")


def _off_sample(given: Any, signal: Sample) -> Sample:
    if isinstance(given, Sample):
        raise ValueError("Off events are data, and each counts once. Give their scores as an array.")
    with within("The off events"):
        events = as_events(given, "off_scores", signal.columns)
    if not len(events):
        return Sample(signal.scores[:100], total=TRACE)
    return Sample(events, np.ones(len(events)))
