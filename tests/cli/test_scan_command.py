"""mixinfer scan, from each kind of file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from workspaces import modifier, rate, sample, workspace

import mixinfer as mi
from mixinfer.analysis.points import by_point, chosen_points
from mixinfer.cli import main
from mixinfer.files.provenance import model_files
from mixinfer.files.workspace import PatchSet
from mixinfer.reporting.scans import scan_report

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
    Path("sizes.csv").write_text("fb,M2,m1,order\n4,0,100,NLO\n3,50,100,NLO\n2,0,400,LO\n1,50,400,LO\n")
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
    Path("card.txt").write_text(Path("card.txt").read_text().replace("signal * shapes.root", "signal * m$MASS.root"))
    Path("m100.root").write_bytes(Path("shapes.root").read_bytes())
    points("card.txt --masses 100 --output out")
    assert set(json.loads(Path("out/record.json").read_text())["inputs"]) == {
        "../card.txt",
        "../shapes.root",
        "../m100.root",
    }


def test_the_record_holds_each_file_of_an_unpacked_archive():
    Path("unpacked").mkdir()
    Path("unpacked/search.json").write_text("{}")
    Path("unpacked/README.md").write_text("Not read.")
    assert model_files(Path("unpacked")) == [Path("unpacked/search.json")]


def test_each_signal_file_is_a_point():
    found = points(write_signal_files())
    model = mi.BinnedModel(np.load("signal_2.npy"), np.load("background.npy"), b=400)
    assert found.credible_limit[1] == model.marginal_likelihood(np.load("observed.npy")).upper_limit(0.95)
    assert found.point.tolist() == [1, 2, 3]


def write_signal_files():
    rng = np.random.default_rng(0)
    for name, mean in (("signal_1", 1), ("signal_2", 2), ("signal_3", 3), ("background", 0), ("observed", 0)):
        np.save(f"{name}.npy", rng.normal(mean, 1, 400))
    return "--signal signal_*.npy --background background.npy --observed observed.npy --b 400 --no-expected"


def test_the_analysis_file_that_a_scan_records_repeats_it():
    first = points(f"{write_signal_files()} --label mass --level 0.8 --where mass>1 --seed 5 --output first")
    assert json.loads(Path("first/record.json").read_text())["seed"] == 5
    assert pd.read_csv("first/tables/credible_limit.csv").Observed.tolist() == pytest.approx(
        first.credible_limit.tolist()
    )
    heading = Path("first/analysis.toml").read_text().splitlines()[0]
    assert heading.endswith("mixinfer scan analysis.toml '--where=mass>1' --no-expected --output FOLDER")
    assert first.mass.tolist() == [2, 3]
    assert points("first/analysis.toml --where=mass>1 --no-expected").equals(first)


def test_a_bad_signal_file_fails_alone_but_a_bad_background_stops_the_scan():
    words = write_signal_files()
    np.save("signal_2.npy", [np.nan])
    result = run(f"{words} --json")
    assert result.exit_code == 3
    assert [each["valid"] for each in json.loads(result.stdout)["points"]] == [True, False, True]
    np.save("background.npy", [np.nan])
    assert run(words).stderr.startswith("Error: Cannot read background.npy")


def test_a_report_says_how_far_the_exclusion_reaches():
    scan = mi.scan({size: mi.CountingModel(100, signal=100 / size) for size in (1, 2, 4, 8)}, 100, labels="mass")
    lead = scan_report(scan, scan.to_dict(), None).lead
    assert lead.endswith(f"reaches up to {scan.contour()[0][1]:.4g} in mass.")
    assert 4 < scan.contour()[0][1] < 8


def test_a_subset_has_the_whole_scans_results():
    write_patchset()
    words = "background.json --patchset patches.json --no-expected"
    whole = points(f"{words} --save whole.json").set_index(["m1", "m2"])
    for source in (words, "whole.json"):
        line = points(f"{source} --where m2==50 --plot line.png --overwrite").set_index(["m1", "m2"])
        assert line.equals(whole.loc[[(100, 50), (400, 50)]])
    result = run(f"{words} --points 3")
    assert "Taking 3 of the 4 points." in result.stderr
    assert "at 3 points" in result.stdout


def test_a_stopped_scan_is_shown_from_its_checkpoint(monkeypatch):
    write_patchset()
    words, build, built = "background.json --patchset patches.json --no-expected", PatchSet.__getitem__, set()

    def until_the_fourth(models, key):
        built.add(key)
        if len(built) == 4:
            raise KeyboardInterrupt
        return build(models, key)

    with monkeypatch.context() as patch:
        patch.setattr(PatchSet, "__getitem__", until_the_fourth)
        assert "mixinfer scan points" in run(f"{words} --checkpoint points").stderr
    result = run("points --plot so_far.png --table so_far.csv --output report --hepdata submission")
    assert result.exit_code == 3
    assert "Only 3 of 4 points are done" in Path("report/report.html").read_text(encoding="utf-8")
    assert Path("so_far.png").exists()
    assert not Path("submission").exists()
    whole = points(f"{words} --checkpoint points")
    so_far = pd.read_csv("so_far.csv").query("valid").credible_limit
    assert so_far.tolist() == pytest.approx(whole.credible_limit[so_far.index].tolist(), rel=1e-12)
    assert points("points").equals(whole)


def test_a_few_points_cover_the_grid():
    grid = [(x, y) for x in range(9) for y in range(9)]
    assert chosen_points(grid, "xy", None, 9) == [(x, y) for x in (0, 4, 8) for y in (0, 4, 8)]
    assert chosen_points(grid, "xy", "y == 2 and x <= 6", 3) == [(0, 2), (3, 2), (6, 2)]
    assert chosen_points(["a", "b", "c"], ["point"], "point != 'b'", 5) == ["a", "c"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_result():
    distributed = pytest.importorskip("distributed")
    write_patchset()
    words = "background.json --patchset patches.json --no-expected"
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster:
        found = points(f"{words} --dask {cluster.scheduler_address}")
        with distributed.Client(cluster) as client:
            executed = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert executed == len(found)
    assert found.equals(points(words))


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
        ("a_1.txt --masses 1,nan", "finite numbers"),
        ("a_1.txt a_1.txt", "each file once"),
        ("a_1.txt a_2.txt --b 3", "--b has no effect"),
        ("a_1.txt a_2.txt --table a_1.txt --overwrite", "is an input"),
        ("a_1.txt a_2.txt --table x.json --save x.json", "same name"),
        ("a_1.txt a_2.txt --bayes-prior flat", "proper prior"),
        ("a_1.txt a_2.txt --cross-sections sizes.csv", "no cross-section for the points 2"),
        ("a_1.txt a_2.txt --label mass --where mas>1", "Did you mean 'mass'?"),
        ("a_1.txt a_2.txt --where point>2", "The points have point from 1 to 2."),
        ("b_1_1_1.txt b_2_2_2.txt --plot x.png", 'Hold one, as with --where "x3 == 1"'),
        ("b_1_1_1.txt b_2_2_1.txt --plot x.png", "three or more points"),
    ],
)
def test_bad_input_is_named(words, message):
    for name in ("a_1.txt", "a_2.txt", "b_1_1_1.txt", "b_2_2_1.txt", "b_2_2_2.txt"):
        Path(name).write_text(CARD.format(10))
    Path("sizes.csv").write_text("mass,fb\n1,4\n")
    result = run(words)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
