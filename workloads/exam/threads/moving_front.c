/* The costly cells are on another thread at each step, in a region that has even loops too. */
#include "threads.h"

FUNCTION void advect(void) { WORK(0.1); }
FUNCTION void react(int is_burning) { WORK(is_burning ? 0.6 : 0.05); }

FUNCTION void advance(int step) {
#pragma omp parallel
    {
#pragma omp for
        for (int cell = 0; cell < 40; cell++) advect();
#pragma omp for schedule(static, fixed ? 1 : 20)
        for (int cell = 0; cell < 40; cell++) react(cell / 20 == step % 2);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 70; step++) {
        advance(step);
        sum_residual();
    }
    return MPI_Finalize();
}
