/* Hangs in many ways, or only seems to. */
#include "common.h"
#include <pthread.h>

static int data[1 << 20];

FUNCTION static void cycle(void) {
    MPI_Recv(data, 1, MPI_INT, (rank + 1) % size, 10 + rank, WORLD, MPI_STATUS_IGNORE);
}

FUNCTION static void sends(void) { MPI_Send(data, 1 << 20, MPI_INT, 1 - rank, 5, WORLD); }

/* The wait is for the wrong tag. Another receive is open, but is not waited for. */
FUNCTION static void requests(void) {
    MPI_Request other, open[2];
    MPI_Status statuses[2];
    MPI_Irecv(data, 1, MPI_INT, 1 - rank, 1, WORLD, &other);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 1, WORLD);
    MPI_Isend(data + 2, 1, MPI_INT, 1 - rank, 2, WORLD, open);
    MPI_Irecv(data + 3, 1, MPI_INT, 1 - rank, 3, WORLD, open + 1);
    MPI_Waitall(2, open, statuses);
}

FUNCTION static void absent(void) {
    if (rank != 1) MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
}

FUNCTION static void mismatch(void) {
    if (rank == 0) MPI_Barrier(WORLD);
    else MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
}

FUNCTION static void astray(void) {
    if (rank == 1) for (;;) WORK(1000);
    MPI_Barrier(WORLD);
}

/* The same, in a collective with a root, after one rank has paused its recording. */
FUNCTION static void paused(void) {
    if (rank == 0) MPI_Pcontrol(0);
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Pcontrol(1);
    if (rank == 1) for (;;) WORK(1000);
    MPI_Gather(&rank, 1, MPI_INT, data, 1, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
}

FUNCTION static void slow(void) {
    double began = MPI_Wtime();
    while (rank == 0 && MPI_Wtime() - began < 2) WORK(10);
    if (rank == 0) sleep(2);
    MPI_Barrier(WORLD);
}

static void *send_late(void *unused) {
    sleep(4);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 11 - rank, WORLD);
    return unused;
}

/* The main threads wait for each other, but other threads will send. */
FUNCTION static void helped(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, send_late, NULL);
    cycle();
    pthread_join(thread, NULL);
}

static MPI_Win make_window(void) {
    MPI_Win window;
    MPI_Win_create(data, 64, 4, MPI_INFO_NULL, WORLD, &window);
    return window;
}

FUNCTION static void unwritten(void) {
    MPI_File file;
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 0) MPI_File_write_at_all(file, 0, data, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

FUNCTION static void open_epoch(MPI_Win window) { MPI_Win_fence(0, window); }

/* A library may take the last fence of one rank for the MPI_Win_free of the other. */
FUNCTION static void fence(void) {
    MPI_Win window = make_window();
    if (rank == 0) open_epoch(window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FUNCTION static void unposted(void) {
    MPI_Win window = make_window();
    MPI_Group all, other;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        MPI_Put(data, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Barrier(WORLD);
}

/* Each rank waits for the other's access before it makes its own. */
FUNCTION static void exposed(void) {
    MPI_Win window = make_window();
    MPI_Group all, other;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    MPI_Win_post(other, 0, window);
    MPI_Win_wait(window);
}

FUNCTION static void take(int target, MPI_Win window) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(&rank, 1, MPI_INT, target, 0, 1, MPI_INT, window);
    MPI_Win_flush(target, window);
}

FUNCTION static void locks(void) {
    MPI_Win window = make_window();
    take(rank, window);
    MPI_Barrier(WORLD);
    take(1 - rank, window);
}

FUNCTION static void duplicate(MPI_Comm *copy) { MPI_Comm_dup(WORLD, copy); }

FUNCTION static void communicators(void) {
    MPI_Comm copy;
    duplicate(&copy);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, rank == 0 ? WORLD : copy);
}

FUNCTION static void rounds(void) {
    for (int round = rank; round < 3; round++) MPI_Barrier(WORLD);
}

/* Enough calls of several kinds to pass a small size limit. */
FUNCTION static void flood(void) {
    for (int i = 0; i < 100000; i++) {
        MPI_Request request;
        MPI_Irecv(data, 1, MPI_INT, i % 2 ? MPI_ANY_SOURCE : 1 - rank, 1 + i % 3, WORLD, &request);
        MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 1 + i % 3, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (i % 100 == 0) MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv) {
    int provided, wanted = strcmp(argv[1], "helped") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    /* A log that appears once all have started, and never grows. */
    MPI_Barrier(WORLD);
    if (rank == 0) fclose(fopen("log", "w"));
    if (argc > 2) flood();
    CASE(cycle);
    CASE(sends);
    CASE(requests);
    CASE(absent);
    CASE(mismatch);
    CASE(unwritten);
    CASE(fence);
    CASE(unposted);
    CASE(exposed);
    CASE(locks);
    CASE(communicators);
    CASE(rounds);
    CASE(astray);
    CASE(paused);
    CASE(slow);
    CASE(helped);
    MPI_Finalize();
}
