"""Write invented ntuples for analysis.toml: a search for missing energy, with a control region for top quarks."""

import sys
from pathlib import Path

import numpy as np
import uproot

LUMINOSITY = 140  # per fb
# The cross-section in fb, the slope of the missing energy in GeV, and the mean number of b jets.
PROCESSES = {"signal": (0.5, 260, 0.3), "ttbar": (40, 55, 1.7), "wjets": (18, 70, 0.15), "diboson": (2, 95, 0.3)}
TRUE_FACTORS = {"signal": 0, "ttbar": 1.15, "wjets": 1, "diboson": 1}


def events(process, size, rng):
    _, slope, b_jets = PROCESSES[process]
    return {"met": 150 + rng.exponential(slope, size), "n_bjets": rng.binomial(2, b_jets / 2, size).astype(np.int32)}


def write(path, columns):
    with uproot.recreate(path) as file:
        file.mktree("events", {name: values.dtype for name, values in columns.items()}).extend(columns)


def main(folder, size=40_000):
    rng, data = np.random.default_rng(1), []
    folder.mkdir(exist_ok=True)
    for process, (cross_section, _, _) in PROCESSES.items():
        columns = events(process, size, rng)
        columns["genWeight"] = rng.choice([1.0, -1.0], size, p=[0.9, 0.1]) / 0.8
        write(folder / f"{process}.root", columns)
        data.append(events(process, rng.poisson(TRUE_FACTORS[process] * cross_section * LUMINOSITY), rng))
    write(folder / "data.root", {name: np.concatenate([each[name] for each in data]) for name in data[0]})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "events")
