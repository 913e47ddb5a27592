/* At every twentieth step, rank 1 has most of the regridding. */
#include "exam.h"

FUNCTION void regrid(double patches) { WORK(patches); }
FUNCTION void advance(void) { WORK(3); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 1; step <= 160; step++) {
        advance();
        if (step % 20 == 0) regrid(fixed ? 50 : rank == 1 ? 90 : 10);
        exchange_halo();
    }
    return MPI_Finalize();
}
