/* Another tool on the profiling interface, which counts barriers. */
#include "common.h"

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    int code = PMPI_Barrier(comm);
    return barriers++, code;
}

int MPI_Finalize(void) {
    printf("barriers %d\n", barriers);
    return PMPI_Finalize();
}
