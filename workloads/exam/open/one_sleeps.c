/* Rank 1 sleeps at each step, and the other waits for it. */
#include "exam.h"

FUNCTION void check_steering(void) {
    if (!fixed) usleep(5000);
}

FUNCTION void advance(void) { WORK(7); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        advance();
        if (rank == 1) check_steering();
        exchange_halo();
    }
    return MPI_Finalize();
}
