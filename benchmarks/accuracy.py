"""The curves' true errors, against integrals that share no code with the direct integrator.

python benchmarks/accuracy.py random shapes pymc
"""

import logging
import sys
from pathlib import Path

import numpy as np
from curves import shape_case

import mixinfer as mi

sys.path.extend(str(Path(__file__).resolve().parents[1] / "tests" / each) for each in ("", "models", "inference"))
import plain


def report(name, errors, stated):
    errors, stated = np.array(errors), np.array(stated)
    print(
        f"| {name} | {len(errors)} | {errors.max():.2g} | {stated.max():.2g} | {(errors > stated).sum()} |",
        flush=True,
    )


def random():
    from test_binned import random_histograms
    from test_counting import random_case

    for name, make in (
        ("Counts with random priors", random_case),
        ("Random bins with finite simulation", random_histograms),
    ):
        cases = (make(np.random.default_rng([1, seed])) for seed in range(100))
        report(
            name,
            *zip(*((plain.worst_error(curve, exact, 8), curve.error) for curve, exact in cases), strict=True),
        )


def against_pymc(name, model, observed):
    direct = model.marginal_likelihood(observed, method="direct")
    sampled = model.marginal_likelihood(observed, method="pymc", tolerance=0.03, progress=False)
    report(
        f"{name}, against PyMC",
        [plain.worst_error(direct, sampled.log_ratio)],
        [direct.error + sampled.error],
    )


def shapes():
    against_pymc("30 bins with 20 shapes", *shape_case())


def pymc():
    from test_pymc import UNLIKE_MODELS

    for make in UNLIKE_MODELS:
        model, name, exact = make()
        curve = mi.marginalize(model, name, progress=False)
        report(
            f"`marginalize`: {make.__name__.replace('_', ' ')}",
            [plain.worst_error(curve, exact)],
            [curve.error],
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Cases | Number | Largest error | Largest stated | Above the stated |\n| --- | --- | --- | --- | --- |")
    for part in sys.argv[1:] or ["random", "shapes", "pymc"]:
        globals()[part]()
