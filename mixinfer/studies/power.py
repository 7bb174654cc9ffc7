"""Error rates of tests, and the signal that it takes to reach a given evidence."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from mixinfer.models.base import Model
from mixinfer.results.record import MEANINGS
from mixinfer.studies.estimates import Estimate, share_of, wilson_interval
from mixinfer.studies.experiments import pseudo_experiments
from mixinfer.studies.study import Study
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array, one_of, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PILOT_SIZE = 100  # gives a power to ±0.05, which is enough to bracket the signal


@dataclass(frozen=True, eq=False)
class ErrorRates:
    """The test that claims a signal when the log-likelihood ratio is above `threshold`.

    `null` and `alternative` hold that ratio in each experiment. The interval of `type_two` includes the
    uncertainty of the threshold.
    """

    threshold: float
    type_one: Estimate
    type_two: Estimate
    null: Array = field(repr=False)
    alternative: Array = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The Type II error against the Type I error, with this test marked.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_error_rates

        return plot_error_rates({None: self}, ax)


def error_rates(null: Study, alternative: Study, type_one: float = 0.05) -> ErrorRates:
    """The likelihood-ratio test between two studies of one model, at a Type I error of at most `type_one`.

    Counts are discrete, so the Type I error reached can be lower.

    Parameters
    ----------
    null, alternative
        Studies of the same model, without and with a signal.
    type_one
        The share of experiments with no signal in which the test may claim one.

    Returns
    -------
    ErrorRates
        Its `type_two` is the share of experiments with a signal in which the test misses it.
    """
    if null.parameter != alternative.parameter or null.counts.shape[1] != alternative.counts.shape[1]:
        raise ValueError("The two studies must be of one model, in one parameter.")
    if null.truth == alternative.truth:
        raise ValueError(f"Both studies are at {null.parameter} = {null.truth:g}; a test needs two signals.")
    if probability(type_one, "type_one") * len(null) < 1:
        raise ValueError(
            f"A Type I error of {type_one:g} takes at least {math.ceil(1 / type_one)} experiments under the "
            f"null, but there are {len(null)}."
        )
    ratios = np.concatenate([each.log_ratio(alternative.truth, null.truth) for each in (null, alternative)])
    # Equal counts must tie exactly, whatever the error of their separate integrals.
    counts = np.concatenate([null.counts, alternative.counts])
    _, first, which = np.unique(counts, axis=0, return_index=True, return_inverse=True)
    under_null, under_alternative = np.split(ratios[first][which], [len(null)])
    falling = np.sort(under_null)[::-1]

    def threshold_for(rate: float) -> float:
        return float(falling[min(int(rate * len(null) + 1e-9), len(null) - 1)])

    threshold = threshold_for(type_one)
    missed = share_of(under_alternative <= threshold)
    most, least = (np.mean(under_alternative <= threshold_for(rate)) for rate in wilson_interval(type_one, len(null)))
    type_two = Estimate(
        missed.value,
        max(missed.value - math.hypot(missed.value - missed.low, missed.value - least), 0.0),
        min(missed.value + math.hypot(missed.high - missed.value, most - missed.value), 1.0),
    )
    return ErrorRates(threshold, share_of(under_null > threshold), type_two, under_null, under_alternative)


@dataclass(frozen=True, eq=False)
class SignalNeeded:
    """The `signal` at which a share `power` of experiments has L(peak) ≥ `ratio` · L(0).

    `powers` holds that share at each signal that was tried.
    """

    parameter: str
    signal: Estimate
    ratio: float
    power: float
    powers: dict[float, Estimate] = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The share of experiments that reach the evidence, against the signal.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_signal_needed

        return plot_signal_needed(self, ax)


def signal_needed(
    model: Model,
    ratio: float = 8.0,
    *,
    power: float = 0.5,
    parameter: str | None = None,
    size: int = 1000,
    progress: bool = True,
    **options: Any,
) -> SignalNeeded:
    """The signal that gives a likelihood `ratio` of peak to zero, or more, in a share `power` of experiments.

    Parameters
    ----------
    model
        Any model.
    ratio
        The evidence to reach. A significance of Z corresponds to a ratio of about exp(Z²/2).
    power
        The share of experiments that must reach it.
    parameter
        The signal as ``"f"``, ``"s"`` or ``"mu"``; by default the model's own choice.
    size
        The experiments in each study. Some seven studies are run.
    progress
        Whether long work shows a progress bar.
    options
        For :func:`pseudo_experiments`.

    Returns
    -------
    SignalNeeded
        Its `signal` is the answer, with a 95% interval.
    """
    if not 1 < ratio < math.inf:
        raise ValueError(f"The likelihood ratio must be finite and above 1, not {ratio}.")
    if "checkpoint" in options:
        raise TypeError("signal_needed runs several short studies, and takes no checkpoint.")
    name = model.default_parameter if parameter is None else one_of(parameter, MEANINGS, "parameter")
    fewest, most = wilson_interval(0.0, size)[1], wilson_interval(1.0, size)[0]
    if not fewest < probability(power, "power") < most:
        raise ValueError(f"{size} experiments are too few to measure a power of {power:g}; raise size.")
    largest = 1.0 if name == "f" else math.inf
    powers: dict[float, Estimate] = {}
    with progress_bar(description="Signals tried", show=progress) as bar:

        def study_at(signal: float, experiments: int) -> Study:
            bar.update()
            return pseudo_experiments(model, **{name: signal}, size=experiments, progress=progress, **options)

        def power_of(study: Study) -> Estimate:
            return share_of(study.log_ratio_peak_to_zero() >= math.log(ratio))

        def measure(signal: float) -> None:
            powers[signal] = power_of(study_at(signal, size))

        # The width of the curve without a signal sets the scale, whatever the units.
        width = study_at(0.0, 1).asimov.support_interval(math.exp(0.5))[1]
        guess = min(width * max(math.sqrt(2 * math.log(ratio)) + ndtri(power), 0.5), largest)
        for _ in range(12):
            if guess == largest or power_of(study_at(guess, PILOT_SIZE)).high > power:
                break
            guess = min(2 * guess, largest)
        measure(guess)
        for _ in range(12):
            low, high = min(powers), max(powers)
            if powers[high].low <= power and high < largest:
                measure(min(1.3 * high, largest))
            elif powers[low].high >= power and low > 0:
                measure(low / 1.3 if len(powers) < 6 else 0.0)
        if powers[max(powers)].value < power:
            raise ValueError(
                f"Even at {name} = {max(powers):.4g}, only {powers[max(powers)].value:.0%} of experiments "
                f"reach a ratio of {ratio:g}. The data cannot tell this signal from background that well."
            )
        # Points near the answer keep the interpolation from adding an error; the far ones show the trend.
        for side in (0.97, 1.03, 0.6, 1.5):
            measure(min(side * _crossing(powers, "value", power), largest))
    signal = Estimate(*(_crossing(powers, end, power) for end in ("value", "high", "low")))
    return SignalNeeded(name, signal, ratio, power, dict(sorted(powers.items())))


def _crossing(powers: dict[float, Estimate], end: str, wanted: float) -> float:
    """Where one end of the powers' intervals reaches `wanted`. Their probits are nearly linear."""
    signals = sorted(powers)
    probits = ndtri(np.clip([getattr(powers[signal], end) for signal in signals], 1e-9, 1 - 1e-9))
    # Noise can make the power fall; the interval then takes the wider reading.
    first, last = np.maximum.accumulate(probits), np.minimum.accumulate(probits[::-1])[::-1]
    rising = {"high": first, "low": last, "value": (first + last) / 2}[end]
    return float(np.interp(ndtri(wanted), rising, signals, right=math.inf if end == "low" else None))
