"""Write invented events for analysis.toml: astrophysical neutrinos over atmospheric ones, in a telescope."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

LOWEST, HIGHEST = 3.0, 7.0  # log10 of the true energy in GeV
TRUE_FLUX, TRUE_INDEX = 1.4, 2.4


def main(folder, size=100_000):
    rng = np.random.default_rng(1)
    folder.mkdir(exist_ok=True)

    def thrown():
        """Evenly in log energy. The exposure turns a flux at 100 TeV into events."""
        log_energy, cos_zenith = rng.uniform(LOWEST, HIGHEST, size), rng.uniform(-1, 0, size)
        energy = 10 ** (log_energy - 5)  # in units of 100 TeV
        exposure = 150 * (HIGHEST - LOWEST) / size * energy**2.6 / (1 + energy**0.7)
        atmospheric = 0.6 * exposure * energy**-3.7 / (0.4 + np.abs(cos_zenith))
        measured = {"log_energy": rng.normal(log_energy, 0.25), "cos_zenith": cos_zenith}
        return pd.DataFrame(measured | {"true_energy": 1e5 * energy, "exposure": exposure, "atmospheric": atmospheric})

    thrown().to_parquet(folder / "simulation.parquet")
    pool = thrown()
    rates = pool.atmospheric + TRUE_FLUX * pool.exposure * (pool.true_energy / 1e5) ** -TRUE_INDEX
    seen = pool.loc[pool.index.repeat(rng.poisson(rates)), ["log_energy", "cos_zenith"]]
    seen.to_parquet(folder / "data.parquet", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "events")
