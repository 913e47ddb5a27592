/* Healthy: heat in a plate, with the halo exchange overlapped by the interior's update. */
#include "common.h"

enum { STEPS = 720, ROWS = 1500, COLUMNS = 500 };

KERNEL void relax_rows(double *plate, int first, int last) {
    for (int row = first; row <= last; row++)
        for (int i = row * COLUMNS + 1; i < (row + 1) * COLUMNS - 1; i++)
            plate[i] =
                0.25 * (plate[i - COLUMNS] + plate[i + COLUMNS] + plate[i + 1] + plate[i - 1]);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    int other = 1 - job.rank;
    double *plate = new_field((ROWS + 2) * COLUMNS, job.rank);
    double *edge = plate + (job.rank == 0 ? ROWS : 1) * COLUMNS;
    double *ghost = plate + (job.rank == 0 ? ROWS + 1 : 0) * COLUMNS;
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(ghost, COLUMNS, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(edge, COLUMNS, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[1]);
        relax_rows(plate, 2, ROWS - 1);
        MPI_Waitall(2, requests, statuses);
        relax_rows(plate, 1, 1);
        relax_rows(plate, ROWS, ROWS);
    }
    finish_job(job, edge[1]);
}
