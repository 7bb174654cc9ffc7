"""Timing for all the benchmarks."""

import time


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


def readable(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def compare(task, ours, peer, theirs):
    print(f"| {task} | {readable(ours)} | {peer} | {readable(theirs)} | {theirs / ours:.3g}× |", flush=True)
