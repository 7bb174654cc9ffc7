import hashlib
import io
import json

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
