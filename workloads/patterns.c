/* The ways in which programs communicate, one at a time: steps of work, each with one exchange.
 * usage: patterns PATTERN STEPS WORK_MICROSECONDS BYTES [SKEW]
 * Ranks send to the next in a ring, or are paired, 0 with 1 and so on. A negative time of work is
 * slept, so that there may be more ranks than cores. SKEW moves that share of the work from odd to
 * even ranks; a negative one moves it back and forth from step to step. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { WINDOW = 4 };

static int rank, ranks, peer, next, previous, bytes;
static char *out, *in;
static double seconds;

/* By the clock, so that its length does not depend on the machine's other load. */
__attribute__((noipa)) static void work(double share) {
    if (seconds < 0) usleep(-1e6 * share * seconds);
    for (double end = MPI_Wtime() + share * seconds; MPI_Wtime() < end;)
        for (volatile int i = 0; i < 500; i = i + 1) {}
}

static void post(MPI_Request *requests, int slot) {
    MPI_Irecv(in + slot * bytes, bytes, MPI_BYTE, previous, slot, WORLD, &requests[2 * slot]);
    MPI_Isend(out, bytes, MPI_BYTE, next, slot, WORLD, &requests[2 * slot + 1]);
}

static void finish(MPI_Request *requests, int count) {
    MPI_Status statuses[2 * WINDOW];
    MPI_Waitall(count, requests, statuses);
}

static void pingpong(void) {
    if (rank % 2) MPI_Recv(in, bytes, MPI_BYTE, peer, 0, WORLD, IGNORE);
    work(1), MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
    if (rank % 2 == 0) MPI_Recv(in, bytes, MPI_BYTE, peer, 0, WORLD, IGNORE);
}

static void sendrecv(void) {
    work(1), MPI_Sendrecv(out, bytes, MPI_BYTE, next, 0, in, bytes, MPI_BYTE, previous, 0, WORLD, IGNORE);
}

static void overlap(void) {
    MPI_Request requests[2];
    post(requests, 0), work(1), finish(requests, 2);
}

static void window(void) {
    MPI_Request requests[2 * WINDOW];
    work(1);
    for (int slot = 0; slot < WINDOW; slot++) post(requests, slot);
    finish(requests, 2 * WINDOW);
}

static void persistent(void) {
    static MPI_Request requests[2];
    static int is_made;
    if (!is_made++) {
        MPI_Recv_init(in, bytes, MPI_BYTE, previous, 0, WORLD, &requests[0]);
        MPI_Send_init(out, bytes, MPI_BYTE, next, 0, WORLD, &requests[1]);
    }
    work(0.5), MPI_Startall(2, requests), work(0.5), finish(requests, 2);
}

/* Tests ten times during its work, and then until it is done. */
static void polling(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int done = 0;
    post(requests, 0);
    for (int i = 0; i < 10; i++) work(0.1), MPI_Testall(2, requests, &done, statuses);
    while (!done) usleep(50), MPI_Testall(2, requests, &done, statuses);
}

static void one_way(void) {
    work(1);
    if (rank % 2) MPI_Recv(in, bytes, MPI_BYTE, peer, 0, WORLD, IGNORE);
    else MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
}

static void synchronous(void) {
    work(1);
    if (rank % 2) MPI_Recv(in, bytes, MPI_BYTE, peer, 0, WORLD, IGNORE);
    else MPI_Ssend(out, bytes, MPI_BYTE, peer, 0, WORLD);
}

static void allreduce(void) { work(1), MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD); }

static void alltoall(void) { work(1), MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD); }

static void rooted(void) {
    MPI_Bcast(in, bytes, MPI_BYTE, 0, WORLD), work(1);
    MPI_Reduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, 0, WORLD);
}

static void iallreduce(void) {
    MPI_Request request;
    MPI_Iallreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    work(1), MPI_Wait(&request, IGNORE);
}

/* Both neighbours in the ring at once. */
static void halo(void) {
    MPI_Request requests[4];
    work(1);
    MPI_Irecv(in, bytes, MPI_BYTE, previous, 0, WORLD, &requests[0]);
    MPI_Irecv(in + bytes, bytes, MPI_BYTE, next, 1, WORLD, &requests[1]);
    MPI_Isend(out, bytes, MPI_BYTE, next, 0, WORLD, &requests[2]);
    MPI_Isend(out, bytes, MPI_BYTE, previous, 1, WORLD, &requests[3]);
    finish(requests, 4);
}

/* A sweep up the ranks and one down, each in a pipeline of three blocks. */
static void wavefront(void) {
    int below = rank ? previous : MPI_PROC_NULL, above = next ? next : MPI_PROC_NULL;
    for (int block = 0; block < 6; block++) {
        MPI_Recv(in, bytes, MPI_BYTE, block < 3 ? below : above, 0, WORLD, IGNORE);
        work(1), MPI_Send(out, bytes, MPI_BYTE, block < 3 ? above : below, 0, WORLD);
    }
}

/* A step of conjugate gradients: a halo, and two dot products. */
static void solver(void) {
    halo();
    for (int i = 0; i < 2; i++) work(0.25), MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

/* Partners at distances 1, 2, 4 and so on. */
static void butterfly(void) {
    for (int distance = 1; distance < ranks; distance *= 2) {
        int other = (rank ^ distance) < ranks ? rank ^ distance : MPI_PROC_NULL;
        work(1), MPI_Sendrecv(out, bytes, MPI_BYTE, other, 0, in, bytes, MPI_BYTE, other, 0, WORLD, IGNORE);
    }
}

/* All send their results to rank 0, which answers each with a word. */
static void incast(void) {
    work(1);
    if (rank) MPI_Sendrecv(out, bytes, MPI_BYTE, 0, 0, in, 8, MPI_BYTE, 0, 0, WORLD, IGNORE);
    for (int i = 1; !rank && i < ranks; i++) MPI_Recv(in, bytes, MPI_BYTE, i, 0, WORLD, IGNORE);
    for (int i = 1; !rank && i < ranks; i++) MPI_Send(out, 8, MPI_BYTE, i, 0, WORLD);
}

static void barrier(void) { work(1), MPI_Barrier(WORLD); }

static void allgather(void) { work(1), MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD); }

static void reduce_scatter(void) {
    work(1), MPI_Reduce_scatter_block(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void scatter_gather(void) {
    MPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, 0, WORLD), work(1);
    MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, 0, WORLD);
}

#define PATTERN(name) {#name, name}
static const struct { const char *name; void (*step)(void); } patterns[] = {
    PATTERN(pingpong),   PATTERN(sendrecv),  PATTERN(overlap),        PATTERN(window),
    PATTERN(persistent), PATTERN(polling),   PATTERN(one_way),        PATTERN(synchronous),
    PATTERN(allreduce),  PATTERN(alltoall),  PATTERN(rooted),         PATTERN(iallreduce),
    PATTERN(halo),       PATTERN(wavefront), PATTERN(solver),         PATTERN(butterfly),
    PATTERN(incast),     PATTERN(barrier),   PATTERN(reduce_scatter), PATTERN(allgather),
    PATTERN(scatter_gather)};

int main(int argc, char **argv) {
    void (*step)(void) = NULL;
    for (size_t i = 0; argc > 4 && i < sizeof patterns / sizeof *patterns; i++)
        if (!strcmp(argv[1], patterns[i].name)) step = patterns[i].step;
    if (!step) return fprintf(stderr, "usage: patterns PATTERN STEPS WORK_MICROSECONDS BYTES [SKEW]\n"), 2;
    MPI_Init(&argc, &argv), MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    peer = (rank ^ 1) < ranks ? rank ^ 1 : MPI_PROC_NULL, bytes = atoi(argv[4]);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    out = calloc(ranks + WINDOW, bytes), in = calloc(ranks + WINDOW, bytes);
    double skew = argc > 5 ? atof(argv[5]) : 0;
    MPI_Barrier(WORLD);
    for (int i = 0, steps = atoi(argv[2]); i < steps; i++) {
        seconds = atof(argv[3]) * 1e-6 * (1 + ((rank + (skew < 0 ? i : 0)) % 2 ? -skew : skew));
        step();
    }
    return MPI_Finalize();
}
