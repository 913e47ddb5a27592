/* Both ranks start a large sum. Rank 1 needs it at once, and rank 0 computes before it looks again. */
#include "../open/exam.h"

enum { COUNT = 1 << 15, SLICES = 100 };
static double own[COUNT], sum[COUNT];

FUNCTION void apply_gradient(void) { WORK(10); }

FUNCTION void next_batch(MPI_Request *request) {
    for (int slice = 0, done; slice < SLICES; slice++) {
        WORK(10.0 / SLICES);
        if (fixed) MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40; step++) {
        MPI_Request request;
        MPI_Iallreduce(own, sum, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        if (rank == 0) next_batch(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 1) apply_gradient();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
