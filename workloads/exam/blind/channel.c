/* Channel flow. Fault: each rank sends its edge only after it has computed, and the next one
 * cannot begin without it, so the ranks take turns. The edge is ready before the computation. */
#include "common.h"

enum { STEPS = 75, CELLS = 16384, EDGE = 16, PASSES = 160, SWEEPS = 45 };

KERNEL void transport_interior(double *field, const double *inflow) {
    for (int pass = 0; pass < PASSES; pass++) {
        field[0] = inflow[pass % EDGE];
        for (int i = 1; i < CELLS - EDGE; i++)
            field[i] += 0.2 * (field[i - 1] - field[i]);
    }
}

static void send_edge(Job job, const double *field) {
    MPI_Send(field + CELLS - EDGE, EDGE, MPI_DOUBLE, 1 - job.rank, 0, MPI_COMM_WORLD);
}

static void receive_edge(Job job, double *inflow) {
    MPI_Recv(inflow, EDGE, MPI_DOUBLE, 1 - job.rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double *field = new_field(CELLS, job.rank);
    double *inflow = new_field(EDGE, 2);
    for (int step = 0; step < STEPS; step++) {
        diffuse(field, CELLS, SWEEPS);
        if (job.rank == 1)
            receive_edge(job, inflow);
        if (job.fixed)
            send_edge(job, field);
        transport_interior(field, inflow);
        if (!job.fixed)
            send_edge(job, field);
        if (job.rank == 0)
            receive_edge(job, inflow);
    }
    finish_job(job, field[1]);
}
