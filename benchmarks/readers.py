"""Ten million rows through read_columns, beside each library's own read of the same columns.

Run as ``python benchmarks/readers.py [FOLDER]``. Files already in FOLDER are used again.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import uproot
from timing import best_time, compare, one_time

from mixinfer.files import read_columns
from mixinfer.samples.ordering import ascending, by_score

ROWS = 10_000_000
COLUMNS = ["score", "weight"]
FILES = ["events.parquet", "tree.root", "rntuple.root"]
PEAK_MEMORY = f"""
import sys
from mixinfer.files import read_columns
read_columns(sys.argv[1], {COLUMNS})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def write_files(folder):
    rng = np.random.default_rng(0)
    events = {"score": rng.random(ROWS), "weight": rng.lognormal(size=ROWS), "unused": np.zeros(ROWS)}
    pq.write_table(pa.table(events), folder / "events.parquet")
    parts = [{name: events[name][start : start + 250_000] for name in events} for start in range(0, ROWS, 250_000)]
    with uproot.recreate(folder / "tree.root") as tree, uproot.recreate(folder / "rntuple.root") as rntuple:
        tree.mktree("events", dict.fromkeys(events, float))
        rntuple.mkrntuple("events", dict.fromkeys(events, np.dtype(float)))
        for part in parts:
            tree["events"].extend(part)
            rntuple["events"].extend(part)


def arrow_table(path):
    return pq.read_table(path, columns=COLUMNS)


def arrow_to_numpy(path):
    return [column.to_numpy() for column in arrow_table(path).columns]


def uproot_arrays(path):
    with uproot.open(path) as file:
        return file["events"].arrays(filter_name=COLUMNS, library="np")


def main(folder):
    if not all((folder / name).exists() for name in FILES):
        write_files(folder)
    print("| File | Peer | Peer (s) | read_columns (s) | Ratio | Peak memory (MB) |\n" + "| --- " * 6 + "|")
    parquet, tree, rntuple = (folder / name for name in FILES)
    for path, peer in [
        (parquet, arrow_to_numpy),
        (parquet, arrow_table),
        (tree, uproot_arrays),
        (rntuple, uproot_arrays),
    ]:
        rounds = [(one_time(peer, path), one_time(read_columns, path, COLUMNS)) for _ in range(5)]
        theirs, ours = np.min(rounds, axis=0)
        megabytes = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, path])) / 1024
        times = f"{theirs:.3f} | {ours:.3f} | {ours / theirs:.2f}"
        print(f"| {path.name} | {peer.__name__} | {times} | {megabytes:.0f} |")


def sorting():
    """The package's own ordering of weighted events, beside NumPy's."""
    scores, weights = np.random.default_rng(0).lognormal(size=(2, ROWS))
    compare("Indices in order", best_time(lambda: ascending(scores), 3), "`np.argsort`", one_time(np.argsort, scores))
    ours = best_time(lambda: by_score(scores, weights), 3)
    compare("With ties broken by weight", ours, "`np.lexsort`", one_time(np.lexsort, (weights, scores)))


if __name__ == "__main__":
    sorting()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
