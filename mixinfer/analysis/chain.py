"""From simulated and observed events to curves and limits, in one call."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.analysis.events import Events
from mixinfer.analysis.expectation import EXPECTED_CURVE, background_only
from mixinfer.analysis.models import best_cut, build_model, expected_background, is_free, kinds_of
from mixinfer.analysis.request import all_tables, check_request, check_totals, is_table
from mixinfer.analysis.result import Analysis
from mixinfer.analysis.tables import columns_of, passing_rows, take_rows
from mixinfer.files.selection import Selection
from mixinfer.inference.routes import METHODS
from mixinfer.models.base import Model
from mixinfer.models.mixture import SIGNAL, named_backgrounds
from mixinfer.priors import Prior, PriorLike
from mixinfer.results.findings import Finding, reported
from mixinfer.results.record import MEANINGS
from mixinfer.samples import Sample, Variation, as_sample
from mixinfer.support.validation import Array, as_column, one_of, positive, probability, within
from mixinfer.templates.binning import as_thresholds

if TYPE_CHECKING:
    from mixinfer.cuts.cut import Cut
    from mixinfer.studies.study import Study

BEYOND_CHANCE = 5  # standard deviations, which a normal count passes once in two million times


def analyze(
    signal: Any,
    background: Any,
    observed: Any = None,
    *,
    features: str | Sequence[str] | None = None,
    observable: Collection[str] = (),
    selection: str | None = None,
    groups: str | Sequence[str] | None = None,
    classifier: Any = None,
    folds: int | None = None,
    holdout: float | None = None,
    model: str | None = None,
    cut: float | None = None,
    thresholds: ArrayLike | None = None,
    b: Any = None,
    efficiency: PriorLike = None,
    exact_templates: bool = False,
    parameter: str | None = None,
    level: float = 0.9,
    prior: PriorLike = None,
    flux: float | None = None,
    flux_name: str | None = None,
    flux_unit: str | None = None,
    statistical_only: bool = False,
    method: str = "auto",
    tolerance: float | None = None,
    experiments: int = 400,
    seed: int = 0,
    progress: bool = True,
) -> Analysis:
    """Train a classifier, choose the cut and the bins, and give the curves and the limits.

    Parameters
    ----------
    signal, background
        :class:`Events` or tables of features; or, to skip the training, :class:`Sample` objects or arrays of
        scores. `background` may be a dictionary of `Events` or of samples, by name.
    observed
        A table with the same features, or scores. Without it the analysis is blind, and gives what to expect
        from background alone.
    features
        Names or patterns, such as ``"DER_*"``. Weights, labels, event numbers and true values are refused.
    observable
        Features that are measured in real events, though their names or values suggest otherwise.
    selection
        A condition on all simulated and observed events, such as ``"energy > 10"``. It comes after each sample's
        `total`, and lowers it.
    groups
        The column or columns that identify an event, for samples that name none; see :class:`Events`.
    classifier
        Any scikit-learn classifier, pipeline, search or stack, or a class name; a :class:`PenalizedLogit` by
        default. It is copied, and gets the features with their names.
    folds, holdout
        Cross-fit in this many folds (3 by default), so that all the simulation describes the scores; or
        train once, and hold out this share for that purpose.
    model
        ``"cut"``, ``"bins"``, ``"unbinned"`` or ``"all"``. Features give all by default; scores, bins.
    cut, thresholds
        The one cut and the bins' inner edges, if they are not to be chosen from the simulation.
    b, efficiency, exact_templates
        As in :class:`BinnedModel`. The uncertainties of the first two also enter the best cut's limits.
    parameter, method, tolerance
        As in :meth:`BinnedModel.marginal_likelihood`.
    level, prior
        The level of all limits, and the prior on the signal for the credible ones; flat by default.
    flux, flux_name, flux_unit
        The flux or cross-section that the signal's weights stand for, in which the limits are then given too; and
        its name and unit.
    statistical_only
        Take the yields as exact in the best cut and its limits, as Hill et al. do. The curves do not change.
    experiments
        The number of pseudo-experiments behind each expected limit.
    seed
        Decides the split, the integration, and any random state that the classifier leaves open.
    progress
        Whether long work shows a progress bar.

    Returns
    -------
    Analysis
        The curves, the best cut with its flux limit, and what they came from.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> signal, background = rng.normal(1.5, 1, (2000, 2)), rng.normal(0, 1, (8000, 2))
    >>> result = analyze(Events(signal, total=20), Events(background, total=500), rng.normal(0, 1, (500, 2)))
    >>> list(result.curves)
    ['cut', 'bins', 'unbinned']
    """
    probability(level)
    one_of(method, METHODS, "method")
    thresholds = None if thresholds is None else as_thresholds(thresholds)
    one_of(parameter or "s", MEANINGS, "parameter")
    given = {SIGNAL: signal} | named_backgrounds({"background": background} if is_table(background) else background)
    trains = all_tables(
        given, any(each is not None for each in (features, classifier, folds, holdout, selection, groups))
    )
    kinds = kinds_of(model, cut, thresholds, "all" if trains else "bins")
    if flux is None and (flux_name or flux_unit):
        raise ValueError("A name or unit of the flux needs the flux itself: that which the signal stands for.")
    if flux is not None and positive(flux, "flux") and cut is not None:
        raise ValueError("The flux limit is that of the best cut. Leave out either the cut or the flux.")
    scorer, before = None, {}
    reused: tuple[Finding, ...] = ()
    if trains:
        from mixinfer.analysis.leaks import choose_features
        from mixinfer.analysis.scorer import Scorer
        from mixinfer.analysis.split import feature_matrix

        events = {name: _prepared(name, each, selection, groups) for name, each in given.items()}
        before = {name: each.before_selection() for name, each in events.items()}
        if observed is not None and selection is not None:
            with within("In the observed events"):
                observed = take_rows(table := columns_of(observed), passing_rows(table, Selection(selection)))
        names = choose_features(features, events, observable)
        # What can be refused without scores is refused before the training.
        stand_ins = {name: each.stand_in() for name, each in events.items()}
        check_request(stand_ins, b, efficiency, parameter, flux, observed is None)
        if observed is not None:
            feature_matrix(columns_of(observed), names, "observed events")
        scorer, samples, reused = Scorer.train(events, names, classifier, folds, holdout, seed, progress)
        observed = None if observed is None else scorer(observed)
    else:
        samples = {name: as_sample(each) for name, each in given.items()}
        check_totals(samples, b, flux, observed is None)
        if observed is not None:
            observed = as_column(observed, "The observed scores", allow_infinite=True)

    first, backgrounds = samples[SIGNAL], {name: each for name, each in samples.items() if name != SIGNAL}
    best = None
    if cut is None and ("cut" in kinds or flux is not None):
        best = best_cut(first, backgrounds, b, efficiency, level=level, statistical_only=statistical_only, seed=seed)
    options = {"thresholds": thresholds, "b": b, "efficiency": efficiency, "exact_templates": exact_templates}
    models = {}
    for kind in kinds[::-1]:
        try:
            models[kind] = build_model(kind, first, backgrounds, cut=best.threshold if best else cut, **options)
        except ValueError as error:
            if not (kind == "cut" and best and models):
                raise
            warnings.warn(f"There is no curve for the best cut. {error}", stacklevel=2)
    models = dict(reversed(models.items()))

    expected: dict[str, Study] = {}
    if observed is None:
        for kind, each in models.items():
            expected[kind] = _expected(each, backgrounds, b, parameter, experiments, seed, progress)
        curves = {
            kind: replace(study.asimov, record=study.asimov.record.noting(EXPECTED_CURVE[:1]))
            for kind, study in expected.items()
        }
    else:
        how = {"parameter": parameter, "method": method, "tolerance": tolerance, "progress": progress}
        curves = {kind: each.marginal_likelihood(observed, seed=seed, **how) for kind, each in models.items()}  # type: ignore[arg-type]
    doubts = _if_the_total_is_wrong(best, observed, backgrounds, b, flux) if best and not is_free(b) else ()
    quotable = not doubts and not is_free(b)
    more = {"flux_name": flux_name, "flux_unit": flux_unit, "experiments": experiments, "progress": progress}
    result = Analysis(
        curves, models, samples, observed, best, expected, scorer, level, prior, flux, seed, before, quotable, more
    )
    return result.doubted(reused + doubts)


def _prepared(role: str, given: Any, selection: str | None, groups: Any) -> Events:
    with within(f"In the {role}"):
        events = given if isinstance(given, Events) else Events(given)
        if groups is not None and events.groups is None:
            events = replace(events, groups=groups)
        return events if selection is None else events.selected(selection)


def _if_the_total_is_wrong(
    cut: Cut, observed: Array | None, backgrounds: Mapping[str, Sample], b: Any, flux: float | None
) -> tuple[Finding, ...]:
    """A curve can fit the background's size to the data, but the Feldman-Cousins limit takes it on trust."""
    if observed is None or cut.criterion.name != "mrf":
        return ()
    expected, failing = (cut.background.total or 0) - cut.n_background, len(observed) - cut.count(observed)
    sizes = expected_background(backgrounds, b) or {}
    relative = max(np.hypot(sizes[name][1] or 0, _spread_of_total(each)) for name, each in backgrounds.items())
    sd = np.hypot(np.sqrt(abs(expected) + 1), expected * relative)
    signal = (cut.signal.total or 0) * cut.flux_limit(len(observed) - failing)
    if expected - BEYOND_CHANCE * sd <= failing <= expected + BEYOND_CHANCE * sd + signal:
        return ()
    message = (
        f"{failing} observed events fail the cut, where {expected:.4g} are expected from the background. The flux "
        "limit would rest on that expectation, so there is none: check the background's weights, its total and b."
    )
    return reported([Finding("total", message, serious=flux is not None)])


def _spread_of_total(sample: Sample) -> float:
    """Its relative sd, from the scatter of the weights and from the variations."""
    total = sample.summed
    variance = max(1 / sample.effective_events - 1 / len(sample), 0)
    for given in (each for each in sample.variations.values() if isinstance(each, tuple | Variation)):
        sides = given if isinstance(given, tuple) else given.sides
        factors = [side.summed / total if isinstance(side, Sample) else side for side in sides]
        variance += max((factor - 1) ** 2 for factor in factors)
    return variance**0.5


def _expected(
    model: Model,
    backgrounds: Mapping[str, Sample],
    b: Any,
    parameter: str | None,
    size: int,
    seed: int,
    progress: bool,
) -> Study:
    """Pseudo-experiments with no signal."""
    parameter = parameter or model.default_parameter
    events = sum(mean for mean, _ in (expected_background(backgrounds, b) or {}).values())
    unsized = parameter == "f" or (isinstance(b, Prior) and not b.proper)
    n_events = max(round(events), 1) if unsized else None
    return background_only(model, parameter, size, seed, progress, n_events=n_events)
