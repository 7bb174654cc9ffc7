"""The one core that every model builds, and that the fit, the integrators, PyMC and pseudo-experiments read."""

from mixinfer.likelihood.data import Data
from mixinfer.likelihood.model import Likelihood, join
from mixinfer.likelihood.modifiers import Channel, Component
from mixinfer.likelihood.parameters import Parameter

__all__ = ["Channel", "Component", "Data", "Likelihood", "Parameter", "join"]
