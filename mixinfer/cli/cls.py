"""--cls, for every command that has a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import click

from mixinfer.cli.options import Output, grouped, is_typed, together
from mixinfer.models.base import Model
from mixinfer.results.cls import USUAL_LEVEL


@dataclass(frozen=True)
class ClsRequest:
    """Whether to give frequentist results too, and from how many toys."""

    cls: bool
    toys: int | None

    @property
    def wanted(self) -> bool:
        return self.cls or self.toys is not None

    def at_one_level(self, output: Output) -> Output:
        """Limits that stand side by side share a level, and CLs has its customary one."""
        return replace(output, level=USUAL_LEVEL) if self.wanted and not is_typed("level") else output

    def beside(
        self, figures: Mapping[str, Any], text: str, model: Model, observed: Any, seed: int
    ) -> tuple[Mapping[str, Any], str]:
        """A result's figures and text, followed by those that were asked for, in the same parameter."""
        if not self.wanted:
            return figures, text
        from mixinfer.studies.hypotheses import frequentist_results

        results = frequentist_results(model, observed, figures["level"], figures["parameter"], self.toys, seed)
        return joined(figures, text, results)


def joined(figures: Mapping[str, Any], text: str, results: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    added = {name: each.to_dict() for name, each in results.items()}
    valid = figures.get("valid", True) and all(each.valid for each in results.values())
    return {**figures, **added, "valid": valid}, "\n\n".join([text, *(each.summary() for each in results.values())])


cls_options = grouped(
    ClsRequest,
    "frequentist",
    together(
        click.option("--cls", is_flag=True, help="Also give CLs and the significance; the default level is then 0.95."),
        click.option(
            "--toys", type=int, metavar="N", help="Take those from N toys for each hypothesis; implies --cls."
        ),
    ),
)
