"""Fitting any scikit-learn classifier to weighted signal and background."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_outlier_detector
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from mixinfer.analysis.tables import is_numbered
from mixinfer.classifiers.base import WeightedClassifier
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.classifiers.penalized_logit import PenalizedLogit
from mixinfer.support.validation import Array, one_of

WEIGHT = "sample_weight"
# These refuse feature names with brackets and other signs, so they get such features without names.
PICKY_PACKAGES, ODD_SIGNS = ("xgboost", "lightgbm"), set('[]<{}":,')
# These take weights, but not by metadata routing: the first has none, and the second's recurses without end.
UNROUTED = (AdaBoostClassifier, RidgeClassifierCV)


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
    if any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in _parts(classifier)):
        raise ValueError(
            "A frozen classifier cannot be trained on each fold, so it could score events that it has seen. Give it "
            "unfrozen, or give the scores of events that took no part in its training."
        )
    if hasattr(classifier, "__sklearn_tags__") and is_outlier_detector(classifier):
        raise ValueError(f"{type(classifier).__name__} finds outliers and ignores the classes. Give a classifier.")
    if len(list(_parts(classifier))) <= 1:  # a stack tells only once it is fitted
        _require_scores(classifier)
    copy = clone(classifier)
    for part in _parts(copy):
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
    # Under the true weights a rare signal would be ignored, so each class counts by its effective events.
    for rows in (is_signal, ~is_signal):
        weights[rows] *= weights[rows].sum() / (weights[rows] @ weights[rows])
    weights /= weights.mean()
    routed = _is_router(copy)
    with config_context(enable_metadata_routing=routed):
        metadata = {}
        if not np.allclose(weights, 1):
            if key := _request_weights(copy) if routed else _weight_keyword(copy):
                metadata[key] = weights
            else:
                drawn = rng.choice(len(X), len(X), p=weights / weights.sum())
                X, is_signal, groups = X[drawn], is_signal[drawn], groups[drawn]
        if _takes_groups(copy, routed):
            metadata["groups"] = np.unique(groups, return_inverse=True)[1]
        return copy.fit(_named(copy, features, X), is_signal.astype(int), **metadata)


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
        type(part).__module__.startswith(PICKY_PACKAGES) for part in _parts(classifier)
    ):
        return X
    import pandas as pd

    return pd.DataFrame(X, columns=list(features))


def _parts(value: Any) -> Iterator[Any]:
    """An estimator and all those within it, with their splitters and the candidates in a search's grid."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts(each)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        yield from _parts(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value


def _takes_groups(estimator: Any, routed: bool) -> bool:
    asker, method = (estimator, "fit") if routed else (getattr(estimator, "cv", None), "split")
    return bool(get_routing_for_object(asker).consumes(method, ["groups"]))


def _is_router(estimator: Any) -> bool:
    """Whether it hands metadata on to other estimators."""
    parts = list(_parts(estimator))
    if len(parts) <= 1 or any(isinstance(part, UNROUTED) for part in parts):
        return False
    try:
        return isinstance(get_routing_for_object(estimator), MetadataRouter)
    except NotImplementedError:
        return False


def _request_weights(router: Any) -> str | None:
    """Have the weights routed to each classifier and each search's score. None, if a classifier takes none."""
    parts = [part for part in _parts(router) if hasattr(part, "fit")]
    learners = [part for part in parts if hasattr(part, "predict") and not _is_router(part)]
    if not all(WEIGHT in _requests(part, "fit") for part in learners):
        return None
    for part in parts:
        for method in ("fit", "score"):
            if _requests(part, method).get(WEIGHT, False) is None:  # the user's own choice stands
                getattr(part, f"set_{method}_request")(sample_weight=hasattr(part, "predict"))
        if getattr(part, "scoring", None) is not None and len(list(_parts(part))) > 1:
            part.scoring = _weighted_scoring(part.scoring)
    return WEIGHT if get_routing_for_object(router).consumes("fit", [WEIGHT]) else None


def _requests(estimator: Any, method: str) -> Mapping[str, Any]:
    """What this estimator's own method could be handed, and whether it has asked for each."""
    if not hasattr(estimator, f"set_{method}_request"):
        return {}
    if isinstance(routing := get_routing_for_object(estimator), MetadataRouter):
        return dict.fromkeys(inspect.signature(getattr(estimator, f"set_{method}_request")).parameters)
    return getattr(routing, method).requests


def _weighted_scoring(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(each) for name, each in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request") and get_routing_for_object(scorer).score.requests.get(WEIGHT) is None:
        scorer.set_score_request(sample_weight=True)
    return scorer


def _weight_keyword(estimator: Any) -> str | None:
    """How a fit without routing takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (keyword := _weight_keyword(last)) and f"{name}__{keyword}"
    if hasattr(estimator, "scoring") and hasattr(estimator, "estimator"):
        return None  # a search would fit with the weights, but choose without them
    if any(isinstance(part, Pipeline) for part in _parts(estimator)):
        return None  # its pipelines would refuse them
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(each.name == WEIGHT for each in parameters):
        return WEIGHT
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return _weight_keyword(estimator.estimator) if hasattr(estimator, "estimator") else WEIGHT
    return None
