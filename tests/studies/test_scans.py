"""Scans: their numbers against single curves and closed forms, and their running, saving and export."""

import json
import math
import os
import signal
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml
from analysis_tools import assert_valid_hepdata
from matplotlib.figure import Figure
from scipy import special, stats
from workspaces import many_shifts, one_channel

import mixinfer as mi
from mixinfer.results.contours import borders
from mixinfer.results.scan_keys import spread_out
from mixinfer.results.storage import is_scan
from mixinfer.studies.scan_point import Recipe

SIGMAS = np.arange(-2, 3)
BACKGROUND, OBSERVED = np.array([300.0, 200, 120, 70, 40]), [310, 195, 145, 66, 41]


def bump(place, size=30.0):
    return mi.HistogramModel(size * stats.norm(place, 0.8).pdf(np.arange(5)), BACKGROUND, b=mi.Relative(0.05))


MODELS = {place: bump(place) for place in (3, 0, 1.5, 2)}


def counted(signal):
    return mi.CountingModel(100.0, signal=signal)


@pytest.fixture(scope="module")
def line():
    return mi.scan(MODELS, OBSERVED, cls=True, labels="mass", cross_sections=lambda mass: 10 / (1 + mass), unit="fb")


@pytest.fixture(scope="module")
def plane():
    """The predicted signal is 60 · exp(−x − y/100), so each contour is a straight line."""
    models = {(x, y): counted(60 * math.exp(-x - y / 100)) for x in np.linspace(0, 2, 5) for y in (0, 40, 80)}
    return mi.scan(models, 105, cls=True, labels=["x", "y"])


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.table(), second.table(), check_exact=True)
    assert list(first) == list(second)
    assert first.findings == second.findings


def test_each_point_has_the_results_of_its_own_model(line):
    table = line.table(level=0.9)
    assert list(table.index) == sorted(MODELS)
    for mass, model in MODELS.items():
        row, curve, limit = table.loc[mass], model.marginal_likelihood(OBSERVED), mi.cls_limit(model, OBSERVED, 0.9)
        assert line[mass].log_ratio(0.7) == curve.log_ratio(0.7)
        assert (row.credible_limit, row.peak) == (curve.upper_limit(0.9), curve.peak)
        assert row.filter(like="cls_limit").tolist() == pytest.approx([limit.observed, *limit.expected], rel=2e-3)
        assert row.cls == pytest.approx(mi.cls(model, OBSERVED).observed)
        assert row.local_z == pytest.approx(mi.significance(model, OBSERVED).z, abs=0.01)
        assert row.credible_cross_section_plus1 == pytest.approx(row.credible_limit_plus1 * 10 / (1 + mass))
    assert line[3].log_ratio(40) == pytest.approx(MODELS[3].marginal_likelihood(OBSERVED).log_ratio(40))


def test_large_counts_give_the_normal_bands():
    limits = mi.scan({1: mi.CountingModel(mi.Normal(1e6, 2e3))}, 10**6).limits()[0, 1:]
    expected = math.hypot(1e3, 2e3) * (SIGMAS + stats.norm.isf(0.05 * stats.norm.cdf(SIGMAS)))
    assert limits == pytest.approx(expected, rel=0.005)


def test_no_background_gives_one_limit_for_all_experiments():
    assert mi.scan({1: mi.CountingModel(0.0)}, 0).limits()[0] == pytest.approx([-math.log(0.05)] * 6, rel=1e-3)


@pytest.mark.parametrize("prior", [None, mi.Jeffreys()])
def test_the_bands_are_those_of_pseudo_experiments(prior):
    limits = mi.pseudo_experiments(MODELS[3], mu=0, size=1500).upper_limit(0.95, prior)
    quantiles = np.quantile(limits, stats.norm.cdf(SIGMAS))
    assert mi.scan({3: MODELS[3]}).limits(0.95, prior)[0, 1:] == pytest.approx(quantiles, rel=0.06)


@pytest.mark.slow
def test_a_large_model_has_the_limits_of_its_small_equivalent():
    scan = mi.scan(dict(enumerate(map(mi.read_workspace, many_shifts(60)))))
    assert (scan[0].method, scan[1].method) == ("sampler", "direct")
    large, small = scan.limits()
    assert large[0] == pytest.approx(small[0], rel=0.01)
    assert large[1:] == pytest.approx(small[1:], rel=0.03)


@pytest.mark.filterwarnings("ignore:.*The most sensitive bins")
def test_a_free_background_is_taken_from_the_data():
    rng = np.random.default_rng(0)
    samples, scores = (rng.normal(2, 1, 20_000), rng.normal(0, 1, 20_000)), rng.normal(0, 1, 2000)
    scans = [mi.scan({0: mi.BinnedModel(*samples)}, scores, parameter=name, cls=True) for name in ("s", "f")]
    assert scans[0].limits(cls=False) == pytest.approx(2000 * scans[1].limits(cls=False), rel=0.03)
    assert scans[0].limits(cls=False)[0, 3] == pytest.approx(scans[0].limits(cls=True)[0, 3], rel=0.12)


def test_supplied_ratios_have_bands_if_their_densities_can_be_drawn_from():
    scores, densities = np.random.default_rng(0).normal(0, 1, 300), (stats.norm(1), stats.norm())
    drawable = mi.scan({1: (model := mi.UnbinnedModel.from_densities(*densities, b=300))}, scores, cls=True)
    limits = mi.pseudo_experiments(model, s=0, size=500).upper_limit(0.95)
    assert drawable.limits(cls=False)[0, 2:5] == pytest.approx(np.quantile(limits, [0.16, 0.5, 0.84]), rel=0.06)
    with pytest.warns(RuntimeWarning, match="no expected limits"):
        scan = mi.scan({1: mi.UnbinnedModel.from_densities(*(each.pdf for each in densities), b=300)}, scores)
    assert scan.valid
    assert list(scan.table().filter(like="limit")) == ["credible_limit"]


def test_toys_give_the_exact_limits_of_few_events(tmp_path):
    scan = mi.scan({size: mi.CountingModel(0.5, signal=size) for size in (2.0, 6.0)}, 1, toys=4000)
    assert (scan.valid, scan.cls_method) == (True, "toys")

    def exact(s):
        return stats.poisson.cdf(1, s + 0.5) / stats.poisson.cdf(1, 0.5)

    assert scan.table().cls.tolist() == pytest.approx(exact(np.array([2.0, 6.0])), rel=0.06)
    assert scan.table().local_z.tolist() == pytest.approx([stats.norm.isf(stats.poisson.sf(0, 0.5))] * 2, abs=0.03)
    for level in (0.8, 0.99):
        assert exact(scan.limits(level)[:, 0] * [2, 6]) == pytest.approx([1 - level] * 2, rel=0.08)
    scan.save(tmp_path / "scan.json")
    assert_same(mi.load(tmp_path / "scan.json"), scan)


def test_a_blind_scan_has_the_same_bands_and_nothing_observed(line):
    blind = mi.scan(MODELS, cls=True)
    assert blind.limits(cls=False)[:, 1:] == pytest.approx(line.limits(cls=False)[:, 1:])
    assert not {"peak", "credible_limit", "cls", "cls_limit", "local_z"} & set(blind.table())
    assert "Blind scan" in blind.summary()
    with pytest.raises(ValueError, match="no data"):
        blind.bayes_factor(1.0)
    with pytest.raises(ValueError, match="no observed limits"):
        blind.contour()


def test_the_bayes_factor_is_the_mean_of_the_closed_forms(tmp_path):
    sizes = np.array([5.0, 20, 40, 2000])  # the last is excluded far beyond its table
    scan = mi.scan({size: counted(size) for size in sizes}, 125, expected=False)
    at_one = np.exp(125 * np.log1p(sizes / 100) - sizes)
    uniform = (special.gammainc(126, 100 + 2 * sizes) - special.gammainc(126, 100)) / (
        2 * sizes * stats.poisson.pmf(125, 100)
    )
    scan.save(tmp_path / "scan.json")
    for each in (scan, mi.load(tmp_path / "scan.json")):
        assert each.bayes_factor(1.0) == pytest.approx(at_one.mean(), rel=1e-3)
        assert each.bayes_factor(mi.Uniform(0, 2)) == pytest.approx(uniform.mean(), rel=1e-3)
    weights = dict(zip(sizes, [1, 0, 3, 0], strict=True))
    assert scan.bayes_factor(1.0, weights) == pytest.approx((at_one[0] + 3 * at_one[2]) / 4, rel=1e-3)
    assert scan.bayes_factor({size: 20 / size for size in sizes}) == pytest.approx(at_one[1], rel=1e-3)
    alone = dict(zip(sizes, [0, 0, 0, 1], strict=True))
    assert scan.log_bayes_factor(1.0, alone) == pytest.approx(125 * math.log(21) - 2000, rel=1e-3)
    with pytest.raises(ValueError, match="proper prior"):
        scan.bayes_factor(None)


@pytest.mark.slow
def test_with_no_signal_the_averaged_bayes_factor_seldom_exceeds_8():
    from scans import false_evidence

    averaged, best, _ = np.transpose(list(false_evidence(24, seed=1)))
    assert (averaged > 8).mean() < 1 / 8
    assert (best > 8).sum() > (averaged > 8).sum()


@pytest.mark.parametrize("cls", [False, True])
def test_contours_lie_where_the_limit_is_the_prediction(plane, cls):
    for expected, column in ((None, 0), (-1, 2), (2, 5)):
        events = 60 * plane.limits(cls=cls)[0, column]
        (x, y), = (line.T for line in plane.contour(cls=cls, expected=expected))  # fmt: skip
        # CLs goes by its normal score, which is exponential here: a chord of length h strays by up to h² / 8.
        assert x + y / 100 == pytest.approx(math.log(60 / events), abs=0.9**2 / 8 if cls else 1e-3)
    ((low, high),) = plane.at(y=40).contour(cls=False)
    assert (low, high) == pytest.approx((0, math.log(1 / plane[0, 0].upper_limit(0.95)) - 0.4), abs=1e-3)
    assert plane.at({"x": 1})[40] is plane[1, 40]


def test_no_contour_runs_along_a_hollow_edge_of_the_grid():
    points = np.array([(x, y + 0.01 * (x - 4) ** 2) for x in range(9) for y in range(3)])
    (line,) = borders(points, np.where((points[:, 0] == 4) & (points[:, 1] == 2), -1.0, 1.0))
    assert np.abs(line[:, 0] - 4).max() == pytest.approx(0.5)
    assert (
        len(
            borders(
                np.array([(x, y) for x in range(100) for y in range(2)], dtype=float),
                np.repeat(np.arange(100) - 9.5, 2),
            )
        )
        == 1
    )


def test_a_point_that_fails_loses_no_other(line, tmp_path):
    models = {0: MODELS[0], 1: mi.HistogramModel([1.0], [2.0]), 2: MODELS[2], 7: "a slip"}
    with pytest.warns(RuntimeWarning, match="Failed at 1"):
        scan = mi.scan(models, OBSERVED, cls=True)
    assert (list(scan), list(scan.failures), scan.valid) == ([0, 2], [1, 7], False)
    assert scan.table().loc[2, "cls_limit"] == line.table().loc[2, "cls_limit"]
    assert "not a str" in scan.table().loc[7, "findings"]
    assert "NOT VALID" in scan.summary()
    with pytest.raises(KeyError, match="failed"):
        scan[1]
    with pytest.raises(ValueError, match="weight of 0"):
        scan.bayes_factor(1.0)
    assert scan.bayes_factor(1.0, {0: 1, 1: 0, 2: 0, 7: 0}) == pytest.approx(scan[0].bayes_factor(1.0))
    with pytest.raises(ValueError, match="cannot go to HEPData"):
        mi.write_hepdata(scan, tmp_path / "submission")
    scan.save(tmp_path / "scan.json")
    assert_same(mi.load(tmp_path / "scan.json"), scan)
    assert "Failed" in [each.get_text() for each in scan.plot().get_legend().get_texts()]


def test_a_deficit_is_not_the_largest_excess():
    def signed(signal):
        return mi.read_workspace(
            one_channel([70, 104], signal, [100, 100], parameters=[{"name": "mu", "bounds": [[-5, 5]]}])
        )

    figures = mi.scan({1: signed([10, 0]), 2: signed([0, 10])}, expected=False).to_dict()
    assert figures["best_point"] == 2
    assert figures["log_ratio_peak_to_zero"] == pytest.approx(104 * math.log(1.04) - 4, abs=1e-3)


def test_an_axis_is_held_up_to_rounding():
    scan = mi.scan({(x, 0): counted(9) for x in (3 * 0.1, 0.3001)}, 100, expected=False, labels=["x", "y"])
    assert scan.at(x=0.3)[0] is scan[3 * 0.1, 0]
    with pytest.raises(ValueError, match=r"No point has x = 0.4. The keys are \(0.3"):
        scan.at(x=0.4)


def test_the_findings_of_many_points_give_one_warning():
    with pytest.warns(RuntimeWarning, match=r"At 1: The model does not describe.*Likewise at 2 more") as caught:
        scan = mi.scan({size: counted(size) for size in (1, 2, 3)}, 0)
    assert len(caught) == 1
    assert not scan.table().valid.any()


def test_an_interrupted_scan_resumes(line, tmp_path, monkeypatch):
    point, ran = Recipe.point, []

    def interrupted_once(recipe, model, observed):
        ran.append(model)
        if len(ran) == 3:
            raise KeyboardInterrupt
        return point(recipe, model, observed)

    def run(models=MODELS, observed=OBSERVED, **options):
        sizes = {"cross_sections": line.cross_sections, "unit": "fb"}
        before, scan = (
            len(ran),
            mi.scan(models, observed, cls=True, labels="mass", checkpoint=tmp_path, **sizes | options),
        )
        return len(ran) - before, scan

    monkeypatch.setattr(Recipe, "point", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run()
    computed, resumed = run()
    assert computed == 2
    assert_same(resumed, line)
    assert resumed[3].log_ratio(40) == line[3].log_ratio(40)
    next(tmp_path.glob("point-*")).write_text('{"curve": ')
    assert run()[0] == 1
    assert run(MODELS | {2: bump(2, 30.001)})[0] == 1
    assert run({3: MODELS[3]}, [*OBSERVED[:4], 42])[0] == run({3: MODELS[3]}, seed=1)[0] == 1
    (tmp_path / "scan.json").unlink()
    with pytest.raises(FileExistsError, match="holds other files"):
        run()


class Stopping(dict):
    """Models whose user presses Ctrl-C when so many have been asked for."""

    def __init__(self, models, after):
        super().__init__(models)
        self.left = after

    def __getitem__(self, key):
        if (left := self.left) == 0:
            raise KeyboardInterrupt
        self.left = left - 1
        return super().__getitem__(key)


def stopped(models, observed, after, folder, **options):
    with pytest.raises(KeyboardInterrupt):
        mi.scan(Stopping(models, after), observed, parameter="mu", checkpoint=folder, **options)
    return mi.load(folder)


def test_a_stopped_scan_shows_its_finished_points_and_says_so(line, tmp_path):
    options = {"cls": True, "labels": "mass", "cross_sections": line.cross_sections, "unit": "fb"}
    part = stopped(MODELS, OBSERVED, 2, tmp_path / "points", **options)
    assert (list(part), part.pending, part.valid, part.findings[0].kind) == ([3, 0], (1.5, 2), False, "unfinished")
    pd.testing.assert_frame_equal(part.table().loc[[0, 3]], line.table().loc[[0, 3]], check_exact=True)
    assert part.table().loc[2, "findings"] == "Not done yet"
    assert part.summary().startswith("Unfinished scan of mu (signal strength) at 2 of 4 points in mass")
    assert [each.get_text() for each in part.plot(Figure().subplots()).texts] == ["Unfinished: 2 of 4 points"]
    with pytest.raises(KeyError, match="not done"):
        part[2]
    with pytest.raises(ValueError, match="unfinished"):
        part.bayes_factor(1.0)
    with pytest.raises(ValueError, match="cannot go to HEPData"):
        mi.write_hepdata(part, tmp_path / "submission")
    part.save(tmp_path / "part.json")
    assert_same(mi.load(tmp_path / "part.json"), part)
    mi.scan(MODELS, OBSERVED, checkpoint=tmp_path / "points", **options)
    assert_same(mi.load(tmp_path / "points"), line)


def test_a_checkpoint_shows_only_its_latest_call(tmp_path):
    models = {size: counted(size) for size in (10, 20, 30)}
    mi.scan(models, 100, expected=False, checkpoint=tmp_path)
    part = stopped(models | {30: "a slip"}, None, 2, tmp_path)
    assert (list(part), list(part.failures), part.pending, part.blind) == ([10], [30], (20,), True)
    journal = max(tmp_path.glob("call-*"))
    journal.write_text(journal.read_text() + '{"key": 20, "bli')
    assert mi.load(tmp_path).pending == (20,)
    with pytest.raises(ValueError, match="finished no point"):
        stopped(models, 120, 0, tmp_path)
    (tmp_path / "other").mkdir()
    with pytest.raises(ValueError, match="not a scan's checkpoint"):
        mi.load(tmp_path / "other")


def test_a_stopped_plane_already_has_its_contour(plane, tmp_path):
    models = {(x, y): counted(60 * math.exp(-x - y / 100)) for x, y in plane}
    for after in (1, 5):  # one point has no contour, and can still be drawn
        part = stopped(models, 105, after, tmp_path, labels=["x", "y"], expected=False)
        marks = {each.get_label(): len(each.get_xdata()) for each in part.plot(Figure().subplots()).lines}
        assert marks["Not done yet"] == 15 - after
    ((x, y),) = (each.T for each in part.contour())
    assert x + y / 100 == pytest.approx(-math.log(plane[0, 0].upper_limit(0.95)), abs=1e-3)
    assert part.at(y=0).pending == (0.5, 1, 1.5)


def test_the_first_points_cover_the_grid():
    grid = [(10**x, y) for x in range(5) for y in "abcde"]
    order = spread_out(grid)
    assert sorted(order) == grid
    assert set(order[:5]) == {(1, "a"), (1, "e"), (10**4, "a"), (10**4, "e"), (100, "c")}


@pytest.mark.parametrize("keys", [["700", "inf"], [1, 2.0], [("1", 2), ("x", 2.5)]])
def test_keys_come_back_in_their_own_types(keys, tmp_path):
    mi.scan(dict.fromkeys(keys, counted(10)), 100, expected=False, checkpoint=tmp_path / "points").save(tmp_path / "a")
    assert repr(list(mi.load(tmp_path / "points"))) == repr(list(mi.load(tmp_path / "a"))) == repr(keys)


@pytest.mark.slow
def test_processes_give_the_serial_result():
    assert_same(*(mi.scan(MODELS, OBSERVED, cls=True, n_jobs=jobs) for jobs in (1, 2)))


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_result():
    distributed = pytest.importorskip("distributed")
    with tempfile.TemporaryDirectory() as folder:
        marker, parent = Path(folder, "killed"), os.getpid()

        class Fatal(mi.HistogramModel):
            def marginal_likelihood(self, *arguments, **options):
                if os.getpid() != parent and not marker.exists():
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().marginal_likelihood(*arguments, **options)

        models = {place: bump(place) for place in np.linspace(0, 4, 12)}
        models[5.0] = Fatal([1.0, 2, 3, 4, 5], BACKGROUND)
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with (
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster,
            distributed.Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            scan = mi.scan(models, OBSERVED, cls=True)
        assert marker.exists()
    assert_same(scan, mi.scan(models, OBSERVED, cls=True))


def test_a_saved_scan_answers_at_any_level(line, plane, tmp_path):
    for name, scan in (("line.json", line), ("plane.json", plane)):
        scan.save(tmp_path / name)
        assert_same(loaded := mi.load(tmp_path / name), scan)
        assert loaded.to_dict(0.68, mi.Uniform(0, 3)) == scan.to_dict(0.68, mi.Uniform(0, 3))
    assert loaded.limits(0.999)[0, 5] == pytest.approx(mi.cls_limit(counted(60), 105, 0.999).expected[4] / 60, rel=1e-3)
    with pytest.raises(ValueError, match="at levels from"):
        loaded.limits(0.9999)
    document = json.loads((tmp_path / "line.json").read_text())
    (tmp_path / "other.json").write_text(json.dumps(dict(reversed(document.items()))))
    assert is_scan(tmp_path / "other.json")
    (tmp_path / "other.json").write_text(json.dumps(document).replace('"parameter": "mu"', '"parameter": "s"', 1))
    with pytest.raises(ValueError, match="must all be in one of"):
        mi.load(tmp_path / "other.json")
    for change, message in (({"version": 9}, "Upgrade"), ({"points": []}, "damaged"), ({"labels": 3}, "damaged")):
        (tmp_path / "other.json").write_text(json.dumps(document | change))
        with pytest.raises(ValueError, match=message):
            mi.load(tmp_path / "other.json")


def test_hepdata_accepts_a_scan(line, plane, tmp_path):
    for name, scan in (("line", line), ("plane", plane)):
        mi.write_hepdata(scan, tmp_path / name, comment="a < b")
        assert_valid_hepdata(tmp_path / name)
        assert_same(mi.load(tmp_path / name / "scan.json"), scan)
    table = yaml.safe_load((tmp_path / "line" / "table2.yaml").read_text())
    observed = table["dependent_variables"][0]
    assert observed["header"]["units"] == "fb"
    assert [each["value"] for each in table["independent_variables"][0]["values"]] == sorted(MODELS)
    assert [each["value"] for each in observed["values"]] == pytest.approx(line.table().cls_cross_section.tolist())
    assert "Observed: the exclusion contour of the 95% CLs" in (tmp_path / "plane" / "submission.yaml").read_text()


def test_the_plots_show_the_numbers(line, plane):
    ax = line.plot(Figure().subplots(), level=0.9, cls=False)
    assert ax.get_ylabel() == "90% credible limit on the cross-section [fb]"
    assert ax.lines[0].get_ydata() == pytest.approx(line.table(0.9).credible_cross_section.tolist())
    ax = plane.plot(Figure().subplots())
    assert "95% CLs" in ax.get_title("left")
    observed = next(each for each in ax.collections if not each.filled)
    assert observed.allsegs[0][0] == pytest.approx(plane.contour()[0])
    assert len(ax.lines[0].get_xdata()) == plane.to_dict()["excluded"]["cls"] == (plane.table().cls < 0.05).sum()
    named = mi.scan({"$b<i>": counted(30), "a": counted(10)}, 100)
    ax = named.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [each.get_text() for each in ax.get_xticklabels()] == [r"\$b<i>", "a"]
    assert "<i>" not in named._repr_html_()
    events = mi.scan({(x, y): mi.CountingModel(9.0 + x + y) for x in (0, 1) for y in (0, 1)}, 9, expected=False)
    assert events.plot(Figure().subplots()).figure.axes[1].get_ylabel() == "95% credible limit on $s$"


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "one or more keys"),
        ({1: counted(1), (1, 2): counted(1)}, {}, "same form"),
        ({1: counted(1), (1,): counted(2)}, {}, "Two points have the key 1"),
        ({math.nan: counted(1)}, {}, "finite numbers"),
        ([counted(1)], {}, "as a mapping"),
        ({1: counted(1)}, {"labels": ["a", "b"]}, "need 1 different labels"),
        ({1: counted(1)}, {"labels": "peak"}, "a column"),
        ({1: counted(1)}, {"cross_sections": {2: 1.0}}, "no cross-section for the points 1"),
        ({1: counted(1)}, {"cross_sections": {1: -1.0}}, "above 0"),
        ({1: counted(None)}, {"cross_sections": {1: 1.0}}, "need a scan in mu"),
        ({1: (counted(1), 3)}, {}, "data of its own"),
        ({1: MODELS[0]}, {}, "No point of the scan gave a result. At 1"),
        (dict.fromkeys(range(10_001)), {}, "limit is 10,000"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mi.scan(models, 100, **options)


def test_a_shallow_saved_scan_gives_a_bayes_factor_for_a_prior_that_reaches_past_it(tmp_path):
    models, prior = {1: counted(30), 2: counted(60)}, mi.Uniform(0, 6)
    mi.scan(models, 100, depth=10, expected=False).save(tmp_path / "scan.json")
    shallow, deep = mi.load(tmp_path / "scan.json"), mi.scan(models, 100, expected=False)
    assert shallow[2].table.nodes[-1] < 6
    assert shallow.log_bayes_factor(prior) == pytest.approx(deep.log_bayes_factor(prior), abs=0.005)
    with pytest.raises(ValueError, match="leaves out"):
        shallow.log_bayes_factor(mi.Uniform(5, 6))
