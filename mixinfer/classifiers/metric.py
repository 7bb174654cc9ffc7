"""Learning the kernel's metric and the places of its first centres, which the paper leaves fixed.

The penalized likelihood is minimized by Adam over all of them at once. The metric is a scale for each feature
times a mixing matrix. Their priors are fixed in units of the log-likelihood, so a small simulation mostly
learns which features matter, and a large one also learns how to combine them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixinfer.classifiers.kernel_basis import Design, KernelBasis
from mixinfer.classifiers.newton import NewtonSolver
from mixinfer.classifiers.rows import Rows
from mixinfer.support.validation import Array

# These were chosen on validation splits of MiniBooNE's and of the Higgs challenge's training events.
PENALTY = 0.2
_MIXING_PRECISION = 40.0  # of a normal prior around the identity
_SCALE_RATE = 2.0  # of an exponential prior, which shrinks a useless feature's scale
_SLOPE_PRECISION = 30.0  # of a normal prior on the linear term
_LEARNING_RATE = 0.015  # about Adam's largest step: 100 of them can change a scale several times over
_BATCH = 256  # rows in a step, whose time grows with them and whose noise falls as their root
_STEPS_PER_ROUND = 100  # between passes over all rows, which find the hard ones anew


class MetricFit(NamedTuple):
    """What is learned. `sites` are the centres before the metric acts on them."""

    log_scales: Array
    mixing: Array
    sites: Array
    intercept: Array
    slopes: Array
    heights: Array

    @property
    def metric(self) -> Array:
        return np.exp(self.log_scales)[:, None] * self.mixing

    def basis(self, sigma: float) -> KernelBasis:
        metric = self.metric
        return KernelBasis(metric, self.sites @ metric, sigma)


_RELATIVE_RATES = (3.0, 1.0, 3.0, 1.0, 0.3, 9.0)  # in the order of MetricFit


def learn_metric(
    events: Rows,
    sites: Array,
    sigma: float,
    guess: Array,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> tuple[Array, Array]:
    """A metric and moved `sites`, for kernels of width `sigma`. `tick` is called now and then."""
    n_features = events.X.shape[1]
    identity = np.eye(n_features)
    start = NewtonSolver(KernelBasis(identity, sites, sigma), events).solve(PENALTY, guess)
    parts = (np.zeros(n_features), identity, sites, *np.split(start.coefficients, [1, 1 + n_features]))
    # One flat vector for Adam, of which the named parameters are views.
    flat, sizes = np.concatenate(parts, axis=None, dtype=events.X.dtype), [part.size for part in parts]
    views = np.split(flat, np.cumsum(sizes)[:-1])
    learned = MetricFit(*(view.reshape(part.shape) for view, part in zip(views, parts, strict=True)))
    rates = np.repeat(_RELATIVE_RATES, sizes).astype(flat.dtype) * _LEARNING_RATE
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    # More features have more to learn; the other two bounds limit the time, and the passes over a few rows.
    steps = min(60 * n_features, 3000, 2 * len(events))
    for step in range(steps):
        if step % _STEPS_PER_ROUND == 0:
            batches = iter(_draw_batches(events, learned, sigma, rng))
            tick()
        slope = np.concatenate(gradient(learned, next(batches), sigma), axis=None)
        # Adam's running means, over 10 and 100 steps. The rate rises while they settle, then falls to 0.
        mean += 0.1 * (slope - mean)
        square += max(0.01, 1 / (step + 1)) * (slope**2 - square)
        schedule = min(1, (step + 1) / 50) * (1 - step / steps)
        flat -= schedule * rates * mean / (np.sqrt(square) + 1e-8)
    return learned.metric.astype(float), learned.sites.astype(float)


def gradient(at: MetricFit, batch: Rows, sigma: float) -> MetricFit:
    """The gradient of the batch's loss, the kernel's penalty and the priors."""
    basis = at.basis(sigma)
    n_rows, centres = len(batch), basis.centres
    # The penalty λ cᵀKc acts like one more row at each centre, whose loss has the slope λc by its kernel sum.
    inputs = np.concatenate([batch.X, at.sites])
    points = inputs @ basis.metric
    kernels = basis.kernels(points)
    sums = kernels @ at.heights
    residuals = batch.derivatives(sums[:n_rows] + batch.X @ at.slopes + at.intercept)[0]
    row_slopes = np.concatenate([residuals, PENALTY * at.heights])
    pushes = row_slopes @ kernels
    by_points = (kernels @ (at.heights[:, None] * centres) - sums[:, None] * points) * row_slopes[:, None]
    by_centres = (kernels.T @ (row_slopes[:, None] * points) - pushes[:, None] * centres) * at.heights[:, None]
    by_points[n_rows:] += by_centres
    by_points /= sigma**2
    by_metric, scales = inputs.T @ by_points, np.exp(at.log_scales)
    return MetricFit(
        log_scales=(by_metric * basis.metric).sum(axis=1) + _SCALE_RATE * scales,
        mixing=scales[:, None] * by_metric + _MIXING_PRECISION * (at.mixing - np.eye(len(scales), dtype=scales.dtype)),
        sites=by_points[n_rows:] @ basis.metric.T,
        intercept=residuals.sum(keepdims=True),
        slopes=residuals @ batch.X + _SLOPE_PRECISION * at.slopes,
        heights=pushes + PENALTY * sums[n_rows:],
    )


def _draw_batches(events: Rows, at: MetricFit, sigma: float, rng: np.random.Generator) -> list[Rows]:
    """Batches that favour the rows that are hard to fit, weighted so that each stands for all rows."""
    logit = Design(at.basis(sigma), events.X).times(np.concatenate([at.intercept, at.slopes, at.heights]))
    chance = events.difficulty(logit)
    chance /= chance.sum()
    rows = rng.choice(len(events), (_STEPS_PER_ROUND, _BATCH), p=chance)
    return [events.reweighted(each, 1 / (_BATCH * chance[each])) for each in rows]
