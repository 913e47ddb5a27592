"""One rank solves more blocks. All the time is in NumPy and LAPACK."""
import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
random = np.random.default_rng(1)
matrix = random.random((180, 180)) + 180 * np.eye(180)
values = random.random(40_000)


def eliminate(blocks):
    return sum(np.linalg.solve(matrix, matrix)[0, 0] for _ in range(blocks))


def median():
    return np.sort(values)[len(values) // 2]


def main():
    uneven = 5 if world.rank == 0 else 1
    blocks = 3 if "fixed" in sys.argv else uneven
    total = np.zeros(1)
    for _ in range(40):
        world.Allreduce(np.array([eliminate(blocks) + median()]), total)


main()
