/* Rank 0 takes results from any source, as they come. */
#include "common.h"

int main(void) {
    start();
    for (int i = 0, result = 0; i < 5 * (rank ? 1 : size - 1); i++)
        if (rank) MPI_Send(&result, 1, MPI_INT, 0, 0, WORLD);
        else MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
