/* The excess is in a helper that a balanced caller uses too. */
#include "exam.h"

FUNCTION void multiply(void) { WORK(1); }

FUNCTION void assemble(int blocks) {
    for (int block = 0; block < blocks; block++) multiply();
}

FUNCTION void smooth(void) {
    for (int sweep = 0; sweep < 6; sweep++) multiply();
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 60; step++) {
        assemble(fixed ? 8 : rank == 1 ? 14 : 2);
        smooth();
        sum_residual();
    }
    return MPI_Finalize();
}
