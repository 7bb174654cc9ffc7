"""Pseudo-experiments for one model, or for several on the same data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mixinfer.models.base import Model
from mixinfer.studies.comparison import Comparison
from mixinfer.studies.fitting import DEEPEST
from mixinfer.studies.plan import make_plan
from mixinfer.studies.pools import Pool
from mixinfer.studies.running import Runner
from mixinfer.studies.study import Study
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import as_counts, one_of, positive, whole_number


def pseudo_experiments(model: Model, **options: Any) -> Study:
    """Simulate experiments with a known signal, and compute each one's marginal likelihood.

    Parameters
    ----------
    model
        Any model.
    s, mu, f
        The true signal, as one of the three. The curves are in the same parameter.
    n_events
        The events in each experiment, for f; or their expected total, for a model whose b is left free.
    size
        The number of experiments; 400 by default.
    source
        What they are drawn from: the model itself by default, another model, or a :class:`Pool` of events.
    nuisances
        ``"prior"`` draws them anew for each experiment, and ``"fixed"`` holds them at their nominal values.
        A dictionary holds those that it names, and draws the rest. The analysis always integrates them out.
    tolerance, depth
        The error allowed in log L, and how far below the peak it is tabulated at first. The error is 0.05 by
        default, or 0.3 with over 40 nuisance parameters that are not per-bin.
    method
        ``"auto"`` turns to the sampler for any experiment that misses the tolerance; ``"direct"`` only warns.
    seed
        With the arguments above, it decides the result.
    n_jobs
        Worker processes. By default joblib's configuration decides, which may name a Dask cluster.
    checkpoint
        A folder for finished chunks. The same call resumes from them.
    progress
        Whether to show a progress bar.

    Returns
    -------
    Study
        Each experiment's likelihood, from which it gives expected limits and coverage.

    Examples
    --------
    >>> import mixinfer as mi
    >>> study = mi.pseudo_experiments(mi.CountingModel(b=3.0), s=0, size=2000)
    >>> round(float(study.expected_limit(0.9).median), 2)
    4.36
    """
    return compare_models({"model": model}, **options)["model"]


def compare_models(
    models: Mapping[str, Model],
    *,
    s: float | None = None,
    mu: float | None = None,
    f: float | None = None,
    n_events: int | None = None,
    size: int = 400,
    source: Model | Pool | None = None,
    nuisances: str | Mapping[str, Any] = "prior",
    tolerance: float | None = None,
    depth: float = 20.0,
    method: str = "auto",
    seed: int = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Comparison:
    """Analyse the same pseudo-experiments with each of several models, whose bins may differ.

    Parameters
    ----------
    models
        A dictionary of models by name. The first is the baseline, and the source unless one is given.
    s, mu, f, n_events, size, source, nuisances, tolerance, depth, method, seed, n_jobs, checkpoint, progress
        As for :func:`pseudo_experiments`.

    Returns
    -------
    Comparison
        A study for each name, and the differences between them.
    """
    if not isinstance(models, Mapping) or not models or not all(isinstance(m, Model) for m in models.values()):
        raise TypeError("A study needs a model, and a comparison a dictionary of models by name.")
    if source is not None and not isinstance(source, Model | Pool):
        raise TypeError(f"The source must be a model or a mi.Pool, not {type(source).__name__}.")
    if not isinstance(nuisances, Mapping):
        one_of(nuisances, ("prior", "fixed"), "treatment of the nuisances")
    if not 10 <= depth <= DEEPEST:
        raise ValueError(f"depth must lie between 10 and {DEEPEST:,.0f}, not {depth}.")
    if n_events is not None:
        n_events = int(as_counts(positive(n_events, "n_events"), "n_events"))
    plan = make_plan(
        list(models.values()),
        next(iter(models.values())) if source is None else source,
        *_true_signal({"s": s, "mu": mu, "f": f}, n_events),
        n_events,
        nuisances,
        None if tolerance is None else positive(tolerance, "tolerance"),
        depth,
        one_of(method, ("auto", "direct"), "method"),
        whole_number(seed, "seed", 0),
    )
    runner = Runner(n_jobs, progress)
    results = runner.run(plan, whole_number(size, "size"), checkpoint)
    return Comparison(
        {
            name: Study(replace(plan, members=(member,)), result, runner)
            for name, member, result in zip(models, plan.members, results, strict=True)
        }
    )


def _true_signal(choices: Mapping[str, float | None], n_events: int | None) -> tuple[str, float]:
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError("Give the true signal as exactly one of s=, mu= and f=; 0 means background only.")
    ((name, value),) = given
    if not (math.isfinite(value) and 0 <= value <= (1 if name == "f" else math.inf)):
        raise ValueError(f"The true {name} must be {'from 0 to 1' if name == 'f' else '0 or more'}, not {value}.")
    if name == "f" and n_events is None:
        raise ValueError("A signal fraction f needs n_events=, the number of events in each experiment.")
    return name, abs(float(value))
