"""Priors as they are typed on the command line and in analysis files."""

from __future__ import annotations

import re
from typing import Any

from mixinfer.priors.families import Beta, Gamma, LogNormal, Normal, OffSource, Uniform
from mixinfer.priors.improper import Flat, Jeffreys
from mixinfer.priors.relative import Free, Relative
from mixinfer.support.validation import one_of

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SPREAD = re.compile(rf"(?:(?P<family>[a-z]+):)?(?P<mean>{_NUMBER})(?:\+/?-|±)(?P<sd>{_NUMBER})(?P<percent>%?)")
_PAIR = re.compile(rf"(?P<family>uniform|off):(?P<first>{_NUMBER})[:,](?P<second>{_NUMBER})")
_FAMILIES: dict[str, Any] = {"gamma": Gamma, "lognormal": LogNormal, "beta": Beta, "normal": Normal}
_WORDS = {"free": Free, "flat": Flat, "jeffreys": Jeffreys}
FORMS = (
    "3 (known), 3+-0.5 (gamma), 1+-10% (log-normal), 5% (relative to the summed weights), beta:0.8+-0.05 "
    "(or gamma, lognormal, normal), uniform:0:10, off:COUNT:RATIO (an off-source count), free, flat, jeffreys"
)


def parse_prior(text: str) -> Any:
    """The prior or known value that `text` spells, in one of `FORMS`."""
    compact = re.sub(r"\s*(\+/?-|[±%:,])\s*", r"\1", text.strip().lower())
    if re.fullmatch(_NUMBER, compact):
        return float(compact)
    if re.fullmatch(rf"{_NUMBER}%", compact):
        return Relative(float(compact[:-1]) / 100)
    if compact in _WORDS:
        return _WORDS[compact]()
    if match := _PAIR.fullmatch(compact):
        return (Uniform if match["family"] == "uniform" else OffSource)(float(match["first"]), float(match["second"]))
    if match := _SPREAD.fullmatch(compact):
        family = one_of(match["family"] or ("lognormal" if match["percent"] else "gamma"), _FAMILIES, "prior")
        mean = float(match["mean"])
        sd = float(match["sd"]) * (mean / 100 if match["percent"] else 1)
        return _FAMILIES[family](mean, sd) if sd else mean
    raise ValueError(f"Cannot read the prior {text!r}. The forms are {FORMS}.")
