/* Molecular dynamics of a droplet. Fault: most of the close pairs lie in rank 1's slab. */
#include "common.h"

enum { STEPS = 90, ATOMS = 4096, PAIRS = 3200000, GRID = 8192, SWEEPS = 80 };

KERNEL double pair_forces(const double *position, double *force, int pairs) {
    double energy = 0;
    for (int pair = 0; pair < pairs; pair++) {
        int i = pair % ATOMS;
        int j = (i + 1 + pair / ATOMS) % ATOMS;
        double distance = position[i] - position[j];
        double inverse2 = 1 / (distance * distance + 1);
        double inverse6 = inverse2 * inverse2 * inverse2;
        force[i] += 24 * inverse2 * inverse6 * (2 * inverse6 - 1) * distance;
        energy += 4 * inverse6 * (inverse6 - 1);
    }
    return energy;
}

KERNEL void move_atoms(double *position, double *force) {
    for (int i = 0; i < ATOMS; i++) {
        position[i] += 1e-7 * force[i];
        force[i] = 0;
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const double slab_share[] = {0.12, 0.88};
    int pairs = PAIRS * (job.fixed ? 0.5 : slab_share[job.rank]);
    double *position = new_field(ATOMS, 1);
    double *force = new_field(ATOMS, 2);
    double *potential = new_field(GRID, 3);
    double energy = 0;
    for (int step = 0; step < STEPS; step++) {
        diffuse(potential, GRID, SWEEPS);
        energy = global_sum(pair_forces(position, force, pairs));
        move_atoms(position, force);
    }
    finish_job(job, energy + potential[1]);
}
