"""A parameter that acts through the weights, against sums over the events themselves."""

import pickle

import numpy as np
import pytest
from plain import poisson, worst_error, worst_surface_error
from scipy import stats
from scipy.special import logsumexp

import mixinfer as mi

RNG = np.random.default_rng(3)
ENERGY = np.exp(RNG.uniform(-1.5, 2.5, 20_000))
MEASURED = np.log(ENERGY) + RNG.normal(0, 0.3, len(ENERGY))
EDGES = np.array([-1.0, -0.3, 0.4, 1.1, 1.8])
BINS = np.searchsorted(EDGES, MEASURED, "right")
SIGNAL, BACKGROUND = 60 / ENERGY / (1 / ENERGY).sum(), 2000 * ENERGY**-2.7 / (ENERGY**-2.7).sum()
BACKGROUND_YIELDS = np.bincount(BINS, BACKGROUND)
COUNTS = np.array([1440, 530, 110, 24, 9, 3])
OBSERVED = np.repeat(np.append(-2, EDGES + 0.1), COUNTS)


def power_law(index):
    return ENERGY ** (2 - index)


def signal_yields(indices):
    return np.array([np.bincount(BINS, SIGNAL * power_law(each)) for each in indices])


def plain(mu, index):
    return poisson(COUNTS, mu[..., None] * signal_yields(index) + BACKGROUND_YIELDS)


def model_with(reweight, kind=mi.BinnedModel, **options):
    signal = mi.Sample(MEASURED, SIGNAL, variations={"index": reweight})
    options = {"b": mi.Relative(0), "exact_templates": True} | options
    return kind(signal, mi.Sample(MEASURED, BACKGROUND), *[EDGES] * (kind is mi.BinnedModel), **options)


@pytest.fixture(scope="module")
def model():
    return model_with(mi.Reweight(power_law, mi.Uniform(1, 3.5)))


def test_flux_against_index(model):
    surface = model.marginal_likelihood(OBSERVED, parameter=("mu", "index"))
    assert surface.bounds == {"mu": (0, np.inf), "index": (1, 3.5)}
    assert worst_surface_error(surface, plain) < 0.03


@pytest.mark.parametrize(
    ("prior", "density"), [(mi.Uniform(1, 3.5), stats.uniform(1, 2.5)), (mi.Normal(2.2, 0.2), stats.norm(2.2, 0.2))]
)
def test_it_is_integrated_out_under_its_prior(prior, density):
    curve = model_with(mi.Reweight(power_law, prior)).marginal_likelihood(OBSERVED, parameter="mu")
    points, weights = np.polynomial.legendre.leggauss(150)
    low, high = density.ppf(stats.norm.cdf([-5, 5]))
    index = low + (high - low) * (points + 1) / 2
    logs = density.logpdf(index) + np.log(weights)
    assert worst_error(curve, lambda mu: logsumexp(plain(mu[:, None], index) + logs, axis=1)) < 0.02


def test_its_own_curve_integrates_the_flux_out(model):
    curve, mu = model.marginal_likelihood(OBSERVED, parameter="index"), np.arange(0.005, 12, 0.01)[:, None]
    index = np.linspace(1, 3.5, 11)
    exact = logsumexp(plain(mu, index), axis=0)
    assert curve.log_ratio(index, 1.0) == pytest.approx(exact - exact[0], abs=0.01)


@pytest.mark.slow
def test_numpy_the_kernel_and_pytensor_give_the_events_own_yields(model):
    import pytensor.tensor as pt

    from mixinfer.likelihood import compiled

    core, index = model.rate_model("mu"), np.array([1.0, 1.37, 2.9, 3.5])
    expected = signal_yields(index).T
    assert core.parts(np, 1.0, index[None])[1] == pytest.approx(expected, rel=1e-6)
    assert compiled.parts(core, 1.0, index[None])[len(expected) :] == pytest.approx(expected, rel=1e-6)
    in_pytensor = core.parts(pt, pt.constant(1.0), pt.constant(index[None, 1:2]))[1].eval(mode="FAST_COMPILE")
    assert in_pytensor == pytest.approx(expected[:, 1:2], rel=1e-6)
    slopes = (plain(np.ones(4), index + 1e-5) - plain(np.ones(4), index - 1e-5)) / 2e-5
    assert compiled.gradient(core, COUNTS, 1.0, index[None])[0] == pytest.approx(slopes, rel=1e-4)


def test_a_narrow_peak_that_moves_through_the_bins():
    centres = np.arange(100.5, 160)

    def peak(mass):
        return np.exp(-((centres - mass) ** 2) / 8) * 12

    signal = mi.Histogram(np.full(60, 1 / 3), variations={"mass": mi.Reweight(peak, mi.Uniform(110, 150))})
    counts = np.random.default_rng(1).poisson(30 + peak(131))
    surface = mi.HistogramModel(signal, np.full(60, 30.0)).marginal_likelihood(counts, parameter=("mu", "mass"))
    assert (
        worst_surface_error(surface, lambda mu, mass: poisson(counts, 30 + mu[:, None] * peak(mass[:, None]) / 3))
        < 0.05
    )


def test_keep_total_changes_only_the_shape():
    core = model_with(mi.Reweight(power_law, mi.Uniform(1, 3.5), keep_total=True)).rate_model("s")
    expected = signal_yields([3.0])[0]
    assert core.parts(np, 10.0, np.array([[3.0]]))[1][:, 0] == pytest.approx(10 * expected / expected.sum(), rel=1e-6)


def test_a_background_shares_the_name_and_events_of_weight_zero_are_left_out():
    weights, undefined = np.where(ENERGY > 10, 0, BACKGROUND), np.where(ENERGY > 10, np.nan, 1)
    tilt = mi.Reweight(lambda tilt: undefined * ENERGY**tilt, mi.Normal(0, 0.05))
    samples = [mi.Sample(MEASURED, each, variations={"tilt": tilt}) for each in (weights / 20, weights)]
    core = mi.BinnedModel(*samples, EDGES, b=mi.Relative(0), exact_templates=True).rate_model("mu")
    assert core.rows == ("tilt",)
    assert core.rates(np, 1.0, np.array([[0.1]]))[:, 0] == pytest.approx(
        np.bincount(BINS, 1.05 * weights * ENERGY**0.1)
    )


def test_the_function_is_not_called_once_the_model_is_built(model):
    calls = []
    built = model_with(mi.Reweight(lambda index: calls.append(index) or power_law(index), mi.Uniform(1, 3.5)))
    before = len(calls)
    assert built.fit(OBSERVED).values == pickle.loads(pickle.dumps(model)).fit(OBSERVED).values
    assert len(calls) == before <= 33


@pytest.mark.parametrize("kind", [mi.BinnedModel, mi.UnbinnedModel])
def test_finite_simulation_finds_the_index(kind):
    model = model_with(mi.Reweight(power_law, mi.Uniform(1, 3.5)), kind, exact_templates=False)
    rng = np.random.default_rng(0)
    observed = np.repeat(MEASURED, rng.poisson(BACKGROUND + 5 * SIGNAL * power_law(1.5)))
    fit = model.fit(observed, parameter="mu")
    assert abs(fit.values["index"] - 1.5) < 3 * fit.errors["index"] < 0.5


def test_it_cannot_be_held_outside_its_range(model):
    with pytest.raises(ValueError, match=r"from 1 to 3\.5"):
        model.with_priors({"index": 4.0}).marginal_likelihood(OBSERVED)
    held = model.with_priors({"index": 3.0}).marginal_likelihood(OBSERVED, parameter="mu")
    assert worst_error(held, lambda mu: plain(mu, np.full(len(mu), 3.0))) < 1e-3


@pytest.mark.parametrize(
    ("function", "prior", "message"),
    [
        (power_law, mi.Flat(), "proper prior"),
        (power_law, 2.0, "proper prior"),
        (lambda index: ENERGY[1:], mi.Uniform(1, 3), "must give 20000 factors"),
        (lambda index: index - ENERGY, mi.Uniform(1, 3), "is negative in rows"),
        (lambda index: np.where(index < ENERGY, np.nan, 1), mi.Uniform(1, 3), "NaN or infinite"),
        (lambda index: 1 + (index > 2.1), mi.Uniform(1, 3), r"do not change smoothly near 2\.[01]"),
        (lambda index: index - 1, mi.Uniform(1, 3), "leaves no events at 1"),
    ],
)
def test_bad_functions_and_priors_are_refused(function, prior, message):
    with pytest.raises(ValueError, match=f"'index' of signal: .*{message}"):
        model_with(mi.Reweight(function, prior))


def test_what_cannot_hold_it_says_so(model):
    for ask in (
        lambda: mi.to_workspace(model, OBSERVED),
        lambda: mi.optimize_cut(*model.samples.values()),
    ):
        with pytest.raises(ValueError, match="Reweight"):
            ask()


def test_a_histograms_factors_follow_its_own_categories():
    hist = pytest.importorskip("hist")

    def filled(names, counts):
        return hist.Hist(hist.axis.StrCategory(names)).fill(np.repeat(names, counts))

    tilt = mi.Reweight(lambda tilt: np.array([2.0, 1.0]) ** tilt, mi.Uniform(-1, 1))
    background = mi.Histogram(filled(["b", "a"], [10, 30]), variations={"tilt": tilt})
    core = mi.HistogramModel(filled(["a", "b"], [1, 1]), background, exact_templates=True).rate_model()
    assert dict(zip(core.bins, core.rates(np, 0.0, np.ones((1, 1)))[:, 0], strict=True)) == pytest.approx(
        {"a": 30, "b": 20}
    )


def test_likely_slips():
    with pytest.raises(TypeError, match="a function and then a prior"):
        mi.Reweight(mi.Uniform(1, 3), power_law)
    whole_weights = model_with(mi.Reweight(lambda index: SIGNAL / 100 * power_law(index), mi.Uniform(1, 3)))
    assert "not new weights" in whole_weights.findings[0].message
    thin = model_with(
        mi.Reweight(lambda index: np.exp(index * np.arange(20_000) / 20), mi.Uniform(0, 0.3)), exact_templates=False
    )
    assert any("few simulated events" in each.message for each in thin.findings)
