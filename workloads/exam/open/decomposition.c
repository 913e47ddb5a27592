/* Rank 0 has three quarters of the cells, so all its functions take longer. */
#include "exam.h"

FUNCTION void momentum(double share) { WORK(6 * share); }
FUNCTION void pressure(double share) { WORK(7 * share); }
FUNCTION void turbulence(double share) { WORK(4 * share); }
FUNCTION void energy(double share) { WORK(3 * share); }

int main(int argc, char **argv) {
    start(argc, argv);
    double share = fixed ? 0.5 : rank == 0 ? 0.75 : 0.25;
    for (int step = 0; step < 80; step++) {
        momentum(share);
        exchange_halo();
        pressure(share);
        sum_residual();
        turbulence(share);
        energy(share);
        exchange_halo();
    }
    return MPI_Finalize();
}
