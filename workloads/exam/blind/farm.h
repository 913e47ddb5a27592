/* A task farm. Rank 0 hands out task numbers in order, and naps while it has no request. */
#ifndef EXAM_FARM_H
#define EXAM_FARM_H

#include "common.h"
#include <unistd.h>

enum { TAG_RESULT, TAG_TASK };
enum { NO_TASK = -1, NAP_MICROSECONDS = 200 };

/* A blocking receive would spin, and take a core from the workers. */
KERNEL int await_result(double *result) {
    MPI_Status status;
    for (;;) {
        int arrived;
        MPI_Iprobe(MPI_ANY_SOURCE, TAG_RESULT, MPI_COMM_WORLD, &arrived, &status);
        if (arrived)
            break;
        usleep(NAP_MICROSECONDS);
    }
    MPI_Recv(result, 1, MPI_DOUBLE, status.MPI_SOURCE, TAG_RESULT, MPI_COMM_WORLD, &status);
    return status.MPI_SOURCE;
}

/* Returns the sum of the results. There must be at least one task for each worker. */
KERNEL double run_master(int tasks, int workers) {
    double total = 0;
    for (int task = 0; task < workers; task++)
        MPI_Send(&task, 1, MPI_INT, task + 1, TAG_TASK, MPI_COMM_WORLD);
    for (int done = 0; done < tasks; done++) {
        double result;
        int worker = await_result(&result);
        int task = workers + done < tasks ? workers + done : NO_TASK;
        MPI_Send(&task, 1, MPI_INT, worker, TAG_TASK, MPI_COMM_WORLD);
        total += result;
    }
    return total;
}

static inline int next_task(void) {
    int task;
    MPI_Recv(&task, 1, MPI_INT, 0, TAG_TASK, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return task;
}

static inline void return_result(double result) {
    MPI_Send(&result, 1, MPI_DOUBLE, 0, TAG_RESULT, MPI_COMM_WORLD);
}

#endif
