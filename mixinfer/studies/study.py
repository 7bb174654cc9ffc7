"""The results of one model on many pseudo-experiments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.inference.routes import Job
from mixinfer.priors import PriorLike
from mixinfer.results.curve import Curve
from mixinfer.results.posterior import ImproperPosterior, Posteriors
from mixinfer.results.table import Table, log_ratios, require_within
from mixinfer.studies.estimates import Band, Estimate, limit_table, mean_of, share_of
from mixinfer.studies.fitting import Piece, Where
from mixinfer.studies.plan import Plan, Result
from mixinfer.studies.running import Runner
from mixinfer.support import display
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, frozen, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Study:
    """Pseudo-experiments, from :func:`pseudo_experiments`. Arrays have one entry for each, on the first axis.

    Attributes
    ----------
    parameter, truth
        ``"f"``, ``"s"`` or ``"mu"``, and its true value.
    counts
        The events in each of the model's bins.
    """

    def __init__(self, plan: Plan, result: Result, runner: Runner) -> None:
        self._plan, self._runner, (self._member,) = plan, runner, plan.members
        self.counts, self._pieces = frozen(result[0]), result[1]
        self._core = self._member.fitter.core
        self.parameter, self.truth = self._core.interest, plan.truth.signal

    def __len__(self) -> int:
        return len(self.counts)

    def head(self, size: int) -> Study:
        """The first `size` experiments.

        Parameters
        ----------
        size
            How many to keep.

        Returns
        -------
        Study
            A smaller study; nothing is computed again.
        """
        pieces = [piece.only(piece.rows < size) for piece in self._pieces if piece.rows[0] < size]
        if not pieces:
            raise ValueError(f"A study needs at least one experiment, not {size}.")
        return Study(self._plan, (self.counts[:size], pieces), self._runner)

    def _gather(self, function: Callable[[Piece], Array], pieces: Sequence[Piece] | None = None) -> Array:
        pieces = self._pieces if pieces is None else pieces
        values = np.concatenate([function(piece) for piece in pieces])
        return values[np.argsort(np.concatenate([piece.rows for piece in pieces]))]

    def _accurate(self, where: Where) -> list[Piece]:
        return self._runner.deepened(self._member.fitter, self.counts, self._pieces, where)

    def _log_likelihood(self, values: Array) -> Array:
        require_within(values, self._core.bounds, self.parameter)
        return self._gather(lambda piece: piece.fresh()(values), self._accurate(lambda _: values))

    @property
    def errors(self) -> Array:
        """The error of each experiment's log L, from integration and interpolation."""
        return self._gather(lambda piece: piece.errors)

    def log_ratio(self, value: ArrayLike, reference: float = 0.0) -> Array:
        """log L(value) − log L(reference). Curves are extended as far as it takes to keep the tolerance.

        Parameters
        ----------
        value
            The signal, as a number or an array.
        reference
            The signal to compare with.

        Returns
        -------
        numpy.ndarray
            The log ratio in each experiment.
        """
        return log_ratios(self._log_likelihood, value, reference)

    def score(self, value: ArrayLike | None = None) -> Array:
        """The score function, d log L / d signal; by default at the true signal.

        Parameters
        ----------
        value
            The signal at which to take the slope, as a number or an array.

        Returns
        -------
        numpy.ndarray
            The slope in each experiment.
        """
        values = np.asarray(self.truth if value is None else value, dtype=float)
        step = 1e-4 * np.ptp(self._pieces[0].table.nodes[:3])
        # The first point is the value itself, so that one out of range is refused.
        points = np.stack([values, *(np.clip(values + each, *self._core.bounds) for each in (-step, step))])
        log_l = self._log_likelihood(points.ravel()).reshape(len(self), *points.shape)
        return (log_l[:, 2] - log_l[:, 1]) / (points[2] - points[1])

    def mean_score(self) -> Estimate:
        """The mean score at the true signal. It is 0 if the model is right and the priors made the truth.

        Returns
        -------
        Estimate
            The mean, with its 95% interval.
        """
        return mean_of(self.score())

    def peak(self) -> Array:
        """The signal of highest likelihood.

        Returns
        -------
        numpy.ndarray
            One value for each experiment.
        """
        return self._gather(lambda piece: piece.fresh().summits()[0])

    def log_ratio_peak_to_zero(self) -> Array:
        """log L(peak) − log L(0): the most that any signal is favoured over none.

        Returns
        -------
        numpy.ndarray
            One value for each experiment.
        """
        zero = np.zeros(1)
        return self._gather(
            lambda piece: (table := piece.fresh()).summits()[1] - table(zero)[:, 0], self._accurate(lambda _: zero)
        )

    def quantile(self, level: ArrayLike, prior: PriorLike = None) -> Array:
        """Posterior quantiles of the signal, under a flat prior by default.

        Parameters
        ----------
        level
            The posterior probability below the quantile.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        numpy.ndarray
            The quantile in each experiment.
        """
        levels = np.array([probability(each) for each in np.ravel(level)])
        quantiles = partial(_quantiles, prior, self._core.tail_power)
        # A prior can put the posterior where the likelihood is low.
        bulk = partial(quantiles, np.append(levels, [0.001, 0.999]))
        pieces = self._pieces if prior is None else self._accurate(bulk)
        found = self._gather(lambda piece: quantiles(levels, piece.fresh()), pieces)
        return found.reshape(len(self), *np.shape(level))

    def upper_limit(self, level: float = 0.9, prior: PriorLike = None) -> Array:
        """The credible upper limit.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        numpy.ndarray
            One limit for each experiment.
        """
        return self.quantile(level, prior)

    def expected_limit(self, level: float = 0.9, prior: PriorLike = None) -> Band:
        """The median of the credible upper limits, and the bands that hold 68% and 95% of them.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        Band
            The limits' quantiles from −2σ to +2σ, and their `median`.
        """
        return Band.of(self.upper_limit(level, prior))

    def expected_curve(self, values: ArrayLike, reference: float = 0.0) -> Band:
        """The median and the bands of :meth:`log_ratio`, at each of the values.

        Parameters
        ----------
        values
            The signals at which to evaluate it.
        reference
            The signal to compare with.

        Returns
        -------
        Band
            The log ratio's quantiles from −2σ to +2σ.
        """
        return Band.of(self.log_ratio(values, reference))

    def coverage(self, level: float = 0.9, prior: PriorLike = None, *, central: bool = False) -> Estimate:
        """How often the upper limit, or the `central` interval, holds the true signal.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.
        central
            Whether to test the interval with equal tails, in place of the upper limit.

        Returns
        -------
        Estimate
            That share of the experiments, with its 95% interval.
        """
        if not central:
            return share_of(self.upper_limit(level, prior) >= self.truth)
        low, high = self.quantile([(1 - probability(level)) / 2, (1 + level) / 2], prior).T
        return share_of((low <= self.truth) & (self.truth <= high))

    def _curve(self, counts: Array) -> Curve:
        fitter, record = self._member.fitter, self._member.record
        record = replace(record, totals={**record.totals, "observed": float(counts.sum())})
        return Job(self._core, counts, seed=fitter.seed).curve(record, fitter.method)

    def curve(self, index: int) -> Curve:
        """One experiment's whole curve.

        Parameters
        ----------
        index
            The experiment's number, from 0.

        Returns
        -------
        Curve
            Its marginal likelihood.
        """
        return self._curve(self.counts[index])

    def expected_data(self) -> tuple[Any, Array]:
        """The model's core, and the counts behind :attr:`asimov`."""
        return self._core, self._member.counts(self._plan.truth.expected())[0]

    @cached_property
    def asimov(self) -> Curve:
        """The curve for counts equal to their expectations, with nuisance parameters at nominal values."""
        return self._curve(self.expected_data()[1])

    def with_exact_templates(self, checkpoint: PathLike | None = None) -> Study:
        """The same study with unlimited simulation in the same bins: what more of it would buy.

        Parameters
        ----------
        checkpoint
            A folder for the new study's finished chunks.

        Returns
        -------
        Study
            A new study, to compare with this one.
        """
        plan = self._plan.with_exact_templates()
        if all(
            exact.rows == own.rows
            for exact, own in (
                (plan.members[0].fitter.core, self._core),
                (plan.truth.core, self._plan.truth.core),
            )
        ):
            return self
        return Study(plan, self._runner.run(plan, len(self), checkpoint)[0], self._runner)

    def __repr__(self) -> str:
        return overview({"This one": self})

    def plot(self, ax: Axes | None = None) -> Axes:
        """The expected curve with its bands, and the Asimov curve.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return _plots().plot_expected_curve(self, ax)

    def plot_limits(self, ax: Axes | None = None, *, level: float = 0.9, prior: PriorLike = None) -> Axes:
        """The expected limit with its bands, beside that with exact templates.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        exact = self.with_exact_templates()
        studies = {"As modelled": self} | ({} if exact is self else {"Exact templates": exact})
        return _plots().plot_limits(studies, ax, level=level, prior=prior)

    def plot_scores(self, ax: Axes | None = None) -> Axes:
        """The score functions of the first experiments, and the mean of all.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return _plots().plot_scores(self, ax)

    def plot_coverage(self, ax: Axes | None = None, *, prior: PriorLike = None) -> Axes:
        """The coverage of upper limits against their level.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return _plots().plot_coverage(self, ax, prior=prior)


def heading(study: Study) -> str:
    return f"{len(study)} pseudo-experiments at {study.parameter} = {study.truth:g}"


def overview(studies: Mapping[str, Study]) -> str:
    """The expected limits, under a flat prior."""

    def band(study: Study) -> dict[str, float] | None:
        try:
            return study.expected_limit().to_dict()
        except ImproperPosterior:
            return None

    error = max(study.errors.max() for study in studies.values())
    table = limit_table(0.9, {str(name): band(study) for name, study in studies.items()})
    title = f"{heading(next(iter(studies.values())))}; flat prior; errors in log L up to {error:.2g}"
    return f"{title}\n{display.columns([row[len(studies) == 1 :] for row in table])}"


def _plots() -> Any:
    from mixinfer.plots import studies

    return studies


def _quantiles(prior: PriorLike, tail_power: float, levels: Array, table: Table) -> Array:
    return Posteriors(table, prior, tail_power).quantiles(levels)
