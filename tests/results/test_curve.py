import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import mixinfer as mi
from mixinfer.priors.text import parse_prior
from mixinfer.results.table import Axis, Table


@pytest.fixture(scope="module")
def curve():
    """L(s) = Poisson(7 | 3 + s)."""
    return mi.CountingModel(3, signal=10).marginal_likelihood(7)


def likelihood(s):
    return stats.poisson.pmf(7, 3 + s)


def test_peak_and_support_interval(curve):
    assert curve.peak == pytest.approx(4, abs=1e-3)
    edges = [optimize.brentq(lambda s: likelihood(s) - likelihood(4) / 2, *ends) for ends in ((0, 4), (4, 40))]
    assert curve.support_interval(2) == pytest.approx(edges, abs=1e-3)
    assert curve.support_interval(8)[0] == 0


def test_ratios_keep_their_shape_and_reach_past_the_table(curve):
    values = np.array([[1.0, 20.0], [500.0, 1e4]])
    assert curve.log_ratio(values, 2) == pytest.approx(7 * np.log((3 + values) / 5) - values + 2, rel=1e-3)
    with pytest.raises(ValueError, match="must lie in"):
        curve.log_ratio(-1)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (None, lambda s: 1.0),
        (mi.Jeffreys(), lambda s: s**-0.5),
        (mi.Uniform(1, 6), lambda s: float(1 < s < 6)),
        (stats.expon(scale=2), lambda s: math.exp(-s / 2)),
        (stats.norm(0, 5), lambda s: math.exp(-(s**2) / 50)),
        (mi.LogNormal(100, 1), stats.lognorm(0.00999975, scale=99.995).pdf),
        (lambda s: 1 / (1 + s), lambda s: 1 / (1 + s)),
    ],
)
def test_posteriors_under_any_prior(curve, prior, density):
    def below(x):
        points = [each for each in (1, 6, 20, 90, 100) if each < x]
        return integrate.quad(lambda s: likelihood(s) * density(s), 0, x, points=points or None, epsabs=0)[0]

    posterior, total = curve.posterior(prior), below(150)
    values = [posterior.upper_limit(0.95), *posterior.interval(0.68)]
    assert [below(x) / total for x in values] == pytest.approx([0.95, 0.16, 0.84], abs=5e-4)
    assert posterior.pdf(values[1]) == pytest.approx(likelihood(values[1]) * density(values[1]) / total, rel=0.01)


def test_the_shortest_interval_has_equal_heights_or_starts_at_zero(curve):
    low, high = curve.posterior().interval(0.68, shortest=True)
    assert likelihood(low) == pytest.approx(likelihood(high), rel=0.01)
    empty = mi.CountingModel(3).marginal_likelihood(0).posterior()
    assert empty.interval(0.9, shortest=True) == pytest.approx((0, math.log(10)), abs=1e-3)
    assert empty.mean == pytest.approx(1, abs=1e-4)


def test_bayes_factors(curve):
    assert curve.bayes_factor(mi.Uniform(0, 20)) == pytest.approx(
        integrate.quad(likelihood, 0, 20)[0] / 20 / likelihood(0), rel=1e-4
    )
    half_normal = integrate.quad(lambda s: likelihood(s) * 2 * stats.norm.pdf(s, 0, 5), 0, 60)[0]
    assert curve.bayes_factor(stats.norm(0, 5)) == pytest.approx(half_normal / likelihood(0), rel=1e-4)
    assert curve.bayes_factor(4) == pytest.approx(likelihood(4) / likelihood(0), rel=1e-4)
    for improper in (None, mi.Jeffreys(), lambda s: 1):
        with pytest.raises(ValueError, match="proper prior"):
            curve.bayes_factor(improper)


def test_conversions_only_rescale(curve):
    limit = curve.posterior().upper_limit()
    assert curve.to("f").posterior().upper_limit() == pytest.approx(limit / 7)
    assert curve.to("f").to("mu").log_ratio([0.5, 50]) == pytest.approx(curve.log_ratio([5, 500]), rel=1e-3)


@pytest.mark.parametrize(("first", "second"), [((7, 3), (0, 1)), ((300, 10), (2, 10)), ((2, 0), (5, 2))])
def test_products_add_log_likelihoods(first, second):
    a, b = (mi.CountingModel(background).marginal_likelihood(n) for n, background in (first, second))
    product = a * b
    s = np.linspace(*product.support_interval(math.exp(35)), 30)[1:]
    exact = sum(stats.poisson.logpmf(n, background + s) for n, background in (first, second))
    assert product.log_ratio(s, s[9]) == pytest.approx(exact - exact[9], abs=0.003)


def test_products_that_would_be_wrong_are_refused(curve, tmp_path):
    with pytest.raises(ValueError, match="own signal fraction"):
        curve.to("f") * curve.to("f")
    with pytest.raises(ValueError, match="convert one"):
        curve * curve.to("mu")
    shared = mi.CountingModel(mi.Gamma(100, 20, name="b")).marginal_likelihood(100)
    with pytest.raises(ValueError, match="JointModel"):
        shared * shared
    for n in (2, 300):
        mi.CountingModel(10).marginal_likelihood(n).save(tmp_path / f"{n}.json")
    with pytest.raises(ValueError, match="disagree"):
        mi.load(tmp_path / "2.json") * mi.load(tmp_path / "300.json")


def test_a_saved_curve_comes_back_whole(tmp_path):
    curve = mi.CountingModel(mi.Gamma(3, 0.5, name="é"), mi.Beta(0.8, 0.05), signal=4).marginal_likelihood(7)
    path = tmp_path / "curve.json"
    curve.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = mi.load(path)
    assert (loaded.record, loaded.to_dict()) == (curve.record, curve.to_dict())
    assert pickle.loads(pickle.dumps(curve)).log_ratio(900) == curve.log_ratio(900)
    product = loaded * mi.CountingModel(1).marginal_likelihood(2)
    assert product.log_ratio(3) == pytest.approx(curve.log_ratio(3) + 2 * math.log(4) - 3, abs=1e-3)
    with pytest.raises(ValueError, match="larger depth"):
        loaded.log_ratio(1e6)
    with pytest.raises(FileExistsError):
        curve.save(path)


def test_a_file_with_its_keys_sorted_is_the_same_curve(curve, tmp_path):
    curve.save(path := tmp_path / "curve.json")
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert mi.load(path).to("mu").to_dict() == curve.to("mu").to_dict()


def test_format_version_1_opens():
    curve = mi.load(Path(__file__).parent / "data/curve_version_1.json")
    assert curve.posterior().upper_limit(0.9) == pytest.approx(11.38147, rel=1e-4)
    assert set(curve.nuisances) == {"b", "efficiency"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "[1]", "not a saved curve"),
        (lambda text: "[" * 100_000, "not a saved curve"),
        (lambda text: text.replace('"version": 2', '"version": 9'), "Upgrade"),
        (lambda text: text.replace('"errors"', '"other"'), "missing required field `errors`"),
        (lambda text: text.replace('"findings"', '"other"'), "missing required field `findings`"),
        (lambda text: text.replace('"errors": [', '"errors": [0.1,'), "whole rows"),
        (lambda text: text.replace('"notes": []', '"notes": "text"'), r"damaged.*\$.notes"),
        (lambda text: text.replace('"values": [\n  0.0', '"values": [\n  99.0'), "must rise"),
    ],
)
def test_damaged_files_are_named(curve, tmp_path, damage, message):
    path = tmp_path / "curve.json"
    curve.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        mi.load(path)


def test_the_summary_states_what_the_result_rests_on():
    curve = mi.CountingModel(mi.Gamma(3, 0.5, name="<b>"), 0.8).marginal_likelihood(7)
    for words in (
        "95% credible",
        "prior on s: flat",
        "observed 7",
        "Gamma(3 ± 0.5)",
        "efficiency = 0.8",
        "direct",
    ):
        assert words in curve.summary(0.95)
    assert "&lt;b&gt;" in curve._repr_html_()


def test_several_curves_share_axes_and_a_parameter(curve):
    ax = curve.plot(label="first")
    curve.to("mu").plot(ax, label="second")
    first, second = (line for line in ax.lines if line.get_label() in ("first", "second"))
    assert first.get_linestyle() != second.get_linestyle()
    for line in (first, second):
        assert line.get_ydata() == pytest.approx(likelihood(line.get_xdata()) / likelihood(4), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("3", 3.0),
        ("3+-0.5", mi.Gamma(3, 0.5)),
        ("1e2 ± 1e-1", mi.Gamma(100, 0.1)),
        ("2+/-10%", mi.LogNormal(2, 0.2)),
        ("5%", mi.Relative(0.05)),
        ("Beta:0.8+-0.05", mi.Beta(0.8, 0.05)),
        ("off:0:4", mi.OffSource(0, 4)),
        ("uniform:0:10", mi.Uniform(0, 10)),
    ],
)
def test_typed_priors(text, prior):
    assert parse_prior(text) == prior


@pytest.mark.parametrize("text", ["3,5", "3 5", "three", "3+-", "gama:3+-1", "nan"])
def test_ambiguous_typed_priors_are_refused(text):
    with pytest.raises(ValueError, match="prior"):
        parse_prior(text)


def test_priors_given_as_functions(curve):
    assert curve.posterior(lambda s: 1.0 * ((s > 5) & (s < 5.2))).upper_limit() == pytest.approx(5.18, abs=0.003)
    far = stats.norm(200, 2)
    assert curve.posterior(far.pdf).median == pytest.approx(curve.posterior(far).median, rel=1e-3)
    with pytest.raises(ValueError, match="near 0 is infinite"):
        curve.posterior(lambda s: 1 / s)
    with pytest.raises(ValueError, match="no mass"):
        curve.posterior(lambda s: 0 * s)


def test_a_heavy_tail_has_no_mean():
    assert mi.CountingModel(3, mi.Gamma(1, 0.8)).marginal_likelihood(3).posterior().mean == math.inf


def test_a_rough_last_node_cannot_make_the_tail_rise():
    nodes, values = np.arange(8.0), np.array([[0, -1, -3, -6, -10, -23, -26, -21.0]])
    table = Table(Axis(-1.0), (0, math.inf), nodes, values, np.zeros_like(values))
    assert (np.diff(table(np.array([7.0, 20, 1e6]))) < 0).all()
