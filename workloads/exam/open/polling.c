/* Rank 0 has more rays, and rank 1 waits for it in a loop of tests. */
#include "exam.h"

FUNCTION void trace_rays(int rays) { WORK(rays); }
FUNCTION void shade(void) { WORK(3); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 90; step++) {
        double own = step, sum;
        MPI_Request request;
        shade();
        trace_rays(fixed ? 7 : rank == 0 ? 11 : 3);
        MPI_Iallreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
