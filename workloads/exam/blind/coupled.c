/* Two coupled programs: the atmosphere with -DATMOSPHERE, and otherwise the sea ice.
 * Fault: the atmosphere is the slower. The fixed variant speeds it up with fewer substeps. */
#include "common.h"

enum { COUPLINGS = 65, CELLS = 16384, SURFACE = 256 };

#ifdef ATMOSPHERE
enum { SUBSTEPS = 400, FEWER_SUBSTEPS = 225 };

KERNEL void integrate_winds(double *wind, int substeps) {
    for (int substep = 0; substep < substeps; substep++)
        for (int i = 1; i < CELLS - 1; i++)
            wind[i] = 0.3 * (wind[i - 1] + wind[i + 1]) + 0.4 * wind[i];
}
#else
enum { SUBCYCLES = 240 };

KERNEL void relax_ice_stress(double *stress) {
    for (int subcycle = 0; subcycle < SUBCYCLES; subcycle++)
        for (int i = 1; i < CELLS - 1; i++)
            stress[i] = 0.1 * (stress[i - 1] + stress[i + 1]) + 0.8 * stress[i];
}
#endif

KERNEL void couple(Job job, double *state) {
    int other = 1 - job.rank;
    double surface[SURFACE];
    MPI_Sendrecv(state, SURFACE, MPI_DOUBLE, other, 0, surface, SURFACE, MPI_DOUBLE, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SURFACE; i++)
        state[i] += 0.1 * (surface[i] - state[i]);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    double *state = new_field(CELLS, job.rank);
    for (int coupling = 0; coupling < COUPLINGS; coupling++) {
#ifdef ATMOSPHERE
        integrate_winds(state, job.fixed ? FEWER_SUBSTEPS : SUBSTEPS);
#else
        relax_ice_stress(state);
#endif
        couple(job, state);
    }
    finish_job(job, state[1]);
}
