"""A tanh network and its prior: outputs, derivatives, and the scales of the weights.

A network is a list of matrices, one per layer, of shape (units, inputs + 1) with the biases last.
Events run along the last axis of every activation, which is the fastest layout for NumPy's products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from mixinfer.support.validation import Array

Layers = list[Array]

# The precision of each group of weights is a gamma of this shape, whose tail lets the data set the scale.
PRECISION_SHAPE = 1.0
# Typical prior standard deviations of a weight, times the square root of the layer's number of inputs.
INPUT_WIDTH = 0.2
HIDDEN_WIDTH = 1.0  # keeps each layer's sums of the order of its inputs
HIDDEN_BIAS_SD = 1.0  # of the order of those sums, so that units bend among the events
OUTPUT_BIAS_SD = 10.0  # wide enough for the log odds of a very rare class
EVENTS_IN_CACHE = 2048  # 50 features of these take 400 kB


@dataclass(frozen=True, eq=False)
class Batch:
    """Training events: rows made by `with_ones`, the signal's share of each row's weight, and that weight."""

    inputs: Array
    signal_share: Array
    weights: Array

    def loss(self, log_odds: Array) -> float:
        """Minus the log-likelihood."""
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        return float(np.sum(self.weights * (softplus - self.signal_share * log_odds), dtype=float))

    def subset(self, rows: Array, rates: Array) -> "Batch":
        """The events in `rows`, which stand for all if each was chosen with its probability in `rates`."""
        weights = np.divide(self.weights.take(rows), rates.take(rows), dtype=self.weights.dtype)
        return Batch(self.inputs.take(rows, axis=0), self.signal_share.take(rows), weights)


def with_ones(features: Array, dtype: DTypeLike = np.float32) -> Array:
    """Rows of features, each followed by the 1 that multiplies the biases."""
    inputs = np.ones((len(features), features.shape[1] + 1), dtype=dtype)
    inputs[:, :-1] = features
    return inputs


def forward(layers: Layers, inputs: Array) -> tuple[Layers, Array]:
    """What enters each layer, and the log odds of signal, for rows made by `with_ones`."""
    entering = [inputs.T]
    for layer in layers[:-1]:
        units = np.empty((len(layer) + 1, len(inputs)), dtype=inputs.dtype)
        _tanh(layer @ entering[-1], out=units[:-1])
        units[-1] = 1
        entering.append(units)
    return entering, layers[-1][0] @ entering[-1]


def _tanh(summed: Array, out: Array) -> None:
    if summed.dtype == np.float32:
        np.tanh(summed, out=out)
    else:  # in double precision, NumPy's own takes twice as long as this
        np.subtract(1, 2 / (1 + np.exp(2 * summed.clip(-300, 300))), out=out)


def backward(layers: Layers, entering: Layers, output_slope: Array) -> Layers:
    """Carry each event's derivative by the log odds back to the summed input of every unit."""
    slopes = [output_slope[None]]
    for layer, units in zip(layers[:0:-1], entering[:0:-1], strict=True):
        slope = 1 - np.square(units[:-1])
        slope *= np.dot(layer[:, :-1].T, slopes[-1])
        slopes.append(slope)
    return slopes[::-1]


def loss_gradient(layers: Layers, events: Batch) -> Layers:
    """The gradient of the summed, weighted log loss by each layer."""
    entering, log_odds = forward(layers, events.inputs)
    slopes = backward(layers, entering, events.weights * (sigmoid(log_odds) - events.signal_share))
    return [slope @ units.T for slope, units in zip(slopes, entering, strict=True)]


def sigmoid(log_odds: Array) -> Array:
    """Several times faster than SciPy's in single precision, but with no relative accuracy near 0."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def batches(inputs: Array) -> list[Array]:
    """Runs of rows few enough that their activations stay in the processor's cache."""
    return np.split(inputs, range(EVENTS_IN_CACHE, len(inputs), EVENTS_IN_CACHE))


def log_odds_of(layers: Layers, inputs: Array) -> Array:
    """The network's output for any number of events."""
    return np.concatenate([forward(layers, batch)[1] for batch in batches(inputs)])


def starting_network(sizes: Sequence[int], rng: np.random.Generator) -> tuple[Layers, Layers]:
    """Small random weights, and for each column of each layer a prior scale that lets them grow."""
    scales = [np.append(np.full(n, n**-0.5), HIDDEN_BIAS_SD) for n in sizes]
    scales[-1][-1] = OUTPUT_BIAS_SD
    layers = [rng.normal(0, 0.5 / np.sqrt(n), (units, n + 1)) for n, units in pairwise([*sizes, 1])]
    return [layer.astype(np.float32) for layer in layers], scales


def draw_scales(layers: Layers, scales: Layers, rng: np.random.Generator) -> Layers:
    """A Gibbs update of the prior scales: one for each input of the network, and one for each later layer."""
    drawn = []
    for depth, (layer, old) in enumerate(zip(layers, scales, strict=True)):
        weights = layer[:, :-1].astype(float)
        groups, width = (weights, INPUT_WIDTH) if depth == 0 else (weights.reshape(-1, 1), HIDDEN_WIDTH)
        rate = PRECISION_SHAPE * width**2 / weights.shape[1] + np.square(groups).sum(axis=0) / 2
        new = old.copy()
        new[:-1] = rng.gamma(PRECISION_SHAPE + len(groups) / 2, 1 / rate) ** -0.5
        drawn.append(new)
    return drawn
