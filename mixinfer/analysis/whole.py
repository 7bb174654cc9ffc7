"""The result of an analysis file that has channels, off data, or more than one signal or parameter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mixinfer.analysis.assembly import Assembly
from mixinfer.analysis.search import SignalSearch
from mixinfer.reporting.report import Report
from mixinfer.reporting.summary import as_text
from mixinfer.results.curve import Curve


@dataclass(frozen=True, eq=False)
class Whole:
    """It offers the command line what an :class:`Analysis` does."""

    assembly: Assembly
    search: SignalSearch

    @property
    def blind(self) -> bool:
        return self.search.blind

    @property
    def curve(self) -> Curve:
        return self.search.curve

    @property
    def labelled_curves(self) -> dict[str, Curve]:
        return self.search.labelled_curves

    @cached_property
    def _figures(self) -> dict[str, Any]:
        scorer = self.assembly.scorer
        return self.search.figures() | {"classifier": scorer and scorer.to_dict() | {"description": repr(scorer)}}

    def to_dict(self) -> dict[str, Any]:
        return dict(self._figures)

    def summary(self) -> str:
        return "\n\n".join([as_text(self._figures, None), *(each.text for each in self.search.sections)])

    def report(self) -> Report:
        return replace(self.search.report().adding(self._figures), more=self._write_more)

    def _write_more(self, folder: Path) -> None:
        self.search.write_more(folder)
        if self.assembly.scorer:
            self.assembly.scorer.write(folder / "classifier")
