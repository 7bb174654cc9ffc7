"""The one core that every model builds, and that integrators, PyMC and pseudo-experiments read."""

from mixinfer.likelihood.model import Channel, Component, Likelihood, Parameter, join

__all__ = ["Channel", "Component", "Likelihood", "Parameter", "join"]
