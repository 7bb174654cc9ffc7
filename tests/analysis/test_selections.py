"""A sample's own selection, then its total, then the common selection."""

from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from analysis_tools import SCORES, figures, run, write_csv
from sklearn.linear_model import LogisticRegression

import mixinfer as mi

TOTALS = {"signal": 20, "background": 1000}


def events(size, shift, rng):
    return {"score": rng.normal(shift, 1, size), "x": rng.normal(0, 1, size), "id": np.arange(size)}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    tables = {"signal": events(2000, 2, rng), "background": events(6000, 0, rng), "observed": events(1000, 0, rng)}
    for name, total in TOTALS.items():
        weights = rng.lognormal(0, 0.3, len(tables[name]["x"]))
        tables[name]["weight"] = weights * total / weights.sum()
    for name, table in tables.items():
        write_csv(f"{name}.csv", **table)
    return {name: pd.DataFrame(table) for name, table in tables.items()}


@pytest.mark.parametrize(
    "command", [f"{SCORES} --parameter mu", "study --signal signal.csv --background background.csv --mu 0 --size 20"]
)
def test_totals_that_repeat_the_summed_weights_change_nothing(tables, command):
    command += " --b 5% --selection 'x > 0'"
    plain, stated = run(command).stdout, run(f"{command} --signal-total 20 --background-total 1000").stdout
    assert stated == plain


def test_the_summary_gives_the_yields_before_and_after(tables):
    command = f"{SCORES} --selection 'x > 0' --background-selection 'id < 3000' --background-total 900"
    own = tables["background"].query("id < 3000")
    after = 900 * own.query("x > 0").weight.sum() / own.weight.sum()
    background = figures(command)["samples"]["background"]
    assert (background["total_before_selection"], background["total"]) == pytest.approx((900, after))
    assert f" 900 {after:.6g} " in " ".join(run(command).stdout.split())


@pytest.mark.parametrize("seed", range(4))
def test_a_selection_beforehand_or_by_mixinfer_gives_one_limit(tables, seed):
    rng = np.random.default_rng(seed)
    selection, unit = f"x > {rng.uniform(-1, 0.5):.2f}", 10 ** rng.uniform(-6, 6)
    nominal = tables["background"].assign(weight=lambda table: table.weight * unit)
    sides = {"low": nominal.assign(x=nominal.x - 0.1), "high": nominal.assign(x=nominal.x + 0.1).iloc[::-1]}
    nominal = nominal.assign(soft=nominal.weight * 0.95**nominal.x, hard=nominal.weight * 1.05**nominal.x)
    for name, table in (sides | {"background": nominal.sample(frac=1, random_state=seed)}).items():
        write_csv(f"{name}.csv", **table)
    Path("a.toml").write_text(f"""
        selection = "{selection}"
        signal = {{ files = "signal.csv", weight = false, total = 20 }}
        observed = {{ files = "observed.csv" }}
        priors = {{ b = "5%" }}
        model = {{ parameter = "mu", thresholds = [0, 1, 2] }}
        [background]
        files = "background.csv"
        total = 1000
        variations.tilt = {{ down = "soft", up = "hard" }}
        variations.scale = {{ down = {{ files = "low.csv" }}, up = {{ files = "high.csv", weight = false }} }}
    """)
    kept, low, high = (table.query(selection) for table in (nominal, *sides.values()))
    variations = {
        "tilt": (kept.soft / unit, kept.hard / unit),
        "scale": (mi.Sample(low.score, low.weight / unit), mi.Sample(high.score, total=1000 * len(high) / 6000)),
    }
    signal = tables["signal"].query(selection).score
    model = mi.BinnedModel(
        mi.Sample(signal, total=20 * len(signal) / 2000),
        mi.Sample(kept.score, kept.weight / unit, variations=variations),
        [0, 1, 2],
        b=mi.Relative(0.05),
    )
    expected = model.marginal_likelihood(tables["observed"].query(selection).score, parameter="mu").upper_limit()
    assert figures("analyze a.toml")["upper_limit"] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, pa.table, ak.zip, lambda table: {k: list(v) for k, v in table.items()}]
)
def test_python_selects_as_the_options_do(tables, convert):
    signal, background, observed = (convert({k: v.to_numpy() for k, v in each.items()}) for each in tables.values())
    options = {"features": "score", "classifier": LogisticRegression(), "model": "bins", "parameter": "mu"}
    background = mi.Events(background, tables["background"].weight, total=900)
    result = mi.analyze(signal, background, observed, selection="x > 0", **options).to_dict()
    words = "--features score --classifier LogisticRegression --model bins --parameter mu --background-total 900"
    assert result == figures(f"{SCORES} {words} --selection 'x > 0'")
    assert result["samples"]["signal"]["total_before_selection"] == pytest.approx(20)


def test_events_outside_the_selection_may_lack_values(tables):
    table = tables["background"]
    write_csv(
        "background.csv", **table.assign(score=table.score.where(table.x > 0), weight=table.weight.where(table.x > -2))
    )
    total = figures(f"{SCORES} --selection 'x > 0'")["totals"]["background"]
    assert total == pytest.approx(table.query("x > 0").weight.sum())


@pytest.mark.parametrize("split", [{}, {"holdout": 0.4}])
def test_an_unweighted_sample_with_weighted_sides(tables, split):
    table = tables["background"].drop(columns="weight")
    sides = [mi.Events(table.assign(score=table.score + step), np.full(6000, (1 + step) / 6)) for step in (-0.1, 0.1)]
    factors = np.full((2, 6000), [[0.8], [1.2]])
    background = mi.Events(table, total=1000, variations={"scale": sides, "rate": factors})
    options = {"features": "score", "classifier": LogisticRegression(), "model": "bins"}
    varied = (
        mi.analyze(tables["signal"], background, tables["observed"], **options, **split)
        .samples["background"]
        .variations
    )
    assert [side.total for name in varied for side in varied[name]] == pytest.approx([900, 1100, 800, 1200])
