/* Delays that the thread which calls MPI does not run itself. */
#include "common.h"
#include <omp.h>

/* From a stand-in for the CUDA runtime. */
int cudaDeviceSynchronize(void);
int cudaMemcpy(void);

FUNCTION void assemble(void) { WORK(40); }

FUNCTION void on_a_worker(void) {
    for (int step = 0; step < 15; step++) {
#pragma omp parallel num_threads(2)
        if (rank == 1 && omp_get_thread_num() == 1) assemble();
        MPI_Barrier(WORLD);
    }
}

FUNCTION void on_the_gpu(void) {
    for (int step = 0; step < 15; step++) {
        if (rank == 1) cudaDeviceSynchronize(), cudaMemcpy();
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv) {
    start();
    CASE(on_a_worker);
    CASE(on_the_gpu);
    return MPI_Finalize();
}
