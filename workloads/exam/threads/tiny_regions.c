/* A region is opened for each short row. */
#include "threads.h"

#ifndef ROWS
#define ROWS 8000
#endif

FUNCTION void smooth(int rows, double units) {
    for (int row = 0; row < rows; row++) {
#pragma omp parallel for
        for (int half = 0; half < 2; half++) WORK(units);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 50; step++) {
        if (fixed) smooth(1, ROWS * 0.001);
        else smooth(ROWS, 0.001);
        sum_residual();
    }
    return MPI_Finalize();
}
