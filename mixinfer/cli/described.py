"""A run that an analysis file describes, or the options that stand for one; and its record in the output folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mixinfer.analysis import record
from mixinfer.analysis.priors import signal_prior_from
from mixinfer.analysis.settings import AnalysisSettings
from mixinfer.cli.options import Output
from mixinfer.cli.reports import Destination
from mixinfer.reporting.record import checksums
from mixinfer.reporting.report import Report


@dataclass(frozen=True)
class Described:
    """`path` is that of the analysis file, if there is one. `more` are inputs that only an option names."""

    settings: AnalysisSettings
    path: Path | None
    more: Sequence[Path] = ()

    @property
    def destination(self) -> Destination:
        result = self.settings.result
        return Destination(Path(result.folder) if result.folder else None, result.title)

    @cached_property
    def inputs(self) -> list[Path]:
        return [*record.input_files(self.settings), *self.more]

    @cached_property
    def _digests(self) -> dict[Path, str]:
        return checksums([*record.input_files(self.settings, whole=True), *self.more])

    def for_scan(self, output: Output) -> Output:
        """With the file's level and prior."""
        prior = self.settings.priors.signal
        return replace(output, level=self.settings.level, prior=signal_prior_from(prior) if prior else None)

    def before_work(self, output: Output, others: Iterable[Any] = ()) -> None:
        """Refuse outputs that cannot be written, and note the files as they are about to be read."""
        output.spare([*self.inputs, *filter(None, [self.path])])
        if self.destination.folder:
            self.destination.refuse_early(output, [*self.inputs, *others])
            _ = self._digests
        if self.path:
            record.warn_of_changes(self.path, lambda: self._digests)

    def write(self, report: Report, output: Output, options: Sequence[str] = ()) -> None:
        """The output folder, with the analysis file that repeats the run. `options` are those that no file can hold."""
        assert self.destination.folder
        repeatable = record.with_settings(report, self.settings, self.destination.folder, options)
        self.destination.write(repeatable, output, self._digests)
