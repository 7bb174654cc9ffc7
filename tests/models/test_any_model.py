"""Other priors, joins and expected results, for published models and our own."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats
from workspaces import modifier, rate, sample, shape, workspace

import mixinfer as mi

MU, TOP, LUMI = modifier("mu_sig", "normfactor"), modifier("mu_top", "normfactor"), modifier("lumi", "lumi")
SETTINGS = [{"name": "lumi", "auxdata": [1], "sigmas": [0.05], "inits": [1], "bounds": [[0.75, 1.25]]}]
CHANNELS = {
    "high": [
        sample("signal", [2, 5], MU, LUMI, rate("jes", 0.9, 1.1)),
        sample("top", [9, 3], TOP, shape("jes", [8, 3], [11, 3.5]), modifier("stat", "staterror", [1, 0.5])),
    ],
    "low": [sample("top", [100], TOP, LUMI, rate("jer", 0.95, 1.04), rate("jes", 0.97, 1.02))],
}
OBSERVED = {"high": [20, 9], "low": [200]}
POINTS = np.array([0.5, 1.0, 2.0])


def published(names=("high", "low"), settings=(), observed=OBSERVED):
    channels, counts = ({name: each[name] for name in names} for each in (copy.deepcopy(CHANNELS), observed))
    return mi.read_workspace(workspace(channels, counts, [*SETTINGS, *settings], "mu_sig"))


def profile(model, observed):
    """A profile has no noise, so it shows small differences."""
    return model.profile_likelihood(observed).log_ratio(POINTS)


@pytest.mark.parametrize(
    ("priors", "settings"),
    [
        ({"mu_top": 1.8}, [{"name": "mu_top", "fixed": True, "inits": [1.8]}]),
        ({"mu_top": mi.Uniform(0, 1.9)}, [{"name": "mu_top", "bounds": [[0, 1.9]]}]),
        ({"je?": 0, "jer": mi.Normal(1, 1)}, [{"name": "jes", "fixed": True}, {"name": "jer", "auxdata": [1]}]),
        ({"stat": mi.Normal(1, 0.4)}, [{"name": "stat", "sigmas": [0.4, 0.4]}]),
        ({"stat[1]": mi.Normal(1, 0.4)}, [{"name": "stat", "sigmas": [1 / 9, 0.4]}]),
        ({"st*": 1}, [{"name": "stat", "fixed": True}]),
    ],
)
def test_with_priors_equals_editing_the_file(priors, settings):
    (model, observed), edited = published(), published(settings=settings)[0]
    before, other = repr(model), model.with_priors(priors)
    curves = [each.marginal_likelihood(observed).log_ratio(POINTS) for each in (other, edited)]
    np.testing.assert_allclose(*curves, atol=0.03)
    np.testing.assert_allclose(profile(other, observed), profile(edited, observed), atol=2e-3)
    assert (other.totals(), other._fixed("mu"), repr(model)) == (edited.totals(), edited._fixed("mu"), before)


def test_a_fixed_parameter_can_be_freed():
    model, observed = published(settings=[{"name": "jes", "fixed": True}, {"name": "mu_top", "fixed": True}])
    freed = model.with_priors({"jes": mi.Normal(0, 1), "mu_top": mi.Flat()})
    np.testing.assert_allclose(profile(freed, observed), profile(*published()), atol=2e-3)
    assert not freed.marginal_likelihood(observed).record.fixed


def test_a_narrow_normal_factor_on_the_signal_leaves_a_limit():
    spec = workspace({"one": [sample("s", [1], MU, TOP), sample("b", [3])]}, {"one": [0]}, poi="mu_sig")
    model, observed = mi.read_workspace(spec)
    curve = model.with_priors({"mu_top": mi.Normal(1, 0.02)}).marginal_likelihood(observed)
    assert curve.upper_limit(0.9) == pytest.approx(np.log(10), rel=3e-3)


def own(**options):
    background = mi.Histogram([30.0, 8.0], variations={"jes": ([28.0, 7.0], [33.0, 9.0])})
    return mi.HistogramModel(mi.Histogram([2.0, 6.0]), background, **options)


@pytest.mark.parametrize(
    ("first", "priors"),
    [
        ({"b": 38.0}, {"b": mi.Gamma(38, 5), "efficiency": mi.LogNormal(1, 0.2)}),
        ({"b": mi.Gamma(30, 5)}, {"b": mi.Relative(0.1)}),
        ({"b": 3.0}, {"b": mi.Relative(0)}),
        ({"b": 38.0}, {"b": 5.0, "efficiency": 80.0}),
        ({"b": mi.Relative(0.1), "efficiency": mi.Beta(0.5, 0.1)}, {"b": 36.0, "efficiency": 0.8}),
        ({"b": mi.Gamma(38, 5)}, {"b": stats.lognorm(0.1, scale=40)}),
        ({}, {"b": mi.Normal(38, 15)}),
    ],
)
def test_with_priors_equals_building_our_own_model_so(first, priors):
    other = pickle.loads(pickle.dumps(own(**first).with_priors(priors)))
    curves = [each.marginal_likelihood([33, 14]) for each in (other, own(**priors))]
    assert curves[0].upper_limit() == pytest.approx(curves[1].upper_limit(), rel=3e-3)
    assert (curves[0].record.fixed, curves[0].findings) == (curves[1].record.fixed, curves[1].findings)


@pytest.mark.parametrize("kind", [mi.BinnedModel, mi.UnbinnedModel])
@pytest.mark.parametrize("first", [300.0, mi.Gamma(800, 40)])
def test_a_relative_prior_is_relative_to_the_simulation_whatever_b_was(kind, first):
    rng, prior = np.random.default_rng(0), mi.Relative(0.05)
    samples = mi.Sample(rng.normal(2, 1, 5000), total=20), mi.Sample(rng.normal(0, 1, 20_000), total=1000)
    changed, built = kind(*samples, b=first).with_priors({"b": prior}), kind(*samples, b=prior)
    observed = rng.normal(0, 1, 1000)
    np.testing.assert_allclose(profile(changed, observed), profile(built, observed), atol=2e-3)
    assert (type(changed), changed.findings) == (kind, ())


def test_other_priors_keep_the_doubt_about_a_thin_simulation():
    rng = np.random.default_rng(0)
    samples = rng.normal(2, 1, 5000), mi.Sample(rng.normal(0, 1, 300), variations={"x": 0.01})

    def doubts(model):
        return [each.kind for each in model.record(model.rate_model("s"), None).findings]

    many, few = (mi.BinnedModel(*samples, b=b) for b in (10_000.0, 3.0))
    assert doubts(many.with_priors({"x": mi.Normal(0, 1.1)})) == doubts(few.with_priors({"b": 1e4})) == ["simulation"]
    assert doubts(many.with_priors({"b": 3.0})) == doubts(few) == []


def test_a_supplied_ratio_takes_other_priors_and_joins():
    def supplied(b):
        return mi.UnbinnedModel.from_densities(stats.uniform(2, 1), stats.uniform(1, 3), b=b, signal=5)

    scores, wide = np.linspace(1.1, 3.9, 12), mi.Gamma(10, 4, name="b")
    changed = supplied(mi.Gamma(10, 1, name="b")).with_priors({"b": wide})
    np.testing.assert_allclose(profile(changed, scores), profile(supplied(wide), scores), atol=1e-6)
    joint = mi.JointModel({"a": changed, "c": mi.CountingModel(mi.Gamma(10, 4), signal=5)}, shared={"c.b": "b"})
    assert joint.marginal_likelihood([scores, 12]).nuisances == {"b": "Gamma(10 ± 4)"}
    assert "b ~ Gamma(10 ± 4)" in repr(joint)
    assert joint.fit({"c": 15}, channels=["c"], fixed={"b": 10}).values["mu"] == pytest.approx(1, abs=1e-3)


def test_changed_priors_reach_joins_and_pseudo_experiments():
    fixed = own(b=38.0).with_priors({"j*": 1.0})
    shifted = mi.HistogramModel(mi.Histogram([2.0, 6.0]), mi.Histogram([33.0, 9.0]), b=42.0)
    limits = [mi.pseudo_experiments(each, s=0, size=20).upper_limit(0.9) for each in (fixed, shifted)]
    np.testing.assert_allclose(*limits, rtol=1e-3)
    with pytest.raises(TypeError, match="from with_priors cannot be exported"):
        mi.to_workspace(fixed, [33, 14])
    joint = mi.JointModel({"a": own(b=mi.Gamma(38, 3)).with_priors({"b": mi.Gamma(38, 6)}), "c": own(b=38.0)})
    curve = joint.with_priors({"c.b": mi.Gamma(38, 1), "jes": 0}).marginal_likelihood([[33, 14]] * 2)
    assert curve.nuisances == {"a.b": "Gamma(38 ± 6)", "c.b": "Gamma(38 ± 1)"}


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"JES": 0}, "Did you mean 'jes'"),
        ({"btag*": 0}, "No free parameter matches"),
        ({"mu_sig": 1}, "parameter of interest"),
        ({"mu_top": -1}, "0 or more"),
        ({"jes": mi.Flat()}, "no negative values"),
        ({"lumi": mi.Normal(2, 0.01)}, "next to no probability within its bounds"),
    ],
)
def test_wrong_priors_are_refused(priors, message):
    with pytest.raises(ValueError, match=message):
        published()[0].with_priors(priors)


@pytest.mark.parametrize("shared", ["*", ["jes", "lumi", "mu_top", "mu_sig"], ["je*", {"a.lumi": "c.lumi"}, "mu_top"]])
def test_a_split_workspace_joins_to_its_own_curve(shared):
    (high, first), (low, second), (whole, observed) = published(["high"]), published(["low"]), published()
    joint, data = mi.JointModel({"a": high, "c": low}, shared=shared), {"a": first, "c": second}
    curve = joint.marginal_likelihood(data)
    assert set(curve.nuisances) == {"jes", "lumi", "mu_top", "a.stat", "c.jer"}
    assert not curve.findings
    np.testing.assert_allclose(
        curve.log_ratio(POINTS), whole.marginal_likelihood(observed).log_ratio(POINTS), atol=0.03
    )
    np.testing.assert_allclose(profile(joint, data), profile(whole, observed), atol=1e-3)
    for name in ("c.low", "c"):
        assert joint.fit({"c": second}, channels=[name]).values["mu_top"] == pytest.approx(2, rel=1e-3)


def test_models_with_nothing_shared_multiply():
    (model, observed), mine = published(), own(b=38.0)
    curves = [model.marginal_likelihood(observed)] * 2 + [mine.marginal_likelihood([33, 14], parameter="mu")]
    joint = mi.JointModel({"both": mi.JointModel([model, model]), "mine": mine})
    curve = joint.marginal_likelihood({"both": [observed, observed], "mine": [33, 14]})
    assert {"both.channel1.jes", "both.channel2.jes", "jes"} <= set(curve.nuisances)
    np.testing.assert_allclose(curve.log_ratio(POINTS), sum(each.log_ratio(POINTS) for each in curves), atol=0.06)


def test_sharing_with_our_own_model_and_its_faults():
    model, observed = published()
    mine = own(b=38.0, efficiency=mi.Normal(1, 0.05))
    joint = mi.JointModel({"pub": model, "mine": mine}, shared=["jes", {"efficiency": "lumi"}])
    data = {"pub": observed, "mine": [33, 14]}
    assert set(joint.rate_model().slices) == {"jes", "lumi", "pub.jer", "pub.stat", "pub.mu_top"}
    assert mi.check(joint, data).p_value > 0.05
    table = mi.prior_sensitivity(joint, data, {"jes": [0.0]}).table
    assert table["upper_limit"][1] == pytest.approx(
        joint.with_priors({"jes": 0}).marginal_likelihood(data).upper_limit(), rel=0.01
    )
    assert "Only one of the models has 'jer'" in mi.JointModel([model, mine], shared=["jer"]).findings[0].message
    for others, shared, message in [
        (
            mine,
            {"channel2.jes": "lumi"},
            r"'lumi' is Normal\(1 ± 0.05\).* in 'channel1', but Normal\(0 ± 1\) in 'channel2'",
        ),
        (model.with_priors({"jes": 0}), ["jes"], "but fixed at 0 in 'channel2'"),
        (model.with_priors({"jes": mi.Normal(0, 1.02)}), "*", "Give both the same prior"),
        (model, ["lumy"], "Did you mean 'lumi'"),
        (model, {"jes": "jer"}, "different parameters of 'channel1'"),
        (mi.CountingModel(3.0), ["jes"], "give every signal weights or a total"),
    ]:
        with pytest.raises(ValueError, match=message):
            mi.JointModel([model, others], shared=shared)


def test_expected_results_take_free_factors_from_the_control_channels():
    for counts in ([20, 9], [0, 90]):
        model, _ = published(observed=OBSERVED | {"high": counts})
        assert model.free_values() == {"mu_top": pytest.approx(2, rel=1e-3)}
        assert model.asimov(1.0)["high"] == pytest.approx([20, 11], rel=1e-3)
    joint = mi.JointModel({"a": published(["high"])[0], "c": published(["low"])[0], "mine": own(b=38.0)}, shared="*")
    for each, nuisances, low in ((model, "fixed", 200), (joint, "prior", 200), (model, {"mu_top": 1}, 100)):
        study = mi.pseudo_experiments(each, mu=0, size=2, nuisances=nuisances)
        assert study._plan.truth.expected()[0, 2] == pytest.approx(low, rel=1e-3)


def test_without_a_control_channel_the_signal_is_left_free():
    spec = workspace({"one": [sample("s", [0, 5], MU), sample("b", [10, 3], TOP)]}, {"one": [30, 24]}, poi="mu_sig")
    assert mi.read_workspace(spec)[0].free_values() == {"mu_top": pytest.approx(3, rel=1e-3)}
    spec = workspace({"one": [sample("s", [5], MU), sample("b", [10], TOP)]}, {"one": [30]}, poi="mu_sig")
    assert mi.read_workspace(spec)[0].asimov()["one"] == pytest.approx([10], rel=1e-3)


def test_factors_that_one_control_bin_cannot_tell_apart_still_match_it():
    samples = [sample("top", [90], TOP), sample("W", [10], modifier("mu_W", "normfactor"))]
    spec = workspace({"SR": [sample("s", [5], MU), *samples], "CR": samples}, {"SR": [9], "CR": [182]}, poi="mu_sig")
    assert mi.read_workspace(spec)[0].free_values() == pytest.approx({"mu_top": 1.9, "mu_W": 1.1}, rel=0.01)


def test_a_join_keeps_a_negative_range_and_never_shares_simulation():
    settings = [{"name": "mu_sig", "bounds": [[-1, 9]]}]
    high, low = (published([name], settings)[0] for name in CHANNELS)
    assert mi.JointModel([high, low], shared="*").rate_model().bounds[0] == pytest.approx(-3 / 5)
    assert {"channel1.stat", "channel2.stat"} < set(mi.JointModel([high, high], shared=["stat"]).rate_model().slices)


@pytest.mark.slow
def test_a_join_with_changed_priors_goes_to_pymc():
    (model, observed), mine = published(), own(b=mi.Gamma(38, 4))
    joint = mi.JointModel({"pub": model, "mine": mine}, shared=["jes"]).with_priors({"pub.stat[0]": mi.Gamma(1, 0.2)})
    data = {"pub": observed, "mine": [33, 14]}
    translated, core = joint.to_pymc(data), joint.rate_model()
    values = {name: np.full(len(core.rows[rows]), 0.9 + rows.start / 20) for name, rows in core.slices.items()}
    inputs = {translated[name]: each if translated[name].ndim else each[0] for name, each in values.items()}
    found = translated["rate"].eval(inputs | {translated["mu"]: 1.5}, mode="FAST_COMPILE")
    np.testing.assert_allclose(found, core.rates(np, 1.5, core.vector(values))[:, 0], rtol=1e-6)
