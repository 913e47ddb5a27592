/* What a tool adds to calls of several kinds. Run on two ranks, with and without the tool.
 * Prints a line for each kind: its name, and the nanoseconds of one operation in the best round.
 * The last line is the nanoseconds in each millisecond for which a busy loop is interrupted. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 15 };

static int rank;

static void send_nowhere(void) { MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD); }

/* One call at the end of each of 2^forks paths. */
__attribute__((noinline)) static int fork_paths(int forks) {
    volatile int left = 0, right = 0;
    if (forks == 0) {
        send_nowhere();
    } else {
        left = fork_paths(forks - 1);
        right = fork_paths(forks - 1);
    }
    return left + right;
}

__attribute__((noinline)) static int descend(int depth, int forks, int calls) {
    volatile int result = 0;
    if (depth > 0) result = descend(depth - 1, forks, calls);
    for (int made = 0; depth == 0 && made < calls; made += 1 << forks) fork_paths(forks);
    return result;
}

static void paths_16(int calls) { descend(10, 4, calls); }
static void paths_32(int calls) { descend(10, 5, calls); }
static void paths_4096(int calls) { descend(100, 12, calls); }

/* One operation is a message one way, which has a call at each end. */
static void ping_pong(int messages) {
    double word = 0;
    for (int i = 0; i < messages; i++) {
        if (i % 2 == rank) MPI_Send(&word, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(&word, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void allreduce(int calls) {
    double own = 1, sum;
    while (calls--) MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void datatype(int types) {
    while (types--) {
        MPI_Datatype type;
        MPI_Type_vector(4, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Type_free(&type);
    }
}

/* The work ends by the clock, so this has the call's cost and hides the interruptions. */
static void apart_60us(int calls) {
    while (calls--) {
        for (double end = MPI_Wtime() + 60e-6; MPI_Wtime() < end;) {}
        send_nowhere();
    }
}

static void measure(const char *name, void (*kind)(int), int operations) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        kind(operations);
        double seconds = MPI_Wtime() - start;
        if (seconds < best) best = seconds;
    }
    if (rank == 0) printf("%s %.1f\n", name, best / operations * 1e9);
}

/* Longer jumps of the clock are another process's doing, or a hypervisor's. */
static void measure_interruptions(double seconds) {
    double lost = 0, now = MPI_Wtime();
    for (double end = now + seconds; now < end;) {
        double before = now;
        now = MPI_Wtime();
        if (now - before > 0.5e-6 && now - before < 200e-6) lost += now - before;
    }
    if (rank == 0) printf("interrupted %.0f\n", lost / seconds * 1e6);
}

/* With an argument it only loops for that many seconds, or with a second one takes only the deep paths. */
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 1) {
        measure("paths_16", paths_16, 32768);
        measure("paths_32", paths_32, 32768);
        measure("ping_pong", ping_pong, 20000);
        measure("allreduce", allreduce, 20000);
        measure("datatype", datatype, 10000);
        measure("apart_60us", apart_60us, 500);
    } else if (argc == 2) {
        measure_interruptions(atof(argv[1]));
    } else {
        measure("paths_4096", paths_4096, 16384);
    }
    return MPI_Finalize();
}
