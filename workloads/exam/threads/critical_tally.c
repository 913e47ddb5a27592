/* Each history is scored inside a critical section. */
#include "threads.h"

FUNCTION void track(void) { WORK(0.05); }
FUNCTION void score(void) { WORK(0.25); }

FUNCTION void transport(void) {
#pragma omp parallel for
    for (int history = 0; history < 100; history++) {
        track();
        if (fixed) {
            score();
        } else {
#pragma omp critical
            score();
        }
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 35; step++) {
        transport();
        sum_residual();
    }
    return MPI_Finalize();
}
