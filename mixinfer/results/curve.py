"""The result: the likelihood of the signal with everything else integrated out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.priors import Prior, PriorLike, as_prior
from mixinfer.priors.improper import Density
from mixinfer.results import storage, summary
from mixinfer.results.posterior import Posterior, Posteriors, mass_past_the_nodes, signal_prior, weigh
from mixinfer.results.product import multiply
from mixinfer.results.record import Record, Recorded
from mixinfer.results.table import Table, log_ratios, require_within
from mixinfer.results.tabulation import DEPTH
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Tabulates the same likelihood again, to a depth and over further values of the signal.
Recompute = Callable[[float, tuple[float, ...]], Table]
ERROR_DEPTH = 40.0  # a little short of the table's DEPTH, so that there are nodes on both sides
POINTS, POINTS_DEPTH = 201, 20.0  # of an exported table, which then reaches past 6σ


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Recorded):
    """The marginal likelihood of the signal. No prior on the signal has entered it.

    A curve is tabulated from 0 to about 42 below its peak in log L. A fresh one computes more when asked
    for values further out; a loaded one says that it cannot.
    """

    table: Table
    record: Record
    recompute: Recompute | None = field(default=None, compare=False)

    @property
    def parameter(self) -> str:
        """``"f"``, ``"s"``, ``"mu"``, or the name of a PyMC variable."""
        return self.record.parameter

    @cached_property
    def error(self) -> float:
        """The error of log L ratios from integration and interpolation, to 40 below the peak and at 0."""
        return float(self.table.error(min(ERROR_DEPTH, self.table.depth))[0])

    @cached_property
    def peak(self) -> float:
        """The value of highest likelihood."""
        return float(self.table.summits()[0][0])

    @property
    def log_ratio_peak_to_zero(self) -> float:
        """log L(peak) − log L(0)."""
        return float(self.log_ratio(self.peak))

    def log_ratio(self, value: ArrayLike, reference: float = 0.0) -> Any:
        """How much better one signal explains the data than another: log L(value) − log L(reference).

        Parameters
        ----------
        value
            The signal, as a number or an array.
        reference
            The signal to compare with.

        Returns
        -------
        float or numpy.ndarray
            The natural logarithm of the likelihood ratio, in the shape of `value`.

        Examples
        --------
        >>> import mixinfer as mi
        >>> curve = mi.CountingModel(b=3.0).marginal_likelihood(7)
        >>> round(float(curve.log_ratio(4)), 2)
        1.93
        """
        return log_ratios(lambda values: self._covering(values)(values), value, reference)[0]

    def _covering(self, values: Array) -> Table:
        require_within(values, self.table.bounds, self.parameter)
        table = self.table
        if not table.covers(values).all() and self.recompute is not None:
            table = self.recompute(DEPTH, (values.min(), values.max()))
        if not table.covers(values).all():
            raise ValueError(
                f"This curve is tabulated for {self.parameter} from {table.nodes[0]:.4g} to "
                f"{table.nodes[-1]:.4g}, which leaves out {values[~table.covers(values)][0]:.4g}. "
                "Compute it again with a larger depth= to go further."
            )
        return table

    def support_interval(self, ratio: float = 8.0) -> tuple[float, float]:
        """The outermost values at which L is at least its maximum over `ratio`.

        Parameters
        ----------
        ratio
            The factor by which L may fall below its maximum.

        Returns
        -------
        lower, upper
            The ends of the interval. It needs no prior, and is no confidence interval.
        """
        if not 1 < ratio <= math.exp(ERROR_DEPTH):
            raise ValueError(f"The ratio of a support interval must be above 1 and at most e^40, not {ratio}.")
        grid = np.unique(np.append(self.table.knots, self.peak))
        level = self.table(np.array([self.peak]))[0, 0] - math.log(ratio)
        inside = np.flatnonzero(self.table(grid)[0] >= level)

        def edge(last_inside: int, outward: int, bound: float) -> float:
            if not 0 <= last_inside + outward < len(grid):
                return bound
            near, far = grid[last_inside], grid[last_inside + outward]
            for _ in range(4):
                steps = np.linspace(near, far, 101)
                first_outside = max(int(np.argmax(self.table(steps)[0] < level)), 1)
                near, far = steps[first_outside - 1 : first_outside + 1]
            return float(near)

        return edge(inside[0], -1, self.table.bounds[0]), edge(inside[-1], 1, self.table.bounds[1])

    def _table_for(self, prior: Prior) -> Table:
        """A table that holds the posterior's bulk, even if the prior sits far out in the curve's tail."""
        flat = isinstance(prior, Density) and prior.function is None
        far = np.empty(0) if flat else mass_past_the_nodes(self.table, prior)
        return self._covering(far) if len(far) else self.table

    def posterior(self, prior: PriorLike = None) -> Posterior:
        """The curve times a prior on the signal, normalized.

        Parameters
        ----------
        prior
            Flat by default; or one of mixinfer's priors, a SciPy distribution or a density function.

        Returns
        -------
        Posterior
            It gives credible limits and intervals.
        """
        # Only a variable of a user's own PyMC model, which has no scales, is meant to be negative.
        prior = signal_prior(prior, self.table.bounds, signed=not self.record.scales)
        return Posterior(Posteriors(self._table_for(prior), prior, self.record.tail_power), self.parameter)

    def upper_limit(self, level: float = 0.9, prior: PriorLike = None) -> float:
        """The credible upper limit; short for ``posterior(prior).upper_limit(level)``.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        float
            The signal below which the posterior holds the probability `level`.

        Examples
        --------
        >>> import mixinfer as mi
        >>> round(mi.CountingModel(b=3.0).marginal_likelihood(0).upper_limit(0.9), 2)
        2.3
        """
        return self.posterior(prior).upper_limit(level)

    def log_bayes_factor(self, prior: PriorLike) -> float:
        """The logarithm of :meth:`bayes_factor`, which cannot overflow.

        Parameters
        ----------
        prior
            A proper prior on the signal.

        Returns
        -------
        float
            The natural logarithm.
        """
        density = None if prior is None or callable(prior) else as_prior(prior, "The prior", lowest=-math.inf)
        if isinstance(density, float):
            return float(self.log_ratio(density))
        if density is None or not density.proper:
            raise ValueError("A Bayes factor needs a proper prior on the signal, such as mi.Uniform(0, 100).")
        self._covering(np.zeros(1))
        table = self._table_for(signal_prior(density, self.table.bounds))
        mass = weigh(table, density, lambda x: np.zeros((1, *x.shape))).log_values
        return float((weigh(table, density).log_values - mass - table(np.zeros(1)))[0, 0])

    def bayes_factor(self, prior: PriorLike) -> float:
        """∫ L · prior / L(0): the evidence for a signal. The prior is cut to the curve's range.

        Parameters
        ----------
        prior
            A proper prior on the signal: one whose integral is finite.

        Returns
        -------
        float
            Above 1 if the data favour a signal from this prior over none.

        Examples
        --------
        >>> import mixinfer as mi
        >>> curve = mi.CountingModel(b=3.0).marginal_likelihood(7)
        >>> round(curve.bayes_factor(mi.Uniform(0, 10)), 1)
        4.3
        """
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor(prior)))

    def to(self, parameter: str) -> Curve:
        """The same curve in f, s or mu.

        Parameters
        ----------
        parameter
            ``"f"``, ``"s"`` or ``"mu"``. It must differ from the curve's own only by a scale.

        Returns
        -------
        Curve
            A copy on the new scale.
        """
        factor = self.record.factor_to(parameter)
        recompute = self.recompute and partial(_rescaled, self.recompute, factor)
        return Curve(self.table.scaled(factor), replace(self.record, parameter=parameter), recompute)

    def __mul__(self, other: Curve) -> Curve:
        """The joint curve of two independent experiments."""
        if not isinstance(other, Curve):
            return NotImplemented
        record = self.record.combined(other.record)
        recompute = partial(multiply, [(curve.table, curve.recompute) for curve in (self, other)])
        return Curve(recompute(DEPTH, ()), record, recompute)

    def points(self) -> tuple[Array, Array]:
        """Values of the signal, and log(L / L_max) there down to −20, close enough for straight lines.

        Returns
        -------
        values, log_ratios
            Two arrays of the same length, for a table or a plot of your own.
        """
        nodes = self.table.nodes
        low, high = np.clip(self.support_interval(math.exp(POINTS_DEPTH)), nodes[0], nodes[-1])
        # The table's own nodes crowd where the curve bends, even if it has a long tail.
        ends = np.interp([low, high], nodes, np.arange(len(nodes)))
        spread = np.interp(np.linspace(ends[0], ends[1], POINTS), np.arange(len(nodes)), nodes)
        values = np.unique([float(f"{value:.7g}") for value in (*spread, self.peak)])
        values = np.unique(np.append(values.clip(nodes[0], nodes[-1]), [0.0] * self.table.covers(np.zeros(1)).sum()))
        return values, self.log_ratio(values, reference=self.peak)

    def to_dict(self, level: float = 0.9, prior: PriorLike = None) -> dict[str, Any]:
        """The summary's figures, unrounded and fit for JSON. Those that do not exist are None.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return summary.figures(self, probability(level), prior)

    def summary(self, level: float = 0.9, prior: PriorLike = None) -> str:
        """The result and what it rests on, as text.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        return summary.as_text(self.to_dict(level, prior))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return summary.as_html(self.to_dict())

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the curve. Pass `ax` to add it to others.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        options
            As for :func:`mixinfer.plot_curves`, such as ``log=True``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.curves import plot_curves

        return plot_curves({options.pop("label", None): self}, ax=ax, **options)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the curve as JSON, for :func:`mixinfer.load`. For a plain table, see :meth:`points`.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file that exists.
        """
        storage.write(storage.CURVE, storage.SavedCurve.joining(self.table, self.record), path, overwrite)


def _rescaled(recompute: Recompute, factor: float, depth: float, reach: tuple[float, ...]) -> Table:
    return recompute(depth, tuple(value / factor * (1 + 1e-12) for value in reach)).scaled(factor)
