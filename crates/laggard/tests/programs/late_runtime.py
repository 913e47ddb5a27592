"""FUNCTION LIBRARY...: once MPI runs, loads each library and calls into it."""

import ctypes
import sys

from mpi4py import MPI

MPI.COMM_WORLD.Barrier()
for library in sys.argv[2:]:
    getattr(ctypes.CDLL(library), sys.argv[1])()
