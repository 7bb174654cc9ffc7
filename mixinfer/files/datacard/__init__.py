"""Reading the datacards of CMS's Combine, with no ROOT. The meanings follow Combine's source."""

from __future__ import annotations

import copy
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mixinfer.files.archives import is_packed
from mixinfer.files.datacard.card import Card, Column, NuisanceLine, number
from mixinfer.files.datacard.parameters import INTEREST, CardParameters
from mixinfer.files.datacard.parser import parse
from mixinfer.files.datacard.processes import FROM_TEMPLATE, Process, process
from mixinfer.files.datacard.statistics import with_statistics
from mixinfer.files.datacard.templates import ShapeFiles
from mixinfer.likelihood import Channel, Likelihood, Parameter
from mixinfer.likelihood.modifiers import Formula, Scale
from mixinfer.likelihood.parameters import WHOLE_LINE
from mixinfer.models.published import PublishedModel
from mixinfer.priors import Normal, PriorLike
from mixinfer.priors.split import SplitNormal
from mixinfer.results.findings import Finding
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, as_counts, within

LARGEST_CARD = 200_000_000  # bytes
DATA = "data_obs"


class DatacardModel(PublishedModel):
    """The model of a Combine datacard, from :func:`read_datacard`. Its signal strength, r, is called mu."""

    _cut: frozenset[str] = frozenset()

    def cut_as_in_combine(self, names: Iterable[str]) -> None:
        """End these normal priors at ±4σ. On a signal, a factor that could reach 0 would leave no limit."""
        self._cut = frozenset(names)
        for each in (each for each in self.core.parameters if each.name in self._cut):
            if isinstance(prior := each.prior, Normal | SplitNormal):
                down, up = (prior.below, prior.above) if isinstance(prior, SplitNormal) else (prior.sd, prior.sd)
                self.core = self.core.with_parameters([each.within(prior.measured - 4 * down, prior.measured + 4 * up)])

    def with_priors(self, priors: Mapping[str, PriorLike]) -> Self:
        """As :meth:`PublishedModel.with_priors`. A range that the card does not state moves with the prior."""
        uncut = copy.copy(self)
        uncut.core = self.core.with_parameters(
            [replace(each, bounds=WHOLE_LINE) for each in self.core.parameters if each.name in self._cut]
        )
        other = PublishedModel.with_priors(uncut, priors)
        other.cut_as_in_combine(self._cut)
        return other


def is_datacard(path: Path) -> bool:
    """Whether a model's file is text and not JSON. Cards have no ending of their own."""
    if not path.is_file() or path.suffix.lower() == ".json":
        return False
    with path.open("rb") as stream:
        start = stream.read(512)
    if start.startswith(b"root\0"):
        raise ValueError(f"{path} is a ROOT file. Give the datacard's text file, or a workspace's JSON.")
    return not is_packed(start) and not start.removeprefix(BOM_UTF8).lstrip().startswith((b"[", b"{", b"<"))


def parse_card(path: Path) -> Card:
    if path.stat().st_size > LARGEST_CARD:
        raise ValueError(f"{path} is larger than the limit of 200 MB for a datacard.")
    with within(str(path)):
        return parse(path.read_text(encoding="utf-8-sig", errors="replace"))


def read_datacard(
    path: PathLike, *, mass: float | str | None = None, keywords: Mapping[str, Any] | None = None
) -> tuple[DatacardModel, dict[str, Array] | None]:
    """A Combine datacard as a model, and its observed counts by channel; None for those if it has no observation.

    Parameters
    ----------
    path
        The card's text file. The ROOT files of its shapes are looked for from its folder.
    mass
        What ``$MASS`` stands for, as Combine's ``-m`` gives it.
    keywords
        The values of any other ``$WORD`` in its shapes lines, by word.

    Returns
    -------
    model, observed
        The model, in which Combine's r is called mu; and a dictionary of each channel's counts, or None.
    """
    path, words = Path(path), {word: str(value) for word, value in (keywords or {}).items()}
    if mass is not None:
        mass = number(str(mass))
        words["MASS"] = str(mass).removesuffix(".0")
    card = parse_card(path)
    with within(str(path)):
        parameters = CardParameters(card, mass)
        with ShapeFiles(card, path.parent, words) as templates:
            channels, statistics = _channels(card, parameters, templates)
            observed = _observed(card, channels, templates)
        groups = dict(parameters.groups())
    if statistics:
        groups["autoMCStats"] = tuple(row for each in statistics for row in each.rows)
    free = [each for each in parameters.declared.values() if each.name not in parameters.fixed]
    model = DatacardModel(
        Likelihood(channels, (*free, *statistics), "mu", fixed=parameters.fixed),
        parameters.inits | {row: float(each.flat_under_count) for each in statistics for row in each.rows},
        {name: each.rows for name, each in parameters.declared.items()} | {each.name: each.rows for each in statistics},
        INTEREST,
        parameters.fixed,
    )
    model.groups, model.observed = groups, observed and {name: each.copy() for name, each in observed.items()}
    on_signal = {
        row
        for part in model.core.components
        if part.signal
        for each in part.modifiers
        if isinstance(each, Scale | Formula)
        for row in each.rows
    }
    model.cut_as_in_combine(on_signal & parameters.unranged())
    model.notes = ("mu is the card's r.", *templates.notes, *parameters.notes)
    model.findings = tuple(Finding("datacard", message) for message in list(dict.fromkeys(card.doubts))[:10])
    if not any(each.signal for each in model.core.components):
        model.refusal = "The card has no signal: no process with events has a number of 0 or less."
        model.notes += (model.refusal,)
    return model, observed


def _channels(
    card: Card, parameters: CardParameters, templates: ShapeFiles
) -> tuple[tuple[Channel, ...], list[Parameter]]:
    """The channels, and the parameters of their finite simulation."""
    lines: dict[Column, list[NuisanceLine]] = {column: [] for column in card.rates}
    for each in card.nuisances:
        for column in each.effects:
            lines[column].append(each)
    by_bin: dict[str, list[Process]] = {name: [] for name in card.bins}
    for column, own in lines.items():
        with within(f"Process {column[1]!r} of bin {column[0]!r}"):
            by_bin[column[0]] += filter(None, [process(card, column, own, parameters, templates)])
    channels, statistics = [], []
    for name, processes in by_bin.items():
        components = [each.component for each in processes]
        if len(sizes := {len(each.nominal) for each in components}) != 1:
            fault = f"histograms with {sorted(sizes)} bins" if sizes else "no process with any events"
            raise ValueError(f"The bin {name!r} has {fault}.")
        factors = _factors(name, processes, parameters.starts)
        if all(each.sds is not None for each in processes) and card.statistics[name].threshold >= 0:
            components, own_statistics = with_statistics(name, processes, factors, card.statistics[name])
            statistics += own_statistics
        channels.append(Channel(name, tuple(map(str, range(sizes.pop()))), tuple(components)))
    return tuple(channels), statistics


def _factors(channel: str, processes: Sequence[Process], values: Mapping[str, float]) -> Array:
    """On each whole process, at these values."""
    factors = np.ones(len(processes))
    for index, (component, _) in enumerate(processes):
        factors[index] = np.prod([values[each.rows[0]] for each in component.modifiers if isinstance(each, Scale)])
        if formulas := tuple(each for each in component.modifiers if isinstance(each, Formula)):
            alone = replace(component, nominal=np.ones(1), modifiers=formulas, signal=False)
            core = Likelihood((Channel(channel, ("",), (alone,)),), (), "mu", fixed=values)
            with np.errstate(all="ignore"):
                factors[index] *= core.parts(np, 0.0, np.empty((0, 1)))[0].item()
        if not np.isfinite(factors[index]):
            raise ValueError(
                f"The formula on {component.name!r} in {channel!r} has no value where its parameters start."
            )
    return factors


def _observed(card: Card, channels: Sequence[Channel], templates: ShapeFiles) -> dict[str, Array] | None:
    if card.observed is None:
        return None
    observed = {}
    for channel in channels:
        stated, column = card.observed[channel.name], (channel.name, DATA)
        with within(f"The observation of bin {channel.name!r} (line {card.lines['observation']})"):
            counts = templates.read(column) if templates.line_of(column) else np.array([stated])
            observed[channel.name] = as_counts(counts, "Each count", whole=False)
            if stated != FROM_TEMPLATE and abs(counts.sum() - stated) > max(0.005 * stated, 0.01):  # as in Combine
                raise ValueError(f"It is {stated:g}, but {DATA} holds {counts.sum():.6g}. Write -1 to take that.")
            if len(counts) != len(channel.bins):
                raise ValueError(f"{DATA} has {len(counts)} bins, but the processes have {len(channel.bins)}.")
    return observed
