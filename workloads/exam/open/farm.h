/* A task farm. Rank 0 hands out the tasks, and sleeps between its polls so that it needs no core. */
#include "exam.h"

enum { NO_TASK = -1 };

static inline int await_request(void) {
    MPI_Status status;
    for (int found = 0;; usleep(100)) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
        if (found) break;
    }
    receive_from(status.MPI_SOURCE);
    return status.MPI_SOURCE;
}

static inline void hand_out(int tasks) {
    for (int task = 0; task < tasks + ranks - 1; task++)
        send_to(await_request(), task < tasks ? task : NO_TASK);
}

static inline int request_task(void) {
    send_to(0, 0);
    return receive_from(0);
}
