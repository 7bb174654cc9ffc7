"""Classifiers trained on parts of the simulation, so that no event is scored by one that saw it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mixinfer.analysis.events import Events, Scoring
from mixinfer.analysis.folds import Dealer
from mixinfer.analysis.split import Dealt, deal, feature_matrix, if_reused
from mixinfer.analysis.tables import columns_of
from mixinfer.analysis.training import fitted, scores_of, seeded
from mixinfer.classifiers.base import WeightedClassifier, load_classifier
from mixinfer.results.findings import Finding, reported
from mixinfer.samples import Sample
from mixinfer.support import display
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike, write_json
from mixinfer.support.validation import Array, probability

FORMAT, VERSION = "mixinfer-scorer", 1
DEFAULT_FOLDS, MOST_FOLDS = 3, 20  # each fold is one more fit; with three, each sees two thirds of the events
Findings = tuple[Finding, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    """The trained classifiers of an analysis. Call it on a table of events for their scores.

    Each event is scored by one classifier alone, that of its fold. An average over the folds would be a
    different score from the one that the held-out simulation describes.

    Attributes
    ----------
    classifiers
        One for each fold, or a single one if a `holdout` share of the simulation was kept from it.
    """

    features: tuple[str, ...]
    classifiers: tuple[Any, ...]
    holdout: float | None
    dealer: Dealer

    @classmethod
    def train(
        cls, samples: Mapping[str, Events], *how: Any, **named: Any
    ) -> tuple[Scorer, dict[str, Sample], Findings]:
        """As :meth:`fit`, with each sample's scores."""
        scorer, scoring, doubts = cls.fit(samples, *how, **named)
        return scorer, {name: each.sample(scoring[name]) for name, each in samples.items()}, doubts

    @classmethod
    def fit(
        cls,
        samples: Mapping[str, Events],
        features: Sequence[str],
        classifier: Any,
        folds: int | None,
        holdout: float | None,
        seed: int,
        progress: bool,
    ) -> tuple[Scorer, Mapping[str, Scoring], Findings]:
        """The scorer, what scores each sample by classifiers that never saw it, and doubts. The signal is first."""
        count = _fold_count(folds, holdout)
        classifier = seeded(classifier, seed, progress)
        dealer, dealt = deal(samples, features, seed)
        groups = np.concatenate([each.positions[each.events] for each in dealt.values()])
        X = np.concatenate([each.matrix for each in dealt.values()])
        weights = np.concatenate([each.weighting.expected for each in samples.values()])
        is_signal, rng = np.arange(len(X)) < len(next(iter(samples.values()))), np.random.default_rng(seed)
        classifiers = []
        for fold in progress_bar(range(count), description="Training", show=progress and count > 1):
            rows = _parts(groups, count, holdout) != fold
            classifiers.append(fitted(classifier, features, X[rows], is_signal[rows], weights[rows], groups[rows], rng))
        scorer = cls(tuple(features), tuple(classifiers), holdout, dealer)
        scoring = {name: cache(partial(scorer._held_out, each)) for name, each in dealt.items()}
        signal, *backgrounds = samples
        median, doubts = np.median(scoring[signal](samples[signal])[1]), []
        for name in backgrounds:
            kept, scores = scoring[name](samples[name])
            doubts += if_reused(name, dealt[name], kept, scores >= median)
        return scorer, scoring, reported(doubts)

    def __call__(self, table: Any) -> Array:
        """The scores of events that took no part in the training, such as observed ones."""
        X = feature_matrix(columns_of(table), self.features, "events to score")
        return self._scores(X, _parts(self.dealer.positions(X, observed=True), len(self.classifiers), None))

    def _held_out(self, dealt: Dealt, events: Events) -> tuple[Array | slice, Array]:
        """The rows that some classifier never saw, and its scores for them."""
        X = dealt.matrix if events is dealt.events else feature_matrix(events.table, self.features)
        parts = _parts(dealt.positions[events], len(self.classifiers), self.holdout)
        rows = slice(None) if self.holdout is None else np.flatnonzero(parts == 0)
        own, nominal = dealt.positions[events], dealt.positions[dealt.events]
        # The same events go in the nominal order, which is how a model sees that their noise cancels.
        if not np.array_equal(own, nominal) and np.array_equal(np.sort(own), np.sort(nominal)):
            twins = own.argsort(kind="stable")[nominal.argsort(kind="stable").argsort()]
            rows = twins if self.holdout is None else twins[parts[twins] == 0]
        return rows, self._scores(X[rows], parts[rows])

    def _scores(self, X: Array, parts: Array) -> Array:
        scores = np.empty(len(X))
        for fold in np.unique(parts):
            scores[parts == fold] = scores_of(self.classifiers[fold], self.features, X[parts == fold])
        return scores

    def __repr__(self) -> str:
        split = f"cross-fitted in {len(self.classifiers)} folds"
        if self.holdout:
            split = f"with {display.percent(self.holdout)} of the simulation held out"
        size = f"{len(self.features)} feature{'s' * (len(self.features) > 1)}"
        return f"{type(self.classifiers[0]).__name__} on {size}, {split}"

    def to_dict(self) -> dict[str, Any]:
        first = self.classifiers[0]
        return {
            "name": type(first).__name__,
            "settings": {name: repr(value) for name, value in first.get_params(deep=False).items()},
            "features": list(self.features),
            "folds": len(self.classifiers),
            "holdout": self.holdout,
        }

    def write(self, folder: Path) -> None:
        """Fill a new folder. Classifiers that only pickle could save are described, but not stored."""
        folder.mkdir()
        stored = isinstance(self.classifiers[0], WeightedClassifier)
        for fold, classifier in enumerate(self.classifiers if stored else ()):
            classifier.save(folder / f"fold{fold}.npz")
        header = {"format": FORMAT, "version": VERSION, "stored": stored}
        document = header | self.to_dict() | {"seed": self.dealer.seed, "common": self.dealer.common}
        write_json(document, folder / "scorer.json")

    @classmethod
    def load(cls, folder: PathLike) -> Scorer:
        """Read the ``classifier`` folder of an analysis's output.

        Parameters
        ----------
        folder
            That folder.

        Returns
        -------
        Scorer
            Call it on a table of features for their scores.
        """
        path = Path(folder, "scorer.json")
        try:
            saved = json.loads(path.read_bytes())
            if (saved["format"], saved["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it is not version {VERSION} of that format")
            if not saved["stored"]:
                raise ValueError(f"a {saved['name']} is not stored; run the analysis again to retrain it")
            classifiers = tuple(load_classifier(Path(folder, f"fold{k}.npz")) for k in range(saved["folds"]))
            dealer = Dealer(saved["seed"], tuple(saved["common"]))
            return cls(tuple(saved["features"]), classifiers, saved["holdout"], dealer)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot read {path} as a saved scorer: {error}.") from None


def _fold_count(folds: int | None, holdout: float | None) -> int:
    if holdout is not None:
        probability(holdout, "holdout, the share of the simulation kept from training,")
        if folds is not None:
            raise ValueError("Give folds, to cross-fit, or holdout, to split once; not both.")
        return 1
    if folds is not None and folds not in range(2, MOST_FOLDS + 1):
        raise ValueError(f"folds must be from 2 to {MOST_FOLDS}, not {folds}. For one split, give holdout.")
    return folds or DEFAULT_FOLDS


def _parts(positions: Array, folds: int, holdout: float | None) -> Array:
    """The classifier that scores each row and does not train on it; 1 for the training rows of a split."""
    return (positions * folds if holdout is None else positions >= holdout).astype(int)
