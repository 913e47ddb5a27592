/* Spectral elements. Fault: rank 1 has most of the absorbing layer. All three callers of the
 * matrix product spend their time in it, and the other two are balanced. */
#include "common.h"

enum { STEPS = 100, ORDER = 16, ELEMENTS = 500, ABSORBING_ELEMENTS = 4200 };

KERNEL void multiply(const double *left, const double *right, double *product) {
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j < ORDER; j++) {
            double sum = 0;
            for (int k = 0; k < ORDER; k++)
                sum += left[i * ORDER + k] * right[k * ORDER + j];
            product[i * ORDER + j] = sum;
        }
}

KERNEL double apply_stiffness(const double *derivative, const double *wave) {
    double gradient[ORDER * ORDER];
    double energy = 0;
    for (int element = 0; element < ELEMENTS; element++) {
        multiply(derivative, wave + element, gradient);
        energy += gradient[0] * gradient[0];
    }
    return energy;
}

KERNEL double absorb_boundary(const double *damping, const double *wave, int elements) {
    double damped[ORDER * ORDER];
    double loss = 0;
    for (int element = 0; element < elements; element++) {
        multiply(damping, wave + element, damped);
        loss += damped[ORDER];
    }
    return loss;
}

KERNEL void filter_modes(const double *filter, double *wave) {
    double filtered[ORDER * ORDER];
    for (int element = 0; element < ELEMENTS; element++) {
        multiply(wave + element, filter, filtered);
        wave[element] -= 1e-6 * filtered[0];
    }
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const double layer_share[] = {0.1, 0.9};
    int absorbing = ABSORBING_ELEMENTS * (job.fixed ? 0.5 : layer_share[job.rank]);
    int other = 1 - job.rank;
    double *wave = new_field(ABSORBING_ELEMENTS + ORDER * ORDER, 1);
    double *derivative = new_field(ORDER * ORDER, 2);
    double *damping = new_field(ORDER * ORDER, 3);
    double *filter = new_field(ORDER * ORDER, 4);
    double energy = 0;
    for (int step = 0; step < STEPS; step++) {
        energy += apply_stiffness(derivative, wave);
        energy -= absorb_boundary(damping, wave, absorbing);
        filter_modes(filter, wave);
        MPI_Sendrecv_replace(wave, ORDER, MPI_DOUBLE, other, 0, other, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
    }
    finish_job(job, energy);
}
