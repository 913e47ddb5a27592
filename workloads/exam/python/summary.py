"""Rank 0 works out statistics in a generator while the other waits."""
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


def moments(samples):
    for sample in samples:
        yield (sample % 11) ** 2 * 0.5


def advance():
    total = 0
    for cell in range(150_000):
        total += cell % 3
    return total


def summarise(samples):
    return sum(moments(samples))


def main():
    for _ in range(50):
        world.allreduce(advance())
        if "fixed" in sys.argv:
            world.allreduce(summarise(range(world.rank, 150_000, 2)))
        else:
            world.bcast(summarise(range(150_000)) if world.rank == 0 else None)


main()
