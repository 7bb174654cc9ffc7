"""A report, to print, to look into and to save. What draws is imported only when it is needed."""

from __future__ import annotations

import html
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mixinfer.reporting import summary
from mixinfer.reporting.contents import ReportContents
from mixinfer.reporting.listing import Listing
from mixinfer.reporting.tables import tables
from mixinfer.support import display
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Report(ReportContents):
    """The result of :func:`mixinfer.report`. Print it for a summary. What does not apply is None.

    Attributes
    ----------
    result
        The headline figures, as in result.json.
    curve, curves
        The curve to quote; and all that are drawn, by label, with that one first. When blind, they are expected ones.
    prior
        On the signal, for every limit and for the check.
    before, after
        The yields that the priors predict, and those of the posterior. When some channels are blind, `after` is from
        a fit to the others with no signal.
    check
        The :class:`Check`, with the pulls and impacts. There is none when blind.
    fit
        The best :class:`Fit`, with the correlations. When blind, it is that of the control regions.
    error_parts
        The sd of the signal at the best fit, in all and by group of parameters.
    variations
        The yields with each parameter at ±1σ.
    """

    @property
    def valid(self) -> bool:
        """Whether the result may be quoted: none of its findings is serious."""
        return bool(self.result["valid"])

    def adding(self, figures: Mapping[str, Any]) -> Report:
        """The same report with more headline figures, such as frequentist ones."""
        valid = self.valid and figures.get("valid", True)
        return replace(self, result={**self.result, **figures, "valid": valid})

    @cached_property
    def tables(self) -> dict[str, Listing]:
        """Each table by name, such as ``"yields_after"``. A table has ``to_csv`` and ``to_latex``."""
        return tables(self)

    def figure(self, name: str) -> Figure:
        """One of the figures, by the name of its file. An unknown name gives an error that lists them.

        Parameters
        ----------
        name
            Such as ``"curves"`` or ``"impacts"``.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, to show or to save.
        """
        from mixinfer.reporting.figures import plates

        known = plates(self)
        return known[one_of(name, known, "figure")].make()

    def to_dict(self) -> dict[str, Any]:
        """The headline figures, the yields, the check and the fit, unrounded and fit for JSON.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        parts = {"check": self.check, "fit": self.fit, "yields_before": self.before, "yields_after": self.after}
        return {**self.result, "error_parts": self.error_parts} | {
            name: each and each.to_dict() for name, each in parts.items()
        }

    def summary(self) -> str:
        """The result and what it rests on, as text.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        texts = [self.lead or summary.as_text(self.result, None)]
        texts.append(display.paragraph(summary.frequentist_sentence(self.result)))
        texts += [each.text for each in self.sections]
        return "\n\n".join(filter(None, texts))

    __repr__ = summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def save(
        self,
        folder: PathLike,
        *,
        title: str | None = None,
        overwrite: bool = False,
        inputs: Mapping[Path, str] | None = None,
    ) -> None:
        """Write the output folder, whole or not at all.

        Parameters
        ----------
        folder
            The folder to create.
        title
            Of the page.
        overwrite
            Replace the output of an earlier run.
        inputs
            Each input file's SHA-256, for the record.
        """
        from mixinfer.reporting.folder import write_folder

        write_folder(self, self.to_dict(), self.tables, folder, title, overwrite, inputs or {})
