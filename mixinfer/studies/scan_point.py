"""The work at one point of a scan, as a value that can be sent to a worker."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixinfer.inference.expected import expected_background, sampled_tables, typical_counts
from mixinfer.inference.routes import Job
from mixinfer.likelihood import Likelihood
from mixinfer.models.base import Model
from mixinfer.results.cls import USUAL_LEVEL
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding
from mixinfer.results.point import CLS_LEVELS, Point
from mixinfer.results.table import Table
from mixinfer.results.tabulation import DEPTH
from mixinfer.studies.fitting import Fitter
from mixinfer.studies.hypotheses import (
    core_and_counts,
    distinct,
    hypotheses_for,
    limit_doubts,
    predicted_signal,
    tabulated,
    with_fixed_bins,
)
from mixinfer.studies.plan import probes
from mixinfer.support.validation import Array, quietly

# For large models. They give limits that are good to 1%, in half the time of a single curve's defaults.
LARGE_DEPTH, LARGE_TOLERANCE = 12.0, 0.15
BAND_DEPTH, BAND_TOLERANCE, LARGE_BAND_TOLERANCE = 10.0, 0.05, 0.5  # expected limits need only a few percent


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Recipe:
    """Everything but the model and the data that decides a point's result."""

    parameter: str
    cls: bool
    toys: int | None
    expected: bool
    method: str
    tolerance: float | None
    depth: float | None
    seed: int
    progress: bool = field(default=False, repr=False)  # within a point; no part of the fingerprint

    def fingerprint(self, model: Model, observed: Any) -> str:
        core, counts = core_and_counts(self._for(model, observed), observed, self.parameter)
        numbers = np.concatenate([counts, core.bounds, *map(np.ravel, probes(core))])
        words = [repr(self), repr(model.record(core, None)), str(observed is None), *map("{:.9g}".format, numbers)]
        return hashlib.sha256(" ".join(words).encode()).hexdigest()[:24]

    def _for(self, model: Model, observed: Any) -> Model:
        return with_fixed_bins(model, None) if observed is None else model

    def curve(self, model: Model, observed: Any) -> Curve:
        model = self._for(model, observed)
        core, counts = core_and_counts(model, observed, self.parameter)
        tolerance = self.tolerance or (LARGE_TOLERANCE if core.large else None)
        depth = self.depth or (LARGE_DEPTH if core.large else DEPTH)
        if observed is None:
            record = model.record(core, None).noting(("Blind: this is the curve of the expected background.",))
            return Job(core, counts, tolerance, self.seed, self.progress).curve(record, self.method, depth)
        options: dict[str, Any] = {"method": self.method, "tolerance": tolerance, "depth": depth, "seed": self.seed}
        return model.marginal_likelihood(observed, parameter=self.parameter, progress=self.progress, **options)

    def point(self, model: Model, observed: Any) -> Point | str:
        """The result, or the reason why there is none."""
        try:
            with quietly():
                point = Point(replace(self.curve(model, observed), recompute=None))
                point = self._with_band(point, model, observed) if self.expected else point
                return self._with_cls(point, model, observed) if self.cls else point
        except Exception as error:  # whatever stops one point must not lose the others
            return reason(error)

    def _with_band(self, point: Point, model: Model, observed: Any) -> Point:
        if any(each.kind == "unbounded" for each in point.findings):
            return point
        try:
            model = with_fixed_bins(model, None)
        except ValueError:
            message = (
                "There are no expected limits, since a supplied ratio does not say how the scores are distributed."
            )
            return replace(point, doubts=(Finding("expected", message),))
        core, counts = core_and_counts(model, observed, self.parameter)
        typical = typical_counts(expected_background(core, counts), float(counts.sum()))
        sampled = point.curve.method == "sampler"
        tolerance = LARGE_BAND_TOLERANCE if sampled else BAND_TOLERANCE
        band = sampled_tables(core, typical, tolerance, BAND_DEPTH, self.seed) if sampled else self._band(core, typical)
        if (error := max(each.error(min(each.depth, BAND_DEPTH))[0] for each in band)) > tolerance:
            message = f"The curves behind the expected limits have an error in log L of {error:.2g}."
            point = replace(point, doubts=(Finding("expected", message, serious=True),))
        return replace(point, band=band)

    def _band(self, core: Likelihood, typical: Array) -> tuple[Table, ...]:
        pieces = Fitter(core, BAND_TOLERANCE, "auto", self.seed).fit(typical, np.arange(len(typical)), BAND_DEPTH)
        tables = {int(row): piece.only(piece.rows == row).table for piece in pieces for row in piece.rows}
        return tuple(tables[row] for row in sorted(tables))

    def _with_cls(self, point: Point, model: Model, observed: Any) -> Point:
        model = with_fixed_bins(model, None)
        fits = hypotheses_for(model, observed, self.parameter)
        predicted = predicted_signal(model, fits.model, fits.events)
        tested = [] if predicted is None else [predicted]
        found, drawn = tabulated(
            fits, CLS_LEVELS[bool(self.toys)], self.toys, self.seed, self.progress, [fits.best.t, *tested]
        )
        values = [each for t in tested for each in (drawn.cls(t)[0] if drawn else np.exp(fits.log_cls(t))).tolist()]
        z = drawn.significances(None)[0] if drawn else math.sqrt(fits.q_zero())
        doubts = [*limit_doubts(fits, found, drawn, USUAL_LEVEL), *fits.findings]
        own = distinct(each for each in doubts if each.kind != "misfit")  # the curve has that one
        return replace(point, cls_curve=found, cls=tuple(values), z=z, doubts=point.doubts + own)
