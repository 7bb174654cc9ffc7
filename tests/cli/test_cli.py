"""The commands on files of scores, and on saved curves."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from analysis_tools import SCORES, figures, refusal, run, write_csv, write_scores
from scipy import stats

import mixinfer as mi
from mixinfer.cli import COMMANDS


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_scores(tmp_path)


def miniboone(shared):
    folder = shared / "data" / "miniboone"
    return [f"--{name}={folder}/scores_{name}.csv" for name in ("signal", "background", "observed")]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert f"{name} [OPTIONS]" in run(f"{name} --help").stdout


def test_count_gives_the_limit_for_no_events():
    assert figures("count 0 --b 3")["upper_limit"] == pytest.approx(np.log(10), rel=1e-3)
    assert "--b 3+-0.5" in refusal("count 7")


def test_miniboone_with_and_without_priors(shared, tmp_path):
    plain = figures("analyze", *miniboone(shared))
    options = f"--b 9960+-300 --efficiency 1+-10% --parameter f --plot {tmp_path}/curve.png"
    uncertain = figures(f"analyze {options}", *miniboone(shared))
    assert plain["parameter"] == uncertain["parameter"] == "f"
    assert 0.001 < plain["peak"] < 0.004 < plain["upper_limit"] < uncertain["upper_limit"]  # 40 of 10,000
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_one_exact_cut_gives_the_binomial_answer(scores):
    p, q = (np.mean(scores[name] >= 1.5) for name in ("signal", "background"))
    passed, events = np.sum(scores["observed"] >= 1.5), len(scores["observed"])
    result = figures(f"{SCORES} --cut 1.5 --exact-templates --level 95%")
    share = stats.beta(passed + 1, events - passed + 1)  # of the events that pass, cut to [q, p]
    limit = share.ppf(share.cdf(q) + 0.95 * (share.cdf(p) - share.cdf(q)))
    assert result["peak"] == pytest.approx((passed / events - q) / (p - q), rel=1e-3)
    assert result["upper_limit"] == pytest.approx((limit - q) / (p - q), rel=1e-3)


def test_options_reach_the_model(scores):
    weights = np.random.default_rng(1).lognormal(size=4000)
    write_csv("background.csv", bdt=scores["background"], other=weights + 1, lumi=weights)
    for name in ("signal", "observed"):
        write_csv(f"{name}.csv", other=-scores[name], bdt=scores[name])
    result = figures(
        f"{SCORES} --score bdt --background-weight lumi --signal-total 10 --background-total 480 --b 5% "
        "--efficiency 0.8+-0.05 --thresholds 0,1,2 --parameter mu --level 0.95 "
        "--prior uniform:0:4 --save c.json"
    )
    samples = mi.Sample(scores["signal"], total=10), mi.Sample(scores["background"], weights, total=480)
    model = mi.BinnedModel(*samples, [0, 1, 2], b=mi.Relative(0.05), efficiency=mi.Gamma(0.8, 0.05))
    curve = model.marginal_likelihood(scores["observed"], parameter="mu")
    assert result["upper_limit"] == pytest.approx(curve.posterior(mi.Uniform(0, 4)).upper_limit(0.95))
    assert mi.load("c.json").peak == pytest.approx(curve.peak)


def test_all_three_models_quote_the_bins(scores):
    result = figures(f"{SCORES} --model all --plot all.svg")
    assert list(result["curves"]) == ["cut", "bins", "unbinned"]
    assert result["upper_limit"] == figures(SCORES)["upper_limit"]
    assert result["curves"]["cut"]["thresholds"] == [result["cut"]["threshold"]]
    with open("all.svg") as drawing:
        assert drawing.read().count("mixinfer-curve") == 3


def test_weights_are_never_ignored_in_silence(scores):
    unweighted, weights = figures(SCORES), np.exp(scores["background"] / 4)
    write_csv("background.csv", score=scores["background"], Weight=weights)
    assert "weighted by its column 'Weight'" in run(SCORES).stderr
    weighted = figures(SCORES)
    assert weighted["totals"]["background"] == pytest.approx(weights.sum())
    for name in ("w", "evtWeight", "mc_wgt"):
        write_csv("background.csv", **{"score": scores["background"], name: weights})
        assert f"weights in {name!r}" in refusal(SCORES)
    assert figures(f"{SCORES} --background-weight mc_wgt") == weighted
    assert figures(f"{SCORES} --unweighted") == unweighted
    write_csv("observed.csv", score=scores["observed"], weight=np.full(520, 2))
    assert "observed events count once" in refusal(f"{SCORES} --background-weight mc_wgt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--score scroe", "Did you mean 'score'?"),
        ("--b 5%", "needs the expected number of background events"),
        ("--b lots", "Cannot read the prior 'lots'"),
        ("--thresholds ''", "Give numbers with commas"),
        ("--level 90", "as 0.9 or 90%"),
        ("--model unbinned --thresholds 1", "no effect on the model 'unbinned'"),
        ("--folds 4", "needs features"),
        ("--flux 1e-6", "expected number of signal events"),
        ("--blind", "needs the expected number of background events"),
        ("--selection 'score > 50'", "none passes the selection"),
        ("--plot curve.jpg", "figure format"),
        ("--save signal.csv", "signal.csv exists"),
        ("--save signal.csv --overwrite", "saved as JSON, so signal.csv would mislead"),
        ("--signal missing.csv", "No local file matches missing.csv"),
    ],
)
def test_bad_options_are_explained(scores, options, message):
    assert message in refusal(f"{SCORES} {options}")


def test_the_same_events_in_each_format_give_the_same_curve(scores):
    weights = {name: np.exp(values / 8) ** (name != "observed") for name, values in scores.items()}
    for name, values in scores.items():
        table = {"score": values, "weight": weights[name]}
        write_csv(f"{name}.csv", **table)
        pd.DataFrame(table).to_csv(f"{name}.txt", sep=";", decimal=",", index=False, encoding="utf-8-sig")
        pd.DataFrame(table).to_parquet(f"{name}.parquet")
        np.savez(f"{name}.npz", **table)
        with h5py.File(f"{name}.h5", "w") as file:
            file.update(table)
        with uproot.recreate(f"{name}.root") as tree, uproot.recreate(f"{name}.ntuple.root") as ntuple:
            tree.mktree("events", dict.fromkeys(table, float)).extend(table)
            ntuple.mkrntuple("events", table)
    expected = figures(SCORES)
    for suffix in ("txt", "parquet", "npz", "h5", "root", "ntuple.root"):
        assert figures(SCORES.replace("csv", suffix)) == expected


def test_scores_need_no_heavy_library(scores):
    program = f"from mixinfer.cli import main; import sys; main({SCORES.split()}, standalone_mode=False)\n"
    program += "print({'sklearn', 'matplotlib', 'pandas', 'pymc', 'uproot', 'jinja2'} & set(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines()[-1] == "set()"


def test_output_to_a_pipe_on_windows(scores):
    command = [sys.executable, "-m", "mixinfer", *f"{SCORES} --model cut".split()]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "score ≥" in done.stdout.decode()


def test_combine_multiplies_and_plot_draws(scores):
    run("count 4 --b 0 --save a.json")
    run("count 9 --b 0 --save b.json")
    result = figures("combine a.json b.json --save both.json")
    assert result["upper_limit"] == pytest.approx(stats.gamma(14, scale=0.5).ppf(0.9), rel=1e-3)
    run("plot a.json both.json --label First --label Both --log -o curves.svg")
    with open("curves.svg") as drawing:
        assert "<!-- Both -->" in drawing.read()
    assert "curves.svg exists" in refusal("plot a.json -o curves.svg")


def test_combine_refuses_what_would_be_wrong(scores):
    run("count 4 --b 0 --save a.json")
    run("count 4 --b 0 --save copy.json")
    run(f"{SCORES} --save f.json")
    assert "count twice" in refusal("combine a.json copy.json")
    assert "Name each curve once" in refusal("combine a.json a.json")
    assert "Curves in f cannot be multiplied" in refusal("combine a.json f.json")
    assert "not a saved curve" in refusal("combine a.json signal.csv")


def test_an_input_is_spared_whatever_its_suffix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scores(tmp_path)
    (tmp_path / "signal.csv").rename(tmp_path / "signal.dat")
    files = "--signal signal.dat --background background.csv --observed observed.csv"
    assert "signal.dat is an input" in refusal(f"analyze {files} --save signal.dat --overwrite")
