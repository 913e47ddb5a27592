/* One thread sorts in a single block, and the others wait at its end. */
#include "threads.h"

FUNCTION void push(void) { WORK(0.4); }
FUNCTION void sort_bin(void) { WORK(0.4); }

FUNCTION void advance(void) {
#pragma omp parallel
    {
#pragma omp for
        for (int bin = 0; bin < 20; bin++) push();
        if (fixed) {
#pragma omp for
            for (int bin = 0; bin < 16; bin++) sort_bin();
        } else {
#pragma omp single
            for (int bin = 0; bin < 16; bin++) sort_bin();
        }
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 80; step++) {
        advance();
        sum_residual();
    }
    return MPI_Finalize();
}
