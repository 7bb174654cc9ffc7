"""Slow, plain integrals that share no code with the package."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, xlogy


def gamma(mean, sd):
    return stats.gamma((mean / sd) ** 2, scale=sd**2 / mean)


def lognormal(mean, sd):
    variance = np.log1p((sd / mean) ** 2)
    return stats.lognorm(np.sqrt(variance), scale=mean * np.exp(-variance / 2))


def beta(mean, sd):
    size = mean * (1 - mean) / sd**2 - 1
    return stats.beta(mean * size, (1 - mean) * size)


def log_grid(prior, lowest, highest, points):
    """Values and log weights of a midpoint rule in the logarithm. A number is one point."""
    if np.isscalar(prior):
        return np.array([float(prior)]), np.zeros(1)
    edges = np.linspace(np.log(lowest), np.log(min(highest, prior.support()[1])), points + 1)
    values = np.exp((edges[1:] + edges[:-1]) / 2)
    return values, prior.logpdf(values) + np.log(values * (edges[1] - edges[0]))


def counting_log_likelihood(n, b, efficiency, signals, points=700):
    """log ∫∫ Poisson(n | b + s·ε) on a dense grid, for frozen SciPy priors or numbers."""

    def grid(prior, highest):
        if np.isscalar(prior):
            return log_grid(prior, 0, 0, 0)
        return log_grid(prior, max(prior.ppf(1e-30), 1e-12 * prior.mean()), highest, points)

    backgrounds, b_weights = grid(b, 3 * n + 30 if np.isscalar(b) else max(3 * n + 30, b.isf(1e-15)))
    efficiencies, e_weights = grid(efficiency, 1 if np.isscalar(efficiency) else 3 * efficiency.isf(1e-15))
    found = []
    for s in signals:
        mean = backgrounds[:, None] + s * efficiencies
        found.append(logsumexp(xlogy(n, mean) - mean + b_weights[:, None] + e_weights))
    return np.array(found)


def gamma_bins_log_likelihood(counts, signal, means, sds, strengths):
    """Each bin has the known yield strength · signal and its own gamma background: an exact finite sum."""
    found = np.zeros(len(strengths))
    for n, unit, mean, sd in zip(counts, signal, means, sds, strict=True):
        k = np.arange(n + 1)[:, None]
        background = stats.nbinom.logpmf(n - k, (mean / sd) ** 2, 1 / (1 + sd**2 / mean))
        found += logsumexp(background + stats.poisson.logpmf(k, unit * np.asarray(strengths)), axis=0)
    return found


def worst_error(curve, log_likelihood, points=25):
    """The largest error of the curve's ratios to its peak, at 0 and down to 40 below the peak."""
    low, high = curve.support_interval(np.exp(40))
    high = min(high, curve.table.nodes[-1])
    near = np.clip(curve.support_interval(np.exp(4)), low, high)
    values = np.concatenate([[curve.peak], np.linspace(low, high, points), np.linspace(*near, points // 2)])
    if np.isfinite(curve.table.bounds[0]) and 0 < curve.log_ratio(curve.peak, curve.table.bounds[0]) < 100:
        values = np.append(values, curve.table.bounds[0])
    exact = log_likelihood(values)
    with np.errstate(invalid="ignore"):
        return np.nanmax(np.abs(curve.log_ratio(values, curve.peak) - (exact - exact[0])))


def poisson(counts, rates):
    """log L without the factorials, summed over the last axis."""
    return (xlogy(counts, rates) - rates).sum(axis=-1)


def worst_surface_error(surface, log_likelihood, points=400):
    """The largest error of the surface's ratios to its peak, down to 10 below."""
    rng, outline = np.random.default_rng(0), np.vstack(surface.contours(np.exp(12)))
    ends = outline[rng.integers(len(outline), size=(2, points))]
    across = ends[0] + rng.random((points, 1)) * (ends[1] - ends[0])
    inner = [np.vstack(surface.contours(np.exp(depth))) for depth in (0.5, 3, 6, 9.5)]
    chosen = np.vstack([surface.peak, across, *(each[rng.integers(len(each), size=points // 8)] for each in inner)])
    chosen = chosen.clip(*np.transpose(list(surface.bounds.values())))
    exact = log_likelihood(*chosen.T)
    near = exact > exact.max() - 10
    assert near.sum() > points // 3
    return max(np.abs(surface.log_ratio(chosen[near].T) - (exact[near] - exact[0])).max(), exact.max() - exact[0])
