"""How the peers are timed, which is how `husk bench` does it."""

import argparse
import math
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable

Step = Callable[[], object]
MOST_SINGLE_RUNS = 10000


def add_timing_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--wait", action="store_true", help="print a line when ready; time after input ends")


def thread_count() -> int:
    """PoCL uses every hardware thread, so the peer gets them too."""
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("OMP_NUM_THREADS") or threads or 1)


def resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_run(step: Step, wait: Step, steps: int) -> float:
    """In ms a step, with one wait at the end."""
    start = time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return (time.perf_counter() - start) / steps * 1e3


def time_runs(step: Step, wait: Step, steps: int, seconds: float, most: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < most and (len(times) < 3 or time.perf_counter() < end):
        times.append(time_run(step, wait, steps))
    return sorted(times)


def measure(args: argparse.Namespace, step: Step, wait: Step, infers: bool) -> dict[str, float]:
    """The median over runs of many steps; for inference, also the median and the tail of single ones."""
    if args.wait:
        step()
        print("ready", flush=True)
        sys.stdin.read()
    time_run(step, wait, 3)
    steps = 1
    while time_run(step, wait, steps) * steps < 1e3 * args.seconds / 16.5:
        steps *= 2
    result = {"step_ms": statistics.median(time_runs(step, wait, steps, args.seconds, 11))}
    if infers:
        times = time_runs(step, wait, 1, args.seconds, MOST_SINGLE_RUNS)
        result |= {"median_ms": statistics.median(times), "p99_ms": times[math.ceil(0.99 * len(times)) - 1]}
    return result
