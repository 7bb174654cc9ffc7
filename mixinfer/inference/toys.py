"""CLs and significances from toys, for counts that are too small for the asymptotic forms.

Toys are drawn at the best fits for a few values of the signal, auxiliary measurements and all. Each toy then serves
every hypothesis, weighted by its likelihood there. So toys with a signal fill the background's far tail, and a
p-value of 10⁻⁷ needs no more of them than one of 0.1.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from mixinfer.inference.cls import Hypotheses, Setting
from mixinfer.inference.fitting import CONVERGED, maximize
from mixinfer.inference.forks import find_forks
from mixinfer.inference.modes import find_modes
from mixinfer.likelihood import Data, Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.priors import Beta, Gamma, LogNormal, Normal, TruncatedNormal
from mixinfer.results.cls import SIGMAS, ToyGrid
from mixinfer.results.findings import Finding
from mixinfer.support.progress import progress_bar
from mixinfer.support.validation import Array

ACCURACY = 1e-5  # of each fit, in log L
TIED = 1e-3  # values of q this close are of the same counts, and differ only by the fits' errors
MOST_FAILED = 0.01  # the share of the fits that may stop short
NUMBERS_AT_ONCE = 500_000  # slopes in one batch of fits, which bounds its memory
GRID_STEP = 1.25  # between the signals at which a limit's CLs is computed


def draw(truth: Setting, events: float, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Counts and auxiliary measurements."""
    model, (means, variances) = truth.model, truth.measurements
    rates = truth.asimov(events).counts[0]
    if model.conditional:
        counts = rng.multinomial(round(events), rates / rates.sum(), size)
    else:
        counts = rng.poisson(rates, (size, len(rates)))
    noise = np.zeros((size, len(means)))
    for each in (each for each in model.parameters if not each.prior.is_free):
        prior, rows = each.prior, model.slices[each.name]
        variance, shape = variances[rows], noise[:, rows].shape
        if isinstance(prior, Gamma):
            noise[:, rows] = rng.poisson(variance, shape) - variance
        elif isinstance(prior, Beta) and prior.shapes[1] > 1:  # the passes before so many failures
            failures, chance = prior.shapes[1] - 1, 1 - truth.x[rows, 0]
            noise[:, rows] = rng.negative_binomial(failures, chance, shape) - variance * chance
        elif isinstance(prior, Normal | TruncatedNormal | LogNormal):
            noise[:, rows] = rng.normal(0, np.sqrt(variance), shape)
        else:
            raise ValueError(
                f"Toys repeat the measurement behind each prior, and none is known for {each.name} ~ {prior}. "
                "Use a Normal, LogNormal or Gamma prior."
            )
    return counts.astype(float), means + noise


class Toys:
    """`size` toys with no signal, and as many at each of the `signals`."""

    def __init__(self, fits: Hypotheses, signals: Sequence[float], size: int, seed: int, progress: bool) -> None:
        self.fits, self.progress, self._fitted, self._failed = fits, progress, 0, 0
        truths, rng, model = [fits.null, *map(fits.given, signals)], np.random.default_rng(seed), fits.model
        drawn = [draw(each, fits.events, size, rng) for each in truths]
        self.data = data = Data(*map(np.vstack, zip(*drawn, strict=True)))
        self._log_mixture = logsumexp([each.log_density(data) for each in truths], axis=0)
        cases = Cases.of(model, fits.data.counts[0], np.array([each.t for each in truths]), model.values)
        self._forked = any(find_forks(cases, np.hstack([each.x for each in truths])))
        auxiliary = np.zeros((len(data), len(fits.whole.rows)))
        auxiliary[:, fits.others] = data.auxiliary
        start = fits.joined(max(truths, key=lambda each: each.t))
        best, self._tops = self._fit(fits.whole, Data(data.counts, auxiliary), 0.0, start)
        self._peaks, self._null = best[fits.signal], self._weights(fits.null)

    def _fit(self, model: Likelihood, data: Data, t: float, start: Array) -> tuple[Array, Array]:
        step, found = max(NUMBERS_AT_ONCE // (len(model.bins) * (len(model.rows) + 1)), 1), []
        for first in progress_bar(range(0, len(data), step), description="Toys", show=self.progress):
            some = data[first : first + step]
            if self._forked:
                modes = maximize(model, some, np.full(len(some), t), start, ACCURACY)
            else:  # to look for second modes in each toy would cost more than to fit it
                modes = find_modes(Cases(model, model.values, some, np.full(len(some), t)), start, accuracy=ACCURACY)
            found.append((modes.v, modes.heights))
            self._failed += int(((modes.shortfalls > CONVERGED) & np.isfinite(modes.heights)).sum())
        self._fitted += len(data)
        return np.hstack([v for v, _ in found]), np.concatenate([heights for _, heights in found])

    def _weights(self, truth: Setting) -> Array:
        return softmax(truth.log_density(self.data) - self._log_mixture)

    def _q(self, given: Setting) -> Array:
        q = 2 * np.maximum(self._tops - self._fit(given.model, self.data, given.t, given.x)[1], 0)
        return np.where((given.t == 0) | (self._peaks < given.t), q, 0)

    @property
    def findings(self) -> list[Finding]:
        message = f"{self._failed:,} of the {self._fitted:,} fits of toys did not converge."
        return [Finding("fit", message, serious=True)] * bool(self._failed > MOST_FAILED * self._fitted)

    def cls(self, t: float) -> tuple[Array, float]:
        """The observed CLs and the five expected ones; and the relative error of the first."""
        given = self.fits.given(t)
        q, weights = self._q(given), self._weights(given)
        thresholds = np.append(self.fits.q(given), -_quantiles(-q, self._null, ndtr(SIGMAS)))
        beyond = q >= thresholds[:, None] - TIED
        with_signal, without = beyond @ weights, beyond @ self._null
        if not without[0]:
            raise ValueError(
                "The data have a larger deficit than any of the toys, so these cannot give CLs. "
                "Check the background, or use more toys."
            )
        shares = beyond[0] / max(with_signal[0], 1e-300) - 1, beyond[0] / without[0] - 1
        return np.minimum(with_signal / without, 1), float(np.linalg.norm(weights * shares[0] - self._null * shares[1]))

    def grid(self, levels: tuple[float, float], guesses: Array) -> ToyGrid:
        """CLs at enough signals for all limits between these levels, which lie near the `guesses`."""
        lowest, upper = float(guesses.min()), self.fits.model.bounds[1]
        found = {lowest: self.cls(lowest)}
        # The 1e-3, and the 30 below, only end the search for a limit that does not exist.
        while found[min(found)][0].min() < 1 - levels[0] and min(found) > 1e-3 * lowest:
            t = min(found) / GRID_STEP
            found[t] = self.cls(t)
        while found[max(found)][0].max() >= 1 - levels[1] and max(found) < min(upper, 30 * guesses.max()):
            t = min(max(found) * GRID_STEP, upper)
            found[t] = self.cls(t)
        values, errors = zip(*(found[t] for t in sorted(found)), strict=True)
        return ToyGrid(np.array(sorted(found)), np.array(values).T, np.array(errors))

    def significances(self, truth: Setting | None) -> tuple[float, float | None, float]:
        """The observed z; the median one at `truth`; and the error of the first."""
        q = self._q(self.fits.null)

        def z_and_error(threshold: float) -> tuple[float, float]:
            beyond = q >= threshold - TIED
            p_value = min(float(beyond @ self._null), 0.5)
            z, error = -ndtri(p_value), np.linalg.norm(self._null * (beyond - p_value))
            return float(z) + 0.0, float(ndtri(p_value + error) + z) if 0 < p_value < 0.5 else 0.0

        z, error = z_and_error(self.fits.q_zero())
        if truth is None:
            return z, None, error
        return z, z_and_error(_quantiles(q, self._weights(truth), np.array([0.5]))[0])[0], error


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")
