/* The root of a reduction has more samples, so the other rank runs ahead and waits at the end. */
#include "exam.h"

FUNCTION void sample_paths(int paths) { WORK(paths); }
FUNCTION void tally(void) { WORK(2); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int batch = 0; batch < 50; batch++) {
        double own = batch, sum;
        sample_paths(fixed ? 16 : rank == 0 ? 24 : 8);
        tally();
        MPI_Reduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
