"""A toy neutrino telescope, after Hill, Lu, Desiati and Wahba (2003), whose true logit can be computed.

An E^-2 signal from the whole sky lies over an E^-3.7 atmospheric background that is brightest at the
horizon. The detector sees upgoing tracks, and the Earth absorbs those of high energy. It measures the
zenith angle exactly, and four log-normal quantities that depend on the energy and on each other.
The shapes are plausible, but describe no real detector.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from mixinfer.support.validation import Array, as_column, first_rows, whole_number

FEATURES = ("n_channels", "energy_loss", "track_length", "fit_quality", "zenith")
SIGNAL_EVENTS = 30.0
BACKGROUND_EVENTS = 3000.0
FLUX = 1e-6  # the E²Φ that the signal weights stand for, in GeV / (cm² s sr)

Seed = int | np.random.Generator | None

_LOG_ENERGY_RANGE = (2.0, 7.0)  # log10(E / GeV)
_NODES = 48  # of a quadrature; 300 change the logit by less than 0.001
_ROWS_PER_BLOCK = 512  # bounds the memory
# A track that passes close to the strings is at once brighter, longer and better fitted.
_CORRELATION = np.array([[1.0, 0.4, 0.5, -0.3], [0.4, 1.0, 0.0, 0.1], [0.5, 0.0, 1.0, -0.3], [-0.3, 0.1, -0.3, 1.0]])


@dataclass(frozen=True, eq=False)
class Simulation:
    """One importance-sampled set of events that stands for both signal and background.

    Attributes
    ----------
    features
        The observables, of shape (events, 5), in the order of `FEATURES`.
    w_signal, w_background
        The expected events that each row stands for. They sum to `SIGNAL_EVENTS` and `BACKGROUND_EVENTS`.
    true_energy
        In GeV. It is not observable.
    """

    features: Array
    w_signal: Array
    w_background: Array
    true_energy: Array


def simulate(size: int, *, energy_scale: ArrayLike = 1.0, seed: Seed = 0) -> Simulation:
    """Draw events from an E^-1 spectrum, and weight them to the signal and to the background.

    Parameters
    ----------
    size
        The number of simulated events.
    energy_scale
        The detector responds as if each energy were this many times larger: one number, or one per event.
        The same seed gives the same neutrinos and the same weights at every scale.
    seed
        Seeds the draws.

    Returns
    -------
    Simulation
        The events' features, their two weights, and their true energies.
    """
    size = whole_number(size, "size")
    rng = np.random.default_rng(seed)
    log_energy, steepness = _draw_neutrinos(size, rng)
    signal, background = np.exp(_log_rates(log_energy, steepness))
    return Simulation(
        features=_detect(log_energy + _log_scale(energy_scale, size), steepness, rng),
        w_signal=signal * (SIGNAL_EVENTS / signal.sum()),
        w_background=background * (BACKGROUND_EVENTS / background.sum()),
        true_energy=10**log_energy,
    )


def observe(mu: float = 1.0, *, energy_scale: float = 1.0, seed: Seed = 0) -> Array:
    """Draw the events of one experiment.

    Parameters
    ----------
    mu
        The signal strength: ``mu * SIGNAL_EVENTS + BACKGROUND_EVENTS`` events are expected.
    energy_scale, seed
        As in `simulate`.

    Returns
    -------
    numpy.ndarray
        Their features, of shape (events, 5).
    """
    if not 0 <= mu < np.inf:
        raise ValueError(f"mu must be a finite signal strength, 0 or more, not {mu}.")
    rng = np.random.default_rng(seed)

    def rate(log_energy: Array, steepness: Array) -> Array:
        signal, background = np.exp(_log_rates(log_energy, steepness))
        return mu * signal + background

    # Thinning a uniform Poisson process gives exact draws, with no grid and no finite pool of events.
    # The 5% covers a peak between the points where the rate is tried.
    ceiling = 1.05 * rate(np.linspace(*_LOG_ENERGY_RANGE, 200)[:, None], np.linspace(0, 1, 20)).max()
    log_energy, steepness = _draw_neutrinos(rng.poisson(ceiling * np.ptp(_LOG_ENERGY_RANGE)), rng)
    kept = rng.uniform(0, ceiling, len(steepness)) < rate(log_energy, steepness)
    return _detect(log_energy[kept] + _log_scale(energy_scale, int(kept.sum())), steepness[kept], rng)


def true_logit(features: ArrayLike, *, energy_scale: ArrayLike = 1.0) -> Array:
    """The log of expected signal over expected background at each row of `features`, for mu = 1.

    No classifier can do better. The true energy is integrated out by quadrature.

    Parameters
    ----------
    features
        Of shape (events, 5), in the order of `FEATURES`.
    energy_scale
        As in `simulate`.

    Returns
    -------
    numpy.ndarray
        One logit for each event.
    """
    table = np.asarray(features, dtype=float)
    if table.ndim != 2 or table.shape[1] != len(FEATURES):
        raise ValueError(f"features must have the 5 columns {FEATURES}, but has shape {table.shape}.")
    impossible = ~((table > 0) & np.isfinite(table)).all(axis=1) | (np.abs(table[:, 4] - 135) > 45)
    if impossible.any():
        raise ValueError(
            "The telescope's features are above 0, with a zenith from 90 to 180 degrees; "
            f"not so in {first_rows(impossible)}."
        )
    shift = _log_scale(energy_scale, len(table))
    log_energy, node_weights = _quadrature(*_LOG_ENERGY_RANGE)
    precision = np.linalg.inv(_CORRELATION)
    logit = np.empty(len(table))
    for start in range(0, len(table), _ROWS_PER_BLOCK):
        rows = slice(start, start + _ROWS_PER_BLOCK)
        steepness = -np.cos(np.radians(table[rows, 4:]))
        mean, width = _response(log_energy + shift[rows, None], steepness)
        pull = (np.log(table[rows, :4]).T[..., None] - mean) / width
        log_response = -0.5 * (pull * np.tensordot(precision, pull, 1)).sum(0) - np.log(width.prod(0))
        joint = _log_rates(log_energy, steepness) + log_response + np.log(node_weights)
        logit[rows] = np.subtract(*logsumexp(joint, axis=-1))
    return logit


def _draw_neutrinos(size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """log10(E), and the steepness −cos(zenith): 0 at the horizon and 1 straight up."""
    return rng.uniform(*_LOG_ENERGY_RANGE, size), rng.uniform(0, 1, size)


def _log_scale(energy_scale: ArrayLike, size: int) -> Array:
    scale = as_column(np.atleast_1d(energy_scale), "energy_scale")
    if len(scale) not in (1, size):
        raise ValueError(f"energy_scale must be one number or {size}, one per event, not {len(scale)}.")
    if (scale <= 0).any():
        raise ValueError(f"energy_scale is a factor above 0 (1 is nominal), not {scale.min():g}.")
    return np.broadcast_to(np.log10(scale), size)


def _log_spectra(log_energy: Array, steepness: Array) -> Array:
    """Log of flux times effective area per unit log energy, up to constants: signal, then background."""
    energy = 10**log_energy
    area = energy**1.8 / (1 + energy / 3e4) ** 1.4 / (1 + (300 / energy) ** 2)
    log_area = np.log(area) - steepness * np.sqrt(energy / 2e5)
    return np.stack([log_area - np.log(energy), log_area - 2.7 * np.log(energy) - np.log(0.3 + steepness)])


def _log_rates(log_energy: Array, steepness: Array) -> Array:
    """Log of expected events per unit of log10(E) and of steepness: signal, then background."""
    spectra = _log_spectra(log_energy, steepness)
    return spectra + _log_normalizations().reshape(2, *[1] * (spectra.ndim - 1))


@cache
def _log_normalizations() -> Array:
    log_energy, energy_weights = _quadrature(*_LOG_ENERGY_RANGE)
    steepness, steepness_weights = _quadrature(0.0, 1.0)
    integrals = np.exp(_log_spectra(log_energy[:, None], steepness)) @ steepness_weights @ energy_weights
    return np.log(np.array([SIGNAL_EVENTS, BACKGROUND_EVENTS]) / integrals)


def _quadrature(low: float, high: float) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


def _response(log_energy: Array, steepness: Array) -> tuple[Array, Array]:
    """Mean and width of the logs of the first four features, which run along the first axis."""
    decades = log_energy - 2
    bright = expit(1.5 * (decades - 2))  # radiative losses take over, and the array begins to saturate
    mean = [
        2.6 + 0.25 * decades + 1.3 * bright + 0.3 * steepness,
        np.logaddexp(0, 1.6 * (decades - 1)) - 1.2,
        4.4 + 0.9 * np.tanh(decades) + 0.5 * steepness**2,
        0.1 + 0.12 * (decades - 1.5) ** 2 * (1 - bright) + 0.4 * bright * (1 - steepness),
    ]
    width = [0.25 + 0.2 * bright, 0.45 + 0.5 * bright, 0.4 - 0.15 * bright, 0.18 + 0.12 * bright]
    return np.stack(mean), np.stack(width)


def _detect(log_energy: Array, steepness: Array, rng: np.random.Generator) -> Array:
    mean, width = _response(log_energy, steepness)
    noise = np.linalg.cholesky(_CORRELATION) @ rng.standard_normal(mean.shape)
    return np.column_stack([*np.exp(mean + width * noise), np.degrees(np.arccos(-steepness))])
