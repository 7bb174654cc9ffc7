"""The result of a whole search: a curve and limits for each signal point."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp, ndtri

from mixinfer.priors import PriorLike
from mixinfer.results import scan_summary, storage
from mixinfer.results.cls import SIGMAS, ToyGrid
from mixinfer.results.contours import borders
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, all_valid
from mixinfer.results.point import MISSING, Point
from mixinfer.results.scan_keys import (
    CrossSections,
    as_key,
    as_mapping,
    coordinates,
    cross_sections_of,
    for_each,
    same_place,
)
from mixinfer.results.scan_storage import Failure, SavedScan, keyed
from mixinfer.results.table import Table
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, listed, one_of, probability, within

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SUFFIXES = ("", "_minus2", "_minus1", "_median", "_plus1", "_plus2")  # of the columns: observed, then expected
NEGLIGIBLE = 1e-4  # a point's share of the averaged Bayes factor


class _Rough(Curve):
    """A curve that goes on past its table, where it is at most a guess."""

    def _covering(self, values: Array) -> Table:
        return self.table if (values <= self.table.bounds[1]).all() else super()._covering(values)


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Mapping[Any, Curve]):
    """The result of :func:`mixinfer.scan`: a mapping from each signal point to its curve. Print it for a summary.

    Attributes
    ----------
    labels
        What each entry of a key stands for, such as ``("m1", "m2")``.
    failures
        The points that gave no result, each with the reason. They are not among the mapping's keys.
    cross_sections, unit
        For each point, the physical size of the signal at mu = 1; empty if none was given.
    blind
        Whether there were no data. Each curve is then that of the expected background.
    pending
        The keys of the points still to be done, if it was loaded from the checkpoint of a scan that has not finished.
    """

    points: Mapping[Any, Point]
    labels: tuple[str, ...]
    failures: Mapping[Any, str] = field(default_factory=dict)
    cross_sections: Mapping[Any, float] = field(default_factory=dict)
    unit: str = ""
    blind: bool = False
    pending: tuple[Any, ...] = ()

    __eq__, __hash__ = object.__eq__, object.__hash__

    @staticmethod
    def gathered(
        found: Mapping[Any, Point | str | None],
        labels: tuple[str, ...],
        cross_sections: Mapping[Any, float],
        unit: str,
        blind: bool,
    ) -> Scan:
        """From each key's result, the reason why it failed, or None if it is still to be done."""
        points = {key: each for key, each in found.items() if isinstance(each, Point)}
        failures = {key: each for key, each in found.items() if isinstance(each, str)}
        pending = tuple(key for key, each in found.items() if each is None)
        sizes = {key: size for key, size in cross_sections.items() if key in points}
        return Scan(points, labels, failures, sizes, unit, blind, pending)

    @property
    def outcomes(self) -> dict[Any, Point | str | None]:
        """For every key: its result, the reason why it failed, or None if it is still to be done."""
        return {**self.points, **self.failures, **dict.fromkeys(self.pending)}

    def __getitem__(self, key: Any) -> Curve:
        if key in self.failures:
            raise KeyError(f"The point {key!r} failed: {self.failures[key]}")
        if key not in self.points and key in self.pending:
            raise KeyError(f"The point {key!r} is not done yet.")
        return self.points[key].curve

    def __iter__(self) -> Iterator[Any]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def parameter(self) -> str:
        """That of the curves and limits: ``"mu"``, ``"s"`` or ``"f"``."""
        return next(iter(self.values())).parameter

    @property
    def has_cls(self) -> bool:
        """Whether the scan was made with ``cls=True``."""
        return all(each.cls_curve for each in self.points.values())

    @property
    def cls_method(self) -> str:
        """``"asymptotic"`` or ``"toys"``."""
        return "toys" if any(isinstance(each.cls_curve, ToyGrid) for each in self.points.values()) else "asymptotic"

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """One for each kind of doubt, which names the points that have it. A missing point is a serious one."""
        groups: dict[tuple[str, bool], dict[Any, str]] = {("failed", True): dict(self.failures)}
        for key, point in self.points.items():
            for each in point.findings:
                groups.setdefault((each.kind, each.serious), {}).setdefault(key, each.message)
        found = []
        if self.pending:
            size = len(self.outcomes)
            message = f"Only {size - len(self.pending)} of {size} points are done. Run the scan again to finish it."
            found.append(Finding("unfinished", message, serious=True))
        for (kind, serious), messages in groups.items():
            if messages:
                (first, message), *others = messages.items()
                more = f" Likewise at {len(others)} more: {listed((key for key, _ in others), 4)}" * bool(others)
                found.append(
                    Finding(kind, f"{'Failed at' if kind == 'failed' else 'At'} {first!r}: {message}{more}", serious)
                )
        return tuple(found)

    @property
    def valid(self) -> bool:
        """Whether every point gave a result, and none has a serious finding."""
        return all_valid(self.findings)

    def with_cross_sections(self, cross_sections: CrossSections, unit: str = "") -> Scan:
        """The same scan with limits in physical units too.

        Parameters
        ----------
        cross_sections
            The size of each point's signal at mu = 1: a mapping by key, or a function of a key's entries.
        unit
            Their unit, such as ``"fb"``.

        Returns
        -------
        Scan
            A copy; nothing is computed again.
        """
        self._require_mu("A cross-section")
        return replace(self, cross_sections=cross_sections_of(list(self), cross_sections), unit=unit)

    def _require_mu(self, what: str) -> None:
        if self.parameter != "mu":
            raise ValueError(
                f"{what} needs a scan in mu, but this one is in {self.parameter}. "
                "Give each signal its weights or total, so that mu = 1 is the prediction."
            )

    def at(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Scan:
        """The scan along the other axes, with these held: ``scan.at(m2=0)``, or ``scan.at({"m2": 0})``.

        Parameters
        ----------
        values, named
            The value at which to hold each axis, by its label.

        Returns
        -------
        Scan
            The points that have those values.
        """
        held = {
            self.labels.index(one_of(name, self.labels, "label")): each
            for name, each in {**(values or {}), **named}.items()
        }
        kept = [axis for axis in range(len(self.labels)) if axis not in held]
        if not kept:
            raise ValueError("That leaves no axis. For one point's curve, use scan[key].")

        def part(entries: Mapping[Any, Any]) -> dict[Any, Any]:
            return {
                as_key([coordinates(key)[axis] for axis in kept]): entry
                for key, entry in entries.items()
                if all(same_place(coordinates(key)[axis], value) for axis, value in held.items())
            }

        if not part(self.points):
            wanted = ", ".join(f"{self.labels[axis]} = {each!r}" for axis, each in held.items())
            raise ValueError(f"No point has {wanted}. The keys are {listed(self, 8)}.")
        labels = tuple(self.labels[axis] for axis in kept)
        return Scan.gathered(part(self.outcomes), labels, part(self.cross_sections), self.unit, self.blind)

    def uses_cls(self, cls: bool | None) -> bool:
        if cls and not self.has_cls:
            raise ValueError("This scan has no CLs. Make it with cls=True (--cls).")
        return self.has_cls if cls is None else cls

    def _unless_blind(self, rows: Sequence[Any]) -> Array:
        values = np.array(rows, dtype=float)
        values[:, 0] = np.nan if self.blind else values[:, 0]
        return values

    def limits(self, level: float = 0.95, prior: Any = None, *, cls: bool | None = None) -> Array:
        """Upper limits on the scan's parameter, with a row for each key.

        Parameters
        ----------
        level
            Of credibility, or of confidence for CLs.
        prior
            On the signal, for credible limits: flat by default. A dictionary gives each point its own.
        cls
            Whether to give CLs limits in place of credible ones; by default, if the scan has them.

        Returns
        -------
        numpy.ndarray
            Six columns: the observed limit, and the expected ones from −2σ to +2σ. What was not computed is NaN.
        """
        level, by_cls, rows = probability(level), self.uses_cls(cls), []
        for (key, point), own in zip(self.points.items(), for_each(list(self), prior, "prior"), strict=True):
            with within(f"At {key!r}"):
                rows.append(point.cls_limits(level) if by_cls else point.credible_limits(level, own))
        return self._unless_blind(rows)

    def _cls_values(self) -> Array:
        return self._unless_blind([each.cls or MISSING for each in self.points.values()])

    def columns(self, level: float = 0.95, prior: Any = None) -> dict[str, Array]:
        """The numbers of :meth:`table` by column, for the points that gave a result."""
        found = {
            "peak": np.array([each.peak for each in self.values()]),
            "log_ratio_peak_to_zero": np.array([each.log_ratio_peak_to_zero for each in self.values()]),
            "local_z": np.array([each.z for each in self.points.values()]),
        } if not self.blind else {}  # fmt: skip
        blocks = {"credible_limit": self.limits(level, prior, cls=False)}
        if self.has_cls:
            blocks |= {"cls_limit": self.limits(level, cls=True), "cls": self._cls_values()}
        if self.cross_sections:
            found["cross_section"] = sizes = np.array([self.cross_sections[key] for key in self])
            for kind in ("credible", "cls")[: 1 + self.has_cls]:
                blocks[f"{kind}_cross_section"] = blocks[f"{kind}_limit"] * sizes[:, None]
        found |= {
            name + end: each for name, block in blocks.items() for end, each in zip(SUFFIXES, block.T, strict=True)
        }
        return {name: values for name, values in found.items() if not np.isnan(values).all()}

    def table(self, level: float = 0.95, prior: Any = None) -> pd.DataFrame:
        """A row for each point, even if it has no result. The manual's page on scans lists the columns.

        Parameters
        ----------
        level, prior
            As in :meth:`limits`.

        Returns
        -------
        pandas.DataFrame
            The limits, observed and expected, with each point's peak and findings.
        """
        import pandas as pd

        rows = scan_summary.records(self, level, prior)
        return pd.DataFrame(rows).set_index(list(self.labels)).sort_index()

    def margins(self, level: float, prior: Any, cls: bool | None) -> Array:
        """Like :meth:`limits`, but above 0 where mu = 1 is excluded, and smooth enough to interpolate."""
        self._require_mu("An exclusion")
        if self.uses_cls(cls):
            return ndtri(1 - probability(level)) - ndtri(self._cls_values().clip(1e-300, 1 - 1e-9))
        return -np.log(self.limits(level, prior, cls=False).clip(1e-9, 1e9))

    def contour(
        self, level: float = 0.95, prior: Any = None, *, cls: bool | None = None, expected: int | None = None
    ) -> list[Array]:
        """The border of the region in which mu = 1 is excluded, interpolated between the points.

        Parameters
        ----------
        level, prior
            As in :meth:`limits`.
        cls
            As in :meth:`limits`.
        expected
            None for the observed border; or −2, −1, 0, 1 or 2 for the expected one at so many σ.

        Returns
        -------
        list of numpy.ndarray
            With two axes, the lines, each of shape (vertices, 2). With one, the ends of each excluded range.
        """
        if expected is not None and expected not in SIGMAS:
            raise ValueError(f"expected must be None, −2, −1, 0, 1 or 2, not {expected!r}.")
        margins = self.margins(level, prior, cls)[:, 0 if expected is None else int(expected) + 3]
        if np.isnan(margins).all():
            raise ValueError(f"This scan has no {'observed' if expected is None else 'expected'} limits of that kind.")
        return borders(self.positions(), margins)

    @property
    def numeric(self) -> bool:
        """Whether the keys hold only numbers."""
        return not any(isinstance(each, str) for each in coordinates(next(iter(self))))

    def positions(self) -> Array:
        if not self.numeric or len(self.labels) > 2:
            raise ValueError(
                f"That needs keys of one or two numbers. Hold some of {listed(self.labels)} with scan.at()."
            )
        return np.array([coordinates(key) for key in self], dtype=float)

    def log_bayes_factor(self, prior: PriorLike, weights: Mapping[Any, float] | None = None) -> float:
        """The logarithm of :meth:`bayes_factor`, which cannot overflow.

        Parameters
        ----------
        prior, weights
            As in :meth:`bayes_factor`.

        Returns
        -------
        float
            The natural logarithm.
        """
        if self.blind:
            raise ValueError("A blind scan has no data, and so no Bayes factor.")
        if self.pending:
            raise ValueError("The scan is unfinished, so the average over all its points is unknown.")
        every = [*self, *self.failures]
        shares = np.array(for_each(every, 1.0 if weights is None else as_mapping(weights), "weight"), dtype=float)
        if shares.ndim != 1 or not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
            raise ValueError("weights must map each key to a finite number, 0 or more, and not all to 0.")
        if shares[len(self) :].any():
            raise ValueError(
                f"The points {listed(self.failures, 5)} failed, so the average over all is unknown. "
                "Mend them, or give them a weight of 0."
            )
        keys, shares = (
            [key for key, share in zip(every, shares, strict=True) if share],
            shares[shares > 0] / shares.sum(),
        )
        priors = for_each(keys, prior, "prior")
        # Most points that exclude the prior's signal by far add nothing, so their curves need not be extended.
        terms = np.array(
            [_Rough(self[k].table, self[k].record).log_bayes_factor(p) for k, p in zip(keys, priors, strict=True)]
        )
        for index in np.flatnonzero(terms + np.log(shares) >= logsumexp(terms, b=shares) + math.log(NEGLIGIBLE)):
            with within(f"At {keys[index]!r}"):
                terms[index] = self[keys[index]].log_bayes_factor(priors[index])
        return float(logsumexp(terms, b=shares))

    def bayes_factor(self, prior: PriorLike, weights: Mapping[Any, float] | None = None) -> float:
        """The evidence for a signal anywhere: the points' Bayes factors, averaged. It needs no trials factor.

        Parameters
        ----------
        prior
            A proper prior on the signal, or one value such as 1 for the prediction; or a dictionary of them by key.
        weights
            How probable each point is beforehand, by key. By default all are alike.

        Returns
        -------
        float
            Above 1 if the data favour a signal at one of the points over none.
        """
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor(prior, weights)))

    def to_dict(self, level: float = 0.95, prior: Any = None) -> dict[str, Any]:
        """The summary's figures and the table's rows, fit for JSON. Those that do not exist are None.

        Parameters
        ----------
        level, prior
            As in :meth:`limits`.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        return scan_summary.figures(self, probability(level), prior)

    def summary(self, level: float = 0.95, prior: Any = None) -> str:
        """The result as text.

        Parameters
        ----------
        level, prior
            As in :meth:`limits`.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        return scan_summary.as_text(self.to_dict(level, prior))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return scan_summary.as_html(self.to_dict())

    def plot(self, ax: Axes | None = None, *, level: float = 0.95, prior: Any = None, cls: bool | None = None) -> Axes:
        """Draw the limits with their bands along one axis, or the exclusion contour in two.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        level, prior
            As in :meth:`limits`.
        cls
            As in :meth:`limits`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.scans import plot_scan

        return plot_scan(self, ax, level, prior, self.uses_cls(cls))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the scan as JSON, for :func:`mixinfer.load`. For a spreadsheet, see :meth:`table`.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file that exists.
        """
        failures = [Failure(key, reason) for key, reason in self.failures.items()]
        points = keyed(self.points, self.cross_sections)
        saved = SavedScan(self.labels, self.unit, self.blind, failures, self.pending, points)
        storage.write(storage.SCAN, saved, path, overwrite)
