"""The penalized likelihood estimate of the logit, of Hill, Lu, Desiati and Wahba (2003)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from mixinfer.classifiers.base import WeightedClassifier
from mixinfer.classifiers.kernel_basis import Design, KernelBasis, cache_for
from mixinfer.classifiers.metric import PENALTY
from mixinfer.classifiers.newton import NewtonSolver, Solution
from mixinfer.classifiers.rows import Rows
from mixinfer.classifiers.scaling import fit_scaling
from mixinfer.classifiers.tuning import Search, pilot_fit
from mixinfer.support.progress import progress_bar
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array, one_of, positive, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SEARCH_ROWS = 100_000  # their 1,024 kernels about fill the largest cache
_FEWEST_TUNING_ROWS = 5  # of each class; fewer would choose among the fits by chance


class PenalizedLogit(WeightedClassifier):
    """A smooth estimate of the log-odds of signal, from weighted simulation, that tunes itself.

    The logit is f(x) = β₀ + βᵀx + Σ c_k K_σ(x, x_k), with Gaussian kernels. It minimizes the weighted
    negative log-likelihood plus λ Σ c_j c_k K_σ(x_j, x_k). λ, σ and the number of centres are chosen by the
    Kullback-Leibler (KL) distance on tuning events. The defaults go beyond the paper; see `paper`.

    Parameters
    ----------
    scaling
        ``"rank"`` makes each feature normal through its rank, so that outliers and codes such as −999 do no
        harm, and ``"uniform"`` makes it uniform. ``"auto"`` ranks only the features that are not roughly
        normal or log-normal already. ``"log"`` is the paper's logarithm and standard deviation.
    learn_metric
        Learn a linear map of the features before the kernel, and move the first centres. The result is kept
        only if the tuning events prefer it.
    balance
        How much each class counts in the fit: by its ``"effective"`` number of events, by the weights as
        ``"given"``, or a number, the signal's share. ``"auto"`` is ``"effective"`` for labelled events, and
        1 to 10 for rows with both weights. Predictions always refer to the weights as given.
    search
        ``"fast"``, or ``"paper"`` for a grid at every size, centres drawn by weight alone, exact Newton
        steps, and every row in the search. The fast search leaves out most rows that are easy to fit.
    tuning_fraction
        The share of the rows that judges the fits.
    refit
        Fit the final coefficients to all rows, the tuning rows too.
    max_centres
        The doubling stops here at the latest.
    tol
        It stops sooner when it lowers the KL distance by less than this fraction.
    progress
        Show a progress bar if the fit takes long.
    random_state
        Seeds the split, the centres and the metric.

    Attributes
    ----------
    penalty_, sigma_, n_centres_
        The chosen λ, σ and N. λ refers to weights that sum to the effective number of events over
        `dispersion_`.
    dispersion_
        The scatter of the events around a first fit, relative to that of unweighted events.
    history_
        A `Trial` for each fit of the search. It is empty if there were too few events to tune on.
    coefficients_
        β₀, β and c, for the scaled features in `columns_`.
    columns_
        The features in use: all but constants and duplicates.

    References
    ----------
    G. C. Hill, F. Lu, P. Desiati and G. Wahba, "Optimizing the limit setting potential of a multivariate
    analysis using the Bayes posterior ratio" (2003), sections III and IV.
    """

    def __init__(
        self,
        *,
        scaling: str = "auto",
        learn_metric: bool = True,
        balance: str | float = "auto",
        search: str = "fast",
        tuning_fraction: float = 0.2,
        refit: bool = True,
        max_centres: int = 1024,
        tol: float = 0.002,
        progress: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.scaling = scaling
        self.learn_metric = learn_metric
        self.balance = balance
        self.search = search
        self.tuning_fraction = tuning_fraction
        self.refit = refit
        self.max_centres = max_centres
        self.tol = tol
        self.progress = progress
        self.random_state = random_state

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """The paper's recipe. Fit it to two thirds of the simulation, and keep a third to choose the cut.

        Parameters
        ----------
        settings
            Any settings that are to differ from that recipe.

        Returns
        -------
        PenalizedLogit
            A classifier that is yet to be fitted.
        """
        recipe = {"scaling": "log", "learn_metric": False, "balance": "given", "search": "paper"}
        return cls(**{**recipe, "tuning_fraction": 0.5, "refit": False, **settings})

    def plot_tuning(self, ax: Axes | None = None) -> Axes:
        """Draw the tuning events' KL distance for each fit of the search.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.classifiers import plot_tuning

        check_is_fitted(self, "logit_offset_")
        return plot_tuning(self.history_, ax=ax)

    def _fit(self, X: Array, w_signal: Array, w_background: Array) -> None:
        one_of(self.search, ("fast", "paper"), "search")
        probability(self.tuning_fraction, "tuning_fraction")
        positive(self.tol, "tol")
        check_scalar(self.max_centres, "max_centres", Integral, min_val=1)
        with (
            one_thread(),
            progress_bar(description="Penalized logit", show=self.progress) as bar,
        ):
            events = self._scaled_events(X, w_signal, w_background)

            def report(status: str) -> None:
                bar.set_postfix_str(status, refresh=False)
                bar.update()

            self.basis_, self.penalty_, solution = self._tuned_fit(events, report)
        self.coefficients_ = solution.coefficients
        self.sigma_, self.n_centres_ = self.basis_.sigma, len(self.basis_.centres)
        if not solution.converged:
            warnings.warn(
                f"The fit had not converged after {solution.steps} Newton steps. Scores remain valid for "
                'limits, but may separate less well. Try scaling="rank", or fewer centres.',
                ConvergenceWarning,
                stacklevel=4,
            )

    def _logit(self, X: Array) -> Array:
        return Design(self.basis_, self.scaling_(X)[:, self.columns_], cache=0).times(self.coefficients_)

    def _scaled_events(self, X: Array, w_signal: Array, w_background: Array) -> Rows:
        self.scaling_ = fit_scaling(X, w_signal + w_background, self.scaling)
        scaled = self.scaling_(X)
        self.columns_ = _distinct_columns(scaled)
        # Single precision halves the memory, and the time of the products that fill it.
        features = np.ascontiguousarray(scaled[:, self.columns_], dtype=np.float32)
        return Rows(features, w_signal.astype(np.float32), w_background.astype(np.float32))

    def _tuned_fit(self, events: Rows, report: Callable[[str], None]) -> tuple[KernelBasis, float, Solution]:
        rng, as_paper = self._rng(), self.search == "paper"
        basis, pilot = pilot_fit(events, self.max_centres, rng)
        # In these units a gain of 1 in the log-likelihood is as significant as for unweighted events,
        # which the priors and the tolerances assume.
        self.dispersion_ = events.dispersion(pilot.logit)
        events = events.scaled(1 / self.dispersion_)
        searched = events if as_paper else events.condensed(pilot.logit, _MOST_SEARCH_ROWS, rng)
        training, tuning = searched.split(self.tuning_fraction, rng)
        if min(training.rarer_rows, tuning.rarer_rows) < _FEWEST_TUNING_ROWS:
            self.history_ = []
            return basis, PENALTY, pilot
        search = Search(
            training, tuning, as_paper=as_paper, tol=self.tol, cache=cache_for(len(events)), rng=rng, report=report
        )
        best = search.run(self.max_centres, with_metric=self.learn_metric)
        self.history_ = search.history
        basis, penalty, solution = best.basis, best.trial.penalty, best.solution
        if self.refit:
            report("final fit")
            solution = NewtonSolver(basis, events, exact=as_paper).resume(penalty, solution.coefficients)
        return basis, penalty, solution


def _distinct_columns(scaled: Array) -> Array:
    """The columns that are neither 0 nor a multiple of an earlier one; the first, if none is left."""
    products = scaled.T @ scaled
    squares = np.diag(products)
    repeats = np.triu(products**2 > (1 - 1e-10) * np.outer(squares, squares), k=1).any(axis=0)
    columns = np.flatnonzero((squares > 0) & ~repeats)
    return columns if len(columns) else np.array([0])
