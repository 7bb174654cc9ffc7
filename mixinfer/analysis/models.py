"""The three ways to use scores: one cut, bins, or all of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from mixinfer.checks import one_of
from mixinfer.models.base import Model
from mixinfer.models.binned import BinnedModel
from mixinfer.samples import Sample

LABELS = {"cut": "One cut", "bins": "Bins", "unbinned": "Unbinned"}


def kinds_of(model: str) -> tuple[str, ...]:
    return tuple(LABELS) if one_of(model, [*LABELS, "all"], "model") == "all" else (model,)


def build_model(
    kind: str,
    signal: Sample,
    background: Sample | Mapping[str, Sample],
    *,
    cut: float | None = None,
    thresholds: ArrayLike | None = None,
    **options: Any,
) -> Model:
    """One of the models in `LABELS`. `options` are b, efficiency and exact_templates."""
    if one_of(kind, LABELS, "model") == "unbinned":
        from mixinfer.models.unbinned import UnbinnedModel

        return UnbinnedModel(signal, background, **options)
    if kind == "cut" and cut is None:
        raise ValueError("The model with one cut needs its threshold (--cut).")
    return BinnedModel(signal, background, [cut] if kind == "cut" else thresholds, **options)  # type: ignore[list-item]
