"""What every classifier of weighted signal and background shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from mixinfer.classifiers.calibration import calibration
from mixinfer.classifiers.storage import read_classifier, write_classifier
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array, as_column, first_rows, one_of, probability, require_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A row that occurs more often than this is a value that many events share, not copies of one event.
MOST_COPIES = 8
_ROWS_PER_BATCH = 4096  # bounds the memory of scoring


class WeightedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A scikit-learn classifier of signal against background, in which each row has a weight as both.

    A subclass implements `_fit` and `_logit`, and may take `balance` and `random_state` as settings.
    It fits rebalanced weights; this class shifts its logit back, so that `predict_proba` is always the
    signal's share of the events expected at x *under the weights as given*.

    Attributes
    ----------
    classes_
        The two labels. The second in sorted order is the signal.
    logit_offset_
        The log of signal over background in the given weights, less that in the fitted weights.
    """

    balance: str | float = "effective"
    random_state: Any = None

    @abstractmethod
    def _fit(self, X: Array, w_signal: Array, w_background: Array) -> None:
        """Learn from finite float64 features, in sorted order, and rebalanced weights.

        No weight is negative, each row has some, and together they sum to the effective number of events.
        """

    @abstractmethod
    def _logit(self, X: Array) -> Array:
        """The log-odds of signal under the weights that `_fit` saw, for one batch of rows."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from events that are each either signal or background.

        Parameters
        ----------
        X
            Features, of shape (events, features).
        y
            Two distinct labels, of which the larger (1, True) marks signal.
        sample_weight
            The expected number of events that each row stands for. A common factor changes nothing.

        Returns
        -------
        self
            The classifier, now fitted.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        features = self._features(X, reset=True)
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            as_column(labels, "y")
        check_classification_targets(labels)
        if len(labels) != len(features):
            raise ValueError(f"There are {len(features)} rows of features but {len(labels)} labels.")
        classes, is_signal = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                "Only binary classification is supported. y must mark signal and background, "
                f"but holds {len(classes)} class{'es' * (len(classes) > 1)}: {classes[:5].tolist()}."
            )
        given = np.ones(len(labels)) if sample_weight is None else sample_weight
        weights = _weights(given, "sample_weight", len(features))
        return self._fit_rows(features, weights * is_signal, weights * (1 - is_signal), classes)

    def fit_reweighted(self, X: ArrayLike, w_signal: ArrayLike, w_background: ArrayLike) -> Self:
        """Learn from one set of events that is weighted to both hypotheses. The labels become 0 and 1.

        Parameters
        ----------
        X
            Features, of shape (events, features).
        w_signal, w_background
            The expected number of signal and of background events that each row stands for.

        Returns
        -------
        self
            The classifier, now fitted.
        """
        features = self._features(X, reset=True)
        signal = _weights(w_signal, "w_signal", len(features))
        background = _weights(w_background, "w_background", len(features))
        return self._fit_rows(features, signal, background, np.array([0, 1]))

    def decision_function(self, X: ArrayLike) -> Array:
        """The log of expected signal over expected background at each row: the score to cut on or to bin.

        Parameters
        ----------
        X
            The features, of shape (events, features).

        Returns
        -------
        numpy.ndarray
            One score for each event.
        """
        check_is_fitted(self, "logit_offset_")
        features = self._features(X, reset=False)
        batches = np.split(features, range(_ROWS_PER_BATCH, len(features), _ROWS_PER_BATCH))
        shown = progress_bar(batches, description="Scoring", show=bool(getattr(self, "progress", False)))
        with one_thread():
            return np.concatenate([self._logit(batch) for batch in shown], dtype=float) + self.logit_offset_

    def predict_proba(self, X: ArrayLike) -> Array:
        """The shares of background and of signal among the events expected at each row, as two columns.

        Parameters
        ----------
        X
            The features, of shape (events, features).

        Returns
        -------
        numpy.ndarray
            Of shape (events, 2).
        """
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: ArrayLike) -> Array:
        """The more probable label. For a rare signal that is seldom the signal: choose a cut instead.

        Parameters
        ----------
        X
            The features, of shape (events, features).

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each event.
        """
        is_signal = self.decision_function(X) > 0
        return self.classes_[is_signal.astype(int)]

    def plot_calibration(
        self, X: ArrayLike, w_signal: ArrayLike, w_background: ArrayLike, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the odds of signal that test events show against the odds predicted for them.

        Parameters
        ----------
        X
            Features of events that the fit never saw.
        w_signal, w_background
            Their weights, in the same proportion as in training. For labels y: ``w * y`` and ``w * (1 - y)``.
        ax
            The axes to draw on.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.classifiers import plot_calibration

        return plot_calibration(calibration(self.decision_function(X), w_signal, w_background), ax=ax)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fitted classifier to a NumPy archive (.npz), without pickle, for `load_classifier`.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file that exists.
        """
        check_is_fitted(self, "logit_offset_")
        write_classifier(self, path, overwrite=overwrite)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _rng(self) -> np.random.Generator:
        """A generator from `random_state`: a number, None, or either kind of NumPy generator."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state)

    def _features(self, X: ArrayLike, *, reset: bool) -> Array:
        if reset and hasattr(self, "logit_offset_"):
            del self.logit_offset_  # a fit that fails must not leave half of an earlier one in use
        # An experiment may observe no events, so only a fit needs rows.
        features = validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=int(reset)
        )
        for column in np.flatnonzero(~np.isfinite(features).all(axis=0)):
            name = getattr(self, "feature_names_in_", range(features.shape[1]))[column]
            raise ValueError(
                f"Feature {name!r} is NaN or infinite in {first_rows(~np.isfinite(features[:, column]))}. "
                "Correct those events, or mark an undefined value with a number such as -999."
            )
        return features

    def _fit_rows(self, X: Array, w_signal: Array, w_background: Array, classes: Array) -> Self:
        require_both_classes(w_signal, w_background)
        X, w_signal, w_background = _merge_copies(X, w_signal, w_background)
        given_odds = w_signal.sum() / w_background.sum()
        w_signal, w_background = w_signal / w_signal.sum(), w_background / w_background.sum()
        odds = self._fitted_odds(given_odds, w_signal, w_background)
        total = odds * w_signal + w_background
        scale = total.sum() / np.sum(total**2)
        self.classes_ = classes
        self._fit(X, scale * odds * w_signal, scale * w_background)
        self.logit_offset_ = float(np.log(given_odds / odds))
        return self

    def _fitted_odds(self, given_odds: float, signal_shares: Array, background_shares: Array) -> float:
        if isinstance(self.balance, Real):
            share = probability(float(self.balance), "balance, as the signal's share of the weight,")
            return share / (1 - share)
        if one_of(str(self.balance), ("auto", "effective", "given"), "balance") == "given":
            return given_odds
        if self.balance == "auto" and background_shares[signal_shares > 0].sum() > 0.5:
            # The fit is sharpest where its odds are near 1, and a rare signal is cut far above equal
            # densities. Leaning that way adds noise to labelled events, but little to rows with both weights.
            return 0.1
        # Each class counts by its effective number of events, which leaves unweighted events as they are.
        return float(np.sum(background_shares**2) / np.sum(signal_shares**2))


def load_classifier(path: PathLike) -> Any:
    """Read a classifier of any of mixinfer's classes from the file that its `save` wrote.

    Parameters
    ----------
    path
        The .npz file.

    Returns
    -------
    PenalizedLogit, BayesianMLP or SettingsAware
        The fitted classifier.
    """
    return read_classifier(path)


def require_both_classes(w_signal: Array, w_background: Array) -> None:
    """Refuse weights that leave nothing to tell apart."""
    for name, weights in (("signal", w_signal), ("background", w_background)):
        if not weights.any():
            raise ValueError(f"Every {name} weight is zero, which leaves one class. The fit needs both.")


def _weights(values: ArrayLike, name: str, size: int) -> Array:
    weights = as_column(values, name)
    require_rows(size, {name: weights})
    if (weights < 0).any():
        raise ValueError(
            f"{name} is negative in {first_rows(weights < 0)}, so the likelihood has no maximum. Train on "
            "the absolute weights and keep the signed ones for the samples of scores: limits stay valid."
        )
    return weights


def _merge_copies(X: Array, w_signal: Array, w_background: Array) -> tuple[Array, Array, Array]:
    """Sort the rows that have weight, and join the copies of an event, which no split may then part."""
    used = np.flatnonzero(w_signal + w_background)
    rows = np.ascontiguousarray(X[used]).view(f"V{X.itemsize * X.shape[1]}")[:, 0]
    _, group, copies = np.unique(rows, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    group, used = group[order], used[order]
    starts = np.flatnonzero((np.diff(group, prepend=-1) > 0) | (copies[group] > MOST_COPIES))
    return (
        X[used[starts]],
        np.add.reduceat(w_signal[used], starts),
        np.add.reduceat(w_background[used], starts),
    )
