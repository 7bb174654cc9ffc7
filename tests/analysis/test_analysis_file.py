"""The analysis file, and mixinfer init."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis_tools import SCORES, figures, refusal, run, toy_features, write_csv, write_scores

import mixinfer as mi
from mixinfer.analysis.settings import parse_settings

FILES = """
[signal]
files = "signal.csv"
[background]
files = "background.csv"
[observed]
files = "observed.csv"
"""


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_scores(tmp_path)


def analysis_file(text):
    Path("analysis.toml").write_text(text, encoding="utf-8")
    return "analyze analysis.toml"


def test_a_file_says_what_options_say_from_any_folder(scores, tmp_path, monkeypatch):
    expected = figures(f"{SCORES} --b 500+-20 --thresholds 1,2 --level 0.95 --seed 3")
    analysis_file(f'\ufeffseed = 3{FILES}[priors]\nb = "500 ± 20"\n[model]\nthresholds = [1, 2]\n')
    monkeypatch.chdir(tmp_path.parent)
    assert figures("analyze --level 0.95", tmp_path / "analysis.toml") == expected


def test_options_override_the_file(scores):
    command = analysis_file(f"{FILES}[priors]\nb = 400\n")
    assert figures(f"{command} --b 500+-20") == figures(f"{SCORES} --b 500+-20")
    assert "set --weight there" in refusal(f"{command} --weight w")
    Path("observed.csv").write_text("not to be opened")
    assert figures(f"{command} --blind --experiments 20")["blind"]


@pytest.mark.filterwarnings("always:The simulation's selection")
def test_a_selection_that_skips_the_data_is_pointed_out(scores):
    text = FILES.replace('files = "', 'selection = "score > -3"\nfiles = "', 2)
    assert "that of the observed events is None" in run(analysis_file(text)).stderr


def test_backgrounds_and_variations(scores):
    first, second = np.split(scores["background"], 2)
    write_csv("first.csv", score=first, w=np.full(2000, 0.15), soft=0.15 - 0.01 * first, hard=0.15 + 0.01 * first)
    write_csv("second.csv", score=second, low=second - 0.05)
    write_csv("high.csv", score=second + 0.05)
    command = analysis_file("""
        [signal]
        files = ["signal.csv"]
        total = 10
        variations = { luminosity = 0.03 }
        [backgrounds.first]
        files = "first.csv"
        weight = "w"
        variations = { luminosity = 0.03, spectrum = { down = "soft", up = "hard" } }
        [backgrounds.second]
        files = "sec*.csv"
        total = 200
        [backgrounds.second.variations]
        scale = { down = { score = "low" }, up = { files = "high.csv", total = 220 } }
        rate = { down = 0.9, up = 1.2 }
        modelling = { per_bin = 0.05 }
        [observed]
        files = "observed.csv"
        [priors]
        b = { first = "5%", second = "10%" }
        [model]
        thresholds = [0, 1, 2]
    """)
    of_first = {"luminosity": 0.03, "spectrum": (0.15 - 0.01 * first, 0.15 + 0.01 * first)}
    of_second = {
        "scale": (mi.Sample(second - 0.05), mi.Sample(second + 0.05, total=220)),
        "rate": (0.9, 1.2),
        "modelling": mi.PerBin(0.05),
    }
    model = mi.BinnedModel(
        mi.Sample(scores["signal"], total=10, variations={"luminosity": 0.03}),
        {
            "first": mi.Sample(first, np.full(2000, 0.15), variations=of_first),
            "second": mi.Sample(second, total=200, variations=of_second),
        },
        [0, 1, 2],
        b={"first": mi.Relative(0.05), "second": mi.Relative(0.1)},
    )
    expected = model.marginal_likelihood(scores["observed"]).posterior().upper_limit()
    assert figures(command)["upper_limit"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"sede = 1{FILES}", "Did you mean 'seed'?"),
        (FILES.replace("[signal]", "[Signal]"), "Did you mean 'signal'?"),
        (f'{FILES}selction = "score > 0"', "key in [observed]: 'selction'. Did you mean 'selection'?"),
        (f'{FILES}score = "scores"', "Did you mean 'score'?"),
        (f'{FILES}[result]\nlevel = "high"', "In [result]: Expected `float`, got `str` - at `level`"),
        (f'{FILES}[model]\nkind = "bin"', "Did you mean 'bins'?"),
        (f"{FILES}[signal.variations]\na = {{ dwon = 1, up = 2 }}", "Did you mean 'down'?"),
        (f"{FILES}[signal.variations]\na = [1, 2]", "In the variation 'a': Expected `table`, got `array`"),
        (f"{FILES}[signal.variations]\na = {{ down = 0.9, up = 'w' }}", "two factors, two weight columns"),
        (f"{FILES}[signal.variations]\na = {{ per_bin = 0.1, up = 2 }}", "In the variation 'a': write"),
        (f"{FILES}[signal.variations]\na = {{ up = 2, as_given = 'no' }}", "Expected `bool`, got `str`"),
        (f"define = {{ lumi = 2 }}{FILES}", "The top of the file defines 'lumi', which no weight"),
        (f'features = "score"{FILES}[classifier]\nsettings = {{ max_centers = 9 }}', "mean 'max_centres'?"),
        (FILES.replace('files = "signal.csv"', ""), "In [signal]: there is no `files`"),
        (f"version = 2{FILES}", "reads version 1"),
        (f"{FILES}level = ", "Cannot read the analysis file analysis.toml. Invalid value"),
        pytest.param(f"{FILES}[model]\nthresholds = {list(range(10_000))}", "the limit is 9,999", id="bins"),
        (f"x = {'[' * 9}{']' * 9}", "nested over 8 deep"),
        (f"x = {'[' * 9000}{']' * 9000}", "nested over 8 deep"),
        ("#" * 1_000_001, "larger than 1 MB"),
        (
            '[signal]\nfiles = "a"\n' + "".join(f'[backgrounds.b{n}]\nfiles = "a"\n' for n in range(101)),
            "<= 100",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_in_the_file_are_named(scores, text, message):
    assert message in refusal(analysis_file(text))


def test_nothing_in_an_input_runs_as_code(scores):
    code = "__import__('pathlib').Path('ran').touch()"
    for text in (
        FILES.replace("files =", f'selection = "{code}"\nfiles ='),
        f'{FILES}score = "{code}"',
        f'{FILES}[priors]\nb = "{code}"',
        f'features = "score"{FILES}[classifier]\nname = "pathlib.Path"',
    ):
        assert refusal(analysis_file(text))

    class Touches:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.save("observed.npy", np.array([Touches()]))
    assert "observed.npy" in refusal(SCORES.replace("observed.csv", "observed.npy"))
    assert not Path("ran").exists()


def test_init_from_scores_runs_as_it_is(scores):
    Path("work").mkdir()
    run(SCORES.replace("analyze", "init work/first.toml"))
    assert "first.toml exists" in refusal(SCORES.replace("analyze", "init work/first.toml"))
    text = Path("work/first.toml").read_text(encoding="utf-8")
    assert tomllib.loads(text)["signal"] == {"files": ["../signal.csv"]}
    Path("work/first.toml").write_text(text.replace('folder = "results"', ""), encoding="utf-8")
    assert figures("analyze work/first.toml") == figures(SCORES)


def test_init_leaves_out_what_is_no_feature(scores):
    rng = np.random.default_rng(0)
    for name, shift in (("signal", 2), ("background", 0)):
        extra = {
            "event": range(50),
            "true_x": 1.0,
            "wgt": 0.5,
            "flavour": "e",
            "jets": [[1.0]] * 50,
            'a"b': 1.0,
        }
        pd.DataFrame(toy_features(50, shift, rng) | extra).to_parquet(f"{name}.parquet")
    assert "Check that 'wgt'" in run("init --signal signal.parquet --background background.parquet").stderr
    text = Path("analysis.toml").read_text(encoding="utf-8")
    settings = parse_settings(tomllib.loads(text))
    assert (settings.features, settings.signal.weight) == (["x", "y", 'a"b'], "wgt")
    # Every line that the comments offer must be valid too. The indented ones are alternatives.
    others = tomllib.loads("\n".join(['signal.files = "s.root"', *re.findall(r"(?m)^#   (.*)", text)]))
    assert parse_settings(others).is_joint
    offered = parse_settings(tomllib.loads(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", text)))
    assert list(offered.signal.variations) == ["luminosity", "spectrum", "energy_scale"]


def test_the_manual_example_is_valid():
    manual = (Path(__file__).parents[2] / "docs" / "analysis-file.md").read_text(encoding="utf-8")
    assert parse_settings(tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", manual)[1])).observed
