"""What a surface gives, against shapes whose answers are known in closed form."""

import json
import math
import pickle
from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from plain import worst_surface_error
from scipy import stats

import mixinfer as mi
from mixinfer.results.record import Record
from mixinfer.results.sweep import sweep
from mixinfer.results.table import Axis
from mixinfer.results.tabulation import Request, tabulate

LINE = (-math.inf, math.inf)


def sheet_of(function, depth, x_reach, y_reach):
    def slice_at(y):
        def evaluate(x):
            return np.atleast_2d(function(x, y)), np.zeros((1, len(x)))

        return tabulate(evaluate, Axis(width=100), LINE, (-10, 10), Request(1e-4, depth, x_reach))

    return sweep(slice_at, Axis(width=30), LINE, (-6, 6), Request(0.02, depth, y_reach))


def surface_of(function, names=("x", "y")):
    recompute = partial(sheet_of, function)
    return mi.Surface(names, recompute(42, (), ()), Record(names[0]), 0.05, recompute)


def normal(mean, sds, correlation):
    covariance = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    return stats.multivariate_normal(mean, covariance)


def log_density(distribution, x, y):
    return distribution.logpdf(np.stack(np.broadcast_arrays(x, y), axis=-1))


TILTED = normal([3, 1], [2, 0.5], 0.8)


@pytest.fixture(scope="module")
def tilted():
    return surface_of(partial(log_density, TILTED))


@pytest.fixture(scope="module")
def loaded(tilted, tmp_path_factory):
    tilted.save(path := tmp_path_factory.mktemp("surface") / "surface.json")
    return mi.load(path)


SHAPES = {
    "needle": partial(log_density, normal([0, 0], [5, 1], 0.9999)),
    "banana": lambda x, y: -((x - y**2) ** 2) / 0.02 - y**2 / 2,
    "funnel": lambda x, y: -((x * np.exp(-y / 3)) ** 2) / 2 - y**2 / 2,
    "two peaks": lambda x, y: np.logaddexp(-(x**2 + (y - 2) ** 2) / 2, -((x - 4) ** 2 + (y + 2) ** 2) / 2 - 1),
}


@pytest.mark.parametrize("name", SHAPES)
def test_hard_shapes_are_interpolated(name):
    surface = surface_of(SHAPES[name])
    assert worst_surface_error(surface, SHAPES[name]) < 0.05
    assert surface.error < 0.05


def test_the_peak_and_the_contours_of_a_normal(loaded):
    assert loaded.peak == pytest.approx((3, 1), abs=3e-3)
    (line,) = loaded.contours(8)
    assert TILTED.logpdf([3, 1]) - TILTED.logpdf(line) == pytest.approx(math.log(8), abs=0.01)
    assert loaded.log_ratio(([1, 3], 1.2), reference=(2, 1)) == pytest.approx(
        TILTED.logpdf([[1, 1.2], [3, 1.2]]) - TILTED.logpdf([2, 1]), abs=1e-3
    )


@pytest.mark.parametrize("level", [0.68, 0.9, 0.997])
def test_a_credible_region_is_the_normals_ellipse(loaded, level):
    region, radius = loaded.region(level), math.sqrt(stats.chi2.ppf(level, 2))
    assert region.area == pytest.approx(math.pi * radius**2 * 2 * 0.5 * 0.6, rel=0.01)
    assert region.extent["x"] == pytest.approx((3 - 2 * radius, 3 + 2 * radius), abs=0.02)
    assert region.contains(TILTED.rvs(20_000, random_state=0).T).mean() == pytest.approx(level, abs=0.01)
    assert (3, 1) in region
    assert (300, 1) not in region


def test_a_region_under_a_narrow_prior(loaded):
    extent = loaded.region(0.9, {"y": mi.Normal(1.5, 0.001)}).extent
    radius = math.sqrt(stats.chi2.ppf(0.9, 2))
    assert extent["y"] == pytest.approx((1.5 - 0.001 * radius, 1.5 + 0.001 * radius), abs=2e-5)
    assert extent["x"] == pytest.approx((4.6 - 1.2 * radius, 4.6 + 1.2 * radius), abs=0.02)


def assert_normal(curve, mean, sd):
    values = mean + sd * np.linspace(-4, 4, 9)
    assert curve.log_ratio(values, mean) == pytest.approx(-(np.linspace(-4, 4, 9) ** 2) / 2, abs=0.01)
    assert curve.upper_limit(0.9) == pytest.approx(stats.norm.ppf(0.9, mean, sd), abs=2e-3 * sd)
    assert curve.valid


def test_slices_and_integrals_are_the_normals_own(loaded):
    assert_normal(loaded.at(y=1.5), 4.6, 1.2)
    assert_normal(loaded.at(x=5), 1.4, 0.3)
    assert_normal(loaded.integrate(y=None), 3, 2)
    assert_normal(loaded.integrate(x=None), 1, 0.5)
    # The prior is one more measurement of y, as good as the data's and at the same place.
    assert_normal(loaded.integrate(y=mi.Normal(1, 0.5)), 3, math.sqrt(1.44 + 2.56 / 2))
    assert_normal(loaded.integrate(x=stats.norm(3, 2)), 1, math.sqrt(0.09 + 0.16 / 2))
    assert loaded.at(y=1.5).record.fixed == {"y": "1.5"}
    assert list(loaded.integrate(y=None).nuisances) == ["y"]


def test_a_fresh_surface_goes_further_and_a_loaded_one_says_it_cannot(tilted, loaded):
    assert tilted.log_ratio((40, -8)) == pytest.approx(TILTED.logpdf([40, -8]) - TILTED.logpdf([3, 1]), rel=1e-3)
    assert_normal(tilted.at(x=33), 7, 0.3)
    assert_normal(tilted.integrate(y=mi.Normal(7, 0.001)), 3 + 3.2 * 6, 1.2)
    for ask in (lambda: loaded.log_ratio((40, -8)), lambda: loaded.at(x=60), lambda: loaded.at(y=30)):
        with pytest.raises(ValueError, match="larger depth"):
            ask()


@pytest.mark.parametrize("swapped", [False, True])
def test_a_product_of_normals(loaded, swapped):
    other = normal([1, 1.5], [1, 1], -0.5)
    function = partial(log_density, other)
    second = surface_of(lambda y, x: function(x, y), ("y", "x")) if swapped else surface_of(function)
    product = loaded * second
    assert product.parameters == ("x", "y")
    assert worst_surface_error(product, lambda x, y: log_density(TILTED, x, y) + function(x, y)) < 0.02


def test_a_product_of_surfaces_that_disagree(tilted, loaded, tmp_path):
    function = partial(log_density, normal([3, 13], [2, 0.5], 0.0))
    far = surface_of(function)
    assert worst_surface_error(tilted * far, lambda x, y: log_density(TILTED, x, y) + function(x, y)) < 0.05
    far.save(tmp_path / "far.json")
    with pytest.raises(ValueError, match="disagree"):
        loaded * mi.load(tmp_path / "far.json")
    with pytest.raises(ValueError, match="cannot be multiplied"):
        loaded * surface_of(function, ("x", "z"))


def test_the_product_of_two_experiments_is_their_joint_surface():
    b, counts = mi.Gamma(100, 20, name="b"), ([70, 35], [20, 95])
    models = [mi.HistogramModel([1, 9], [70, 30], b=b), mi.HistogramModel([5, 1], [10, 90], b=b)]
    first, second = (
        each.marginal_likelihood(own, parameter=("mu", "b")) for each, own in zip(models, counts, strict=True)
    )
    together = mi.JointModel(models).marginal_likelihood(counts, parameter=("mu", "b"))
    assert worst_surface_error(first * second, lambda mu, b: together.log_ratio((mu, b))) < 0.02
    assert pickle.loads(pickle.dumps(first)).peak == first.peak
    assert together.integrate(b=b).upper_limit() == pytest.approx(
        mi.JointModel(models).marginal_likelihood(counts).upper_limit(), rel=1e-3
    )
    assert first.at(b=100).to("s").peak == pytest.approx(10 * first.at(b=100).peak)


def test_saving_changes_nothing(tilted, loaded, tmp_path):
    assert loaded.to_dict() == tilted.to_dict()
    json.dumps(loaded.to_dict(), allow_nan=False)
    loaded.save(path := tmp_path / "surface.json")
    with pytest.raises(FileExistsError):
        loaded.save(path)
    document = json.loads(path.read_text())
    for damage in ({"slices": document["slices"][1:]}, {"parameters": ["x"]}, {"ridge": None}, {"version": 9}):
        path.write_text(json.dumps(document | damage))
        with pytest.raises(ValueError, match=r"damaged|Upgrade"):
            mi.load(path)


def test_bad_questions_are_refused(loaded):
    with pytest.raises(ValueError, match=r"a pair \(x, y\)"):
        loaded.log_ratio(1.0)
    with pytest.raises(ValueError, match="x must lie in"):
        loaded.log_ratio((math.nan, 1))
    with pytest.raises(TypeError, match="Name one of the two"):
        loaded.at(x=1, y=1)
    with pytest.raises(ValueError, match="Unknown parameter 'z'"):
        loaded.integrate(z=None)
    with pytest.raises(ValueError, match="between 0 and 1"):
        loaded.region(90)
    with pytest.raises(ValueError, match=r"no mass|no credible region"):
        loaded.region(priors={"y": mi.Normal(50, 0.1)})


def test_the_plot_draws_the_regions(loaded):
    ax = loaded.plot(Figure().subplots(), levels=[0.9], label="$5")
    assert ax.patches[0].get_path().get_extents().intervalx == pytest.approx(loaded.region(0.9).extent["x"])
    assert (ax.get_xlabel(), ax.get_legend().get_texts()[0].get_text()) == ("x", r"\$5, 90% credible")
    surface_of(partial(log_density, TILTED), ("y", "x")).plot(ax, ratios=[8])
    assert ax.lines[-1].get_xydata()[0] == pytest.approx([1, 3], abs=0.01)
