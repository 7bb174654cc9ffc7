"""The search of section IV of the paper: a grid, then a simplex, over λ and σ, with ever more centres."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from mixinfer.classifiers.kernel_basis import Design, KernelBasis
from mixinfer.classifiers.metric import PENALTY, learn_metric
from mixinfer.classifiers.newton import NewtonSolver, Solution
from mixinfer.classifiers.rows import Rows
from mixinfer.support.validation import Array

FIRST_CENTRES = 64  # few enough that the grid's 15 fits cost less than one fit with 1,024
_GRID_WIDTHS = (2.0, 1.0, 0.5)  # in units of `natural_width`
_GRID_PENALTIES = (20.0, 2.0, 0.2, 0.02, 0.002)  # two decades to either side of `PENALTY`
_WIDTH_RANGE = (1 / 32, 8.0)  # likewise; the ranges stop a simplex where the distance is flat
_PENALTY_RANGE = (1e-5, 1e4)  # at the lower end, the solver's ridge takes over
_SIMPLEX_STEP = (4.0, 1.3)  # factors on λ and on σ, each about half a step of the grid
_MOST_SIMPLEX_FITS = 30  # a simplex usually ends after 3 to 15
# Beyond this many centres a simplex takes half of the whole fit's time. In trials it gained less than a small gain
# there whenever the new centres had gained 3 small gains or fewer, and up to 14 where they had gained 25 or more.
_ALWAYS_RETUNED = 512
_WORTH_RETUNING = 5  # small gains
# A learned centre is worth more drawn ones, the more features it has to move in. With MiniBooNE's 50, a stop at 256
# centres cost up to 0.0025 in the log loss of validation events, and to go on never did harm.
_CENTRES_PER_FEATURE = 8
_LEAST_GAIN = 0.5  # in the tuning events' log-likelihood; less is within their noise


@dataclass(frozen=True)
class Trial:
    """One fit of the search.

    Attributes
    ----------
    stage
        ``"grid"``, ``"metric"`` or ``"simplex"``.
    n_centres, penalty, sigma
        The paper's N, λ and σ.
    kl
        The Kullback-Leibler distance of the tuning events from the fit, per unit of weight.
    """

    stage: str
    n_centres: int
    penalty: float
    sigma: float
    kl: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial, with what is needed to predict from it."""

    trial: Trial
    basis: KernelBasis
    solution: Solution


def natural_width(n_features: int) -> float:
    """Half the typical distance between two events, for features of variance 1."""
    return float(np.sqrt(n_features / 2))


def pilot_fit(events: Rows, max_centres: int, rng: np.random.Generator) -> tuple[KernelBasis, Solution]:
    """A small fit with a middling λ and σ, and no tuning."""
    rows = draw_by_weight(events.weights, min(len(events), FIRST_CENTRES, max_centres), rng)
    n_features = events.X.shape[1]
    basis = KernelBasis(np.eye(n_features), events.X[rows].astype(float), natural_width(n_features))
    return basis, NewtonSolver(basis, events).solve(PENALTY, np.zeros_like(events.weights))


class Search:
    """Fits to `training` that are judged on `tuning`. `history` lists them, and `best` is the best so far.

    With `as_paper`, every doubling repeats the grid, all centres are drawn by weight, and each Newton step
    is exact. Otherwise only the first size has a grid, and further centres go where the classes overlap.
    """

    best: Candidate

    def __init__(
        self,
        training: Rows,
        tuning: Rows,
        *,
        as_paper: bool,
        tol: float,
        cache: int,
        rng: np.random.Generator,
        report: Callable[[str], object],
    ) -> None:
        self.history: list[Trial] = []
        self._training, self._tuning = training, tuning
        self._as_paper, self._tol, self._rng, self._report = as_paper, tol, rng, report
        self._cache = cache
        self._tuning_weight = float(tuning.weights.sum())
        self._width = natural_width(training.X.shape[1])
        self._metric = np.eye(training.X.shape[1])
        self._centres = np.empty((0, training.X.shape[1]))
        self._unused = np.ones(len(training), dtype=bool)
        self._guess = np.zeros_like(training.weights)
        self._prepared: tuple[KernelBasis, NewtonSolver, Design] | None = None

    def run(self, max_centres: int, *, with_metric: bool) -> Candidate:
        """Double the centres until the gain is small, and return the best fit."""
        most = min(max_centres, len(self._training))
        self._add_centres(min(FIRST_CENTRES, most))
        plain = self._grid()
        start = self._try_metric(plain) if with_metric else plain
        self._simplex(start)
        # Learned centres are worth many drawn ones, so one doubling is too few to judge the latter by.
        patience, distances = 1 if start is plain else 2, [self.best.trial.kl]
        while len(self._centres) < most:
            self._add_centres(min(len(self._centres), most - len(self._centres)))
            self._retune()
            distances.append(self.best.trial.kl)
            if start is not plain and len(self._centres) < _CENTRES_PER_FEATURE * len(self._metric):
                continue
            if len(distances) > patience and distances[-1 - patience] - distances[-1] < self._small_gain():
                break
            if len(distances) > 3 and distances[-1] == distances[-2]:  # by now, nearly all centres are drawn
                break
        self._prepared = None
        return self.best

    def _retune(self) -> None:
        """Fit the new centres, with a new search for λ and σ where that can repay its cost."""
        start = self._grid() if self._as_paper else self.best.trial
        if not self._as_paper and len(self._centres) > _ALWAYS_RETUNED:
            gain = start.kl - self._fit("simplex", start.penalty, start.sigma).kl
            if gain < _WORTH_RETUNING * self._small_gain():
                return
        self._simplex(start)

    def _small_gain(self) -> float:
        return max(self._tol * self.best.trial.kl, _LEAST_GAIN / self._tuning_weight)

    def _add_centres(self, count: int) -> None:
        by_weight = self._as_paper or not self.history
        chance = self._training.weights if by_weight else self._training.derivatives(self._guess)[1]
        rows = np.flatnonzero(self._unused)
        rows = rows[draw_by_weight(chance[rows], count, self._rng)]
        self._unused[rows] = False
        self._centres = np.concatenate([self._centres, self._training.X[rows] @ self._metric])

    def _grid(self) -> Trial:
        trials = [
            self._fit("grid", penalty, factor * self._width) for factor in _GRID_WIDTHS for penalty in _GRID_PENALTIES
        ]
        return min(trials, key=lambda trial: trial.kl)

    def _try_metric(self, plain: Trial) -> Trial:
        """Keep a learned metric only if the tuning events prefer it to the best `plain` fit."""
        before = self._metric, self._centres
        metric, sites = learn_metric(
            self._training, self._centres, self._width, self._guess, self._rng, lambda: self._report("metric")
        )
        self._metric, self._centres = metric, sites @ metric
        trials = [self._fit("metric", PENALTY * factor, self._width) for factor in (1, 0.1, 0.01)]
        start = min([plain, *trials], key=lambda trial: trial.kl)
        if start is plain:
            self._metric, self._centres = before
        return start

    def _simplex(self, start: Trial) -> None:
        origin, step = np.array([start.penalty, start.sigma]), np.array(_SIMPLEX_STEP)
        limits = np.column_stack([_PENALTY_RANGE, self._width * np.array(_WIDTH_RANGE)])
        lowest, highest = np.log(limits / origin) / np.log(step)
        minimize(
            lambda steps: self._fit("simplex", *(origin * step**steps)).kl,
            np.zeros(2),
            method="Nelder-Mead",
            # A start at a limit may lie past it, by rounding.
            bounds=Bounds(np.minimum(lowest, 0), np.maximum(highest, 0)),
            options={
                # More centres tend to favour less smoothing and narrower kernels.
                "initial_simplex": [[0, 0], [-1, 0], [0, -1]],
                "xatol": 2.0,
                "fatol": self._small_gain(),
                "maxfev": _MOST_SIMPLEX_FITS,
            },
        )

    def _fit(self, stage: str, penalty: float, sigma: float) -> Trial:
        basis, solver, tuning_design = self._prepare(float(sigma))
        solution = solver.solve(penalty, self._guess)
        distance = self._tuning.loss(tuning_design.times(solution.coefficients)) - self._tuning.entropy
        trial = Trial(stage, len(basis.centres), float(penalty), basis.sigma, distance / self._tuning_weight)
        if not self.history or trial.kl < self.best.trial.kl:
            self.best, self._guess = Candidate(trial, basis, solution), solution.logit
        self.history.append(trial)
        self._report(f"{trial.n_centres} centres, KL {self.best.trial.kl:.5g}")
        return trial

    def _prepare(self, sigma: float) -> tuple[KernelBasis, NewtonSolver, Design]:
        """The kernels at this width, kept for further values of λ."""
        kept = self._prepared
        if kept is None or kept[0].centres is not self._centres or kept[0].sigma != sigma:
            kept = self._prepared = None  # free one matrix before making the next
            basis = KernelBasis(self._metric, self._centres, sigma)
            solver = NewtonSolver(basis, self._training, exact=self._as_paper, cache=self._cache)
            # Only the grid, with its few centres, uses the tuning rows' kernels more than once.
            kept = self._prepared = basis, solver, Design(basis, self._tuning.X, cache=self._cache // 16)
        return kept


def draw_by_weight(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` distinct rows, each drawn with a chance in proportion to its weight."""
    chance = weights.astype(float) + 1e-100
    return rng.choice(len(chance), count, replace=False, p=chance / chance.sum())
