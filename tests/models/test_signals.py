"""Several signals, together and each with a strength of its own."""

import numpy as np
import pytest
from plain import poisson, worst_error, worst_surface_error
from scipy.special import logsumexp

import mixinfer as mi

GGH, VBF, BACKGROUND = np.array([12, 6, 1.0]), np.array([1, 2, 5.0]), np.array([100, 30, 3.0])
COUNTS = np.array([120, 38, 11])


def plain(ggh, vbf):
    return poisson(COUNTS, ggh[..., None] * GGH + vbf[..., None] * VBF + BACKGROUND)


@pytest.fixture(scope="module")
def model():
    return mi.HistogramModel({"ggH": GGH, "VBF": VBF}, BACKGROUND)


def test_one_mu_scales_them_all(model):
    curve = model.marginal_likelihood(COUNTS)
    assert worst_error(curve, lambda mu: plain(mu, mu)) < 1e-3
    assert curve.to("s").peak == pytest.approx(27 * curve.peak)


def test_the_surface_of_two_strengths(model):
    assert worst_surface_error(model.marginal_likelihood(COUNTS, parameter=("mu_ggH", "mu_VBF")), plain) < 0.03


def test_one_strength_with_the_other_integrated_out_or_held(model):
    curve, other = model.marginal_likelihood(COUNTS, parameter="mu_VBF"), np.arange(0.0005, 10, 0.001)
    assert worst_error(curve, lambda vbf: logsumexp(plain(other, vbf[:, None]), axis=1)) < 0.01
    assert (curve.parameter, dict(curve.nuisances)) == ("mu_VBF", {"mu_ggH": "flat"})
    surface = model.marginal_likelihood(COUNTS, parameter=("mu_ggH", "mu_VBF"))
    assert worst_error(surface.at(mu_ggH=1.0), lambda vbf: plain(np.ones(1), vbf)) < 0.1


def test_the_fit_gives_each_strength(model):
    counts = 2 * GGH + 3 * VBF + BACKGROUND
    assert model.fit(counts, parameter="mu_ggH").values == pytest.approx({"mu_ggH": 2, "mu_VBF": 3}, rel=1e-3)
    assert model.fit(counts, fixed={"mu_VBF": 3}).values == pytest.approx({"mu_ggH": 2}, rel=1e-3)


def test_each_keeps_its_variations_and_its_finite_size():
    signals = {"ggH": mi.Histogram(GGH, variations={"scale": 0.2}), "VBF": mi.Histogram(VBF, VBF / 20)}
    core = mi.HistogramModel(signals, BACKGROUND).rate_model()
    assert set(core.slices) == {"scale", "VBF_simulation"}
    nominal, varied = (core.yields(1.0, core.vector({"scale": each}))[0] for each in (0, 1))
    assert (nominal[0][:, 0], varied[0][:, 0]) == (pytest.approx(GGH), pytest.approx(1.2 * GGH))
    assert varied[1] == pytest.approx(nominal[1])
    assert nominal[1].sum() == pytest.approx(VBF.sum())


def test_channels_share_strengths_by_name():
    first = mi.HistogramModel({"ggH": GGH[:2], "VBF": VBF[:2]}, BACKGROUND[:2])
    second = mi.HistogramModel({"VBF": VBF[2:], "ggH": [0.0]}, BACKGROUND[2:])
    surface = mi.JointModel([first, second]).marginal_likelihood(
        [COUNTS[:2], COUNTS[2:]], parameter=("mu_VBF", "mu_ggH")
    )
    ggh = GGH * [1, 1, 0]
    assert (
        worst_surface_error(surface, lambda b, a: poisson(COUNTS, np.outer(a, ggh) + np.outer(b, VBF) + BACKGROUND))
        < 0.03
    )


@pytest.mark.parametrize("kind", ["binned", "unbinned", "on and off"])
def test_models_of_scores_find_both_strengths(kind):
    rng = np.random.default_rng(5)
    signals = {
        "near": mi.Sample(rng.normal(1, 0.4, 20_000), total=100),
        "far": mi.Sample(rng.normal(2.5, 0.4, 20_000), total=20),
    }
    background = rng.normal(0, 1, 100_000)
    observed = np.concatenate([rng.normal(0, 1, 2000), rng.normal(1, 0.4, 300), rng.normal(2.5, 0.4, 100)])
    model = {
        "binned": lambda: mi.BinnedModel(signals, background),
        "unbinned": lambda: mi.UnbinnedModel(signals, background),
        "on and off": lambda: mi.OnOffModel(signals, background, ratio=50),
    }[kind]()
    fit = model.fit(observed, parameter="mu_near")
    for name, truth in (("mu_near", 3), ("mu_far", 5)):
        assert abs(fit.values[name] - truth) < 3 * fit.errors[name] < 0.6 * truth
    assert model.fit(observed).valid


def test_pseudo_experiments_draw_from_each_signal():
    rng = np.random.default_rng(0)
    signals = {"a": mi.Sample(rng.normal(1, 1, 3000), total=30), "b": mi.Sample(rng.normal(3, 1, 3000), total=10)}
    background = mi.Sample(rng.normal(0, 1, 5000), total=100)
    options = {"b": mi.Relative(0), "exact_templates": True}
    source, other = (mi.BinnedModel(signals, background, each, **options) for each in ([1.0], [0.0, 2.0]))
    study = mi.pseudo_experiments(other, mu=1.0, source=source, progress=False)
    expected = sum(
        np.histogram(each.scores, [-9, 0, 2, 9], weights=each.weights)[0] for each in (*signals.values(), background)
    )
    assert (np.abs(study.counts.mean(axis=0) - expected) < 3.5 * np.sqrt(expected / len(study))).all()  # Poisson errors


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: mi.HistogramModel({}, BACKGROUND), "is empty"),
        (lambda: mi.HistogramModel({"ttbar": GGH}, {"ttbar": BACKGROUND}), "a name of its own"),
        (lambda: mi.BinnedModel({"a": [1.0, 2], "b": [2.0, 3]}, [0.0, 1]), "Adding up several signals"),
        (
            lambda: mi.HistogramModel({"a": GGH, "b": VBF}, BACKGROUND).marginal_likelihood(
                COUNTS, parameter=("mu", "mu_a")
            ),
            "all the signals at once",
        ),
        (
            lambda: mi.HistogramModel({"ggH": GGH, "b": VBF}, BACKGROUND).marginal_likelihood(
                COUNTS, parameter="mu_ggh"
            ),
            "Did you mean 'mu_ggH'",
        ),
    ],
)
def test_bad_input_is_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()
