"""The output folder, its record and its HEPData submission."""

import csv
import errno
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from analysis_tools import SCORES, assert_valid_hepdata, figures, refusal, run, toy_features, write_csv, write_scores

import mixinfer as mi
from mixinfer.analysis.chain import analyze
from mixinfer.files.folders import whole_folder
from mixinfer.files.hepdata import write_hepdata

ANALYSIS = """
features = ["x", "y"]
seed = 7
[signal]
files = "signal.csv"
total = 10
[backgrounds."=1+1"]
files = "background*.csv"
total = 500
[observed]
files = "observed.csv"
[priors]
b = "5%"
[classifier]
holdout = 0.5
[result]
folder = "results"
title = "<b>Search</b>"
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("finished"), np.random.default_rng(0)
    for name, size, shift in (("signal", 1000, 2), ("background", 3000, 0), ("observed", 500, 0)):
        write_csv(folder / f"{name}.csv", **toy_features(size, shift, rng))
    (folder / "analysis.toml").write_text(ANALYSIS)
    run("analyze", folder / "analysis.toml")
    return folder


@pytest.fixture
def project(finished, tmp_path):
    """A copy of a finished analysis, moved elsewhere, as the working folder."""
    shutil.copytree(finished, tmp_path / "moved")
    write_scores(tmp_path)
    with chdir(tmp_path):
        yield Path("moved")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_record_reproduces_every_file(project):
    write_csv(project / "background_new.csv", x=[0.0], y=[0.0])  # would match the original pattern
    assert "Warning" not in run(f"analyze {project}/results/analysis.toml --output {project}/again").stderr
    assert contents(project / "again") == contents(project / "results")
    record = json.loads((project / "results/record.json").read_text())
    assert record["inputs"]["../signal.csv"] == hashlib.sha256((project / "signal.csv").read_bytes()).hexdigest()
    assert (record["seed"], record["versions"]["numpy"]) == (7, np.__version__)
    for name in ("figures/curves.pdf", "figures/fit.png", "classifier/fold0.npz", "curves/unbinned.csv"):
        assert name in record["outputs"]


@pytest.mark.filterwarnings("always:The result may differ")
def test_a_changed_input_is_pointed_out(project):
    with (project / "observed.csv").open("a") as file:
        file.write("0,0\n")
    assert "observed.csv has changed" in run(f"analyze {project}/results/analysis.toml --model bins").stderr


def test_the_tables_hold_the_curve_and_keep_names_as_text(finished):
    curve = mi.load(finished / "results/curve.json")
    values, heights = np.loadtxt(finished / "results/curves/bins.csv", delimiter=",", skiprows=1).T
    between = np.linspace(0, values[-1], 1000)
    assert np.interp(between, values, heights) == pytest.approx(curve.log_ratio(between, curve.peak), abs=0.01)
    with (finished / "results/yields.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["from", "below", "observed", "signal", "'=1+1"]
    assert np.array(rows, dtype=float)[:, 2:].sum(axis=0) == pytest.approx([500, 10, 500])


def test_hepdata_validator_accepts_the_submissions(finished, tmp_path):
    assert_valid_hepdata(finished / "results/hepdata")
    assert "<b>" not in (finished / "results/hepdata/submission.yaml").read_text(encoding="utf-8")
    write_hepdata(mi.CountingModel(b=0).marginal_likelihood(1), tmp_path / "one")  # L(0) = 0
    assert_valid_hepdata(tmp_path / "one")
    table = yaml.safe_load((tmp_path / "one/table1.yaml").read_text())
    s, heights = (
        [each["value"] for each in table[f"{kind}_variables"][0]["values"]] for kind in ("independent", "dependent")
    )
    assert (s[0], heights[0]) == (0, "-")
    assert heights[1:] == pytest.approx(np.log(s[1:]) - s[1:] + 1, abs=1e-3)


def test_hepdata_needs_no_c_part_of_pyyaml(tmp_path, monkeypatch):
    curve = mi.CountingModel(b=1).marginal_likelihood(3)
    write_hepdata(curve, tmp_path / "with")
    monkeypatch.delattr(yaml, "CSafeDumper", raising=False)
    write_hepdata(curve, tmp_path / "without")
    assert (tmp_path / "with/table1.yaml").read_text() == (tmp_path / "without/table1.yaml").read_text()


def test_output_folders_combine(project):
    run("count 3 --b 1 --save other.json")
    result = figures(f"combine {project}/results other.json --hepdata both")
    assert result["peak"] == pytest.approx((mi.load(project / "results/curve.json") * mi.load("other.json")).peak)
    assert_valid_hepdata("both")
    assert "same events" in refusal(f"combine {project}/results/curves/cut.json {project}/results/curves/bins.json")
    assert "same events" in refusal(f"combine {project}/results {project}/results/curves/cut.json")


def test_nothing_is_overwritten_unasked(project):
    before = contents(project)
    assert "results exists" in refusal(f"analyze {project}/analysis.toml")
    assert "not the output of an earlier run" in refusal(f"{SCORES} --output {project} --overwrite")
    assert "holds the working folder" in refusal(f"{SCORES} --output . --overwrite")
    inside = f"{SCORES} --output {project}/results --overwrite"
    assert "lies in the output folder" in refusal(f"{inside} --plot {project}/results/mine.png")
    assert contents(project) == before
    (project / "results/figures/notes.txt").write_text("mine")
    assert "such as figures/notes.txt" in refusal(inside)


def test_overwriting_leaves_nothing_of_the_earlier_run(project):
    analyze(np.arange(500.0) + 200, np.arange(500.0), b=50, experiments=20).save(project / "results", overwrite=True)
    assert json.loads((project / "results/result.json").read_text())["blind"]
    assert "no observed events were used" in mi.load(project / "results/curve.json").notes[-1]
    assert not any((project / "results" / name).exists() for name in ("classifier", "hepdata", "analysis.toml"))
    assert [path.name for path in project.glob("results*")] == ["results"]


def test_a_failed_swap_puts_the_earlier_folder_back(project, monkeypatch):
    before, rename = contents(project), Path.rename

    def failing(path, target):
        if "unfinished" in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    with (
        pytest.raises(OSError, match="No space left"),
        whole_folder(project / "results", overwrite=True) as scratch,
    ):
        (scratch / "new").touch()
    assert contents(project) == before


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files, and SIGKILL")
def test_a_full_disk_or_a_kill_leaves_the_earlier_results_whole(project):
    import resource

    before = contents(project / "results")
    command = [sys.executable, "-m", "mixinfer", *f"{SCORES} --output {project}/results --overwrite".split()]
    full = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (full.returncode, "Nothing was replaced" in full.stderr, "Traceback" in full.stderr) == (
        1,
        True,
        False,
    )
    assert [path.name for path in project.glob("results*")] == ["results"]
    assert contents(project / "results") == before

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not list(project.glob("results.unfinished-*/curve.json")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert contents(project / "results") == before
