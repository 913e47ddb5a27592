"""The ranks exchange their halos as pickled lists."""
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank


def exchange(halo):
    if "fixed" in sys.argv:
        world.Sendrecv_replace(halo, other, source=other)
        return halo
    return world.sendrecv(halo, other, source=other)


def smooth(halo):
    return sum(value * 0.5 for value in halo[:40_000])


def main():
    halo = [0.5 * cell for cell in range(200_000)]
    if "fixed" in sys.argv:
        halo = array("d", halo)
    for _ in range(100):
        halo = exchange(halo)
        smooth(halo)


main()
