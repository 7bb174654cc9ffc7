"""Datacards against Combine's recorded results, and the cost of reading, of a card's curve and of other priors.

Usage: python benchmarks/datacards.py [cards] [archive] [priors] [split]. It reads ../shared, and reports CPU seconds.
"""

import csv
import json
import sys
import time
import warnings
from pathlib import Path

import mixinfer as mi

SHARED = Path(__file__).resolve().parents[2] / "shared"
CARDS, WORKSPACES = SHARED / "published" / "datacards", SHARED / "published" / "workspaces"


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def cards():
    with (SHARED / "reference" / "datacard_limits.csv").open() as file:
        recorded = {row["datacard"]: float(row["upper_limit_95"]) for row in csv.DictReader(file)}
    print("| Card | Parameters | Reading | Curve | Best fit | 95% limit | Against Combine's | Valid |")
    for path in sorted(CARDS.rglob("*.txt")):
        name = path.relative_to(CARDS).as_posix()
        (model, observed), reading = timed(mi.read_datacard, path, mass=200)
        curve, seconds = timed(model.marginal_likelihood, observed, progress=False)
        limit, best = curve.upper_limit(0.95), model.fit(observed).values["mu"]
        change = f"{limit / recorded[name] - 1:+.2%}" if name in recorded else ""
        cells = name, len(model.core.rows), f"{reading:.4f}", f"{seconds:.3f}", f"{best:.4f}", f"{limit:.4g}", change
        print("|", " | ".join(map(str, (*cells, curve.valid))), "|", flush=True)
    model, observed = mi.read_workspace(WORKSPACES / "cms_ttgamma_1l.json")
    print(f"ttgamma as a workspace: {timed(model.marginal_likelihood, observed, progress=False)[1]:.2f}")


def archive():
    (models, observed), reading = timed(mi.read_patchset, SHARED / "published" / "atlas_1Lbb_patchset.tar.gz")
    model, building = timed(models.__getitem__, (700, 200))
    seconds = timed(model.marginal_likelihood, observed, progress=False)[1]
    print(f"atlas_1Lbb: {reading:.2f} to read {len(models)} points, {building:.3f} to build one, {seconds:.2f} a curve")


def priors():
    model, observed = mi.read_workspace(WORKSPACES / "atlas_1Lbb.json")
    seconds = timed(model.marginal_likelihood, observed, progress=False)[1]
    result, table = timed(mi.prior_sensitivity, model, observed, progress=False)
    print(f"atlas_1Lbb: {table:.2f} for {len(result.table)} rows of priors, {table / seconds:.1f} times a curve")


def split():
    whole = json.loads((WORKSPACES / "atlas_1Lbb.json").read_text())
    halves = [mi.read_workspace(whole | {"channels": whole["channels"][start::2]}) for start in (0, 1)]
    joint = mi.JointModel([model for model, _ in halves], shared="*"), [observed for _, observed in halves]
    for name, (model, observed) in {"whole": mi.read_workspace(whole), "split and joined": joint}.items():
        curve, seconds = timed(model.marginal_likelihood, observed, progress=False)
        limit, height = curve.upper_limit(0.95), model.fit(observed).log_likelihood
        print(f"atlas_1Lbb, {name}: {seconds:.2f} a curve; limit {limit:.4g}; log L at the best fit {height:.5f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    # Imports and the loading of compiled code happen once, and belong to no one file.
    mi.read_datacard(CARDS / "template" / "datacard-2-template-analysis.txt")
    first, counts = mi.read_workspace(WORKSPACES / "atlas_stau_lowmass.json")
    first.marginal_likelihood(counts, progress=False)
    for job in sys.argv[1:] or ("cards", "archive", "priors", "split"):
        {"cards": cards, "archive": archive, "priors": priors, "split": split}[job]()
