/* Two functions are uneven, on different ranks. The remedy balances the costlier. */
#include "exam.h"

FUNCTION void radiation(double columns) { WORK(columns); }
FUNCTION void land_surface(double points) { WORK(points); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 80; step++) {
        radiation(fixed ? 7 : rank == 1 ? 11 : 3);
        exchange_halo();
        land_surface(rank == 0 ? 4 : 1);
        sum_residual();
    }
    return MPI_Finalize();
}
