"""The fits behind CLs and significances, their Asimov data, and the asymptotic results."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import kl_div, ndtri

from mixinfer.inference.expansion import STENCIL, STEP
from mixinfer.inference.fitting import freed, maximize, unconverged
from mixinfer.inference.forks import mirrored
from mixinfer.inference.misfit import misfit_at
from mixinfer.inference.modes import find_modes
from mixinfer.inference.profile import profiles
from mixinfer.likelihood import Data, Likelihood
from mixinfer.likelihood.density import Cases
from mixinfer.results.cls import SIGMAS, Profiles, asymptotic_log_cls
from mixinfer.results.findings import Finding
from mixinfer.results.table import Table
from mixinfer.results.tabulation import Request
from mixinfer.support.validation import Array

ACCURACY, ROUGH = 1e-5, 0.01  # in log L: of each fit, and of the searches that choose its start
TOLERANCE = 0.003  # of a tabulated profile, in log L
FAR_TOLERANCE = 0.01  # a large model's past its limits, where each fit is slow; a profile curve has the same
# Each change of mode is a kink, and a large model would spend minutes tracing those in its tail.
MOST_NODES, ROUGH_PROFILE = 36, 0.1
ON_THE_FLOOR = 1e-3  # of a bin's nominal rate, and of one event
FEW, TOO_FEW = 10.0, 1.0  # background events; docs/cls.md has the asymptotic limit's error at each


@dataclass(frozen=True, eq=False)
class Setting:
    """A value t of the signal, and values x of the other parameters, with shape (rows, 1)."""

    model: Likelihood
    t: float
    x: Array

    def log_density(self, data: Data) -> Array:
        cases = Cases(self.model, self.model.values, data, np.full(len(data), self.t))
        return cases.log_density(np.repeat(self.x, len(data), axis=1)[..., None])[:, 0]

    @cached_property
    def measurements(self) -> tuple[Array, Array]:
        """The mean and the variance of `Data.auxiliary`: minus each constraint term's slope, and its curvature."""
        space = self.model.values
        points = self.x + STEP * space.room(self.x) * STENCIL
        terms, statistics = space.evaluate(points)[1], space.statistics(points)
        steps = statistics[:, 1:] - statistics[:, :1]
        (up, down), (step_up, step_down) = ((terms[:, 1:] - terms[:, :1]) / steps).T, steps.T
        bend = (up - down) / (step_up - step_down)
        return bend * step_up - up, np.maximum(-2 * bend, 0)

    def asimov(self, events: float) -> Data:
        """The data whose best fit this is. Only a conditional model uses `events`."""
        rates, nominal = (self.model.rates(np, self.t, x, events).T for x in (self.x, self.model.vector()))
        # A fit that empties a bin stops just short of its floor. As a count, that rest would wall in the next fits.
        emptied = self.model.signed & (rates < ON_THE_FLOOR * np.minimum(nominal, 1))
        return Data(np.where(emptied, 0.0, rates), self.measurements[0][None])


class Hypotheses:
    """One experiment's fits, with the signal at 0 or above. `findings` gathers the doubts about all made so far."""

    def __init__(self, model: Likelihood, counts: Array) -> None:
        self.model = model if model.bounds[0] == 0 else model.changed(bounds=(0.0, model.bounds[1]))
        self.data, self.events, self.findings = Data(counts[None]), float(counts.sum()), list[Finding]()
        self.whole, start = freed(self.model, counts)
        places = {row: index for index, row in enumerate(self.whole.rows)}
        self.signal, self.others = places[model.interest], np.array([places[row] for row in self.model.rows], dtype=int)
        self.best = self._free_fit(start)

        self.null = self.best
        if self.best.t > 0:
            self.null = self._compared(self._fits(self.data, 0.0, self.best.x)[0])
        self.findings += misfit_at(Cases.of(self.whole, counts, np.zeros(1), self.whole.values), self.joined(self.best))

    def joined(self, setting: Setting) -> Array:
        """The same values as a point of `whole`, the model in which the signal is free."""
        v = np.full((len(self.whole.rows), 1), setting.t)
        v[self.others] = setting.x
        return v

    def _free_fit(self, start: Array) -> Setting:
        modes = maximize(self.whole, self.data, np.zeros(1), start, ACCURACY)
        self.findings += unconverged(modes.shortfalls)
        return Setting(self.model, float(modes.v[self.signal, 0]), modes.v[self.others])

    def _fits(self, data: Data, t: float, starts: Array) -> list[Setting]:
        """One for each experiment. The first has any further starts too, and goes on from the best."""
        size = len(data)
        if more := starts.shape[1] - size:
            rows = [*range(size), *[0] * more]
            cases = Cases(self.model, self.model.values, data[rows], np.full(len(rows), t))
            rough = find_modes(cases, starts, accuracy=ROUGH)
            starts = rough.v[:, [np.where(np.equal(rows, 0), rough.heights, -np.inf).argmax(), *range(1, size)]]
        modes = maximize(self.model, data, np.full(size, t), starts, ACCURACY)
        # A signal at which the data are impossible is rejected outright, which is no fault of the fit.
        self.findings += unconverged(modes.shortfalls[np.isfinite(modes.heights)])
        return [Setting(self.model, t, modes.v[:, [each]]) for each in range(size)]

    def _starts(self, t: float) -> list[Array]:
        return [self.best.x if t > self.best.t / 2 else self.null.x, *mirrored(self.model, self.null.x)]

    def _compared(self, found: Setting) -> Setting:
        """If a fit at one signal beats the free fit, that was in a lesser mode."""
        if found.log_density(self.data) > self.best.log_density(self.data) + 10 * ACCURACY:
            again = self._free_fit(self.joined(found))
            self.best = max(again, found, key=lambda each: each.log_density(self.data)[0])
        return found

    def given(self, t: float) -> Setting:
        """The best fit at this value of the signal."""
        return self._compared(self._fits(self.data, t, np.hstack(self._starts(t)))[0])

    def _twice_the_fall(self, data: Data, top: Setting, other: Setting) -> float:
        return max(2 * float(top.log_density(data)[0] - other.log_density(data)[0]), 0.0)

    @cached_property
    def asimov(self) -> Data:
        return self.null.asimov(self.events)

    @cached_property
    def _both(self) -> Data:
        """The data, and the Asimov set."""
        means = self.null.measurements[0]
        return Data(np.vstack([self.data.counts, self.asimov.counts]), np.vstack([0 * means, means]))

    def q(self, given: Setting) -> float:
        """q̃ of the data; or q₀, if the signal `given` is 0."""
        return self._twice_the_fall(self.data, self.best, given) if given.t == 0 or given.t > self.best.t else 0.0

    def log_cls(self, t: float) -> Array:
        """The observed value and the five expected ones."""
        if t == 0:
            return np.zeros(1 + len(SIGMAS))
        start, *more = self._starts(t)
        given, of_asimov = self._fits(self._both, t, np.hstack([start, self.null.x, *more]))
        q_asimov = self._twice_the_fall(self.asimov, self.null, of_asimov)
        return asymptotic_log_cls(np.array(self.q(self._compared(given))), np.array(q_asimov))

    def q_zero(self) -> float:
        """A lesser mode without signal would fake an excess, so that fit is tried from more starts."""
        starts = np.hstack([self.null.x, *mirrored(self.model, self.null.x), self.model.values.start])
        return min(self.q(self._compared(self._fits(self.data, 0.0, starts)[0])), self.q(self.null))

    def expected_z(self, truth: Setting) -> float:
        data = truth.asimov(self.events)
        return math.sqrt(self._twice_the_fall(data, truth, self._fits(data, 0.0, np.hstack([truth.x, self.null.x]))[0]))

    def profiles(self, level: float, higher: float = 0.0) -> Profiles:
        """Deep enough for all six limits at this level; and at a `higher` one, unless a large model levels off."""
        depth, deeper = ((SIGMAS[-1] - ndtri(0.9 * (1 - each))) ** 2 / 2 + 0.5 for each in (level, max(level, higher)))
        starts = np.hstack([self.null.x, *mirrored(self.model, self.null.x)])
        request = Request(TOLERANCE, depth if self.model.large else deeper, may_level_off=True)

        def easing(table: Table) -> Array:
            """The data serve only the observed limit, and the Asimov set all six."""
            limits = self._from_the_tops(table).limits(level)
            return np.where(table.nodes[:-1] > [[limits[0]], [limits.max()]], FAR_TOLERANCE / TOLERANCE, 1)

        request = replace(request, most_nodes=MOST_NODES, easing=easing) if self.model.large else request
        table, doubts = profiles(self.model, self._both, request, starts, deeper)
        if len(table.nodes) >= request.most_nodes and (error := table.error(depth).max()) > ROUGH_PROFILE:
            message = f"The fits change mode so often that log L has an error of {error:.1g}, far from the best fit."
            doubts.append(Finding("tolerance", f"{message} The highest limits are rough.", bool(error > 1)))
        self.findings += doubts
        if table.values[0].max() > self.best.log_density(self.data)[0] + TOLERANCE:
            self.given(float(table.nodes[table.values[0].argmax()]))
        return self._from_the_tops(table)

    def _from_the_tops(self, table: Table) -> Profiles:
        tops = np.array([self.best.log_density(self.data), self.null.log_density(self.asimov)])
        tops[0] = max(tops[0, 0], table.values[0].max())
        return Profiles(replace(table, values=table.values - tops), self.best.t)

    def few_events(self, t: float) -> list[Finding]:
        """A finding, if the purest bins that hold half the sensitivity to this signal have little background."""
        background, total = (self.model.rates(np, each, self.null.x, self.events)[:, 0] for each in (0.0, t))
        purest = np.argsort(-np.abs(total - background) / np.maximum(background, 1e-100), kind="stable")
        sensitivity = np.cumsum(kl_div(background, np.maximum(total, 1e-100))[purest])
        events = background[purest[: np.searchsorted(sensitivity, sensitivity[-1] / 2) + 1]].sum()
        if events >= FEW or not sensitivity[-1] > 0:
            return []
        harm = "does not hold" if events < TOO_FEW else "is only rough; a limit can be 5 to 20% too low"
        message = f"The most sensitive bins expect {events:.2g} background events, so the asymptotic form {harm}."
        return [
            Finding(
                "asymptotic",
                f"{message} Toys would be more accurate (toys=2000, or --toys 2000).",
                bool(events < TOO_FEW),
            )
        ]
