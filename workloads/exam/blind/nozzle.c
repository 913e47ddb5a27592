/* Gas flow by finite volumes. Fault: rank 1 has four fifths of the cells, in every kernel. */
#include "common.h"

enum { STEPS = 170, STAGES = 40, TOTAL_CELLS = 30000 };

typedef struct {
    double *density;
    double *pressure;
    double *slope;
    double *flux;
    int cells;
} Gas;

KERNEL void equation_of_state(Gas *gas) {
    for (int i = 0; i < gas->cells; i++)
        gas->pressure[i] = gas->density[i] / (1 - 0.1 * gas->density[i]);
}

KERNEL void limit_slopes(Gas *gas) {
    for (int i = 1; i < gas->cells - 1; i++) {
        double left = gas->density[i] - gas->density[i - 1];
        double right = gas->density[i + 1] - gas->density[i];
        gas->slope[i] = left * right * (left + right) / (left * left + right * right + 1e-6);
    }
}

KERNEL void face_fluxes(Gas *gas) {
    for (int i = 0; i < gas->cells; i++)
        gas->flux[i] = gas->pressure[i] / (3 + 0.1 * gas->slope[i]);
}

KERNEL void update_cells(Gas *gas) {
    for (int i = 1; i < gas->cells - 1; i++)
        gas->density[i] -= 1e-3 * (gas->flux[i] - gas->flux[i - 1]) / (1 + 1e-5 * i);
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const double cell_share[] = {0.2, 0.8};
    int cells = TOTAL_CELLS * (job.fixed ? 0.5 : cell_share[job.rank]);
    Gas gas = {
        .density = new_field(cells, 1),
        .pressure = new_field(cells, 2),
        .slope = new_field(cells, 3),
        .flux = new_field(cells, 4),
        .cells = cells,
    };
    for (int step = 0; step < STEPS; step++) {
        for (int stage = 0; stage < STAGES; stage++) {
            equation_of_state(&gas);
            limit_slopes(&gas);
            face_fluxes(&gas);
            update_cells(&gas);
        }
        exchange_ghosts(job, gas.density, cells);
    }
    finish_job(job, gas.density[cells / 2]);
}
