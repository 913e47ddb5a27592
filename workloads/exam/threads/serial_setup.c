/* The mesh is built once, on one thread. */
#include "threads.h"

FUNCTION void build_mesh(void) {
#pragma omp parallel for if (fixed)
    for (int block = 0; block < 50; block++) WORK(8);
}

FUNCTION void sweep(void) {
#pragma omp parallel for
    for (int row = 0; row < 20; row++) WORK(1);
}

int main(int argc, char **argv) {
    start(argc, argv);
    build_mesh();
    for (int step = 0; step < 50; step++) {
        sweep();
        sum_residual();
    }
    return MPI_Finalize();
}
