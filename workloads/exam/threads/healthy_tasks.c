/* A tree of tasks that the threads share well. */
#include "threads.h"

FUNCTION void visit(int depth) {
    if (depth == 0) {
        WORK(0.2);
        return;
    }
    for (int child = 0; child < 4; child++) {
#pragma omp task
        visit(depth - 1);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 15; step++) {
#pragma omp parallel
#pragma omp single
        visit(4);
        sum_residual();
    }
    return MPI_Finalize();
}
