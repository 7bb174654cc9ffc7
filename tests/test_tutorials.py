"""The notebooks and the figures' script run, and what is stored of them is clean."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TUTORIALS, FIGURES = ROOT / "tutorials", ROOT / "figures"
NOTEBOOKS = sorted(TUTORIALS.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def text_of(notebook):
    """All that the cells printed or showed as text."""
    outputs = [output for cell in code_cells(notebook) for output in cell["outputs"]]
    return "\n".join("".join(each.get("text") or each["data"]["text/plain"]) for each in outputs)


def run(path):
    text = text_of(runpy.run_path(str(TUTORIALS / "refresh.py"))["run"](path))
    assert not re.search(r"(Runtime|Convergence)Warning", text), text
    return text


def test_the_table_lists_every_notebook():
    listed = re.findall(r"\]\((\w+\.ipynb)\)", (TUTORIALS / "README.md").read_text(encoding="utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
    assert len(listed) == 9


@each_notebook
def test_stored_outputs_are_from_one_clean_run(path):
    notebook = json.loads(path.read_bytes())
    cells = code_cells(notebook)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not any(cell["metadata"] for cell in cells)  # where timings would be
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell["outputs"])
    assert not re.search(r"Warning|\r|(?<!\S)/\w+/", text_of(notebook))  # nor progress bars, nor paths
    assert path.stat().st_size < 250_000


@each_notebook
def test_links_lead_somewhere(path):
    for target in re.findall(r"\]\(([\w./-]+)", path.read_text(encoding="utf-8")):
        assert (TUTORIALS / target).exists(), target


def test_the_stored_miniboone_study_used_the_real_data():
    assert text_of(json.loads(NOTEBOOKS[-1].read_bytes())).startswith("MiniBooNE: ")


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS[:-1], ids=lambda path: path.stem)
def test_notebook_runs(path):
    run(path)


@pytest.mark.slow
def test_miniboone_notebook_says_when_it_has_no_data(monkeypatch):
    monkeypatch.delenv("MINIBOONE", raising=False)
    assert run(NOTEBOOKS[-1]).startswith("Made-up events, not MiniBooNE: ")


@pytest.mark.slow
def test_miniboone_notebook_takes_a_local_copy(monkeypatch, shared):
    monkeypatch.setenv("MINIBOONE", str(shared / "data" / "miniboone" / "*.parquet"))
    assert run(NOTEBOOKS[-1]).startswith("MiniBooNE: 125,649 events")


@pytest.mark.slow
def test_one_command_draws_every_figure(tmp_path, shared):
    command = [sys.executable, "-W", "error::RuntimeWarning", FIGURES / "make.py", "--output", tmp_path]
    subprocess.run([*command, "--scores", shared / "data" / "miniboone"], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in FIGURES.glob("*.png")}
