/* One task of each step is far larger than the others. */
#include "threads.h"

FUNCTION void factor_front(double size) { WORK(size); }
FUNCTION void factor_leaf(void) { WORK(0.3); }

FUNCTION void factor(void) {
#pragma omp parallel
#pragma omp single
    {
        for (int leaf = 0; leaf < 20; leaf++) {
#pragma omp task
            factor_leaf();
        }
#pragma omp taskwait
        for (int part = 0; part < (fixed ? 20 : 1); part++) {
#pragma omp task
            factor_front(fixed ? 0.5 : 10);
        }
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 70; step++) {
        factor();
        sum_residual();
    }
    return MPI_Finalize();
}
