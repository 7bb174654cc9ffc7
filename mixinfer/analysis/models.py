"""The three ways to use scores: one cut, bins, or all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.models.base import Model
from mixinfer.models.binned import BinnedModel
from mixinfer.models.mixture import named_backgrounds
from mixinfer.priors import Free, Prior, Relative, as_prior
from mixinfer.samples import Sample, required_total
from mixinfer.support.validation import one_of

if TYPE_CHECKING:
    from mixinfer.cuts.cut import Cut

LABELS = {"cut": "One cut", "bins": "Bins", "unbinned": "Unbinned"}
Backgrounds = Sample | Mapping[str, Sample]


def kinds_of(model: str | None, cut: float | None, thresholds: Any, default: str) -> tuple[str, ...]:
    """The keys of `LABELS` that are wanted. A cut or thresholds alone imply their model."""
    given = [kind for kind, value in (("cut", cut), ("bins", thresholds)) if value is not None]
    if model is None:
        model = default if default == "all" or not given else given[0] if len(given) == 1 else "all"
    model = "bins" if model == "binned" else model  # or the nearest name on offer would be its opposite
    kinds = tuple(LABELS) if one_of(model, [*LABELS, "all"], "model") == "all" else (model,)
    for kind in set(given) - set(kinds):
        what = "A cut has" if kind == "cut" else "Thresholds have"
        raise ValueError(f"{what} no effect on the model {model!r}. Choose the model {kind!r} or 'all'.")
    return kinds


def build_model(
    kind: str, signal: Sample, background: Backgrounds, *, cut: float | None, thresholds: Any, **options: Any
) -> Model:
    """One of the models in `LABELS`. `options` are b, efficiency and exact_templates."""
    if one_of(kind, LABELS, "model") == "unbinned":
        from mixinfer.models.unbinned import UnbinnedModel

        return UnbinnedModel(signal, background, **options)
    if kind == "cut":
        thresholds = [best_cut(signal, background, options.get("b")).threshold if cut is None else cut]
    return BinnedModel(signal, background, thresholds, **options)


def expected_background(background: Backgrounds, b: Any) -> dict[str, tuple[float, float | None]] | None:
    """Each background's expected events, and their relative sd if it is known; None for a mere shape."""
    samples = named_backgrounds(background)
    together = sum(sample.weights.sum() for sample in samples.values())
    expected: dict[str, tuple[float, float | None]] = {}
    for name, sample in samples.items():
        given = b.get(name) if isinstance(b, Mapping) else b
        share = 1.0 if isinstance(b, Mapping) else sample.weights.sum() / together
        prior = None if given is None or isinstance(given, Relative | Free) else as_prior(given, "b")
        if isinstance(prior, float):
            expected[name] = prior * share, None
        elif isinstance(prior, Prior) and prior.proper:
            expected[name] = prior.mean * share, prior.sd / prior.mean
        elif sample.total is not None:
            expected[name] = sample.total, given.sd if isinstance(given, Relative) else None
        else:
            return None
    return expected


def best_cut(signal: Sample, background: Backgrounds, b: Any, level: float = 0.9, seed: int = 0) -> Cut:
    """The cut of least model rejection factor, under the prior on b; of highest s/√b, for mere shapes."""
    from mixinfer.cuts import optimize_cut

    samples, expected = named_backgrounds(background), expected_background(background, b)
    if expected is None or not any(mean for mean, _ in expected.values()):
        return optimize_cut(signal, _pooled(samples, None), criterion="s/sqrt(b)", seed=seed)
    pooled = _pooled(samples, {name: mean for name, (mean, _) in expected.items()})
    if signal.total is None:
        return optimize_cut(signal, pooled, criterion="s/sqrt(b)", seed=seed)
    sds = [sd for _, sd in expected.values() if sd is not None and math.isfinite(sd)]
    # Any one background may dominate above the cut, so the largest uncertainty is the safe one.
    return optimize_cut(signal, pooled, cl=level, b_uncertainty=max(sds, default=None), seed=seed)


def _pooled(samples: Mapping[str, Sample], totals: Mapping[str, float] | None) -> Sample:
    if len(samples) == 1 and totals is None:
        return next(iter(samples.values()))
    sizes = totals or {name: required_total(each.total, name, "A sum") for name, each in samples.items()}
    weights = [each.weights * (sizes[name] / each.weights.sum()) for name, each in samples.items()]
    # The cut takes no account of variations, but says by name that it leaves them out.
    named = {name: (1.0, 1.0) for each in samples.values() for name in each.variations}
    scores = np.concatenate([each.scores for each in samples.values()])
    return Sample(scores, np.concatenate(weights), variations=named)
