"""Datacards against a plain rewrite of Combine's formulas, closed forms, and Combine's recorded results."""

import csv
import json
import math
import re
import warnings

import hist
import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from scipy import integrate, special, stats

import mixinfer as mi
from mixinfer.cli import main
from mixinfer.files.datacard.templates import _arrays
from mixinfer.priors.split import SplitNormal

COUNTS = """A title, as combineCards.py writes one
imax 2 bins
jmax 2
kmax *
------------
bin          SR   CR
observation  9    120   # a comment
------------
bin      SR    SR    SR     CR
process  sig   top   fakes  top
process  0     1     2      1
rate     3     5     2      100
------------
"""
SHAPES = """imax 1
jmax 2
kmax *
shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
shapes sig * shapes.root $CHANNEL/$PROCESS$MASS $CHANNEL/$PROCESS$MASS_$SYSTEMATIC
bin SR
observation -1
bin      SR   SR    SR
process  0    1     2
process  sig  top   fakes
rate     -1   70.5  -1
"""
HISTOGRAMS = {
    "data_obs": [60, 25, 4],
    "sig125": [1, 2, 4],
    "top": [50, 18, 2],
    "top_jesUp": [48, 24, 5],
    "top_jesDown": [51, 15, 0],
    "top_isrUp": [50, 19, 2.5],
    "top_isrDown": [47, 19, 2.2],
    "sig125_jesUp": [0.5, 2, 5],
    "sig125_jesDown": [2, 2, 3],
    "fakes": [8, 3, 0.5],
}
SDS = {"sig125": [0.1, 0.1, 0.3], "top": [2, 1.5, 1], "fakes": [2, 1, 0.8]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    with uproot.recreate(folder / "shapes.root") as file:
        for name, values in HISTOGRAMS.items():
            histogram = hist.Hist.new.Variable([0, 1, 3, 10]).Weight()
            histogram[...] = np.transpose([values, np.square(SDS.get(name, [1, 1, 1]))])
            histogram.fill([-5, 50])  # Combine ignores the overflows
            file[f"SR/{name}"] = histogram
        file["SR/top_shortUp"] = file["SR/top_shortDown"] = np.histogram([1, 2], bins=2)
        file["SR/top_planeUp"] = file["SR/top_planeDown"] = np.histogram2d([1, 2], [1, 2])
    return folder


@pytest.fixture
def read(folder):
    def read(text, **options):
        (folder / "card.txt").write_text(text, encoding="utf-8", newline="")
        return mi.read_datacard(folder / "card.txt", **{"mass": 125} | options)

    return read


def step(x, region):
    u = np.clip(x / region, -1, 1)
    return (3 * u**5 - 10 * u**3 + 15 * u) / 8


def asym_pow(theta, low, high):
    high, low = math.log(high), -math.log(low)
    return math.exp(theta * ((high + low) / 2 + step(theta, 0.5) * (high - low) / 2))


def morphed(name, scales, values, *, logs=False, rate=None, normalized=True, mode=1):
    """A template, and the factor on it."""
    nominal = np.array(HISTOGRAMS[name], dtype=float)
    change, factor = 0 * nominal, 1.0
    for systematic, scale in scales.items():
        up, down = (np.array(HISTOGRAMS[f"{name}_{systematic}{side}"], dtype=float) for side in ("Up", "Down"))
        if mode == 1:
            high, low = up.sum() / nominal.sum(), down.sum() / nominal.sum()
            factor *= asym_pow(values[systematic], low**scale, high**scale)
            up, down = up / high, down / low
        up, down = (np.log(np.where(h > 0, h, nominal) / nominal) if logs else h - nominal for h in (up, down))
        x = scale * values[systematic]
        change += x / 2 * (up - down + (up + down) * step(x, min(1, *scales.values())))
    shape = nominal * np.exp(change) if logs else np.maximum(nominal + change, 0)
    return shape * ((rate or nominal.sum()) / shape.sum() if normalized else 1), factor


@pytest.mark.parametrize("kind", ["shape", "shapeN", "shape?"])
def test_shapes_are_morphed_as_in_combine(read, kind):
    lines = f"jes {kind} 2 1 -\nisr {kind} - 0.4 -\nlumi lnN 1.1 0.8/1.05 -\njes lnN - - 1.3\n"
    model, observed = read(SHAPES + lines + "guess shape? - - 0.9/1.4\n")
    assert observed["SR"].tolist() == [60, 25, 4]
    for point in np.random.default_rng(0).normal(size=(30, 5)) * np.geomspace(0.2, 2, 30)[:, None]:
        values, logs = dict(zip(("r", "jes", "isr", "lumi", "guess"), point, strict=True)), kind == "shapeN"
        expected = values["r"] * 1.1 ** values["lumi"] * np.multiply(*morphed("sig125", {"jes": 2}, values, logs=logs))
        top = np.multiply(*morphed("top", {"jes": 1, "isr": 0.4}, values, logs=logs, rate=70.5))
        expected += top * asym_pow(values["lumi"], 0.8, 1.05)
        expected += np.array(HISTOGRAMS["fakes"]) * 1.3 ** values["jes"] * asym_pow(values["guess"], 0.9, 1.4)
        np.testing.assert_allclose(model.expected_counts(values)["SR"], expected, rtol=1e-10)


@pytest.mark.parametrize("mode", [1, 2])
def test_automcstats_chooses_and_scales_as_in_combine(read, mode):
    """The bins' backgrounds are worth 420, 136 and 4 events. In the last, top is worth 4 and the signal 178."""
    model, _ = read(SHAPES + f"jes shape - 1 -\nk rateParam * fakes 1\n* autoMCStats 10 0 {mode}\n")
    priors = {each.name.removeprefix("prop_binSR"): (each.labels, each.prior) for each in model.core.parameters}
    assert {name: labels for name, (labels, _) in priors.items() if labels} == {
        "": ("0", "1"),
        "_signal": ("0", "1"),
        "_sig": ("2",),
        "_top_count": ("2",),
        "_fakes": ("2",),
    }
    assert priors["_top_count"][1].shape.item() == pytest.approx(5)
    own = {"": [0.7, -1.1], "_signal": [0.3, 2], "_sig": -0.4, "_top_count": 1.5, "_fakes": 0.9}
    values = {"r": 2, "jes": -1.6, "k": 3} | {f"prop_binSR{name}": value for name, value in own.items()}
    top, factor = morphed("top", {"jes": 1}, values, normalized=False, mode=mode)
    errors = np.hypot(factor * np.array(SDS["top"]), 3 * np.array(SDS["fakes"]))
    expected = factor * top * [1, 1, 1.5] + 3 * np.array(HISTOGRAMS["fakes"]) + [*(errors[:2] * own[""]), 3 * 0.9 * 0.8]
    expected += 2 * (np.array(HISTOGRAMS["sig125"]) + np.array(SDS["sig125"]) * [0.3, 2, -0.4])
    np.testing.assert_allclose(model.expected_counts(values)["SR"], expected, rtol=1e-10)
    assert len(model.with_priors({"autoMCStats": 0}).core.rows) == 2


def test_two_pooled_parameters_give_the_profile_of_combines_one(read):
    model, observed = read(SHAPES + "SR autoMCStats 0\n")
    signal, background = np.array(HISTOGRAMS["sig125"]), np.add(HISTOGRAMS["top"], HISTOGRAMS["fakes"])
    x = np.linspace(-7, 7, 1401)[:, None]

    def plain(r):
        errors = np.sqrt(np.square([r * np.array(SDS["sig125"]), SDS["top"], SDS["fakes"]]).sum(axis=0))
        rates = np.maximum(r * signal + background + x * errors, 0)
        return np.log((stats.poisson.pmf(observed["SR"], rates) * stats.norm.pdf(x)).max(axis=0)).sum()

    curve = model.profile_likelihood(observed)
    assert curve.log_ratio(3.0, reference=1.0) == pytest.approx(plain(3) - plain(1), abs=2e-3)


def test_gamma_and_uniform_nuisances_give_their_integrals(read):
    one = "bin a\nobservation 7\nbin a a\nprocess s b\nprocess 0 1\nrate 1 {}\n{}\n"
    for rate, line, density, background, (lower, upper) in [
        (2, "n gmN 4 - 0.5", stats.gamma(5).pdf, lambda n: 0.5 * n, (0, 60)),
        (0, "n gmN 0 - 0.8", stats.expon.pdf, lambda n: 0.8 * n, (0, 60)),
        (3, "n gmM - 0.25", stats.gamma(16, scale=1 / 16).pdf, lambda n: 3 * n, (0, 5)),
        (3, "n lnU - 2", lambda n: 1, lambda n: 3 * 2**n, (-1, 1)),
        (3, "n trG - 0.5", stats.norm.pdf, lambda n: 3 + 1.5 * n, (-2, 8)),
        (3, "n unif 0 2 - 0.5", lambda n: 1, lambda n: 3 + 1.5 * n, (0, 2)),
        (3, "n rateParam a b 1 [0.5,3]", lambda n: 1, lambda n: 3 * n, (0.5, 3)),
        (3, "n rateParam a b 1\nn param 1.2 0.5 [0,2]", stats.norm(1.2, 0.5).pdf, lambda n: 3 * n, (0, 2)),
        (
            3,
            "n param 1 -0.1/+0.6\nn rateParam a b 1",
            lambda n: np.exp(-(((n - 1) / np.where(n < 1, 0.1, 0.6)) ** 2) / 2),
            lambda n: 3 * n,
            (0.1, 6),
        ),
    ]:
        model, observed = read(one.format(rate, line))
        n = np.linspace(lower, upper, 6001)
        far, near = (integrate.trapezoid(density(n) * stats.poisson.pmf(7, s + background(n)), n) for s in (9, 1))
        found = model.marginal_likelihood(observed).log_ratio(9.0, reference=1.0)
        assert found == pytest.approx(math.log(far / near), abs=0.01), line


def test_a_param_on_the_signal_leaves_a_limit(read):
    card = "bin a\nobservation 0\nbin a a\nprocess s b\nprocess 0 1\nrate 1 3\nk rateParam a s 1\nk param 1 {}\n"
    (narrow, observed), (wide, _) = read(card.format(0.1)), read(card.format(0.2))
    k = np.linspace(0.2, 1.8, 2001)
    weights = stats.norm.pdf(k, 1, 0.2) / k
    for model in (wide, narrow.with_priors({"k": mi.Normal(1, 0.2)})):
        limit = model.marginal_likelihood(observed).upper_limit(0.9)
        assert weights @ np.exp(-limit * k) / weights.sum() == pytest.approx(0.1, rel=0.01)


def test_default_alternatives_keep_both_signs(read):
    table = mi.prior_sensitivity(*read(COUNTS + "u lnU - 1.2 - -\n"), progress=False).table
    assert {"Uniform(-0.5, 0.5)", "Uniform(-2, 2)"} < set(table["prior"])


def test_a_split_normal_inverts_its_own_distribution():
    prior, z = SplitNormal(1.0, 0.1, 0.6), np.array([-6.0, -1.5, -1, 0, 2])
    below = [integrate.quad(lambda x: np.exp(prior.logpdf(x)), -1, top, points=[0.5])[0] for top in prior.quantile(z)]
    np.testing.assert_allclose(below, special.ndtr(z), rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("(@0*@1/@2)", 2 * 3 / 0.5),
        ("1-@0-@1+2e1/@0/@2", 1 - 2 - 3 + 20),
        ("-@0^2+2^-1+a**b**2/100", -4 + 0.5 + 5.12),
        ("TMath::Power(-@2,3)+pow(@0,@2)+x[1]^-2", -0.125 + 2**0.5 + 1 / 9),
        ("TMath::Exp(@2)*log(@1)+sqrt(@0)+log10(100)", math.exp(0.5) * math.log(3) + 2**0.5 + 2),
        ("max(@0,@1)+10*TMath::Min(@0,@1)+abs(@2-1)+fabs(-2)", 25.5),
        ("@3/@4", 125 / 6),
        ("4", 4),
    ],
)
def test_formulas(read, formula, value):
    lines = f"f rateParam CR top {formula} a,b,c,MH,g\na rateParam SR top 2\nb extArg 3 [0,9]\nc extArg 0.5 [const]\n"
    model, _ = read(COUNTS + lines + "g rateParam SR fakes (@0*@1) a,b\n")
    assert model.expected_counts()["CR"] == pytest.approx(100 * value)


def test_an_abcd_card_equals_its_closed_form(read):
    """With flat priors, the background in A is a product of two gammas over a third."""
    lines = "".join(f"{name} rateParam {name.upper()} bkg 1\n" for name in "bcd") + "a rateParam A bkg @0*@1/@2 b,c,d\n"
    head = "bin A B C D\nobservation 16 50 100 500\nbin A A B C D\nprocess s bkg bkg bkg bkg\nprocess 0 1 1 1 1\n"
    model, observed = read(f"{head}rate 3 1 1 1 1\n{lines}")
    b, c, d = np.random.default_rng(0).gamma([[51], [101], [501]], size=(3, 100_000))
    expected = math.log(stats.poisson.pmf(16, 12 + b * c / d).mean() / stats.poisson.pmf(16, b * c / d).mean())
    assert model.marginal_likelihood(observed).log_ratio(4.0) == pytest.approx(expected, abs=0.02)
    assert model.asimov(1.0)["A"] == pytest.approx(13, rel=1e-3)


BASE = "a lnN 1.1 1.2 - 1.3\nb lnN - 1.4 0.9 -\n"
SUM = math.exp(math.hypot(math.log(1.2), math.log(1.4)))


@pytest.mark.parametrize(
    ("edit", "same"),
    [
        ("add t.p SR|CR c lnN 0.9/1.2", BASE + "c lnN - 0.9/1.2 - 0.9/1.2"),
        ("add top SR a lnN 1.4 addq", f"a lnN 1.1 {SUM} - 1.3\nb lnN - 1.4 0.9 -"),
        ("add top * a lnN 1.4 overwrite", "a lnN 1.1 1.4 - 1.4\nb lnN - 1.4 0.9 -"),
        ("drop top SR [ab]", "a lnN 1.1 - - 1.3\nb lnN - - 0.9 -"),
        ("drop top SR c ifexists", BASE),
        ("rename a c", BASE.replace("a lnN", "c lnN")),
        ("rename top CR a b", "a lnN 1.1 1.2 - -\nb lnN - 1.4 0.9 1.3"),
        ("changepdf a lnU", BASE.replace("a lnN", "a lnU")),
        ("changepdf b trG", f"a lnN 1.1 1.2 - 1.3\nb trG - {math.log(1.4)} {math.log(0.9)} -"),
        ("merge * SR a b", f"a lnN 1.1 {SUM} 0.9 1.3"),
        ("split top CR a c d 1.1 1.25", "a lnN 1.1 1.2 - -\nb lnN - 1.4 0.9 -\nc lnN - - - 1.1\nd lnN - - - 1.25"),
        ("flip * * b n2p", f"a lnN 1.1 1.2 - 1.3\nb lnN - 1.4 {1 / 0.9} -"),
        ("freeze b.*", "a lnN 1.1 1.2 - 1.3"),
    ],
)
def test_an_edit_equals_the_edited_card(read, edit, same):
    edited, plain = (read(COUNTS + text + "\n")[0].core for text in (f"{BASE}nuisance edit {edit}", same))
    assert {each.name: str(each) for each in edited.parameters} == {each.name: str(each) for each in plain.parameters}
    values = {name: math.sin(ord(name)) for name in plain.rows}
    np.testing.assert_allclose(*(core.rates(np, 2.0, core.vector(values)) for core in (edited, plain)))


def test_a_renamed_shape_keeps_its_histograms_and_its_group(read):
    lines = "jes shape 1 1 -\nlumi lnN 1.1 - -\nall group = jes\nall group += lumi\n"
    plain = read(SHAPES + lines)[0].expected_counts({"jes": 0.7})["SR"]
    model, _ = read(SHAPES + lines + "nuisance edit rename jes JES\nnuisance edit rename top SR JES own\n")
    assert model.expected_counts({"JES": 0.7, "own": 0.7})["SR"] == pytest.approx(plain)
    assert model.with_priors({"all": 0}).core.rows == ("own",)


def test_cards_as_people_save_them(read, folder):
    text = SHAPES + "jes[nofloat] shape 1 1 - the energy scale, ±2%\n"
    plain = read(text)[0].expected_counts({"jes": 1})["SR"]
    for other, options in [
        ("\ufeff" + text.replace("\n", "\r\n").replace(" ", "\t"), {}),
        (text.replace("shapes.root", "/afs/cern.ch/user/shapes.root"), {"mass": "125.0"}),
        (text.replace("shapes.root", "$STEM.root"), {"keywords": {"STEM": "shapes"}}),
    ]:
        assert read(other, **options)[0].expected_counts({"jes": 1})["SR"] == pytest.approx(plain)
    model, observed = read(text.replace("observation -1\n", ""))
    assert observed is None
    assert model.marginal_likelihood(model.asimov(1.0)).peak == pytest.approx(1, abs=0.2)
    mixed = COUNTS.replace("kmax *", "shapes * * FAKE") + "jes shape? - 1.2 - -\n"
    assert read(mixed)[0].expected_counts({"jes": 1})["SR"] == pytest.approx(11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTS[:150], "no rate line.*cut short"),
        (COUNTS[:-21], "Line 12: .*4, 4, 4 and 3 entries"),
        (COUNTS + "a lnN 1.1 1.2", "Line 14: a has 2 entries for 4 columns"),
        (COUNTS + "lum", "Line 14: It holds only 'lum'"),
        (COUNTS.replace("kmax *", "kmax 3") + BASE, "kmax is 3, but 2 nuisances follow"),
        (COUNTS.replace("jmax 2", "jmax 4"), "jmax is 4"),
        (COUNTS.replace("9    120", "9"), "Line 7: There are 1 observations for 2 bins"),
        (COUNTS.replace("9    120", "-1 120"), "observation of bin 'SR'.*holds -1"),
        (COUNTS + "a lnn 1.1 - - -", "Did you mean 'lnN'"),
        (COUNTS + "a lnN 1,1 - - -", "Line 14: '1,1' is not a number"),
        (COUNTS + "a lnN -0.1/0.1 - - -", "must be above 0"),
        (COUNTS + "a gmN 10 - 0.1 - -", "Line 14: gmN gives 10 × 0.1 events, but the rate is 5"),
        (COUNTS + "a lnN 1.1 - - -\na lnU - 2 - -", r"Lines \[14, 15\] give a different priors"),
        (COUNTS + "a shape 1 - - -", "no shapes line"),
        (COUNTS + "a rateParam VR* top 1", "No bin matches"),
        (COUNTS + "a rateParam SR top 7 [0,5]", "outside its range"),
        (COUNTS + "a rateParam SR top __import__('os') b\nb extArg 1", "Line 14: Unknown function '__import__'"),
        (COUNTS + "a rateParam SR top @0*@1 b\nb extArg 1", "Unknown argument '@1'"),
        (COUNTS + "a rateParam SR top 1/@0 b\nb extArg 0", "has no value where its parameters start"),
        (COUNTS + "a rateParam SR top @0 b\nb rateParam CR top @0 a", "depends on itself"),
        (COUNTS + f"a rateParam SR top {'exp(' * 400}@0{')' * 400} b\nb extArg 1", "nested more than"),
        (COUNTS + "a rateParam SR sig @0*@0 r", "Line 14: r is the signal strength.*physics model"),
        (COUNTS + "pdfindex discrete", r"Line 14: discrete \(pdfindex\) is not supported.*RooFit"),
        (COUNTS + "a extArg w.root:w", "Line 14: .*RooFit workspace"),
        (COUNTS + BASE + "theory group = a c", "Group 'theory': Unknown nuisance 'c'"),
        (COUNTS + BASE + "nuisance edit add top SR a lnN 1.4", "Line 16: a already acts on top in SR"),
        (COUNTS + BASE + "nuisance edit freeze c", "finds nothing"),
        (SHAPES.replace("70.5", "75"), "'top' of bin 'SR': Line 11: The rate is 75, but its histogram holds 70"),
        (SHAPES.replace("observation -1", "observation 80"), "It is 80, but data_obs holds 89"),
        (SHAPES + "isr shape 1 - -", "Line 5: shapes.root has no histogram SR/sig125_isrDown"),
        (SHAPES + "short shape - 1 -", "has 2 bins, but the nominal one has 3"),
        (SHAPES + "plane shape - 1 -", "top_planeDown is a TH2D"),
        (SHAPES + "jes shape - 1 -\nisr shapeN - 1 -", "both shape and shapeN"),
        (SHAPES.replace("$CHANNEL/$PROCESS ", "w:$PROCESS "), "Line 4: w:top is in a RooFit workspace"),
        (SHAPES.replace("shapes.root", "other.root"), "other.root does not exist"),
        (SHAPES.replace("shapes.root", "card.txt"), "is no ROOT file"),
        (SHAPES.replace("$MASS", "$YEAR"), r"Give the value of \$YEAR with keywords="),
    ],
    ids=lambda value: value[-25:],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def fuzzed(text, rng):
    words = re.split(r"(\s+)", text)
    odd = [
        "",
        "-",
        "0",
        "-1",
        "1e400",
        "1e99",
        "nan",
        "*",
        "/",
        "1/0",
        "[",
        "(",
        "[1,1]",
        "@9",
        "$",
        "\n",
        "r",
        "mu",
        "é",
    ]
    for _ in range(rng.integers(1, 4)):
        words[2 * rng.integers(len(words) // 2)] = rng.choice(odd if rng.random() < 0.5 else words[::2])
    return "".join(words)[: rng.integers(len(text)) if rng.random() < 0.1 else None]


@pytest.mark.parametrize("trials", [150, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_damaged_card_gives_a_model_or_a_message(read, trials):
    rest = "k rateParam * top 1 [0,5]\nk param 1 -0.1/+0.2 [0,3]\nf rateParam SR fakes (@0^2/@1) k,e\ne extArg 2\n"
    rest += "g group = a k\nnuisance edit add top SR a lnN 1.1 addq\nnuisance edit rename * SR a z\n"
    rest += "nuisance edit split sig * z x y 1.1 1.2\nnuisance edit freeze e\n"
    cards = [
        COUNTS + BASE + "n gmN 4 - - 0.5 -\nm gmM 0.1 - - -\nu unif 0 1 - - - 0.1\n" + rest,
        SHAPES + "a lnN 1.1 0.9/1.2 -\njes shape 1 0.5 -\nisr shape? - 1 1.1\n* autoMCStats 5 1 1\n" + rest,
    ]
    rng, read_whole = np.random.default_rng(trials), 0
    for trial in range(trials):
        try:
            model, _ = read(fuzzed(cards[trial % 2], rng))
        except ValueError as error:
            message = str(error)
        else:
            read_whole, message = read_whole + 1, "card.txt"
            assert np.isfinite(list(model.totals().values())).all()
        assert "card.txt" in message
        assert not re.search("unpack|math domain|could not convert|broadcast|zip", message)
    assert 0.05 < read_whole / trials < 0.6


def test_the_commands_take_cards(read, folder):
    read(SHAPES + "jes shape 1 1 -\nk rateParam * fakes 1 [0,5]\n")
    card = [str(folder / "card.txt"), "--mass", "125"]

    def run(*words):
        result = CliRunner().invoke(main, words)
        return json.loads(result.stdout) if "--json" in words else result.output

    held = run("inspect", *card, "--set", "j*=normal:0+-2", "--json")
    assert held["parameters"] == {"jes": "Normal(0 ± 2)", "k": "Uniform(0, 5)"}
    assert held["channels"]["SR"]["samples"]["sig"] == {"signal": True, "yields": [1, 2, 4]}
    assert re.search(r"top +70.5\n.*Observed +89\n.*k +Uniform\(0, 5\)", run("inspect", *card), flags=re.DOTALL)
    held = ("--set", "jes=0", "--set", "k=1")
    assert run("workspace", *card, *held, "--expected", "2", "--json")["peak"] == pytest.approx(2, abs=1e-3)
    assert "--patch has no effect on a datacard" in run("workspace", *card, "--patch", "a")
    assert "is a ROOT file" in run("inspect", str(folder / "shapes.root"))
    assert "20 pseudo-experiments" in run("study", "--workspace", *card, *held, "--size", "20")


@pytest.mark.slow
def test_a_card_goes_to_pymc_and_to_the_checks(read):
    lines = "jes shape 1 1 -\nk param 1 -0.1/+0.3\nf rateParam SR fakes @0^2 k\n* autoMCStats 10\n"
    model, observed = read(SHAPES + lines)
    curve, draws = model.marginal_likelihood(observed), model.sample(observed, progressbar=False).posterior["mu"]
    assert float(draws.quantile(0.9)) == pytest.approx(curve.upper_limit(0.9), rel=0.06)
    assert mi.check(model, observed, curve=curve).p_value > 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Each of the")
def test_published_cards_agree_with_combine(shared, tmp_path):
    """The limits and best fits are those that Combine's validation suite and combine2pyhf record."""
    cards = shared / "published" / "datacards"
    with (shared / "reference" / "datacard_limits.csv").open() as file:
        for row in csv.DictReader(file):
            model, observed = mi.read_datacard(cards / row["datacard"])
            limit = float(row["upper_limit_95"])
            found = model.marginal_likelihood(observed, progress=False).upper_limit(0.95)
            assert found == pytest.approx(limit, abs=0.015 * limit + 2 * float(row["error"] or 0)), row
    model, observed = mi.read_datacard(cards / "htt_13TeV" / "template-analysis_shapeInterp.txt", mass=200)
    assert model.fit(observed).values["mu"] == pytest.approx(0.619, rel=0.01)
    assert mi.cls_limit(model, observed).valid  # its fit without signal empties a bin
    # Combine 11 gives this without the last line, autoMCStats, as the tests of the kestrel package record.
    text = (cards / "htt_13TeV" / "template-analysis_shapeInterp.txt").read_text().replace("* autoMCStats 0", "")
    (tmp_path / "card.txt").write_text(text.replace("htt_input", str(cards / "htt_13TeV" / "htt_input")))
    model, observed = mi.read_datacard(tmp_path / "card.txt", mass=200)
    assert model.fit(observed).values["mu"] == pytest.approx(0.616807, abs=5e-4)
    model, observed = mi.read_datacard(cards / "ttgamma" / "cms-ttg-1l.txt")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model does not describe")  # its autoMCStats lines are commented out
        assert model.fit(observed).values["mu"] == pytest.approx(1.059, rel=0.01)


def test_published_histograms_are_read_as_uproot_reads_them(shared):
    for path in (shared / "published" / "datacards").rglob("*.root"):
        with uproot.open(path) as file:
            for name in file.keys(filter_classname="TH1*")[:8]:
                contents, variances = _arrays(file.key(name))
                np.testing.assert_array_equal(contents, file[name].values())
                np.testing.assert_allclose(np.nan_to_num(variances), np.abs(file[name].variances()))
