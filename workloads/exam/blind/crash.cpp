// An explicit crash simulation. Fault: rank 1 has most contacts, each handled in five small stages.
#include "common.h"
#include <vector>

constexpr int STEPS = 165;
constexpr int NODES = 8192;
constexpr int SWEEPS = 50;
constexpr int CONTACTS = 6000;
constexpr int ITERATIONS = 130;

namespace mechanics {

struct Contact {
    double gap = 0.1;
    double normal = 1;
    double pressure = 1;
    double slip = 0.2;
    double wear = 0;
};

class ContactSolver {
  public:
    explicit ContactSolver(int count) : contacts(count) {}

    KERNEL double resolve(double load) {
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            measure_gaps(load);
            update_normals();
            apply_penalty();
            apply_friction();
            accumulate_wear();
        }
        return contacts.front().wear;
    }

  private:
    std::vector<Contact> contacts;

    KERNEL void measure_gaps(double load) {
        for (Contact &contact : contacts)
            contact.gap = load / (10 + contact.pressure);
    }

    KERNEL void update_normals() {
        for (Contact &contact : contacts)
            contact.normal = 1 / (1 + contact.slip * contact.slip);
    }

    KERNEL void apply_penalty() {
        for (Contact &contact : contacts)
            contact.pressure = contact.normal / (0.5 + contact.gap);
    }

    KERNEL void apply_friction() {
        for (Contact &contact : contacts)
            contact.slip = 0.3 * contact.pressure / (1 + contact.slip);
    }

    KERNEL void accumulate_wear() {
        for (Contact &contact : contacts)
            contact.wear += contact.slip / (1e4 + contact.wear);
    }
};

} // namespace mechanics

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, 2);
    const double contact_share[] = {0.08, 0.92};
    mechanics::ContactSolver solver(CONTACTS * (job.fixed ? 0.5 : contact_share[job.rank]));
    double *displacement = new_field(NODES, 1);
    double total_wear = 0;
    for (int step = 0; step < STEPS; step++) {
        double wear = solver.resolve(displacement[1]);
        MPI_Request request;
        diffuse(displacement, NODES, SWEEPS);
        MPI_Iallreduce(&wear, &total_wear, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        diffuse(displacement, NODES, 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    finish_job(job, total_wear);
}
