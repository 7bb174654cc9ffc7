"""The solver, the metric's gradient and the scalings, each against a plain calculation."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import norm, rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from mixinfer.classifiers import kernel_basis, metric, newton
from mixinfer.classifiers.calibration import calibration
from mixinfer.classifiers.kernel_basis import Design, KernelBasis
from mixinfer.classifiers.newton import NewtonSolver
from mixinfer.classifiers.rows import Rows, thin
from mixinfer.classifiers.scaling import SCALINGS, fit_scaling


def two_weight_events(size, seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    share = expit(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=size))
    weights = rng.lognormal(sigma=0.7, size=size)
    return Rows(*(part.astype(dtype) for part in (X, weights * share, weights * (1 - share))))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_minimum_is_that_of_scikit_learn(seed, exact):
    events = two_weight_events(3000, seed)
    X, sigma, penalty = events.X.astype(float), 1.0 + seed / 2, 10.0 ** (seed - 2)
    basis = KernelBasis(np.eye(3), X[:30], sigma)
    solution = NewtonSolver(basis, events, exact=exact).solve(penalty, np.zeros(3000, np.float32))

    # Whitening turns the penalty into scikit-learn's |c|² / 2, and each row enters once for each class.
    quadratic = block_diag(np.zeros((3, 3)), penalty * rbf_kernel(X[:30], gamma=0.5 / sigma**2))
    quadratic += newton.RIDGE * np.eye(33)
    terms = np.column_stack([X, rbf_kernel(X, X[:30], gamma=0.5 / sigma**2)])
    terms = terms @ np.linalg.inv(np.linalg.cholesky(2 * quadratic)).T
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    peer.fit(np.tile(terms, (2, 1)), np.repeat([1, 0], 3000), np.r_[events.w_signal, events.w_background])

    found = solution.coefficients
    ours = events.loss(Design(basis, X).times(found)) + found[1:] @ quadratic @ found[1:]
    theirs = events.loss(peer.decision_function(terms)) + (peer.coef_**2).sum() / 2
    assert solution.converged
    assert ours == pytest.approx(theirs, abs=3 * newton.TOLERANCE)
    assert np.std(solution.logit - peer.decision_function(terms)) < 0.02


def test_the_loss_is_equation_4():
    events = two_weight_events(200, 0, float)
    f = 5 * events.X[:, 0]
    total = events.w_signal + events.w_background
    assert events.loss(f) == pytest.approx(np.sum(total * (np.log1p(np.exp(f)) - events.w_signal / total * f)))
    assert events.loss(np.log(events.w_signal / events.w_background)) == pytest.approx(events.entropy)


@pytest.mark.parametrize("cached_rows", [0, 1500, 5000])
def test_the_design_is_the_same_however_little_is_cached(cached_rows, monkeypatch):
    monkeypatch.setattr(kernel_basis, "CACHE_BYTES", cached_rows * 20 * 8)
    rng = np.random.default_rng(0)
    X, mixing, centres = rng.normal(size=(3000, 3)), rng.normal(size=(3, 3)), rng.normal(size=(20, 3))
    plain = np.column_stack([np.ones(3000), X, np.exp(-cdist(X @ mixing, centres, "sqeuclidean") / 8)])
    design = Design(KernelBasis(mixing, centres, 2.0), X)
    coefficients, values, rows = rng.normal(size=24), rng.normal(size=3000), np.arange(0, 3000, 7)
    np.testing.assert_allclose(design.times(coefficients), plain @ coefficients, atol=1e-10)
    np.testing.assert_allclose(design.transposed_times(values), values @ plain, atol=1e-10)
    np.testing.assert_allclose(design.rows(rows), plain[rows], atol=1e-10)


def test_the_metric_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    events = two_weight_events(50, 1, float)
    at = metric.MetricFit(*(0.5 * rng.normal(size=shape) for shape in (3, (3, 3), (6, 3), 1, 3, 6)))

    def objective(p):
        def kernel(points):
            return np.exp(-cdist(points @ p.metric, p.sites @ p.metric, "sqeuclidean") / (2 * 1.3**2))

        return (
            events.loss(p.intercept + events.X @ p.slopes + kernel(events.X) @ p.heights)
            + metric.PENALTY * p.heights @ kernel(p.sites) @ p.heights
            + metric._SCALE_RATE * np.exp(p.log_scales).sum()
            + metric._MIXING_PRECISION / 2 * ((p.mixing - np.eye(3)) ** 2).sum()
            + metric._SLOPE_PRECISION / 2 * (p.slopes**2).sum()
        )

    for name, slope in metric.gradient(at, events, 1.3)._asdict().items():
        step = 1e-6 * rng.normal(size=slope.shape)
        up, down = (objective(at._replace(**{name: getattr(at, name) + d})) for d in (step, -step))
        assert (up - down) / 2 == pytest.approx((slope * step).sum(), rel=1e-5), name


def test_thinning_is_unbiased():
    rng = np.random.default_rng(0)
    importance, values = rng.lognormal(sigma=2, size=500), rng.random(500)
    picks = [thin(importance, 100, phase) for phase in (np.arange(2000) + 0.5) / 2000]
    assert np.mean([values[rows] @ factors for rows, factors in picks]) == pytest.approx(values.sum(), rel=0.02)
    assert max(len(rows) for rows, _ in picks) <= 100


def test_a_rare_class_survives_condensing_and_splitting():
    is_signal = (np.arange(100_000) % 2000 == 0).astype(float)
    rng = np.random.default_rng(0)
    events = Rows(np.zeros((100_000, 1)), is_signal, 1 - is_signal)
    condensed = events.condensed(np.full(100_000, np.log(1 / 1999)), 50_000, rng)
    assert len(condensed) < 20_000
    assert condensed.w_signal.sum() / condensed.weights.sum() == pytest.approx(1 / 2000, rel=0.01)
    assert [part.rarer_rows for part in condensed.split(0.2, rng)] == [40, 10]


def test_rows_that_all_matter_are_all_kept():
    is_signal = (np.arange(30_000) % 2).astype(float)
    events = Rows(np.zeros((30_000, 1)), is_signal, 1 - is_signal)
    assert len(events.condensed(np.zeros(30_000), 50_000, np.random.default_rng(0))) == 30_000


@pytest.mark.parametrize("kind", SCALINGS)
@pytest.mark.parametrize("seed", range(5))
def test_scalings_standardize_and_keep_order(kind, seed):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=400)
    shapes = [normal, np.exp(3 * normal), rng.poisson(0.3, 400), np.where(normal > 1, -999, normal)]
    X, weights = np.column_stack([*shapes, np.full(400, 0.1)]), rng.lognormal(size=400)
    scaled = fit_scaling(X, weights, kind)(X)
    assert np.average(scaled, 0, weights) == pytest.approx(0, abs=1e-9)
    assert np.average(scaled**2, 0, weights) == pytest.approx([1, 1, 1, 1, 0])
    assert (np.diff(np.take_along_axis(scaled, X.argsort(axis=0), 0), axis=0) >= 0).all()


def test_scalings_match_their_definitions():
    X, weights = np.random.default_rng(0).gamma(2, size=(5000, 1)), np.linspace(1, 2, 5000)
    by_rank = fit_scaling(X, np.ones(5000), "rank")(X)[:, 0]
    assert np.std(by_rank - norm.ppf((rankdata(X) - 0.5) / 5000)) < 0.02
    by_log = fit_scaling(X, weights, "log")
    spread = np.sqrt(np.cov(np.log(X.T), aweights=weights, ddof=0))
    assert np.ptp(by_log(np.array([[1.0], [np.e]]))) == pytest.approx(1 / spread)
    assert np.isfinite(by_log(np.array([[0.0], [-1.0]]))).all()


def test_calibration_errors_describe_the_scatter():
    pulls = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        logit, weights = rng.normal(size=4000), rng.lognormal(sigma=0.5, size=4000)
        share = rng.beta(expit(logit), expit(-logit))
        result = calibration(logit, weights * share, weights * (1 - share))
        pulls.extend((result.observed - result.predicted) / result.error)
    assert (np.mean(pulls), np.std(pulls)) == pytest.approx((0, 1), abs=0.15)


def test_calibration_joins_bins_that_lack_a_class():
    logit = np.linspace(-5, 5, 100)
    assert calibration(logit, logit > 0, logit < 0).observed == pytest.approx([0])
