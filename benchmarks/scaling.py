"""Each feature's time and memory at its usual size and at ten times that.

python benchmarks/scaling.py python|commands [PATTERN]
"""

import contextlib
import os
import re
import sys
import tempfile
import tracemalloc
from functools import partial

from scaling_searches import COMMANDS, PYTHON
from timing import one_time, readable, run_command


def best_of_few(function):
    """Three runs, or fewer if they have taken three seconds."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        times.append(one_time(function))
    return min(times)


def in_python(job, k):
    """Seconds, and the megabytes that Python and NumPy allocate."""
    function = job(k)
    if k == 1:
        function()  # imports
    seconds = best_of_few(function)  # first, since the larger job may import more
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def as_process(job, k):
    """Seconds from start to exit, and the peak resident megabytes."""
    run = partial(run_command, job(k).split())
    peak = run()
    return best_of_few(run), peak


if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"
    measure, jobs = {"python": (in_python, PYTHON), "commands": (as_process, COMMANDS)}[sys.argv[1]]
    print("| Feature and usual size | Time | At 10× | Growth | Memory (MB) | At 10× | Growth |\n" + "| --- " * 7 + "|")
    for name in filter(re.compile("".join(sys.argv[2:])).search, jobs):
        results = []
        for k in (1, 10):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                results.append(measure(jobs[name], k))
        (time, memory), (more_time, more_memory) = results
        times = f"{readable(time)} | {readable(more_time)} | {more_time / time:.1f}×"
        print(f"| {name} | {times} | {memory:.1f} | {more_memory:.1f} | {more_memory / memory:.1f}× |", flush=True)
