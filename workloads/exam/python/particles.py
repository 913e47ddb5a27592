"""All ranks make many small lists, so the collector runs again and again."""
import gc
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


def emit():
    return [[[index], [0.0]] for index in range(100_000)]


def main():
    if "fixed" in sys.argv:
        gc.disable()
    for _ in range(20):
        world.allreduce(len(emit()))


main()
