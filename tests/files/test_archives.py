"""Archives as HEPData serves them, and patch sets as mappings."""

import copy
import gzip
import hashlib
import io
import json
import pickle
import tarfile
import zipfile

import jsonpatch
import numpy as np
import pytest
from click.testing import CliRunner

import mixinfer as mi
from mixinfer.cli import main
from mixinfer.files import archives
from mixinfer.files.patches import Patch


def background(events):
    return {
        "channels": [{"name": "SR", "samples": [{"name": "top", "data": [events], "modifiers": []}]}],
        "observations": [{"name": "SR", "data": [events + 1]}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def signal(events):
    sample = {"name": "signal", "data": [events], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


def patchset(workspace, points, scale=1):
    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    patches = [
        {"metadata": {"name": "_".join(map(str, ("sb", *each))), "values": each}, "patch": signal(scale * each[0])}
        for each in points
    ]
    labels = ["m1", "m2"][: len(points[0])]
    return {"metadata": {"digests": {"sha256": digest}, "labels": labels}, "patches": patches, "version": "1.0.0"}


def pack(path, files):
    contents = {name: each if isinstance(each, bytes) else json.dumps(each).encode() for name, each in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in contents.items():
                archive.writestr(name, data)
    elif path.suffix == ".folder":
        for name, data in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    else:
        with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:] or 'gz'}") as archive:
            for name, data in contents.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return path


REGIONS = {
    "README.md": b"# Likelihoods",
    "./RegionA/BkgOnly.json": background(10),
    "RegionA/._BkgOnly.json": b"\x00\x05\x16\x07",
    "RegionA/patchset.json.gz": gzip.compress(json.dumps(patchset(background(10), [[3, 1], [4, 2]])).encode()),
    "RegionAB/BkgOnly.json": background(20),
    "RegionAB/patch.sb_5_1p5.json": signal(5),
    "RegionAB/patch.sb_6_2.json": signal(6),
}


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar", "a.tar.bz2", "a.tar.xz", "a.zip", "a.folder", "download"])
def test_regions_with_a_patch_set_or_single_patches(tmp_path, name, monkeypatch):
    monkeypatch.setattr(archives, "READ_AT_ONCE", 500)
    path = pack(tmp_path / name, REGIONS)
    for region, patch, expected in [
        ("RegionA", "sb_4_2", (4, 10)),
        ("RegionA", (3, 1), (3, 10)),
        ("RegionAB", "sb_6_2", (6, 20)),
        ("RegionAB/BkgOnly.json", (5, 1.5), (5, 20)),
    ]:
        model, observed = mi.read_workspace(path, region=region, patch=patch)
        assert (*model.totals().values(), observed["SR"]) == (*expected, [expected[1] + 1])
    assert list(mi.read_patchset(path, region="RegionAB")[0]) == [(5, 1.5), (6, 2)]


def test_an_archive_within_a_download_and_one_compressed_file(tmp_path):
    inner = pack(tmp_path / "a.tar.gz", REGIONS).read_bytes()
    outer = pack(tmp_path / "record.zip", {"submission.yaml": b"---", "likelihoods.tar.gz": inner})
    assert mi.read_workspace(outer, region="RegionA", patch="sb_3_1")[0].totals()["signal"] == 3
    (tmp_path / "w.json.gz").write_bytes(gzip.compress(json.dumps(background(7)).encode()))
    assert mi.read_workspace(tmp_path / "w.json.gz", patchset=signal(2))[0].totals() == {"signal": 2, "background": 7}


def test_patch_sets_in_one_folder_find_their_workspace_by_its_digest(tmp_path):
    files = {
        "onshell_bkg.json": background(10),
        "offshell_bkg.json": background(20),
        "one.json": patchset(background(10), [[3]]),
        "wino.json": patchset(background(20), [[3], [4]], 10),
        "higgsino.json": patchset(background(20), [[3]], 100),
    }
    path = pack(tmp_path / "a.tar.gz", files)
    assert mi.read_workspace(path, region="onshell")[0].totals()["signal"] == 3
    assert mi.read_workspace(path, region="offshell", patch="sb_4")[0].totals()["signal"] == 40
    assert mi.read_patchset(path, region="offshell", patchset="higgsino")[0][3].totals()["signal"] == 300
    with pytest.raises(ValueError, match=r"is in 'wino.json', 'higgsino.json'; choose one"):
        mi.read_workspace(path, region="offshell", patch="sb_3")
    with pytest.raises(ValueError, match=r"several patch sets: 'wino.json', 'higgsino.json'"):
        mi.read_patchset(path, region="offshell")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (REGIONS, {}, "several workspaces.*'RegionA/BkgOnly.json', 'RegionAB/BkgOnly.json'"),
        (REGIONS, {"region": "RegionC"}, "0 workspaces match 'RegionC'.*RegionAB"),
        (REGIONS, {"region": "RegionA"}, r"2 patches \('sb_3_1', 'sb_4_2'\)"),
        ({"a.txt": b""}, {}, "no workspace in this archive"),
        ({"b.json": background(1), "p.json": patchset(background(2), [[1]])}, {}, "another workspace"),
        ({"b.json": background(1), "p.json": b'{"patches": ['}, {}, "p.json is not valid JSON"),
        ({"../b.json": background(1)}, {}, "'../b.json', which leads outside"),
        ({"/tmp/notes.txt": b"", "b.json": background(1)}, {}, "leads outside"),
        ({"C:\\b.json": background(1)}, {}, "leads outside"),
    ],
)
@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_what_is_ambiguous_or_unsafe_is_named(tmp_path, name, files, options, message):
    with pytest.raises(ValueError, match=message):
        mi.read_workspace(pack(tmp_path / name, files), **options)


def test_damaged_and_huge_archives_are_refused(tmp_path, monkeypatch):
    for name in ("a.tar.gz", "a.zip", "a.tar.xz", "a.tar.bz2"):
        path = pack(tmp_path / name, REGIONS)
        path.write_bytes(path.read_bytes()[:-150])
        with pytest.raises(ValueError, match="damaged or cut short"):
            mi.read_workspace(path)
    member = tarfile.TarInfo("b.json")
    member.size = 5 * 10**9  # the header alone decides
    (tmp_path / "huge.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(10**5)))
    with pytest.raises(ValueError, match=r"b\.json unpacks to more than the limit"):
        mi.read_workspace(tmp_path / "huge.tar.gz")
    monkeypatch.setattr(archives, "LARGEST_FILE", 10**5)
    monkeypatch.setattr(archives, "LARGEST_ARCHIVE", 10**6)
    (tmp_path / "w.json.gz").write_bytes(gzip.compress(b" " * 10**6) + gzip.compress(b"{}"))
    for path in (tmp_path / "w.json.gz", pack(tmp_path / "many.zip", {f"{k}.json": bytes(10**5) for k in range(11)})):
        with pytest.raises(ValueError, match="unpacks to more than the limit"):
            mi.read_workspace(path)


def test_a_patch_set_is_a_lazy_mapping():
    patches = patchset(background(10), [[3, 1], [4, 2], [5, 2], [6, 2]])
    patches["patches"][2]["patch"] = [{"op": "remove", "path": "/channels/7"}]
    patches["patches"][3]["patch"].append({"op": "replace", "path": "/observations/0/data/0", "value": 3})
    models, observed = mi.read_patchset(background(10), patchset=patches)
    models = pickle.loads(pickle.dumps(models))
    assert (list(models)[:2], models.labels, observed["SR"]) == ([(3, 1), (4, 2)], ("m1", "m2"), [11])
    assert [models[key].totals()["signal"] for key in ((4.0, 2), "sb_3_1", (4, 2))] == [4, 3, 4]
    assert (models.background.totals()["signal"], (5, 2) in models, models.get((9, 9))) == (0, True, None)
    for key, message in (((5, 2), "'sb_5_2': The patch does not fit"), ((6, 2), "changes the observed counts")):
        with pytest.raises(ValueError, match=message):
            models[key]


def test_patching_agrees_with_jsonpatch_and_spares_the_background():
    workspace = background(10)
    operations = [
        *signal(3),
        {"op": "copy", "from": "/channels/0", "path": "/channels/-"},
        {"op": "replace", "path": "/channels/1/samples/1/data/0", "value": 5},
        {"op": "move", "from": "/observations/0/data", "path": "/moved"},
        {"op": "remove", "path": "/measurements/0/config/poi"},
    ]
    for some in (operations, operations[::4], operations[3:]):
        assert Patch("", (), some).applied(workspace) == jsonpatch.apply_patch(workspace, copy.deepcopy(some))
        assert workspace == background(10)


def places(value, path=""):
    yield path
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(each, f"{path}/{key}")


def test_any_part_of_another_type_or_missing_gives_a_model_or_a_message():
    workspace = background(10)
    workspace["channels"][0]["samples"][0]["modifiers"] = [
        {"name": "a", "type": "normsys", "data": {"lo": 0.9, "hi": 1.1}},
        {"name": "b", "type": "histosys", "data": {"lo_data": [9], "hi_data": [11]}},
        {"name": "c", "type": "staterror", "data": [1]},
    ]
    workspace["measurements"][0]["config"]["parameters"] = [{"name": "a", "bounds": [[-2, 2]], "inits": [0]}]
    patches = patchset(workspace, [[3, 1]]) | {"metadata": {"labels": ["m1", "m2"]}}
    files, outcomes = {"b.json": workspace, "p.json": patches}, set()
    changes = [{"op": "remove"}, *({"op": "replace", "value": each} for each in (None, "x", 1.5, [], {}, [[1]]))]
    for place in (each for each in places(files) if each.count("/") > 1):
        for change in changes:
            changed = jsonpatch.apply_patch(files, [change | {"path": place}])
            try:
                models = mi.read_patchset(changed["b.json"], patchset=changed["p.json"])[0]
                outcomes.add(type(next(iter(models.values()))).__name__)
            except ValueError:
                outcomes.add("refused")
    assert outcomes == {"WorkspaceModel", "refused"}


def test_a_fault_is_named_with_its_place(tmp_path):
    patches = patchset(background(10), [[3, 1], [4, 2]])
    patches["patches"][1]["metadata"]["name"] = None
    with pytest.raises(ValueError, match=r"p.json: .*got `null` - at `patches\[1\].metadata.name`"):
        mi.read_patchset(pack(tmp_path / "a.zip", {"b.json": background(10), "p.json": patches}))
    with pytest.raises(ValueError, match=r"patch.s_1.json is not valid JSON"):
        mi.read_workspace(pack(tmp_path / "b.zip", {"b.json": background(10), "patch.s_1.json": b'[{"op": "add",]'}))


def test_arrays_serve_as_lists_and_nan_spoils_only_its_own_patch(tmp_path):
    workspace = background(10)
    workspace["channels"][0]["samples"][0]["data"] = np.array([10.0])
    assert mi.read_workspace(workspace, patchset=signal(np.float32(2)))[0].totals() == {"signal": 2, "background": 10}
    patches = patchset(background(10), [[3, 1], [4, 2]])
    patches["patches"][1]["patch"] = signal(np.nan)
    models, _ = mi.read_patchset(pack(tmp_path / "a.zip", {"b.json": background(10), "p.json": patches}))
    assert models[3, 1].totals()["signal"] == 3


def test_the_command_takes_an_archive(tmp_path):
    path = pack(tmp_path / "a.tar.gz", REGIONS)
    run = CliRunner().invoke(main, ["workspace", str(path), "--region", "RegionA", "--patch", "sb_4_2", "--json"])
    assert json.loads(run.stdout)["peak"] == pytest.approx(1 / 4, abs=1e-3)


@pytest.mark.slow
def test_a_published_archive_agrees_with_its_patched_workspace(shared):
    path = shared / "published" / "atlas_1Lbb_patchset.tar.gz"
    models, _ = mi.read_patchset(path)
    with tarfile.open(path) as archive:
        workspace, patches = (json.load(archive.extractfile(f"1Lbb/{name}.json")) for name in ("BkgOnly", "patchset"))
    assert len(models) == 125
    for each in patches["patches"][::60]:
        plain = mi.read_workspace(jsonpatch.apply_patch(workspace, each["patch"]))[0]
        assert models[tuple(each["metadata"]["values"])].totals() == plain.totals()
