/* A large message is under way while its sender computes and tests it often. */
#include "../open/exam.h"

enum { COUNT = 1 << 15, SLICES = 400 };
static double out[COUNT], in[COUNT];

FUNCTION void advance(MPI_Request *requests) {
    for (int slice = 0, done; slice < SLICES; slice++) {
        WORK(10.0 / SLICES);
        MPI_Testall(2, requests, &done, (MPI_Status[2]){0});
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 80; step++) {
        MPI_Request requests[2];
        MPI_Irecv(in, COUNT, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests);
        MPI_Isend(out, COUNT, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests + 1);
        advance(requests);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    }
    MPI_Finalize();
}
