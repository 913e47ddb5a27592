/* One program with two roles: rank 1 does the long-range forces, which take longer. */
#include "exam.h"

FUNCTION void pair_forces(void) { WORK(5); }
FUNCTION void integrate(void) { WORK(1); }
FUNCTION void long_range_forces(void) { WORK(fixed ? 6 : 12); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        if (rank == 1) {
            long_range_forces();
        } else {
            pair_forces();
            integrate();
        }
        exchange_halo();
    }
    return MPI_Finalize();
}
