"""Several signals, which choose their bins together and can each have a strength."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from mixinfer.samples.sample import SIGNAL, Sample, required_total


class Signals(Sample):
    """The events of all the `parts`, without their variations."""

    parts: Mapping[str, Sample]

    def __init__(self, parts: Mapping[str, Sample]) -> None:
        for name, each in parts.items() if len(parts) > 1 else ():
            required_total(each.total, name, "Adding up several signals")
        first, *_ = samples = list(parts.values())
        weights = None if first.total is None else np.concatenate([each.weights for each in samples])
        super().__init__(np.concatenate([each.scores for each in samples]), weights)
        vars(self).update(parts=dict(parts), columns=first.columns)


def require_signal_names(signals: Collection[str], backgrounds: Collection[str]) -> None:
    if not signals:
        raise ValueError("The dictionary of signals is empty. For a control region, give None as the signal.")
    for name in signals:
        if not isinstance(name, str) or name in (SIGNAL, *backgrounds):
            raise ValueError(f"Each signal needs a name of its own, unlike {SIGNAL!r} or a background's, not {name!r}.")


def signal_parts(samples: Mapping[str, Sample]) -> Mapping[str, Sample]:
    """The named signals among a channel's samples; none if it has just the one."""
    return signal.parts if isinstance(signal := samples.get(SIGNAL), Signals) else {}


def with_signals_summed(samples: Mapping[str, Sample], names: Collection[str]) -> dict[str, Sample]:
    parts = {name: each for name, each in samples.items() if name in names}
    return ({SIGNAL: Signals(parts)} if parts else {}) | {k: each for k, each in samples.items() if k not in names}
