/* Planted waits between hosts. The testbed's hosts share the wall clock, and messages carry the time
 * of their sending, so the program knows how long it truly waited. */
#include "common.h"
#include <signal.h>

enum { STEPS = 80 };
static double waited;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

FUNCTION static void dawdle(int milliseconds) { usleep(milliseconds * 1000); }

static void send_after(int milliseconds, int to) {
    dawdle(milliseconds);
    double sent = now();
    MPI_Send(&sent, 1, MPI_DOUBLE, to, 0, WORLD);
}

FUNCTION static void receive(int from) {
    double sent, entered = now();
    MPI_Recv(&sent, 1, MPI_DOUBLE, from, 0, WORLD, MPI_STATUS_IGNORE);
    if (sent > entered) waited += sent - entered;
}

static void tell(void) {
    printf("waited_%d %f\n", rank, waited);
    fflush(stdout);
}

/* A token goes round, and rank 1 holds it longest. */
static void ring(void) {
    for (int step = 0; step < STEPS; step++) {
        if (rank > 0) receive(rank - 1);
        send_after(rank == 1 ? 6 : 1, (rank + 1) % size);
        if (rank == 0) receive(size - 1);
    }
    tell();
}

static void one_way(void) {
    for (int step = 0; step < STEPS; step++) rank == 1 ? send_after(5, 0) : receive(1);
    tell();
}

/* The messages are early, so none tells the latency. */
static void backlog(void) {
    for (int step = 0; step < STEPS; step++) rank == 1 ? send_after(1, 0) : (dawdle(5), receive(1));
    tell();
}

static void killed(void) {
    ring();
    if (rank == 0) receive(1);
    sleep(2);
    raise(SIGKILL);
}

/* Prints what the user asked the launcher to pass on. */
static void environment(void) {
    const char *own = getenv("OWN"), *preload = getenv("LD_PRELOAD");
    printf("own=%s preload=%d\n", own ? own : "", preload && strstr(preload, "libanl"));
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    start();
    CASE(ring);
    CASE(one_way);
    CASE(backlog);
    CASE(killed);
    CASE(environment);
    return MPI_Finalize();
}
