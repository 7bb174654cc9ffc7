"""Simulated events: scores, weights and their variations."""

from mixinfer.samples.reweight import Reweight
from mixinfer.samples.sample import BACKGROUND, SIGNAL, Sample, as_sample, joint_span, required_total
from mixinfer.samples.variation import PerBin, Variation, down_and_up

__all__ = [
    "BACKGROUND",
    "SIGNAL",
    "PerBin",
    "Reweight",
    "Sample",
    "Variation",
    "as_sample",
    "down_and_up",
    "joint_span",
    "required_total",
]
