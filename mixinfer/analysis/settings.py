"""The analysis file: its keys, and their checking. It holds plain values only, so it cannot run code."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from mixinfer.files.histfactory import Coordinate
from mixinfer.priors import Relative
from mixinfer.priors.text import parse_prior
from mixinfer.results.cls import USUAL_LEVEL
from mixinfer.results.scan_keys import as_key
from mixinfer.support.validation import one_of

VERSION = 1
# Far beyond any search, so that a generated file that ran away is refused before its events are read.
MOST_BACKGROUNDS, MOST_CHANNELS, MOST_SIGNALS, MOST_DEFINITIONS = 100, 200, 10_000, 100
ONLY = "events"  # the channel of an analysis that names none

Names = str | Annotated[list[str], Meta(min_length=1)]
PriorText = str | float
Definitions = Annotated[dict[str, str | float], Meta(max_length=MOST_DEFINITIONS)]
Section = TypeVar("Section", bound=Struct)


class EventSource(Struct, kw_only=True):
    """Where events are kept."""

    files: Names
    tree: str | None = None
    selection: str | None = None
    decimal: str | None = None
    format: str | None = None
    histogram: str | None = None
    define: Definitions = {}
    score: str | None = None
    weight: str | bool | None = None  # None if the user has not said

    @property
    def paths(self) -> list[str]:
        return [self.files] if isinstance(self.files, str) else self.files

    @property
    def condition(self) -> str | None:
        """Which rows of the files are meant."""
        return self.selection


class VariationSettings(Struct, omit_defaults=True):
    """A side is a factor, a column of weights, or a table that names other events."""

    down: float | str | dict[str, Any] | None = None
    up: float | str | dict[str, Any] | None = None
    per_bin: float | list[float] | None = None
    reweight: str | None = None
    prior: PriorText | None = None
    as_given: bool = False

    def __post_init__(self) -> None:
        given = set(msgspec.to_builtins(self))
        sides = {isinstance(each, float) for each in (self.down, self.up) if each is not None}
        if given not in ({"per_bin"}, {"reweight", "prior"}) and (len(sides) != 1 or given & {"per_bin", "reweight"}):
            raise ValueError(
                'write a relative uncertainty (0.02), { per_bin = 0.05 }, { reweight = "energy ** (2 - index)", '
                'prior = "uniform:1.5:3.5" }, or { down = ..., up = ... } with two factors, two weight columns or two '
                "tables that name other events. One side may be left out"
            )


def _as_variation(name: str, given: Any) -> float | VariationSettings:
    if isinstance(given, str):
        if not isinstance(share := parse_prior(given) if given.endswith("%") else None, Relative):
            raise ValueError(f'write the variation {name!r} as 0.2 or "20%", or name its sides: {{ up = {given!r} }}')
        return share.sd
    return given if type(given) in (int, float) else section(given, VariationSettings, f"the variation {name!r}")


class SimulatedSource(EventSource, kw_only=True):
    total: float | None = None
    id: Names | None = None
    variations: dict[str, Any] = {}  # each becomes a relative uncertainty or VariationSettings
    factor: str | None = None
    point: Coordinate | Annotated[list[Coordinate], Meta(min_length=1)] | None = None
    flux: float | None = None
    label_column: str | None = None
    label: str | int | list[str | int] | None = None

    def __post_init__(self) -> None:
        if bool(self.labels) != bool(self.label_column):
            raise ValueError("a label needs the column that holds it: label = in [simulation]")
        self.variations = {name: _as_variation(name, each) for name, each in self.variations.items()}

    @property
    def reweights(self) -> dict[str, VariationSettings]:
        """The variations that are formulas for each weight's factor."""
        return {name: each for name, each in self.variations.items() if getattr(each, "reweight", None)}

    @property
    def labels(self) -> list[str | int]:
        return self.label if isinstance(self.label, list) else [] if self.label is None else [self.label]

    @property
    def condition(self) -> str | None:
        labelled = " or ".join(f"`{self.label_column}` == {each!r}" for each in self.labels)
        return (
            f"({self.selection}) and ({labelled})"
            if self.selection and labelled
            else self.selection or labelled or None
        )


class OffEvents(EventSource, kw_only=True):
    """Real events from where there is no signal, with their exposure over that of the observed ones."""

    ratio: float | list[float]


class ChannelSettings(Struct):
    """Its bins divide a `score` at `thresholds`, or else `variable`s at the edges `bins`. With neither, it has one."""

    selection: str | None = None
    score: str | None = None
    thresholds: list[float] | None = None
    variable: Names | None = None
    bins: list[float | list[float]] | None = None
    label: str | None = None
    signal: bool = True
    blind: bool = False
    ratio: float | list[float] | None = None

    def __post_init__(self) -> None:
        if self.score and self.variable:
            raise ValueError("give a score or a variable, not both")
        if (self.thresholds is not None and not self.score) or (self.bins is not None and not self.variable):
            raise ValueError("thresholds go with a score, and bins with a variable")
        if self.variable and (self.bins is not None or self.is_histogram):
            lists: Any = [self.bins] if self.is_histogram else self.bins
            if len(lists) != len(self.variables) or not all(map(_are_edges, lists)):
                raise ValueError("bins must hold two or more rising edges; for several variables, a list for each")

    @property
    def variables(self) -> list[str]:
        given = self.score or self.variable or []
        return [given] if isinstance(given, str) else given

    @property
    def is_histogram(self) -> bool:
        """Whether its bins are just as given, in at most one variable, with the signal anywhere among them."""
        return not self.score and len(self.variables) <= 1


def _are_edges(given: Any) -> bool:
    plain = isinstance(given, list) and len(given) > 1 and not any(isinstance(each, list) for each in given)
    return plain and all(low < high for low, high in pairwise(given))


class Joined(Struct):
    """A workspace, with any file of patches after it; an archive; or a datacard."""

    files: Names
    region: str | None = None
    patch: str | None = None
    measurement: str | None = None
    poi: str | None = None
    mass: float | None = None


class Priors(Struct):
    b: PriorText | dict[str, PriorText] | None = None
    efficiency: PriorText | None = None
    signal: str | None = None


class Classifier(Struct):
    name: str = "PenalizedLogit"
    folds: int | None = None
    holdout: float | None = None
    observable: list[str] = []
    settings: dict[str, Any] = {}


class ModelSettings(Struct):
    kind: str | None = None
    cut: float | None = None
    thresholds: list[float] | None = None
    exact_templates: bool = False
    parameter: str | Annotated[list[str], Meta(min_length=2, max_length=2)] | None = None
    method: str = "auto"
    tolerance: float | None = None


class Result(Struct):
    level: float | None = None  # 0.9, but 0.95 with CLs and in scans
    flux: float | None = None
    flux_name: str | None = None
    flux_unit: str | None = None
    statistical_only: bool = False
    cls: bool = False
    toys: int | None = None
    groups: dict[str, Names] = {}
    axes: Names | None = None
    experiments: Annotated[int, Meta(ge=20, le=100_000)] = 400
    title: str | None = None
    folder: str | None = None


class AnalysisSettings(Struct, kw_only=True):
    """A whole analysis. `backgrounds` also holds a lone ``[background]``, under that name.

    A sample's own selection defines it, and its total then sets its yield. The common `selection` comes after.
    """

    version: int = VERSION
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    features: str | list[str] | None = None
    score: str | None = None
    selection: str | None = None
    id: Names | None = None
    define: Definitions = {}
    shared: list[str | dict[str, str]] = []
    signal: SimulatedSource | None = None
    signals: Annotated[dict[str, SimulatedSource], Meta(max_length=MOST_SIGNALS)] = {}
    backgrounds: Annotated[dict[str, SimulatedSource], Meta(max_length=MOST_BACKGROUNDS)] = {}
    off: OffEvents | None = None
    observed: EventSource | None = None
    channels: Annotated[dict[str, ChannelSettings], Meta(max_length=MOST_CHANNELS)] = {}
    join: dict[str, Joined] = {}
    priors: Priors = field(default_factory=Priors)
    classifier: Classifier | None = None
    model: ModelSettings = field(default_factory=ModelSettings)
    result: Result = field(default_factory=Result)

    @property
    def samples(self) -> dict[str, SimulatedSource]:
        """All that are simulated, with the signals first."""
        return ({"signal": self.signal} if self.signal else self.signals) | self.backgrounds

    @property
    def sources(self) -> list[EventSource]:
        """The samples, and then the real events."""
        return [*self.samples.values(), *filter(None, (self.observed, self.off))]

    @property
    def feature_names(self) -> list[str] | None:
        return [self.features] if isinstance(self.features, str) else self.features

    @property
    def chosen_classifier(self) -> Classifier:
        return self.classifier or Classifier()

    @property
    def parameters(self) -> list[Any]:
        """Those of the result: one, which may be None for the default, or two."""
        return self.model.parameter if isinstance(self.model.parameter, list) else [self.model.parameter]

    @property
    def level(self) -> float:
        """That of all limits. CLs and scans have their own custom."""
        usual = USUAL_LEVEL if self.result.cls or self.is_scan else 0.9
        return usual if self.result.level is None else self.result.level

    @property
    def from_histograms(self) -> bool:
        return any(each.histogram for each in self.samples.values())

    @property
    def is_joint(self) -> bool:
        return bool(self.channels or self.join)

    @property
    def is_scan(self) -> bool:
        return any(each.point is not None for each in self.signals.values())

    @property
    def is_simple(self) -> bool:
        """Whether it is one signal over simulated backgrounds, in one channel of scores, with one parameter."""
        factors = any(each.factor for each in self.backgrounds.values())
        others = self.is_joint or self.signals or self.off or self.from_histograms or factors
        others = others or any(each.reweights for each in self.samples.values())
        return not others and self.parameters in ([None], ["f"], ["s"], ["mu"])


_SECTIONS: dict[str, type[Struct]] = {
    "signal": SimulatedSource,
    "background": SimulatedSource,
    "observed": EventSource,
    "off": OffEvents,
    "priors": Priors,
    "classifier": Classifier,
    "model": ModelSettings,
    "result": Result,
}
_NAMED: dict[str, type[Struct]] = {
    "signals": SimulatedSource,
    "backgrounds": SimulatedSource,
    "channels": ChannelSettings,
    "join": Joined,
}


def section(table: Any, kind: type[Section], where: str) -> Section:
    """`table` as a `kind`. A key that is unknown is refused, with the nearest valid one."""
    for key in table if isinstance(table, dict) else ():
        one_of(key, kind.__struct_fields__, f"key in {where}:")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        plain = str(error).replace("$.", "").replace(" | null", "").replace("object", "table")
        raise ValueError(
            f"In {where}: {plain.replace('Object missing required field', 'there is no').rstrip('.')}."
        ) from None


def parse_settings(document: Mapping[str, Any]) -> AnalysisSettings:
    tables = dict(document)
    if tables.get("version", VERSION) != VERSION:
        raise ValueError(f"Its version is {tables['version']!r}, but this mixinfer reads version {VERSION}.")
    tables = with_defaults(tables)
    for key, table in tables.items():
        if (
            one_of(key, [*AnalysisSettings.__struct_fields__, "background", "simulation"], "key or section")
            in _SECTIONS
        ):
            section(table, _SECTIONS[key], f"[{key}]")
        for name, each in table.items() if key in _NAMED and isinstance(table, dict) else ():
            section(each, _NAMED[key], f"[{key}.{name}]")
    if sum(bool(tables.get(key)) for key in ("background", "backgrounds", "off")) != 1:
        raise ValueError("Give either a [background] section, or a [backgrounds.NAME] section for each, or [off] data.")
    if ("signal" in tables) == bool(tables.get("signals")):
        raise ValueError("Give either a [signal] section, or a [signals.NAME] section for each.")
    if "background" in tables:
        tables["backgrounds"] = {"background": tables.pop("background")}
    settings = section(tables, AnalysisSettings, "the file")
    _refuse_idle_keys(settings)
    return settings


def with_defaults(tables: dict[str, Any]) -> dict[str, Any]:
    """Each sample with what [simulation] says of all. Its `label` column tells apart samples that share its files."""
    common = tables.pop("simulation", {})
    if not isinstance(common, dict):
        raise ValueError("simulation must be a section, [simulation], with the keys that all samples share.")
    common, label = {key: each for key, each in common.items() if key != "label"}, common.get("label")
    section({"files": ""} | common, SimulatedSource, "[simulation]")

    def filled(name: str, own: Any) -> Any:
        if not isinstance(own, dict):
            return own
        table = common | own
        for key in ("define", "variations"):
            if isinstance(own.get(key), dict):
                table[key] = common.get(key, {}) | own[key]
        if "selection" in common and "selection" in own:
            table["selection"] = f"({common['selection']}) and ({own['selection']})"
        if label and ("files" not in own or "label" in own):
            table = {"label_column": label, "label": name} | table
        return table

    for key in tables.keys() & {"signal", "background"}:
        tables[key] = filled(key, tables[key])
    for key in (key for key in ("signals", "backgrounds") if isinstance(tables.get(key), dict)):
        tables[key] = {name: filled(name, each) for name, each in tables[key].items()}
    return tables


def _refuse_idle_keys(settings: AnalysisSettings) -> None:
    """A key that would have no effect is a misunderstanding, which must not pass in silence."""
    model, channels = settings.model, settings.channels.values()
    signals = [settings.signal] if settings.signal else list(settings.signals.values())
    sources = settings.sources
    of_events = ("tree", "selection", "score", "weight", "total", "define")
    refusals = {
        "The list of features is empty. Name the columns to train on.": settings.features in ("", []),
        "Give features, to train a classifier, or the score of one already trained; not both.": settings.features
        and settings.score is not None,
        "A classifier needs features to train on. Name them (--features, or features =).": settings.classifier
        and not settings.features,
        "An id keeps events together in the training, so it needs features to train on.": not settings.features
        and (settings.id or any(each.id for each in settings.samples.values())),
        "A signal and a background cannot share a name.": {"signal", *settings.signals} & {*settings.backgrounds},
        "A channel and a joined model cannot share a name.": settings.channels.keys() & settings.join,
        "Only a background takes a factor, and only one of [signals] a point.": any(each.factor for each in signals)
        or any(each.point is not None for each in (*settings.backgrounds.values(), *filter(None, [settings.signal]))),
        "In a scan, every signal needs a point of its own.": settings.is_scan
        and len({as_key(each.point) for each in signals if each.point is not None}) < len(signals),
        "axes name the entries of a scan's points.": settings.result.axes and not settings.is_scan,
        "In a scan, give the flux of every signal or of none. Otherwise it belongs in [result].": (
            any(each.flux is not None for each in settings.samples.values())
            and not (settings.is_scan and all(each.flux is not None for each in signals))
        )
        or (settings.is_scan and settings.result.flux is not None),
        "A scan has one parameter.": settings.is_scan and len(settings.parameters) > 1,
        "toys are for CLs, so they need cls = true.": settings.result.toys is not None and not settings.result.cls,
        "Either all samples and the data name a histogram, or none does.": len({not x.histogram for x in sources}) > 1,
        "Histograms are already filled, so they take no selection, weights, total, variable or bins.": (
            settings.from_histograms
            and any(
                [getattr(each, key, None) for each in sources for key in of_events]
                + [each.reweights for each in settings.samples.values()]
                + [each.selection or each.variables for each in channels]
                + [settings.selection, settings.features, settings.score, model.kind, model.cut, model.thresholds]
            )
        ),
        "With channels, each names its own score and thresholds, and has bins.": channels
        and (any(each.score for each in sources) or settings.score or model.thresholds or model.cut is not None),
        "Channels and off data use bins, so leave out the model's kind and cut.": (channels or settings.off)
        and (model.kind not in (None, "bins") or model.cut is not None),
        "The three models are compared only in one channel, for one signal and parameter. Choose one kind.": (
            not settings.is_simple and (model.kind == "all" or None not in (model.cut, model.thresholds))
        ),
        "statistical_only is for the best cut, which needs one channel, signal and parameter.": (
            not settings.is_simple and settings.result.statistical_only
        ),
        "A classifier is trained on one [signal] and simulated backgrounds.": settings.features
        and (settings.signals or settings.off),
        "A channel's ratio is that of [off] data.": not settings.off and any(x.ratio is not None for x in channels),
        "shared names the parameters of models under [join].": settings.shared and not settings.join,
    }
    for message in (message for message, applies in refusals.items() if applies):
        raise ValueError(message)
