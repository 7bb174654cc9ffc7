"""Running a plan in chunks, on whatever joblib offers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from mixinfer.studies.checkpoints import Checkpoint
from mixinfer.studies.fitting import Fitter, Need, Piece, Where, warn_of_depth, warn_of_errors
from mixinfer.studies.plan import Plan, Result
from mixinfer.support.progress import progress_bar
from mixinfer.support.saving import PathLike
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array


@dataclass(frozen=True)
class Task:
    """One argument for joblib. Its Dask backend would park large ones on a single worker, which may die."""

    key: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def _perform(task: Task) -> tuple[int, Any]:
    with one_thread():
        return task.key, task.function(*task.arguments)


@dataclass(frozen=True)
class Runner:
    """Where the work is done, which has no effect on its result."""

    n_jobs: int | None = None
    progress: bool = True

    def completed(self, tasks: Iterable[Task]) -> Iterator[tuple[int, Any]]:
        """Each task's key and result, as they finish."""
        if isinstance(tasks, Sequence) and len(tasks) < 2:  # not worth starting workers for
            return map(_perform, tasks)
        if get_active_backend()[0].supports_return_generator:
            return Parallel(self.n_jobs, return_as="generator_unordered", batch_size=1)(map(delayed(_perform), tasks))
        # The multiprocessing back end gives its results only at the end, so it gets a few tasks at a time.
        step = 4 * effective_n_jobs(self.n_jobs)
        waiting = iter(tasks)
        rounds = iter(lambda: list(islice(waiting, step)), [])
        return (done for each in rounds for done in Parallel(self.n_jobs)(map(delayed(_perform), each)))

    def run(self, plan: Plan, size: int, folder: PathLike | None = None) -> list[Result]:
        """Each model's counts and curves."""
        checkpoint = None if folder is None else Checkpoint(folder, plan)
        sizes = [min(plan.chunk_size, size - first) for first in range(0, size, plan.chunk_size)]
        chunks: list[Any] = [checkpoint and checkpoint.read(*each) for each in enumerate(sizes)]
        tasks = [Task(i, plan.run_chunk, (i, sizes[i])) for i, chunk in enumerate(chunks) if chunk is None]
        with progress_bar(description="Pseudo-experiments", total=size, show=self.progress) as bar:
            bar.update(size - sum(sizes[task.key] for task in tasks))
            for index, chunk in self.completed(tasks):
                chunks[index] = chunk
                if checkpoint:
                    checkpoint.write(index, chunk)
                bar.update(sizes[index])
        results = [
            (np.concatenate([counts for counts, _ in own]), [piece for _, pieces in own for piece in pieces])
            for own in zip(*chunks, strict=True)
        ]
        for member, (_, pieces) in zip(plan.members, results, strict=True):
            warn_of_errors(pieces, member.fitter.tolerance)
        return results

    def deepened(self, fitter: Fitter, counts: Array, pieces: Sequence[Piece], where: Where) -> list[Piece]:
        """Pieces that are accurate at the values of the signal that `where` gives."""
        found = [[piece] for piece in pieces]
        tasks = [
            Task(index, fitter.deepened, (piece, counts[piece.rows], where))
            for index, piece in enumerate(pieces)
            if Need.of(piece, where).short.any()
        ]
        bar = progress_bar(self.completed(tasks), description="Extending", total=len(tasks), show=self.progress)
        for index, deeper in bar:
            found[index] = deeper
        result = [piece for each in found for piece in each]
        if tasks:
            warn_of_errors(result, fitter.tolerance)
        warn_of_depth(Need.of(piece, where) for piece in result)
        return result
