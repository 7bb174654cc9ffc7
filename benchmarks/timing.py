"""Timing for all the benchmarks."""

import os
import subprocess
import sys
import time

# The kernel's own count for a child starts at its parent's size, so the child reports for itself.
_COMMAND = """
import sys
from mixinfer.cli import main
main(sys.argv[1:], standalone_mode=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def timed(function, *arguments, clock=time.perf_counter):
    """The function's result, and the seconds that it took."""
    start = clock()
    return function(*arguments), clock() - start


def one_time(function, *arguments):
    return timed(function, *arguments)[1]


def best_time(function, repeats=5):
    """The shortest of several runs in seconds, after one run that warms caches and compilers."""
    function()
    return min(one_time(function) for _ in range(repeats))


def run_command(words):
    """Run mixinfer in a fresh process, with cached bytecode as after an install. Returns its peak megabytes."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run([sys.executable, "-c", _COMMAND, *words], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return int(done.stdout.split()[-1]) / 1024


def readable(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def compare(task, ours, peer, theirs):
    print(f"| {task} | {readable(ours)} | {peer} | {readable(theirs)} | {theirs / ours:.3g}× |", flush=True)
