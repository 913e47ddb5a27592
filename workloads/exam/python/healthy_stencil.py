"""An even stencil in NumPy, with buffers for its messages."""
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank


def sweep(grid):
    for _ in range(20):
        grid[1:-1] = 0.5 * np.sqrt(grid[2:] ** 2 + grid[:-2] ** 2) + 0.1


def main():
    grid = np.ones((80, 100))
    for _ in range(1000):
        sweep(grid)
        world.Sendrecv(grid[1], other, recvbuf=grid[0], source=other)


main()
