"""What version 0.1.0 saved still opens, and what its manual showed still runs."""

import inspect
import json
import re
import shutil
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from workspaces import modifier, one_channel, rate

import mixinfer as mi
from mixinfer.cli import main

HERE = Path(__file__).parent
SAVED = HERE / "v1"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
SIGNATURES = json.loads((HERE / "v1_signatures.json").read_text())
EXAMPLES = dict(re.findall(r"## (\w+)\n\n```python\n(.*?)```", (HERE / "v1_examples.md").read_text(), flags=re.DOTALL))


@pytest.mark.parametrize("name", EXPECTED["curves"])
def test_curves(name, tmp_path):
    curve, expected = mi.load(SAVED / name), EXPECTED["curves"][name]
    curve.save(tmp_path / name)
    for each in (curve, mi.load(tmp_path / name)):
        assert each.parameter == expected["parameter"]
        assert (each.peak, each.upper_limit(0.9)) == pytest.approx((expected["peak"], expected["upper_limit_90"]))
        assert list(each.notes) == json.loads((SAVED / name).read_text())["notes"]


@pytest.mark.parametrize("name", EXPECTED["decision_function"])
def test_classifiers(name):
    scores = mi.load_classifier(SAVED / name).decision_function(np.array(EXPECTED["rows"]))
    assert scores == pytest.approx(EXPECTED["decision_function"][name], rel=1e-5)


def test_the_scorer():
    observed = mi.read_columns(SAVED / "observed.csv", "reco_*")
    assert mi.Scorer.load(SAVED / "results/classifier")(observed)[:4] == pytest.approx(EXPECTED["scorer"], rel=1e-6)


def resumed(saved, folder, model, **options):
    """The mean limit of a study that must find all its experiments in the checkpoint."""
    shutil.copytree(saved, folder)
    before = {path: path.stat().st_mtime_ns for path in folder.glob("*.npz")}
    study = mi.pseudo_experiments(model, checkpoint=folder, **options)
    assert before == {path: path.stat().st_mtime_ns for path in folder.glob("*.npz")}
    return study.upper_limit(0.9).mean()


def test_a_counting_study_resumes(tmp_path):
    limit = resumed(SAVED / "checkpoint", tmp_path / "chunks", mi.CountingModel(mi.Gamma(3, 0.5)), s=4, size=200)
    assert limit == pytest.approx(EXPECTED["study"]["mean_upper_limit_90"])


def test_a_study_with_several_nuisances_resumes(tmp_path):
    background = mi.Histogram([80, 30, 9], variations={"x": ([75, 27, 7], [84, 33, 11])})
    model = mi.HistogramModel([1, 4, 8], background, b=mi.Relative(0.05), efficiency=mi.LogNormal(1, 0.1))
    limit = resumed(HERE / "v1_histogram_checkpoint", tmp_path / "chunks", model, mu=1, size=6)
    assert limit == pytest.approx(1.9747228054358565)


def test_a_study_of_a_workspace_with_cut_priors_resumes(tmp_path):
    """Its fingerprint is not today's, so it is known by its experiments."""
    modifiers = modifier("g", "staterror", [3, 2]), rate("a", 0.9, 1.1), rate("c", 0.8, 1.2)
    spec = one_channel([30, 12], [1, 4], [30, 10], *modifiers, parameters=[{"name": "a", "bounds": [[-5, 5]]}])
    model, saved = mi.read_workspace(spec)[0], HERE / "v1_workspace_checkpoint"
    assert resumed(saved, tmp_path / "chunks", model, mu=0, size=4) == pytest.approx(2.0093307376563554)
    for index, other in enumerate([{"mu": 0.1}, {"mu": 0, "seed": 1}]):
        with pytest.raises(ValueError, match="another study"):
            resumed(saved, tmp_path / str(index), model, size=4, **other)


def test_an_output_folder_is_read(tmp_path):
    done = CliRunner().invoke(main, ["combine", str(SAVED / "results"), "--json"])
    recorded = json.loads((SAVED / "results/result.json").read_text())
    assert json.loads(done.stdout)["upper_limit"] == pytest.approx(recorded["upper_limit"])


@pytest.mark.filterwarnings("ignore:.*(differ|version|recorded)")
def test_a_recorded_analysis_runs_again(tmp_path):
    shutil.copytree(SAVED, tmp_path / "v1")
    done = CliRunner().invoke(main, ["analyze", str(tmp_path / "v1/results/analysis.toml"), "--json"])
    assert done.exit_code == 0, done.output
    recorded = json.loads((SAVED / "results/result.json").read_text())
    assert json.loads(done.stdout)["upper_limit"] == pytest.approx(recorded["upper_limit"], rel=0.05)


@pytest.mark.parametrize("name", SIGNATURES)
def test_documented_calls_take_their_arguments(name):
    function, words = reduce(getattr, name.split("."), mi), SIGNATURES[name].split()
    if not words:
        assert callable(function)
        return
    now = [each for each in inspect.signature(function).parameters if each != "self"]
    positional = [word for word in words if word[0] != "*"]
    assert now[: len(positional)] == positional
    assert {word.lstrip("*") for word in words} <= set(now)


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.slow] * (page in ("studies", "pymc"))) for page in EXAMPLES]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(EXAMPLES[page], names)
    assert any(isinstance(each, mi.Curve | mi.Cut | mi.Check | mi.Study) for each in names.values())
