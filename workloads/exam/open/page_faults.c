/* Rank 1 maps its buffer anew at each step, and pays for the page faults. */
#include "exam.h"

#include <sys/mman.h>

enum { BYTES = 12 << 20, PAGE = 4096 };

FUNCTION void fill_buffer(void) {
    static char *buffer;
    if (!buffer) {
        buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(buffer, BYTES, MADV_NOHUGEPAGE);
    }
    for (long at = 0; at < BYTES; at += PAGE) buffer[at] = 1;
    if (!fixed && rank == 1) {
        munmap(buffer, BYTES);
        buffer = NULL;
    }
}

FUNCTION void convolve(void) { WORK(7); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 90; step++) {
        fill_buffer();
        convolve();
        sum_residual();
    }
    return MPI_Finalize();
}
