"""Events dealt out to channels, each with its own selection, variables and bins."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mixinfer.analysis.events import Events, Scoring
from mixinfer.analysis.settings import ChannelSettings
from mixinfer.analysis.tables import exact_column
from mixinfer.files.selection import Expression, Selection
from mixinfer.models.histograms import Histogram
from mixinfer.samples import PerBin, Reweight, Sample, Variation, required_total
from mixinfer.samples.axes import Contents, Edges
from mixinfer.samples.variation import as_variation
from mixinfer.support.validation import Array, as_column, within
from mixinfer.templates.binning import bin_numbers

SCORE = "score"
ALL_BUT_NOTHING = 1e-9  # of the nominal weights: a side that has no event in a channel. The model then notes it


def columns_used(channels: Mapping[str, ChannelSettings]) -> list[str]:
    formulas: list[Any] = []
    for name, each in channels.items():
        with within(f"In the channel {name!r}"):
            formulas += [*map(Expression, each.variables), *([Selection(each.selection)] if each.selection else [])]
    return list(dict.fromkeys(name for each in formulas for name in each.names))


@dataclass(frozen=True, eq=False)
class ChannelColumns:
    """The columns that the channels use, for `size` events."""

    table: Mapping[str, Array]
    size: int

    def passing(self, channel: ChannelSettings) -> Array:
        """Whether each event is in the channel."""
        mask = np.full(self.size, channel.selection is None)
        if channel.selection:
            mask[Selection(channel.selection).rows(self.table)] = True
        return mask

    def values(self, channel: ChannelSettings, rows: Array) -> Array:
        """The channel's variable for these events, or a row of several. With none, all events count as 0."""
        columns = []
        for formula in map(Expression, channel.variables):
            values = formula.values({name: self.table[name][rows] for name in formula.names})
            columns.append(as_column(values, f"Among its events, {formula.text!r}", allow_infinite=True))
        return np.column_stack(columns) if columns[1:] else columns[0] if columns else np.zeros(len(rows))

    def refuse_overlap(
        self, channels: Mapping[str, ChannelSettings], role: str, among: Array | slice = slice(None)
    ) -> None:
        masks = np.array([self.passing(each)[among] for each in channels.values()])
        if (twice := masks.sum(axis=0) > 1).any():
            first, second = np.flatnonzero(masks[:, twice.argmax()])[:2]
            raise ValueError(
                f"The channels {list(channels)[first]!r} and {list(channels)[second]!r} share "
                f"{(masks[first] & masks[second]).sum():,} events of the {role}, which would count twice. "
                "Make their selections exclude each other."
            )


def rows_of(
    table: Mapping[str, Any], names: list[str], scores: Array | None, kept: Any = slice(None)
) -> ChannelColumns:
    """`scores` are those of a trained classifier for the rows `kept`."""
    own = {name: scores if scores is not None and name == SCORE else exact_column(table, name)[kept] for name in names}
    return ChannelColumns(own, len(np.arange(len(next(iter(table.values()))))[kept]))


@dataclass(frozen=True, eq=False)
class NumberedSample:
    """One simulated sample, with every weight in expected events.

    `numbered` has row numbers in place of scores. They point into `rows`, which holds its sides' events too.
    """

    numbered: Sample
    rows: ChannelColumns

    @classmethod
    def of(cls, role: str, events: Events, names: list[str], scoring: Scoring | None) -> NumberedSample:
        parts: list[ChannelColumns] = []

        def numbering(each: Events) -> tuple[Array | slice, Array]:
            kept, scores = scoring(each) if scoring else (slice(None), None)
            parts.append(rows_of(each.table, names, scores, kept))
            return kept, sum(part.size for part in parts[:-1]) + np.arange(parts[-1].size, dtype=float)

        with within(f"The {role}"):
            numbered = events.sample(numbering)
        required_total(numbered.total, role, "An analysis in channels")
        table = {name: np.concatenate([part.table[name] for part in parts]) for name in names}
        return cls(numbered, ChannelColumns(table, sum(part.size for part in parts)))

    def part(self, name: str, channel: ChannelSettings) -> Sample | Histogram | None:
        """Its events in a channel, as a histogram if that has plain bins; None if they add up to nothing."""
        passes = self.rows.passing(channel)

        def kept(sample: Sample) -> tuple[Array, Array]:
            # A side keeps its rows of weight 0 where they line it up with the nominal rows.
            lined_up = len(sample.given_rows[1]) == len(self.numbered)
            numbers, weights = sample.given_rows if lined_up else (sample.scores, sample.weights)
            inside = passes[numbers := numbers.astype(int)]
            return self.rows.values(channel, numbers[inside]), weights[inside]

        nominal = kept(self.numbered)
        if not nominal[1].sum() > 0:
            return None
        variations: dict[str, Any] = {}
        for key, given in self.numbered.variations.items():
            form = given if isinstance(given, Reweight) else as_variation(key, given)
            if isinstance(form, Reweight):
                form = form.of_rows(np.flatnonzero(passes[self.numbered.scores.astype(int)]), len(self.numbered))
                in_bins = replace(form, factors=partial(_factors_in_bins, form, channel, *nominal))
                variations[key] = in_bins if channel.is_histogram else form
            elif isinstance(form, PerBin):  # each channel has its own bins
                variations[f"{name}.{key}"] = form
            elif isinstance(form, Variation) and isinstance(form.sides[0], Sample):
                variations[key] = _with_events(form, [kept(side) for side in form.sides], nominal, channel)
            else:
                variations[key] = given
        if not channel.is_histogram:
            return Sample(*nominal, variations=variations)
        return Histogram(histogram(channel, *nominal), variations=variations)


def _factors_in_bins(
    form: Reweight, channel: ChannelSettings, values: Array, weights: Array, parameter: float
) -> Array:
    before, after = (histogram(channel, values, each).values for each in (weights, weights * form.factors(parameter)))
    return np.divide(after, before, out=np.ones(len(before)), where=before != 0)


def _with_events(
    form: Variation, sides: list[tuple[Array, Array]], nominal: tuple[Array, Array], channel: ChannelSettings
) -> Variation:
    sides = [side if side[1].sum() > 0 else (nominal[0], ALL_BUT_NOTHING * nominal[1]) for side in sides]
    # Histograms could not tell whether a side's noise is its own or the nominal one's, so they are taken as given.
    make: Callable[..., Any] = (lambda *side: histogram(channel, *side).values) if channel.is_histogram else Sample
    return form.with_sides([make(*side) for side in sides])


def refuse_bins_aside(channel: ChannelSettings, backgrounds: list[ChannelColumns]) -> None:
    """Bins in other units than their variable would pass for one bin that holds everything."""
    edges, seen = np.array(channel.bins, dtype=float), []
    for rows in backgrounds:
        seen.append(rows.values(channel, np.flatnonzero(rows.passing(channel))))
        if len(edges) == 2 or ((seen[-1] >= edges[0]) & (seen[-1] <= edges[-1])).any():
            return
    values = np.concatenate(seen)
    raise ValueError(
        f"Its bins run from {edges[0]:g} to {edges[-1]:g}, but the background's {channel.variables[0]!r} from "
        f"{values.min():.4g} to {values.max():.4g}. Give the bins in the same units."
    )


def histogram(channel: ChannelSettings, values: Array, weights: Array | None = None) -> Contents:
    """Events beyond the first or the last edge join the end bins."""
    edges = np.array(channel.bins or [0.0, 1.0], dtype=float)
    bins, weights = bin_numbers(edges[1:-1], values), np.ones(len(values)) if weights is None else weights
    sums, squares = (np.bincount(bins, each, len(edges) - 1) for each in (weights, weights**2))
    return Contents(sums, squares, Edges(edges))
