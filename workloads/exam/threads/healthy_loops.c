/* Even loops, with a short critical section and a nested region that stays on its thread. */
#include "threads.h"

static double total;

FUNCTION void relax(void) {
#pragma omp parallel for
    for (int cell = 0; cell < 4; cell++) WORK(0.05);
}

FUNCTION void sweep(void) {
#pragma omp parallel
    {
#pragma omp for schedule(dynamic)
        for (int row = 0; row < 200; row++) relax();
#pragma omp critical
        total += sink;
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 40; step++) {
        sweep();
        sum_residual();
    }
    return MPI_Finalize();
}
