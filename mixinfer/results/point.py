"""What a scan finds at one signal point."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mixinfer.priors import PriorLike
from mixinfer.results.cls import SIGMAS, USUAL_LEVEL, Profiles, ToyGrid
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding
from mixinfer.results.posterior import ImproperPosterior, Posteriors
from mixinfer.results.table import Table
from mixinfer.support.validation import Array

CLS_LEVELS = {False: (0.5, 0.999), True: (0.8, 0.99)}  # those of the limits that a point holds, by whether it used toys
MISSING = np.full(1 + len(SIGMAS), np.nan)


@dataclass(frozen=True, eq=False)
class Point:
    """Its limits and CLs come as six values: the observed one, and the expected ones from −2σ to +2σ.

    Attributes
    ----------
    band
        The curves of the five typical experiments with no signal, if they were computed.
    cls_curve, cls, z
        If CLs was asked for: what its limits follow from; its values at mu = 1; and the local significance.
    doubts
        The findings about all but the curve.
    """

    curve: Curve
    band: tuple[Table, ...] = ()
    cls_curve: Profiles | ToyGrid | None = None
    cls: tuple[float, ...] = ()
    z: float = math.nan
    doubts: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.curve.findings, *self.doubts)

    def credible_limits(self, level: float, prior: PriorLike) -> Array:
        """Infinite where the likelihood falls too slowly for this prior."""
        limits, tail = MISSING.copy(), self.curve.record.tail_power
        try:
            limits[0] = self.curve.upper_limit(level, prior)
            for index, table in enumerate(self.band, 1):
                limits[index] = Posteriors(table, prior, tail).quantiles(np.array([level]))[0, 0]
        except ImproperPosterior:
            limits[np.isnan(limits) & (np.arange(len(limits)) <= len(self.band))] = np.inf
        return limits

    def cls_limits(self, level: float) -> Array:
        low, high = CLS_LEVELS[isinstance(self.cls_curve, ToyGrid)]
        if not low <= level <= high:
            raise ValueError(
                f"This scan holds CLs limits at levels from {low} to {high}. For others, use mi.cls_limit."
            )
        limits = MISSING if self.cls_curve is None else self.cls_curve.limits(level)
        return limits if level <= USUAL_LEVEL else np.where(np.isinf(limits), np.nan, limits)  # not followed that far
