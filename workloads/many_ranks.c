/* A job in which each rank does the same however many there are: it passes messages round a ring.
 * usage: many_ranks [split]
 * With `split` it also does so in communicators of every other rank, in reverse and out of order.
 * Rank 1 prints its private resident memory. Ranks sleep while they wait, so that many fit on a core. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void ring(MPI_Comm comm) {
    int rank, size, token;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
    MPI_Irecv(&token, 1, MPI_INT, (rank + size - 1) % size, 0, comm, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, 0, comm, &requests[1]);
    for (int done; MPI_Testall(2, requests, &done, statuses), !done;) usleep(20000);
}

static void ring_in_split(int colour, int key) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm);
    ring(comm);
    MPI_Comm_free(&comm);
}

static void print_memory(void) {
    char line[256];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (long kibibytes; file && fgets(line, sizeof line, file);)
        if (sscanf(line, "Anonymous: %ld", &kibibytes) == 1) printf("private_kib %ld\n", kibibytes);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 3; round++) ring(MPI_COMM_WORLD);
    if (argc > 1) ring_in_split(rank % 2, rank), ring_in_split(0, -rank), ring_in_split(0, rank * rank % 37);
    if (rank == 1) print_memory();
    return MPI_Finalize();
}
