"""Neal's comparison of one cut with ten bins, for any classifier's probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mixinfer.models.binned import BinnedModel
from mixinfer.models.unbinned import UnbinnedModel
from mixinfer.priors import PriorLike
from mixinfer.studies.comparison import Comparison
from mixinfer.studies.estimates import Estimate
from mixinfer.studies.experiments import compare_models
from mixinfer.studies.pools import Pool
from mixinfer.studies.power import ErrorRates, error_rates
from mixinfer.support.validation import Array, as_column, frozen, probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Neal's own: the edges of his ten bins, and the Type I error at which he compares the tests.
THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.86, 0.92, 0.96, 0.98)
TYPE_ONE = 0.0575  # that of Neal's own comparison
CUT, BINS, UNBINNED = "One cut", "Bins", "Unbinned"


@dataclass(frozen=True, eq=False, repr=False)
class NealExperiment:
    """The three models on experiments without a signal (`null`) and with a fraction `f` (`alternative`)."""

    signal: Array
    background: Array
    cut: float
    f: float
    null: Comparison
    alternative: Comparison

    @cached_property
    def gains(self) -> dict[str, tuple[Estimate, Estimate]]:
        """Each model's mean log L(f)/L(0) less that of the cut, with the signal and without it."""
        with_signal, without = (each.gain(self.f) for each in (self.alternative, self.null))
        return {name: (with_signal[name], without[name]) for name in with_signal}

    @cached_property
    def error_rates(self) -> dict[str, ErrorRates]:
        """Each model's test. As Neal's do, all use a Type I error near 0.0575 that the cut can reach."""
        cut = error_rates(self.null[CUT], self.alternative[CUT], TYPE_ONE)
        next_higher = float((cut.null >= cut.threshold).mean())
        if next_higher < min(2 * TYPE_ONE - cut.type_one.value, 1):
            cut = error_rates(self.null[CUT], self.alternative[CUT], next_higher)
        reached = cut.type_one.value or TYPE_ONE
        others = (name for name in self.null if name != CUT)
        return {CUT: cut} | {name: error_rates(self.null[name], self.alternative[name], reached) for name in others}

    def __repr__(self) -> str:
        lines = [f"{len(self.null[CUT])} experiments each at f = 0 and f = {self.f:g}, with 95% intervals"]
        for name, rates in self.error_rates.items():
            lines.append(f"{name}: Type II error {rates.type_two} at a Type I error of {rates.type_one.value:.4f}")
            if name in self.gains:
                lines.append("  gain over the cut: {} with signal, {} without".format(*self.gains[name]))
        return "\n".join(lines)

    def plot(self, number: int, figure: Figure | None = None) -> Figure:
        """Figure 1, 2, 3, 4 or 5 of Neal's notes.

        Parameters
        ----------
        number
            The figure's number in those notes.
        figure
            The Matplotlib figure to draw on; a new one by default.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, to show or to save.
        """
        from mixinfer.plots.neal import plot_neal_figure

        return plot_neal_figure(self, number, figure)


def neal_experiment(
    signal: ArrayLike,
    background: ArrayLike,
    *,
    cut: float = 0.98,
    thresholds: ArrayLike = THRESHOLDS,
    f: float = 0.004,
    n_events: int = 10_000,
    b: Any = None,
    efficiency: PriorLike = None,
    replace: bool = False,
    **options: Any,
) -> NealExperiment:
    """Compare one cut, several bins and the unbinned model on the same experiments. The defaults are Neal's.

    The same events fill the templates and the experiments, which makes the templates exact.

    Parameters
    ----------
    signal, background
        The classifier's probabilities for events that it was not trained on.
    cut, thresholds
        The one cut, and the inner edges of the bins.
    f, n_events
        The signal's share of the events where there is one, and the events in each experiment.
    b, efficiency
        Priors to draw from and integrate over. f then stands for s / `n_events`.
    replace
        Whether an experiment may use an event twice; see :class:`Pool`.
    options
        For :func:`pseudo_experiments`, such as `size` and `seed`.

    Returns
    -------
    NealExperiment
        Print it for the gains and the error rates.

    References
    ----------
    R. M. Neal, "Some Notes for the BIRS Workshop on Statistical Inference for High Energy Physics" (2006).
    """
    scores = [frozen(as_column(each, "The probabilities")) for each in (signal, background)]
    if any(((each < 0) | (each > 1)).any() for each in scores):
        raise ValueError("Neal's experiment takes probabilities, from 0 to 1; pass logits through expit first.")
    if "checkpoint" in options:
        raise TypeError("Neal's experiment is two studies, and takes no checkpoint; use compare_models.")
    probability(f, "f")
    settings: dict[str, Any] = {"b": b, "efficiency": efficiency, "exact_templates": True}
    models = {
        CUT: BinnedModel(scores[0], scores[1], cut, **settings),
        BINS: BinnedModel(scores[0], scores[1], thresholds, **settings),
        UNBINNED: UnbinnedModel(scores[0], scores[1], **settings),
    }
    pool = Pool(*scores, replace=replace)
    null, alternative = (compare_models(models, f=each, n_events=n_events, source=pool, **options) for each in (0, f))
    return NealExperiment(scores[0], scores[1], cut, f, null, alternative)
