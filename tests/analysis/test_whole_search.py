"""Analysis files with channels, against the same models written in Python."""

import json
import runpy
import shutil
from pathlib import Path

import hist
import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
from analysis_tools import figures, refusal, run
from click.testing import CliRunner

import mixinfer as mi
from mixinfer.analysis import slips
from mixinfer.analysis.documents import read_document
from mixinfer.analysis.settings import parse_settings
from mixinfer.cli import main
from mixinfer.inference.checks.before import variations as variations_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLES = """
[simulation]
files = "all.csv"
label = "process"
weight = "w"
[signal]
[backgrounds.top]
factor = "mu_top"
[backgrounds.other]
label = ["w", "z"]
variations = { rate = 0.1 }
[observed]
files = "data.csv"
"""
CHANNELS = """
[channels.control]
selection = "tag == 1"
signal = false
[channels.search]
selection = "tag == 0"
score = "x"
thresholds = [0, 1]
"""


@pytest.fixture
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def table(process, size, shift, tagged, total):
        columns = {"x": rng.normal(shift, 1, size), "y": rng.normal(0, 1, size), "tag": rng.binomial(1, tagged, size)}
        return pd.DataFrame(columns | {"process": process, "w": total / size})

    kinds = {"signal": (1.5, 0.02, 30), "top": (0, 0.7, 600), "w": (0, 0.1, 100), "z": (-0.3, 0.1, 50)}
    simulation = pd.concat([table(name, 1500, *each) for name, each in kinds.items()], ignore_index=True)
    data = pd.concat([table(name, kinds[name][2], *kinds[name]) for name in ("top", "w", "z")])[["x", "y", "tag"]]
    simulation.to_csv("all.csv", index=False)
    data.to_csv("data.csv", index=False)
    return simulation, data


def described(text):
    Path("a.toml").write_text(text, encoding="utf-8")
    return mi.read_analysis("a.toml")


def limit(model, observed):
    return model.marginal_likelihood(observed).upper_limit()


def sample(simulation, query, columns="x", **options):
    rows = simulation.query(query)
    return mi.Sample(rows[columns], rows["w"], **options)


def by_hand(simulation, data):
    def backgrounds(tag, kind):
        top, other = (simulation.query(f"tag == {tag} and process in {names}") for names in (["top"], ["w", "z"]))
        return {"top": kind(top), "other": kind(other, variations={"rate": 0.1})}

    b = {"top": mi.Free(name="mu_top"), "other": mi.Relative(0)}
    counted = backgrounds(1, lambda rows, **more: mi.Histogram([rows.w.sum()], [rows.w @ rows.w], **more))
    scored = backgrounds(0, lambda rows, **more: mi.Sample(rows.x, rows.w, **more))
    search = mi.BinnedModel(sample(simulation, "tag == 0 and process == 'signal'"), scored, [0, 1], b=b)
    joint = mi.JointModel({"control": mi.HistogramModel(None, counted, b=b), "search": search})
    return joint, {"control": [data.tag.sum()], "search": data.query("tag == 0").x}


def test_channels_equal_the_joint_model(events):
    assert limit(*described(SAMPLES + CHANNELS)) == pytest.approx(limit(*by_hand(*events)), rel=1e-6)


def test_a_study_takes_the_file_and_leaves_its_data(events):
    described(SAMPLES + CHANNELS)
    Path("data.csv").unlink()
    band = figures("study a.toml --size 20")["models"]["bins"]["upper_limit"]
    own = mi.pseudo_experiments(by_hand(*events)[0], mu=0, size=20, tolerance=0.05)
    assert band["median"] == pytest.approx(own.expected_limit().median, rel=1e-4)


def test_a_side_that_defines_a_misspelt_name_is_refused(events):
    text = SAMPLES.replace("rate = 0.1", 'shift = { up = { define = { yy = "y + 0.2" } } }')
    with pytest.raises(ValueError, match="defines 'yy', which nothing uses"):
        described(text + '[channels.low]\nselection = "y < 0"\n')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[signal]", "[signal]\ndefine = { xsecc = 2 }", "The signal defines 'xsecc'"),
        ("[signal]", "[signal]\ndefine = { xsec = 2 }\nweight = 'w'", "The signal defines 'xsec'"),
        ("xsec = 1", "xsec = 1, Tag = 'tag + 1'", "defines 'Tag'"),
        ("xsec = 1", "xsec = 1, a = 'b', b = 'a'", "defines 'a'"),
    ],
)
def test_a_definition_that_nothing_uses_is_refused(events, old, new, message):
    text = "define = { xsec = 1 }" + SAMPLES.replace('weight = "w"', 'weight = "xsec * w"') + CHANNELS
    with pytest.raises(ValueError, match=message):
        described(text.replace(old, new))


def test_a_defined_weight_is_not_asked_of_the_data(events):
    text = 'define = { weight = "1 * w" }' + SAMPLES.replace('weight = "w"', 'weight = "weight"')
    assert limit(*described(text + CHANNELS)) == limit(*described(SAMPLES + CHANNELS))


@pytest.mark.parametrize("bins", ['variable = "x"\nbins = [-9, 0, 9]', 'score = "x"\nthresholds = [0]'])
def test_a_side_that_empties_a_channel_is_a_finding_and_the_other_keeps_its_shape(events, bins):
    sides = 'shift = { down = { define = { y = "y + 50" } }, up = { define = { x = "x + 1" } }, as_given = true }'
    model, _ = described(SAMPLES.replace("rate = 0.1", sides) + f'[channels.low]\nselection = "y < 0"\n{bins}')
    assert any("'shift' all but empties other" in each.message for each in model.findings)
    other = events[0].query("process in ['w', 'z'] and y < 0")
    expected = [other.w[side].sum() for side in (other.x + 1 < 0, other.x + 1 >= 0)]
    found = variations_of(model.rate_model("mu"), 1.0, 1.0)
    assert found.sides["shift"][1, found.samples == "other"] == pytest.approx(expected, rel=1e-3)  # the shift moves 60%


def test_a_damaged_file_of_histograms_is_named(events):
    with uproot.recreate("h.root") as file:
        file["h"] = np.histogram(events[0].x, 500)
    with uproot.open("h.root") as file:
        start = file.key("h").fSeekKey + file.key("h").fKeylen + 20
    whole = Path("h.root").read_bytes()
    for damaged in (whole[:700], whole[:start] + bytes(60) + whole[start + 60 :]):
        Path("h.root").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"Cannot read h.root as ROOT. It may be damaged"):
            described('[simulation]\nfiles = "h.root"\nhistogram = "h"\n[signal]\n[background]')


def test_no_command_writes_over_its_input(events):
    described(SAMPLES + CHANNELS)
    before = Path("all.csv").read_bytes()
    assert "is an input" in refusal("study a.toml --size 20 --table all.csv --overwrite")
    assert Path("all.csv").read_bytes() == before


def test_a_definition_moves_events_between_channels(events):
    text = SAMPLES.replace("rate = 0.1", 'shift = { up = { define = { y = "y + step" } } }')
    channels = '[channels.low]\nselection = "z < 0"\n[channels.high]\nselection = "z >= 0"\n'
    model, observed = described('define = { step = 0.2, z = "2 * y" }' + text + channels)
    other = events[0].query("process in ['w', 'z']")
    expected = [other.w[side].sum() for side in (other.y + 0.2 < 0, other.y + 0.2 >= 0)]
    variations = mi.report(model, observed, experiments=20).variations
    assert variations.sides["shift"][1, variations.samples == "other"] == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_two_variables_and_a_trained_score(events):
    grid = 'variable = ["x", "y"]\nbins = [[-9, 1, 9], [-9, 0, 9]]'
    model, observed = described(SAMPLES + CHANNELS.replace('score = "x"\nthresholds = [0, 1]', grid))
    seen = events[1].query("tag == 0")
    cells = np.histogram2d(seen.x, seen.y, [[-9, 1, 9], [-9, 0, 9]])[0]
    assert sorted(model.counts(observed)[1:]) == sorted(cells.ravel())
    training = 'features = ["x", "y"]\nclassifier = { name = "LogisticRegression" }'
    trained = described(training + SAMPLES + CHANNELS.replace('"x"\nthresholds = [0, 1]', '"score"'))
    given = described(SAMPLES + CHANNELS.replace("thresholds = [0, 1]", ""))
    assert limit(*trained) == pytest.approx(limit(*given), rel=0.15)  # x is the best score


def test_weights_as_formulas_and_files_with_odd_endings(events):
    simulation = events[0].assign(signal=events[0].process == "signal", half=events[0].w / 2)
    simulation.to_parquet("all.odd")
    events[1].to_parquet("data.odd")
    options = "--simulation all.odd --label-column signal --observed data.odd --format parquet --score x --b 5%"
    found = figures(f"analyze {options} --weight 'half * 2 * (1 + (y > 0))' --signal-weight w --parameter mu --b 750")
    rest = simulation.query("not signal")
    assert found["samples"]["background"]["total"] == pytest.approx(rest.w @ (1 + (rest.y > 0)))
    assert found["samples"]["signal"]["total"] == pytest.approx(30)
    assert mi.Events(rest, "half * 2").weights() == pytest.approx(rest.w)


def test_histograms_from_root_files(events):
    def filled(query, factor=1.0, source=events[0]):
        rows = source.query(query)
        return hist.new.Var([-2, 0, 1, 3]).Weight().fill(rows.x, weight=factor * rows.get("w", 1))

    stored = {"s": filled("process == 'signal'"), "data": filled("x == x", source=events[1])}
    stored |= {"b": filled("process != 'signal'"), "b_up": filled("process != 'signal'", 1.2)}
    with uproot.recreate("h.root") as file:
        file.update({f"SR/{name}": each for name, each in stored.items()})
    text = """
    simulation.files = "h.root"
    signal.histogram = "{channel}/s"
    background = { histogram = "{channel}/b", variations.jes.up = "{channel}/b_up" }
    observed = { files = "h.root", histogram = "{channel}/data" }
    [channels.SR]
    """
    model = mi.HistogramModel(stored["s"], mi.Histogram(stored["b"], variations={"jes": {"up": stored["b_up"]}}))
    assert limit(*described(text)) == pytest.approx(limit(model, stored["data"]), rel=2e-3)
    with pytest.raises(ValueError, match="Did you mean 'SR/data'"):
        described(text.replace("/data", "/dta"))


def test_off_data(events):
    text = """
    score = "x"
    signal = { files = "all.csv", selection = "process == 'signal'", weight = "w" }
    off = { files = "data.csv", selection = "y > -1", ratio = 5.3 }
    observed = { files = "data.csv", selection = "y <= -1" }
    """
    off, on = (events[1].query(each).x for each in ("y > -1", "y <= -1"))
    model = mi.OnOffModel(sample(events[0], "process == 'signal'"), off, 5.3)
    assert limit(*described(text)) == pytest.approx(limit(model, on), rel=1e-6)
    with pytest.raises(ValueError, match="both off and observed"):
        described(text.replace("y <= -1", "y <= 0"))


@pytest.mark.filterwarnings("ignore:No sample takes")
def test_a_forgotten_process_is_a_finding(events):
    described(SAMPLES.replace('["w", "z"]', '"w"') + CHANNELS)
    assert "events whose process is 'z', so they are left out" in figures("analyze a.toml")["findings"][0]["message"]


def test_a_joined_workspace(events):
    mi.write_workspace(mi.HistogramModel([20], [100]), [95], "w.json")
    published, own = mi.read_workspace("w.json"), by_hand(*events)
    joint = mi.JointModel(own[0].channels | {"theirs": published[0]})
    found = described(SAMPLES + CHANNELS + '[join.theirs]\nfiles = "w.json"')
    assert limit(*found) == pytest.approx(limit(joint, own[1] | {"theirs": published[1]}), rel=1e-6)


@pytest.mark.slow
def test_a_scan_and_a_surface(events):
    points = '[signals.a]\nlabel = "signal"\npoint = 1\n[signals.b]\nlabel = "signal"\npoint = 2\nweight = "2 * w"'
    described(SAMPLES.replace("[signal]", points) + CHANNELS)
    first, second = (each["credible_limit"] for each in figures("analyze a.toml --output scan")["points"])
    model, observed = by_hand(*events)
    assert (first, 2 * second) == pytest.approx([model.marginal_likelihood(observed).upper_limit(0.95)] * 2, rel=0.01)
    run("scan scan/scan.json --output again")
    assert Path("again/tables/points.csv").read_bytes() == Path("scan/tables/points.csv").read_bytes()
    described(SAMPLES + CHANNELS + '[model]\nparameter = ["mu", "mu_top"]')
    run("analyze a.toml --output both")
    surface = model.marginal_likelihood(observed, parameter=("mu", "mu_top"))
    assert mi.load("both/surface.json").peak == pytest.approx(surface.peak, abs=1e-3)


@pytest.mark.slow
def test_a_blind_channels_data_change_no_byte(events):
    def results(folder):
        printed = run(f"analyze a.toml --cls --output {folder}").stdout
        return printed, {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.*")}

    described(SAMPLES + CHANNELS + "blind = true")
    first, data = results("first"), events[1]
    pd.concat([data.assign(x=data.x.where(data.tag == 1)), data.query("tag == 0")]).to_csv("data.csv", index=False)
    assert results("second") == first
    assert json.loads(Path("first/result.json").read_text())["controls"] == ["control"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tag == 0", "x > -9", "The channels 'control' and 'search' share"),
        ("tag == 1", "tag == 2", "No simulated background is left in the channel 'control'"),
        ("tag == 0", "teg == 0", "Did you mean 'tag'"),
        ('score = "x"', 'variable = "x"', "thresholds go with a score"),
        ('score = "x"\nthresholds = [0, 1]', 'variable = "x"\nbins = [1, 0]', "two or more rising edges"),
        ("signal = false", "blinded = true", "Did you mean 'blind'"),
        ("[signal]", "[priors]\nb = { other = '150 +- 10' }\n[signal]", "give it as a share"),
        ("[signal]", "[signal]\nfactor = 'k'", "Only a background takes a factor"),
        ('weight = "w"', 'weight = "w * __import__(1)"', "Unknown selection function"),
        ('weight = "w"', 'weight = "w / tag"', "NaN or infinite"),
    ],
)
def test_faults_are_named(events, old, new, message):
    Path("a.toml").write_text((SAMPLES + CHANNELS).replace(old, new))
    assert message in refusal("analyze a.toml")


def test_overlap_in_the_data_alone_is_refused(events):
    events[1].assign(tag=2).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match="share 750 events of the observed"):
        described(SAMPLES + CHANNELS.replace("tag == 1", "tag >= 1").replace("tag == 0", "tag != 1"))


def example(name, folder):
    runpy.run_path(str(EXAMPLES / name / "simulate.py"))["main"](folder / "events")
    return shutil.copy(EXAMPLES / name / "analysis.toml", folder)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The most sensitive bins", "ignore::DeprecationWarning")
def test_the_collider_example_equals_python_and_pyhf(tmp_path):
    model, observed = mi.read_analysis(example("collider", tmp_path))
    regions = {"top_control": (2, [160, 200, 250, 350, 1000]), "search": (0, [250, 300, 375, 450, 550, 1000])}
    rates = {"wjets": {"wjets_rate": 0.1}, "diboson": {"diboson_rate": 0.2}}

    def filled(process, region, xsec=None, scale=1.0, tilt=0.0):
        rows, (tags, edges) = pd.DataFrame(mi.read_columns(tmp_path / f"events/{process}.root", "*")), regions[region]
        rows = rows[(rows.n_bjets == tags) & (scale * rows.met > edges[0])]
        weights = xsec and xsec * 140 * rows.genWeight / 40_000 * (1 + tilt * (rows.met - 200))
        return hist.new.Var(edges).Weight().fill((scale * rows.met).clip(upper=999), weight=weights)

    def template(process, region, xsec):
        variations = {
            "luminosity": 0.017,
            "jet_scale": [filled(process, region, xsec, k).values() for k in (0.98, 1.02)],
        }
        if process == "ttbar":
            variations["top_pt"] = {"up": filled(process, region, xsec, tilt=1 / 2000).values()}
        return mi.Histogram(filled(process, region, xsec), variations=variations | rates.get(process, {}))

    b = {"ttbar": mi.Free(name="mu_top"), "wjets": mi.Relative(0), "diboson": mi.Relative(0)}
    sizes = {"ttbar": 40, "wjets": 18, "diboson": 2}
    channels = {
        region: mi.HistogramModel(
            template("signal", region, 0.5), {name: template(name, region, xsec) for name, xsec in sizes.items()}, b=b
        )
        for region in regions
    }
    data = {region: filled("data", region) for region in regions}
    assert limit(model, observed) == pytest.approx(limit(mi.JointModel(channels), data), rel=1e-6)
    workspace = pyhf.Workspace(mi.to_workspace(model, observed))
    theirs, band = pyhf.infer.hypotest(0.6, workspace.data(peer := workspace.model()), peer, return_expected_set=True)
    ours = mi.cls(model, observed, 0.6)
    assert (ours.observed, ours.expected[2]) == pytest.approx((float(theirs), float(band[2])), rel=0.02)


@pytest.mark.slow
def test_the_diffuse_flux_example_equals_python(tmp_path):
    run("analyze", example("diffuse_flux", tmp_path))
    edges = [3.8, 4.1, 4.4, 4.7, 5, 5.3, 5.6, 6, 7]
    events, data = (
        pd.read_parquet(tmp_path / f"events/{name}.parquet").query("log_energy > 3.8")
        for name in ("simulation", "data")
    )
    energy = events.true_energy / 1e5

    def filled(weights, rows=events):
        return hist.new.Var(edges).Weight().fill(rows.log_energy.clip(upper=6.9), weight=weights)

    def spectrum(index):
        return filled(events.exposure * energy**-index)

    index = mi.Reweight(lambda index: spectrum(index).values() / spectrum(2.5).values(), mi.Uniform(1.8, 3.2))
    slope = [filled(events.atmospheric * energy**tilt).values() for tilt in (-0.05, 0.05)]
    model = mi.HistogramModel(
        mi.Histogram(spectrum(2.5), variations={"acceptance": 0.05, "index": index}),
        mi.Histogram(filled(events.atmospheric), variations={"acceptance": 0.05, "slope": slope}),
        b=mi.Free(),
    )
    theirs = model.marginal_likelihood(filled(None, data), parameter=("mu", "index"))
    ours, truth = mi.load(tmp_path / "results/surface.json"), (1.4, 2.4)
    assert ours.peak == pytest.approx(theirs.peak, rel=0.01)
    assert ours.log_ratio(truth, ours.peak) == pytest.approx(theirs.log_ratio(truth, theirs.peak), abs=0.05)
    assert ours.log_ratio(truth, ours.peak) > -4.6  # within the 99% region


def test_a_reweight_follows_its_events_into_a_channel(events):
    text = SAMPLES.replace("[signal]", '[signal]\nvariations.k = { reweight = "exp(k * x)", prior = "uniform:0:1" }')
    rows = events[0].query("process == 'signal' and tag == 0 and y > 0")
    expected = np.histogram(rows.x, [-99, 0, 1, 99], weights=rows.w * np.exp(0.8413 * rows.x))[0]  # at its +1σ
    variations = mi.report(*described('selection = "y > 0"' + text + CHANNELS), experiments=20).variations
    centre = np.histogram(rows.x, [-99, 0, 1, 99], weights=rows.w * np.exp(0.5 * rows.x))[0]
    assert variations.changes("k", signal=True)[1, 1:] + 1 == pytest.approx(expected / centre, rel=0.01)


def test_signals_that_occur_together(events):
    two = "".join(f'[signals.{name}]\nlabel = "signal"\nselection = "x {sign} 1"\n' for name, sign in ("a<", "b>"))
    model, observed = described(SAMPLES.replace("[signal]", two) + CHANNELS)
    assert limit(model, observed) == pytest.approx(limit(*by_hand(*events)), rel=0.03)
    report = mi.report(model, observed, parameter="mu_b", experiments=20)
    assert report.after.signals == ("a", "b")
    assert report.result["further"]["parameter"] == "mu_b"


@pytest.mark.parametrize("blind", ["", "blind = true"])
@pytest.mark.parametrize(("scale", "serious"), [(1, []), (0.25, [False]), (0.001, [True])])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_free_factor_is_shown_and_may_not_make_up_for_wrong_units(events, blind, scale, serious):
    Path("a.toml").write_text(SAMPLES.replace('weight = "w"', f'weight = "{scale} * w"') + CHANNELS + blind)
    result = CliRunner().invoke(main, ["analyze", "a.toml", "--json"])
    found = json.loads(result.stdout)
    assert [each["serious"] for each in found["findings"] if each["kind"] == "factor"] == serious
    assert result.exit_code == 3 * any(serious)
    assert any(note.startswith("Free factors at the best fit: mu_top = ") for note in found["notes"])


@pytest.mark.parametrize(
    ("variations", "message"),
    [("rate = 0.1, Rate = 0.2", "'Rate', 'rate' are independent"), ("v = { up = 1.1, down = 1.1 }", "the same in 'v'")],
)
def test_variations_that_look_like_slips_are_findings(events, variations, message):
    Path("a.toml").write_text(SAMPLES.replace("rate = 0.1", variations) + CHANNELS)
    with pytest.warns(RuntimeWarning, match=message):
        found = slips.doubts(parse_settings(read_document("a.toml")))
    assert [each.kind for each in found] == ["variation"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate = 0.1", "rate = 1.1", "would mean 110%"),
        ("rate = 0.1", 'rate = "w_up"', "name its sides"),
        ('score = "x"\nthresholds = [0, 1]', 'variable = "x"\nbins = [100, 200, 300]', "same units"),
        ("tag == 0", "tag = 0", "equality is written =="),
        ('score = "x"', 'score = "x[0]"', "cannot pick from a list"),
    ],
)
def test_a_beginners_slips_are_named(events, old, new, message):
    with pytest.raises(ValueError, match=message):
        described((SAMPLES + CHANNELS).replace(old, new))


def test_a_variation_may_be_a_percentage(events):
    plain, percent = (described(SAMPLES.replace("0.1", each) + CHANNELS) for each in ("0.1", '"10%"'))
    assert percent[0].fit(percent[1]).values == plain[0].fit(plain[1]).values


def test_a_file_that_two_patterns_match_is_refused(events):
    for name in ("ZZ_1", "WZZ_1"):
        shutil.copy("all.csv", f"{name}.csv")
    samples = '[signal]\nfiles = "all.csv"\n[backgrounds.ZZ]\nfiles = "*ZZ_*.csv"\n[backgrounds.WZZ]\nfiles = "W*.csv"'
    with pytest.raises(ValueError, match=r"WZZ_1.csv is among the files of both ZZ and WZZ"):
        described(samples)


@pytest.mark.parametrize(("predicted", "serious"), [(1, []), (8, []), (20, [False]), (200, [True])])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_empty_control_region_is_a_slip_only_if_many_events_were_due(events, predicted, serious):
    # With no events, log L falls by the prediction times the factor: 4.5 takes 9 events at a half, and 45 at a tenth.
    described(SAMPLES + CHANNELS + "blind = true")
    b = mi.Free(name="mu_top")
    regions = {"control": mi.HistogramModel(None, [predicted], b=b), "search": mi.HistogramModel([3], [5], b=b)}
    settings = parse_settings(read_document("a.toml"))
    notes, found = slips.about_factors(settings, mi.JointModel(regions), {"control": [0], "search": None})
    assert [each.serious for each in found] == serious
    assert notes == ("Free factors at the best fit: mu_top = 0.",)
