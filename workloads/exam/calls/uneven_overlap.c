/* Rank 0 has more to compute, so large messages stand still too. Progress would gain nothing. */
#include "../open/exam.h"

enum { COUNT = 1 << 15 };
static double out[COUNT], in[COUNT];

FUNCTION void diffuse(void) { WORK(4); }
FUNCTION void react(void) { WORK(fixed ? 6 : rank == 0 ? 10 : 2); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 60; step++) {
        MPI_Request requests[2];
        MPI_Irecv(in, COUNT, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests);
        MPI_Isend(out, COUNT, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests + 1);
        diffuse();
        react();
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    }
    MPI_Finalize();
}
