/* The ways in which programs communicate, one at a time: steps of work, each with one exchange.
 * usage: patterns PATTERN STEPS WORK_MICROSECONDS BYTES [SKEW]
 * Ranks are paired, 0 with 1 and so on. SKEW moves that share of the work from odd to even ranks;
 * a negative one moves it back and forth from step to step. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { WINDOW = 4 };

static int rank, peer, bytes;
static char *out, *in;
static double seconds;

/* By the clock, so that its length does not depend on the machine's other load. */
__attribute__((noipa)) static void work(double share) {
    for (double end = MPI_Wtime() + share * seconds; MPI_Wtime() < end;)
        for (volatile int i = 0; i < 500; i = i + 1) {}
}

static void post(MPI_Request *requests, int slot) {
    MPI_Irecv(in + slot * bytes, bytes, MPI_BYTE, peer, slot, WORLD, &requests[2 * slot]);
    MPI_Isend(out, bytes, MPI_BYTE, peer, slot, WORLD, &requests[2 * slot + 1]);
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
    work(1), MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, WORLD, IGNORE);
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
        MPI_Recv_init(in, bytes, MPI_BYTE, peer, 0, WORLD, &requests[0]);
        MPI_Send_init(out, bytes, MPI_BYTE, peer, 0, WORLD, &requests[1]);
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

#define PATTERN(name) {#name, name}
static const struct { const char *name; void (*step)(void); } patterns[] = {
    PATTERN(pingpong),   PATTERN(sendrecv), PATTERN(overlap), PATTERN(window),
    PATTERN(persistent), PATTERN(polling),  PATTERN(one_way), PATTERN(synchronous),
    PATTERN(allreduce),  PATTERN(alltoall), PATTERN(rooted),  PATTERN(iallreduce)};

int main(int argc, char **argv) {
    void (*step)(void) = NULL;
    for (size_t i = 0; argc > 4 && i < sizeof patterns / sizeof *patterns; i++)
        if (!strcmp(argv[1], patterns[i].name)) step = patterns[i].step;
    if (!step) return fprintf(stderr, "usage: patterns PATTERN STEPS WORK_MICROSECONDS BYTES [SKEW]\n"), 2;
    int ranks;
    MPI_Init(&argc, &argv), MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    peer = (rank ^ 1) < ranks ? rank ^ 1 : MPI_PROC_NULL, bytes = atoi(argv[4]);
    out = calloc(ranks + WINDOW, bytes), in = calloc(ranks + WINDOW, bytes);
    double skew = argc > 5 ? atof(argv[5]) : 0;
    MPI_Barrier(WORLD);
    for (int i = 0, steps = atoi(argv[2]); i < steps; i++) {
        seconds = atof(argv[3]) * 1e-6 * (1 + ((rank + (skew < 0 ? i : 0)) % 2 ? -skew : skew));
        step();
    }
    return MPI_Finalize();
}
