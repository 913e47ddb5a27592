/* Healthy: a farm of many short tasks of varied length. Its master idles by design. */
#include "farm.h"

enum { TASKS = 100, WORKERS = 2, MEAN_STEPS = 8000000 };

KERNEL double simulate_reactor(uint64_t task) {
    double rate = 1 + uniform(&task);
    int steps = MEAN_STEPS * (0.7 + 0.6 * uniform(&task));
    double product = 0.01;
    for (int step = 0; step < steps; step++)
        product += 1e-7 * rate * product * (1 - product);
    return product;
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, WORKERS + 1);
    double total = 0;
    if (job.rank == 0)
        total = run_master(TASKS, WORKERS);
    else
        for (int task = next_task(); task != NO_TASK; task = next_task())
            return_result(simulate_reactor(task));
    finish_job(job, total);
}
