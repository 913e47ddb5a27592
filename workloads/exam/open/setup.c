/* Rank 0 builds the whole mesh before the first step. */
#include "exam.h"

FUNCTION void build_mesh(double share) { WORK(600 * share); }
FUNCTION void advance(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    if (fixed || rank == 0) build_mesh(fixed ? 0.5 : 1);
    int cells = 0;
    MPI_Bcast(&cells, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int step = 0; step < 100; step++) {
        advance();
        sum_residual();
    }
    return MPI_Finalize();
}
