"""A whole search: the same questions at each of many signal points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from joblib import effective_n_jobs

from mixinfer.inference.routes import METHODS
from mixinfer.models.base import Model
from mixinfer.results.findings import reported
from mixinfer.results.point import Point
from mixinfer.results.record import MEANINGS
from mixinfer.results.scan import Scan
from mixinfer.results.scan_checkpoint import MANIFEST, Done, Journal, read_point, write_point
from mixinfer.results.scan_keys import CrossSections, as_key, axis_names, cross_sections_of, own_labels, spread_out
from mixinfer.results.table import Table
from mixinfer.studies.checkpoints import claim_folder
from mixinfer.studies.hypotheses import number_of_toys
from mixinfer.studies.running import Runner, Task
from mixinfer.studies.scan_point import Recipe, reason
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import one_of, positive, quietly, whole_number

MOST_POINTS = 10_000


def _entry(models: Mapping[Any, Any], key: Any, observed: Any) -> tuple[Model, Any]:
    entry = models[key]
    if isinstance(entry, tuple) and observed is not None:
        raise ValueError("This entry is a pair with data of its own, so leave out the scan's observed.")
    model, own = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, observed)
    if not isinstance(model, Model):
        raise ValueError(f"A scan takes models, or pairs of a model and its data, not a {type(model).__name__}.")
    return model, own


def _extended(recipe: Recipe, models: Mapping[Any, Any], key: Any, observed: Any, *request: Any) -> Table:
    """A point's curve further out. It starts again from the model, which a checkpoint does not hold."""
    recompute = recipe.curve(*_entry(models, key, observed)).recompute
    assert recompute is not None
    return recompute(*request)


def _parameter_of(models: Mapping[Any, Any], observed: Any) -> str:
    """mu, if the first model that can be built predicts its signal; else that model's own default."""
    reasons = []
    for key in models:
        try:
            model = _entry(models, key, observed)[0]
            return "mu" if "mu" in model.scales("s", None) else model.default_parameter
        except Exception as error:
            reasons.append(f"At {key!r}: {reason(error)}")
    raise ValueError(f"No point of the scan gave a result. {reasons[0]}")


def scan(
    models: Mapping[Any, Any],
    observed: Any = None,
    *,
    cls: bool = False,
    toys: int | None = None,
    expected: bool = True,
    cross_sections: CrossSections | None = None,
    unit: str = "",
    labels: Sequence[str] | str | None = None,
    parameter: str | None = None,
    method: str = "auto",
    tolerance: float | None = None,
    depth: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Scan:
    """The curve and the limits at each signal point of a search.

    Parameters
    ----------
    models
        A mapping from each point to its model. A key is a number, a tuple of numbers, or a name.
    observed
        The data. Where the points' data differ, leave it out and map each key to a pair ``(model, observed)``.
        With no data at all, the scan is blind.
    cls, toys
        Also compute CLs, its limits, and the local significance: asymptotic, or from so many toys for each hypothesis.
    expected
        Whether to compute the expected credible limits, which cost five more curves at each point.
    cross_sections, unit
        The physical size of each point's signal at mu = 1: a mapping, or a function of a key's entries.
    labels
        The name of each axis, for tables and plots; by default ``models.labels``, as a patch set has them.
    parameter
        Of the curves. By default it is mu, if the models predict their signals.
    method, tolerance, depth, seed
        As for :meth:`Model.marginal_likelihood`. Large models get a tolerance of 0.15 and a depth of 12 by default.
    n_jobs
        joblib's workers; -1 for one per core. It has no effect on the result.
    checkpoint
        A folder that keeps each finished point, so that the same call resumes. :func:`load` shows those done so far.
    progress
        Whether to show a bar.

    Returns
    -------
    Scan
        A mapping from each key to its curve, with ``table``, ``plot`` and ``bayes_factor``.
    """
    if not isinstance(models, Mapping):
        raise TypeError(f"Give the models as a mapping, such as {{mass: model}}, not a {type(models).__name__}.")
    if len(models) > MOST_POINTS:
        raise ValueError(f"The scan has {len(models):,} points; the limit is {MOST_POINTS:,}.")
    given = list(models)
    keys = [as_key(key) for key in given]
    names, sizes = axis_names(keys, labels or own_labels(models, keys)), cross_sections_of(keys, cross_sections)
    parameter = _parameter_of(models, observed) if parameter is None else one_of(parameter, MEANINGS, "parameter")
    if sizes and parameter != "mu":
        raise ValueError(f"Cross-sections need a scan in mu, not {parameter}. Give each signal its weights or total.")
    recipe = Recipe(
        parameter,
        bool(cls) or toys is not None,
        None if toys is None else number_of_toys(toys),
        bool(expected),
        one_of(method, METHODS, "method"),
        None if tolerance is None else positive(tolerance, "tolerance"),
        None if depth is None else positive(depth, "depth"),
        whole_number(seed, "seed", 0),
        progress and effective_n_jobs(n_jobs) == 1,  # the bars of several workers would overwrite each other
    )
    journal = None
    if checkpoint is not None:
        claim_folder(Path(checkpoint), "scan", MANIFEST)
        journal = Journal(Path(checkpoint), keys, names, sizes, unit)
    originals = dict(zip(keys, given, strict=True))
    with quietly():
        found, blind = _run(recipe, models, originals, observed, Runner(n_jobs, progress), journal)
    if all(isinstance(each, str) for each in found.values()):
        raise ValueError(f"No point of the scan gave a result. At {keys[0]!r}: {found[keys[0]]}")
    for key, point in found.items():
        if isinstance(point, Point):
            curve = replace(point.curve, recompute=partial(_extended, recipe, models, originals[key], observed))
            found[key] = replace(point, curve=curve)
    result = Scan.gathered({key: found[key] for key in keys}, names, sizes, unit, blind)
    reported(result.findings)
    return result


def _run(
    recipe: Recipe,
    models: Mapping[Any, Any],
    originals: Mapping[Any, Any],
    observed: Any,
    runner: Runner,
    journal: Journal | None,
) -> tuple[dict[Any, Point | str], bool]:
    """Each key's point, or why it failed; and whether they are blind. `originals` has the keys as `models` has them."""
    found, fingerprints, blind = dict[Any, Point | str](), dict[Any, str](), list[bool]()
    keys = spread_out(list(originals))  # so that an unfinished scan already covers the grid

    def finish(key: Any, point: Point | str) -> None:
        found[key] = point
        if journal:
            journal.add(Done(key, reason=point) if isinstance(point, str) else Done(key, blind[0], fingerprints[key]))

    def tasks() -> Iterator[Task]:
        """Models are built only as workers ask for them, since all at once might not fit in memory."""
        for index, key in enumerate(keys):
            known: Point | str | None = None
            try:
                model, own = _entry(models, originals[key], observed)
                blind.append(own is None)
                if blind[-1] != blind[0]:
                    raise ValueError("Either all points have data or none has, but this one differs from the first.")
                if journal:
                    fingerprints[key] = recipe.fingerprint(model, own)
                    known = read_point(journal.folder, fingerprints[key])
            except Exception as error:  # whatever stops one point must not lose the others
                known = reason(error)
            if known is None:
                yield Task(index, recipe.point, (model, own))
            else:
                finish(key, known)
                bar.total -= 1  # it took no time, so counting it would spoil the estimate of the time left

    with progress_bar(description="Signal points to compute", total=len(keys), show=runner.progress) as bar:
        for index, point in runner.completed(tasks()):
            if journal and isinstance(point, Point):
                write_point(journal.folder, fingerprints[keys[index]], point)
            finish(keys[index], point)
            bar.update()
    return found, any(blind[:1])
