"""The search for the best threshold, and the removal of the optimism that searching brings."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.cuts.criteria import Criterion
from mixinfer.cuts.cut import Cut, Passing
from mixinfer.cuts.heavy import with_heavy_parts
from mixinfer.cuts.tallies import FOLDS, Tally, tally_samples
from mixinfer.cuts.variations import Shifts, Varied, variance_of
from mixinfer.samples import BACKGROUND, SIGNAL, Sample, as_sample, required_total
from mixinfer.samples.sample import one_score
from mixinfer.samples.scores import refuse_swapped
from mixinfer.support.validation import Array, frozen, one_of, positive, probability


def optimize_cut(
    signal: Sample | ArrayLike | Mapping[str, Sample],
    background: Sample | ArrayLike | Mapping[str, Sample],
    *,
    criterion: str = "mrf",
    cl: float = 0.9,
    b_uncertainty: float | None = None,
    statistical_only: bool = False,
    min_effective_events: float = 10,
    seed: int = 0,
) -> Cut:
    """The threshold on the score that gives the best expected limit, or the best chance of a discovery.

    A cut looks too good on the events that chose it. So the search is repeated with each twentieth of the
    events left out, and the quoted yields are corrected by what the left-out events show.

    Parameters
    ----------
    signal, background
        Simulated events that the classifier never saw. They may be the same rows with two weights.
        Each may be a dictionary of several, which are added up. The limits allow for their finite size and their
        variations.
    criterion
        ``"mrf"``, the model rejection factor: the average upper limit over the expected signal.
        ``"s/sqrt(b)"``, which needs no totals. ``"discovery"``, the median significance of this signal.
    cl
        The confidence level of the limits.
    b_uncertainty
        A further relative uncertainty on the background that passes (0.1 for 10%).
    statistical_only
        Take the simulated yields as exact, as Hill et al. do. Such limits are too tight unless the simulation is
        far larger than the data.
    min_effective_events
        The fewest effective simulated events of each kind that a cut may keep. With fewer, the yields are
        too uncertain to quote.
    seed
        Fixes which events are left out together. The threshold does not depend on it.

    Returns
    -------
    Cut
        The threshold, the yields that pass it, and the limits that follow from a count.

    References
    ----------
    G. C. Hill, F. Lu, P. Desiati and G. Wahba, "Optimizing the limit setting potential of a multivariate
    analysis using the Bayes posterior ratio" (2003).

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> signal = Sample(rng.normal(3, 1, 100_000), total=10)
    >>> background = Sample(rng.normal(0, 1, 100_000), total=1000)
    >>> print(f"{optimize_cut(signal, background).mrf:.1f}")
    0.7
    """
    one_of(criterion, Criterion.LABELS, "criterion")
    judge = Criterion(criterion, probability(cl, "cl"), b_uncertainty, statistical_only)
    fewest = positive(min_effective_events, "min_effective_events")
    signals, parts = _named(signal, SIGNAL), _named(background, BACKGROUND)
    signal, background = _pooled(signals, SIGNAL), _pooled(parts, BACKGROUND)
    for role, sample in (("signal", signal), ("background", background)):
        if criterion != "s/sqrt(b)" or (b_uncertainty is not None and role == "background"):
            purpose = "b_uncertainty" if criterion == "s/sqrt(b)" else f"The {judge.label}"
            required_total(sample.total, role, purpose)

    thresholds, [(s, s_folds), (b, b_folds)] = tally_samples(signal, background, seed)
    b, b_folds, bearable = with_heavy_parts(signal, parts, thresholds, fewest, seed) or (b, b_folds, True)
    allowed = s.holds(fewest) & b.holds(fewest) & bearable
    if not allowed.any():
        raise ValueError(
            f"No cut keeps {fewest:g} effective simulated events of each kind: there are at most "
            f"{s.effective_events.max():.3g} of signal and {b.effective_events.max():.3g} of background. "
            "Simulate more events, or lower min_effective_events."
        )

    above_median = max(int(np.argmax(s.weight >= s.weight[-1] / 2)) - 1, 0)
    share = b.weight[above_median] / (background.total or len(background)) * (above_median > 0)
    refuse_swapped(share, min(s.effective_events[-1], b.effective_events[-1]) or 1)
    varied = Varied(signals.values(), signal, thresholds), Varied(parts.values(), signal, thresholds)
    s_shifts, b_shifts = (each.shifts for each in varied)
    best = int(_choose(judge, s, b, b_shifts, allowed))
    allowed_in_folds = s_folds.holds(fewest) & b_folds.holds(fewest) & bearable
    allowed_in_folds[~allowed_in_folds.any(axis=1), np.flatnonzero(allowed)[-1]] = True
    best_in_folds = _choose(judge, s_folds, b_folds, b_shifts, allowed_in_folds)
    return Cut(
        threshold=float(thresholds[best]),
        criterion=judge,
        signal=_passing(signal, s, s_folds, s_shifts, best, best_in_folds),
        background=_passing(background, b, b_folds, b_shifts, best, best_in_folds),
        thresholds=frozen(thresholds),
        allowed=frozen(allowed),
        # Within a factor of 2 of the fewest events allowed, that rule may be what stopped the cut.
        limited_by_simulation=bool(min(s.effective_events[best], b.effective_events[best]) < 2 * fewest),
        noisy_variations=tuple(dict.fromkeys(name for each in varied for name in each.noisy)),
        _simulated=(signal, *parts.values()),
    )


def _named(given: Sample | ArrayLike | Mapping[str, Sample], role: str) -> dict[str, Sample]:
    named = given if isinstance(given, Mapping) else {role: given}
    return {name: one_score(as_sample(each), "A cut") for name, each in named.items()}


def _pooled(parts: Mapping[str, Sample], role: str) -> Sample:
    if len(parts) == 1:
        return next(iter(parts.values()))
    if not parts:
        raise ValueError(f"The cut needs at least one {role}.")
    for name, each in parts.items():
        required_total(each.total, name, f"Adding up several {role}s")
    return Sample(*np.concatenate([(each.scores, each.weights) for each in parts.values()], axis=1))


def _choose(criterion: Criterion, s: Tally, b: Tally, b_shifts: Shifts, allowed: Array) -> Array:
    """The best allowed threshold of each row; the tightest, among equals."""
    # One standard error is added to b, so that a chance dip in a thin tail does not attract the cut.
    cautious = b.weight + np.sqrt(b.variance)
    merit = criterion.value(
        np.maximum(s.weight, 1e-50), np.maximum(cautious, 1e-50), b.variance + variance_of(b_shifts)
    )
    return np.where(allowed, merit if criterion.name == "mrf" else -merit, np.inf).argmin(axis=-1)


def _passing(sample: Sample, whole: Tally, folds: Tally, shifts: Shifts, best: int, best_in_folds: Array) -> Passing:
    """The yield above the threshold, corrected by cross-fitting.

    Each fold's cut is applied to the events that it left out. Their yields add up to an unbiased one, but for
    a mixture of cuts. So only its difference from the plain yield of that same mixture is carried over.
    """
    plain = whole.weight[best]
    differences = whole.weight[best_in_folds] - folds.weight[np.arange(FOLDS), best_in_folds]
    # Rarely, a fold chooses a far looser cut, whose noise would swamp the yield at this one.
    correction = np.clip((FOLDS - 1) * differences.mean(), -plain / 2, 2 * plain)
    total = sample.total or len(sample)
    return Passing(
        efficiency=float(min(plain + correction, max(plain, total)) / total),
        error=float(np.hypot(plain / np.sqrt(whole.effective_events[best]), correction) / total),
        effective_events=float(whole.effective_events[best]),
        shifts={name: frozen(each[:, best] / plain) for name, each in shifts.items()},
        sample=sample,
        efficiencies=frozen(whole.weight / total),
        errors=frozen(np.sqrt(whole.variance) / total),
        variation_errors=frozen(np.sqrt(variance_of(shifts)) / total + 0 * whole.weight),
    )
