"""The ranks own alternate columns of an HDF5 dataset.

The remedy gives each a block of rows.
"""

import sys

import h5py
import numpy
from mpi4py import MPI

SIDE = 300
world = MPI.COMM_WORLD


def write_snapshot(file, name, values):
    dataset = file.create_dataset(name, (SIDE, SIDE), "f8")
    rows = SIDE // world.size
    if "fixed" in sys.argv:
        first = world.rank * rows
        dataset[first:first + rows, :] = values.reshape(rows, SIDE)
    else:
        dataset[:, world.rank::world.size] = values.reshape(SIDE, rows)


def main():
    values = numpy.ones(SIDE * SIDE // world.size)
    with h5py.File("snapshots.h5", "w", driver="mpio", comm=world) as file:
        for step in range(8):
            write_snapshot(file, f"step{step}", values)


main()
