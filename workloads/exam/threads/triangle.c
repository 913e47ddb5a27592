/* A static schedule gives the long rows of a triangle to the last thread. */
#include "threads.h"
#include <omp.h>

FUNCTION void pair_forces(void) {
#pragma omp parallel for schedule(runtime)
    for (int row = 0; row < 100; row++) WORK(row * 0.003);
}

FUNCTION void integrate(void) {
#pragma omp parallel for
    for (int row = 0; row < 100; row++) WORK(0.03);
}

int main(int argc, char **argv) {
    start(argc, argv);
    omp_set_schedule(omp_sched_static, fixed ? 1 : 0);
    for (int step = 0; step < 70; step++) {
        pair_forces();
        integrate();
        sum_residual();
    }
    return MPI_Finalize();
}
