/* Rank 0 has a little set-up and prints a line now and then. */
#include "exam.h"

FUNCTION void read_settings(void) { WORK(20); }
FUNCTION void advance(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    if (rank == 0) read_settings();
    for (int step = 0; step < 200; step++) {
        sum_residual();
        advance();
        if (rank == 0 && step % 10 == 0) printf("step %d: %g\n", step, sink);
    }
    return MPI_Finalize();
}
