import hashlib
import io
import json

import numpy as np
import pandas as pd
import pytest

import mixinfer as mi

NAMES = ["signal", *(f"ParticleID_{index}" for index in range(50))]
ARFF = "\n".join(
    [
        "@relation MiniBooNE",
        "@attribute signal {False,True}",
        *(f"@attribute {name} real" for name in NAMES[1:]),
        "@data",
        "True" + ",1.5" * 50,
        "False" + ",2.5" * 50,
    ]
).encode()
FEATURES = [
    {"index": str(index), "name": name, "data_type": "numeric" if index else "nominal"}
    | {"is_target": str(not index).lower(), "is_ignore": "false", "is_row_identifier": "false"}
    | {"number_of_missing_values": "0"}
    for index, name in enumerate(NAMES)
]
DESCRIPTION = {
    "status": "active",
    "format": "ARFF",
    "url": "https://example.invalid/data/1/events.arff",
    "file_id": "1",
}
ANSWERS = {
    "data_features": {"feature": FEATURES},
    "data_qualities": {"quality": []},
    "data_set_description": DESCRIPTION | {"md5_checksum": hashlib.md5(ARFF).hexdigest(), "description": ""},
}


class Response(io.BytesIO):
    def info(self):
        return {}


def test_scikit_learn_parses_what_openml_serves(tmp_path, monkeypatch):
    def serve(request, *_, **__):
        return Response(json.dumps(ANSWERS).encode() if "json" in request.get_full_url() else ARFF)

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", serve)
    features, is_signal = mi.load_miniboone(data_home=tmp_path)
    assert (features[:, 7].tolist(), is_signal.tolist()) == ([1.5, 2.5], [True, False])


def test_miniboone_loads_from_local_copies(tmp_path):
    features, labels = np.random.default_rng(0).normal(size=(5, 50)), np.arange(5) < 2
    np.savetxt(tmp_path / "MiniBooNE_PID.txt", features, "%26.17E", header=" 2 3", comments="")
    table = pd.DataFrame(features).add_prefix("v").assign(signal=labels)
    table.to_csv(tmp_path / "copy.csv", index=False)
    for name in ("MiniBooNE_PID.txt", "copy.csv"):
        X, y = mi.load_miniboone(tmp_path / name)
        assert pytest.approx(features) == X
        assert np.array_equal(y, labels)
    np.savetxt(tmp_path / "short.txt", features, header="2 4", comments="")
    with pytest.raises(ValueError, match="cut short"):
        mi.load_miniboone(tmp_path / "short.txt")
    table.iloc[:, 3:].to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(ValueError, match="is not MiniBooNE"):
        mi.load_miniboone(tmp_path / "other.csv")


def test_miniboone_loads_the_real_events(shared):
    X, y = mi.load_miniboone(shared / "data/miniboone/train.parquet")
    assert X.shape == (60_000, 50)
    assert y.mean() == pytest.approx(36_499 / 130_064, abs=0.01)
