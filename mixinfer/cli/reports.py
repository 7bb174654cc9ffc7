"""--output, for every command that gives a result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mixinfer.cli.options import NEW_FOLDER, Output, grouped, say, together
from mixinfer.models.base import Model
from mixinfer.results.curve import Curve

if TYPE_CHECKING:
    from mixinfer.reporting.report import Report


@dataclass(frozen=True)
class Destination:
    """The output folder, if one was named, and its page's title."""

    folder: Path | None
    title: str | None

    def refuse_early(self, output: Output, others: Iterable[Any] = ()) -> None:
        """Before any work: the folder may be written, and holds neither another output nor one of the `others`."""
        if self.folder:
            from mixinfer.reporting.record import check_folder

            check_folder(self.folder, output.overwrite, [output.plot, output.save, *others])
        elif self.title:
            raise click.UsageError("--title is that of the report, so it needs --output.")

    def write(self, report: Report, output: Output, inputs: Sequence[Path] | Mapping[Path, str] = ()) -> None:
        """`inputs` are files, or their checksums."""
        from mixinfer.reporting.record import checksums

        assert self.folder
        digests = inputs if isinstance(inputs, Mapping) else checksums([each for each in inputs if each.is_file()])
        report.save(self.folder, title=self.title, overwrite=output.overwrite, inputs=digests)
        if not report.valid:
            click.get_current_context().meta["valid"] = False
        say(f"Wrote {Path(self.folder, 'report.html')}, with the tables, figures and record beside it.")

    def write_for(
        self,
        model: Model,
        observed: Any,
        curve: Curve,
        figures: Mapping[str, Any],
        output: Output,
        seed: int,
        inputs: Sequence[Path] = (),
    ) -> None:
        """The report of a model whose curve and `figures` the command has, if there is a folder."""
        if self.folder:
            from mixinfer.analysis.search import SignalSearch

            search = SignalSearch(model, observed, given_curve=curve, level=output.level, prior=output.prior, seed=seed)
            self.write(search.report().adding(figures), output, inputs)


report_options = grouped(
    Destination,
    "destination",
    together(
        click.option("--output", "folder", type=NEW_FOLDER, help="Write a report and all results to this folder."),
        click.option("--title", help="Of the report."),
    ),
)
