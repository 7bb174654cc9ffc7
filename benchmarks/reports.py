"""A whole report on published workspaces, beside the time of their curves.

Run as ``python benchmarks/reports.py [NAME ...]``. It reads ../shared/published/workspaces.
"""

import sys
import tempfile
import time
from pathlib import Path

import mixinfer as mi

WORKSPACES = Path(__file__).resolve().parents[2] / "shared" / "published" / "workspaces"


def seconds(function, *arguments, **options):
    """By the clock, and of the processors."""
    wall, cpu = time.perf_counter(), time.process_time()
    function(*arguments, progress=False, **options)
    return time.perf_counter() - wall, time.process_time() - cpu


def main(names):
    print("| Workspace | Curve (s) | Report (s) | Aim (s) | CPU: curve, report | Figures | Page (MB) | Folder (MB) |")
    print("| --- " * 8 + "|")
    for name in names:
        model, observed = mi.read_workspace(WORKSPACES / f"{name}.json")
        model.marginal_likelihood(observed, progress=False)  # loads the compiled kernel
        curve = seconds(model.marginal_likelihood, observed)
        with tempfile.TemporaryDirectory() as scratch:
            report = seconds(mi.report, model, observed, folder := Path(scratch, "results"))
            sizes = {path: path.stat().st_size / 1e6 for path in folder.rglob("*.*")}
        times = f"{curve[0]:.1f} | {report[0]:.1f} | {10 * curve[0] + 15:.0f} | {curve[1]:.1f}, {report[1]:.1f}"
        figures = sum(path.suffix == ".pdf" for path in sizes)
        print(f"| {name} | {times} | {figures} | {sizes[folder / 'report.html']:.1f} | {sum(sizes.values()):.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["atlas_1Lbb", "atlas_rpv_trilepton"])
