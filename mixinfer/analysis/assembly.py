"""The model and the data that an analysis's settings describe."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from mixinfer.analysis import channels as dealing
from mixinfer.analysis.channels import SCORE, ChannelColumns, NumberedSample
from mixinfer.analysis.documents import read_document
from mixinfer.analysis.events import Events, Scoring
from mixinfer.analysis.models import build_model, kinds_of
from mixinfer.analysis.points import OnDemand
from mixinfer.analysis.priors import efficiency_from, nuisance_prior_from
from mixinfer.analysis.settings import (
    ONLY,
    AnalysisSettings,
    ChannelSettings,
    EventSource,
    Joined,
    SimulatedSource,
    parse_settings,
)
from mixinfer.analysis.slips import refuse_shared_files
from mixinfer.analysis.sources import EventReader, as_scores
from mixinfer.analysis.stored import stored_contents, stored_histogram
from mixinfer.files.events import find_files
from mixinfer.files.selection import Selection
from mixinfer.models.base import Model
from mixinfer.models.binned import BinnedModel
from mixinfer.models.histograms import HistogramModel
from mixinfer.models.joint import JointModel
from mixinfer.models.mixture import SIGNAL
from mixinfer.models.on_off import OnOffModel
from mixinfer.priors import Free, Prior, Relative
from mixinfer.results.findings import Finding, reported
from mixinfer.results.scan_keys import as_key
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import one_of, warned, within

if TYPE_CHECKING:
    from mixinfer.analysis.scorer import Scorer

NOTICEABLE = 0.05  # of a channel's background: a missing event of this weight would matter


def read_analysis(path: PathLike, *, signal: str | None = None) -> tuple[Model, Any]:
    """The model that an analysis file describes, and its observed data.

    Parameters
    ----------
    path
        The TOML file.
    signal
        Of a scan, the name of the signal to take; the first by default.

    Returns
    -------
    tuple
        The model, and the data in the form that it takes. A blind channel's are None, as :func:`report` expects.
    """
    assembly = Assembly(parse_settings(read_document(path)), lambda message: warned([message]))
    return assembly.model(signal), assembly.observed


@dataclass(frozen=True, eq=False)
class Assembly:
    """Each file is read when it is first needed. `say` is told what had to be assumed."""

    settings: AnalysisSettings
    say: Callable[[str], Any]
    _doubts: dict[str, Finding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        refuse_shared_files(self.settings)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Those of the training, and of the models built so far."""
        return (*(self._training[2] if self._training else ()), *self._doubts.values())

    @property
    def scorer(self) -> Scorer | None:
        return self._training[0] if self._training else None

    @cached_property
    def reader(self) -> EventReader:
        settings, more = self.settings, None
        if settings.channels:
            more = [name for name in self._columns if not (settings.features and name == SCORE)]
        return EventReader(
            settings.feature_names, settings.score, settings.selection, settings.id, self.say, settings.define, more
        )

    @cached_property
    def _columns(self) -> list[str]:
        return dealing.columns_used(self.settings.channels)

    @cached_property
    def events(self) -> dict[str, Events]:
        """Each simulated sample after the common selection, but for a scan's signals."""
        return {role: self.reader.events(role, source) for role, source in self._kept.items()}

    @property
    def _kept(self) -> Mapping[str, SimulatedSource]:
        """The samples that stay in memory. A scan's signals are read one at a time."""
        return self.settings.backgrounds if self.settings.is_scan else self.settings.samples

    @cached_property
    def _training(self) -> tuple[Scorer, Mapping[str, Scoring], tuple[Finding, ...]] | None:
        if not self.settings.features:
            return None
        from mixinfer.analysis.leaks import choose_features
        from mixinfer.analysis.scorer import Scorer
        from mixinfer.analysis.training import named_classifier

        chosen = self.settings.chosen_classifier
        names = choose_features(
            self.reader.feature_columns(self.settings.samples[SIGNAL]), self.events, chosen.observable
        )
        classifier = named_classifier(chosen.name, chosen.settings)
        return Scorer.fit(self.events, names, classifier, chosen.folds, chosen.holdout, self.settings.seed, True)

    def _scoring(self, role: str) -> Scoring | None:
        return self._training[1][role] if self._training else None

    def _pool(self, role: str, events: Events) -> NumberedSample:
        pooled = NumberedSample.of(role, events, self._columns, self._scoring(role))
        pooled.rows.refuse_overlap(self.settings.channels, role)
        return pooled

    @cached_property
    def _pooled(self) -> dict[str, NumberedSample]:
        return {role: self._pool(role, each) for role, each in self.events.items()}

    def _parts_of(self, role: str) -> dict[str, Any]:
        """A sample's part in each channel that it has events in."""
        settings, source, kept = self.settings, self.settings.samples[role], role in self._kept
        channels = {name: each for name, each in self._channels.items() if each.signal or role in settings.backgrounds}
        parts: dict[str, Any] = {}
        if settings.from_histograms:
            parts = {name: stored_histogram(source, name) for name in channels}
        elif settings.channels:
            pooled = self._pooled[role] if kept else self._pool(role, self.reader.events(role, source))
            for name, channel in channels.items():
                with within(f"In the channel {name!r}"):
                    parts[name] = pooled.part(name, channel)
        else:
            events = self.events[role] if kept else self.reader.events(role, source)
            parts[ONLY] = events.sample(scoring) if (scoring := self._scoring(role)) else as_scores(events, role)
        return {name: each for name, each in parts.items() if each is not None}

    @cached_property
    def _parts(self) -> dict[str, dict[str, Any]]:
        """Those of each sample that is kept."""
        parts = {role: self._parts_of(role) for role in self._kept}
        for name, channel in self._channels.items():
            self._note_the_missing(name, _in_channel(name, parts))
            if channel.bins and channel.is_histogram and self.settings.backgrounds:
                with within(f"In the channel {name!r}"):
                    dealing.refuse_bins_aside(channel, [self._pooled[role].rows for role in self.settings.backgrounds])
        return parts

    def _note_the_missing(self, channel: str, parts: Mapping[str, Any]) -> None:
        backgrounds = self.settings.backgrounds
        if backgrounds and not backgrounds.keys() & parts:
            raise ValueError(f"No simulated background is left in the channel {channel!r}. Check its selection.")
        for role in (role for role in backgrounds if role not in parts and not self.settings.from_histograms):
            total = sum(
                getattr(each, "total", None) or each.yields.sum() for key, each in parts.items() if key in backgrounds
            )
            if (weight := np.abs(self._pooled[role].numbered.weights).mean()) > NOTICEABLE * total:
                message = (
                    f"The simulated {role} adds up to nothing in {channel}, so it is taken as absent. But one of its "
                    f"events stands for {weight:.2g}, beside {total:.3g} from the other backgrounds. Simulate more."
                )
                (self._doubts[message],) = reported([Finding("simulation", message)])

    @property
    def _channels(self) -> Mapping[str, ChannelSettings]:
        return self.settings.channels or {ONLY: ChannelSettings(score=SCORE, thresholds=self.settings.model.thresholds)}

    def _seen(self, source: EventSource, wanted: Mapping[str, ChannelSettings], role: str) -> dict[str, Any]:
        """The real events of the `wanted` channels. Those of the others are left unread."""
        if self.settings.from_histograms:
            return {name: stored_contents(source, name) for name in wanted}
        if not self.settings.channels:
            events = self.reader.observed(source)
            return {ONLY: self.scorer(events) if self.scorer else events}
        selections = [each.selection for each in wanted.values()]
        # A condition on the classifier's score can only be applied once the events have been scored.
        early = all(each and not (self.scorer and SCORE in Selection(each).names) for each in selections)
        some = early and len(wanted) < len(self.settings.channels)
        table = self.reader.observed(source, " or ".join(f"({each})" for each in selections) if some else None)
        rows: ChannelColumns = dealing.rows_of(table, self._columns, self.scorer(table) if self.scorer else None)
        masks, found = {name: rows.passing(each) for name, each in wanted.items()}, {}
        rows.refuse_overlap(self.settings.channels, role, np.any(list(masks.values()), axis=0))
        for name, channel in wanted.items():
            with within(f"The {role} in the channel {name!r}"):
                values = rows.values(channel, np.flatnonzero(masks[name]))
            found[name] = dealing.histogram(channel, values).values if channel.is_histogram else values
        return found

    @cached_property
    def _off(self) -> dict[str, Any]:
        return self._seen(self.settings.off, self._channels, "off events") if self.settings.off else {}

    @cached_property
    def _published(self) -> dict[str, tuple[Model, Any]]:
        return {name: _open(each) for name, each in self.settings.join.items()}

    @cached_property
    def observed(self) -> Any:
        """In the form that the model takes. Blind channels have None, and with no data at all this is None."""
        wanted = {name: each for name, each in self._channels.items() if not each.blind}
        if not (self.settings.observed and wanted):
            return None
        self._refuse_off_among_the_observed(self.settings.observed)
        seen = self._seen(self.settings.observed, wanted, "observed events")
        if not self.settings.is_joint:
            return seen[ONLY]
        published = {name: observed for name, (_, observed) in self._published.items()}
        return {name: seen.get(name) for name in self._channels} | published

    def _refuse_off_among_the_observed(self, on: EventSource) -> None:
        off = self.settings.off
        if not off or (off.tree, off.histogram) != (on.tree, on.histogram):
            return
        if shared := [str(path) for path in find_files(off.paths) if path in find_files(on.paths)]:
            both = " and ".join(f"({each.selection})" for each in (on, off) if each.selection)
            if not both or self.reader.count(structs.replace(on, files=shared, selection=both)):
                raise ValueError("Some events are both off and observed. Make their selections exclude each other.")

    def model(self, point: str | None = None, kind: str | None = None) -> Model:
        """With the signal `point` of a scan. An analysis of one channel has a model of each `kind`."""
        signals = [role for role in self.settings.samples if role not in self.settings.backgrounds]
        if self.settings.is_scan:
            signals = [one_of(point or signals[0], signals, "signal")]
        elif point is not None:
            raise ValueError("This analysis is no scan, so there is no signal to choose.")
        parts = {role: self._parts[role] if role in self._parts else self._parts_of(role) for role in signals}
        if not any(parts.values()):
            raise ValueError(f"No event of the {signals[0]} is left in any channel. Check the selections.")
        models = {}
        for name, channel in self._channels.items():
            own = _in_channel(name, parts)
            signal = own if len(signals) > 1 and own else next(iter(own.values()), None)
            if not self.settings.is_joint:
                return self._channel_model(name, channel, signal, kind)
            with within(f"In the channel {name!r}"):
                models[name] = self._channel_model(name, channel, signal, kind)
        published = {name: model for name, (model, _) in self._published.items()}
        return JointModel(models | published, shared=self.settings.shared)

    def points(self) -> Mapping[Any, Model]:
        """A scan's models by their keys. What they share is read now, so that a fault in it is told once."""
        roles = {as_key(each.point): role for role, each in self.settings.signals.items()}
        _ = self._parts, self._off, self._published, self._efficiency
        return OnDemand(list(roles), lambda key: self.model(roles[key]))

    def _channel_model(self, name: str, channel: ChannelSettings, signal: Any, kind: str | None) -> Model:
        settings, chosen = self.settings, self.settings.model
        backgrounds = _in_channel(name, {role: self._parts[role] for role in settings.backgrounds})
        options: dict[str, Any] = {"b": self._b(list(backgrounds)), "efficiency": self._efficiency}
        binned = settings.from_histograms or (bool(settings.channels) and channel.is_histogram)
        edges = [each[1:-1] for each in channel.bins] if channel.bins and not binned else channel.thresholds  # type: ignore[index]
        if settings.off:
            ratio = settings.off.ratio if channel.ratio is None else channel.ratio
            if binned:
                return OnOffModel.from_counts(signal, self._off[name], ratio, **options)
            return OnOffModel(signal, self._off[name], ratio, edges, **options)
        options["exact_templates"] = chosen.exact_templates
        if binned:
            return HistogramModel(signal, backgrounds, **options)
        if settings.channels:
            return BinnedModel(signal, backgrounds, edges, **options)
        kinds = kinds_of(chosen.kind, chosen.cut, chosen.thresholds, "bins")
        kind = kind or ("bins" if "bins" in kinds else kinds[0])
        return build_model(kind, signal, backgrounds, cut=chosen.cut, thresholds=edges, **options)

    @cached_property
    def _efficiency(self) -> Any:
        """One for all channels."""
        prior = efficiency_from(self.settings.priors.efficiency)
        if isinstance(prior, Prior) and self.settings.is_joint:
            object.__setattr__(prior := copy.copy(prior), "name", "efficiency")
        return prior

    def _b(self, present: list[str]) -> Any:
        """The priors on the backgrounds that a channel has. Each is the same parameter in every channel."""
        backgrounds, given = self.settings.backgrounds, nuisance_prior_from(self.settings.priors.b)
        factors = {role: each.factor for role, each in backgrounds.items() if each.factor}
        if not (factors or self.settings.is_joint):
            return given

        def shared(prior: Any, name: str) -> Any:
            if prior is not None and not isinstance(prior, Relative | Free):
                raise ValueError(
                    f"With channels or factors, {name} scales the simulation: give it as a share, such as '10%', or as "
                    "'free'. For a number of events, give the sample a total."
                )
            return replace(prior or Relative(0), name=f"{name}_factor")

        if not isinstance(given, dict) and not factors:
            return shared(given, "b")
        if given is not None and not isinstance(given, dict):
            raise ValueError("Some backgrounds have a free factor, so give b as a table, for each of the others.")
        for role in (one_of(role, backgrounds, "background") for role in given or ()):
            if role in factors:
                raise ValueError(f"The background {role!r} has both a free factor and a prior in b. Keep one.")
        return {
            role: Free(name=factors[role]) if role in factors else shared((given or {}).get(role), f"b_{role}")
            for role in present
        }


def _in_channel(name: str, parts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {role: own[name] for role, own in parts.items() if name in own}


def _open(joined: Joined) -> tuple[Model, Any]:
    from mixinfer.files.datacard import is_datacard, read_datacard
    from mixinfer.files.workspace import read_workspace

    path, *patches = [joined.files] if isinstance(joined.files, str) else joined.files
    if is_datacard(Path(path)):
        if patches or joined.region or joined.patch or joined.measurement or joined.poi:
            raise ValueError(f"{path} is a datacard, which takes only a mass.")
        return read_datacard(path, mass=joined.mass)
    if joined.mass is not None or patches[1:]:
        raise ValueError(f"{path} is a workspace, which takes no mass, and at most one file of patches after it.")
    options: dict[str, Any] = {key: getattr(joined, key) for key in ("region", "patch", "measurement", "poi")}
    return read_workspace(path, patchset=patches[0] if patches else None, **options)
