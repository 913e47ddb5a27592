"""Even random walks in plain Python, with small pickled messages."""
import random

from mpi4py import MPI

world = MPI.COMM_WORLD


def walk(steps):
    path = [(0.0, 0.0)]
    for _ in range(steps):
        x, y = path[-1]
        path.append((x + random.gauss(0, 1), y + random.gauss(0, 1)))
    return path[-1]


def main():
    for _ in range(20):
        ends = [walk(200) for _ in range(200)]
        world.allgather({"rank": world.rank, "last": ends[-1]})


main()
