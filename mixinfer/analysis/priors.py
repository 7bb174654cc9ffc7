"""Priors as options and analysis files give them."""

from typing import Any

from mixinfer.priors import Free, Relative
from mixinfer.priors.text import parse_prior


def signal_prior_from(text: str) -> Any:
    prior = parse_prior(text)
    if isinstance(prior, float | Relative | Free):
        raise ValueError(f"The prior on the signal must be a distribution, such as uniform:0:100, not {text!r}.")
    return prior


def nuisance_prior_from(given: Any) -> Any:
    if isinstance(given, dict):
        return {name: nuisance_prior_from(each) for name, each in given.items()}
    return parse_prior(given) if isinstance(given, str) else given


def efficiency_from(given: Any) -> Any:
    prior = nuisance_prior_from(given)
    if isinstance(prior, Relative):
        raise ValueError(
            f"An efficiency of {given} is ambiguous. Write {prior.sd:g} for that share, "
            f"or 1+-{given} for that uncertainty."
        )
    return prior
