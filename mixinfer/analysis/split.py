"""The simulation, dealt out for training so that each varied event goes with its nominal twin."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from mixinfer.analysis.events import ID, Events
from mixinfer.analysis.folds import Dealer, feature_keys, mix, uniform
from mixinfer.analysis.tables import as_exact, column, column_list, exact_column
from mixinfer.classifiers.base import MOST_COPIES
from mixinfer.results.findings import Finding
from mixinfer.support.validation import Array, as_column, within

LARGEST_GROUP = 0.05  # of a sample's rows; with larger ones, the folds would differ in their kinds of events
# A varied row lies nearer to its twin than to the next nominal row; an unrelated one does so half of the time.
# These shares of exceptions are allowed in all, and in any run of rows, where a half is five errors away.
MOST_STRAYS, MOST_STRAYS_IN_A_RUN, RUN = 0.05, 0.25, 100
MOST_COMPARED_FEATURES = 10  # each costs two sorts
MOST_NEGLECTED = 1.3  # the true variance over that allowed for; a 90% limit then covers about 87%
_REMEDY = (
    "A classifier could then score an event that it was trained on. Name the column that identifies each event "
    "(--id, id = in an analysis file, or groups= in Python); separately simulated events may have any distinct ids."
)


@dataclass(frozen=True, eq=False)
class Dealt:
    """One sample's events with their features, and the position in [0, 1) of each nominal and varied row."""

    events: Events
    matrix: Array
    positions: Mapping[Events, Array]


def deal(samples: Mapping[str, Events], features: Sequence[str], seed: int) -> tuple[Dealer, dict[str, Dealt]]:
    """The dealer of observed events, and each sample's rows. Varied events that match no others are refused."""
    matrices = [feature_matrix(events.table, features) for events in samples.values()]
    groups = [_groups(events) for events in samples.values()]
    ids = [
        None if given is None else _ids(events, given) for events, given in zip(samples.values(), groups, strict=True)
    ]
    dealer, dealt = Dealer.for_samples(matrices, seed), {}
    nominal = dealer.grouped_positions(matrices, ids)
    for index, (role, events) in enumerate(samples.items()):
        known = ids[index]
        if known is not None and _too_coarse(nominal[index]):
            raise ValueError(
                f"The ids of the {role} put over {LARGEST_GROUP:.0%} of its rows into one group, which no fold could "
                "balance. Name columns that differ from event to event, such as the run and the event number together."
            )
        positions = {events: nominal[index]}
        for name, side in events.sides():
            if not isinstance(side, Events) or side is events:
                continue
            with within(f"The {role}'s variation {name!r}"):
                own = column_list(groups[index]) if side.groups is None else side.groups
                if known is not None and own is not None:
                    positions[side] = _by_id(_ids(side, own), known, nominal[index], seed)
                else:
                    varied = feature_matrix(side.table, features)
                    positions[side] = _by_likeness(varied, matrices[index], nominal[index], dealer)
        dealt[role] = Dealt(events, matrices[index], positions)
    return dealer, dealt


def if_reused(role: str, dealt: Dealt, kept: Array | slice, signal_like: Array) -> list[Finding]:
    """The models take rows as independent. Is that far off, for the rows `kept` of a background?"""
    expected = dealt.events.weighting.expected
    weights = expected[kept][signal_like] * (len(expected) / len(signal_like))
    groups = np.unique(dealt.positions[dealt.events][kept][signal_like], return_inverse=True)[1]
    taken, true = weights @ weights, (np.bincount(groups, weights) ** 2).sum()
    poisson = 0.0 if dealt.events.weighting.is_shape else abs(weights.sum())
    if not true + poisson > MOST_NEGLECTED * (taken + poisson):
        return []
    message = (
        f"The signal-like rows of the {role} come from only {groups.max() + 1} distinct events. Its simulation's "
        f"error is therefore up to {(true / taken) ** 0.5:.1f} times what the models allow, and the limit may be too "
        "tight. Simulate more distinct events, or keep one row of each with their summed weight."
    )
    return [Finding("reused", message)]


def feature_matrix(table: Mapping[str, Any], features: Sequence[str], role: str = "simulation") -> Array:
    with within(f"In the {role}"):
        return np.column_stack([column(table, name) for name in features])


def _groups(events: Events) -> Any:
    """What the user named; else a column "id" that all its tables have, unless that is a particle's kind or so."""
    if events.groups is not None:
        return events.groups
    tables = [events.table, *(side.table for _, side in events.sides() if isinstance(side, Events))]
    if not all(ID in map(str.casefold, table) for table in tables):
        return None
    with suppress(ValueError):  # it is no single value for each event
        return None if _too_coarse(_ids(events, ID)) else ID
    return None


def _too_coarse(ids: Array) -> bool:
    return bool(np.unique(ids, return_counts=True)[1].max() > max(LARGEST_GROUP * len(ids), MOST_COPIES))


def _ids(events: Events, groups: Any) -> Array:
    """A key for each row, which is the same whether a file holds the id as an integer or as a float."""
    names = column_list(groups)
    keys = np.zeros(len(events), dtype=np.uint64)
    for values in [exact_column(events.table, name) for name in names] if names else [as_exact(groups)]:
        if values.shape != keys.shape:
            raise ValueError(f"There are {len(events)} events, but their groups have the shape {values.shape}.")
        if values.dtype.kind in "US":
            texts, which = np.unique(values.astype(str), return_inverse=True)
            values = np.array([zlib.crc32(each.encode()) for each in texts])[which]
        elif values.dtype.kind not in "iub":
            values = as_column(values, "The events' id")
            whole = (values == np.round(values)) & (np.abs(values) < 2.0**63)
            values = np.where(whole, (values * whole).astype(np.int64), values.view(np.int64))
        keys = mix(keys ^ values.astype(np.uint64))
    return keys


def _by_id(ids: Array, nominal_ids: Array, positions: Array, seed: int) -> Array:
    """An id that the nominal sample lacks is of an event that no classifier saw, so any fold will do."""
    known, first = np.unique(nominal_ids, return_index=True)
    place = np.searchsorted(known, ids).clip(max=len(known) - 1)
    return np.where(known[place] == ids, positions[first[place]], uniform(mix(ids + np.uint64(seed))))


def _by_likeness(varied: Array, nominal: Array, positions: Array, dealer: Dealer) -> Array:
    """Without ids, the rows must be the nominal ones shifted and in their order, or unshifted and in any order."""
    if len(varied) == len(nominal) and _in_the_same_order(varied, nominal):
        return positions
    keys, nominal_keys = (feature_keys(each, dealer.seed) for each in (varied, nominal))
    if np.isin(keys, nominal_keys).all():
        # Rows that many events share were dealt one by one.
        common = np.isin(keys, np.array(dealer.common, dtype=np.uint64))
        return np.where(common, dealer.positions(varied), _by_id(keys, nominal_keys, positions, dealer.seed))
    cause = "they are not the same events in the same order"
    if len(varied) != len(nominal):
        cause = f"it has {len(varied)} rows, and they have {len(nominal)}"
    raise ValueError(f"Its events cannot be matched to the nominal ones: {cause}. {_REMEDY}")


def _in_the_same_order(varied: Array, nominal: Array) -> bool:
    """Judged by ranks, which a shift or a rescaling of a feature leaves as they are."""
    to_twin, to_next = np.zeros((2, len(nominal)))
    for index in range(0, nominal.shape[1], -(-nominal.shape[1] // MOST_COMPARED_FEATURES)):
        after, before = rankdata(varied[:, index]), rankdata(nominal[:, index])
        to_twin += np.abs(after - before)
        to_next += np.abs(after - np.roll(before, -1))
    starts = np.arange(0, max(len(nominal) - RUN, 0) + 1, RUN)
    strays, decided = (np.add.reduceat(each, starts, dtype=int) for each in (to_twin > to_next, to_twin != to_next))
    return bool(strays.sum() <= MOST_STRAYS * decided.sum() and (strays <= MOST_STRAYS_IN_A_RUN * RUN).all())
