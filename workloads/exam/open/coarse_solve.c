/* At each step, rank 0 solves the coarse problem while the other waits. */
#include "exam.h"

FUNCTION void smooth(void) { WORK(5); }
FUNCTION void solve_coarse(double share) { WORK(7 * share); }

int main(int argc, char **argv) {
    start(argc, argv);
    double own = 1, coarse = 0;
    for (int step = 0; step < 100; step++) {
        smooth();
        MPI_Reduce(&own, &coarse, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
        if (fixed || rank == 0) solve_coarse(fixed ? 0.5 : 1);
        MPI_Bcast(&coarse, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
