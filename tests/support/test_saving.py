import pytest

from mixinfer.support.saving import whole_file, write_json


def test_a_failure_while_writing_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def fail():
        with whole_file(path, overwrite=True) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (path := tmp_path / "result.json").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        fail()
    with pytest.raises(ValueError, match="JSON"):
        write_json([float("nan")], path, overwrite=True)
    with pytest.raises(FileExistsError, match="overwrite"):
        write_json([1], path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("result.json", "earlier")]
