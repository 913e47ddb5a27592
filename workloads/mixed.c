/* One job of a mix, on two ranks: steps of work, each closed by a message to the other rank and one back.
 * usage: mixed STEPS WORK_MICROSECONDS BYTES_THERE BYTES_BACK [START]
 * It sleeps for its work and between polls, so that many jobs contend for a network and not for cores.
 * With BYTES_BACK below 0, rank 0 only streams. START is the wall-clock second at which all jobs begin. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { IN_FLIGHT = 4, POLL_MICROSECONDS = 200 };

static double wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void finish(int count, MPI_Request *requests) {
    for (int done; MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE), !done;) usleep(POLL_MICROSECONDS);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, steps = atoi(argv[1]), work = atoi(argv[2]), bytes[2] = {atoi(argv[3]), atoi(argv[4])};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int streams = bytes[1] < 0, own = bytes[rank], other = bytes[!rank];
    size_t room = bytes[0] > bytes[1] ? bytes[0] : bytes[1];
    char *out = calloc(1, room), *in = calloc(IN_FLIGHT, room);
    MPI_Request requests[IN_FLIGHT];
    for (int slot = 0; slot < IN_FLIGHT; slot++) requests[slot] = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, requests), finish(1, requests);
    double early = argc > 5 ? atof(argv[5]) - wall_clock() : 0;
    if (early < 0) return fprintf(stderr, "started %.2f s late\n", -early), MPI_Abort(MPI_COMM_WORLD, 1);
    usleep(early * 1e6);

    double start = wall_clock();
    for (int i = 0; i < steps; i++) {
        int slot = streams ? i % IN_FLIGHT : 0;
        if (work) usleep(work);
        if (streams) finish(1, &requests[slot]);
        if (other >= 0) MPI_Irecv(in + slot * room, other, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[slot]);
        if (own >= 0) MPI_Isend(out, own, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[slot + !streams]);
        if (!streams) finish(2, requests);
    }
    finish(IN_FLIGHT, requests);
    if (rank == 1) printf("seconds %.4f\n", wall_clock() - start);
    MPI_Ibarrier(MPI_COMM_WORLD, requests), finish(1, requests);
    return MPI_Finalize();
}
