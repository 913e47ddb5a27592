/* Like bulk.c, but for a set time, and it tells when each message arrived.
 * usage: stream SECONDS [MESSAGE_BYTES]
 * Rank 1 prints a line for each message: the wall clock, and the bytes so far. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { IN_FLIGHT = 8, MORE = 0, LAST = 1 };

static int finish(MPI_Request *request) {
    MPI_Status status;
    for (int done; MPI_Test(request, &done, &status), !done;) usleep(200);
    return status.MPI_TAG;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, bytes = argc > 2 ? atoi(argv[2]) : 60000;
    char *buffers = calloc(IN_FLIGHT, bytes);
    MPI_Request requests[IN_FLIGHT];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int slot = 0; slot < IN_FLIGHT; slot++) requests[slot] = MPI_REQUEST_NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    double end = MPI_Wtime() + atof(argv[1]);
    /* The last message in each slot says so. */
    for (long i = 0, ended = 0; ended < IN_FLIGHT; i++) {
        int slot = i % IN_FLIGHT, tag = finish(&requests[slot]);
        char *buffer = buffers + (long)slot * bytes;
        if (rank == 0) {
            tag = MPI_Wtime() < end ? MORE : LAST;
            MPI_Isend(buffer, bytes, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[slot]);
        } else if (tag != LAST) {
            MPI_Irecv(buffer, bytes, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[slot]);
        }
        ended += tag == LAST;
        if (rank == 1 && i >= IN_FLIGHT) {
            struct timespec now;
            clock_gettime(CLOCK_REALTIME, &now);
            printf("%.4f %ld\n", now.tv_sec + now.tv_nsec * 1e-9, (i - IN_FLIGHT + 1) * bytes);
        }
    }
    for (int slot = 0; slot < IN_FLIGHT; slot++) finish(&requests[slot]);
    return MPI_Finalize();
}
