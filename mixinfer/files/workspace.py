"""Reading HistFactory JSON and archives of it, with their patches."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mixinfer.files.histfactory import WorkspaceLayout, laid_out
from mixinfer.files.patches import Patch, choose, documents, find_patch, matching
from mixinfer.models.workspace import WorkspaceModel, by_name
from mixinfer.priors import PriorLike
from mixinfer.support.saving import PathLike
from mixinfer.support.validation import Array, as_column, as_counts, listed, one_of, within


def _observed(workspace: Mapping[str, Any]) -> dict[str, Array]:
    return {
        name: as_counts(as_column(each["data"], f"Observation {name!r}"), f"Observation {name!r}", whole=False)
        for name, each in by_name(workspace["observations"], "observations").items()
    }


def model_of(
    workspace: Mapping[str, Any], patch: Patch | None, measurement: str | None, poi: str | None
) -> tuple[WorkspaceModel, dict[str, Array]]:
    """The model and the counts of a parsed workspace."""
    workspace = patch.applied(workspace) if patch else workspace
    laid_out(workspace, WorkspaceLayout, "workspace")
    channels, measurements = workspace["channels"], by_name(workspace["measurements"], "measurements")
    chosen = one_of(measurement or next(iter(measurements)), measurements, "measurement")
    model = WorkspaceModel(channels, {"poi": ""} | measurements[chosen]["config"], poi)
    if len(measurements) > 1:
        model.notes += (f"The measurement is {chosen}, one of {len(measurements)}.",)
    observed = _observed(workspace)
    model.counts(observed)
    model.observed = {channel.name: observed[channel.name].copy() for channel in model.core.channels}
    return model, observed


def read_workspace(
    source: PathLike | Mapping[str, Any],
    *,
    region: str | None = None,
    patchset: Any = None,
    patch: str | Sequence[Any] | None = None,
    measurement: str | None = None,
    poi: str | None = None,
) -> tuple[WorkspaceModel, dict[str, Array]]:
    """A pyhf workspace as a model, and its observed counts by channel.

    Parameters
    ----------
    source
        A JSON file, or the same as a dictionary; or an archive or folder of workspaces and their patches.
    region
        The folder or the name of one workspace, where the archive holds several.
    patchset
        A patch set or a plain JSON patch, in a file or parsed; or the name of one in the archive.
    patch
        The name or the values of the patch to apply.
    measurement
        The measurement whose settings apply; by default the first, as in pyhf.
    poi
        A normfactor to take as the parameter of interest, in place of the measurement's.

    Returns
    -------
    model, observed
        The model, whose parameter of interest is called mu; and a dictionary of each channel's counts.
    """
    workspace, patches = choose(documents(source), region, patchset)
    if patch is not None and not patches:
        raise ValueError(f"The patch {patch!r} needs the patch set that holds it: patchset= (--patchset).")
    background_only = patch is None and patchset is None and (poi or not patches)
    return model_of(workspace.content, None if background_only else find_patch(patches, patch), measurement, poi)


class PatchSet(Mapping[Any, WorkspaceModel]):
    """The models of a patch set by their values, from :func:`read_patchset`. Each is built when it is asked for.

    A key is a tuple such as ``(700, 200)``, or a number where there is one value. Where the values do not tell the
    patches apart, the keys are their names. A name always finds its model.

    Attributes
    ----------
    labels
        What the values stand for, such as ``("m1", "m2")``; empty if the files do not say.
    names
        The name of each key's patch.
    observed
        The observed counts by channel.
    """

    def __init__(
        self, workspace: Mapping[str, Any], patches: Sequence[Patch], measurement: str | None, poi: str | None
    ) -> None:
        laid_out(workspace, WorkspaceLayout, "workspace")
        self._workspace, self._options = workspace, (measurement, poi)
        self._priors: tuple[Mapping[str, PriorLike], ...] = ()
        keys = [each.values if len(each.values) != 1 else each.values[0] for each in patches]
        if len(set(keys)) < len(keys) or len({len(each.values) for each in patches}) > 1 or () in keys:
            keys = list(by_name(({"name": each.name} for each in patches), "patches"))
        self._patches = dict(zip(keys, patches, strict=True))
        self.labels, self.observed = patches[0].labels, _observed(workspace)
        self.names = {key: each.name for key, each in self._patches.items()}

    @property
    def background(self) -> WorkspaceModel:
        """The model with no patch applied."""
        return self._changed(model_of(self._workspace, None, *self._options)[0])

    def with_priors(self, priors: Mapping[str, PriorLike]) -> PatchSet:
        """The same patch set, with `priors` applied to each model as :meth:`Model.with_priors` applies them.

        Parameters
        ----------
        priors
            A prior or a fixed value, for each name or pattern.

        Returns
        -------
        PatchSet
            The changed copy.
        """
        other = copy.copy(self)
        other._priors += (priors,) if priors else ()
        return other

    def _changed(self, model: WorkspaceModel) -> WorkspaceModel:
        return reduce(WorkspaceModel.with_priors, self._priors, model)

    def __getitem__(self, key: Any) -> WorkspaceModel:
        try:
            patch = find_patch(list(self._patches.values()), key)
        except ValueError as error:
            raise KeyError(str(error)) from None
        with within(f"Patch {patch.name!r}"):
            model, observed = model_of(self._workspace, patch, *self._options)
            if not all(np.array_equal(counts, self.observed.get(name, ())) for name, counts in observed.items()):
                raise ValueError("It changes the observed counts, so read it on its own, with read_workspace.")
            return self._changed(model)

    def __contains__(self, key: object) -> bool:
        return len(matching(list(self._patches.values()), key)) == 1

    def __iter__(self) -> Iterator[Any]:
        return iter(self._patches)

    def __len__(self) -> int:
        return len(self._patches)

    def __repr__(self) -> str:
        by = f" by {', '.join(self.labels)}" * bool(self.labels)
        return f"PatchSet of {len(self)} models{by}: {listed(self, 4)}"


def read_patchset(
    source: PathLike | Mapping[str, Any],
    *,
    region: str | None = None,
    patchset: Any = None,
    measurement: str | None = None,
    poi: str | None = None,
) -> tuple[PatchSet, dict[str, Array]]:
    """Every signal point of a published search, as a mapping from its values to its model; and the observed counts.

    The files are read once, and each model is built only when it is asked for.

    Parameters
    ----------
    source
        An archive or folder, as HEPData serves it; or a background-only workspace, with `patchset`.
    region, patchset, measurement, poi
        As in :func:`read_workspace`.

    Returns
    -------
    models, observed
        A :class:`~mixinfer.files.workspace.PatchSet` and a dictionary of each channel's counts, as :func:`scan` takes
        them.
    """
    workspace, patches = choose(documents(source), region, patchset)
    if not patches:
        raise ValueError("There are no patches for this workspace. Give their file as patchset= (--patchset).")
    if len(sets := dict.fromkeys(each.file for each in patches if each.labels)) > 1:
        raise ValueError(f"There are several patch sets: {listed(sets)}. Choose one with patchset= (--patchset).")
    models = PatchSet(workspace.content, patches, measurement, poi)
    return models, models.observed
