/* A helper thread compresses output now and then, and its idling is no loss. */
#include "threads.h"
#include <pthread.h>
#include <semaphore.h>

static sem_t requests;

FUNCTION void solve(void) { WORK(10); }

FUNCTION void *compress(void *unused) {
    while (sem_wait(&requests) == 0) WORK(2);
    return unused;
}

int main(int argc, char **argv) {
    start(argc, argv);
    pthread_t helper;
    sem_init(&requests, 0, 0);
    pthread_create(&helper, NULL, compress, NULL);
    for (int step = 0; step < 80; step++) {
        solve();
        sem_post(&requests);
        sum_residual();
    }
    return MPI_Finalize();
}
