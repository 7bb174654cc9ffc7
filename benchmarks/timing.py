"""Wall-clock timing for all the benchmarks."""

import time


def best_time(function, repeats=5):
    """The shortest of several runs in seconds, after one run that warms caches and compilers."""
    function()
    return min(one_time(function) for _ in range(repeats))


def one_time(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def readable(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def compare(task, ours, peer, theirs):
    print(f"| {task} | {readable(ours)} | {peer} | {readable(theirs)} | {theirs / ours:.3g}× |", flush=True)
