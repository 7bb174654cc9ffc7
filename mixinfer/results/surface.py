"""The result for two parameters: their likelihood with everything else integrated out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mixinfer.priors import Prior, PriorLike
from mixinfer.priors.improper import Density
from mixinfer.results import sections, storage, summary
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, amid_findings, reported
from mixinfer.results.posterior import ImproperPosterior, signal_prior
from mixinfer.results.record import MEANINGS, Record, Recorded
from mixinfer.results.region import MESH_DEPTH, Mesh, Region, as_points
from mixinfer.results.sheet import HELD_DEPTH, Sheet
from mixinfer.results.table import Table, require_within
from mixinfer.support import display
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, one_of, probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Tabulates the same likelihood again, to a depth and over further values of x and of y.
Recompute = Callable[[float, tuple[float, ...], tuple[float, ...]], Sheet]
SAME, SWAPPED = slice(None), slice(None, None, -1)
DEEPER = (1.0, 2.0, 5.0)  # the depths that are tried in turn, as multiples of the surface's own


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Recorded):
    """The marginal likelihood of two parameters. No prior on either has entered it.

    It is tabulated to at least 15 below its peak in log L, and held to its tolerance down to 10 below. A fresh surface
    computes more when asked for values further out; a loaded one says that it cannot.

    Attributes
    ----------
    parameters
        The two names. Every point is a pair in this order.
    """

    parameters: tuple[str, str]
    sheet: Sheet
    record: Record  # its parameter is the one along the sheet's slices
    tolerance: float
    recompute: Recompute | None = field(default=None, compare=False)

    @property
    def _order(self) -> slice:
        """From the order of the parameters to that of the sheet's x and y, and back."""
        return SAME if self.record.parameter == self.parameters[0] else SWAPPED

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each parameter."""
        return dict(zip(self.parameters, [self.sheet.x_bounds, self.sheet.bounds][self._order], strict=True))

    @property
    def error(self) -> float:
        """The error of log L from integration and interpolation, down to 10 below the peak."""
        return self.sheet.error

    @cached_property
    def _mesh(self) -> Mesh:
        return Mesh(self.sheet, (Density(None, *self.sheet.x_bounds), Density(None, *self.sheet.bounds)))

    @property
    def peak(self) -> tuple[float, float]:
        """The pair of values of highest likelihood."""
        first, second = list(self._mesh.summit[:2])[self._order]
        return first, second

    def log_ratio(self, point: tuple[ArrayLike, ArrayLike], reference: tuple[float, float] | None = None) -> Any:
        """log L(point) − log L(reference).

        Parameters
        ----------
        point
            A pair of values, or of arrays, in the order of `parameters`.
        reference
            The pair to compare with; the peak by default.

        Returns
        -------
        float or numpy.ndarray
            The natural logarithm of the likelihood ratio.
        """
        wanted = as_points(point, self.parameters)
        both = zip(wanted, as_points(self.peak if reference is None else reference, self.parameters), strict=True)
        values = [np.append(*each) for each in both]
        if len(values[0]) != wanted[0].size + 1:
            raise ValueError("The reference must be one point.")
        for name, each in zip(self.parameters, values, strict=True):
            require_within(each, self.bounds[name], name)
        x, y = values[self._order]
        found = self.sheet.read(x, y)
        if not found.known.all() and self.recompute is not None:
            found = self.recompute(self.sheet.depth, (x.min(), x.max()), (y.min(), y.max())).read(x, y)
        if not found.known.all():
            where = ", ".join(f"{each[~found.known][0]:.4g}" for each in values)
            raise ValueError(
                f"The point ({where}) lies further below the peak than this surface is tabulated. "
                "Compute it again with a larger depth= to go further."
            )
        return (found.values[:-1] - found.values[-1]).reshape(wanted[0].shape)[()]

    def contours(self, ratio: float = 8.0) -> list[Array]:
        """Closed lines around where L is at least its maximum over `ratio`. They need no prior.

        Parameters
        ----------
        ratio
            The factor by which L falls from the peak to the lines.

        Returns
        -------
        list of numpy.ndarray
            One array for each line, of shape (vertices, 2).
        """
        if not 1 < ratio <= math.exp(MESH_DEPTH - 2):
            raise ValueError(f"The ratio of a contour must be above 1 and at most e^{MESH_DEPTH - 2:g}, not {ratio}.")
        return [line[:, self._order] for line in self._mesh.outlines(self._mesh.summit[2] - math.log(ratio))]

    def _prior(self, name: str, given: PriorLike) -> Prior:
        return signal_prior(given, self.bounds[name], signed=name not in self.record.scales)

    def region(self, level: float = 0.9, priors: Mapping[str, PriorLike] | None = None) -> Region:
        """The smallest region that holds a given share of the posterior.

        Parameters
        ----------
        level
            The probability within the credible region.
        priors
            A prior for either parameter, by name; flat by default.

        Returns
        -------
        Region
            It has the region's outline and extent, and says whether a point lies within.
        """
        given = {one_of(name, self.parameters, "parameter"): prior for name, prior in (priors or {}).items()}
        first, second = [self._prior(name, given.get(name)) for name in self.parameters][self._order]
        mesh = self._mesh if (first, second) == self._mesh.priors else Mesh(self.sheet, (first, second))
        mesh.threshold(probability(level))
        return Region(self.parameters, level, mesh, self._order)

    def _one(self, given: Mapping[str, Any], example: str) -> tuple[str, Any, Record]:
        """The name and the value of the one argument, and the record of a curve in the other parameter."""
        if len(given) != 1:
            raise TypeError(f"Name one of the two parameters, as in surface.{example.format(self.parameters[1])}.")
        ((name, value),) = given.items()
        other = self.parameters[one_of(name, self.parameters, "parameter") == self.parameters[0]]
        if other == self.record.parameter:
            return name, value, self.record
        scales = self.record.scales if other in self.record.scales else {}
        return name, value, replace(self.record, parameter=other, scales=scales, tail_power=math.inf)

    def at(self, /, **value: float) -> Curve:
        """The curve of one parameter with the other held at a value, as in ``surface.at(index=2.0)``.

        Parameters
        ----------
        value
            One parameter's name, with the value at which to hold it.

        Returns
        -------
        Curve
            The likelihood of the other parameter.
        """
        name, held, record = self._one(value, "at({}=1.0)")
        if not isinstance(held, Real):
            raise TypeError(f"{name} must be one number here, not {held!r:.80}. For a prior, use integrate.")
        require_within(np.array([held], dtype=float), self.bounds[name], name)
        of_y = name != self.record.parameter
        reach = ((), (float(held),)) if of_y else ((float(held),), ())
        record = replace(record, fixed={**record.fixed, name: f"{held:.6g}"})
        return self._curve(partial(sections.cut, value=float(held), of_y=of_y), record, reach)

    def integrate(self, /, **prior: PriorLike) -> Curve:
        """The curve of one parameter with the other integrated out, as in ``integrate(index=mi.Normal(2.4, 0.2))``.

        Parameters
        ----------
        prior
            One parameter's name, with its prior, which is cut to the parameter's range. None is a flat prior.

        Returns
        -------
        Curve
            The marginal likelihood of the other parameter.
        """
        name, given, record = self._one(prior, "integrate({}=mi.Uniform(0, 1))")
        if isinstance(given, Real):
            return self.at(**{name: float(given)})
        density = self._prior(name, given)
        record = replace(record, nuisances={name: str(density), **record.nuisances}, shared=(*record.shared, name))
        if not density.proper:  # this raises if there is no such integral
            self.region(priors={name: density})
        over_y = name != self.record.parameter
        return self._curve(partial(sections.integral, prior=density, over_y=over_y), record, ((), ()))

    def _curve(self, make: Callable[[Sheet], Table], record: Record, reach: tuple[tuple[float, ...], ...]) -> Curve:
        """From this sheet if it is accurate where the curve lies, and else from a deeper one."""
        table = None
        for gain in (None, *(DEEPER if self.recompute else ())):
            sheet = self.recompute(gain * self.sheet.depth, *reach) if gain and self.recompute else self.sheet
            try:
                table = replace(make(sheet), growth=min(sheet.growth, HELD_DEPTH))
            except sections.PastTheSheet:
                continue
            if table.error(HELD_DEPTH)[0] <= max(self.tolerance, 1.5 * self.error):
                return Curve(table, record)
        if table is None:
            raise ValueError(
                "That curve lies further below the peak than this surface is tabulated. "
                "Compute it again with a larger depth=."
            )
        message = f"The error in log L is {table.error(HELD_DEPTH)[0]:.2g}, as this curve lies far below the peak."
        doubt = Finding("tolerance", f"{message} Compute the surface with a larger depth=.", serious=True)
        return Curve(table, record.finding(reported([doubt])))

    def __mul__(self, other: Surface) -> Surface:
        """The joint surface of two independent experiments."""
        if not isinstance(other, Surface):
            return NotImplemented
        if set(self.parameters) != set(other.parameters):
            raise ValueError(f"A surface in {self.parameters} cannot be multiplied by one in {other.parameters}.")
        if "f" in self.parameters:
            raise ValueError("Surfaces in f cannot be multiplied, since each experiment has its own signal fraction.")
        record = self.record.combined(replace(other.record, parameter=self.record.parameter))
        tolerance = self.tolerance + other.tolerance
        recompute = partial(_multiplied, (self, other), tolerance)
        sheet = recompute(0.0, (), ())
        return Surface(self.parameters, sheet, record.finding(too_rough(sheet, tolerance)), tolerance, recompute)

    def to_dict(self, level: float = 0.9, priors: Mapping[str, PriorLike] | None = None) -> dict[str, Any]:
        """The summary's figures, unrounded and fit for JSON. A region that does not exist is None.

        Parameters
        ----------
        level
            The probability within the credible region.
        priors
            A prior for either parameter, by name; flat by default.

        Returns
        -------
        dict
            Plain numbers, strings and lists, by name.
        """
        notes, region = list(self.notes), None
        try:
            region = None if self.method == "profile" else self.region(level, priors)
        except ImproperPosterior as refusal:
            notes.append(str(refusal))
        return {
            "parameters": list(self.parameters),
            "peak": list(self.peak),
            "level": level,
            "priors": region and {name: str(prior) for name, prior in region.priors.items()},
            "region_extent": region and {name: list(ends) for name, ends in region.extent.items()},
            "totals": dict(self.record.totals),
            "integrated_out": dict(self.nuisances),
            "fixed": dict(self.record.fixed),
            "method": self.method,
            "error": self.error,
            "notes": notes,
            "valid": self.valid,
            "findings": [asdict(each) for each in self.findings],
        }

    def summary(self, level: float = 0.9, priors: Mapping[str, PriorLike] | None = None) -> str:
        """The result and what it rests on, as text.

        Parameters
        ----------
        level
            The probability within the credible region.
        priors
            A prior for either parameter, by name; flat by default.

        Returns
        -------
        str
            Lines of text, ready to print.
        """
        return display.labelled(*_title_and_rows(self.to_dict(level, priors)))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        title, rows = _title_and_rows(self.to_dict())
        return display.html_table(rows, title)

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the credible regions and the peak. Pass `ax` to add them to others.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        levels
            The regions' probabilities; by default 0.68 and 0.95.
        priors
            As for :meth:`region`.
        ratios
            In place of `levels`: draw the :meth:`contours` of the likelihood at these ratios.
        label, color
            For the legend, and for the lines.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.surfaces import plot_surface

        return plot_surface(self, ax, **options)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the surface as JSON, for :func:`mixinfer.load`.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Whether to replace a file that exists.
        """
        saved = storage.SavedSurface.joining(self.parameters, self.sheet, self.record, self.tolerance)
        storage.write(storage.SURFACE, saved, path, overwrite)


def too_rough(sheet: Sheet, tolerance: float) -> tuple[Finding, ...]:
    """A warning and a finding, if the error is too large."""
    message = f"The error in log L is {sheet.error:.2g}, above the tolerance of {tolerance:g}."
    return reported([] if sheet.error <= tolerance else [Finding("tolerance", message, serious=True)])


def _multiplied(factors: Sequence[Surface], tolerance: float, depth: float, *reach: tuple[float, ...]) -> Sheet:
    """Factors that can be recomputed are, if the product lies far in their tails."""
    orders = [SAME if each.record.parameter == factors[0].record.parameter else SWAPPED for each in factors]
    fresh, sheet = any(each.recompute for each in factors), None
    for gain in DEEPER if fresh else DEEPER[:1]:
        sheets = [
            each.recompute(gain * max(depth, each.sheet.depth), *reach[order])
            if each.recompute and (gain > 1 or depth)
            else each.sheet
            for each, order in zip(factors, orders, strict=True)
        ]
        try:
            sheet = sections.product(list(zip(sheets, orders, strict=True)), tolerance, depth, *reach)
        except sections.PastTheSheet:
            continue
        if sheet.error <= max(tolerance, 1.5 * sum(each.error for each in factors)):
            break
    if sheet is None:
        raise ValueError(
            "These surfaces disagree so much that their product lies past the end of a table. "
            "Check that they measure the same parameters; if so, compute them again with a larger depth=."
        )
    return sheet


def _title_and_rows(result: Mapping[str, Any]) -> tuple[str, list[tuple[str, str]]]:
    names = [name + (f" ({MEANINGS[name]})" if name in MEANINGS else "") for name in result["parameters"]]
    peak = ", ".join(f"{name} = {value:.4g}" for name, value in zip(result["parameters"], result["peak"], strict=True))
    spans = [
        (
            f"{display.percent(result['level'])} credible region" * (not index),
            f"{name} from {low:.4g} to {high:.4g} (prior: {result['priors'][name]})",
        )
        for index, (name, (low, high)) in enumerate((result["region_extent"] or {}).items())
    ]
    kind = "Profile" if result["method"] == "profile" else "Marginal"
    rows = amid_findings([("Peak", peak), *spans, *summary.assumptions(result)], result["findings"], result["notes"])
    return f"{kind} likelihood of {' and '.join(names)}", rows
