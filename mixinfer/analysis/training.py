"""Fitting any scikit-learn classifier to weighted signal and background."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators

from mixinfer.classifiers.base import WeightedClassifier
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.support.validation import Array, one_of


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
    if not (hasattr(classifier, "decision_function") or hasattr(classifier, "predict_proba")):
        raise ValueError(f"{type(classifier).__name__} gives no scores: it has no predict_proba.")
    copy = clone(classifier)
    unset = [key for key, value in copy.get_params().items() if key.endswith("random_state") and value is None]
    if isinstance(copy, WeightedClassifier) and not progress:
        copy.set_params(progress=False)
    return copy.set_params(**dict.fromkeys(unset, seed))


def fitted(classifier: Any, X: Array, is_signal: Array, weights: Array, rng: np.random.Generator) -> Any:
    """A copy fitted to these rows. Negative weights count by their size, which can only cost power."""
    weights, copy = np.abs(weights), clone(classifier)
    X, is_signal, weights = (each[weights > 0] for each in (X, is_signal, weights))
    if is_signal.all() or not is_signal.any():
        raise ValueError("There are too few simulated events to split: one part lacks a whole class.")
    if isinstance(copy, WeightedClassifier):
        return copy.fit(X, is_signal, sample_weight=weights)
    # Under the true weights a rare signal would be ignored, so each class counts by its effective events.
    for rows in (is_signal, ~is_signal):
        weights[rows] *= weights[rows].sum() / (weights[rows] @ weights[rows])
    weights, labels = weights / weights.mean(), is_signal.astype(int)
    if np.allclose(weights, 1):
        return copy.fit(X, labels)
    last, prefix = (copy[-1], f"{copy.steps[-1][0]}__") if isinstance(copy, Pipeline) else (copy, "")
    parameters = inspect.signature(last.fit).parameters.values()
    if any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters):
        return copy.fit(X, labels, **{f"{prefix}sample_weight": weights})
    drawn = rng.choice(len(X), len(X), p=weights / weights.sum())
    return copy.fit(X[drawn], labels[drawn])


def scores_of(classifier: Any, X: Array) -> Array:
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(X)
    return classifier.predict_proba(X)[:, 1]
