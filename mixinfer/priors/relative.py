"""Priors on a factor that multiplies the simulation's own yield."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real

from mixinfer.priors.base import Prior
from mixinfer.priors.families import Gamma
from mixinfer.priors.improper import Jeffreys


@dataclass(frozen=True)
class Relative:
    """The summed weights times one gamma factor of 1 ± `sd`. The sum's own sampling error counts too.

    Parameters
    ----------
    sd
        The relative uncertainty, from 0 to 2. ``Relative(0)`` takes the simulated yield as it is.
    name
        Channels that give the same name share the factor.
    """

    sd: float
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.sd, Real):
            raise TypeError(
                f"Relative takes a number, the relative uncertainty (0.05 for 5%), not {self.sd!r:.80}. "
                "Give a prior on the expected events as b itself."
            )
        if not 0 <= self.sd <= 2:
            raise ValueError(f"A relative uncertainty must lie between 0 and 2 (0.05 for 5%), not {self.sd}.")

    @property
    def factor(self) -> Prior | float:
        return Gamma(1.0, self.sd, name=self.name) if self.sd else 1.0


@dataclass(frozen=True, kw_only=True)
class Free:
    """The summed weights times a factor that only the data decide, under a Jeffreys prior.

    Give it the same `name` in a control region and in the signal region to carry the factor across.

    Parameters
    ----------
    name
        Channels that give the same name share the factor.
    """

    name: str | None = None

    @property
    def factor(self) -> Prior:
        return Jeffreys(name=self.name)
