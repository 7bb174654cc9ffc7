"""Weights and names reach classifiers that are built from others."""

import numpy as np
import pytest
from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import mixinfer as mi
from mixinfer.analysis.training import fitted, scores_of, seeded

FEATURES = ["y", "x"]
ROWS = np.random.default_rng(0).normal(size=(1500, 2))
# Both classes are the same rows, so only the weights tell that the signal has the larger x.
X, IS_SIGNAL = np.vstack([ROWS, ROWS]), np.arange(3000) < 1500
WEIGHTS = np.append(np.exp(ROWS[:, 1] / 2), np.exp(-ROWS[:, 1] / 2))


def trained(classifier, seed=0):
    groups, rng = np.tile(np.arange(1500), 2), np.random.default_rng(seed)
    return fitted(seeded(classifier, 0, False), FEATURES, X, IS_SIGNAL, WEIGHTS, groups, rng)


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def search(estimator, grid, **options):
    return GridSearchCV(estimator, grid, **{"cv": 2} | options)


ON_X = make_column_transformer((StandardScaler(), ["x"]))
COMPOSITES = {
    "nested": make_pipeline(make_pipeline(StandardScaler()), make_pipeline(logistic())),
    "search": search(logistic(), {"logisticregression__tol": [1e-3, 1e-4]}),
    "search in a pipeline": make_pipeline(ON_X, search(LogisticRegression(), {"tol": [1e-4]}, scoring="roc_auc")),
    "several scores": search(LogisticRegression(), {"tol": [1e-4]}, scoring=["roc_auc", "f1"], refit="roc_auc"),
    "random search": RandomizedSearchCV(
        LogisticRegression(), {"tol": [1e-3, 1e-4]}, n_iter=1, cv=KFold(2, shuffle=True)
    ),
    "search by groups": search(LogisticRegression(), {"tol": [1e-4]}, cv=GroupKFold(2)),
    "search of steps": search(
        Pipeline([("last", LogisticRegression())]), {"last": [DecisionTreeClassifier(max_depth=3)]}
    ),
    "stack": StackingClassifier([("a", logistic()), ("b", LogisticRegression())], cv=2),
    "stack with its own top": StackingClassifier([("a", logistic())], LogisticRegression(), cv=2),
    "vote": VotingClassifier([("a", logistic()), ("b", "drop")], voting="soft"),
    "calibrated": CalibratedClassifierCV(logistic(), cv=2),
    "bagged": BaggingClassifier(logistic(), 2),
    "bagged by default": BaggingClassifier(n_estimators=30, max_samples=60),
    "boosted": make_pipeline(ON_X, AdaBoostClassifier(n_estimators=10)),
    "ridge": make_pipeline(ON_X, RidgeClassifierCV()),
    "by pattern": make_pipeline(make_column_transformer(("passthrough", make_column_selector("^x"))), logistic()),
    "by a setting": HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"x": 1}),
    "ours within": make_pipeline(ON_X, mi.PenalizedLogit(max_centres=4)),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_weights_and_names_arrive(name):
    before = repr(COMPOSITES[name])
    first, second = (scores_of(trained(COMPOSITES[name], seed), FEATURES, ROWS) for seed in (0, 1))
    assert np.corrcoef(first, ROWS[:, 1])[0, 1] > 0.7
    np.testing.assert_array_equal(first, second)  # events drawn by weight would differ
    assert (repr(COMPOSITES[name]), get_config()["enable_metadata_routing"]) == (before, False)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_judges_by_the_weights(scoring):
    best = trained(search(logistic(), {"logisticregression__tol": [1e-4]}, scoring=scoring)).best_score_
    assert best == pytest.approx(0.76 if scoring else 0.69, abs=0.03)  # Φ(1/√2) and Φ(1/2); unweighted, a half


def test_a_stacks_top_is_weighted_too():
    slope = np.polyfit(ROWS[:, 1], scores_of(trained(COMPOSITES["stack"]), FEATURES, ROWS), 1)[0]
    assert slope == pytest.approx(1, abs=0.15)  # the true logit is x; without weights the top learns nothing


@pytest.mark.parametrize(
    "classifier",
    [
        search(make_pipeline(ON_X, KNeighborsClassifier()), {"kneighborsclassifier__n_neighbors": [200]}),
        VotingClassifier([("a", logistic()), ("b", KNeighborsClassifier(200))], voting="soft"),
        StackingClassifier([("a", AdaBoostClassifier(n_estimators=9)), ("b", logistic())], cv=2),
    ],
)
def test_a_part_that_takes_no_weights_gets_events_drawn_by_weight(classifier):
    assert np.corrcoef(scores_of(trained(classifier), FEATURES, ROWS), ROWS[:, 1])[0, 1] > 0.9


def test_a_search_without_routing_still_judges_by_the_weights_and_keeps_groups():
    boosted = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=10))
    best = trained(search(boosted, {"adaboostclassifier__learning_rate": [1]}, scoring="roc_auc", cv=GroupKFold(2)))
    assert 0.7 < best.best_score_ < 0.78  # ten stumps fall short of the best, 0.76; unweighted, it is a half


def test_what_would_not_learn_from_the_folds_is_refused():
    frozen = FrozenEstimator(LogisticRegression().fit(X, X[:, 1] > 0))
    for classifier in (frozen, CalibratedClassifierCV(frozen)):
        with pytest.raises(ValueError, match="could score events that it has seen"):
            trained(classifier)
    with pytest.raises(ValueError, match="ignores the classes"):
        trained(IsolationForest())
