"""Getting the events' weights to another library's classifier, however it is nested."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from mixinfer.support.validation import Array

WEIGHT = "sample_weight"
# These take weights, but not by metadata routing: the first has none, and the second's recurses without end.
UNROUTED = (AdaBoostClassifier, RidgeClassifierCV)


def balanced(weights: Array, is_signal: Array) -> Array:
    """Positive weights, rescaled to a mean of 1, in which each class counts by its effective number of events.

    Other libraries take a weight for a number of events, and under the true weights would ignore a rare signal.
    """
    weights = weights.copy()
    for rows in (is_signal, ~is_signal):
        weights[rows] *= weights[rows].sum() / (weights[rows] @ weights[rows])
    return weights / weights.mean()


def fit_with_weights(
    classifier: Any,
    X: Array,
    is_signal: Array,
    weights: Array,
    *,
    groups: Array,
    rng: np.random.Generator,
    named: Callable[[Array], Any],
) -> Any:
    """Fit the classifier itself; one that takes no weights gets rows drawn by weight.

    `groups` are equal for rows that belong together, and go to any cross-validation that asks for them.
    `named` turns rows into the table that the classifier is to see.
    """
    routed = _is_router(classifier)
    with config_context(enable_metadata_routing=routed):
        metadata = {}
        if not np.allclose(weights, 1):
            if key := _request_weights(classifier) if routed else _weight_keyword(classifier):
                metadata[key] = weights
            else:
                drawn = rng.choice(len(X), len(X), p=weights / weights.sum())
                X, is_signal, groups = X[drawn], is_signal[drawn], groups[drawn]
        if _takes_groups(classifier, routed):
            metadata["groups"] = np.unique(groups, return_inverse=True)[1]
        return classifier.fit(named(X), is_signal.astype(int), **metadata)


def parts_of(value: Any) -> Iterator[Any]:
    """An estimator and all those within it, with their splitters and the candidates in a search's grid."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from parts_of(each)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        yield from parts_of(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value


def _takes_groups(estimator: Any, routed: bool) -> bool:
    asker, method = (estimator, "fit") if routed else (getattr(estimator, "cv", None), "split")
    return bool(get_routing_for_object(asker).consumes(method, ["groups"]))


def _is_router(estimator: Any) -> bool:
    """Whether it hands metadata on to other estimators."""
    parts = list(parts_of(estimator))
    if len(parts) <= 1 or any(isinstance(part, UNROUTED) for part in parts):
        return False
    try:
        return isinstance(get_routing_for_object(estimator), MetadataRouter)
    except NotImplementedError:
        return False


def _request_weights(router: Any) -> str | None:
    """Have the weights routed to each classifier and each search's score. None, if a classifier takes none."""
    parts = [part for part in parts_of(router) if hasattr(part, "fit")]
    learners = [part for part in parts if hasattr(part, "predict") and not _is_router(part)]
    if not all(WEIGHT in _requests(part, "fit") for part in learners):
        return None
    for part in parts:
        for method in ("fit", "score"):
            if _requests(part, method).get(WEIGHT, False) is None:  # the user's own choice stands
                getattr(part, f"set_{method}_request")(sample_weight=hasattr(part, "predict"))
        if getattr(part, "scoring", None) is not None and len(list(parts_of(part))) > 1:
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
    if any(isinstance(part, Pipeline) for part in parts_of(estimator)):
        return None  # its pipelines would refuse them
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(each.name == WEIGHT for each in parameters):
        return WEIGHT
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return _weight_keyword(estimator.estimator) if hasattr(estimator, "estimator") else WEIGHT
    return None
