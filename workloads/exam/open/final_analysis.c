/* After the last step, rank 0 alone evaluates the results. */
#include "exam.h"

FUNCTION void advance(void) { WORK(6); }
FUNCTION void evaluate(double share) { WORK(600 * share); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        advance();
        exchange_halo();
    }
    if (fixed || rank == 0) evaluate(fixed ? 0.5 : 1);
    return MPI_Finalize();
}
