"""What new users get wrong, and what they try next."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from analysis_tools import refusal
from scipy import integrate, special, stats
from workspaces import modifier, sample, workspace

import mixinfer as mi
from mixinfer.samples.scores import observed_scores

RNG = np.random.default_rng(5)
SIGNAL = mi.Sample(RNG.normal(2, 1, 5000), total=30)
BACKGROUND = mi.Sample(RNG.normal(0, 1, 20_000), total=2000)
OBSERVED = np.append(RNG.normal(2, 1, 30), RNG.normal(0, 1, 2000))
B = mi.Gamma(2000, 60)
MODELS = [mi.BinnedModel, mi.UnbinnedModel]


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("kept", [0, 1000])
def test_far_too_few_events(make, kept):
    with pytest.warns(
        RuntimeWarning, match=f"does not describe the data.* {kept} events were observed, against (1999|200)"
    ) as seen:
        curve = make(SIGNAL, BACKGROUND, b=B).marginal_likelihood(OBSERVED[30 : 30 + kept])
    assert str(seen[0].message) in curve.notes
    assert seen[0].filename == __file__


def test_the_background_above_the_cut_given_as_b():
    with pytest.warns(RuntimeWarning, match="does not describe the data"):
        curve = mi.BinnedModel(SIGNAL, BACKGROUND, 2.5, b=mi.Gamma(12, 2)).marginal_likelihood(OBSERVED)
    assert "b is 12, though the simulation predicts 2000" in curve.notes[0]


def test_right_models_give_no_warning_of_misfit():
    rng = np.random.default_rng(0)
    for _ in range(60):
        yields = rng.lognormal(rng.uniform(-2, 8), 1, rng.integers(1, 12))
        model = mi.HistogramModel(rng.uniform(0.1, 1, len(yields)), yields, b=mi.Relative(0.3))
        counts = rng.poisson(yields * rng.gamma(1 / 0.09, 0.09))
        assert not model.marginal_likelihood(counts, method="direct").notes


@pytest.mark.parametrize("use", [*MODELS, mi.optimize_cut])
def test_swapped_samples(use):
    with pytest.raises(ValueError, match=r"9[78]% of the background .* swapped"):
        use(BACKGROUND, SIGNAL)


@pytest.mark.parametrize(
    ("scale", "strays"),
    [
        (np.positive, [999] * 12),
        (np.positive, [999, -999]),
        (np.positive, [-999.9]),
        (np.positive, [3.4e38]),
        (np.positive, [14.5] * 3),
        (special.expit, [-1]),
        (special.expit, [2, 2]),
        (np.exp, [-999]),
        (np.exp, [9999]),
    ],
)
def test_placeholders_among_the_scores(scale, strays):
    samples = [mi.Sample(scale(each.scores), each.weights) for each in (SIGNAL, BACKGROUND)]
    for count in (mi.BinnedModel(*samples).counts, mi.UnbinnedModel(*samples).counts, mi.optimize_cut(*samples).count):
        with pytest.raises(ValueError, match=r"rows? 2030.* placeholders"):
            count(np.append(scale(OBSERVED), strays))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.pareto(0.7, n),
        lambda rng, n: np.exp(rng.normal(0, 6, n)).astype(np.float32),
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: np.ceil(rng.lognormal(2, 1.5, n)),
        lambda rng, n: rng.exponential(1, n).round(1),
    ],
)
def test_heavy_tails_are_no_placeholders(draw):
    rng = np.random.default_rng(0)
    for _ in range(100):
        assert len(observed_scores(draw(rng, 2000), [mi.Sample(draw(rng, 2000))])) == 2000


def test_a_cut_refuses_another_scale_but_takes_the_top_alone():
    cut = mi.optimize_cut(SIGNAL, BACKGROUND)
    for scale in (special.expit, np.exp, lambda x: x / 20 + 1):
        with pytest.raises(ValueError, match="do not look like the simulation"):
            cut.count(scale(OBSERVED))
    for floor in (0, 1.5, cut.threshold):
        assert cut.count(OBSERVED[floor <= OBSERVED]) == np.sum(cut.threshold <= OBSERVED)


def test_shifted_scores_are_not_taken_for_weights():
    scores = special.expit(BACKGROUND.scores)
    sides = [special.expit(BACKGROUND.scores + shift) for shift in (-0.1, 0.1)]
    with pytest.raises(ValueError, match=r"Variation 'e'.* look like their scores"):
        mi.Sample(scores, total=2000, variations={"e": sides})


def test_sides_by_name():
    sides = {"up": 1.2, "down": 0.9}
    assert mi.Sample([1, 2], variations={"e": sides}).variations["e"] == (0.9, 1.2)
    assert mi.Histogram([1, 2], variations={"e": sides}).variations["e"].sides == [0.9, 1.2]
    assert mi.Events({"x": [1, 2]}, variations={"e": sides}).variations["e"] == (0.9, 1.2)
    with pytest.raises(ValueError, match="'down' and 'up'"):
        mi.Sample([1, 2], variations={"e": {"hi": 1.2, "lo": 0.9}})


def test_a_percentage_is_no_efficiency():
    for command in ("count 7", "study"):
        assert "Write 0.8 for that share, or 1+-80%" in refusal(f"{command} --b 3 --efficiency 80%")
    assert "80% is 0.8" in mi.CountingModel(3, 80).marginal_likelihood(7).notes[0]


def test_the_same_events_do_not_count_twice_in_a_joint_model():
    joint = mi.JointModel([make(SIGNAL, BACKGROUND, b=B) for make in MODELS])
    for run in (joint.marginal_likelihood, joint.fit):
        with pytest.raises(ValueError, match="same observed events"):
            run([OBSERVED, OBSERVED[::-1]])


def test_labelled_data_are_matched_to_channels_by_name():
    channels = {
        name: [sample("s", [1], modifier("mu", "normfactor")), sample("b", [b])]
        for name, b in (("few", 3), ("many", 40))
    }
    published = mi.read_workspace(workspace(channels, {"few": [3], "many": [41]}))[0]
    own = mi.JointModel({"few": mi.CountingModel(3.0), "many": mi.CountingModel(40.0)})
    years = mi.JointModel({2016: mi.CountingModel(3.0), 2017: mi.CountingModel(40.0)})
    swapped = pd.Series({"many": 43, "few": 4})
    for model, data in ((published, swapped), (own, swapped), (own, pd.Series([4, 43])), (years, {2017: 43, 2016: 4})):
        exact = 4 * np.log1p(2 / 3) + 43 * np.log1p(2 / 40) - 4
        assert model.marginal_likelihood(data).log_ratio(2) == pytest.approx(exact, abs=1e-3)
    assert years.fit({2017: 43}, channels=[2017]).values["s"] == pytest.approx(3, abs=1e-2)


@pytest.mark.parametrize("other", [mi.CountingModel(30.0), mi.CountingModel(3.0, 0.1)])
def test_a_check_refuses_the_curve_of_other_known_values(other):
    with pytest.raises(ValueError, match="not the marginal likelihood of this model"):
        mi.check(other, 7, curve=mi.CountingModel(3.0).marginal_likelihood(7))


def test_a_prior_with_several_means_is_refused():
    with pytest.raises(ValueError, match="b takes one distribution"):
        mi.CountingModel(mi.Gamma([3, 4], [1, 1]))


def test_the_same_events_do_not_count_twice(tmp_path):
    binned, unbinned = (make(SIGNAL, BACKGROUND, b=B) for make in MODELS)
    (binned.marginal_likelihood(OBSERVED) * mi.CountingModel(3).marginal_likelihood(4)).save(tmp_path / "c.json")
    with pytest.raises(ValueError, match="same observed events"):
        mi.load(tmp_path / "c.json") * unbinned.marginal_likelihood(OBSERVED[::-1])
    saved, other = mi.load(tmp_path / "c.json"), unbinned.marginal_likelihood(OBSERVED + 1e-9)
    assert (saved * other).log_ratio(5) == pytest.approx(saved.log_ratio(5) + other.log_ratio(5), abs=1e-3)


def test_a_curve_saved_without_fingerprints_loads(tmp_path):
    curve = mi.BinnedModel(SIGNAL, BACKGROUND, b=B).marginal_likelihood(OBSERVED)
    curve.save(path := tmp_path / "c.json")
    saved = json.loads(path.read_text()) | {"version": 1}
    path.write_text(json.dumps({key: each for key, each in saved.items() if key not in ("events", "findings")}))
    assert mi.load(path).to_dict() == curve.to_dict()


def test_experiments_that_predict_different_signals_multiply_in_mu():
    small, large = (mi.CountingModel(4 * k, signal=5 * k).marginal_likelihood(9 * k) for k in (1, 10))
    with pytest.raises(ValueError, match="s = 5 and the other 50"):
        small * large
    assert (small.to("mu") * large.to("mu")).peak == pytest.approx(1, abs=1e-3)


def test_a_product_numbers_its_experiments():
    a, b, c, d = (mi.CountingModel(3).marginal_likelihood(n) for n in range(4))
    assert ((a * b) * (c * d)).record.totals == {f"observed [{n + 1}]": n for n in range(4)}


@pytest.mark.parametrize(("sd", "mean_signal"), [(0.05, 1.26), (0.13, math.inf)])
def test_a_normal_efficiency_far_from_zero_gives_a_limit(sd, mean_signal):
    # With b = 0 and no events, the posterior's tail is E[exp(−sε)/ε] / E[1/ε].
    def mean(s):
        return integrate.quad(lambda e: math.exp(-s * e) / e * stats.norm.pdf(e, 0.8, sd), 1e-12, 2, points=[0.8])[0]

    curve = mi.CountingModel(0, mi.Normal(0.8, sd)).marginal_likelihood(0)
    assert mean(curve.upper_limit()) / mean(0) == pytest.approx(0.1, abs=1e-4)
    assert curve.posterior().mean == pytest.approx(mean_signal, rel=0.002)


def test_sensitivity_covers_variations_and_names_the_rest():
    background = mi.Histogram([90, 20], [9, 2], variations={"scale": ([95, 15], [85, 25])})
    result = mi.prior_sensitivity(mi.HistogramModel([1, 5], background), [90, 25])
    rows = result.table.set_index("prior")
    known = mi.HistogramModel([1, 5], mi.Histogram([90, 20], [9, 2])).marginal_likelihood([90, 25])
    assert rows.loc["known, 0", "upper_limit"] == pytest.approx(known.upper_limit(), rel=0.005)
    assert rows.loc["Normal(0 ± 2)", "change"] > 0.1
    assert repr(result).endswith("Not varied: 'background_simulation'")


def test_the_bins_of_one_parameter_rank_together():
    result = mi.check(mi.HistogramModel([3, 5, 4], mi.Histogram([20, 20, 20], [30, 30, 30])), [26, 30, 28])
    singles = np.array([each.peak_impact for each in result.nuisances.values()])
    ((name, (_, together)),) = result.impacts().items()
    assert name == "background_simulation (all 3)"
    assert name in result.summary()
    assert together == pytest.approx(np.sqrt((singles**2).sum() / 2), rel=0.02)


def test_a_study_prints_its_expected_limit():
    study = mi.pseudo_experiments(mi.CountingModel(3.0), s=0)
    assert f"{study.expected_limit().median:.4g}" in repr(study)
    assert "none" in repr(mi.pseudo_experiments(mi.CountingModel(3.0, mi.Normal(1, 0.5)), s=0, size=5))


def test_plots_and_tables_of_one_curve(tmp_path):
    curve = mi.CountingModel(0).marginal_likelihood(0)
    assert curve.plot(ls="--", lw=3, c="k").lines[0].get_linewidth() == 3
    s, density = curve.posterior().plot().lines[0].get_data()
    np.testing.assert_allclose(density, np.exp(-s), rtol=1e-3)
    np.testing.assert_allclose(np.sum(curve.points(), axis=0), 0, atol=1e-3)
    with pytest.raises(ValueError, match=r"curve\.points"):
        curve.save(tmp_path / "curve.csv")


def test_plain_inputs_serve():
    assert mi.optimize_cut(SIGNAL.scores, BACKGROUND.scores, criterion="s/sqrt(b)").threshold > 2
    joint = mi.JointModel([mi.HistogramModel([5], [10])] * 2)
    assert joint.marginal_likelihood([18, 12]).peak == pytest.approx(1, abs=1e-3)
    assert repr(mi.OffSource(18, 3)).startswith("OffSource(18 events / 3")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mi.feldman_cousins(7, mi.Gamma(3, 0.5)), "b must be a number of events"),
        (lambda: mi.HistogramModel(np.histogram([1, 2, 3]), [1] * 10), "np.histogram"),
        (lambda: mi.optimize_cut(SIGNAL, BACKGROUND).plot_scores(OBSERVED), "Matplotlib axes"),
        (lambda: mi.marginalize(mi.CountingModel(3), "s"), "takes a PyMC model"),
    ],
)
def test_errors_name_the_remedy(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.slow
def test_a_priors_bound_that_cuts_the_curve_is_named():
    import pymc as pm

    with pm.Model() as model:
        pm.Poisson("n", pm.Uniform("s", 0, 10) + pm.Gamma("b", mu=3, sigma=0.5), observed=12)
    with pytest.warns(RuntimeWarning, match="stops at s = 10.* still 9[5-7]%"):
        assert "prior on s: flat up to 10" in mi.marginalize(model, "s").summary()


@pytest.mark.slow
def test_draws_take_an_adjusted_rate():
    trace = mi.CountingModel(1.0).sample(7, adjust_rate=lambda rate: rate + 2)
    expected = mi.CountingModel(3.0).marginal_likelihood(7).posterior().mean
    assert trace.posterior["s"].values.mean() == pytest.approx(expected, rel=0.05)


def test_weights_that_only_lie_near_the_scores_are_weights():
    scores, weights = np.random.default_rng(0).beta(40, 4, 5000), np.ones(5000)
    for sides in [(0.9 * weights, 1.1 * weights), (0.3 + 0.7 * scores, 1.7 - 0.7 * scores)]:
        assert mi.Sample(scores, weights, variations={"x": sides}).variations["x"][0].total == sides[0].sum()


def test_scores_of_few_values_are_mere_counts():
    model = mi.UnbinnedModel.from_log_ratios(b=20.0)
    first, second = (model.marginal_likelihood([-1.0] * 15 + [1.0] * 9) for _ in range(2))
    assert (first * second).log_ratio(2) == pytest.approx(2 * first.log_ratio(2), abs=1e-3)


def test_a_slow_tail_with_a_finite_mean():
    shape = 0.69**-2  # the mean is E[1/ε²] / E[1/ε]
    posterior = mi.CountingModel(0, mi.Gamma(1, 0.69)).marginal_likelihood(0).posterior()
    assert posterior.mean == pytest.approx(shape / (shape - 2), rel=0.01)


def test_data_that_outnumber_the_simulation_may_reach_farther():
    simulated = [mi.Sample(np.random.default_rng(0).normal(0, 1, 2000))]
    observed = np.append(np.random.default_rng(1).normal(0, 1, 100_000), -43.36)
    assert len(observed_scores(observed, simulated)) == len(observed)
    for stray in (-999, -43.0, 3.4e38):
        with pytest.raises(ValueError, match="placeholders"):
            observed_scores(np.append(observed, stray), simulated)


def test_ties_in_the_tail_of_resampled_data_are_no_placeholders():
    rng = np.random.default_rng(0)
    simulated, pool = [mi.Sample(rng.normal(0, 1, 200))], np.append(rng.normal(0, 1, 500), 7.31)
    assert len(observed_scores(np.tile(pool, 2), simulated)) == 1002
    with pytest.raises(ValueError, match="placeholders"):
        observed_scores(np.append(pool, 7.31), simulated)


@pytest.mark.parametrize("size", [5.0, mi.Gamma(5, 1)])
def test_events_that_b_gives_to_an_empty_background_are_not_dropped(size):
    with pytest.raises(ValueError, match="'fakes' is 0 in every bin"):
        mi.HistogramModel([1, 4], {"main": [90, 30], "fakes": [0, 0]}, b={"main": 120.0, "fakes": size})
