import gzip
import struct
import subprocess
import sys

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from numpy.testing import assert_array_equal

from mixinfer.files import column_names, read_columns


def write_tree(path, columns):
    with uproot.recreate(path) as file:
        file.mktree("events", {name: values.dtype for name, values in columns.items()})
        for part in np.array_split(np.arange(len(columns["score"])), 3):
            if len(part):
                file["events"].extend({name: values[part] for name, values in columns.items()})


def write_rntuple(path, columns):
    with uproot.recreate(path) as file:
        file.mkrntuple("events", columns)


def write_group(path, columns):
    with h5py.File(path, "w") as file:
        file.create_group("run/events").update(columns)


def write_records(path, columns):
    with h5py.File(path, "w") as file:
        file["events"] = pd.DataFrame(columns).to_records(index=False)


WRITERS = {
    "a.csv": lambda path, columns: pd.DataFrame(columns).to_csv(path, index=False),
    "a.tsv.gz": lambda path, columns: pd.DataFrame(columns).to_csv(path, index=False, sep="\t"),
    "comma.CSV": lambda path, columns: pd.DataFrame(columns).to_csv(path, sep=";", decimal=","),
    "a.parquet": lambda path, columns: pq.write_table(pa.table(columns), path, row_group_size=170),
    "tree.root": write_tree,
    "rntuple.root": write_rntuple,
    "group.h5": write_group,
    "records.hdf5": write_records,
    "a.npz": lambda path, columns: np.savez(path, **columns),
    "a.npy": lambda path, columns: np.save(path, pd.DataFrame(columns).to_records(index=False)),
}


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    return {
        "score": rng.normal(size=500),
        "weight": rng.lognormal(size=500),
        "hits": rng.integers(0, 200, 500).astype(np.uint8),
        "good": rng.random(500) < 0.7,
    }


@pytest.fixture
def small_chunks(monkeypatch):
    for module in ("binary", "table"):
        monkeypatch.setattr(f"mixinfer.files.{module}.CHUNK_ROWS", 64)
    monkeypatch.setattr("mixinfer.files.text.CHUNK_CHARACTERS", 2000)


@pytest.fixture
def text_file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def as_lists(columns):
    return {name: values.tolist() for name, values in columns.items()}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", WRITERS)
class TestEveryFormat:
    def test_gives_the_same_events(self, name, tmp_path, events):
        WRITERS[name](tmp_path / name, events)
        assert set(events) <= set(column_names(tmp_path / name))
        assert as_lists(read_columns(tmp_path / name, list(events))) == as_lists(events)
        selected = read_columns(tmp_path / name, ["SCORE", "w*"], selection="good and hits - 100 < 0")
        kept = events["good"] & (events["hits"] < 100)
        assert as_lists(selected) == as_lists({"SCORE": events["score"][kept], "weight": events["weight"][kept]})

    @pytest.mark.parametrize(("first", "kind"), [(2**53 - 300, np.int64), (2**63 - 300, np.uint64)])
    def test_huge_event_numbers_stay_exact(self, name, tmp_path, events, first, kind):
        numbers = np.arange(500, dtype=kind) + first
        WRITERS[name](tmp_path / name, events | {"event": numbers})
        for selection, kept in [
            (f"event == {first + 401}", [401]),
            ("event % 100 == 7", np.flatnonzero(numbers % 100 == 7)),
            (f"abs(event - {first + 402}) < 2", [401, 402, 403]),
        ]:
            assert (
                read_columns(tmp_path / name, "event", selection=selection)["event"].tolist() == numbers[kept].tolist()
            )

    def test_no_events(self, name, tmp_path, events):
        WRITERS[name](tmp_path / name, {key: values[:0] for key, values in events.items()})
        assert as_lists(read_columns(tmp_path / name, "score", selection="hits > 3")) == {"score": []}

    def test_nan_is_named_or_kept(self, name, tmp_path, events):
        events["weight"][431] = np.nan
        WRITERS[name](tmp_path / name, events)
        with pytest.raises(ValueError, match="'weight' is NaN or blank in row 431"):
            read_columns(tmp_path / name, "weight", selection=f"hits >= {events['hits'][431]}")
        assert_array_equal(read_columns(tmp_path / name, "weight", allow_nan=True)["weight"], events["weight"])


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.lower().endswith(".csv")])
def test_a_file_cut_short_is_refused(name, tmp_path, events):
    path = tmp_path / name
    WRITERS[name](path, events)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_columns(path, list(events))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffscore,w\r\n0.5,1\r\n-1.25,2\r\n3,4.5",
        "score,w\r0.5,1\n-1.25,2\r\n3,4.5\n,\n,\n",
        "score;w\n0,5;1\n-1,25;2\n3;4,5\n",
        "score|w\n0.5|1\n-1.25|2\n3|4.5\n",
        'score,w\n"0,5",1\n"-1,25",2\n3,"4,5"\n',
        "score w\n0,5 1\n-1,25 2\n3 4,5\n",
        "SCORE , W \n0.5, 1\n\n-1.25, 2\n   \n3, 4.5\n\n",
        "score\tw\n   0.5    1\n -1.25    2\n     3  4.5\n",
        "Run 7 of 2024\n\nscore,w\n0.5,1\n-1.25,2\n3,4.5\n",
        "Our report,\n,\nscore,w\n0.5,1\n-1.25,2\n3,4.5\n",
        "Final scores, second pass\nscore,w\n0.5,1\n-1.25,2\n3,4.5\n",
        "Scores,final\n\nscore,w\n0.5,1\n-1.25,2\n3,4.5\n",
        "Scores; final\nMay; all runs\nscore;w\n0,5;1\n-1,25;2\n3;4,5\n",
        "Run 7, 12, 2024\nscore,w,x\n0.5,1,a\n-1.25,2,b\n3,4.5,c\n",
        "#class tools::wcsv::ntuple\n#title t\n#separator 44\n#vector_separator 59\n#column double score\n"
        "#column vector<int> hits\n#column double w\n0.5,1;2;3,1\n-1.25,4;5;6,2\n3,7;8;9,4.5\n",
        "Run,7\nscore,w,x\n0.5,1,a\n-1.25,2,b\n3,4.5,c\n",
        "Run 7\nscore w\n0.5 1\n-1.25 2\n3 4.5\n",
        "sep=;\nscore;w\n0.5;1\n-1.25;2\n3;4.5\n",
        "# made in 2024\n# score w\n5e-1 1\n# a pause\n-1.25 2\n3 4.5\n",
        '"score","w",\n"0.5","1",\n"-1.25","2",\n"3","4.5",\n',
    ],
)
def test_one_table_written_many_ways(text_file, text):
    assert as_lists(read_columns(text_file(text), ["score", "w"])) == {
        "score": [0.5, -1.25, 3],
        "w": [1, 2, 4.5],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5\n0.25\n", {"column0": [0.5, 0.25]}),
        ("\ufeff1\n2\n", {"column0": [1, 2]}),
        ("-inf\n2\n", {"column0": [-np.inf, 2]}),
        ("0.5", {"column0": [0.5]}),
        ("score\n", {"score": []}),
        ("# score\n", {"score": []}),
        ("score\n0,5\n0,25\n", {"score": [0.5, 0.25]}),
        ("score\n1\n0,25\n3\n", {"score": [1, 0.25, 3]}),
        ("score,\n0.5,\n2,\n", {"score": [0.5, 2]}),
        ('Our report\n""\nscore\n0.5\n', {"score": [0.5]}),
        ("BDT score\n0.5\n", {"BDT score": [0.5]}),
        ("Scores\n\nscore\n0.5\n", {"score": [0.5]}),
        ("Scores of run 7\nscore\n0.5\n0.25\n", {"score": [0.5, 0.25]}),
        ("Scores of run 7\n\n0.5\n0.25\n", {"column0": [0.5, 0.25]}),
        ("Scores, final\nscore\n0.5\n", {"score": [0.5]}),
        ("Scores of run 7\n\nscore\n0,5\n0,25\n", {"score": [0.5, 0.25]}),
    ],
)
def test_one_column_needs_no_name(text_file, text, expected):
    assert as_lists(read_columns(text_file(text))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3 has 3 cells"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "Line 1 has 2 names"),
        ("1\n3,4\n6,7\n", "Line 2 has 2 cells|Line 1 has 1 cells"),
        ("a,b\n1,2\n3,4\n5,6\n7", "Line 5 has 1 cells"),
        ("a,b\n#DIV/0!,2\n3,4\n", "Line 2 has '#DIV/0!' in column 'a'"),
        ("a,b\nGeV,m\n3,4\n", "Line 2 has 'GeV'"),
        ("reco energy,weight\nGeV,Hz\n3,4\n", "Line 2 has 'GeV'"),
        ("a\noops\n3\n", "Line 2 has 'oops'"),
        ("a;b\n1,234;2\n5;6\n", "'1,234'.*decimal option"),
        ("a;b\n1,5;1.234\n5,5;6\n", "'1.234' in column 'b'"),
        ('a\n""\n3\n', "NaN or blank in row 0"),
        ("NA\n3\n", "NaN or blank in row 0"),
        ("a,b\n1,2\n,4\n", "'a' is NaN or blank in row 1"),
        ("0\n0.5\n0.25\n", "pandas' numbering"),
        ("a,a\n1,2\n", "a name of its own"),
        ('a,b\n1,x\n2,"y\n3,z\n4,x\n', "Close the quote"),
        pytest.param("1," * 100_000, "one event on each line", id="long line"),
    ],
)
def test_doubtful_text_is_refused(text_file, text, message):
    with pytest.raises(ValueError, match=message):
        read_columns(text_file(text), "*")


def test_text_options_and_warnings(text_file, tmp_path):
    assert read_columns(text_file("a;b\n1,234;2\n"), "a", decimal=",")["a"] == [1.234]
    with pytest.warns(UserWarning, match="empty rows were skipped, the first at line 3"):
        assert as_lists(read_columns(text_file("a\n1\n\n2\n"))) == {"a": [1, 2]}
    (tmp_path / "wide.csv.gz").write_bytes(gzip.compress("a\n1\n".encode("utf-16")))
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        read_columns(tmp_path / "wide.csv.gz")


@pytest.mark.usefixtures("small_chunks")
def test_a_late_fault_gets_its_line(text_file):
    with pytest.raises(ValueError, match="Line 5003 has 'x'"):
        read_columns(text_file("# note\na,b\n" + "1,2\n" * 5000 + "x,2\n"), "a")


def test_names(text_file):
    path = text_file("E[GeV],energy,x,X\n1,2,3,4\n")
    assert as_lists(read_columns(path, ["X", "e[gev]", "EN*"])) == {"X": [4], "e[gev]": [1], "energy": [2]}
    with pytest.raises(ValueError, match="Did you mean 'energy'"):
        read_columns(path, "enregy")
    with pytest.raises(ValueError, match="Did you mean 'energy'"):
        read_columns(path, "x", selection="enregy > 1")
    with pytest.raises(ValueError, match="It has 4 columns"):
        read_columns(path)


def test_many_files(text_file, tmp_path, monkeypatch):
    np.savez(tmp_path / "run1.npz", x=[1, 2])
    text_file("X\n2.5\n", "run2.csv")
    text_file("x\n", "run3.csv")
    assert as_lists(read_columns(tmp_path / "run*")) == {"x": [1, 2, 2.5]}
    assert as_lists(read_columns(text_file("x\n1\n", "odd [1].csv"))) == {"x": [1]}
    for other, message in [("x,x2\n1,2\n", "gives the columns"), ("x\nabc\n", "text in one file")]:
        with pytest.raises(ValueError, match=message):
            read_columns([tmp_path / "run*", text_file(other)], "x*")
    with pytest.raises(ValueError, match="would count twice"):
        read_columns([tmp_path / "run*", tmp_path / "run2.csv"])
    with pytest.raises(ValueError, match="is a folder"):
        read_columns(tmp_path)
    with pytest.raises(FileNotFoundError, match="No local file"):
        read_columns(tmp_path / "*.root")
    monkeypatch.setattr("mixinfer.files.events.MAX_FILES", 2)
    with pytest.raises(ValueError, match="At most 2 files"):
        read_columns(tmp_path / "run*")


SELECTION_TABLE = "id,x,log10(E),tag\n0,-2,1,s\n1,0.5,2,b\n2,3,,a&b\n3,7,4,s\n"


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        ("0 < x <= 3", [1, 2]),
        ("x > 0 & id < 3 | id == 0", [0, 1, 2]),
        ("x > 0 && !(id == 2)", [1, 3]),
        ("~(abs(X) > 1) or\nid % 2 != 0", [1, 3]),
        ("-x ** 2 / 2 + 1 < -1.5", [2, 3]),
        ("tag == 's' or tag == \"a&b\"", [0, 2, 3]),
        ("isfinite(`log10(E)`) and `log10(E)` > 1", [1, 3]),
        ("id == 2 or `log10(E)` < 2", [0, 2]),
        ("x > 9 ** 9 ** 9 ** 9", []),
    ],
)
def test_selections(text_file, selection, kept):
    assert read_columns(text_file(SELECTION_TABLE), "id", selection=selection)["id"].tolist() == kept


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("print('ran')", "Unknown selection function"),
        ("x.__class__", "not allowed"),
        ("(lambda: x)()", "not allowed"),
        ("[y for y in x]", "not allowed"),
        ("x[0] > 1", "cannot pick from a list"),
        ("x > 1 # and id > 1", "not allowed"),
        ("x = 1", "not a well-formed"),
        ("1 > 0", "names no column"),
        ("id & 2", "needs a comparison"),
        ("tag > 1", "mixes text"),
        ("x == 's'", "mixes text"),
        ("not `log10(E)` > 1", "meets NaN or a blank in row 2"),
        pytest.param("-" * 200 + "x > 1", "nested more than", id="deep"),
        pytest.param("x > 1 and " * 300 + "x > 1", "at most 2000", id="long"),
    ],
)
def test_refused_selections(text_file, selection, message):
    with pytest.raises(ValueError, match=message):
        read_columns(text_file(SELECTION_TABLE), "id", selection=selection)


@pytest.mark.parametrize("name", ["class", "lambda", "pass", "LineFit.speed", "µ", "None"])
def test_names_that_python_reserves_or_respells(text_file, name):
    path = text_file(f"x,{name}\n1,0\n2,1\n3,1.e0\n".replace("None", "none"))
    assert as_lists(read_columns(path, "x", selection=f"{name} == 1.e0 and x < 3")) == {"x": [2]}


def test_a_blank_label_is_not_dropped_in_silence(text_file):
    path = text_file("x,tag\n1,s\n2,\n3,b\n")
    with pytest.raises(ValueError, match="a blank in row 1"):
        read_columns(path, "x", selection="tag == 's'")
    assert as_lists(read_columns(path, "x", selection="tag != '' and tag == 's'")) == {"x": [1]}


def test_numpy_arrays_and_pickles(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6).reshape(3, 2).astype(">f4"))
    column = read_columns(tmp_path / "a.npy", "column1")["column1"]
    assert (column.tolist(), column.dtype) == ([1, 3, 5], np.float32)
    np.save(tmp_path / "a.npy", np.array([{}, 1]))
    np.savez(tmp_path / "a.npz", x=np.array([{}, 1]), short=[1], long=[1, 2], wide=np.eye(2))
    for name, columns, message in [
        ("a.npy", None, "Python objects"),
        ("a.npz", "x", "Object arrays cannot be loaded"),
        ("a.npz", ["short", "long"], "differ in length"),
        ("a.npz", "wide", "not one value per event"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_columns(tmp_path / name, columns)


def test_nulls_labels_and_lists(tmp_path):
    columns = {"n": [1, None], "tag": pa.array(["s", None]).dictionary_encode(), "jets": [[1.0], []]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    write_rntuple(tmp_path / "a.root", ak.Array({"n": [1, None], "tag": ["s", ""], "jets": [[1.0], []]}))
    for path in tmp_path.iterdir():
        read = read_columns(path, ["n", "tag"], allow_nan=True)
        assert_array_equal(read["n"], [1, np.nan])
        assert read["tag"].tolist() == ["s", ""]
        with pytest.raises(ValueError, match=r"'jets'.*jagged"):
            read_columns(path, "jets")


def test_import_is_light():
    code = "import sys, mixinfer.files; print({'pandas', 'pyarrow', 'uproot', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_tables_agree_with_pandas(shared):
    data = shared / "data"
    expected = {path: pd.read_parquet(path) for path in data.glob("*/*.parquet")}
    expected |= {path: pd.read_csv(path, engine="pyarrow") for path in data.glob("*/*.csv")}
    expected |= {path: pd.read_csv(path, sep=r"\s+") for path in data.glob("*/*.txt")}
    assert len(expected) == 9
    for path, frame in expected.items():
        pd.testing.assert_frame_equal(pd.DataFrame(read_columns(path, "*")), frame, check_dtype=False, check_exact=True)
    with pytest.raises(ValueError, match="read_workspace"):
        read_columns(data / "workspaces/*.json")


@pytest.mark.parametrize(
    "name",
    ["nanoAOD_2015_CMS_Open_Data_ttbar.root", pytest.param("cms_ttbar_rntuple.root", marks=pytest.mark.slow)],
)
def test_real_cms_files(shared, name):
    path = shared / "data/formats" / name
    with uproot.open(path) as file:
        expected = file["Events"].arrays(["genWeight", "nJet"])
    read = read_columns(path, "genWeight", selection="nJet >= 4")
    assert read["genWeight"].tolist() == expected.genWeight[expected.nJet >= 4].tolist()
    with pytest.raises(ValueError, match=r"'Jet_pt'.*jagged.*Reduce it to one"):
        read_columns(path, "Jet_pt")


def test_a_geant4_ntuple_and_a_list_of_leaves(shared):
    path = shared / "published/files/uproot-issue-250.root"
    with uproot.open(path) as file:
        assert as_lists(read_columns(path, "*")) == as_lists(file["B4"].arrays(library="np"))
    read = read_columns(shared / "published/files/uproot-leaflist.root", "*", selection="leaflist.y > 3")
    assert as_lists(read) == {"leaflist.x": [4.0, 5.5], "leaflist.y": [4, 5], "leaflist.z": [100, 101]}


def test_real_files_of_several_tables(shared):
    root, hdf5 = shared / "data/formats/tmva_class_example.root", shared / "data/formats/pingu_v36.hdf5"
    with pytest.raises(ValueError, match=r"2 trees: 'TreeS', 'TreeB'\. Choose one"):
        read_columns(root, "var1")
    assert pd.DataFrame(read_columns(root, "var*", tree="TreeB")).shape == (6000, 4)
    with pytest.raises(ValueError, match="12 groups: 'nue/cc'"):
        column_names(hdf5)
    with h5py.File(hdf5) as file:
        assert_array_equal(read_columns(hdf5, "reco_*", tree="/nue/nc")["reco_energy"], file["nue/nc/reco_energy"])


def test_labels_in_utf_8_or_padded(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["free"] = np.array(["νμ", "e"], dtype=h5py.string_dtype())
        file["fixed"] = np.array(["νμ".encode(), b"e   "])
    pq.write_table(pa.table({"bytes": ["νμ".encode(), b"e "]}), tmp_path / "a.parquet")
    read = read_columns(tmp_path / "a.h5", "*") | read_columns(tmp_path / "a.parquet")
    assert [each.tolist() for each in read.values()] == [["νμ", "e"]] * 3


@pytest.mark.parametrize("typed", ["Bkg", "bkg.", "ｂｋｇ"])
def test_a_label_spelt_otherwise_is_not_dropped_in_silence(typed, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"x,label\n−1.5,bkg\n2,{typed}\n3,sig\n", encoding="utf-8")
    with pytest.raises(ValueError, match=f"holds '{typed}', which may or may not be the 'bkg'"):
        read_columns(path, "x", selection="label == 'bkg'")
    assert read_columns(path, "x", selection=f"label == 'bkg' or label == '{typed}'")["x"].tolist() == [-1.5, 2]
    assert read_columns(path, "x", selection=f"label == 'bkg' and label != '{typed}'")["x"].tolist() == [-1.5]


def test_a_trees_own_weight_is_not_ignored(tmp_path):
    path = tmp_path / "a.root"
    with uproot.recreate(path, compression=None) as file:
        file.mktree("events", {"x": float}).extend({"x": [3.0, 4.0]})
    path.write_bytes(path.read_bytes().replace(struct.pack(">d", 1), struct.pack(">d", 0.25)))  # as SetWeight does
    with pytest.raises(ValueError, match=r"a weight of its own, 0\.25"):
        read_columns(path)


def test_a_single_value_in_an_archive_is_no_column(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1.0, 2.0], livetime=3.0)
    with pytest.raises(ValueError, match="'livetime' holds a single value"):
        read_columns(tmp_path / "a.npz", "*")
