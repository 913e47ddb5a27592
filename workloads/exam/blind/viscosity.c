/* Viscosity from stress fluctuations. Fault: after MPI_Finalize, rank 0 correlates the series at
 * every lag, though only the first few are used. The fixed variant computes only those. */
#include "common.h"

enum { STEPS = 160, SAMPLES_PER_STEP = 220, SAMPLES = STEPS * SAMPLES_PER_STEP };
enum { CELLS = 16384, SWEEPS = 75, USED_LAGS = 100 };

KERNEL void autocorrelate(const double *series, double *correlation, int lags) {
    for (int lag = 0; lag < lags; lag++) {
        double sum = 0;
        for (int i = lag; i < SAMPLES; i++)
            sum += series[i] * series[i - lag];
        correlation[lag] = sum / (SAMPLES - lag);
    }
}

int main(int argc, char **argv) {
    static double series[SAMPLES];
    static double correlation[SAMPLES];
    Job job = start_job(argc, argv, 2);
    double *stress = new_field(CELLS, job.rank);
    for (int step = 0; step < STEPS; step++) {
        diffuse(stress, CELLS, SWEEPS);
        MPI_Allreduce(stress, series + step * SAMPLES_PER_STEP, SAMPLES_PER_STEP, MPI_DOUBLE,
                      MPI_SUM, MPI_COMM_WORLD);
    }
    finish_job(job, stress[1]);

    if (job.rank == 0) {
        double viscosity = 0;
        autocorrelate(series, correlation, job.fixed ? USED_LAGS : SAMPLES);
        for (int lag = 0; lag < USED_LAGS; lag++)
            viscosity += correlation[lag];
        printf("viscosity %.6g\n", viscosity);
    }
}
