/* The boundaries are updated on one thread, between parallel sweeps. */
#include "threads.h"

FUNCTION void update_boundary(void) { WORK(0.4); }

FUNCTION void sweep(void) {
#pragma omp parallel for
    for (int row = 0; row < 20; row++) WORK(0.4);
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 80; step++) {
        sweep();
        if (fixed) {
#pragma omp parallel for
            for (int face = 0; face < 16; face++) update_boundary();
        } else {
            for (int face = 0; face < 16; face++) update_boundary();
        }
        sum_residual();
    }
    return MPI_Finalize();
}
