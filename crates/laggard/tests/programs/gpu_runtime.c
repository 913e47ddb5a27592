/* Stands in for the CUDA runtime, which first spins and then sleeps while a kernel runs. */
#include "common.h"

int cudaDeviceSynchronize(void) {
    WORK(15);
    usleep(15000);
    return 0;
}
