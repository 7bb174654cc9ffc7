import h5py
import numpy as np
import pandas as pd
import pytest
from analysis_tools import figures, write_scores
from numpy.testing import assert_array_equal

from mixinfer.files import column_names, read_columns


@pytest.mark.parametrize("kind", ["soft", "hard", "external", "virtual"])
def test_a_linked_weight_is_seen(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = write_scores(tmp_path)["background"]
    with h5py.File("other.h5", "w") as other, h5py.File("b.h5", "w") as file:
        other["w"] = file["all/w"] = np.full(4000, 0.125)
        file["events/score"] = scores
        if kind == "virtual":
            layout = h5py.VirtualLayout((4000,), float)
            layout[:] = h5py.VirtualSource(other["w"])
            file.create_virtual_dataset("events/weight", layout)
        else:
            links = {
                "soft": h5py.SoftLink("/all/w"),
                "hard": file["all/w"],
                "external": h5py.ExternalLink("other.h5", "w"),
            }
            file["events/weight"] = links[kind]
    result = figures("analyze --signal signal.csv --background b.h5 --tree events --observed observed.csv")
    assert result["totals"]["background"] == 500
    if kind in ("external", "virtual"):
        (tmp_path / "other.h5").unlink()
        assert column_names("b.h5", "events") == ["score", "weight"]
        with pytest.raises(ValueError, match=r"weight.* missing"):
            read_columns("b.h5", "weight", tree="events")


def test_links_to_groups_neither_loop_nor_double_a_table(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/x"] = [1.0]
        file["latest"], file["run/top"] = h5py.SoftLink("/run"), h5py.SoftLink("/")
    for tree in (None, "run", "latest"):
        assert read_columns(tmp_path / "a.h5", tree=tree)["x"] == [1]


def test_deep_groups_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/" * 40 + "x"] = [1.0]
    with pytest.raises(ValueError, match="nested more than 16 deep"):
        read_columns(tmp_path / "a.h5")


def key(events, exists=1, **columns):
    numbers = {"Run": 7, "Event": events, "SubEvent": 0, "SubEventStream": 0, "exists": np.uint8(exists)}
    return pd.DataFrame(numbers | columns).to_records(index=False)


@pytest.fixture
def icecube(tmp_path):
    keys = {
        "LineFit": key([1, 2, 3], [1, 0, 1], zenith=[0.5, 0.0, 1.5], status=[0, 0, 20]),
        "Score": key([1, 2, 3], value=[0.1, 0.2, 0.3]),
        "Pulses": key([1, 1, 3, 3], charge=[1.0, 2, 3, 4]),
        "Three": key([1, 1, 3], charge=[1.0, 2, 3]),
    }
    with h5py.File(tmp_path / "i3.hd5", "w") as file:
        file.update(keys)
        file.update({f"__I3Index__/{name}": key([1, 2, 3], start=0, stop=0) for name in keys})
    return tmp_path / "i3.hd5"


def test_icecubes_tables_are_joined(icecube):
    read = read_columns(icecube, ["Event", "Score.value", "LineFit.*"], allow_nan=True)
    assert list(read) == ["Event", "Score.value", "LineFit.exists", "LineFit.zenith", "LineFit.status"]
    assert_array_equal(
        list(read.values()), [[1, 2, 3], [0.1, 0.2, 0.3], [1, 0, 1], [0.5, np.nan, 1.5], [0, np.nan, 20]]
    )
    assert read_columns(icecube, "Score.value", selection="LineFit.exists and LineFit.status == 0")["Score.value"] == [
        0.1
    ]


@pytest.mark.parametrize(
    ("column", "tree", "message"),
    [
        ("LineFit.zenith", None, "NaN or blank in row 1"),
        ("zenith", "LineFit", "NaN or blank in row 1"),
        ("Pulses.charge", None, "4 rows for 3 events"),
        ("Three.charge", None, "do not list the same events"),
    ],
)
def test_rows_that_are_no_events_are_not_read_as_data(icecube, column, tree, message):
    with pytest.raises(ValueError, match=message):
        read_columns(icecube, column, tree=tree)
