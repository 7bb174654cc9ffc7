"""The one core that every model builds, and that integrators, PyMC and pseudo-experiments read."""

from mixinfer.rates.model import Channel, Component, Parameter, RateModel, join

__all__ = ["Channel", "Component", "Parameter", "RateModel", "join"]
