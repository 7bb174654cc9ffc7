"""A variation's sides beside the nominal sample, and the change of the log yields that they measure."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mixinfer.samples import Sample
from mixinfer.support.validation import Array
from mixinfer.templates.binning import Binning
from mixinfer.templates.shrinkage import Effect, shrink
from mixinfer.templates.sums import Sums, ratio

PAIRED = 0.5  # the correlation between two samples' bins, row by row, from which they are the same events
FEWEST_PAIRS = 50  # for which that correlation is 3.5 standard errors
MOST_PAIRS = 10_000  # these tell it to 0.01
OUT_OF_ORDER = 0.1  # the share of steps against the order, in a sample that was joined from sorted files
SLIGHT = 0.02  # noise, as a share of the nominal yield's own variance, that is not worth removing
IF_SAME_SIZE, IF_OTHER_SIZE = np.array([0.4, 0.3, 0.3]), np.array([0.96, 0.02, 0.02])  # priors on the share of noise
EVEN_SDS = 2.0  # an even part puts a kink in the likelihood, which is not worth having for fewer standard errors
UNKNOWN = 1e4  # the variance of a log ratio in a bin without events


@dataclass(frozen=True)
class Sides:
    """The nominal sample's yields in bins, and then those of one or two sides.

    `products` holds Σ w·w' for each pair of them, over the events that they share in a bin; None takes the sides
    as exact. `paired` says that the shared events could be counted, and `moved` that their scores differ.
    `stated` says that the sides' totals are exact.
    """

    yields: Array  # (samples, bins)
    products: Array | None = None  # (samples, samples, bins)
    paired: bool = False
    moved: bool = True
    stated: bool = False

    @classmethod
    def of_samples(cls, binning: Binning, nominal: Sample, sides: list[Sample]) -> Sides:
        scores, weights = _lined_up([nominal, *sides])
        same = [np.array_equal(each, scores[0]) for each in scores]
        first = binning.index(scores[0])
        bins = [first if equal else binning.index(each) for each, equal in zip(scores, same, strict=True)]
        paired = all(equal or _same_events([scores[0], scores[k]], [first, bins[k]]) for k, equal in enumerate(same))
        products = np.zeros((len(bins), len(bins), len(binning)))
        for i, j in zip(*np.triu_indices(len(bins)), strict=True):
            if i == j or paired:
                shared = weights[i] * weights[j] * (bins[i] is bins[j] or bins[i] == bins[j])
                products[i, j] = products[j, i] = np.bincount(bins[i], shared, len(binning))
        yields = [np.bincount(own, each, len(binning)) for own, each in zip(bins, weights, strict=True)]
        return cls(np.array(yields), products, paired, not all(same), all(each.exact_total for each in sides))

    def as_given(self, half_event: Array) -> Array:
        """Each side's yields over the nominal ones. An empty bin says only that its yield is small."""
        yields = self.yields * np.where(self.yields[0] < 0, -1, 1)
        nominal, sides = yields[0], yields[1:].clip(0)
        floor = np.where(np.minimum(sides, nominal) > 0, 0, half_event)
        return np.where((nominal == 0) & (sides == 0), self.totals[:, None], (sides + floor) / (nominal + floor))

    @property
    def totals(self) -> Array:
        """Each side's total over the nominal one."""
        return self.yields[1:].sum(axis=1) / self.yields[0].sum()


def _lined_up(samples: list[Sample]) -> tuple[list[Array], list[Array]]:
    """Their scores and weights. A row that only some of them give a weight stays in all, if they have the same rows."""
    rows = [each.given_rows for each in samples]
    if len({len(weights) for _, weights in rows}) > 1 or all(len(each) == len(rows[0][1]) for each in samples):
        return [each.scores for each in samples], [each.weights for each in samples]
    used = np.any([weights for _, weights in rows], axis=0)
    return [scores[used] for scores, _ in rows], [weights[used] for _, weights in rows]


def _same_events(scores: list[Array], bins: list[Array]) -> bool:
    """Whether two samples follow each other row by row, and not merely because both files are in a like order."""
    size = len(bins[0])
    if size != len(bins[1]) or size < FEWEST_PAIRS:
        return False
    rows = np.linspace(0, size - 3, min(size - 2, MOST_PAIRS)).astype(int) + np.arange(3)[:, None]
    places = np.array([each[rows] for each in bins], dtype=float)
    gaps = np.diff(np.clip([each[rows] for each in scores], -1e300, 1e300) if scores[0].ndim == 1 else places, axis=1)
    rises, falls = (gaps > 0).sum(axis=(1, 2)), (gaps < 0).sum(axis=(1, 2))
    is_sorted = np.minimum(rises, falls) <= OUT_OF_ORDER * (rises + falls)
    if is_sorted.all():  # any two sorted samples rise together, but only the same events have the same gaps
        signs = np.sign(np.abs(gaps[:, 1]) - np.abs(gaps[:, 0]))
    elif is_sorted.any():  # the other was not sorted, and can only have its order from this one
        signs = places[:, 0] - places[:, 0].mean(axis=1, keepdims=True)
    else:  # steps, since files may share a trend, such as slices of rising energy
        signs = places[:, 1] - places[:, 0]
    return bool(signs[0] @ signs[1] > PAIRED * np.sqrt((signs**2).sum(axis=1).prod()))


@dataclass(frozen=True)
class Shrunk:
    """The log ratio of each side, the `errors` of its parts, and the share of what was measured that is `noise`."""

    sides: Array
    errors: list[Effect]
    noise: float


def without_noise(sides: Sides, terms: Array) -> Shrunk | None:
    """The sides' log ratios after shrinking their odd and their even part; None if they have next to no noise."""
    if sides.products is None:
        return None
    variances = np.einsum("iij->ij", sides.products)
    sums = [Sums.of_histogram(*pair) for pair in zip(sides.yields, variances, strict=True)]
    scales = np.array([each.scales / max(each.net, 0.1) for each in sums])
    correlations = ratio(sides.products, np.sqrt(variances[:, None] * variances))
    if sides.moved:  # a bin that no event happened to leave is not therefore free of noise
        correlations *= sums[0].events / (sums[0].events + 0.5)
    np.einsum("iij->ij", correlations)[...] = 1
    # Bins that a variation leaves alone would count as precise evidence that it has no effect anywhere.
    exact = (correlations[0] > 1 - SLIGHT / 2).all(axis=0)
    if exact.all():
        return None
    prior = np.ones(1)
    if not sides.paired:
        # Reweighting keeps each bin's effective events, and moving the scores keeps their total.
        events = np.array([each.events for each in sums])
        if ratio((events - events[0]) ** 2, events + events[0]).mean() < SLIGHT and events[0].sum() > FEWEST_PAIRS:
            return None
        totals = np.array([each.sizes.sum() / each.weight for each in sums])
        prior = IF_SAME_SIZE if np.allclose(totals, totals[0], rtol=0.3) else IF_OTHER_SIZE

    # The odd part, and the even one, as contrasts between the samples' logarithms; and the sides in terms of them.
    two = len(sums) == 3
    contrasts = np.array([[0, -0.5, 0.5], [-1, 0.5, 0.5]] if two else [[-1.0, 1.0]])
    mixing = np.array([[0, 0], [-1, 1], [1, 1]] if two else [[0], [1]])
    yields = sides.yields * np.where((sides.yields < 0).all(axis=0), -1, 1)
    parts = contrasts @ np.log(yields.clip(0) + scales.max(axis=0) / 2)
    for _ in range(3):  # Fisher scoring, in which an empty bin is a measurement like any other
        factors = np.exp(mixing @ parts)
        base = (yields / scales).sum(axis=0) / (factors / scales).sum(axis=0)
        expected = np.where(base > 0, base, np.inf) * factors
        measured, sds = parts + contrasts @ (yields / expected), np.sqrt(scales / expected)
        noise = np.einsum("pi,pk,ikj->pj", contrasts, contrasts, correlations * sds * sds[:, None])
        noise = np.where(base > 0, np.clip(noise, 1e-10, UNKNOWN), UNKNOWN)
        effects: list[Effect] = []
        chances = prior
        for k in reversed(range(len(parts))):  # the even part is mostly noise, and so tells how much there is
            effect, chances = shrink(measured[k], np.where(exact, UNKNOWN, noise[k]), terms, chances, expected=k == 0)
            mean = np.where(exact, measured[k], effect.mean)
            effects.insert(0, Effect(mean, effect.factors * ~exact[:, None], effect.variances * ~exact))
        parts, before = np.array([each.mean for each in effects]).clip(-10, 10), parts
        if np.abs(parts - before).max() < 0.2:
            break
    # A doubtful even part counts as an error instead.
    if two and (parts[1] ** 2 / noise[1]).sum() <= EVEN_SDS**2:
        effects[1] = replace(effects[1], factors=np.column_stack([effects[1].factors, parts[1]]))
        parts[1] = 0
    logs, sizes = mixing[1:] @ parts, np.abs(sides.yields[0])
    logs += (_log_totals(sides, sides.products.sum(axis=2)) - np.log(np.exp(logs) @ sizes / sizes.sum()))[:, None]
    return Shrunk(logs, effects, float(((measured - parts) ** 2 / noise).sum() / ((measured**2 / noise).sum() + 1e-9)))


def _log_totals(sides: Sides, products: Array) -> Array:
    """The change of the total on each side. Where both sides move it the same way by chance, they no longer do."""
    logs = np.log(sides.totals)
    if sides.stated or len(logs) == 1:
        return logs
    contrast = np.array([-1, 0.5, 0.5]) / sides.yields.sum(axis=1)
    even, noise = logs.mean(), max(contrast @ products @ contrast, 0)
    return logs - even * min(1.0, EVEN_SDS**2 * noise / (even**2 + 1e-300))
