"""The examples in the README, the manual and the docstrings run."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mixinfer as mi

ROOT = Path(__file__).parents[1]
# The other pages' examples start from files or variables that only the reader has.
QUICK = ["README.md", "docs/guide.md", "docs/systematics.md", "docs/surfaces.md", "docs/cuts.md", "docs/cls.md"]
QUICK += ["docs/simulation.md", "docs/on-off.md", "docs/several-variables.md"]
QUICK += ["docs/datacards.md", "docs/reusing.md", "docs/scans.md", "docs/other-tools.md"]
SLOW = ["docs/paper.md", "docs/pymc.md", "docs/checks.md", "docs/results.md"]
WITH_EXAMPLES = sorted(path for path in (ROOT / "mixinfer").rglob("*.py") if ">>> " in path.read_text())


@pytest.mark.parametrize("page", [*QUICK, *(pytest.param(page, marks=pytest.mark.slow) for page in SLOW)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    assert doctest.testmod(module).failed == 0


def test_every_name_in_the_manual_exists():
    text = "".join(path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    assert all(hasattr(mi, name) for name in {*re.findall(r"\bmi\.(\w+)", text), *mi.__all__})


def test_the_manual_lists_every_kind_of_finding():
    source = "".join(path.read_text() for path in (ROOT / "mixinfer").rglob("*.py"))
    kinds = set(re.findall(r'Finding\(\s*"(\w+)"', source))
    assert "misfit" in kinds
    assert kinds <= set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/findings.md").read_text(), flags=re.MULTILINE))


def test_the_code_map_names_files_that_exist():
    names = set(re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/code-map.md").read_text())) - {"tests/", "mixinfer/"}
    assert names
    assert [name for name in names if not any((ROOT / "mixinfer").rglob(name.rstrip("/")))] == []


def test_a_direct_curve_imports_nothing_heavy():
    code = "import sys, mixinfer as mi; print(mi.CountingModel(mi.Gamma(3, 1)).marginal_likelihood(7), *sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert not {"pymc", "arviz", "matplotlib", "scipy.stats", "pandas", "sklearn"} & set(loaded)
