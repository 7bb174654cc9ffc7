"""Histograms that are already filled, read from ROOT files."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from mixinfer.analysis.settings import EventSource, SimulatedSource, section
from mixinfer.analysis.sources import parsed_variation, with_settings
from mixinfer.files.events import find_files, reading
from mixinfer.models.histograms import Histogram
from mixinfer.samples import PerBin
from mixinfer.samples.axes import Contents, read_contents
from mixinfer.support.validation import one_of


def stored_contents(source: EventSource, channel: str) -> Contents:
    """The sum over its files of the histogram that it names, in which ``{channel}`` stands for the channel."""
    import uproot

    name, total = (source.histogram or "").replace("{channel}", channel).strip("/"), None
    for path in find_files(source.paths):
        with reading(path, "ROOT"), path.open("rb") as stream, uproot.open(stream) as file:
            names = [key for key, kind in file.classnames(cycle=False).items() if kind.startswith(("TH", "TProfile"))]
            own = read_contents(file[one_of(name, names, "histogram")], f"The histogram {name!r}")
            if total is not None:
                own = own.along(total.axis, f"the histogram {name!r}")
                squares = None if own.variances is None or total.variances is None else own.variances + total.variances
                own = replace(own, values=own.values + total.values, variances=squares)
            total = own
    assert total is not None
    return total


def stored_histogram(source: SimulatedSource, channel: str) -> Histogram | None:
    """A sample with its variations, or None if it is empty in this channel."""
    inherited: dict[str, Any] = asdict(source) | {"variations": {}}

    def side(name: str, given: Any) -> Any:
        if not isinstance(given, str | dict):
            return given
        own = {"histogram": given} if isinstance(given, str) else given
        return stored_contents(section(inherited | own, SimulatedSource, f"the variation {name!r}"), channel)

    nominal, variations = stored_contents(source, channel), {}
    if not nominal.values.any():
        return None
    for name, given in source.variations.items():
        form = parsed_variation(given)
        form = tuple(side(name, each) for each in form) if isinstance(form, tuple) else form
        variations[f"{channel}.{name}" if isinstance(form, PerBin) else name] = with_settings(name, form, given)
    return Histogram(nominal, variations=variations)
