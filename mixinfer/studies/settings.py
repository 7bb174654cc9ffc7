"""How the result depends on a simulator's setting, and which setting the observed events favour."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri, kl_div

from mixinfer.classifiers.settings import SettingsAware, log_odds
from mixinfer.inference.misfit import expecting_misfit
from mixinfer.models.binned import BinnedModel
from mixinfer.results.curve import Curve
from mixinfer.samples import Sample
from mixinfer.support import display
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array, as_column, frozen, probability
from mixinfer.templates import simulation
from mixinfer.templates.binning import Binning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Simulation = tuple[ArrayLike, ArrayLike, ArrayLike]  # features, signal weights, background weights

_GRID_POINTS = 2001  # a step is 0.05% of the setting's range
_POOR_FIT = 1e-3  # a p-value that a right model gives once in a thousand


@dataclass(frozen=True, eq=False, repr=False)
class SettingScan:
    """What :func:`scan_setting` found.

    Attributes
    ----------
    curve
        The signal's curve with the setting integrated out. This is the result to quote.
    assumed
        For each simulated value, the signal's curve if that value is taken as known. These are likelihoods
        of different scores: compare their limits, never their heights.
    grid, log_likelihood
        The setting's profile likelihood on one fixed summary of the events, 0 at its highest.
    p_value
        Of the χ² test that the best setting describes that summary. A small one means that none does.
    """

    name: str
    nominal: float
    curve: Curve
    assumed: Mapping[float, Curve]
    grid: Array
    log_likelihood: Array
    p_value: float

    @property
    def best(self) -> float:
        """The setting that fits the observed events best."""
        return float(self.grid[self.log_likelihood.argmax()])

    def interval(self, level: float = 0.68) -> tuple[float, float]:
        """The setting's approximate confidence interval, by Wilks' theorem, within the simulated range.

        Parameters
        ----------
        level
            The confidence level.

        Returns
        -------
        lower, upper
            The ends of the interval.
        """
        inside = self.grid[-2 * self.log_likelihood <= chdtri(1, 1 - probability(level))]
        return float(inside[0]), float(inside[-1])

    def plot_fit(self, ax: Axes | None = None) -> Axes:
        """Draw the setting's likelihood.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.settings import plot_setting_fit

        return plot_setting_fit(self.name, self.grid, self.log_likelihood, self.nominal, self.interval(), ax)

    def plot_signal(self, ax: Axes | None = None, level: float = 0.9) -> Axes:
        """Draw the signal's credible interval under each assumed setting, and with it integrated out.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        level
            The probability within each interval.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.settings import plot_signal_by_setting

        return plot_signal_by_setting(self.name, self.assumed, self.curve, self.best, level, ax)

    def __repr__(self) -> str:
        low, high = self.interval()
        lines = [
            f"{self.name} fits best at {self.best:.4g} (68%: {low:.4g} to {high:.4g}; "
            f"nominal {self.nominal:g}; goodness of fit p = {self.p_value:.2g})",
            f"{self.curve.parameter}: its peak, and its shortest 90% credible interval under a flat prior:",
        ]
        table = []
        rows = {f"assuming {value:g}": curve for value, curve in self.assumed.items()}
        for label, curve in (rows | {"integrated out": self.curve}).items():
            try:
                interval = "{:.3g} to {:.3g}".format(*curve.posterior().interval(0.9, shortest=True))
            except ValueError:  # the posterior is improper; the curve's own summary says why
                interval = "none"
            table.append((label, f"{curve.peak:.3g}", interval))
        return "\n".join([*lines, display.columns(table)])


def scan_setting(
    classifier: Any,
    name: str,
    simulations: Mapping[float, Simulation],
    observed: ArrayLike,
    *,
    nominal: float,
    one_sigma: tuple[float, float] | None = None,
    other_settings: Mapping[str, float] | None = None,
    summary: Callable[[Any], ArrayLike] | None = None,
    parameter: str | None = None,
    progress: bool = True,
    **model_options: Any,
) -> SettingScan:
    """Analyse the observed events under each simulated value of a setting, fit it, and integrate it out.

    Parameters
    ----------
    classifier
        Any fitted classifier. A :class:`SettingsAware` one is told each assumed value.
    name
        The setting's name.
    simulations
        For at least three values of the setting, ``(features, w_signal, w_background)`` of events that the
        classifier never saw. Use one seed for all values, so that chance does not pass for an effect.
    observed
        The features of the observed events.
    nominal
        The best guess at the setting, among the simulated values.
    one_sigma
        The simulated values at ∓1σ of the setting's prior; by default the lowest and the highest.
    other_settings
        The values at which to hold the classifier's other settings.
    summary
        A function of the features, one number per event, on which to fit the setting. By default it is the
        score at the nominal setting, which is always the one that `curve` rests on.
    parameter, progress, model_options
        For :class:`BinnedModel` and its ``marginal_likelihood``: ``b``, ``efficiency``, ``thresholds``, ...

    Returns
    -------
    SettingScan
        Its `curve` is the result to quote.
    """
    values = sorted(simulations)
    down, up = _checked_prior(name, values, nominal, one_sigma)

    def score(features: Any, value: float = nominal) -> Array:
        if isinstance(classifier, SettingsAware):
            return classifier.decision_function(features, {**(other_settings or {}), name: value})
        return log_odds(classifier, features)

    def curve_of(signal: Sample, background: Sample, scores: Array) -> Curve:
        model = BinnedModel(signal, background, **model_options)
        return model.marginal_likelihood(scores, parameter=parameter, progress=progress)

    def samples(value: float, summarize: Callable[[Any], ArrayLike]) -> list[Sample]:
        try:
            features, w_signal, w_background = simulations[value]
        except (TypeError, ValueError):
            raise ValueError(
                f"The simulation at {name} = {value:g} must be (features, w_signal, w_background)."
            ) from None
        scores = summarize(features)
        return [Sample(scores, w_signal), Sample(scores, w_background)]

    score_moves = isinstance(classifier, SettingsAware) and classifier.given
    fixed, assumed, observed_scores = {}, {}, score(observed)
    for value in progress_bar(values, description=f"Scanning {name}", show=progress):
        fixed[value] = samples(value, score)
        own = samples(value, partial(score, value=value)) if score_moves else fixed[value]
        with expecting_misfit():  # most of the assumed values are meant to be wrong
            assumed[value] = curve_of(own[0], own[1], score(observed, value))
    signal, background = (
        Sample(middle.scores, middle.weights, variations={name: (below, above)})
        for below, middle, above in zip(fixed[down], fixed[nominal], fixed[up], strict=True)
    )
    curve = curve_of(signal, background, observed_scores)
    if summary is not None:
        fixed = {value: samples(value, summary) for value in values}
        observed_scores = np.asarray(summary(observed))
    scan = SettingScan(name, nominal, curve, assumed, *_fit_setting(fixed, nominal, observed_scores))
    _warn_of_misfit(scan)
    return scan


def _checked_prior(
    name: str, values: list[float], nominal: float, one_sigma: tuple[float, float] | None
) -> tuple[float, float]:
    listed = ", ".join(f"{value:g}" for value in as_column(values, f"The simulated values of {name}"))
    if len(values) < 3:
        raise ValueError(f"A scan needs simulation at 3 or more values of {name}, but has only [{listed}].")
    down, up = (values[0], values[-1]) if one_sigma is None else one_sigma
    for value in (nominal, down, up):
        if value not in values:
            raise ValueError(f"There is no simulation at {name} = {value}; the values are {listed}.")
    if not down < nominal < up:
        raise ValueError(f"The nominal {name}, {nominal:g}, must lie strictly between {down:g} and {up:g}.")
    return down, up


def _fit_setting(
    samples: Mapping[float, list[Sample]], nominal: float, observed: ArrayLike
) -> tuple[Array, Array, float]:
    """A grid of the setting, its log-likelihood given the number of events, and the best fit's p-value."""
    signal, background = samples[nominal]
    deciles = np.arange(1, 10) / 10
    candidates = np.concatenate(
        [simulation.Sorted(each.scores, each.weights).quantiles(deciles) for each in (signal, background)]
    )
    bins = BinnedModel(signal, background, candidates[np.isfinite(candidates)])
    counts = bins.counts(observed)
    if not counts.any():
        raise ValueError("A setting cannot be fitted to no observed events.")
    values = np.array(list(samples))
    grid = np.linspace(values[0], values[-1], _GRID_POINTS)
    p, q = (_smooth_shares(values, [pair[role] for pair in samples.values()], bins.binning, grid) for role in range(2))
    # The simulation's own noise adds to each bin's variance, and so divides its deviance.
    shares = bins.binning.yields(background) / background.summed
    trust = 1 / (1 + counts.sum() * shares / bins.effective_events)
    low, high = np.zeros((len(grid), 1)), np.ones((len(grid), 1))
    for _ in range(40):  # the deviance is convex in the signal's share f, so bisect its slope
        f = (low + high) / 2
        expected = counts.sum() * (q + f * (p - q))
        rising = ((p - q) * (1 - counts / expected) @ trust > 0)[:, None]
        low, high = np.where(rising, low, f), np.where(rising, f, high)
    deviance = 2 * kl_div(counts, expected) @ trust
    p_value = chdtrc(max(len(counts) - 3, 1), deviance.min())
    return frozen(grid), frozen((deviance.min() - deviance) / 2), float(p_value)


def _smooth_shares(values: Array, samples: list[Sample], binning: Binning, grid: Array) -> Array:
    """Each bin's share along the grid. A low polynomial keeps the samples' noise from making false peaks."""
    yields = np.array([binning.yields(sample) for sample in samples])
    # In square roots the noise is even, and an empty bin is no outlier.
    roots = np.sqrt(yields.clip(0) / yields.sum(axis=1, keepdims=True))
    degree = 2 if len(values) < 5 else 3
    fitted = [np.polynomial.Polynomial.fit(values, column, degree)(grid) for column in roots.T]
    shares = np.square(np.clip(fitted, 1e-6, None)).T
    return shares / shares.sum(axis=1, keepdims=True)


def _warn_of_misfit(scan: SettingScan) -> None:
    if scan.best in (scan.grid[0], scan.grid[-1]):
        warnings.warn(
            f"{scan.name} fits best at {scan.best:g}, the end of the simulated range. Simulate a wider one, "
            "unless the events say little about it: see the scan's interval.",
            stacklevel=3,
        )
    elif scan.p_value < _POOR_FIT:
        warnings.warn(
            f"No value of {scan.name} describes the observed events (p = {scan.p_value:.1g}). "
            "Something else differs from the simulation, and may pass for a signal.",
            stacklevel=3,
        )
