"""Every public name says what it does, what each parameter means, and what it returns."""

import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import mixinfer as mi

DOCS = Path(__file__).parents[1] / "docs"
is_internal = runpy.run_path(str(DOCS / "conf.py"))["is_internal"]
# Users get these from a call, and never build them.
RESULTS = {"Analysis", "Check", "CLs", "CLsLimit", "Curve", "Cut", "Finding", "Fit", "Posterior", "Region", "Report"}
RESULTS |= {"Scan", "Scorer", "Significance", "Study", "Surface"}


def section(text, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n---|\Z)", text, flags=re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def gaps(member):
    """What the docstring of a function, a class or a property lacks."""
    if not (text := inspect.getdoc(member)):
        return ["a docstring"]
    if not callable(member):
        return []
    signature = inspect.signature(member)
    listed = ", ".join(re.findall(r"^\S.*", section(text, "Parameters"), flags=re.MULTILINE)).split(", ")
    named = [name for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD]
    missing = [name for name in named if name not in (*listed, "self") and not name.startswith("_")]
    gives = not inspect.isclass(member) and signature.return_annotation not in (None, "None")
    return missing + ["its result"] * (gives and not section(text, "Returns"))


def members(owner):
    for name, member in inspect.getmembers(owner):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        ours = inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("mixinfer")
        if ours and not name.startswith("_") and not is_internal(member):
            yield f"{owner.__name__}.{name}", member


def public():
    exported = {name: getattr(mi, name) for name in mi.__all__}
    further = re.findall(r"autoclass:: (\S+)", (DOCS / "api.md").read_text())
    yield from ((name, each) for name, each in exported.items() if name not in RESULTS)
    for owner in [*filter(inspect.isclass, exported.values()), *map(pkgutil.resolve_name, further)]:
        assert owner.__doc__, owner
        yield from members(owner)


def test_every_public_name_is_documented():
    names = dict(public())
    assert {"read_datacard", "Gamma", "BinnedModel.fit", "Curve.peak", "Comparison.gain"} <= set(names)
    lacking = [f"{name} lacks {missing}" for name, member in names.items() if (missing := gaps(member))]
    assert not lacking, "\n".join(lacking)


def test_a_parameter_that_is_only_mentioned_is_a_gap():
    def limit(level: float, prior: float) -> float:
        """The limit at `level`.

        Parameters
        ----------
        prior
            As for level.
        """

    assert gaps(limit) == ["level", "its result"]


def test_the_reference_lists_every_public_name():
    assert set(mi.__all__) <= set(re.findall(r"`(\w+)`", (DOCS / "api.md").read_text()))
