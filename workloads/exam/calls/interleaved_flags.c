/* Exchanges one byte of each cell through a datatype, where an array of its own would be contiguous. */
#include "../open/exam.h"

enum { CELLS = 1 << 19, CELL_BYTES = 8 };
static char own[CELLS * CELL_BYTES], others[CELLS * CELL_BYTES];

FUNCTION void mark_cells(void) { WORK(4); }

FUNCTION void exchange_flags(MPI_Datatype flags) {
    MPI_Sendrecv(own, 1, flags, 1 - rank, 0, others, 1, flags, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_Datatype flags;
    MPI_Type_vector(CELLS, 1, fixed ? 1 : CELL_BYTES, MPI_CHAR, &flags);
    MPI_Type_commit(&flags);
    for (int step = 0; step < 80; step++) {
        mark_cells();
        exchange_flags(flags);
    }
    MPI_Type_free(&flags);
    MPI_Finalize();
}
