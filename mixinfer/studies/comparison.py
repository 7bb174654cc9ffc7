"""The results of several models on the same pseudo-experiments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from mixinfer.priors import PriorLike
from mixinfer.studies.estimates import Estimate, mean_of
from mixinfer.studies.study import Study, overview
from mixinfer.support.validation import one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Mapping[str, Study]):
    """Studies of the same experiments, by the names of their models.

    Differences are taken within each experiment, which makes their intervals short.
    `baseline` is the first model unless it is named.
    """

    def __init__(self, studies: Mapping[str, Study]) -> None:
        self._studies = dict(studies)

    def __getitem__(self, name: str) -> Study:
        return self._studies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._studies)

    def __len__(self) -> int:
        return len(self._studies)

    def _against(self, baseline: str | None) -> tuple[Study, dict[str, Study]]:
        name = next(iter(self)) if baseline is None else one_of(baseline, self, "model")
        return self[name], {other: study for other, study in self.items() if other != name}

    def gain(self, value: float, reference: float = 0.0, *, baseline: str | None = None) -> dict[str, Estimate]:
        """How much larger each model's log L(value)/L(reference) is than the baseline's, on average.

        Parameters
        ----------
        value
            The signal whose log ratio is compared.
        reference
            The signal to compare with.
        baseline
            The name of the model to compare with; the first by default.

        Returns
        -------
        dict
            An :class:`~mixinfer.studies.estimates.Estimate` for each model's name.
        """
        first, others = self._against(baseline)
        ratios = first.log_ratio(value, reference)
        return {name: mean_of(study.log_ratio(value, reference) - ratios) for name, study in others.items()}

    def limit_ratio(
        self, level: float = 0.9, prior: PriorLike = None, *, baseline: str | None = None
    ) -> dict[str, Estimate]:
        """Each model's mean upper limit over the baseline's.

        Parameters
        ----------
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.
        baseline
            The name of the model to compare with; the first by default.

        Returns
        -------
        dict
            An :class:`~mixinfer.studies.estimates.Estimate` for each model's name.
        """
        first, others = self._against(baseline)
        base = first.upper_limit(level, prior)

        def ratio_of_means(limits: Any) -> Estimate:
            ratio = limits.mean() / base.mean()
            return mean_of(ratio + (limits - ratio * base) / base.mean())

        return {name: ratio_of_means(study.upper_limit(level, prior)) for name, study in others.items()}

    def __repr__(self) -> str:
        return overview(self)

    def plot(self, value: float, reference: float = 0.0, ax: Axes | None = None) -> Axes:
        """Each model's :meth:`gain`, with its interval.

        Parameters
        ----------
        value
            The signal whose log ratio is compared.
        reference
            The signal to compare with.
        ax
            The Matplotlib axes to draw on; new ones by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_gains

        return plot_gains(self, value, reference, ax)

    def plot_limits(self, ax: Axes | None = None, *, level: float = 0.9, prior: PriorLike = None) -> Axes:
        """Each model's expected limit, with its bands.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; new ones by default.
        level
            The level of the credible limit, between 0 and 1.
        prior
            The prior on the signal; flat by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from mixinfer.plots.studies import plot_limits

        return plot_limits(self, ax, level=level, prior=prior)
