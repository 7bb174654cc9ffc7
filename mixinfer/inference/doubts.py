"""What can be wrong with a model or its data, however well the integral is done."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mixinfer.inference.expansion import expand
from mixinfer.inference.fitting import maximize
from mixinfer.inference.location import locate
from mixinfer.inference.misfit import is_gross, misfit_at
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Component, Data, Likelihood, Parameter
from mixinfer.likelihood.density import Cases
from mixinfer.likelihood.modifiers import Formula, Scale, Shift
from mixinfer.priors.families import FreeFactor
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array, listed

FAR_OUT = np.geomspace(3, 1e4, 9)  # times a free factor's own scale, in steps that a search can follow
BOUNDING_DROP = 10.0  # in log L; a plateau below this adds nothing, up to any bound that one could state
STAND_IN_BOUND = 10.0  # times its scale, as in pyhf
MOST_TESTED = 100  # those on the smallest yields, which are the likeliest to be unbounded
MANY_COUNTED = 4  # with fewer, a shift is the ordinary skew of a count, not a sum of many small biases
WIDE = 10.0  # the prior's mean of a factor whose uncertainty is three times its yield
NOTABLE_SHIFT = 0.25  # of the signal's sd


def about_the_fit(model: Likelihood, counts: Array, peak: float, *, marginal: bool = True) -> list[Finding]:
    case = Cases.of(model, counts, np.array([peak]), model.values)
    counted = [each for each in model.parameters if each.flat_under_count and marginal]
    findings = [*_far_wider_than_yields(counted)]
    counted *= sum(len(each.rows) for each in counted) >= MANY_COUNTED
    if not counted and not is_gross(case, model.vector()):
        return findings
    best = maximize(model, case.data, case.t, locate(model, counts[None]).start_for_fits(model), 0.02).v
    findings += misfit_at(case, best)
    if counted and abs(shift := _shift_by_priors(case, best, [each.name for each in counted])) > NOTABLE_SHIFT:
        message = (
            f"Each of the {sum(len(each.rows) for each in counted)} shapesys or gmN factors has a flat prior under its "
            "constraint, which adds one simulated event to its bin. Together they move the peak "
            f"{'down' if shift < 0 else 'up'} by about {abs(shift):.1f} standard deviations. Compare the profile "
            "likelihood, which has no such shift, and merge the thinnest bins."
        )
        findings.append(Finding("simulation", message))
    return findings


def _far_wider_than_yields(counted: list[Parameter]) -> Iterator[Finding]:
    wide = []
    for each in counted:
        mean, measured = np.ravel(each.prior.mean), np.ravel(each.prior.measured)
        wide += np.array(each.rows)[(mean > WIDE * measured) & (measured > 1e-6) & (mean > WIDE)].tolist()
    if wide:
        message = (
            f"The uncertainty of {listed(wide, 3)} is over three times its yield. The flat prior under its constraint "
            "then adds uncertainty² / yield events to that bin, which can hide a signal. Merge the bin, or set the "
            "yield to 0 if no event was simulated."
        )
        yield Finding("simulation", message)


def _shift_by_priors(case: Cases, x: Array, names: list[str]) -> float:
    """How far the best fit moves, in its sds, for one more event in each of these parameters' auxiliary counts."""
    model, force = case.model, np.zeros(len(x))
    local = expand(Cases.of(model, expand(case, x).rates, case.t, model.values), x)
    for rows in map(model.slices.get, names):
        force[rows] = 1 / np.maximum(x[rows, 0], 0.1)
    along = model.line(x, case.t)[0] / np.sqrt(local.variances.T)
    coupling = local.precision.coupling(along[None])
    solved = local.precision.solve(coupling)[0, :, 0]
    return float(-force @ solved / np.sqrt(max((along**2).sum() - coupling[0, :, 0] @ solved, 1e-300)))


def with_bounded_factors(model: Likelihood, counts: Array) -> tuple[Likelihood, list[Finding]]:
    """A free factor that the data cannot bound makes the integral infinite. It gets a bound, and a serious finding."""
    suspects = [each for each in model.parameters if each.domain[1] == np.inf and not each.prior.proper]
    if not suspects:
        return model, []
    scaled: dict[str, list[Component]] = {each.name: [] for each in suspects}
    for component in model.components:
        if component.nominal.any() or any(isinstance(each, Shift) for each in component.modifiers):
            for row in (row for each in component.modifiers if isinstance(each, Scale | Formula) for row in each.rows):
                scaled.get(row, []).append(component)
            if component.signal:
                scaled.get(model.strength, []).append(component)
    idle = [name for name, components in scaled.items() if not components]  # these only multiply the integral
    vanishing = {row for each in model.parameters if _can_vanish(each) for row in each.rows}
    suspects = [
        each
        for each in suspects
        if each.name not in idle and not _has_plain_use(each.name, scaled[each.name], vanishing)
    ]
    model = model.fixing({name: model.vector()[model.slices[name]] for name in idle}) if idle else model
    if not (
        suspects := sorted(suspects, key=lambda each: sum(np.abs(part.nominal).sum() for part in scaled[each.name]))[
            :MOST_TESTED
        ]
    ):
        return model, []
    location, space = locate(model, counts[None]), model.values
    t = np.unique(
        [max(model.bounds[0], 0), np.clip(location.peak[0] + location.sd[0], max(model.bounds[0], 0), model.bounds[1])]
    )
    start = location.start_for_fits(model)
    best = maximize(model, Data.repeated(counts, len(t)), t, start, 0.1)
    rows = np.repeat([model.slices[each.name].start for each in suspects], len(t))
    each_t, every = np.tile(np.arange(len(t)), len(suspects)), np.arange(len(rows))
    # A factor on a tiny yield has a scale of its own, at which it adds one event.
    ones = np.array([1 / max(sum(np.abs(part.nominal).sum() for part in scaled[each.name]), 1e-9) for each in suspects])
    v, scales = best.v[:, each_t], np.maximum(space.scales(best.v)[rows, each_t], np.repeat(ones, len(t)))
    # Most factors are measured so well that there is nothing to ask.
    units = (np.arange(len(v))[:, None] == rows[:: len(t)]) * np.ones((len(t), 1, 1))
    variances = best.local.precision.solve(units)[each_t, rows, every // len(t)]
    # Those known to within a quarter are bounded.
    open_ended = ~(variances < (0.25 * v[rows, every]) ** 2) & np.isfinite(best.heights[each_t])
    for factor in FAR_OUT:
        if not len(some := np.flatnonzero(open_ended)):
            return model, []
        box = np.repeat(space.box, len(some), axis=2)
        box[:, rows[some], np.arange(len(some))] = factor * scales[some]
        far = find_modes(Cases.of(model, counts, t[each_t[some]], space), v[:, some], accuracy=0.1, box=box)
        v[:, some], open_ended[some] = far.v, far.heights > best.heights.max() - BOUNDING_DROP
    if not open_ended.any():
        return model, []
    unbounded = {suspects[index // len(t)]: STAND_IN_BOUND * scales[index] for index in np.flatnonzero(open_ended)}
    message = (
        f"The data cannot bound the free factor {listed((each.name for each in unbounded), 5)}, so the result depends "
        f"on where its prior ends. This curve ends it at {max(unbounded.values()):.3g}. State its bounds, or give it "
        "a prior."
    )
    cut = [
        replace(each, prior=FreeFactor(each.domain[0], top, min(each.nominal, top / 2)))
        for each, top in unbounded.items()
    ]
    return model.with_parameters(cut), [Finding("unbounded", message, serious=True)]


def _can_vanish(parameter: Parameter) -> bool:
    """Whether a factor has enough density near 0 to cancel an ever larger one."""
    prior = parameter.prior
    wide = not prior.counted and bool(np.any(prior.mean < 5 * prior.sd))  # 0 lies within 5 sds
    return parameter.domain[0] <= 0 and (prior.is_free or wide)


def _has_plain_use(name: str, components: list[Component], vanishing: set[str]) -> bool:
    """Whether the factor scales a positive background that nothing else can cancel, so that the counts bound it."""
    return any(
        not each.signal
        and each.nominal.min() >= 0
        and not any(
            isinstance(modifier, Shift | Formula)
            or (isinstance(modifier, Scale) and vanishing.intersection(modifier.rows) - {name})
            for modifier in each.modifiers
        )
        for each in components
    )
