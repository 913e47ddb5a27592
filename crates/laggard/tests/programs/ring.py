"""Objects, which mpi4py receives by matched probes, and buffers."""

import time
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
for step in range(10):
    if world.rank == 1:
        time.sleep(0.03)
        world.send({"step": step}, dest=0)
    else:
        assert world.recv(source=1) == {"step": step}
    world.Allreduce(MPI.IN_PLACE, array("d", [1.0, 2.0]))
