// A particle-in-cell beam. Fault: the particles start evenly spread and drift into rank 1's half.
// The fixed variant moves the boundary with them.
#include "common.h"
#include <vector>

constexpr int STEPS = 200;
constexpr int PARTICLES = 40000;
constexpr int SUBCYCLES = 125;
constexpr int CELLS = 4096;
constexpr int SWEEPS = 40;
constexpr int DRIFT_PER_STEP = 95;
constexpr int STEPS_PER_BALANCE = 5;

class Species {
  public:
    explicit Species(int count) : momentum(count, 1.0) {}

    KERNEL void push(const double *field) {
        for (int subcycle = 0; subcycle < SUBCYCLES; subcycle++)
            for (size_t i = 0; i < momentum.size(); i++)
                momentum[i] += 1e-4 * field[i % CELLS] / (1 + momentum[i] * momentum[i]);
    }

    KERNEL void migrate(int rank, int source, int count) {
        size_t held = momentum.size();
        if (rank == source) {
            MPI_Ssend(&momentum[held - count], count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
            momentum.resize(held - count);
        } else {
            momentum.resize(held + count);
            MPI_Recv(&momentum[held], count, MPI_DOUBLE, source, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }

    double leading_momentum() const { return momentum.front(); }

  private:
    std::vector<double> momentum;
};

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    Species electrons(PARTICLES / 2);
    double *field = new_field(CELLS, 1);
    for (int step = 1; step <= STEPS; step++) {
        diffuse(field, CELLS, SWEEPS);
        electrons.push(field);
        electrons.migrate(job.rank, 0, DRIFT_PER_STEP);
        if (job.fixed && step % STEPS_PER_BALANCE == 0)
            electrons.migrate(job.rank, 1, STEPS_PER_BALANCE * DRIFT_PER_STEP);
    }
    finish_job(job, electrons.leading_momentum());
}
