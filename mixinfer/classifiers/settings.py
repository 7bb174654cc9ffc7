"""Training on simulation made at varied settings of the simulator (Neal, 2006, "Robustness")."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from mixinfer.classifiers.base import WeightedClassifier, require_both_classes
from mixinfer.classifiers.foreign import balanced, fit_with_weights
from mixinfer.classifiers.storage import write_classifier
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, as_column, one_of, require_rows

Settings = Mapping[str, ArrayLike]

# The classes' distributions of a setting may differ this much, since a setting can change their yields.
_LARGEST_GAP = 0.25
# Settings drawn at random stop short of their interval's ends; this share of the range is allowed for that.
_MARGIN = 0.02


class SettingsAware(BaseEstimator):
    """Any classifier, trained on events that were each simulated at their own settings.

    Parameters
    ----------
    classifier
        One of mixinfer's classifiers, or any other with scikit-learn's interface. A copy is fitted.
    given
        If true, the settings are further inputs, and events can be scored under any assumed setting.
        If false, they are withheld, which gives one robust score that suits the whole range.

    Attributes
    ----------
    classifier_
        The fitted copy. Its last inputs are the settings, if they are given.
    ranges_
        The lowest and highest value of each setting in training.
    logit_offset_
        Added to the scores of another library's classifier, which is fitted to rebalanced weights.
    """

    classifier_: Any
    logit_offset_ = 0.0  # the first release saved none

    def __init__(self, classifier: Any, *, given: bool = True) -> None:
        self.classifier = classifier
        self.given = given

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, settings: Settings) -> Self:
        """Learn from events that are each either signal or background.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`PenalizedLogit.fit`.
        settings
            For each setting's name, the value that made each event.

        Returns
        -------
        self
            The classifier, now fitted.
        """
        inputs, columns = self._training_inputs(X, settings)
        labels, classes = np.ravel(y), np.unique(np.ravel(y))
        weights = np.ones(len(inputs)) if sample_weight is None else as_column(sample_weight, "sample_weight")
        if len(classes) != 2:
            raise ValueError(f"y must mark signal and background, but holds {classes[:5].tolist()}.")
        require_rows(len(inputs), {"y": labels, "sample_weight": weights})
        signal, background = weights * (labels == classes[1]), weights * (labels == classes[0])
        _require_same_settings(columns, signal, background)
        if isinstance(self.classifier, WeightedClassifier):
            return self._fitted(clone(self.classifier).fit(self._named(inputs, columns), labels, weights), columns)
        return self._fit_foreign(inputs, columns, signal, background)

    def fit_reweighted(self, X: ArrayLike, w_signal: ArrayLike, w_background: ArrayLike, *, settings: Settings) -> Self:
        """Learn from one set of events that is weighted to both hypotheses.

        Parameters
        ----------
        X
            The features, of shape (events, features).
        w_signal, w_background
            The expected number of signal and of background events that each row stands for.
        settings
            As for :meth:`fit`.

        Returns
        -------
        self
            The classifier, now fitted.
        """
        inputs, columns = self._training_inputs(X, settings)
        signal, background = as_column(w_signal, "w_signal"), as_column(w_background, "w_background")
        require_rows(len(inputs), {"w_signal": signal, "w_background": background})
        _require_same_settings(columns, signal, background)
        if hasattr(self.classifier, "fit_reweighted"):
            table = self._named(inputs, columns)
            return self._fitted(clone(self.classifier).fit_reweighted(table, signal, background), columns)
        return self._fit_foreign(inputs, columns, signal, background)

    def decision_function(self, X: ArrayLike, settings: Settings | None = None) -> Array:
        """The log odds of signal, under settings that are each one number or one per event.

        A robust classifier needs no settings, and gives the same scores for all.

        Parameters
        ----------
        X
            The features, of shape (events, features).
        settings
            The value to assume for each setting, by name.

        Returns
        -------
        numpy.ndarray
            One score for each event.
        """
        check_is_fitted(self, "classifier_")
        features = self._features(X, reset=False)
        columns = self._assumed(settings, len(features)) if self.given else {}
        inputs = self._named(np.column_stack([features, *columns.values()]), columns)
        return log_odds(self.classifier_, inputs) + self.logit_offset_ if len(inputs) else np.empty(0)

    def predict_proba(self, X: ArrayLike, settings: Settings | None = None) -> Array:
        """The shares of background and of signal, as two columns.

        Parameters
        ----------
        X, settings
            As for :meth:`decision_function`.

        Returns
        -------
        numpy.ndarray
            Of shape (events, 2).
        """
        return expit(self.decision_function(X, settings)[:, None] * [-1, 1])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a NumPy archive for `load_classifier`. The classifier inside must be one of mixinfer's.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file that exists.
        """
        check_is_fitted(self, "classifier_")
        write_classifier(self, path, overwrite=overwrite)

    def _features(self, X: ArrayLike, *, reset: bool) -> Array:
        # What NaN means is for the classifier inside to say.
        return validate_data(self, X, reset=reset, dtype=float, ensure_all_finite=False, ensure_min_samples=int(reset))

    def _named(self, inputs: Array, columns: Mapping[str, Array]) -> Any:
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(inputs, columns=[*self.feature_names_in_, *(columns if self.given else ())])
        return inputs

    def _training_inputs(self, X: ArrayLike, settings: Settings) -> tuple[Array, dict[str, Array]]:
        if hasattr(self, "classifier_"):
            del self.classifier_  # a fit that fails must not leave half of an earlier one in use
        features = self._features(X, reset=True)
        columns = _columns(settings, len(features))
        for name, values in columns.items():
            if name in getattr(self, "feature_names_in_", ()):
                raise ValueError(f"{name!r} is both a setting and a feature. Real events have no such column.")
            if np.ptp(values) == 0:
                raise ValueError(f"Setting {name!r} is {values[0]:g} for all events; simulate several values.")
        return np.column_stack([features, *columns.values()]) if self.given else features, columns

    def _fit_foreign(self, inputs: Array, columns: Mapping[str, Array], w_signal: Array, w_background: Array) -> Self:
        """A row enters once for each class in which it has weight. Negative weights count by their size."""
        both = np.abs(np.column_stack([w_background, w_signal]))
        rows, classes = np.nonzero(both)
        is_signal, weights = classes == 1, balanced(both[rows, classes], classes == 1)
        classifier = fit_with_weights(
            clone(self.classifier),
            inputs[rows],
            is_signal,
            weights,
            groups=rows,
            rng=np.random.default_rng(0),  # draws rows for a classifier that takes no weights
            named=lambda X: self._named(X, columns),
        )
        background_factor, signal_factor = both.sum(axis=0) / np.bincount(classes, weights)
        return self._fitted(classifier, columns, float(np.log(signal_factor / background_factor)))

    def _fitted(self, classifier: Any, columns: Mapping[str, Array], logit_offset: float = 0.0) -> Self:
        self.ranges_ = {name: (float(values.min()), float(values.max())) for name, values in columns.items()}
        self.classifier_, self.logit_offset_ = classifier, logit_offset
        return self

    def _assumed(self, settings: Settings | None, size: int) -> dict[str, Array]:
        columns = {} if settings is None else _columns(settings, size)
        for name, values in columns.items():
            low, high = self.ranges_[one_of(name, self.ranges_, "setting")]
            outside = np.abs(values - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)
            if outside.any():
                raise ValueError(
                    f"The classifier was trained for {name!r} from {low:.4g} to {high:.4g}, and knows "
                    f"nothing of {values[outside][0]:.4g}. Train it on a wider range."
                )
        if missing := [name for name in self.ranges_ if name not in columns]:
            raise ValueError(f"This classifier needs a value for each setting, but has none for {missing}.")
        return {name: columns[name] for name in self.ranges_}


def log_odds(classifier: Any, X: ArrayLike) -> Array:
    """The scores of any fitted classifier, from its `decision_function` or else its probabilities."""
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(X)
    return logit(classifier.predict_proba(X)[:, 1].astype(float))


def _columns(settings: Settings, size: int) -> dict[str, Array]:
    if not hasattr(settings, "items") or not len(settings):
        raise ValueError('settings must give values by name, such as {"energy_scale": values}.')
    columns = {
        name: as_column(np.full(size, values) if np.ndim(values) == 0 else values, f"Setting {name!r}")
        for name, values in settings.items()
    }
    require_rows(size, {f"setting {name!r}": values for name, values in columns.items()})
    return columns


def _require_same_settings(columns: Mapping[str, Array], w_signal: Array, w_background: Array) -> None:
    """Refuse a setting that gives the class away, by Kolmogorov's distance less what chance explains."""
    require_both_classes(w_signal, w_background)
    signal, background = (np.abs(weights) / np.abs(weights).sum() for weights in (w_signal, w_background))
    # Chance exceeds twice this scale less than once in 1,000 times.
    chance = 2 * np.sqrt(signal @ signal + background @ background)
    for name, values in columns.items():
        ranks = np.unique(values, return_inverse=True)[1]
        if np.abs(np.bincount(ranks, signal - background).cumsum()).max() > _LARGEST_GAP + chance:
            raise ValueError(
                f"Signal and background were simulated at different values of {name!r}, so the classifier "
                "would learn to tell the settings apart. Use the same values for both; if it has no effect "
                "on one class, give that class's events values drawn from the other's."
            )
