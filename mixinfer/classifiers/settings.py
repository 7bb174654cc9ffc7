"""Training on simulation made at varied settings of the simulator (Neal, 2006, "Robustness")."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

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
    """

    classifier_: Any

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
        labels = np.ravel(y)
        weights = np.ones(len(inputs)) if sample_weight is None else as_column(sample_weight, "sample_weight")
        if len(np.unique(labels)) != 2:
            raise ValueError(f"y must mark signal and background, but holds {np.unique(labels)[:5].tolist()}.")
        require_rows(len(inputs), {"y": labels, "sample_weight": weights})
        is_signal = labels == np.unique(labels)[1]
        _require_same_settings(columns, weights * is_signal, weights * ~is_signal)
        options = {} if sample_weight is None else {"sample_weight": weights}
        return self._fitted(clone(self.classifier).fit(inputs, labels, **options), columns)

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
        classifier = clone(self.classifier)
        if hasattr(classifier, "fit_reweighted"):
            return self._fitted(classifier.fit_reweighted(inputs, signal, background), columns)
        # Other libraries take a weight for a number of events, so ours go in summing to the rows.
        weights, rows = np.concatenate([background, signal]), np.arange(len(inputs))
        twice = inputs.take(np.tile(rows, 2), axis=0)
        classifier.fit(twice, np.repeat([0, 1], len(rows)), sample_weight=weights * (len(rows) / weights.sum()))
        return self._fitted(classifier, columns)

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
        inputs = self._inputs(features, self._assumed(settings, len(features)) if self.given else {})
        return log_odds(self.classifier_, inputs) if len(inputs) else np.empty(0)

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

    def _inputs(self, features: Array, columns: Mapping[str, Array]) -> Any:
        inputs = np.column_stack([features, *columns.values()])
        if hasattr(self, "feature_names_in_"):
            return pd.DataFrame(inputs, columns=[*self.feature_names_in_, *columns])
        return inputs

    def _training_inputs(self, X: ArrayLike, settings: Settings) -> tuple[Any, dict[str, Array]]:
        if hasattr(self, "classifier_"):
            del self.classifier_  # a fit that fails must not leave half of an earlier one in use
        features = self._features(X, reset=True)
        columns = _columns(settings, len(features))
        for name, values in columns.items():
            if name in getattr(self, "feature_names_in_", ()):
                raise ValueError(f"{name!r} is both a setting and a feature. Real events have no such column.")
            if np.ptp(values) == 0:
                raise ValueError(f"Setting {name!r} is {values[0]:g} for all events; simulate several values.")
        return self._inputs(features, columns if self.given else {}), columns

    def _fitted(self, classifier: Any, columns: Mapping[str, Array]) -> Self:
        self.ranges_ = {name: (float(values.min()), float(values.max())) for name, values in columns.items()}
        self.classifier_ = classifier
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
    if not (w_signal.any() and w_background.any()):
        return  # the classifier names this fault
    signal, background = (np.abs(weights) / np.abs(weights).sum() for weights in (w_signal, w_background))
    chance = 2 * np.sqrt(signal @ signal + background @ background)
    for name, values in columns.items():
        ranks = np.unique(values, return_inverse=True)[1]
        if np.abs(np.bincount(ranks, signal - background).cumsum()).max() > _LARGEST_GAP + chance:
            raise ValueError(
                f"Signal and background were simulated at different values of {name!r}, so the classifier "
                "would learn to tell the settings apart. Use the same values for both; if it has no effect "
                "on one class, give that class's events values drawn from the other's."
            )
