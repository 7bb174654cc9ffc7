"""A chosen threshold, with what is expected to pass it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.cuts.criteria import (
    Criterion,
    average_limit_with_uncertain_background,
    discovery_significance,
    interval_with_uncertain_background,
    with_uncertain_signal,
)
from mixinfer.cuts.variations import Shifts, covariance_of, variance_of
from mixinfer.samples import Sample, required_total
from mixinfer.samples.scores import observed_scores
from mixinfer.support import display
from mixinfer.support.validation import Array, as_counts, positive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Passing:
    """The share of one sample that passes the cut.

    Attributes
    ----------
    efficiency, error
        The share, corrected for optimism, and its standard error from the finite simulation.
    effective_events
        How many unweighted simulated events would fix it as well.
    shifts
        For each variation, the share's relative change at −1σ and at +1σ.
    sample
        The simulated events, before the cut.
    efficiencies, errors, variation_errors
        The plain shares at each of the cut's `thresholds`, and their errors from each of the two causes.
    """

    efficiency: float
    error: float
    effective_events: float
    shifts: Shifts
    sample: Sample
    efficiencies: Array = field(repr=False)
    errors: Array = field(repr=False)
    variation_errors: Array = field(repr=False)

    @property
    def uncertainty(self) -> float:
        """The share's standard error from the finite simulation and the variations together."""
        return float(np.sqrt(self.error**2 + self.efficiency**2 * variance_of(self.shifts)))

    @property
    def total(self) -> float | None:
        """The expected events before the cut, or None for a sample that is only a shape."""
        return self.sample.total


@dataclass(frozen=True, eq=False, repr=False)
class Cut:
    """The result of :func:`optimize_cut`. Print it for a summary.

    Attributes
    ----------
    threshold
        Events pass with this score or more.
    criterion
        Its `name`, the confidence level `cl`, `b_uncertainty` and `statistical_only`.
    signal, background
        Each sample's `efficiency`, with its `error` and `effective_events`.
    thresholds, allowed
        The thresholds tried, from the tightest, and whether each kept enough simulated events.
    limited_by_simulation
        Whether the cut lies near the tightest that the simulation can support.
    noisy_variations
        Those that were mostly the noise of their own few events, and were shrunk.
    """

    threshold: float
    criterion: Criterion
    signal: Passing
    background: Passing
    thresholds: Array
    allowed: Array
    limited_by_simulation: bool
    noisy_variations: tuple[str, ...]
    _simulated: tuple[Sample, ...]

    @property
    def n_signal(self) -> float:
        """The signal events expected to pass."""
        return self.signal.efficiency * self._total("signal")

    @property
    def n_background(self) -> float:
        """The background events expected to pass."""
        return self.background.efficiency * self._total("background")

    @cached_property
    def average_upper_limit(self) -> float:
        """The mean upper limit on the signal events that pass, over experiments with no signal."""
        return average_limit_with_uncertain_background(self.n_background, self._b_variance, self.criterion.cl)

    @property
    def mrf(self) -> float:
        """The model rejection factor: the average upper limit, in units of the simulated flux."""
        return float(self._in_simulated_fluxes(self.average_upper_limit, 0.0))

    @property
    def mrf_error(self) -> float:
        """The standard error of `mrf` from the finite simulation."""
        b, error, variance = self.n_background, self._b_error, self._simulation_variance
        low, high = replace(self.criterion, name="mrf").value(1.0, np.maximum([b - error, b + error], 0), variance)
        return float(np.hypot((high - low) / 2 / self.n_signal, self.mrf * self.signal.error / self.signal.efficiency))

    @property
    def significance(self) -> float:
        """The median significance of the simulated signal, in standard deviations; asymptotic."""
        return float(discovery_significance(self.n_signal, self.n_background, self._b_variance))

    def count(self, scores: ArrayLike) -> int:
        """How many of the observed `scores` pass. Events far below the threshold may be left out.

        Parameters
        ----------
        scores
            The scores of the observed events.

        Returns
        -------
        int
            The number at or above the threshold.
        """
        return int((observed_scores(scores, self._simulated, maybe_top=True) >= self.threshold).sum())

    def interval(self, n: ArrayLike) -> tuple[Any, Any]:
        """Feldman-Cousins limits (lower, upper) on the signal events that pass, when `n` events passed.

        Parameters
        ----------
        n
            The observed number of events that pass the cut.

        Returns
        -------
        lower, upper
            In events, at the confidence level of the search.
        """
        counts = as_counts(n, "n")
        limits = interval_with_uncertain_background(counts, self.n_background, self._b_variance, self.criterion.cl)
        lower, upper = limits if counts.ndim else limits.tolist()
        return lower, upper

    def flux_interval(self, n: ArrayLike, flux: float = 1.0) -> tuple[Any, Any]:
        """Limits on the flux. Unlike :meth:`interval`, they also allow for the uncertainty of the signal's efficiency.

        Parameters
        ----------
        n
            The observed number of events that pass the cut.
        flux
            The flux that the signal's weights stand for, which gives the result its units.

        Returns
        -------
        lower, upper
            In the units of `flux`.
        """
        best = np.maximum(as_counts(n, "n") - self.n_background, 0)
        limits = positive(flux, "flux") * self._in_simulated_fluxes(np.array(self.interval(n)), best)
        lower, upper = limits if best.ndim else limits.tolist()
        return lower, upper

    def flux_limit(self, n: ArrayLike, flux: float = 1.0) -> Any:
        """The upper end of :meth:`flux_interval`. For a large excess, quote both ends.

        Parameters
        ----------
        n
            The observed number of events that pass the cut.
        flux
            The flux that the signal's weights stand for, which gives the result its units.

        Returns
        -------
        float or numpy.ndarray
            In the units of `flux`.
        """
        return self.flux_interval(n, flux)[1]

    def summary(self) -> str:
        """The cut, its yields and sensitivity, and what they do and do not allow for.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        rows, notes = [], []
        for role, passing in (("Signal", self.signal), ("Background", self.background)):
            share = f"{100 * passing.efficiency:.3g}%"
            if passing.total is None:
                amount = f"{share} ± {100 * passing.error:.2g}%"
            else:
                events, error = passing.efficiency * passing.total, passing.error * passing.total
                amount = f"{events:.4g} ± {display.rounded(error, 2)} events, {share} of {passing.total:.6g}"
            rows.append((role, f"{amount} ({passing.effective_events:,.0f} effective simulated events)"))
        if self.signal.total is not None and self.background.total is not None:
            kind = f"Feldman-Cousins, {display.percent(self.criterion.cl)} confidence"
            rows += [
                ("Average upper limit", f"{self.average_upper_limit:.4g} events ({kind})"),
                ("Model rejection factor", f"{self.mrf:.3g} ± {display.rounded(self.mrf_error, 2)}"),
                ("Median significance", f"{self.significance:.3g}σ"),
            ]
            notes = [self._note_on_limits()]
        notes.append("Yields are cross-fitted against optimism; ± is the error of the finite simulation.")
        if self.limited_by_simulation:
            notes.append("Few simulated events pass. More simulation may allow a tighter and better cut.")
        if self.noisy_variations:
            notes.append(f"These variations were mostly noise, and were shrunk: {', '.join(self.noisy_variations)}.")
        title = f"Best cut by {self.criterion.label}: score ≥ {self._short_threshold()}"
        return "\n".join([title, display.columns(rows), *notes])

    __repr__ = summary

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the criterion against the threshold.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.cuts import plot_criterion

        return plot_criterion(self, ax)

    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """Draw the signal's efficiency against the background's.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.cuts import plot_roc

        return plot_roc(self, ax)

    def plot_scores(self, ax: Axes | None = None) -> Axes:
        """Draw histograms of the simulated scores.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.cuts import plot_scores

        return plot_scores(self, ax)

    def _total(self, role: str) -> float:
        return required_total(getattr(self, role).total, role, "A yield or a limit")

    @property
    def _b_error(self) -> float:
        return self.background.error * self._total("background")

    @property
    def _simulation_variance(self) -> float:
        return (self.background.uncertainty * self._total("background")) ** 2

    @property
    def _b_variance(self) -> float:
        return self.criterion.b_variance(self.n_background, self._simulation_variance)

    def _in_simulated_fluxes(self, limit: Any, best: Any) -> Any:
        relative = 0.0 if self.criterion.statistical_only else self.signal.uncertainty / self.signal.efficiency
        covariance = float(self.n_background * covariance_of(self.signal.shifts, self.background.shifts))
        return with_uncertain_signal(limit, best, relative, covariance, self.criterion.cl) / self.n_signal

    def _note_on_limits(self) -> str:
        if self.criterion.statistical_only:
            return "The limits are statistical only: the simulated yields are taken as exact."
        causes = ["the finite simulation", *{**self.signal.shifts, **self.background.shifts}]
        if self.criterion.b_uncertainty:
            causes.append(f"±{display.percent(self.criterion.b_uncertainty)} on the background")
        return display.paragraph(f"The limits allow for {', '.join(causes)}.")

    def _short_threshold(self) -> str:
        """Rounded down, so that events at the threshold still pass, but not as far as the next one."""
        looser = self.thresholds[self.thresholds < self.threshold].max(initial=-np.inf)
        exact = Decimal(repr(self.threshold))
        rounded = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(4, 18))
        return repr(next((value for value in rounded if value > looser), self.threshold))
