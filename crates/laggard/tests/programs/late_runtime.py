"""Loads each library that it is given once MPI runs, and calls a function of it: FUNCTION LIBRARY..."""

import ctypes
import sys

from mpi4py import MPI

MPI.COMM_WORLD.Barrier()
for library in sys.argv[2:]:
    getattr(ctypes.CDLL(library), sys.argv[1])()
