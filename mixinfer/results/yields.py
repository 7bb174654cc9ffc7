"""Expected events beside the observed ones, by sample, bin and channel."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.support.saving import finite_or_none
from mixinfer.support.validation import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class FittedYields:
    """The data and the expected counts, with channels end to end.

    Attributes
    ----------
    channels, bins, observed
        Each bin's channel, label and count. The count is NaN where the channel is blind.
    components, signals
        Each sample's expected events in each bin, and which of the samples are signal.
    band
        The central 68% of their sum, with shape (2, bins).
    errors, background_errors, total_errors
        The sd in each of `channel_names`: of each sample's events, of all backgrounds together, and of everything.
    """

    channels: tuple[str, ...]
    bins: tuple[str, ...]
    observed: Array
    components: Mapping[str, Array]
    signals: tuple[str, ...]
    band: Array
    errors: Mapping[str, Array]
    background_errors: Array
    total_errors: Array

    @property
    def expected(self) -> Array:
        """The sum of the components in each bin."""
        return np.sum(list(self.components.values()), axis=0)

    @property
    def channel_names(self) -> tuple[str, ...]:
        """Each channel, once."""
        return tuple(dict.fromkeys(self.channels))

    def by_channel(self) -> FittedYields:
        """The same yields with one bin for each channel.

        Returns
        -------
        FittedYields
            Each channel's bins, summed.
        """
        names = self.channel_names
        starts = [self.channels.index(name) for name in names]
        total = np.add.reduceat(self.expected, starts)
        return replace(
            self,
            channels=names,
            bins=("all",) * len(names),
            observed=np.add.reduceat(self.observed, starts),
            components={name: np.add.reduceat(each, starts) for name, each in self.components.items()},
            band=np.array([np.maximum(total - self.total_errors, 0), total + self.total_errors]),
        )

    def hiding(self, channels: Collection[str]) -> FittedYields:
        """The same yields without the counts of these channels."""
        return replace(self, observed=np.where(np.isin(self.channels, list(channels)), np.nan, self.observed))

    def to_dict(self) -> dict[str, Any]:
        """All of it, fit for JSON. A blind count is None.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return {
            "channels": list(self.channels),
            "bins": list(self.bins),
            "observed": finite_or_none(self.observed.tolist()),
            "expected": self.expected.tolist(),
            "band": self.band.tolist(),
            "components": {name: yields.tolist() for name, yields in self.components.items()},
            "signals": list(self.signals),
            "errors": {name: each.tolist() for name, each in self.errors.items()},
            "background_errors": self.background_errors.tolist(),
            "total_errors": self.total_errors.tolist(),
        }

    def plot(self, ax: Axes | None = None, *, channels: str | Collection[str] | None = None, **options: Any) -> Axes:
        """The data over the stacked samples in some or all `channels`, with their ratio below. `log` sets the scale.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        channels
            The names of the channels to show; all by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.yields import plot_yields

        return plot_yields(self, ax, [channels] if isinstance(channels, str) else channels, **options)
