/* Calls whose numbers and payloads are known, with the arguments that trip tools up. */
#include "common.h"
#include <pthread.h>
#include <sys/wait.h>

#pragma GCC diagnostic ignored "-Wstringop-overflow"
#define NO_TYPE MPI_DATATYPE_NULL
static int out[64], in[64];

FUNCTION void messages(void) {
    MPI_Request requests[40];
    MPI_Status status;
    int count, flag = 0, polls = 0;
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 3, MPI_INT, !rank, rank, in, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 3 && status.MPI_SOURCE == !rank && status.MPI_TAG == !rank);
    MPI_Sendrecv_replace(in, 5, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE);

    /* Small sends finish at once, and then all have the same handle. */
    for (int i = 0; i < 20; i++) MPI_Isend(out, 1, MPI_INT, !rank, i % 3, WORLD, &requests[i]);
    for (int i = 0; i < 20; i++) MPI_Irecv(in + i, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[20 + i]);
    MPI_Waitall(40, requests, MPI_STATUSES_IGNORE);

    MPI_Send_init(out, 2, MPI_INT, !rank, 0, WORLD, &requests[0]);
    MPI_Recv_init(in, 2, MPI_INT, !rank, 0, WORLD, &requests[1]);
    for (int i = 0; i < 10; i++) MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);

    /* Nothing can arrive before the barrier, so a test that blocked would hang. */
    MPI_Irecv(in, 1, MPI_INT, !rank, 0, WORLD, &requests[0]);
    for (; polls < 100000; polls++) MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE), CHECK(!flag);
    MPI_Barrier(WORLD);
    MPI_Rsend(out, 1, MPI_INT, !rank, 0, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

/* Every argument that MPI says is ignored is invalid here. */
FUNCTION void ignored_arguments(void) {
    int counts[2] = {2, 2}, places[2] = {0, 2}, root = rank == 0;
    MPI_Allgather(MPI_IN_PLACE, 999, NO_TYPE, in, 2, MPI_INT, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 999, NO_TYPE, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 999, NO_TYPE, in, 2, MPI_INT, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, NO_TYPE, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, in, counts, (int[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_INT}, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    if (root) {
        MPI_Gather(MPI_IN_PLACE, 999, NO_TYPE, in, 2, MPI_INT, 0, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, 999, NO_TYPE, in, counts, places, MPI_INT, 0, WORLD);
        MPI_Scatter(out, 2, MPI_INT, MPI_IN_PLACE, 999, NO_TYPE, 0, WORLD);
        MPI_Scatterv(out, counts, places, MPI_INT, MPI_IN_PLACE, 999, NO_TYPE, 0, WORLD);
    } else {
        MPI_Gather(out, 2, MPI_INT, NULL, 999, NO_TYPE, 0, WORLD);
        MPI_Gatherv(out, 2, MPI_INT, NULL, NULL, NULL, NO_TYPE, 0, WORLD);
        MPI_Scatter(NULL, 999, NO_TYPE, in, 2, MPI_INT, 0, WORLD);
        MPI_Scatterv(NULL, NULL, NULL, NO_TYPE, in, 2, MPI_INT, 0, WORLD);
    }
}

/* The library hands out one handle again and again, for communicators in which ranks differ. */
FUNCTION void reused_handles(void) {
    for (int i = 0; i < 50; i++) {
        MPI_Comm comm;
        int own;
        if (i % 3) MPI_Comm_split(WORLD, 0, i % 2 ? rank : -rank, &comm);
        else MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_rank(comm, &own);
        if (own) MPI_Ssend(out, 1, MPI_INT, 0, i, comm);
        else MPI_Recv(in, 1, MPI_INT, 1, i, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
    }
}

FUNCTION void children(void) {
    pid_t child = fork();
    if (!child) exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(system("true") == 0);
    MPI_Barrier(WORLD);
}

static void *exchange(void *tag) {
    for (int i = 0, word = 0; i < 200; i++)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, !rank, (long)tag, !rank, (long)tag, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static pthread_barrier_t initialised;

static void *early(void *unused) {
    pthread_setname_np(pthread_self(), "odd) name 1");
    pthread_barrier_wait(&initialised);
    return exchange(unused);
}

static void *complete(void *request) {
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void) {
    pthread_t first, second;
    int provided;
    pthread_barrier_init(&initialised, NULL, 2);
    pthread_create(&first, NULL, early, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(WORLD, &rank);
    pthread_barrier_wait(&initialised);
    pthread_create(&second, NULL, exchange, (void *)1);
    exchange((void *)2);
    pthread_join(first, NULL), pthread_join(second, NULL);
    for (int i = 0; i < 10000; i++) {
        MPI_Request request;
        MPI_Irecv(in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(out, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        pthread_create(&first, NULL, complete, &request);
        pthread_join(first, NULL);
    }
}

FUNCTION void late(void) { usleep(200000); }

/* Only rank 0 pauses. Messages, requests and collectives cross both ends of the pause. */
FUNCTION void paused(void) {
    MPI_Request before, during;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &before);
    if (rank == 0) MPI_Pcontrol(0);
    MPI_Send(out, 1, MPI_INT, !rank, 0, WORLD);
    MPI_Wait(&before, MPI_STATUS_IGNORE);
    for (int i = 0; i < 20000; i++) {
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &during);
        MPI_Send(out, 1, MPI_INT, !rank, 0, WORLD);
        MPI_Wait(&during, MPI_STATUS_IGNORE);
        if (i % 100 == 0) MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    }
    MPI_Irecv(in, 1, MPI_INT, !rank, 0, WORLD, &during);
    if (rank == 0) MPI_Pcontrol(1);
    if (rank == 1) late();
    MPI_Send(out, 1, MPI_INT, !rank, 0, WORLD);
    MPI_Wait(&during, MPI_STATUS_IGNORE);
    if (rank == 1) late();
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    CASE(threads);
    else start();
    CASE(messages);
    CASE(ignored_arguments);
    CASE(reused_handles);
    CASE(children);
    CASE(paused);
    return MPI_Finalize();
}
