"""The three ways to use scores: one cut, bins, or all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mixinfer.models.base import Model
from mixinfer.models.binned import BinnedModel
from mixinfer.models.mixture import named_backgrounds
from mixinfer.priors import Free, Prior, PriorLike, Relative, as_prior
from mixinfer.reporting.summary import LABELS
from mixinfer.samples import Sample
from mixinfer.support.validation import one_of

if TYPE_CHECKING:
    from mixinfer.cuts.cut import Cut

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
        thresholds = [
            best_cut(signal, background, options.get("b"), options.get("efficiency")).threshold if cut is None else cut
        ]
    return BinnedModel(signal, background, thresholds, **options)


def expected_background(background: Backgrounds, b: Any) -> dict[str, tuple[float, float | None]] | None:
    """Each background's expected events, and their relative sd if it is known; None for a mere shape."""
    samples = named_backgrounds(background)
    together = sum(sample.summed for sample in samples.values())
    expected: dict[str, tuple[float, float | None]] = {}
    for name, sample in samples.items():
        given = b.get(name) if isinstance(b, Mapping) else b
        share = 1.0 if isinstance(b, Mapping) else sample.summed / together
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


def is_free(b: Any) -> bool:
    """Whether only the data can tell the size of some background."""
    given = b.values() if isinstance(b, Mapping) else [b]
    return any(isinstance(each, Free) or (isinstance(each, Prior) and not each.proper) for each in given)


def best_cut(
    signal: Sample,
    background: Backgrounds,
    b: Any,
    efficiency: PriorLike = None,
    *,
    level: float = 0.9,
    statistical_only: bool = False,
    seed: int = 0,
) -> Cut:
    """The cut of least model rejection factor, under the priors; of highest s/√b, for mere shapes."""
    from mixinfer.cuts import optimize_cut

    samples, expected = named_backgrounds(background), expected_background(background, b)
    if expected is None or not any(mean for mean, _ in expected.values()):
        return optimize_cut(signal, samples, criterion="s/sqrt(b)", seed=seed)
    sds = {name: sd for name, (_, sd) in expected.items() if sd and math.isfinite(sd) and not statistical_only}
    # One prior of at most 100% is the cut's own option. Any other enters as a variation.
    common = None if isinstance(b, Mapping) or max(sds.values(), default=2) > 1 else max(sds.values())
    sized = {
        name: _resized(samples[name], mean, name if isinstance(b, Mapping) else "b", None if common else sds.get(name))
        for name, (mean, _) in expected.items()
        if mean
    }
    if signal.total is None:
        return optimize_cut(signal, sized, criterion="s/sqrt(b)", seed=seed)
    if isinstance(efficiency, Relative):
        efficiency = efficiency.factor
    if (
        isinstance(prior := as_prior(1.0 if efficiency is None else efficiency, "The efficiency"), Prior)
        and prior.proper
    ):
        signal = _resized(signal, signal.total, "the efficiency", prior.sd / prior.mean)
    return optimize_cut(signal, sized, cl=level, b_uncertainty=common, statistical_only=statistical_only, seed=seed)


def _resized(sample: Sample, total: float, prior_name: str, relative_sd: float | None) -> Sample:
    """The sample with another total, and with a prior on that total as one more variation."""
    variations: dict[str, Any] = dict(sample.variations)
    if relative_sd and math.isfinite(relative_sd):
        # A cut counts the mean square of the two sides, and a factor of 1 − sd might not be positive.
        variations[f"the prior on {prior_name}"] = (1 + relative_sd,) * 2
    elif total == sample.total:
        return sample
    return Sample(sample.scores, sample.weights, total=total, variations=variations)
