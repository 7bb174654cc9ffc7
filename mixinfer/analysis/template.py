"""A commented analysis file, from the columns of a user's files."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from mixinfer.analysis.documents import with_files
from mixinfer.analysis.events import weight_like
from mixinfer.analysis.leaks import suspicion
from mixinfer.analysis.settings import VERSION
from mixinfer.files import column_names, read_columns
from mixinfer.reporting.record import relative
from mixinfer.support.validation import listed

SCORE_NAMES = ("score", "bdt", "mva", "probability", "logit", "discriminant")
MOST_FEATURES = 100  # a file with more was not made for one analysis, and would take long to look through


def commented_file(
    tables: Mapping[str, dict[str, Any]], score: str | None, selection: str | None, folder: Path
) -> tuple[str, list[str]]:
    """The text for a file in `folder`, and what the user must still decide. `tables` are its samples."""
    columns = {
        role: column_names(table["files"][0], table.get("tree"), format=table.get("format"))
        for role, table in tables.items()
    }
    samples, questions = {}, []
    for role, table in tables.items():
        samples[role] = with_files(table, lambda names: [relative(name, folder) for name in names])
        candidates = [] if "weight" in table else weight_like(columns[role])
        if len(candidates) == 1 and role != "observed":
            samples[role]["weight"] = candidates[0]
            questions.append(f"Check that {candidates[0]!r} holds the {role}'s weights, in expected events.")
        elif candidates and role != "observed":
            samples[role]["candidates"] = candidates
            questions.append(f"Give the {role}'s weights in expected events, as a formula in {listed(candidates)}.")
    if len(tables["background"]["files"]) > 1:
        questions.append("The background's files are one sample. Give each process a [backgrounds.NAME] of its own.")
    weights = {table.get("weight") for table in samples.values()}
    everywhere = [{name.casefold() for name in names} for names in columns.values()]
    left_out = {}
    for name in columns["signal"]:
        absent = not all(name.casefold() in names for names in everywhere)
        left_out[name] = "a weight" if name in weights else suspicion(name) or ("not in every file" * absent)
    usable = [name for name, reason in left_out.items() if not reason]
    scores = usable if len(usable) == 1 else [name for name in usable if name.lower() in SCORE_NAMES]
    if score is None and len(scores) == 1:
        score = scores[0]
    if score is None and len(usable) > MOST_FEATURES:
        left_out |= dict.fromkeys(usable, "not chosen")
        questions.append(f"Choose the features, or the score, among the {len(usable)} columns.")
    elif score is None:
        left_out |= dict.fromkeys(set(usable) - set(_numeric(tables["signal"], usable)), "not one number per event")
        questions.append("Check that each of the features is measured in real events.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixinfer.analysis", ""), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)  # alike for these values
    template = environment.get_template("template.toml.jinja")
    return template.render(
        version=VERSION, score=score, selection=selection, columns=left_out, samples=samples
    ), questions


def _numeric(table: Mapping[str, Any], names: list[str]) -> list[str]:
    """All at once if that can be done, since most files hold nothing jagged; else by halves."""
    options: dict[str, Any] = {key: table.get(key) for key in ("tree", "decimal", "format")}
    try:
        values = read_columns(table["files"][0], names, allow_nan=True, **options)
    except ValueError:
        half = len(names) // 2
        return _numeric(table, names[:half]) + _numeric(table, names[half:]) if half else []
    return [name for name in names if values[name].dtype.kind != "U"]
