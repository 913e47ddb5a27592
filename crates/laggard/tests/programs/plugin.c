/* A shared library that calls MPI. */
#include "common.h"

FUNCTION void synchronise(void) { MPI_Barrier(WORLD); }

#ifdef OTHER
FUNCTION void OTHER(void) { MPI_Barrier(WORLD); }
#endif
