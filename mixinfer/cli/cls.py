"""--cls, for every command that has a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import click

from mixinfer.cli.options import grouped, is_typed, together
from mixinfer.models.base import Model
from mixinfer.results.cls import USUAL_LEVEL


@dataclass(frozen=True)
class ClsRequest:
    """Whether to give frequentist results too, and from how many toys."""

    cls: bool
    toys: int | None

    def beside(
        self, figures: Mapping[str, Any], text: str, model: Model, observed: Any, seed: int
    ) -> tuple[Mapping[str, Any], str]:
        """A result's figures and text, followed by those that were asked for, in the same parameter."""
        if not self.cls and self.toys is None:
            return figures, text
        from mixinfer.studies.hypotheses import frequentist_results

        level = figures["level"] if is_typed("level") else USUAL_LEVEL
        results = frequentist_results(model, observed, level, figures["parameter"], self.toys, seed)
        return joined(figures, text, results)


def joined(figures: Mapping[str, Any], text: str, results: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    added = {name: each.to_dict() for name, each in results.items()}
    valid = figures.get("valid", True) and all(each.valid for each in results.values())
    return {**figures, **added, "valid": valid}, "\n\n".join([text, *(each.summary() for each in results.values())])


cls_options = grouped(
    ClsRequest,
    "frequentist",
    together(
        click.option("--cls", is_flag=True, help="Also give the frequentist CLs limit, and the significance."),
        click.option(
            "--toys", type=int, metavar="N", help="Take those from N toys for each hypothesis; implies --cls."
        ),
    ),
)
