/* A two-level solver. Fault: the last rank solves the coarse problem alone. */
#include "common.h"

enum { CYCLES = 56, FINE = 16384, SWEEPS = 50, COARSE = 3400, COARSE_RANK = 1 };

/* Applies the coarse grid's Green function to rows first..last of the correction. */
KERNEL void coarse_solve(const double *residual, double *correction, int first, int last) {
    for (int row = first; row < last; row++) {
        double sum = 0;
        for (int column = 0; column < COARSE; column++)
            sum += residual[column] / (1 + abs(row - column));
        correction[row] = sum;
    }
}

KERNEL void correct(Job job, double *fine) {
    static double residual[COARSE];
    static double correction[COARSE];
    int half = COARSE / 2;
    MPI_Allgather(fine, half, MPI_DOUBLE, residual, half, MPI_DOUBLE, MPI_COMM_WORLD);
    if (job.fixed) {
        coarse_solve(residual, correction, job.rank * half, (job.rank + 1) * half);
        MPI_Allgather(MPI_IN_PLACE, half, MPI_DOUBLE, correction, half, MPI_DOUBLE, MPI_COMM_WORLD);
    } else {
        if (job.rank == COARSE_RANK)
            coarse_solve(residual, correction, 0, COARSE);
        MPI_Bcast(correction, COARSE, MPI_DOUBLE, COARSE_RANK, MPI_COMM_WORLD);
    }
    for (int i = 0; i < half; i++)
        fine[i] -= 1e-5 * correction[job.rank * half + i];
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double *fine = new_field(FINE, job.rank);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        diffuse(fine, FINE, SWEEPS);
        correct(job, fine);
        diffuse(fine, FINE, SWEEPS);
    }
    finish_job(job, fine[100]);
}
