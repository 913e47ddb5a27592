/* The ranks update their tables one after the other, between barriers. */
#include "exam.h"

FUNCTION void update_table(void) { WORK(8); }
FUNCTION void advance(void) { WORK(5); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 50; step++) {
        advance();
        for (int turn = 0; turn < ranks; turn++) {
            if (turn == (fixed ? 0 : rank)) update_table();
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    return MPI_Finalize();
}
