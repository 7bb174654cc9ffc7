"""Priors, given by mean and standard deviation. A plain number is a known value."""

from mixinfer.priors.base import Prior
from mixinfer.priors.convert import PriorLike, as_prior
from mixinfer.priors.families import Beta, Gamma, LogNormal, Normal, OffSource, TruncatedNormal, Uniform
from mixinfer.priors.improper import Flat, Jeffreys, PowerLaw
from mixinfer.priors.relative import Free, Relative

__all__ = [
    "Beta",
    "Flat",
    "Free",
    "Gamma",
    "Jeffreys",
    "LogNormal",
    "Normal",
    "OffSource",
    "PowerLaw",
    "Prior",
    "PriorLike",
    "Relative",
    "TruncatedNormal",
    "Uniform",
    "as_prior",
]
