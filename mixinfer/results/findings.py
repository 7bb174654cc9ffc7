"""Doubts about a result, as records that the summary, the JSON, the exit code and the page all render."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mixinfer.support.validation import warned

NOT_VALID = "NOT VALID"


@dataclass(frozen=True)
class Finding:
    """One doubt about a result.

    Attributes
    ----------
    kind
        A word for programs to test, such as ``"misfit"`` or ``"tolerance"``. The manual lists them all.
    message
        What was seen, and what to do about it.
    serious
        Whether the result must not be quoted. A result with such a finding is not `valid`.
    """

    kind: str
    message: str
    serious: bool = False


def all_valid(findings: Iterable[Finding]) -> bool:
    return not any(each.serious for each in findings)


def reported(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The same findings, after a warning for each."""
    kept = tuple(findings)
    warned(each.message for each in kept)
    return kept


def finding_rows(findings: Iterable[Mapping[str, Any]], *, serious: bool) -> list[tuple[str, str]]:
    """A summary's rows for the serious findings, or for the others. They come as dictionaries."""
    return [(NOT_VALID if serious else "Doubt", each["message"]) for each in findings if each["serious"] == serious]


def amid_findings(
    rows: Iterable[tuple[str, str]], findings: Sequence[Mapping[str, Any]], notes: Iterable[str] = ()
) -> list[tuple[str, str]]:
    """A summary's rows below the serious findings, and above the other doubts and the remaining `notes`."""
    others = [("Note", note) for note in notes if note not in {each["message"] for each in findings}]
    return [*finding_rows(findings, serious=True), *rows, *finding_rows(findings, serious=False), *others]
