/* A message so large that it is still under way when its sender has done its work. */
#include "../open/exam.h"

enum { CELLS = 1 << 23, CHANGED = 1 << 10 };
static double field[CELLS];

FUNCTION void advance(void) { WORK(6); }

FUNCTION void receive_field(void) {
    MPI_Recv(field, CELLS, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(argc, argv);
    memset(field, 1, sizeof field);
    for (int step = 0; step < 50; step++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0) {
            MPI_Isend(field, fixed ? CHANGED : CELLS, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request);
        } else {
            receive_field();
        }
        advance();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
