"""The whole analysis: its speed on large files, and the calibration of the chain with its training.

Run as ``python benchmarks/analysis.py speed [FOLDER]``, or with ``calibration [TRIALS]``.
Files already in FOLDER are used again.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import best_time, one_time, run_command

from mixinfer.cli import main as mixinfer

ROWS, FEW = 10_000_000, 100_000
# The sample that is large, and its columns.
CASES = {
    "observed": ("--observed {large} --background {folder}/background.npy --unweighted", ["score"]),
    "background": ("--observed {folder}/few.npy --background {large} --unweighted", ["score"]),
    "weighted background": (
        "--observed {folder}/few.npy --background {large} --background-weight weight",
        ["score", "weight"],
    ),
}


def write_files(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq
    import uproot

    rng = np.random.default_rng(0)
    for name, shift in (("signal", 2), ("background", 0), ("few", 0)):
        np.save(folder / f"{name}.npy", rng.normal(shift, 1, FEW))
    events = {"score": rng.normal(size=ROWS), "weight": rng.lognormal(size=ROWS)}
    pq.write_table(pa.table(events), folder / "large.parquet")
    with uproot.recreate(folder / "large.root") as file:
        tree = file.mktree("events", dict.fromkeys(events, float))
        for start in range(0, ROWS, 250_000):
            tree.extend({name: values[start : start + 250_000] for name, values in events.items()})


def library_read(path, columns):
    import pyarrow.parquet as pq
    import uproot

    if path.suffix == ".parquet":
        return [column.to_numpy() for column in pq.read_table(path, columns=columns).columns]
    with uproot.open(path) as file:
        return file["events"].arrays(filter_name=columns, library="np")


def quietly(command):
    with contextlib.redirect_stdout(io.StringIO()):
        mixinfer(command, standalone_mode=False)


def speed(folder):
    if not (folder / "large.root").exists():
        write_files(folder)
    print("| Ten million rows of | File | Read (s) | Analysis (s) | Ratio | Peak memory (MB) |")
    print("| --- " * 6 + "|")
    small = f"analyze --signal {folder}/signal.npy --background {folder}/background.npy --observed {folder}/few.npy"
    print(f"| none | | | {best_time(lambda: quietly(small.split())):.3f} | | |")
    for case, (options, columns) in CASES.items():
        for large in (folder / "large.parquet", folder / "large.root"):
            command = f"analyze --signal {folder}/signal.npy {options.format(large=large, folder=folder)}".split()
            rounds = [(one_time(library_read, large, columns), one_time(quietly, command)) for _ in range(3)]
            theirs, ours = np.min(rounds, axis=0)
            times = f"{theirs:.3f} | {ours:.3f} | {ours / theirs:.1f}"
            print(f"| {case} | {large.suffix[1:]} | {times} | {run_command(command):.0f} |", flush=True)


def calibration(trials):
    """Every trial draws a new simulation and trains anew, with a classifier that overfits it badly."""
    from sklearn.tree import DecisionTreeClassifier

    from mixinfer.analysis.chain import analyze
    from mixinfer.models.binned import BinnedModel

    b, s, shift = 2000, 100, np.array([2.0, 0, 0])
    tree = DecisionTreeClassifier(min_samples_leaf=5)
    print("| Split | False peaks | Coverage of the 90% limit |\n| --- | --- | --- |")
    for name, split in (("3 folds", {}), ("Half held out", {"holdout": 0.5}), ("None, for contrast", None)):
        rng, false_peaks, covered = np.random.default_rng(0), 0, 0
        for trial in range(trials):
            signal, background = rng.normal(size=(2000, 3)) + shift, rng.normal(size=(2000, 3))
            empty = rng.normal(size=(rng.poisson(b), 3))
            mixed = np.vstack([empty, rng.normal(size=(rng.poisson(s), 3)) + shift])
            if split is None:
                fit = tree.set_params(random_state=trial).fit(np.vstack([signal, background]), np.arange(4000) < 2000)
                scores = [fit.predict_proba(each)[:, 1] for each in (signal, background, empty, mixed)]
                model = BinnedModel(*scores[:2], b=b)
                without, with_signal = map(model.marginal_likelihood, scores[2:])
            else:
                result = analyze(signal, background, empty, classifier=tree, model="bins", b=b, seed=trial, **split)
                without, with_signal = (
                    result.curve,
                    result.models["bins"].marginal_likelihood(result.scorer(mixed)),
                )
            false_peaks += without.log_ratio(without.peak) > np.log(8)
            covered += with_signal.posterior().upper_limit(0.9) >= s
        print(f"| {name} | {false_peaks / trials:.1%} | {covered / trials:.1%} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed", kept]:
            speed(Path(kept))
        case ["speed"]:
            with tempfile.TemporaryDirectory() as scratch:
                speed(Path(scratch))
        case ["calibration", *count]:
            calibration(int(count[0]) if count else 400)
        case _:
            sys.exit(__doc__)
