/* Compiled code that Python calls, and that calls MPI. */
#include <mpi.h>
#include <unistd.h>

int synchronise(int rank) {
  if (rank == 1) usleep(20000);
  return MPI_Barrier(MPI_COMM_WORLD) + 1;
}
