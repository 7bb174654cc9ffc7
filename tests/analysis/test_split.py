"""No event is scored by a classifier that saw it, or a copy of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis_tools import figures, refusal, write_csv
from sklearn.neighbors import KNeighborsClassifier

import mixinfer as mi
from mixinfer.analysis.scorer import Scorer
from mixinfer.analysis.split import deal

FEATURES = ["x", "y", "z"]


def noise(seed, size=1500):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(size, 3)), columns=FEATURES).assign(event=range(size))


NOMINAL = noise(1)
SHIFTED = NOMINAL.assign(x=NOMINAL.x + 0.01)
REARRANGED = {
    "shuffled": SHIFTED.sample(frac=1, random_state=0),
    "one short": SHIFTED.iloc[1:],
    "two files swapped": SHIFTED.iloc[np.r_[:1380, 1440:1500, 1380:1440]],
    "one lost and one gained": pd.concat([SHIFTED.drop(index=1200), noise(7, 1).assign(event=-1)]),
}


def held_out(background, **split):
    """The nearest neighbour scores pure noise as 0.5 on average, but a background event that it saw as 0."""
    samples = {"signal": mi.Events(noise(0)), "background": background}
    split = {"folds": None, "holdout": None} | split
    return Scorer.train(samples, FEATURES, KNeighborsClassifier(1), **split, seed=0, progress=False)[1]["background"]


def varied(side, nominal=NOMINAL, **options):
    return mi.Events(nominal, variations={"scale": (mi.Events(side), mi.Events(side))}, **options)


@pytest.mark.parametrize("name", REARRANGED)
def test_varied_rows_out_of_order_need_an_id(name):
    with pytest.raises(ValueError, match=r"variation 'scale'.* cannot be matched.*--id"):
        held_out(varied(REARRANGED[name]))
    for split in ({}, {"holdout": 0.5}):
        side = held_out(varied(REARRANGED[name], groups="event"), **split).variations["scale"][0]
        assert side.scores.mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    "side",
    [
        SHIFTED,
        NOMINAL.assign(x=NOMINAL.x * 1.5 + 2),
        NOMINAL + 0.1 * noise(2),
        NOMINAL.sample(frac=0.9, random_state=0),
    ],
)
def test_rows_that_are_plainly_the_same_events_need_no_id(side):
    events = varied(side)
    positions = deal({"background": events}, FEATURES, 0)[1]["background"].positions
    np.testing.assert_array_equal(positions[events.variations["scale"][0]], positions[events][side.index])


@pytest.mark.parametrize(
    ("nominal", "side", "groups"),
    [
        (lambda event: {"id": event}, lambda event: {"ID": event.astype(float)}, None),
        (lambda event: {"id": event + 2**60}, lambda event: {"id": event.astype(np.uint64) + 2**60}, None),
        (lambda event: {"tag": event.map("e{}".format)},) * 2 + ("tag",),
        (lambda event: {"run": event // 100, "number": event % 100},) * 2 + (["run", "number"],),
    ],
)
def test_ids_of_any_kind(nominal, side, groups):
    shuffled = REARRANGED["shuffled"]
    events = varied(shuffled.assign(**side(shuffled.event)), NOMINAL.assign(**nominal(NOMINAL.event)), groups=groups)
    positions = deal({"background": events}, FEATURES, 0)[1]["background"].positions
    np.testing.assert_array_equal(positions[events.variations["scale"][0]], positions[events][shuffled.index])
    assert len(np.unique(positions[events])) == 1500


@pytest.mark.filterwarnings("ignore:The signal-like rows of the background come from only")
def test_resampled_showers_stay_together():
    showers = pd.concat([noise(1, 500)] * 3, ignore_index=True)
    showers[FEATURES] += 1e-3 * noise(3)[FEATURES]
    apart, together = (held_out(mi.Events(showers, groups=groups)) for groups in (None, showers.event.to_numpy()))
    assert apart.scores.mean() < 0.15
    assert together.scores.mean() == pytest.approx(0.75, abs=0.07)  # 1,500 signal events against 500 showers


def test_groups_fill_the_folds_evenly_and_keep_copies_across_samples():
    table = noise(1, 30_000).assign(event=lambda each: each.event // 10)
    samples = {
        "signal": mi.Events(table.iloc[::-1].drop(columns="event")),
        "background": mi.Events(table, groups="event"),
    }
    signal, background = (each.positions[each.events] for each in deal(samples, FEATURES, 0)[1].values())
    np.testing.assert_array_equal(signal[::-1], background)
    assert np.histogram(background, 3, (0, 1))[0] == pytest.approx([10_000] * 3, rel=0.08)


def test_a_particles_kind_is_no_id():
    table = NOMINAL.assign(id=NOMINAL.event % 3)
    np.testing.assert_array_equal(held_out(mi.Events(table)).scores, held_out(mi.Events(NOMINAL)).scores)
    with pytest.raises(ValueError, match="into one group"):
        held_out(mi.Events(table, groups="id"))


def test_the_order_of_a_varied_file_leaves_the_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {
        "signal": noise(0).add([2, 0, 0, 0]),
        "background": NOMINAL,
        "observed": noise(5, 300),
        "shifted": SHIFTED,
    }
    for name, table in tables.items():
        write_csv(f"{name}.csv", **table)
    Path("a.toml").write_text("""
        features = ["x", "y", "z"]
        signal = { files = "signal.csv" }
        observed = { files = "observed.csv" }
        classifier = { name = "DecisionTreeClassifier" }
        model = { kind = "bins" }
        [background]
        files = "background.csv"
        variations.scale = { down = { files = "background.csv" }, up = { files = "shifted.csv" } }
    """)
    in_order = figures("analyze a.toml")["upper_limit"]
    write_csv("shifted.csv", **REARRANGED["shuffled"])
    assert "cannot be matched" in refusal("analyze a.toml")
    assert figures("analyze a.toml --id event")["upper_limit"] == pytest.approx(in_order, rel=2e-3)
    assert "is the events' id" in refusal("analyze a.toml --id z")


@pytest.mark.parametrize("copies", [1, 20])
def test_showers_reused_often_are_a_finding(copies, recwarn):
    rng = np.random.default_rng(0)
    signal = mi.Events({"x": rng.normal(1, 1, 2000), "shower": np.arange(2000)}, total=50)
    shower = np.arange(4000) // copies
    x = rng.normal(0, 1, 4000)[shower] + rng.normal(0, 0.01, 4000)
    background = mi.Events({"x": x, "shower": shower}, total=2000)
    options = {"features": "x", "groups": "shower", "classifier": "LogisticRegression", "thresholds": [0.0]}
    result = mi.analyze(signal, background, {"x": rng.normal(0, 1, 2000)}, model="bins", **options)
    found = [each.message for each in result.curve.findings if each.kind == "reused"]
    assert len(found) == (copies > 1)
    assert all("up to 4.4 times" in each or "up to 4.5 times" in each for each in found)  # √20
