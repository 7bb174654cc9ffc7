"""What the models of workspaces and of datacards have in common."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from mixinfer.likelihood import Likelihood
from mixinfer.likelihood.names import renamed
from mixinfer.models import changes
from mixinfer.models.base import Model, View
from mixinfer.models.controls import fit_free_factors
from mixinfer.priors import PriorLike
from mixinfer.support.validation import Array, as_counts, by_label, one_of
from mixinfer.templates.binning import Binning


class PublishedModel(Model):
    """A model that a file states in full. Its parameter of interest, `poi`, is called mu.

    Attributes
    ----------
    observed
        The file's own counts by channel, if it has any.
    groups
        The parameters of each group that the file names.
    """

    default_parameter = "mu"
    observed: Mapping[str, Array] | None = None
    groups: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    refusal: str | None = None  # why it can give no curve on its own

    def __init__(
        self,
        core: Likelihood,
        inits: Mapping[str, float],
        rows: Mapping[str, tuple[str, ...]],
        poi: str,
        stated_fixed: Iterable[str],
    ) -> None:
        """`inits` and `stated_fixed` go by row, and `rows` by the file's own names."""
        self.core, self.poi, self.inits = core, poi, {"mu": 1.0, **inits}
        self._rows, self._stated_fixed = {poi: ("mu",), **rows}, tuple(stated_fixed)

    @property
    def views(self) -> list[View]:
        return [(Binning(channel.bins), {}) for channel in self.core.channels]

    @property
    def has_signal(self) -> bool:
        return self.refusal is None

    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        if self.refusal and not channel:
            raise ValueError(self.refusal)
        if parameter != "mu":
            raise ValueError(
                "The curve of a workspace or card is in its signal strength, mu; curve.to('s') rescales it."
            )
        if not channel:
            return self.core
        return renamed(self.core, lambda name: f"{channel}.{name}", f"{channel}.")

    def with_priors(self, priors: Mapping[str, PriorLike]) -> Self:
        """As :meth:`Model.with_priors`. A name may also be that of a datacard's group.

        Parameters
        ----------
        priors
            A prior or a fixed value, for each name, pattern or group.

        Returns
        -------
        Model
            The changed copy.
        """
        other, by_row = copy.copy(self), dict[str, PriorLike]()
        for pattern, given in changes.items(priors):
            by_row |= dict.fromkeys(changes.rows_of(self.core, pattern, {**self.groups, **self._rows}), given)
        other.core = changes.applied(self.core, by_row)
        other.inits = self.inits | dict(other.core.fixed)
        other._stated_fixed = tuple(row for row in {*self._stated_fixed, *by_row} if row in other.core.fixed)
        vars(other).pop("_at_inits", None)
        return other

    def _held(self, entries: Mapping[str, float]) -> Likelihood:
        return self.core.changed(parameters=(), fixed={row: value for row, value in entries.items() if row != "mu"})

    def _parts(self, entries: Mapping[str, float]) -> tuple[Array, Array]:
        """The signal for a strength of 1, and the background."""
        background, signal = self._held(entries).parts(np, 1.0, np.empty((0, 1)))
        return signal[:, 0], background[:, 0]

    @cached_property
    def _at_inits(self) -> tuple[Array, Array]:
        return self._parts(self.inits)

    def _by_channel(self, counts: Array) -> dict[str, Array]:
        ends = np.cumsum([len(channel.bins) for channel in self.core.channels])
        return {
            channel.name: part for channel, part in zip(self.core.channels, np.split(counts, ends[:-1]), strict=True)
        }

    def expected_counts(self, values: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Each channel's expected counts, at `values` named as in the file, or else at those that it states.

        As in pyhf, a bin's sum has no floor, and can be negative.

        Parameters
        ----------
        values
            Parameters' values, by the names that the file gives them.

        Returns
        -------
        dict
            An array of counts for each channel.
        """
        entries, rows = dict(self.inits), {row: (row,) for row in self.inits} | self._rows
        for name, value in (values or {}).items():
            own = rows[name if name in rows else one_of(name, self._rows, "parameter")]
            if np.size(value) not in (1, len(own)):
                raise ValueError(f"Parameter {name!r} takes {len(own)} values, not {np.size(value)}.")
            entries |= dict(zip(own, np.broadcast_to(np.ravel(value), len(own)), strict=True))
        signal, background = self._parts(entries)
        return self._by_channel(entries["mu"] * signal + background)

    def sample_yields(self) -> dict[str, dict[str, Array]]:
        """Each sample's yields in each channel, at mu = 1 and the values that the file states.

        Returns
        -------
        dict
            By channel and then by sample, an array with an entry for each bin.
        """
        found: dict[str, dict[str, Array]] = {}
        for channel, yields in zip(
            self.core.channels, self._held(self.inits).yields(1.0, np.empty((0, 1))), strict=True
        ):
            own = found[channel.name] = {}
            for component, values in zip(channel.components, yields, strict=True):
                own[component.name] = own.get(component.name, 0) + values[:, 0]
        return found

    def free_values(self, control: Sequence[str] | None = None) -> dict[str, float]:
        """The parameters with no constraint, fitted to the file's own counts in the control channels.

        Expected results use these values.

        Parameters
        ----------
        control
            The names of the control channels; by default those with such a name, or with next to no signal.

        Returns
        -------
        dict
            Each value, by name.
        """
        return fit_free_factors(self.core, self.stated_counts(), control)[0]

    def asimov(self, mu: float = 0.0, *, control: Sequence[str] | None = None) -> dict[str, Array]:
        """The counts that are expected for the strength `mu`, by channel. Their curve is the expected one.

        Free parameters are at their :meth:`free_values`, and the others at their priors' nominal values.

        Parameters
        ----------
        mu
            The true signal strength.
        control
            The names of the control channels; by default those with such a name, or with next to no signal.

        Returns
        -------
        dict
            An array of counts for each channel, to pass as the observed data.
        """
        if not np.isfinite(mu):
            raise ValueError(f"mu must be a finite number, not {mu}.")
        return self._by_channel(self.core.rates(np, mu, self.core.vector(self.free_values(control)))[:, 0])

    def stated_counts(self) -> Mapping[str, Array]:
        return self.observed or {}

    @property
    def no_events(self) -> dict[str, Array]:
        return self._by_channel(np.zeros(len(self.core.bins)))

    def _padded(self, observed: Any, names: Sequence[str]) -> Any:
        empty = {name: zeros for name, zeros in self.no_events.items() if name not in names}
        return dict(observed) | empty if isinstance(observed := by_label(observed), Mapping) else observed

    def counts(self, observed: Any) -> Array:
        if observed is None:
            raise ValueError(
                "There are no observed counts. For the expected result, use model.asimov() (--expected 0)."
            )
        if isinstance(observed := by_label(observed), Mapping):
            for channel in self.core.channels:
                if channel.name not in observed:
                    raise ValueError(f"No observation is named as channel {channel.name!r}; they are {list(observed)}.")
                if (size := np.size(observed[channel.name])) != len(channel.bins):
                    raise ValueError(
                        f"Channel {channel.name!r} has {len(channel.bins)} bins, but {size} observed counts."
                    )
            observed = np.concatenate([np.ravel(observed[channel.name]) for channel in self.core.channels])
        counts = as_counts(observed, "Each observed count", whole=False).ravel()
        if len(counts) != len(self.core.bins):
            raise ValueError(f"The model has {len(self.core.bins)} bins, but {len(counts)} counts were observed.")
        return counts

    def totals(self) -> dict[str, float]:
        signal, background = self._at_inits
        return {"signal": float(signal.sum()), "background": float(background.sum())}

    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        signal = self.totals()["signal"]
        return {"mu": 1.0} | ({"s": signal} if signal > 0 else {})

    def _fixed(self, parameter: str) -> dict[str, str]:
        return {row: f"{self.inits[row]:g}" for row in sorted(self._stated_fixed)}

    def __repr__(self) -> str:
        return self._describe(self.core)
