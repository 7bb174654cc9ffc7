"""Simulated events: scores, weights and their variations."""

from mixinfer.samples.sample import (
    BACKGROUND,
    SIGNAL,
    PerBin,
    Sample,
    as_sample,
    down_and_up,
    joint_span,
    required_total,
)

__all__ = ["BACKGROUND", "SIGNAL", "PerBin", "Sample", "as_sample", "down_and_up", "joint_span", "required_total"]
