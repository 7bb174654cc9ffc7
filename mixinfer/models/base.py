"""What all models do, once they can give a Likelihood and counts."""

from __future__ import annotations

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from mixinfer.inference import fitting, surfaces
from mixinfer.inference.routes import METHODS, Job
from mixinfer.likelihood import Likelihood
from mixinfer.models import changes, interest
from mixinfer.priors import PriorLike
from mixinfer.results.curve import Curve
from mixinfer.results.findings import Finding, reported
from mixinfer.results.fit import Fit
from mixinfer.results.record import MEANINGS, Record
from mixinfer.results.surface import Surface
from mixinfer.results.tabulation import DEPTH
from mixinfer.samples import Sample
from mixinfer.support.validation import Array, one_of
from mixinfer.templates.binning import Binning

if TYPE_CHECKING:
    import pymc as pm

View = tuple[Binning, Mapping[str, Sample]]


def digest(core: Likelihood, counts: Array) -> str:
    """What tells these counts, and these shapes of signal and background, from any others."""
    shapes = (each[:, 0] / (abs(each).sum() or 1) for each in core.line(core.vector()))
    numbers = np.concatenate([counts, *(np.round(each, 6) + 0.0 for each in shapes)], dtype=float)
    return hashlib.sha256(numbers.tobytes()).hexdigest()[:16]


class Model(ABC):
    """A mixture of signal and background. `parameter` is ``"f"``, ``"s"`` or ``"mu"``; None is the default."""

    default_parameter: str = "s"
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    changed_priors: Mapping[str, PriorLike] = MappingProxyType({})  # by row, from with_priors

    @property
    @abstractmethod
    def views(self) -> list[View]:
        """For each channel: its bins, and the simulated events behind its components, by name."""

    def with_fixed_bins(self, events: Sequence[Mapping[str, Sample]]) -> Model:
        """The model for a study of these events in each channel, in which all experiments have the same bins."""
        return self

    @abstractmethod
    def _build(self, parameter: str, events: float | None, channel: str) -> Likelihood:
        """The core, `_changed`. `events` is the observed total, if known; `channel` prefixes the private names."""

    def _outline(self, parameter: str, channel: str = "") -> Likelihood:
        """A core with all the parameters, which needs no data. Its bins may not be the true ones."""
        return self._build(parameter, 1.0, channel)

    def _changed(self, core: Likelihood, prefix: str) -> Likelihood:
        """The core with the `changed_priors`. Its private names start with `prefix`."""
        if not self.changed_priors:
            return core
        names = {row: row.removeprefix(prefix) for row in (*core.rows, *core.fixed)}
        by_row = {row: self.changed_priors[name] for row, name in names.items() if name in self.changed_priors}
        return changes.applied(core, by_row)

    @abstractmethod
    def counts(self, observed: Any) -> Array:
        """The observed events in each bin.

        Parameters
        ----------
        observed
            The data, as for :meth:`marginal_likelihood`.

        Returns
        -------
        numpy.ndarray
            One count for each bin in use, with the channels end to end.
        """

    @abstractmethod
    def totals(self) -> dict[str, float]:
        """The expected numbers of events that the model was given."""

    @abstractmethod
    def scales(self, parameter: str, events: float | None) -> dict[str, float]:
        """The values of f, s and mu that stand for one and the same signal, as far as they are defined."""

    def fingerprints(self, observed: Any) -> tuple[str, ...]:
        """What identifies the observed events. Mere counts could be those of any experiment."""
        return ()

    def _fixed(self, parameter: str) -> Mapping[str, str]:
        return {}

    def _known(self, parameter: str) -> Mapping[str, str]:
        """What is `_fixed`, after the `changed_priors`."""
        held = self._outline(parameter).fixed if self.changed_priors else {}
        known = {name: value for name, value in self._fixed(parameter).items() if name not in self.changed_priors}
        return known | {row: f"{held[row]:.6g}" for row in self.changed_priors if row in held}

    def stated_counts(self) -> Mapping[str, Array]:
        """The observed counts that came with the model, by channel."""
        return {}

    def with_priors(self, priors: Mapping[str, PriorLike]) -> Model:
        """A copy of the model in which some parameters have other priors.

        Parameters
        ----------
        priors
            A prior for each name, or a number to fix it at. In a name, ``*`` stands for any text and ``?`` for any
            one character. Where several match, the last holds.

        Returns
        -------
        Model
            The changed copy.

        Examples
        --------
        >>> import mixinfer as mi
        >>> model = mi.CountingModel(b=mi.Gamma(3, 1)).with_priors({"b": mi.Gamma(3, 2)})
        >>> model.marginal_likelihood(7).nuisances
        {'b': 'Gamma(3 ± 2)'}
        """
        model, core = self, self._outline(self._parameter(None))
        for name, given in changes.items(priors):
            # A known b is no parameter, and the efficiency sets the scale of mu, so the model itself restates those.
            named = any(each.name == name and each.shared for each in core.parameters)
            if named or (other := model._restated(name, given)) is None:
                other = copy.copy(model)
                other.changed_priors = {**model.changed_priors, **dict.fromkeys(changes.rows_of(core, name), given)}
            model, core = other, other._outline(other._parameter(None))  # this refuses a wrong prior
        return model

    def _restated(self, name: str, given: PriorLike) -> Model | None:
        """The model as if it had been built with this argument, if it has one of that name."""
        return None

    def _changes_but(self, name: str) -> dict[str, PriorLike]:
        """The `changed_priors` that still hold once that argument is restated."""
        return {row: each for row, each in self.changed_priors.items() if row not in (name, f"{name}_factor")}

    def _parameter(self, parameter: str | None) -> str:
        return self.default_parameter if parameter is None else one_of(parameter, MEANINGS, "parameter")

    def rate_model(self, parameter: str | None = None, events: float | None = None) -> Likelihood:
        """The model's core. f as a rescaling of s needs the number of `events`."""
        return self._build(self._parameter(parameter), events, "")

    def prepare(self, observed: Any, parameter: str | None = None, channel: str = "") -> tuple[Likelihood, Array]:
        """The core and the counts for these data."""
        counts = self.counts(observed)
        return self._build(self._parameter(parameter), float(counts.sum()), channel), counts

    def record(self, core: Likelihood, events: float | None) -> Record:
        parameter = core.strength if core.strength in MEANINGS else self.default_parameter
        return Record(
            parameter,
            "direct",
            self.scales(parameter, events),
            ({} if events is None else {"observed": events}) | self.totals(),
            {each.name: str(each) for each in core.parameters},
            self._known(parameter),
            tuple(each.name for each in core.parameters if each.shared),
            self.notes,
            core.tail_power,
            findings=self.findings,
        )

    def marginal_likelihood(
        self,
        observed: Any,
        *,
        parameter: str | tuple[str, str] | None = None,
        method: str = "auto",
        tolerance: float | None = None,
        depth: float = DEPTH,
        seed: int = 0,
        progress: bool = True,
    ) -> Any:
        """The likelihood of the signal, with every nuisance parameter integrated out.

        Parameters
        ----------
        observed
            The data: a count for a counting model, the events' scores for a model of scores, or each bin's count for
            one of histograms. A model with several channels takes a dictionary of these, by channel.
        parameter
            What the :class:`Curve` is a function of: the signal as ``"f"``, ``"s"`` or ``"mu"``; the strength of one
            of several signals, such as ``"mu_ggH"``; or a nuisance parameter, whose prior is then left out. Two names
            give a :class:`Surface`. A signal that is not named is integrated out, under a flat prior.
        method
            ``"direct"`` for quadrature and importance sampling, ``"sampler"`` for compiled Markov chains, or
            ``"pymc"``. ``"auto"`` takes the sampler for large models, and where the direct route turns out slow.
        tolerance
            The error allowed in log L. By default the direct route aims at 0.01 and settles for 0.05, and the sampler
            aims at 0.05 and settles for 0.1. From 5 below the peak, the sampler's error may grow with the depth.
        depth
            How far below the peak, in log L, the curve is tabulated.
        seed
            Fixes the random draws, so that the same call gives the same result.
        progress
            Whether long work shows a progress bar.

        Returns
        -------
        Curve or Surface
            A surface if `parameter` names two.

        Examples
        --------
        >>> import mixinfer as mi
        >>> curve = mi.CountingModel(b=3.0).marginal_likelihood(7)
        >>> round(curve.peak, 1), curve.valid
        (4.0, True)
        """
        return self._curve(observed, parameter, one_of(method, METHODS, "method"), tolerance, depth, seed, progress)

    def profile_likelihood(
        self, observed: Any, *, parameter: str | tuple[str, str] | None = None, depth: float = DEPTH
    ) -> Any:
        """The likelihood maximized over the nuisance parameters, with their priors as constraint terms.

        Parameters
        ----------
        observed, parameter, depth
            As for :meth:`marginal_likelihood`.

        Returns
        -------
        Curve or Surface
            The profile, to draw beside the marginal likelihood. It is a surface if `parameter` names two.
        """
        return self._curve(observed, parameter, "profile", None, depth, 0, False)

    def _curve(
        self,
        observed: Any,
        parameter: str | tuple[str, str] | None,
        method: str,
        tolerance: float | None,
        depth: float,
        seed: int,
        progress: bool,
    ) -> Curve | Surface:
        names = interest.names_of(parameter, getattr(self, "poi", None))
        core, counts = interest.chosen(partial(self.prepare, observed), names)
        record = replace(
            self.record(core, float(counts.sum())), events=self.fingerprints(observed), digest=digest(core, counts)
        )
        job, record = Job(core, counts, tolerance, seed, progress), interest.without(record, core, names)
        if len(names) == 2:
            return surfaces.surface(job, names, record, method, depth)
        return job.curve(record, method, depth)

    def _with_strengths(
        self, prepare: interest.Prepare, parameter: str | None, *others: str
    ) -> tuple[Likelihood, Array]:
        """Where `parameter` is a signal in any case, it may be one of several."""
        core, counts = interest.with_strengths(prepare, [parameter, *others] if parameter else others)
        if parameter not in (None, core.interest):
            one_of(str(parameter), [*MEANINGS, *core.own_strengths], "signal parameter")
        return core, counts

    def fit(
        self,
        observed: Any,
        *,
        fixed: Mapping[str, Any] | None = None,
        channels: Sequence[str] | None = None,
        parameter: str | None = None,
    ) -> Fit:
        """The best fit of the signal and of every nuisance parameter, with the priors as constraint terms.

        Parameters
        ----------
        observed
            The data, as for :meth:`marginal_likelihood`.
        fixed
            Values to hold, by name. ``{"mu": 0}`` is a fit without signal.
        channels
            The channels to fit; all by default. The data of the others play no part, and may be left out.
        parameter
            The signal as ``"f"``, ``"s"`` or ``"mu"``; by default the model's own choice.

        Returns
        -------
        Fit
            Its `values`, `errors` and `covariance`, and whether it is `valid`.

        Examples
        --------
        >>> import mixinfer as mi
        >>> fit = mi.CountingModel(b=100.0).fit(144)
        >>> round(fit.values["s"]), round(fit.errors["s"]), fit.valid
        (44, 12, True)
        """
        fixed = dict(fixed or {})
        parameter = parameter or next((name for name in fixed if name in MEANINGS), None)
        if channels is None:
            prepare = partial(self.prepare, observed)
        else:
            names = [channels] if isinstance(channels, str) else list(map(str, channels))
            prepare = partial(self._prepare_channels, observed, names=names)
        core, counts = self._with_strengths(prepare, parameter, *fixed)
        fixed = {core.interest if name == getattr(self, "poi", None) else name: each for name, each in fixed.items()}
        found = fitting.fit(core, counts, fixed)
        return replace(found, findings=(*self.findings, *reported(found.findings)))

    def _prepare_channels(self, observed: Any, parameter: str | None, names: Sequence[str]) -> tuple[Likelihood, Array]:
        core, counts = self.prepare(self._padded(observed, names), parameter)
        kept, bins = core.only(names)
        return kept, counts[bins]

    def _padded(self, observed: Any, names: Sequence[str]) -> Any:
        """The data, with no events in each other channel that they leave out."""
        return observed

    def to_pymc(
        self,
        observed: Any,
        prior: PriorLike = None,
        *,
        parameter: str | None = None,
        adjust_rate: Callable[[Any], Any] | None = None,
    ) -> pm.Model:
        """The same model in PyMC, with variables for the signal, each nuisance parameter and ``rate``.

        Parameters
        ----------
        observed
            The data, as for :meth:`marginal_likelihood`.
        prior
            The prior on the signal; flat by default.
        parameter
            The signal as ``"f"``, ``"s"`` or ``"mu"``; by default the model's own choice.
        adjust_rate
            Called inside the model with the tensor of expected counts; returns them with your terms added.

        Returns
        -------
        pymc.Model
            An ordinary model, to sample or to extend.
        """
        from mixinfer.inference.pymc.translation import to_pymc

        return to_pymc(*self._with_strengths(partial(self.prepare, observed), parameter), prior, adjust_rate)

    def sample(
        self,
        observed: Any,
        prior: PriorLike = None,
        *,
        parameter: str | None = None,
        adjust_rate: Callable[[Any], Any] | None = None,
        seed: int = 0,
        **options: Any,
    ) -> Any:
        """Draws from the posterior by PyMC's NUTS, run by nutpie, with a warning if they have not converged.

        Parameters
        ----------
        observed, prior, parameter, adjust_rate
            As for :meth:`to_pymc`.
        seed
            Fixes the random draws, so that the same call gives the same result.
        options
            Passed to ``pm.sample``, such as ``draws=2000``.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            What ``pm.sample`` returns in the installed version of PyMC.
        """
        from mixinfer.inference.pymc.nuts import sample

        return sample(
            *self._with_strengths(partial(self.prepare, observed), parameter), prior, adjust_rate, seed, options
        )

    def _describe(self, core: Likelihood) -> str:
        record = self.record(core, None)
        lines = [f"{name} ~ {prior}" for name, prior in record.nuisances.items()]
        lines += [f"{name} = {value}" for name, value in record.fixed.items()]
        return "\n  ".join([f"{type(self).__name__} in {record.parameter}", *lines, *record.messages])

    def __repr__(self) -> str:
        core = self._outline(self._parameter(None))
        return self._describe(core) + f"\n  {len(core.bins)} bin{'s' * (len(core.bins) > 1)}"
