"""The numbers of a report, against closed forms."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from analysis_tools import assert_valid_hepdata, run, toy_scores
from scipy import stats

import mixinfer as mi
from mixinfer.files.hepdata import fill_submission
from mixinfer.reporting.listing import Listing, Measured
from mixinfer.reporting.submission import further_tables
from mixinfer.results.influence import strongest_correlations

TEX = r"[t\bar{t}] 50% & $x_1^2$ #~<>|* σ"


def test_yields_and_their_errors_before_the_fit():
    backgrounds = {
        "a": mi.Histogram([600, 400], variations={"shared": 0.02}),
        "b": mi.Histogram([100, 400], variations={"shared": 0.04, "own": 0.03}),
    }
    report = mi.report(mi.HistogramModel([1, 9], backgrounds), [700, 800], experiments=20)
    rows = dict(report.tables["yields_before"].rows)
    assert rows["a"] == pytest.approx((1000, 20), rel=0.07)
    assert rows["b"] == pytest.approx((500, 25), rel=0.07)
    assert rows["All backgrounds"] == pytest.approx((1500, np.hypot(40, 15)), rel=0.07)
    assert (rows["All together"].value, rows["signal"], rows["Data"]) == (pytest.approx(1510), (10, 0), 1500)
    assert report.variations.changes("own")[1] == pytest.approx([3 / 700, 12 / 800])


def test_the_errors_parts_add_as_for_a_normal():
    """One count of 10,400 over 10,000, whose variations are 1%, 2% and 2%."""
    background = mi.Histogram([10_000], variations={"jet_a": 0.01, "jet_b": 0.02, "lumi": 0.02})
    model = mi.HistogramModel([100], background)
    report = mi.report(model, [10_400], experiments=20)
    expected = {"The data alone": 1.02, "jet_*": 5**0.5, "lumi": 2, "All nuisance parameters": 3, "Total": 10.04**0.5}
    assert report.error_parts == pytest.approx(expected, rel=0.02)
    assert report.tables["correlations"].rows[0][2] == pytest.approx(-2 / 10.04**0.5, abs=0.01)
    named = mi.report(model, [10_400], groups={"big": ["jet_b", "l*"]}, experiments=20).error_parts
    assert (named["big"], named["In no group"]) == pytest.approx((8**0.5, 1), rel=0.02)
    with pytest.raises(ValueError, match="'muons' matches none"):
        mi.report(model, [10_400], groups={"muons": "MUON*"}, experiments=20)


@pytest.mark.parametrize("variations", [1, 16])  # from pseudo-experiments, and from five typical ones
def test_the_expected_limit_is_that_of_a_normal(variations):
    background = mi.Histogram([10_000], variations={f"v{k}": 0.01 / variations**0.5 for k in range(variations)})
    band = mi.report(mi.HistogramModel([100], background), [10_300], experiments=2000).result["expected_limit"]
    excess = np.arange(-2, 3)
    limits = 2**0.5 * (excess + stats.norm.isf(0.1 * stats.norm.cdf(excess)))
    assert list(band.values()) == pytest.approx(limits, rel=0.06)


@pytest.mark.filterwarnings("ignore:The most sensitive bins")
def test_control_regions_predict_the_blind_channels():
    def region(signal, top):
        return mi.HistogramModel(signal, top, b=mi.Free(name="mu_top"))

    joint = mi.JointModel({"control": region(None, [300, 100]), "search": region([6], [10])})
    report = mi.report(joint, {"control": [360, 120], "search": None}, cls=True)
    (_, control, search), data = report.tables["yields_after"].rows
    assert (control.value, search.value) == pytest.approx((480, 12))
    assert search.error == pytest.approx(12 / 480**0.5, rel=0.07)
    assert data == ["Data", 480, "blind"]
    seen = {"control": [360, 120], "search": [12]}
    assert report.result["upper_limit"] == pytest.approx(joint.marginal_likelihood(seen).upper_limit(0.95), rel=0.05)
    assert report.result["cls_limit"]["observed"] is None
    assert report.result["cls_limit"]["expected"] == pytest.approx(mi.cls_limit(joint, seen).expected, rel=1e-3)
    assert report.result["p_value"] > 0.5
    assert mi.report(joint, {"control": [320, 160], "search": None}, experiments=20).result["p_value"] < 0.01


def test_limits_come_in_the_fluxs_unit():
    report = mi.report(mi.CountingModel(3.0, signal=5), 0, flux=20, flux_name="cross-section", flux_unit="fb")
    assert report.tables["limits"].rows[1][:2] == ["90% credible, on the cross-section (fb)", pytest.approx(9.21, 1e-3)]
    assert "cross-section is 9.21 fb" in " ".join(report.summary().split())
    with pytest.raises(ValueError, match="mu needs the expected signal"):
        mi.report(mi.CountingModel(3.0), 0, flux=20)


@pytest.mark.parametrize("method", ["direct", pytest.param("sampler", marks=pytest.mark.slow)])
@pytest.mark.parametrize("prior", [mi.Jeffreys(), lambda s: np.exp(-s / 3)])
def test_a_check_draws_under_the_prior(prior, method):
    model = mi.CountingModel(mi.Gamma(3, 0.5))
    mean = model.marginal_likelihood(5).posterior(prior).mean
    check = mi.check(model, 5, prior=prior, method=method)
    assert check.fit.components["signal"][0] == pytest.approx(mean, rel=0.06)


def test_the_bold_curve_is_the_quoted_one():
    lines = mi.analyze(*toy_scores().values(), model="all", exact_templates=True).plot().lines
    assert max(lines, key=lambda line: line.get_linewidth()).get_label() == "Bins"


def test_a_table_keeps_names_as_text(tmp_path):
    table = Listing("Caption\n\\input", ["=name", TEX], [[TEX, Measured(1234.567, 12.34)], ["b", "blind"]])
    table.to_csv(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["'=name", TEX, f"{TEX} error"],
            [TEX, "1234.567", "12.34"],
            ["b", "blind", ""],
        ]
    assert table.to_latex().startswith("% Caption \\input\n")
    assert r"{[}t\textbackslash{}bar\{t\}] 50\% \& \$x\_1\textasciicircum{}2\$ \#" in table.to_latex()
    assert r"$\sigma$ & 1235 $\pm$ 12 \\" in table.to_latex()
    if shutil.which("pdflatex"):
        document = rf"\documentclass{{article}}\begin{{document}}{table.to_latex()}\end{{document}}"
        (tmp_path / "a.tex").write_text(document, encoding="utf-8")
        subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.slow
def test_the_labels_of_fifty_channels_do_not_overlap():
    backgrounds = {f"{TEX} {k}": mi.Histogram([10.0 + k], variations={f"{TEX}{TEX} {k}": 0.1}) for k in range(12)}
    model = mi.JointModel({f"{TEX} region {k}": mi.HistogramModel([1], backgrounds) for k in range(50)})
    report = mi.report(model, {name: [186] for name in model.channels}, experiments=20)
    for name in ("fit_channels_1", "prediction_channels_3", "impacts", "correlations", "variations_1"):
        figure = report.figure(name)
        figure.draw_without_rendering()
        assert figure.bbox.padded(2).count_contains(figure.get_tightbbox().corners() * figure.dpi) == 4
        for ax in figure.axes[0].child_axes:
            boxes = [each.get_window_extent() for each in ax.get_xticklabels()]
            assert len(boxes) >= 16
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The most sensitive bins")
def test_every_command_writes_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mi.write_workspace(mi.HistogramModel([1, 4, 8], [80, 30, 9], b=mi.Relative(0.05)), [85, 33, 15], "w.json")
    commands = {
        "count": "count 7 --b 3+-0.5 --signal 4 --parameter mu",
        "workspace": "workspace w.json --cls --check",
        "combine": "combine count workspace",
        "study": "study --b 3+-0.5 --s 4 --size 100",
    }
    for folder, command in commands.items():
        run(f"{command} --output {folder} --title {folder}")
        assert f"<h1>{folder}</h1>" in (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert json.loads((tmp_path / folder / "result.json").read_text())["upper_limit"] > 0
    assert "95% CLs" in (tmp_path / "workspace/tables/limits.csv").read_text()


def test_a_workspaces_yields_before_the_fit_are_those_that_it_states():
    """The mean of this shapesys's prior is a quarter higher."""
    samples = [
        {"name": "s", "data": [10], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]},
        {"name": "b", "data": [50], "modifiers": [{"name": "wide", "type": "shapesys", "data": [25]}]},
    ]
    model, _ = mi.read_workspace(
        {
            "channels": [{"name": "one", "samples": samples}],
            "observations": [{"name": "one", "data": [50]}],
            "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
            "version": "1.0.0",
        }
    )
    blind = mi.report(model, None, experiments=20)
    assert blind.before.components["b"] == pytest.approx([50])
    assert blind.curve.upper_limit() == pytest.approx(model.marginal_likelihood([50]).upper_limit(), rel=0.01)


def test_a_report_of_an_excess_gives_its_best_fit_and_one_level_and_submits_its_limits(tmp_path):
    report = mi.report(mi.HistogramModel([0, 20], [100, 58]), [100, 100], tmp_path / "out", cls=True, flux=3.0)
    assert "mu = 2.10 ± 0.50, which for the flux is 6.3 ± 1.5" in (tmp_path / "out/report.html").read_text("utf-8")
    assert {row[0][:3] for row in report.tables["limits"].rows} == {"95%"}
    assert_valid_hepdata(tmp_path / "out/hepdata")
    limits, before = (yaml.safe_load((tmp_path / f"out/hepdata/table{n}.yaml").read_text("utf-8")) for n in (2, 3))
    observed = [each["value"] for each in limits["dependent_variables"][0]["values"]]
    assert observed == pytest.approx([row[1] for row in report.tables["limits"].rows], rel=1e-6)
    columns = {each["header"]["name"]: [x["value"] for x in each["values"]] for each in before["dependent_variables"]}
    assert (columns["Data"], columns["background"], columns["signal"]) == ([100, 100], [100, 58], [0, 20])


def test_hepdata_accepts_bins_that_are_named_like_ranges(tmp_path):
    signal = pd.Series([1, 4, 8], ["0-10", "-2.5 - 1e3", "<b>1-jet"])
    report = mi.report(mi.HistogramModel(signal, [80, 30, 9]), [92, 38, 15], experiments=20)
    fill_submission(tmp_path, report.curves, 0.9, None, None, further_tables(report))
    assert_valid_hepdata(tmp_path)
    (bins,) = yaml.safe_load((tmp_path / "table3.yaml").read_text("utf-8"))["independent_variables"]
    assert [each["value"] for each in bins["values"]] == ["0 to 10", "-2.5 to 1e3", "&lt;b&gt;1-jet"]


def test_parameters_that_are_correlated_with_nothing_are_not_among_the_strongest():
    background = mi.Histogram([100, 50, 10], [0, 0, 1])
    fit = mi.HistogramModel([10, 0, 0], background, b=mi.Relative(0.2)).fit([130, 50, 10])
    full = np.abs(fit.covariance / np.sqrt(np.outer(*[np.diag(fit.covariance)] * 2)) - np.eye(len(fit.names)))
    strong = {name for name, row in zip(fit.names, full, strict=True) if row.max() >= 0.1}
    assert set(strongest_correlations(fit, 14)[0]) == strong < set(fit.names)
