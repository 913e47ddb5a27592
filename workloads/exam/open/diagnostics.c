/* At every fiftieth of many short steps, rank 0 alone computes the spectra. */
#include "exam.h"

FUNCTION void spectra(double share) { WORK(3 * share); }
FUNCTION void advance(void) { WORK(0.06); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 1; step <= 10000; step++) {
        advance();
        if (step % 50 == 0 && (fixed || rank == 0)) spectra(fixed ? 0.5 : 1);
        sum_residual();
    }
    return MPI_Finalize();
}
