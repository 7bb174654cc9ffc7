"""Fitting any scikit-learn classifier to weighted signal and background."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_outlier_detector
from sklearn.frozen import FrozenEstimator
from sklearn.utils import all_estimators

from mixinfer.analysis.tables import is_numbered
from mixinfer.classifiers.base import WeightedClassifier
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.foreign import balanced, fit_with_weights, parts_of
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.support.validation import Array, one_of

# These refuse feature names with brackets and other signs, so they get such features without names.
PICKY_PACKAGES, ODD_SIGNS = ("xgboost", "lightgbm"), set('[]<{}":,')


def named_classifier(name: str, settings: Mapping[str, Any]) -> Any:
    """One of ours or of scikit-learn's, by its class name. No other name is imported, so none runs code."""
    known = {kind.__name__: kind for kind in (PenalizedLogit, BayesianMLP)}
    if _plain(name) not in map(_plain, known):
        known |= dict(all_estimators("classifier"))
    kind = known[one_of({_plain(each): each for each in known}.get(_plain(name), name), known, "classifier")]
    parameters = inspect.signature(kind).parameters
    for setting in settings:
        one_of(setting, parameters, f"setting of {kind.__name__}")
    try:
        return kind(**settings)
    except TypeError:
        raise ValueError(f"{kind.__name__} is built from other classifiers; give it to mi.analyze.") from None


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def seeded(classifier: Any, seed: int, progress: bool) -> Any:
    """An unfitted copy, in which no random state is left to chance."""
    if classifier is None or isinstance(classifier, str):
        classifier = named_classifier(classifier or "PenalizedLogit", {})
    if any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in parts_of(classifier)):
        raise ValueError(
            "A frozen classifier cannot be trained on each fold, so it could score events that it has seen. Give it "
            "unfrozen, or give the scores of events that took no part in its training."
        )
    if hasattr(classifier, "__sklearn_tags__") and is_outlier_detector(classifier):
        raise ValueError(f"{type(classifier).__name__} finds outliers and ignores the classes. Give a classifier.")
    if len(list(parts_of(classifier))) <= 1:  # a stack tells only once it is fitted
        _require_scores(classifier)
    copy = clone(classifier)
    for part in parts_of(copy):
        if getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True) | hasattr(part, "fit"):
            part.random_state = seed
        if isinstance(part, WeightedClassifier) and not progress:
            part.set_params(progress=False)
    return copy


def fitted(
    classifier: Any,
    features: Sequence[str],
    X: Array,
    is_signal: Array,
    weights: Array,
    groups: Array,
    rng: np.random.Generator,
) -> Any:
    """A copy fitted to these rows. Negative weights count by their size, which can only cost power.

    `groups` are equal for rows that belong together, and go to any cross-validation that asks for them.
    """
    weights, copy = np.abs(weights), clone(classifier)
    X, is_signal, groups, weights = (each[weights > 0] for each in (X, is_signal, groups, weights))
    if is_signal.all() or not is_signal.any():
        raise ValueError("There are too few simulated events to split: one part lacks a whole class.")
    if isinstance(copy, WeightedClassifier):
        return copy.fit(X, is_signal, sample_weight=weights)
    named = partial(_named, copy, features)
    return fit_with_weights(copy, X, is_signal, balanced(weights, is_signal), groups=groups, rng=rng, named=named)


def scores_of(classifier: Any, features: Sequence[str], X: Array) -> Array:
    _require_scores(classifier)
    table = _named(classifier, features, X)
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(table)
    return classifier.predict_proba(table)[:, 1]


def _require_scores(classifier: Any) -> None:
    if not (hasattr(classifier, "decision_function") or hasattr(classifier, "predict_proba")):
        raise ValueError(f"{type(classifier).__name__} gives no scores: it has no predict_proba.")


def _named(classifier: Any, features: Sequence[str], X: Array) -> Any:
    """The features with their names, by which a classifier may pick them."""
    if isinstance(classifier, WeightedClassifier) or all(map(is_numbered, features)):
        return X
    if ODD_SIGNS & set("".join(features)) and any(
        type(part).__module__.startswith(PICKY_PACKAGES) for part in parts_of(classifier)
    ):
        return X
    import pandas as pd

    return pd.DataFrame(X, columns=list(features))
