"""The linear map that makes the posterior nearly standard normal, as layers for the kernel."""

from __future__ import annotations

import numpy as np

from mixinfer.inference.precision import BinwisePrecision, NormalizedPrecision, Precision
from mixinfer.likelihood.compiled.tape import pack
from mixinfer.likelihood.graph import SAME, Layer
from mixinfer.support.validation import Array

WEAK = 0.3  # information that the data add to a direction's unit stiffness; less is not worth a layer's terms


class Metric:
    """For one case. The priors set each row's width, and the data narrow a few directions, so it has low rank."""

    def __init__(self, precision: Precision) -> None:
        self.size, self._layers = precision.stiffness.shape[1], list[Layer]()
        self._nodes = 1 + self.size
        rows, widths = np.arange(self.size), precision.stiffness[0] ** -0.5
        wide, slopes, noise = rows, precision.slopes[0], np.ones(1)
        if isinstance(precision, BinwisePrecision):
            slopes, own_widths, own, noise = (each[0] for each in precision.eliminated())
            wide, own_widths, own, noise = precision.reach.wide, own_widths[..., 0], own[..., 0], noise[:, 0]
        axes, information, in_bins = _directions(slopes * widths[wide, None] / np.sqrt(noise))
        along = self._add(len(information), _dense(np.arange(len(information)), axes.T, 1 + wide))
        shrunk = (1 + information) ** -0.5
        terms = [(rows, widths, 1 + rows), _dense(wide, widths[wide, None] * axes * (shrunk - 1), along)]
        if isinstance(precision, BinwisePrecision):
            layers, bins = np.nonzero(own)
            owners = precision.reach.owners[len(wide) + layers, bins]
            filled, which = np.unique(bins, return_inverse=True)
            from_wide = _dense(np.arange(len(filled)), (in_bins * shrunk / np.sqrt(noise)[:, None])[filled], along)
            pulls = self._add(
                len(filled), from_wide, (which, (own / (noise + np.sqrt(noise)))[layers, bins], 1 + owners)
            )
            terms.append((owners, -(own_widths * own)[layers, bins], pulls[which]))
        steps = self._add(self.size, *terms)
        if isinstance(precision, NormalizedPrecision):
            left, right, _ = (each[0] for each in precision.correction())
            along = self._add(right.shape[1], _dense(np.arange(right.shape[1]), right.T, steps))
            self._add(self.size, (rows, np.ones(self.size), steps), _dense(rows, left, along))
        self.tape, self.stretches = pack(1 + self.size, self._layers), np.ones(self.size)

    def stretch(self, factors: Array) -> None:
        """Make a unit of each row's position count for so much more."""
        inputs = self.tape.first <= self.size
        self.tape.coefficients[inputs] *= factors[self.tape.first[inputs] - 1]
        self.stretches *= factors

    def response(self, force: Array) -> Array:
        """How far a force on the coordinates would move the mode, as a change of the position."""
        layers, starts, first, _, coefficients, _ = self.tape
        pulls = np.zeros(len(starts) - 1)
        pulls[-self.size :] = force
        for _, start, end, _ in layers[::-1]:
            terms, each = (
                slice(starts[start], starts[end]),
                np.repeat(pulls[start:end], np.diff(starts[start : end + 1])),
            )
            pulls += np.bincount(first[terms], coefficients[terms] * each, len(pulls))
        return pulls[1 : 1 + self.size] / self.stretches**2

    def _add(self, size: int, *terms: tuple[Array, Array, Array]) -> Array:
        targets, coefficients, nodes = (np.concatenate(each) for each in zip(*terms, strict=True))
        order = np.flatnonzero(coefficients)
        order = order[np.argsort(targets[order], kind="stable")]
        if size:
            self._layers.append(Layer(SAME, size, targets[order], coefficients[order], nodes[order], 0 * order))
        self._nodes += size
        return np.arange(self._nodes - size, self._nodes)


def _dense(targets: Array, matrix: Array, nodes: Array) -> tuple[Array, Array, Array]:
    return np.repeat(targets, len(nodes)), matrix.ravel(), np.tile(nodes, len(targets))


def _directions(slopes: Array) -> tuple[Array, Array, Array]:
    """The unit directions that the data inform, that information, and the slopes along them in each bin."""
    few_bins = slopes.shape[1] < slopes.shape[0]
    information, vectors = np.linalg.eigh(slopes.T @ slopes if few_bins else slopes @ slopes.T)
    information, vectors = information[information > WEAK], vectors[:, information > WEAK]
    axes = slopes @ vectors / np.sqrt(information) if few_bins else vectors
    return axes, information, slopes.T @ axes
