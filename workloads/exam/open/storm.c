/* In the middle third of the run, rank 1 has all the clouds. */
#include "exam.h"

FUNCTION void microphysics(double clouds) { WORK(clouds); }
FUNCTION void dynamics(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 120; step++) {
        dynamics();
        if (step >= 40 && step < 80) microphysics(fixed ? 6 : 1 + 10 * rank);
        sum_residual();
    }
    return MPI_Finalize();
}
