"""Drawing networks from their posterior by Hamiltonian dynamics on subsets of the events (Neal, 2006).

An iteration draws the prior's scales by Gibbs sampling, then follows one trajectory from fresh momenta, and
measures its error in energy on all events. Where every step sees all events, a Metropolis test makes the
chain exact. On subsets that test would refuse every useful step, so the step size is instead held to where
the errors raise the temperature by `HEATING`, and only trajectories that diverge are refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from joblib import Parallel, delayed

from mixinfer.classifiers import bayesian_network as network
from mixinfer.classifiers.bayesian_network import Batch, Layers
from mixinfer.classifiers.hamiltonian_mass import LayerMass, fisher_factors, leverages
from mixinfer.classifiers.hamiltonian_subsets import subsets, visit_rates
from mixinfer.support.progress import progress_bar
from mixinfer.support.threads import one_thread
from mixinfer.support.validation import Array

HEATING = 0.1  # of the posterior's variance, which widens it by 5%
MEAN_STEPS = 50  # with default subsets they visit the events four times, so the energy's one pass costs little
_ACCEPTANCE = 0.8  # the usual target of Hamiltonian samplers, and PyMC's
_LARGEST_STEP = 0.3  # in units of the posterior's width; leapfrog steps are unstable from 2, and masses are rough
_ITERATIONS_PER_LEVERAGE = 8  # leverages take a pass over all events, forward and back
_ITERATIONS_PER_REPORT = 20  # each report sends the chains between processes


@dataclass(frozen=True)
class ChainPlan:
    """What all chains of a fit share. The fields are `BayesianMLP`'s settings."""

    hidden: Sequence[int]
    iterations: int
    draws: int
    subset_size: int
    focus: bool

    @property
    def warm_up(self) -> int:
        return self.iterations * 3 // 10  # the rest give draws; tuning goes on in them, ever more slowly

    @property
    def kept(self) -> range:
        """The iterations whose networks are kept: evenly spaced after the warm-up, back from the last."""
        after = range(self.iterations - 1, self.warm_up - 1, -1)
        return after[:: max(len(after) // self.draws, 1)][: self.draws]


class Chain:
    """One Markov chain. It holds no events, so that it is cheap to pass between processes."""

    def __init__(self, events: Batch, plan: ChainPlan, rng: np.random.Generator) -> None:
        self.plan, self.rng = plan, rng
        self.layers, self.scales = network.starting_network([events.inputs.shape[1] - 1, *plan.hidden], rng)
        self.log_odds = network.log_odds_of(self.layers, events.inputs)
        self.loss = events.loss(self.log_odds)
        self.factors = fisher_factors(self.layers, events, self.log_odds, rng)
        self.squared_errors = np.square(network.sigmoid(self.log_odds) - events.signal_share)
        self.leverages = np.ones_like(self.log_odds)
        self.step_size = 0.03  # a tenth of the largest, as the first masses are poor; tuning raises it
        self.draws: list[Layers] = []
        self.losses: list[float] = []
        self.accepted: list[bool] = []

    @property
    def iteration(self) -> int:
        return len(self.losses)

    @property
    def _is_starting(self) -> bool:
        return self.iteration < max(self.plan.warm_up // 3, 5)  # at least until the trajectories have their full length

    def advance(self, events: Batch, iterations: int) -> Self:
        """Run some more iterations."""
        # A trajectory that overflows is refused for its energy.
        with one_thread(), np.errstate(over="ignore", invalid="ignore", under="ignore"):
            for _ in range(iterations):
                self._iterate(events)
        return self

    def _iterate(self, events: Batch) -> None:
        # Scales drawn before the weights have learned anything would switch useful inputs off.
        if not self._is_starting:
            self.scales = network.draw_scales(self.layers, self.scales, self.rng)
        masses = self._masses(events)
        rates = self._rates(events, masses)
        # A fixed length could match a period of the motion. The first are short, as the masses change fast.
        steps = int(MEAN_STEPS * self.rng.uniform(0.5, 1.5) * min((self.iteration + 1) / 5, 1))
        momenta = [self.rng.standard_normal(layer.shape, dtype=np.float32) for layer in self.layers]
        before = self.loss + self._quadratic_energy(self.layers, momenta)
        layers = self._trajectory(events, rates, steps, masses, momenta)
        log_odds = network.log_odds_of(layers, events.inputs)
        loss = events.loss(log_odds)
        error = loss + self._quadratic_energy(layers, momenta) - before
        error = error if np.isfinite(error) else np.inf
        # Far from the posterior's bulk, the Metropolis test would hold a chain back.
        if rates.min() == 1 and not self._is_starting:
            accepted = self._metropolis(error)
        else:
            accepted = self._tolerate(error, masses, self.loss - loss)
        if accepted:
            self.layers, self.log_odds, self.loss = layers, log_odds, loss
        if self.iteration in self.plan.kept:
            self.draws.append(self.layers)
        self.accepted.append(accepted)
        self.losses.append(self.loss)

    def _gain(self, during_warm_up: float) -> float:
        """How far to move a tuned value. Tuning dies away, since it would otherwise bias the draws."""
        return 1 / (1 / during_warm_up + max(self.iteration - self.plan.warm_up, 0))

    def _masses(self, events: Batch) -> list[LayerMass]:
        gain = self._gain(max(0.3, 1 / (1 + self.iteration)))  # a mean over about three iterations, as each is noisy
        latest = fisher_factors(self.layers, events, self.log_odds, self.rng)
        for average, new in zip(self.factors[0] + self.factors[1], latest[0] + latest[1], strict=True):
            average += gain * (new - average)
        return list(map(LayerMass, *self.factors, self.scales))

    def _rates(self, events: Batch, masses: list[LayerMass]) -> Array:
        """How often to visit each event. A hard one is heavy, often misjudged, or unlike the others."""
        if not self.plan.focus or self.plan.subset_size >= len(events.weights):
            return visit_rates(np.ones_like(events.weights), self.plan.subset_size)
        probability = network.sigmoid(self.log_odds)
        # An event that is judged well now may not be by the trajectory's end, unless it is beyond doubt.
        expected = np.square(probability - events.signal_share) + 0.1 * probability * (1 - probability)
        self.squared_errors = (self.squared_errors + expected) / 2
        if self.iteration % _ITERATIONS_PER_LEVERAGE == 2:
            latest = leverages(self.layers, masses, events.inputs)
            self.leverages = latest if self.iteration == 2 else (self.leverages + latest) / 2
        pull = events.weights * np.sqrt(self.squared_errors * self.leverages)
        return visit_rates(pull, self.plan.subset_size)

    def _trajectory(self, events: Batch, rates: Array, steps: int, masses: list[LayerMass], momenta: Layers) -> Layers:
        """Leapfrog steps, each on its own subset. Returns the last network, and updates `momenta`."""
        layers = [layer.copy() for layer in self.layers]
        precisions = [(scale**-2).astype(np.float32) for scale in self.scales]

        def drift(time: float) -> None:
            for layer, mass, momentum in zip(layers, masses, momenta, strict=True):
                layer += time * mass.velocity(momentum)

        for step, rows in enumerate(subsets(rates, steps, self.rng)):
            drift(self.step_size if step else self.step_size / 2)
            for depth, gradient in enumerate(network.loss_gradient(layers, events.subset(rows, rates))):
                gradient += precisions[depth] * layers[depth]
                momenta[depth] += self.step_size * masses[depth].force(gradient)
        drift(self.step_size / 2)
        return layers

    def _quadratic_energy(self, layers: Layers, momenta: Layers) -> float:
        """The energy of the prior and of the motion."""
        standard_normals = [*map(np.divide, layers, self.scales), *momenta]
        return sum(float(np.square(each).sum(dtype=float)) for each in standard_normals) / 2

    def _metropolis(self, energy_error: float) -> bool:
        chance = np.exp(-max(energy_error, 0))
        self._tune_step(3 * (chance - _ACCEPTANCE))
        return bool(self.rng.random() < chance)

    def _tolerate(self, energy_error: float, masses: list[LayerMass], fall_in_loss: float) -> bool:
        # Errors heat only the parameters that the data determine, each of which holds half a unit of energy.
        # Layers can stand in for each other, so the sum of their counts would be too many.
        energy = max(*(mass.determined_parameters for mass in masses), 5) / 2
        if self.iteration < self.plan.warm_up and fall_in_loss > 0:
            energy += fall_in_loss
        # No one trajectory changes the step by over e^0.6.
        self._tune_step(np.clip(1 - energy_error / (HEATING * energy), -6, 6))
        return energy_error < energy + 10  # the 10 spares a small network's ordinary errors

    def _tune_step(self, room: float) -> None:
        self.step_size = min(self.step_size * float(np.exp(self._gain(0.1) * room)), _LARGEST_STEP)


def run_chains(
    events: Batch, plan: ChainPlan, rngs: Sequence[np.random.Generator], *, workers: int, progress: bool
) -> list[Chain]:
    """Run one chain for each generator. They return to this process now and then, to report progress."""
    with one_thread():
        chains = [Chain(events, plan, rng) for rng in rngs]
    bar = progress_bar(description="Sampling networks", total=plan.iterations * len(chains), show=progress)
    # Copy-on-write, since joblib would otherwise hand a large chain its own arrays as read-only.
    with bar, Parallel(workers, mmap_mode="c") as parallel:
        for done in range(0, plan.iterations, _ITERATIONS_PER_REPORT):
            more = min(_ITERATIONS_PER_REPORT, plan.iterations - done)
            chains = parallel(delayed(chain.advance)(events, more) for chain in chains)
            bar.update(more * len(chains))
    return chains
