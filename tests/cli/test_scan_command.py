"""mixinfer scan, from each kind of file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from workspaces import modifier, rate, sample, workspace

import mixinfer as mi
from mixinfer.cli import main
from mixinfer.cli.scan_inputs import by_point

pytestmark = pytest.mark.filterwarnings("ignore:.*(Failed at|limits the result)")
CARD = """imax 1
jmax 1
kmax 1
bin a
observation 105
bin a a
process signal background
process 0 1
rate {} 100
theory lnN - 1.1
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return CliRunner().invoke(main, ["scan", *words.split()])


def points(words):
    result = run(f"{words} --json")
    assert result.exit_code == 0, result.output
    return pd.DataFrame(json.loads(result.stdout)["points"])


def write_patchset():
    background = workspace({"region": [sample("background", [90.0, 30.0], rate("k", 0.9, 1.1))]}, {"region": [95, 28]})
    patches = [
        {
            "metadata": {"name": f"point_{m1}_{m2}", "values": [m1, m2]},
            "patch": [
                {
                    "op": "add",
                    "path": "/channels/0/samples/0",
                    "value": sample("signal", [m2 / 10, 3000 / m1], modifier("mu", "normfactor")),
                }
            ],
        }
        for m1 in (100, 400)
        for m2 in (0, 50)
    ]
    Path("background.json").write_text(json.dumps(background))
    Path("patches.json").write_text(json.dumps({"metadata": {"labels": ["m1", "m2"]}, "patches": patches}))


def test_a_patch_set_gives_every_output():
    write_patchset()
    Path("sizes.csv").write_text("fb,m2,m1\n4,0,100\n3,50,100\n2,0,400\n1,50,400\n")
    outputs = "--save scan.json --table limits.csv --plot contour.png --hepdata submission --checkpoint points"
    result = run(f"background.json --patchset patches.json --cls --cross-sections sizes.csv --bayes-prior 1 {outputs}")
    assert result.exit_code == 0, result.output
    scan = mi.scan(*mi.read_patchset("background.json", patchset="patches.json"), cls=True)
    table = pd.read_csv("limits.csv", index_col=["m1", "m2"])
    assert table.cls_cross_section.tolist() == pytest.approx((scan.table().cls_limit * [4, 3, 2, 1]).tolist())
    assert f"{scan.bayes_factor(1.0):.4g} (log" in result.stdout
    assert Path("contour.png").read_bytes().startswith(b"\x89PNG")
    assert Path("submission/submission.yaml").exists()
    assert points("scan.json --level 0.9").credible_limit.tolist() == scan.table(0.9).credible_limit.tolist()
    assert "credible_limit" not in points("background.json --patchset patches.json --blind")


def test_cards_are_points_by_the_numbers_in_their_names():
    for mass, events in (("110", 30), ("125p5", 10)):
        Path(f"run2_m{mass}.txt").write_text(CARD.format(events))
    found = points("run2_m125p5.txt run2_m110.txt --label mass")
    assert found.mass.tolist() == [110, 125.5]
    assert found.credible_limit[1] == pytest.approx(3 * found.credible_limit[0], rel=1e-3)
    Path("run2_m140.txt").write_text("imax 1\nnonsense\n")
    result = run("run2_m110.txt run2_m140.txt --table limits.csv --hepdata submission")
    assert result.exit_code == 3
    assert pd.read_csv("limits.csv").valid.tolist() == [True, False]
    assert not Path("submission").exists()


def test_one_card_is_read_at_each_mass():
    import uproot

    edges = np.arange(3.0)
    with uproot.recreate("shapes.root") as file:
        for name, counts in {
            "data_obs": [52, 21],
            "background": [50, 20],
            "signal100": [9, 1],
            "signal120": [1, 9],
        }.items():
            file[name] = np.array(counts, dtype=float), edges
    shapes = "shapes * * shapes.root $PROCESS\nshapes signal * shapes.root $PROCESS$MASS\nbin a\n"
    Path("card.txt").write_text(
        CARD.format(-1).replace("bin a\n", shapes).replace("105", "-1").replace(" 100\n", " -1\n")
    )
    alone = [mi.read_datacard("card.txt", mass=mass) for mass in (100, 120)]
    limits = [model.marginal_likelihood(observed).upper_limit(0.95) for model, observed in alone]
    assert points("card.txt --masses 120,100").set_index("mass").credible_limit.to_dict() == {
        100: limits[0],
        120: limits[1],
    }


def test_each_signal_file_is_a_point():
    rng = np.random.default_rng(0)
    for name, mean in (("signal_1", 1), ("signal_2", 2), ("background", 0), ("observed", 0)):
        np.save(f"{name}.npy", rng.normal(mean, 1, 400))
    found = points("--signal signal_*.npy --background background.npy --observed observed.npy --b 400 --no-expected")
    model = mi.BinnedModel(np.load("signal_2.npy"), np.load("background.npy"), b=400)
    assert found.credible_limit[1] == model.marginal_likelihood(np.load("observed.npy")).upper_limit(0.95)
    assert found.point.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["v2/s_700_200.csv", "v2/s_700_0.csv", "v2/s_800_0.csv"], [(700, 200), (700, 0), (800, 0)]),
        (["110/card.txt", "120.5/card.txt"], [110, 120.5]),
        (["g_1e-3.json", "g_0.01.json"], [0.001, 0.01]),
        (["scalar_1.csv", "vector_2.csv"], ["scalar_1", "vector_2"]),
        (["m_01.csv", "m_1.csv"], ["m_01", "m_1"]),
        (["only_5.csv"], ["only_5"]),
    ],
)
def test_points_follow_from_the_names_of_files(names, keys):
    assert list(by_point(list(map(Path, names)))) == keys


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give a patch set"),
        ("a_1.txt", "--masses 110"),
        ("a_1.txt a_2.txt --masses 1,2", "one datacard"),
        ("a_1.txt a_1.txt", "each file once"),
        ("a_1.txt a_2.txt --b 3", "--b has no effect"),
        ("a_1.txt a_2.txt --table a_1.txt --overwrite", "is an input"),
        ("a_1.txt a_2.txt --table x.json --save x.json", "same name"),
        ("a_1.txt a_2.txt --bayes-prior flat", "proper prior"),
        ("a_1.txt a_2.txt --cross-sections sizes.csv", "no cross-section for the points 2"),
    ],
)
def test_bad_input_is_named(words, message):
    for name in ("a_1.txt", "a_2.txt"):
        Path(name).write_text(CARD.format(10))
    Path("sizes.csv").write_text("mass,fb\n1,4\n")
    result = run(words)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
