/* Takes all of something that the probe needs too, and goes on calling MPI. */
#include "common.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void *call_mpi(void *unused) {
    for (int i = 0; i < 1000000; i++) MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    WORK(300);
    return unused;
}

static struct rlimit limit(int resource, rlim_t value) {
    struct rlimit old;
    CHECK(!getrlimit(resource, &old) && !setrlimit(resource, &(struct rlimit){value, old.rlim_max}));
    return old;
}

static pthread_barrier_t stage;

static void *call_when_told(void *unused) {
    pthread_barrier_wait(&stage);
    return call_mpi(unused);
}

/* Allows none of a resource from before the first call of a new thread. */
static void starve(int resource) {
    pthread_t thread;
    pthread_barrier_init(&stage, NULL, 2);
    CHECK(!pthread_create(&thread, NULL, call_when_told, NULL));
    struct rlimit old = limit(resource, 0);
    pthread_barrier_wait(&stage);
    pthread_join(thread, NULL);
    call_mpi(NULL);
    setrlimit(resource, &old);
}

FUNCTION void memory(void) { starve(RLIMIT_AS); }
FUNCTION void descriptors(void) { starve(RLIMIT_NOFILE); }

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

/* Prints how many threads it can have. The limit is the caller's. */
FUNCTION void threads(void) {
    pthread_t thread;
    int count = 0;
    while (count < 1000 && !pthread_create(&thread, NULL, idle, NULL)) count++;
    call_mpi(NULL);
    printf("threads %d\n", count);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    CASE(memory);
    CASE(descriptors);
    CASE(threads);
    return MPI_Finalize();
}
