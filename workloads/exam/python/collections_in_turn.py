"""The ranks collect a large heap equally often, but in different steps."""
import gc
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


def advance():
    return sum(cell % 3 for cell in range(100_000))


def tidy(step):
    turn = 0 if "fixed" in sys.argv else 2 * world.rank
    if step % 4 == turn:
        gc.collect()


def main():
    gc.disable()
    mesh = [[node] for node in range(400_000)]
    for step in range(60):
        advance()
        tidy(step)
        world.Barrier()
    return len(mesh)


main()
