"""One rank has three times the reacting cells. Transport is even."""
import math
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


class Reactor:
    def __init__(self, cells):
        self.cells = cells

    def react(self):
        heat = 0.0
        for cell in range(self.cells):
            heat += math.exp(-1.0 / (1 + cell % 97))
        return heat

    def transport(self):
        flux = 0
        for face in range(60_000):
            flux += face % 7
        return flux


def main():
    uneven = 210_000 if world.rank == 1 else 70_000
    reactor = Reactor(140_000 if "fixed" in sys.argv else uneven)
    for _ in range(50):
        world.allreduce(reactor.react() + reactor.transport())


main()
