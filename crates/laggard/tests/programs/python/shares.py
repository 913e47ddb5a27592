"""Spends its time in several ways, and prints the CPU seconds of each."""
import time

import numpy as np
from mpi4py import MPI


def loop():
    total = 0
    for index in range(150_000):
        total += index % 3


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def recursion():
    fibonacci(22)


def squares():
    for index in range(60_000):
        yield index * index


def generator():
    sum(squares())


def library(values=np.random.default_rng(1).random(100_000)):
    np.sort(values)


def generated(name, count):
    names = {}
    exec(f"def {name}():\n for _ in range({count}): pass", names)
    names.pop(name)()


PARTS = {
    "loop": loop,
    "recursion": recursion,
    "generator": generator,
    "library": library,
    "made_long": lambda: generated("made_long", 400_000),
    "made_tiny": lambda: generated("made_tiny", 40_000),
}


def main():
    seconds = dict.fromkeys(PARTS, 0.0)
    while sum(seconds.values()) < 6:
        for name, part in PARTS.items():
            start = time.thread_time()
            part()
            seconds[name] += time.thread_time() - start
    MPI.COMM_WORLD.Barrier()
    for name, spent in seconds.items():
        print(name, spent)


main()
