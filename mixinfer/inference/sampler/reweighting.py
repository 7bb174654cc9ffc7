"""The curve under another prior for one parameter, or of other counts, from draws of the chains that made the first.

Plain reweighting fails for a wider prior, and cannot hold a parameter. So each draw is first moved to about where the
new posterior lies, with the other parameters following as they do at the mode, and then weighed exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import logsumexp, ndtr, softmax

from mixinfer.inference.sampler.chains import Chains, in_threads
from mixinfer.inference.sampler.curve import Ladder
from mixinfer.inference.sampler.moves import ERRORS_PER_SD
from mixinfer.likelihood import Data, Parameter
from mixinfer.likelihood.compiled.lanes import LANES
from mixinfer.priors import Prior
from mixinfer.priors.base import standard_normal_log_density
from mixinfer.results.table import Table
from mixinfer.support.validation import Array

DRAWS = 48  # in each chain
LEAST_EFFECTIVE = 0.15  # of the draws; with fewer, rare large weights may have been missed
WIDEST_PLAIN = 1.2  # a posterior that widens by √2 gives plain weights an infinite variance
DEPTH = 8.0  # below the peak, to which the new curve's error is stated
SCORES = np.linspace(-8, 8, 161)  # in sds; a normal has 1e-15 beyond them


@dataclass(frozen=True)
class _Node:
    chains: Chains
    v: Array
    x: Array
    terms: Array
    heights: Array

    @classmethod
    def of(cls, chains: Chains, moves: int) -> _Node:
        v = chains.run(1, moves, min(moves, DRAWS))[1].transpose(1, 2, 0).reshape(chains.size, -1)
        return cls(chains, v, *chains.case.space.evaluate(v), chains.case.log_density(v[:, None])[0])

    def log_weights(self, parameter: Parameter, new: Prior | float) -> Array:
        """Their mean weight is L under the `new` prior over L under the present one."""
        case, old, mode = self.chains.case, parameter.bounded_prior, self.chains.mode
        values = self.x[row := case.model.slices[parameter.name].start]
        plain = np.full(len(values), -np.inf)
        if isinstance(new, Prior) and old.lower <= new.lower and new.upper <= old.upper:
            plain = np.where(
                (values > new.lower) & (values < new.upper), new.logpdf(values) - old.logpdf(values), plain
            )
        if isinstance(new, Prior) and not (old.proper and new.proper):
            return plain
        moved, log_factors = _moved(values, old, new)
        if moved.std() > WIDEST_PLAIN * values.std():
            plain[:] = -np.inf
        if _effective(plain) > 2 * LEAST_EFFECTIVE:
            return plain
        along = self.chains.local.precision.solve((np.arange(len(mode)) == row)[None, :, None] * 1.0)[0]
        slope = np.diff(case.space.values(mode + np.array([-1e-4, 1e-4]))[row])[0] / 2e-4
        x, terms = case.space.evaluate(self.v + along / along[row] / slope * (moved - values))
        x[row], terms[row] = values, self.terms[row]
        inside = ((x >= case.space.domain[0]) & (x <= case.space.domain[1])).all(axis=0)
        x[row] = moved
        heights = case.model.log_likelihood(case.data.counts, case.t, x[:, None])[0] + terms.sum(axis=0)
        found = np.where(inside & np.isfinite(heights), heights - self.heights + log_factors, -np.inf)
        return max(found, plain, key=_effective)

    def log_weights_of(self, counts: Array) -> Array:
        """Their mean weight is L of these counts over L of the present ones. The draws move as the mode would."""
        case, local = self.chains.case, self.chains.local
        pulls = (counts - case.data.counts) / np.sqrt(local.variances)
        shift = local.precision.solve(local.precision.coupling(pulls[..., None]))[0]
        return replace(case, data=Data(counts[None])).log_density((self.v + shift)[:, None])[0] - self.heights


def _effective(log_weights: Array) -> float:
    """The effective share of the draws."""
    return float(np.nan_to_num(1 / (softmax(log_weights) ** 2).sum() / len(log_weights)))


def _moved(values: Array, old: Prior, new: Prior | float) -> tuple[Array, Array]:
    """The new values, and the log of the new prior's measure there over the old one's at the old."""
    if not isinstance(new, Prior):
        # Any density of the old values will do. This one favours those with a short way to go, and has light tails.
        centre, sd = (values.mean() + new) / 2, 0.7 * values.std()
        inside = np.log(np.diff(ndtr((np.array([old.lower, old.upper]) - centre) / sd))[0] * sd)
        return np.full(len(values), new), standard_normal_log_density((values - centre) / sd) - inside - old.logpdf(
            values
        )
    z, on_grid = old.score(values).clip(-8, 8), old.score(new.quantile(SCORES)).clip(-8, 8)
    # The likelihood is taken as normal in the old score, or as a mere tilt where the data have not narrowed it.
    variance = min(z.var(), 1.0)
    shares = softmax((on_grid**2 - (on_grid - z.mean()) ** 2 / variance - SCORES**2) / 2)
    mean = shares @ SCORES
    stretch = np.sqrt(shares @ (SCORES - mean) ** 2 / variance) + 1e-9
    scores = mean + stretch * (z - z.mean())
    return new.quantile(scores), (z**2 - scores**2) / 2 + np.log(stretch)


class Reweighter:
    """From a finished `ladder` and its `table`, after so many further `moves` of its chains.

    Each new table is None if the draws do not reach where the new posterior lies.
    """

    def __init__(self, ladder: Ladder, table: Table, moves: int = 2 * DRAWS) -> None:
        self.u, self.table = ladder.u, table
        self.nodes = in_threads(lambda node: _Node.of(node.chains, moves), ladder.nodes)

    @np.errstate(all="ignore")
    def table_for(self, parameter: Parameter, new: Prior | float) -> Table | None:
        return self._weighted(np.array([node.log_weights(parameter, new) for node in self.nodes]))

    @np.errstate(all="ignore")
    def table_of(self, counts: Array) -> Table | None:
        return self._weighted(np.array([node.log_weights_of(counts) for node in self.nodes]))

    def _weighted(self, logs: Array) -> Table | None:
        ratios = logsumexp(logs, axis=1)
        weights = np.exp(logs - ratios[:, None])
        sds = weights.reshape(len(logs), LANES, -1).sum(axis=2).std(axis=1, ddof=1) * LANES**0.5
        effective = np.array([_effective(each) for each in logs])
        if not np.isfinite(ratios).all():
            return None
        u, table = self.u, self.table
        table = replace(table, values=table.values + make_interp_spline(u, ratios)(table.u), depth=DEPTH)
        depths = np.interp(u, table.u, table.depths()[0])
        # Degenerate weights make a node seem deeper than it is, so they may do so only far out in the upper tail.
        harmless = (depths > 3 * DEPTH) & (u > u[depths.argmin()])
        if ((effective < LEAST_EFFECTIVE) & ~harmless).any() or depths[-1] < min(DEPTH, self.table.depths()[0, -1] - 1):
            return None
        between = make_interp_spline(u, ratios, 5)(table.u) - make_interp_spline(u, ratios)(table.u)
        doubt = np.hypot(np.interp(table.u, u, ERRORS_PER_SD * sds), between)
        return replace(table, errors=np.hypot(table.errors, doubt))
