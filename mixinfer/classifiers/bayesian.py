"""Neal's Bayesian neural network, as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from mixinfer.classifiers import bayesian_network as network
from mixinfer.classifiers.base import WeightedClassifier
from mixinfer.classifiers.hamiltonian import ChainPlan, run_chains
from mixinfer.classifiers.scaling import fit_scaling
from mixinfer.support.validation import Array, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EVENTS_FOR_DIAGNOSTICS = 1000  # they fix a median or a mean over events to a few percent
_ITERATIONS_WORTH_WORKERS = 200  # of all chains together; fewer end before new processes have started


class BayesianMLP(WeightedClassifier):
    """A network of tanh layers, whose probabilities are averaged over draws from its posterior.

    The weights that leave each input share a prior scale of their own, which the data shrink if the input is
    of no use (automatic relevance determination). The prior takes the place of early stopping and of tuned
    penalties: a longer run comes closer to the posterior, and does not overfit. After Neal, "Some Notes for
    the BIRS Workshop on Statistical Inference for High Energy Physics" (2006).

    Parameters
    ----------
    hidden
        The number of units in each hidden layer.
    chains
        Markov chains, from independent starts.
    iterations
        Trajectories of about 50 steps in each chain. The first 30% are warm-up.
    draws
        The most networks to keep from each chain. Prediction takes time in proportion.
    subset_size
        Events per step; by default a twelfth of them, and at least 2,048. If that is all the events, the
        sampler is exact. Otherwise it samples the posterior at a temperature of about 1.1.
    focus
        Visit hard events more often, with weights that leave the posterior the same.
    scaling
        ``"rank"``, ``"uniform"``, ``"log"`` or ``"auto"``: how the features are put on a common scale.
    balance
        The classes' shares of the fitted weight: by their ``"effective"`` numbers of events, as ``"given"``,
        or the signal's share as a number. Probabilities always refer to the weights as given.
    n_jobs
        The most processes to use; -1 for one per core. The result does not depend on it.
    progress
        Show a progress bar once the fit has taken two seconds.
    random_state
        Seeds the chains.

    Attributes
    ----------
    relevance_
        For each feature, the root mean square of the weights that leave it; the median over all draws.
    relevance_by_chain_
        The same for each chain, of shape (chains, features).
    r_hat_
        Split R-hat of the log odds, as the median over training events: 1 if the chains agree. The weights
        themselves never agree, since units can trade places. NaN with fewer than 4 draws in a chain.
    chain_spread_
        The standard deviation between the chains' own probabilities, as a root mean square over training
        events, at the fitted balance. NaN for one chain.
    loss_trace_
        The training log loss after each iteration, of shape (chains, iterations).
    warm_up_
        The number of iterations before any network was kept.
    acceptance_
        Each chain's share of trajectories accepted after the warm-up.
    layers_
        For each layer, the kept weights, of shape (chains, draws, units, inputs + 1) with the biases last.
    """

    def __init__(
        self,
        hidden: int | Sequence[int] = (25, 10),
        *,
        chains: int = 4,
        iterations: int = 120,
        draws: int = 25,
        subset_size: int | None = None,
        focus: bool = True,
        scaling: str = "rank",
        balance: str | float = "effective",
        n_jobs: int | None = -1,
        progress: bool = True,
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.chains = chains
        self.iterations = iterations
        self.draws = draws
        self.subset_size = subset_size
        self.focus = focus
        self.scaling = scaling
        self.balance = balance
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def decision_draws(self, X: ArrayLike) -> Array:
        """The log odds from each kept network, of shape (chains, draws, events), for ArviZ or error bars.

        Parameters
        ----------
        X
            The features, of shape (events, features).

        Returns
        -------
        numpy.ndarray
            Their spread at an event is the network's own uncertainty there.
        """
        check_is_fitted(self, "logit_offset_")
        return self._logit_draws(self._features(X, reset=False)) + self.logit_offset_

    def plot_relevance(self, ax: "Axes | None" = None, names: Sequence[str] | None = None) -> "Axes":
        """Draw each feature's relevance in each chain. `names` default to the training table's columns.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        names
            A label for each feature.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.network import plot_relevance

        check_is_fitted(self, "logit_offset_")
        known = getattr(self, "feature_names_in_", [f"feature {i}" for i in range(self.n_features_in_)])
        return plot_relevance(self.relevance_, self.relevance_by_chain_, known if names is None else names, ax)

    def plot_chains(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each chain's training loss, which should be level after the warm-up.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.network import plot_chains

        check_is_fitted(self, "logit_offset_")
        return plot_chains(self.loss_trace_, self.warm_up_, self.r_hat_, ax)

    def _fit(self, X: Array, w_signal: Array, w_background: Array) -> None:
        plan, count = self._plan(len(X)), whole_number(self.chains, "chains")
        weights = w_signal + w_background
        self.scaling_ = fit_scaling(X, weights, self.scaling)
        inputs = network.with_ones(self.scaling_(X))
        events = network.Batch(inputs, (w_signal / weights).astype(np.float32), weights.astype(np.float32))
        rng = self._rng()
        workers = min(effective_n_jobs(self.n_jobs), count)
        if plan.iterations * count < _ITERATIONS_WORTH_WORKERS and len(X) <= plan.subset_size:
            workers = 1
        chains = run_chains(events, plan, rng.spawn(count), workers=workers, progress=self.progress)
        self.layers_ = [
            np.array([[draw[depth] for draw in chain.draws] for chain in chains])
            for depth in range(len(plan.hidden) + 1)
        ]
        self.warm_up_ = plan.warm_up
        self.loss_trace_ = np.array([chain.losses for chain in chains]) / weights.sum()
        self.acceptance_ = np.array([np.mean(chain.accepted[plan.warm_up :]) for chain in chains])
        # The weights from a constant follow their prior, and say nothing.
        sizes = np.sqrt(np.square(self.layers_[0][..., :-1]).mean(axis=2)) * inputs[:, :-1].any(axis=0)
        self.relevance_, self.relevance_by_chain_ = np.median(sizes, axis=(0, 1)), np.median(sizes, axis=1)
        log_odds = self._logit_draws(X[rng.choice(len(X), _EVENTS_FOR_DIAGNOSTICS, p=weights / weights.sum())])
        self.r_hat_, self.chain_spread_ = _median_r_hat(log_odds), _chain_spread(log_odds)

    def _plan(self, n_events: int) -> ChainPlan:
        hidden = [whole_number(units, "Each size in hidden") for units in np.atleast_1d(self.hidden).tolist()]
        if not hidden:
            raise ValueError("hidden must give the size of at least one layer, such as (25, 10).")
        # Larger subsets allow longer steps, and reached a given validation loss on MiniBooNE sooner.
        subset_size = max(2048, n_events // 12) if self.subset_size is None else self.subset_size
        return ChainPlan(
            hidden=hidden,
            iterations=whole_number(self.iterations, "iterations"),
            draws=whole_number(self.draws, "draws"),
            subset_size=whole_number(subset_size, "subset_size"),
            focus=self.focus,
        )

    def _logit_draws(self, X: Array) -> Array:
        # Double precision, so that an event's score does not depend on which events come with it.
        inputs = network.with_ones(self.scaling_(X), float)
        log_odds = np.empty((*self.layers_[0].shape[:2], len(X)))
        for draw in np.ndindex(log_odds.shape[:2]):
            log_odds[draw] = network.log_odds_of([layer[draw].astype(float) for layer in self.layers_], inputs)
        return log_odds

    def _logit(self, X: Array) -> Array:
        # Each class's probability is summed on its own, so that scores stay distinct where one rounds to 1.
        odds = np.exp(self._logit_draws(X).clip(-700, 700))
        background = 1 / (1 + odds)
        return np.log((odds * background).sum(axis=(0, 1))) - np.log(background.sum(axis=(0, 1)))


def _median_r_hat(log_odds: Array) -> float:
    half = log_odds.shape[1] // 2
    if half < 2:
        return np.nan
    halves = np.concatenate([log_odds[:, :half], log_odds[:, -half:]])
    within, between = halves.var(axis=1, ddof=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
    ratio = np.divide(between, within, out=np.full_like(within, np.inf), where=within > 0)
    return float(np.median(np.sqrt((half - 1) / half + ratio)))


def _chain_spread(log_odds: Array) -> float:
    if len(log_odds) < 2:
        return np.nan
    return float(np.sqrt(expit(log_odds).mean(axis=1).var(axis=0, ddof=1).mean()))
