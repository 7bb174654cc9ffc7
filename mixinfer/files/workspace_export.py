"""Writing a model as HistFactory JSON that pyhf accepts."""

from __future__ import annotations

from typing import Any

import numpy as np

from mixinfer.files.histfactory import VERSION
from mixinfer.inference.location import locate
from mixinfer.likelihood import Component, Parameter
from mixinfer.likelihood.modifiers import ONE, Morph, Normalize, Scale, Series, Wiggle
from mixinfer.models.base import Model
from mixinfer.models.counting import CountingModel
from mixinfer.models.joint import JointModel
from mixinfer.models.mixture import SIGNAL
from mixinfer.models.templates import Templates
from mixinfer.priors import Gamma, LogNormal, PowerLaw, Uniform
from mixinfer.priors.families import STANDARD
from mixinfer.support.saving import PathLike, write_json
from mixinfer.support.validation import Array

SMALLEST_FACTOR = 1e-10  # pyhf's fits fail on a rate of exactly 0


def _modifier(name: str, kind: str, data: Any = None) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _default_parameter(model: Model) -> str:
    """mu where the model knows the signal's size, else s."""
    channels: list[Any] = list(model.channels.values()) if isinstance(model, JointModel) else [model]
    for each in channels:
        if model.changed_priors or each.changed_priors:
            raise TypeError("A model from with_priors cannot be exported. Build it with those priors, and export that.")
        if not isinstance(each, Templates | CountingModel):
            raise TypeError(
                "Only binned, histogram, on/off and counting models, and joint models of them, can be exported, "
                f"not a {type(each).__name__}. For scores, export a BinnedModel instead."
            )
    return "mu" if all(SIGNAL in each.totals() for each in channels if each.has_signal) else "s"


class _Export:
    """Turns a model's core into a workspace, noting each step that is not exact."""

    def __init__(self, model: Model, observed: Any, parameter: str | None) -> None:
        default = _default_parameter(model)
        if parameter == "f":
            raise ValueError("A workspace's counts are Poisson, so it cannot be in f; use s or mu.")
        core, counts = model.prepare(observed, parameter or default)
        self.interest, self.notes = core.interest, dict[str, None]()
        self.channels: list[Any] = []
        self.observations: list[Any] = []
        self.parameters = {row: each for each in core.parameters for row in each.rows}
        # A rough fit tells how wide the bounds of free parameters must be.
        location = locate(core, counts[None])
        self.fitted = dict(zip(core.rows, core.space.evaluate(location.modes)[0][:, 0], strict=True))
        peak, sd = max(float(location.peak[0]), 0.0), float(location.sd[0] + location.one_event[0])
        top = 2 * peak + 15 * sd
        self.settings: dict[str, Any] = {core.interest: {"inits": [min(1.0, top / 2)], "bounds": [[0.0, top]]}}
        self.constraints: dict[str, float] = {}
        ends = np.cumsum([len(channel.bins) for channel in core.channels])
        for channel, part in zip(core.channels, np.split(counts, ends[:-1]), strict=True):
            self._add_channel(channel.name, [self._sample(each) for each in channel.components], part.tolist())
        for name, shape in self.constraints.items():
            sample = {"name": "auxiliary", "data": [shape], "modifiers": [_modifier(name, "normfactor")]}
            self._add_channel(f"{name}_constraint", [sample], [shape - 1])

    def _add_channel(self, name: str, samples: list[Any], counts: list[float]) -> None:
        self.channels.append({"name": name, "samples": samples})
        self.observations.append({"name": name, "data": counts})

    def _note(self, text: str) -> None:
        self.notes[text] = None

    def _sample(self, component: Component) -> dict[str, Any]:
        scales = {each: self.parameters[max(each.rows)] for each in component.modifiers if isinstance(each, Scale)}
        factors = [self._factor(each) for each in scales.values() if each.labels is None]
        nominal = component.nominal * np.prod([unit for unit, _ in factors])
        modifiers = [_modifier(self.interest, "normfactor")] * component.signal + [each for _, each in factors]
        modifiers += [self._shapesys(each, scale, nominal) for scale, each in scales.items() if each.labels]
        for each in component.modifiers:
            if isinstance(each, Wiggle):
                modifiers += self._variations(Morph(each.rows, -np.diag(each.sizes), np.diag(each.sizes)), nominal)
            elif isinstance(each, Morph):
                modifiers += self._variations(each, nominal)
            elif isinstance(each, Normalize):
                self._note(
                    f"The shape of {component.name} is not normalized, so the simulation's finite size also "
                    "moves its total."
                )
            elif isinstance(each, Series):
                raise ValueError(
                    f"HistFactory has no counterpart of the Reweight {each.rows[0]!r}. Give the sample its weights at "
                    "−1σ and +1σ as (down, up), or write one workspace for each value."
                )
            elif not isinstance(each, Scale):
                raise TypeError(f"HistFactory has no counterpart of a {type(each).__name__} modifier.")
        return {"name": component.name, "data": nominal.tolist(), "modifiers": modifiers}

    def _gamma_shapes(self, parameter: Parameter) -> Array:
        """A Poisson term with count k − 1 and mean k · factor is a gamma density of shape k and mean 1."""
        shapes = np.ravel((parameter.prior.mean / parameter.prior.sd) ** 2)
        if shapes.min() < 1:
            self._note(f"Where the gamma of {parameter.name} is wider than its mean, it is an exponential.")
        return np.maximum(shapes, 1.0)

    def _shapesys(self, parameter: Parameter, scale: Scale, nominal: Array) -> dict[str, Any]:
        """A bin without a gamma has an uncertainty of 0, for which pyhf holds the factor at 1."""
        shapes, uncertain = np.full(len(nominal), 2.0), np.array(scale.rows) != ONE
        shapes[uncertain] = self._gamma_shapes(parameter)
        self.settings[parameter.name] = {"auxdata": (shapes - 1).tolist(), "factors": shapes.tolist()}
        return _modifier(parameter.name, "shapesys", (uncertain * nominal / np.sqrt(shapes)).tolist())

    def _factor(self, parameter: Parameter) -> tuple[float, dict[str, Any]]:
        """The value that goes into the yields, and the modifier for the factor that remains."""
        name, prior, fitted = parameter.name, parameter.prior, float(self.fitted[parameter.name])
        if not isinstance(prior, Gamma | PowerLaw | Uniform):
            low, middle, high = prior.quantile(np.array([-1.0, 0.0, 1.0])).tolist()
            if not isinstance(prior, LogNormal):
                self._note(f"The prior of {name}, {prior}, is a normsys with the same median and 68% interval.")
            return middle, _modifier(name, "normsys", {"lo": low / middle, "hi": high / middle})
        unit = float(prior.mean)
        bounds = [SMALLEST_FACTOR, 20 * max(fitted / unit, 1.0)]
        if isinstance(prior, Gamma):
            self.constraints[name] = float(self._gamma_shapes(parameter)[0])
        elif isinstance(prior, Uniform):
            bounds = [max(prior.lower / unit, SMALLEST_FACTOR), prior.upper / unit]
        else:
            # A background that is only a shape has no size but the one that the data give it.
            unit, bounds = (unit, bounds) if fitted < 10 * unit else (fitted, [SMALLEST_FACTOR, 20.0])
            self._note(f"The {prior} prior of {name} is a free factor from 0 to {bounds[1]:.3g}.")
        self.settings[name] = {"inits": [1.0], "bounds": [bounds]}
        return unit, _modifier(name, "normfactor")

    def _variations(self, morph: Morph, nominal: Array) -> list[dict[str, Any]]:
        """A normsys for each variation's total, and a histosys for the rest."""
        modifiers = []
        for name, down, up in zip(morph.rows, morph.down.T, morph.up.T, strict=True):
            if repr(prior := self.parameters[name].prior) != repr(STANDARD):
                self._note(f"The prior of {name}, {prior}, is a normal one with the same median and 68% interval.")
                low, middle, high = prior.quantile(np.array([-1.0, 0.0, 1.0])).tolist()
                width = (high - low) / 2
                self.settings[name] = {
                    "auxdata": [middle / width],
                    "inits": [middle / width],
                    "bounds": [[middle / width - 5, middle / width + 5]],
                }
                down, up = width * down, width * up
            sides = nominal * np.exp([down, up])
            moved = ~np.isclose(sides, nominal, rtol=1e-12, atol=0).all(axis=0)
            if not moved.any():
                continue
            self._note(
                "Variations agree at 0 and ±1σ, one at a time. Elsewhere HistFactory interpolates "
                "in its own way, and adds changes of shape where this model multiplies them."
            )
            # Taking the total out of a change to one bin would spread it over the others.
            if moved.sum() > 1 or len(nominal) == 1:
                totals = sides.sum(axis=1) / nominal.sum()
                modifiers.append(_modifier(name, "normsys", dict(zip(("lo", "hi"), totals.tolist(), strict=True))))
                sides /= totals[:, None]
            if not np.allclose(sides, nominal, rtol=1e-12, atol=0):
                data = {"lo_data": sides[0].tolist(), "hi_data": sides[1].tolist()}
                modifiers.append(_modifier(name, "histosys", data))
        return modifiers

    def workspace(self) -> dict[str, Any]:
        parameters = [{"name": name, **settings} for name, settings in self.settings.items()]
        return {
            "channels": self.channels,
            "observations": self.observations,
            "measurements": [{"name": "mixinfer", "config": {"poi": self.interest, "parameters": parameters}}],
            "version": VERSION,
        }


def to_workspace(model: Model, observed: Any, *, parameter: str | None = None) -> dict[str, Any]:
    """A binned, histogram, counting or joint model with its data, for ``pyhf.Workspace``.

    :func:`export_approximations` says where the workspace differs from the model.

    Parameters
    ----------
    model
        The model to export.
    observed
        The data, as for :meth:`Model.marginal_likelihood`.
    parameter
        ``"mu"`` or ``"s"``; by default mu, if the model knows the signal's size.

    Returns
    -------
    dict
        The workspace, as pyhf's JSON has it.
    """
    return _Export(model, observed, parameter).workspace()


def export_approximations(model: Model, observed: Any, *, parameter: str | None = None) -> tuple[str, ...]:
    """One sentence for each way in which :func:`to_workspace` departs from this model.

    Parameters
    ----------
    model, observed, parameter
        As for :func:`to_workspace`.

    Returns
    -------
    tuple of str
        It is empty if the export is exact.
    """
    return tuple(_Export(model, observed, parameter).notes)


def write_workspace(
    model: Model, observed: Any, path: PathLike, overwrite: bool = False, *, parameter: str | None = None
) -> tuple[str, ...]:
    """Write :func:`to_workspace` as JSON, and return what it approximates.

    Parameters
    ----------
    model, observed
        As for :func:`to_workspace`.
    path
        The file to write.
    overwrite
        Whether to replace a file that exists.
    parameter
        As for :func:`to_workspace`.

    Returns
    -------
    tuple of str
        The sentences of :func:`export_approximations`.
    """
    export = _Export(model, observed, parameter)
    write_json(export.workspace(), path, overwrite=overwrite)
    return tuple(export.notes)
