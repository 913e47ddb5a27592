/* Uses the machine well or badly: resources CASE CPUS_OF_RANK_0 CPUS_OF_RANK_1 [GPU_OF_EACH_RANK]
   A rank's CPUs are numbers with commas between them. */
#include "common.h"
#include <pthread.h>
#include <sched.h>

#define SECONDS 1.5

/* Takes steps of equal work on all ranks until the time is up. */
static void steps(void (*step)(void)) {
    double began = MPI_Wtime(), used = cpu_seconds();
    for (int more = 1; more;) {
        step();
        more = MPI_Wtime() - began < SECONDS;
        MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_MIN, WORLD);
    }
    double share = (cpu_seconds() - used) / (MPI_Wtime() - began), least;
    MPI_Reduce(&share, &least, 1, MPI_DOUBLE, MPI_MIN, 0, WORLD);
    if (rank == 0) printf("least_share_of_a_cpu %f\n", least);
}

FUNCTION static void compute(void) { WORK(40); }
static void even(void) { steps(compute); }

static void nothing(void) {}
static void chatty(void) { steps(nothing); }

static void parallel(void) {
#pragma omp parallel num_threads(2)
    compute();
}
static void openmp(void) { steps(parallel); }

static void *keep_computing(void *unused) {
    for (;;) compute();
    return unused;
}

static void pthreads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, keep_computing, NULL);
    even();
}

static void memory(void) {
    size_t bytes = 250 << 20;
    volatile char *block = malloc(bytes);
    for (size_t i = 0; i < bytes; i += 4096) block[i] = 1;
    usleep(1500000);
    free((char *)block);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void *contend(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static void *rest(void *name) {
    static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&own);
    while (pthread_cond_wait(&never, &own) == 0) {}
    return NULL;
}

/* Two threads are blocked on a lock for two seconds, and a third has nothing to do. */
static void locks(void) {
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, contend, "a) R (b");
    pthread_create(&thread, NULL, contend, "contender");
    pthread_create(&thread, NULL, rest, "resting");
    sleep(2);
}

static void ring(void) {
    char data[100] = {0}, got[100];
    for (int i = 0; i <= rank; i++) MPI_Bsend(data, 100, MPI_CHAR, (rank + 1) % size, 0, WORLD);
    for (int i = 0; i <= (rank + size - 1) % size; i++)
        MPI_Recv(got, 100, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    static char buffer[4096];
    start();
    MPI_Buffer_attach(buffer, sizeof buffer);
    if (argc > 2 + rank) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        for (char *cpu = strtok(argv[2 + rank], ","); cpu; cpu = strtok(NULL, ","))
            CPU_SET(atoi(cpu), &cpus);
        CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    }
    if (argc > 4) {
        FILE *users = fopen("gpu-users", "a");
        fprintf(users, "%c %d\n", argv[4][rank], getpid());
        fclose(users);
    }
    CASE(even);
    CASE(chatty);
    CASE(openmp);
    CASE(pthreads);
    CASE(memory);
    CASE(locks);
    CASE(ring);
    MPI_Finalize();
}
