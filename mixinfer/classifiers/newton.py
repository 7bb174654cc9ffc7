"""Minimizing the penalized likelihood for one basis and one λ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsyrk

from mixinfer.classifiers.kernel_basis import Design, KernelBasis, cache_for
from mixinfer.classifiers.rows import Rows, thin
from mixinfer.support.validation import Array

# A ridge that only coefficients in the hundreds feel. It keeps the minimum finite where a plane separates
# the classes, and out of the rounding error where wide kernels are nearly alike.
RIDGE = 1e-5
TOLERANCE = 0.02  # of the log-likelihood, in which one standard deviation is 0.5
MOST_STEPS = 200  # a fit usually takes 4 to 12
_ROWS_PER_COEFFICIENT = 6  # in the Hessian's sample, whose error of about 1/√6 a few conjugate steps make up for
_FEWEST_SAMPLED = 1000  # a small basis can afford a better sample
_ROWS_PER_PRODUCT = 256  # bounds the memory: 2 MB with 1,024 centres
_STEPS_PER_HESSIAN = 10  # a large Hessian costs about as much as this many steps
_FLAT = 0.15  # a line search ends once the slope has fallen to this fraction
_STALE = 0.4  # the relative change in the rows' curvatures at which a Hessian is taken anew


@dataclass(frozen=True, eq=False)
class Solution:
    """The coefficients at the minimum, and the logit of each training row there."""

    coefficients: Array
    logit: Array
    steps: int
    converged: bool


class NewtonSolver:
    """Newton-Raphson with a line search, for Q(w, f) + λ cᵀKc.

    With `exact`, each step takes the Hessian of all rows, as in the paper. Otherwise the Hessian comes from a
    sample of the rows that bend the likelihood most, serves several steps and values of λ, and conjugate
    directions make up for its error. The gradient is always that of all rows, so the minimum is the same.
    """

    def __init__(self, basis: KernelBasis, events: Rows, *, exact: bool = False, cache: int | None = None) -> None:
        self._events = events
        self._exact = exact
        self._gram = np.pad(basis.kernels(basis.centres), (basis.n_linear, 0))
        # The kernels get what this matrix, the Hessian and its factor leave of the memory.
        cache = cache_for(len(events)) if cache is None else cache
        self._design = Design(basis, events.X, cache=max(cache - 3 * self._gram.nbytes, 0))
        self._sample_size = len(events) if exact else max(_FEWEST_SAMPLED, _ROWS_PER_COEFFICIENT * len(self._gram))
        self._hessian = np.zeros(self._gram.shape, order="F")  # its upper triangle, in LAPACK's order
        self._previous: tuple[Array, Array] | None = None  # the last minimum's coefficients and logit

    def solve(self, penalty: float, guess: Array) -> Solution:
        """The minimum for λ = `penalty`.

        The first call starts near `guess`, a logit for each row from any other fit; later calls start from
        the last minimum.
        """

        def prior(coefficients: Array) -> Array:
            """The gradient of the penalty."""
            return 2 * (penalty * (self._gram @ coefficients) + RIDGE * coefficients)

        projection = self._update_hessian(guess) if self._previous is None else None
        precondition = self._inverse(penalty)
        coefficients, logit = self._previous or self._with_logit(precondition(projection))
        first, second = self._events.derivatives(logit)
        last, steps = None, 0
        while steps < MOST_STEPS:
            steps += 1
            stale = np.abs(second - self._curvature).sum() > _STALE * second.sum()
            if self._exact or stale or steps % _STEPS_PER_HESSIAN == 0:
                del precondition  # frees one matrix before the next is made
                self._update_hessian(logit)
                precondition, last = self._inverse(penalty), None
            gradient = self._design.transposed_times(first) + prior(coefficients)
            direction = newton = -precondition(gradient)
            decrement = float(-gradient @ newton)  # twice the gain that is left
            if decrement < 2 * TOLERANCE:
                break
            if last is not None:  # Polak and Ribière's conjugate direction
                last_gradient, last_decrement, last_direction = last
                direction = newton + max(0, decrement + float(last_gradient @ newton)) / last_decrement * last_direction
            last = gradient, decrement, direction
            change, pull = self._design.times(direction), prior(direction)
            slopes = map(float, (gradient @ direction, pull @ coefficients, pull @ direction))
            length, first, second = self._line_search(logit, change, second, *slopes)
            coefficients, logit = coefficients + length * direction, logit + length * change
        self._previous = coefficients, logit
        return Solution(coefficients, logit, steps, converged=decrement < 2 * TOLERANCE)

    def resume(self, penalty: float, coefficients: Array) -> Solution:
        """The minimum for λ = `penalty`, starting from a fit of the same basis to other rows."""
        self._previous = _, logit = self._with_logit(coefficients)
        self._update_hessian(logit)
        return self.solve(penalty, logit)

    def _with_logit(self, coefficients: Array) -> tuple[Array, Array]:
        return coefficients, self._design.times(coefficients)

    def _inverse(self, penalty: float) -> Callable[..., Array]:
        # Built and factored in one array. The transpose is the same matrix in LAPACK's order.
        matrix = 2 * penalty * self._gram.T
        matrix += self._hessian
        matrix[np.diag_indices_from(matrix)] += 2 * RIDGE
        factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
        return partial(cho_solve, factor, check_finite=False)

    def _update_hessian(self, logit: Array) -> Array:
        """Take the Hessian at `logit`; return the right-hand side of a least-squares fit to that logit."""
        self._curvature = self._events.derivatives(logit.clip(-15, 15))[1]  # above 0, however sure the guess is
        # Rows of low curvature lie where few others do, so they are picked more often than in proportion.
        rows, factors = thin(np.sqrt(self._curvature), self._sample_size)
        roots = np.sqrt(self._curvature[rows] * factors)
        self._hessian[:], projection = 0, np.zeros(len(self._gram))
        for start in range(0, len(rows), _ROWS_PER_PRODUCT):
            part = slice(start, start + _ROWS_PER_PRODUCT)
            block = self._design.rows(rows[part])
            block *= roots[part, None]
            self._hessian = dsyrk(1.0, block.T, beta=1.0, c=self._hessian, overwrite_c=True)
            projection += (roots[part] * logit[rows[part]]) @ block
        self._hessian[np.diag_indices_from(self._hessian)] *= 1 + 1e-12  # positive despite rounding
        return projection

    def _line_search(
        self, logit: Array, change: Array, second: Array, slope: float, prior_slope: float, prior_bend: float
    ) -> tuple[float, Array, Array]:
        """A length near the minimum along `change`, and the rows' derivatives there.

        It is found by Newton's method inside a bracket; `second` and `slope` are those at length 0.
        """
        low, high, length = 0.0, np.inf, 0.0
        flat, squares = _FLAT * abs(slope), change**2
        for _ in range(40):
            better = length - slope / (float(second @ squares) + prior_bend)
            longest = 4 * length or 2.0  # until the minimum is bracketed, the steps grow at most fourfold
            length = better if low < better < min(high, longest) else min((low + high) / 2, longest)
            first, second = self._events.derivatives(logit + length * change)
            slope = float(first @ change) + prior_slope + length * prior_bend
            if abs(slope) <= flat:
                break
            low, high = (length, high) if slope < 0 else (low, length)
        return length, first, second
