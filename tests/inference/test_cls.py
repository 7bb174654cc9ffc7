"""CLs, its limit and the significance, against pyhf, closed forms and exact sums."""

import json
import math
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats
from workspaces import modifier, one_channel, rate, shape

import mixinfer as mi
from mixinfer.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*The most sensitive bins")
SPEC = one_channel(
    [131, 52, 30],
    [3.0, 8.0, 11.0],
    [120.0, 45.0, 22.0],
    shape("jes", [115, 41, 19], [127, 48, 26]),
    rate("theory", 0.9, 1.15),
    modifier("stat", "shapesys", [6.0, 4.0, 3.0]),
    modifier("lumi", "lumi"),
    parameters=[{"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}],
    on_signal=[rate("acceptance", 0.85, 1.1), modifier("mc", "staterror", [0.5, 0.8, 1.0])],
    others=[{"name": "top", "data": [20.0, 3.0, 0.5], "modifiers": [modifier("k", "normfactor")]}],
)


def by_pyhf(spec, mu, **options):
    import pyhf

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        workspace = pyhf.Workspace(spec)
        model = workspace.model()
        observed, band = pyhf.infer.hypotest(mu, workspace.data(model), model, return_expected_set=True, **options)
    return [float(observed), *map(float, band)]


def six(result):
    return [result.observed, *result.expected]


@pytest.mark.parametrize(("counts", "mu"), [([131, 52, 30], 2.0), ([131, 52, 30], 0.3), ([140, 35, 12], 0.7)])
def test_cls_is_that_of_pyhf(counts, mu):
    spec = SPEC | {"observations": [{"name": "region", "data": counts}]}
    result = mi.cls(*mi.read_workspace(spec), mu)
    assert six(result) == pytest.approx(by_pyhf(spec, mu), rel=3e-3)
    assert result.valid


def test_the_significance_is_that_of_pyhf():
    result, (observed, *band) = mi.significance(*mi.read_workspace(SPEC)), by_pyhf(SPEC, 0.0, test_stat="q0")
    assert result.p_value == pytest.approx(observed, rel=3e-3)
    assert result.expected == pytest.approx(stats.norm.isf(band[2]), rel=3e-3)


def test_on_and_off_counts_give_li_and_mas_significance():
    on, off, ratio = 130, 500, 5
    share = (on + off) / (1 + ratio)
    z = math.sqrt(2 * (on * math.log(on / share) + off * math.log(off / (ratio * share))))
    assert mi.significance(mi.CountingModel(mi.OffSource(off, ratio)), on).z == pytest.approx(z, rel=1e-4)


def test_the_expected_significance_has_its_closed_form():
    model, z = mi.CountingModel(100.0, 0.5, signal=30), math.sqrt(2 * (130 * math.log(1.3) - 30))
    for observed in (90, None):
        assert mi.significance(model, observed).expected == pytest.approx(z)
    assert (mi.significance(model, 90).z, mi.significance(model, 90).p_value) == (0, 0.5)
    assert mi.significance(mi.CountingModel(100.0), 90).expected is None
    assert mi.significance(mi.CountingModel(0.0), 1).z == math.inf


def test_large_counts_give_the_normal_limits():
    sd, sigmas = math.hypot(1e3, 2e3), np.array([0.5, -2, -1, 0, 1, 2])
    result = mi.cls_limit(mi.CountingModel(mi.Normal(1e6, 2e3)), round(1e6 + sd / 2))
    assert six(result) == pytest.approx(sd * (sigmas + stats.norm.isf(0.05 * stats.norm.cdf(sigmas))), rel=2e-3)


def every_kind_of_model():
    rng = np.random.default_rng(0)
    signal, background = mi.Sample(rng.normal(1.5, 1, 3000), total=40), mi.Sample(rng.normal(0, 1, 3000), total=900)
    scores, priors = rng.normal(0, 1, 920), {"b": mi.Gamma(900, 40), "efficiency": mi.Beta(0.8, 0.05)}
    count = mi.CountingModel(mi.LogNormal(50, 10), mi.LogNormal(1, 0.2), signal=10)
    return {
        "count": (count, 80),
        "fraction": (mi.BinnedModel(signal, background), scores),
        "bins": (mi.BinnedModel(signal, background, **priors), scores),
        "unbinned": (mi.UnbinnedModel(signal, background, **priors), scores),
        "densities": (mi.UnbinnedModel.from_densities(stats.norm(1.5), stats.norm(), b=900), scores),
        "joint": (mi.JointModel({"a": count, "b": mi.CountingModel(20.0, signal=8)}), {"a": 45, "b": 22}),
        "workspace": mi.read_workspace(SPEC),
    }


@pytest.mark.parametrize("kind", ["count", "fraction", "bins", "unbinned", "densities", "joint", "workspace"])
def test_each_limit_is_where_cls_crosses_its_level(kind):
    model, observed = every_kind_of_model()[kind]
    limit = mi.cls_limit(model, observed, 0.9)
    for index in (0, 1, 5):
        assert six(mi.cls(model, observed, six(limit)[index]))[index] == pytest.approx(0.1, rel=0.01)
    # With this many events, the two schools nearly agree.
    assert limit.observed == pytest.approx(model.marginal_likelihood(observed).upper_limit(0.9), rel=0.12)


def test_a_supplied_ratio_needs_the_distribution_of_its_scores():
    rng, model = np.random.default_rng(1), mi.UnbinnedModel.from_log_ratios(b=500)
    scores = rng.normal(-0.5, 1, 500)
    with pytest.raises(ValueError, match=r"source=mi\.Pool"):
        mi.cls_limit(model, scores)
    pool = mi.Pool(rng.normal(0.5, 1, 20_000), rng.normal(-0.5, 1, 20_000))
    known = mi.UnbinnedModel.from_densities(stats.norm(0.5), stats.norm(-0.5), b=500)
    assert six(mi.cls_limit(model, scores, source=pool)) == pytest.approx(six(mi.cls_limit(known, scores)), rel=0.03)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_limits_follow_the_scale_of_the_signal(scale):
    plain, scaled = (mi.cls_limit(mi.CountingModel(mi.Gamma(30, 4), each), 33) for each in (1.0, scale))
    assert np.array(six(scaled)) * scale == pytest.approx(six(plain), rel=1e-3)


def test_without_data_only_the_expected_values_are_given():
    model = mi.CountingModel(mi.Normal(100, 10), signal=20)
    blind = mi.cls_limit(model, None)
    assert blind.observed is None
    assert blind.expected == pytest.approx(mi.cls_limit(model, 100).expected, rel=1e-3)
    assert "Observed" not in blind.summary()
    with pytest.raises(ValueError, match="how large the free background"):
        mi.cls_limit(mi.BinnedModel(np.arange(50.0), np.arange(50.0) - 9), None, parameter="s")


def test_blind_results_are_those_of_the_published_background():
    model, observed = mi.read_workspace(one_channel([50], [10.0], [50.0], modifier("stat", "shapesys", [25.0])))
    assert mi.cls_limit(model, None).expected == pytest.approx(mi.cls_limit(model, observed).expected, rel=1e-3)
    assert mi.scan({0: model}, cls=True).limits()[0, 3] == pytest.approx(
        mi.cls_limit(model, observed).observed, rel=2e-3
    )


def test_an_efficiency_that_can_vanish_leaves_no_limit():
    with pytest.warns(RuntimeWarning, match="some of the limits are infinite"):
        result = mi.cls_limit(mi.CountingModel(50.0, mi.Normal(1, 0.4)), 50)
    assert math.isfinite(result.expected[2])
    assert result.expected[4] == math.inf
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["expected"][4] is None


def exact_cls(n, b, s):
    return stats.poisson.cdf(n, s + b) / stats.poisson.cdf(n, b)


def exact_limit(n, b):
    return optimize.brentq(lambda s: exact_cls(n, b, s) - 0.05, 0, 100)


@pytest.mark.parametrize(("b", "serious"), [(0.0, True), (0.5, True), (3.0, False), (30.0, None)])
def test_few_events_are_a_finding(b, serious):
    result = mi.cls_limit(mi.CountingModel(b), int(b))
    assert [(each.kind, each.serious) for each in result.findings] == [("asymptotic", serious)] * (serious is not None)
    shortfall = 1 - result.observed / exact_limit(int(b), b)
    assert {True: 0.2, False: 0.05, None: 0}[serious] < shortfall < {True: 1, False: 0.2, None: 0.05}[serious]


@pytest.mark.parametrize(("n", "b"), [(0, 0.0), (1, 0.0), (0, 3.0), (5, 3.0)])
def test_toys_give_the_exact_poisson_limit(n, b):
    result = mi.cls_limit(mi.CountingModel(b), n, toys=4000)
    assert result.valid
    assert 0 < result.error < 0.02 * result.observed
    assert result.observed == pytest.approx(exact_limit(n, b), abs=3.5 * result.error)
    counts = stats.poisson.ppf(stats.norm.cdf([-2, -1, 0, 1]), b) if b else [0] * 4
    assert result.expected[:4] == pytest.approx([exact_limit(each, b) for each in counts], rel=0.03)


def test_toys_reach_five_sigma():
    result = mi.significance(mi.CountingModel(1.0), 10, signal=5, toys=2000)
    assert result.z == pytest.approx(stats.norm.isf(stats.poisson.sf(9, 1)), abs=0.04)
    assert result.expected == pytest.approx(stats.norm.isf(stats.poisson.sf(5, 1)), abs=0.06)


def test_toys_of_on_and_off_counts_match_a_sum_over_all_outcomes():
    ratio, s, on, off = 2.0, 5.0, *np.meshgrid(np.arange(40.0), np.arange(40.0), indexing="ij")

    def fitted(s):
        half = (on + off) / (1 + ratio) - s
        return half / 2 + np.sqrt(half**2 / 4 + off * s / (1 + ratio))

    def log_l(s, b):
        return stats.poisson.logpmf(on, s + b) + stats.poisson.logpmf(off, ratio * b)

    best = np.maximum(on - off / ratio, 0)
    q = np.where(best < s, 2 * (log_l(best, fitted(best)) - log_l(s, fitted(s))), 0)
    with_signal, without = (np.exp(log_l(each, fitted(each)[2, 3]))[q >= q[2, 3] - 1e-9].sum() for each in (s, 0))
    result = mi.cls(mi.CountingModel(mi.OffSource(3, ratio)), 2, s, toys=5000)
    assert result.observed == pytest.approx(with_signal / without, abs=3.5 * result.error)
    assert result.error < 0.04 * result.observed


@pytest.mark.parametrize("kind", ["count", "fraction", "workspace", pytest.param("bins", marks=pytest.mark.slow)])
def test_toys_approach_the_asymptotic_form(kind):
    model, observed = every_kind_of_model()[kind]
    value = mi.cls_limit(model, observed, 0.8).observed
    assert mi.cls(model, observed, value, toys=1000).observed == pytest.approx(0.2, abs=0.035)


def test_the_seed_decides_the_toys():
    first, again, other = (mi.cls(mi.CountingModel(mi.Gamma(2, 1)), 1, 4, toys=200, seed=k) for k in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: mi.cls(model, 3, -1), "must lie in"),
        (lambda model: mi.cls(model, 3, math.nan), "must lie in"),
        (lambda model: mi.cls_limit(model, 3, 95), "between 0 and 1"),
        (lambda model: mi.cls(model, 3, toys=10), "100 or more"),
        (lambda model: mi.cls(model, 3, toys=10**9), "at most"),
        (lambda model: mi.significance(model, None), "Give signal="),
        (lambda _: mi.cls(mi.CountingModel(stats.weibull_min(3)), 1, toys=100), "none is known for b"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(mi.CountingModel(3.0))


def test_the_commands_give_cls_beside_the_curve(tmp_path):
    (tmp_path / "w.json").write_text(json.dumps(SPEC))
    figures = json.loads(CliRunner().invoke(main, ["workspace", str(tmp_path / "w.json"), "--cls", "--json"]).stdout)
    assert (figures["level"], figures["cls_limit"]["level"]) == (0.95, 0.95)
    assert figures["cls"]["observed"] == mi.cls(*mi.read_workspace(SPEC)).observed
    assert figures["significance"]["kind"] == "frequentist"
    assert CliRunner().invoke(main, ["count", "0", "--b", "0.2", "--cls"]).exit_code == 3
    result = CliRunner().invoke(main, ["count", "0", "--b", "0.2", "--toys", "500", "--level", "0.9"])
    assert result.exit_code == 0
    assert "90% credible upper limit" in result.stdout
    assert "90% CLs upper limit on s (frequentist)" in result.stdout


@pytest.mark.parametrize("blind", [True, False])
def test_analyze_gives_cls(tmp_path, blind):
    rng, words = np.random.default_rng(0), ["analyze", "--b", "500", "--cls", "--json", "--experiments", "20"]
    for name, mean in (("signal", 1), ("background", 0), ("observed", 0)):
        np.save(tmp_path / f"{name}.npy", rng.normal(mean, 1, 500))
        words += [f"--{name}", str(tmp_path / f"{name}.npy")]
    limit = json.loads(CliRunner().invoke(main, words + ["--blind"] * blind).stdout)["cls_limit"]
    model = mi.BinnedModel(*(np.load(tmp_path / f"{name}.npy") for name in ("signal", "background")), b=500)
    direct = mi.cls_limit(model, None if blind else np.load(tmp_path / "observed.npy"))
    assert [limit["observed"], *limit["expected"]] == pytest.approx(six(direct))


# mu, and pyhf 0.7.6's observed and median CLs there.
PUBLISHED = {
    "atlas_1Lbb": (1.345, 0.011710, 0.0010041),
    "atlas_3L_offshell": (0.897, 0.049305, 0.038607),
    "atlas_4top": (3.253, 0.026656, 7.9559e-08),
    "atlas_compressed_ewkino": (1.212, 0.16064, 0.0014016),
    "atlas_sbottom_A": (0.86, 0.038145, 0.10165),
    "atlas_sleptons_effmap": (0.504, 0.035542, 0.080810),
    "atlas_stau_lowmass": (0.683, 0.048520, 0.0059993),
    "atlas_ttZ_3l": (1.382, 0.056262, 2.78e-12),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_workspaces_agree_with_pyhf(shared, name):
    mu, *expected = PUBLISHED[name]
    result = mi.cls(*mi.read_workspace(shared / "published" / "workspaces" / f"{name}.json"), mu)
    assert [result.observed, result.expected[2]] == pytest.approx(expected, rel=0.01)
    assert result.valid


@pytest.mark.slow
def test_a_profile_that_levels_off_is_not_followed_far(shared):
    model, observed = mi.read_workspace(shared / "published" / "atlas_1Lbb_patchset.tar.gz", patch=(175, 25))
    scan = mi.scan({0: model}, observed, cls=True, expected=False)
    assert len(scan.points[0].cls_curve.table.nodes) < 40
    assert mi.cls(model, observed, scan.limits()[0, 5]).expected[4] == pytest.approx(0.05, rel=0.02)
    assert math.isnan(scan.limits(0.999)[0, 5])


@pytest.mark.slow
def test_a_second_mode_decides_both_cls_and_its_limit(shared):
    """The reference has 0.0435, from a mode that is 0.4 lower in pyhf's own log L."""
    model, observed = mi.read_workspace(shared / "published" / "atlas_1Lbb_patchset.tar.gz", patch=(400, 150))
    assert mi.cls(model, observed).observed == pytest.approx(0.0684, rel=0.01)
    fall = model.fit(observed).log_likelihood - model.fit(observed, fixed={"mu": 1}).log_likelihood
    assert fall == pytest.approx(1.168, abs=0.005)
    assert mi.cls_limit(model, observed, 1 - 0.0684).observed == pytest.approx(1, rel=0.01)
