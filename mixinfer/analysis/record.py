"""The analysis file that repeats a run, and what has changed since."""

from __future__ import annotations

import copy
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from mixinfer.analysis.definitions import idle_definitions
from mixinfer.analysis.documents import stated, with_files
from mixinfer.analysis.settings import AnalysisSettings
from mixinfer.files.events import find_files
from mixinfer.files.provenance import model_files
from mixinfer.reporting.record import read_record, relative, versions
from mixinfer.reporting.report import Report

SETTINGS = "analysis.toml"


def input_files(settings: AnalysisSettings, *, whole: bool = False) -> list[Path]:
    """Every file that the settings name. With `whole`, only those of which no part is blind."""
    found: dict[Path, None] = {}

    def note(names: list[str]) -> list[str]:
        found.update(dict.fromkeys(find_files(names)))
        return names

    with_files(msgspec.to_builtins(settings), note)
    for joined in settings.join.values():
        found.update(dict.fromkeys(model_files(find_files(joined.files)[0])))
    blind = not settings.observed or any(each.blind for each in settings.channels.values())
    real = [each for each in (settings.observed, settings.off) if each and whole and blind]  # off files may hold both
    withheld = [path for each in real for path in find_files(each.paths)]
    return [path for path in found if path not in withheld]


def with_settings(report: Report, settings: AnalysisSettings, folder: Path, options: Sequence[str]) -> Report:
    """The same report, which now leaves in its `folder` the analysis file that repeats it, with these `options`."""
    import tomli_w

    for section, name in idle_definitions(
        settings := copy.deepcopy(settings)
    ):  # an option, such as --blind, left them so
        del section.define[name]
    document = with_files(
        stated(msgspec.to_builtins(settings)), lambda names: [relative(each, folder) for each in find_files(names)]
    )
    document["result"].pop("folder", None)
    words = shlex.join(["scan" if settings.is_scan else "analyze", SETTINGS, *options, "--output", "FOLDER"])
    heading = f"# The analysis as it was run. To repeat it: mixinfer {' '.join(words.split())}\n\n"

    def more(scratch: Path) -> None:
        (scratch / SETTINGS).write_text(heading + tomli_w.dumps(document), encoding="utf-8")
        if report.more:
            report.more(scratch)

    return replace(report, more=more)


def warn_of_changes(analysis_file: Path, checksums: Callable[[], Mapping[Path, str]]) -> None:
    """When a recorded analysis is repeated, say what is no longer as it was."""
    record = read_record(analysis_file.parent) if analysis_file.name == SETTINGS else None
    if record is None:
        return
    recorded = {(analysis_file.parent / name).resolve(): digest for name, digest in record.inputs.items()}
    changes = [f"{path} has changed" for path, now in checksums().items() if recorded.get(path.resolve(), now) != now]
    changes += [
        f"{name} was {record.versions[name]} and is {version}"
        for name, version in versions().items()
        if record.versions.get(name, version) != version
    ]
    if changes:
        warnings.warn(f"The result may differ from the recorded one: {'; '.join(changes)}.", stacklevel=2)
