"""Masses that make the posterior about equally wide in all directions, so that one step size suits them all.

A layer's mass is its prior precision plus its Fisher information. The latter is taken to be the Kronecker
product of one matrix over the layer's units and one over its inputs, which is cheap to invert.
"""

import numpy as np

from mixinfer.classifiers import bayesian_network as network
from mixinfer.classifiers.bayesian_network import Batch, Layers
from mixinfer.support.validation import Array

_EVENTS_PER_ESTIMATE = 2048  # the smallest default subset, so that an estimate costs about as much as one step
_LEAST_VARIANCE = 1e-4  # of a label; a saturated network would otherwise seem to have no curvature


class LayerMass:
    """The change of variables in which a layer's momenta are independent, with unit mass."""

    def __init__(self, over_units: Array, over_inputs: Array, prior_scales: Array) -> None:
        unit_values, unit_axes = np.linalg.eigh(over_units)
        input_values, input_axes = np.linalg.eigh(over_inputs * np.outer(prior_scales, prior_scales))
        information = np.outer(unit_values.clip(0), input_values.clip(0))  # in units of the prior's
        self.unit_axes = unit_axes.astype(np.float32)
        self.input_axes = (input_axes * prior_scales[:, None]).astype(np.float32)
        self.widths = ((1 + information) ** -0.5).astype(np.float32)
        self.determined_parameters = float(np.sum(information / (1 + information)))

    def force(self, gradient: Array) -> Array:
        """The momenta's rate of change, from the potential energy's gradient by the weights."""
        return -self.widths * (self.unit_axes.T @ gradient @ self.input_axes)

    def velocity(self, momentum: Array) -> Array:
        """The weights' rate of change."""
        return self.unit_axes @ (self.widths * momentum) @ self.input_axes.T

    def squared_norms(self, slopes: Array, entering: Array) -> Array:
        """The squared `force` of each event's own gradient, without forming those gradients."""
        by_input = np.square(self.widths) @ np.square(self.input_axes.T @ entering)
        return np.einsum("ue,ue->e", np.square(self.unit_axes.T @ slopes), by_input)


def fisher_factors(layers: Layers, events: Batch, log_odds: Array, rng: np.random.Generator) -> tuple[Layers, Layers]:
    """Each layer's matrix over units, and its matrix over inputs, from the most informative events."""
    probability = network.sigmoid(log_odds)
    variance = probability * (1 - probability) + _LEAST_VARIANCE
    information = events.weights * variance
    rates = np.minimum(information * (_EVENTS_PER_ESTIMATE / information.sum()), 1)
    rows = np.flatnonzero(rng.random(len(rates)) < rates)
    chosen = events.subset(rows, rates)
    entering, _ = network.forward(layers, chosen.inputs)
    slopes = network.backward(layers, entering, np.sqrt(chosen.weights * variance[rows]))
    over_units, over_inputs = [], []
    for slope, units in zip(slopes, entering, strict=True):
        slope_size, input_size = np.square(slope).sum(axis=0), np.square(units).sum(axis=0)
        trace = max(slope_size @ input_size, np.finfo(np.float32).tiny)
        over_units.append((slope * input_size) @ slope.T)
        over_inputs.append((units * slope_size) @ units.T / trace)
    return over_units, over_inputs


def leverages(layers: Layers, masses: list[LayerMass], inputs: Array) -> Array:
    """The squared force that each event would exert if its probability were wrong by 1."""
    found = []
    for batch in network.batches(inputs):
        entering, log_odds = network.forward(layers, batch)
        slopes = network.backward(layers, entering, np.ones_like(log_odds))
        found.append(np.sum(list(map(LayerMass.squared_norms, masses, slopes, entering)), axis=0))
    return np.concatenate(found)
