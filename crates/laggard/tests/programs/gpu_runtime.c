/* Stands in for the CUDA runtime, which spins while a kernel runs and sleeps through a copy. */
#include "common.h"

int cudaDeviceSynchronize(void) {
    WORK(15);
    return 0;
}

int cudaMemcpy(void) {
    usleep(15000);
    return 0;
}
