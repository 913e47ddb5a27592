/* Exchanges the whole array where its edge would do. */
#include "../open/exam.h"

enum { CELLS = 1 << 21, EDGE = 1 << 10 };
static double own[CELLS], others[CELLS];

FUNCTION void smooth(void) { WORK(4); }

FUNCTION void exchange_field(void) {
    int count = fixed ? EDGE : CELLS;
    MPI_Sendrecv(own, count, MPI_DOUBLE, 1 - rank, 0, others, count, MPI_DOUBLE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(argc, argv);
    memset(own, 1, sizeof own);
    for (int step = 0; step < 80; step++) {
        smooth();
        exchange_field();
    }
    MPI_Finalize();
}
