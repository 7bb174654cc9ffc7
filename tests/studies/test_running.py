"""Seeds, workers, checkpoints and the command."""

import json
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mixinfer as mi
from mixinfer.cli import main
from mixinfer.studies.experiments import compare_models, pseudo_experiments
from mixinfer.studies.plan import Plan
from mixinfer.studies.pools import Pool

MODEL = mi.HistogramModel([1.0, 5.0], mi.Histogram([40.0, 9.0], [4.0, 1.0]))


def assert_identical(first, second):
    assert np.array_equal(first.counts, second.counts)
    assert np.array_equal(first.log_ratio([1, 30]), second.log_ratio([1, 30]))
    assert np.array_equal(first.upper_limit(), second.upper_limit())


def test_the_seed_decides_the_result():
    first, again, other = (pseudo_experiments(MODEL, mu=1, size=40, seed=seed) for seed in (3, 3, 4))
    assert_identical(first, again)
    assert not np.array_equal(first.counts, other.counts)
    assert np.array_equal(pseudo_experiments(MODEL, mu=1, size=300, seed=3).counts[:40], first.counts)


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    run_chunk, ran = Plan.run_chunk, []

    def interrupted_once(plan, index, size):
        ran.append(index)
        if ran == [0, 1]:
            raise KeyboardInterrupt
        return run_chunk(plan, index, size)

    whole = pseudo_experiments(MODEL, mu=1, size=520)
    monkeypatch.setattr(Plan, "run_chunk", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        pseudo_experiments(MODEL, mu=1, size=520, checkpoint=tmp_path)
    assert_identical(pseudo_experiments(MODEL, mu=1, size=520, checkpoint=tmp_path), whole)
    assert ran == [0, 1, 1, 2]
    damaged = tmp_path / "experiments-500-519.npz"
    damaged.write_bytes(damaged.read_bytes()[:300])
    assert np.array_equal(pseudo_experiments(MODEL, mu=1, size=520, checkpoint=tmp_path).errors, whole.errors)
    assert ran[4:] == [2]


def test_a_checkpoint_serves_no_other_study(tmp_path):
    def run(b=3.0, sd=1.0, **changes):
        models = {"uncertain": mi.CountingModel(mi.Gamma(b, sd)), "known": mi.CountingModel(3.0)}
        return compare_models(models, **{"s": 1, "size": 5, "checkpoint": tmp_path} | changes)

    assert_identical(run()["known"], run()["known"])
    others = [{"b": 3.01}, {"sd": 1.01}, {"s": 2}, {"seed": 1}, {"nuisances": "fixed"}, {"tolerance": 0.01}]
    for changes in [*others, {"source": mi.CountingModel(4.0)}, {"source": Pool([1], [0], replace=False)}]:
        with pytest.raises(ValueError, match="belongs to another study"):
            run(**changes)
    manifest = tmp_path / "study.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        run()
    manifest.unlink()
    with pytest.raises(FileExistsError, match="holds other files"):
        run()


@pytest.mark.slow
def test_processes_give_the_serial_result():
    assert_identical(*(pseudo_experiments(MODEL, mu=1, size=800, n_jobs=jobs) for jobs in (1, 2)))


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_result():
    pytest.importorskip("distributed")
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "studies.py"))
    study, (done_before,), chunks = benchmark["run_while_a_worker_dies"](MODEL, 5000, mu=1)
    assert 0 < done_before < chunks
    assert_identical(study, pseudo_experiments(MODEL, mu=1, size=5000))


def command(*arguments):
    return CliRunner().invoke(main, ["study", *map(str, arguments)])


def test_the_command_studies_one_count(tmp_path):
    result = command("--b", "3+-0.5", "--s", 4, "--size", 300, "--json", "--table", tmp_path / "each.csv")
    study = pseudo_experiments(mi.CountingModel(mi.Gamma(3, 0.5)), s=4, size=300)
    figures = json.loads(result.stdout)["models"]["count"]
    assert figures["upper_limit"]["median"] == study.expected_limit().median
    assert figures["coverage"]["value"] == study.coverage().value
    assert pd.read_csv(tmp_path / "each.csv")["upper_limit"].to_numpy() == pytest.approx(study.upper_limit())
    assert "exists" in command("--b", 3, "--table", tmp_path / "each.csv").stderr


def test_the_command_compares_models_from_files(tmp_path):
    rng, files = np.random.default_rng(0), []
    for name, mean in (("signal", 2), ("background", 0)):
        np.save(tmp_path / f"{name}.npy", rng.normal(mean, 1, 400))
        files += [f"--{name}", tmp_path / f"{name}.npy"]
    outputs = ["--plot", tmp_path / "limits.png", "--save", tmp_path / "asimov.json"]
    outputs += ["--checkpoint", tmp_path / "chunks"]
    result = command(*files, "--b", 100, "--s", 15, "--model", "all", "--cut", 1, "--size", 10, *outputs)
    assert result.exit_code == 0, result.output
    for words in (
        "One cut",
        "Unbinned",
        "90% credible upper limit",
        "with exact templates",
        "Gain in log ratio",
    ):
        assert words in result.stdout
    assert len(list(tmp_path.glob("chunks/**/experiments-0-9.npz"))) == 4
    assert (tmp_path / "limits.png").read_bytes().startswith(b"\x89PNG")
    # The curve's sd is over 5, and the simulation's skewed errors move its peak by under a tenth of that.
    assert mi.load(tmp_path / "asimov.json").peak == pytest.approx(15, abs=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --signal and --background"),
        (["--b", 3, "--cut", 0], "--cut has no effect"),
        (["--workspace", "w.json", "--b", 3], "--b has no effect with --workspace"),
        (["--b", 3, "--s", 1, "--mu", 1], "exactly one of"),
    ],
)
def test_the_command_names_bad_input(arguments, message):
    result = command(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr


@pytest.mark.slow
def test_an_experiment_that_misses_the_tolerance_goes_through_pymc(monkeypatch):
    from dataclasses import replace

    from mixinfer.inference.direct import curve as direct

    model = mi.HistogramModel([1, 4, 6], mi.Histogram([90, 20, 4], [9, 2, 0.4]), b=mi.Relative(0.1))
    expected, integrate = mi.pseudo_experiments(model, mu=1, size=2).upper_limit(), direct.integrate
    monkeypatch.setattr(
        direct, "integrate", lambda *given: replace(table := integrate(*given), errors=table.errors + 1)
    )
    study = mi.pseudo_experiments(model, mu=1, size=2)
    assert study.errors.max() <= 0.05
    np.testing.assert_allclose(study.upper_limit(), expected, rtol=0.01)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_the_multiprocessing_back_end_gives_the_serial_result():
    def limits():
        return mi.pseudo_experiments(mi.CountingModel(mi.Gamma(3, 1)), s=0, size=600, progress=False).upper_limit()

    with joblib.parallel_config("multiprocessing", n_jobs=2):
        found = limits()
    assert np.array_equal(found, limits())
