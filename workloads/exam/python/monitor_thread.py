"""A helper thread polls in Python, and takes the GIL from the solver."""
import sys
import threading

from mpi4py import MPI

world = MPI.COMM_WORLD
finished = threading.Event()


def watch():
    if "fixed" in sys.argv:
        finished.wait()
    while not finished.is_set():
        pass


def relax():
    return sum(cell % 5 for cell in range(60_000))


def main():
    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in range(100):
        relax()
        world.Barrier()
    finished.set()
    watcher.join()


main()
