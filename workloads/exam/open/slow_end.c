/* Every rank frees its tree node by node after MPI_Finalize. The remedy just exits. */
#include "exam.h"

FUNCTION void free_tree(void) { WORK(fixed ? 0 : 700); }
FUNCTION void advance(void) { WORK(5); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        advance();
        sum_residual();
    }
    MPI_Finalize();
    free_tree();
    return 0;
}
