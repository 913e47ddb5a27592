/* Every rank computes a table before MPI_Init. The remedy does without it. */
#include "exam.h"

FUNCTION void tabulate(void) { WORK(fixed ? 0 : 700); }
FUNCTION void advance(void) { WORK(5); }

int main(int argc, char **argv) {
    read_variant(argc, argv);
    tabulate();
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        advance();
        sum_residual();
    }
    return MPI_Finalize();
}
