/* A farm of orbit integrations. Fault: the longest comes last, and one worker runs it alone. */
#include "farm.h"

enum { TASKS = 6, WORKERS = 2, STEPS_PER_YEAR = 7500000 };

/* Rank 2 comes free after 4 years and rank 1 after 8, so rank 2 gets the last task. */
static const int YEARS_AS_LISTED[TASKS] = {8, 1, 1, 1, 1, 12};
static const int YEARS_LONGEST_FIRST[TASKS] = {12, 8, 1, 1, 1, 1};

KERNEL double integrate_orbit(int years) {
    const double interval = 1e-6;
    double radius = 1.1;
    double speed = 0;
    for (long step = 0; step < (long)years * STEPS_PER_YEAR; step++) {
        speed += interval * (1 - radius) / (radius * radius * radius);
        radius += interval * speed;
    }
    return radius;
}

int main(int argc, char **argv) {
    Job job = start_job(argc, argv, WORKERS + 1);
    const int *years = job.fixed ? YEARS_LONGEST_FIRST : YEARS_AS_LISTED;
    double total = 0;
    if (job.rank == 0)
        total = run_master(TASKS, WORKERS);
    else
        for (int task = next_task(); task != NO_TASK; task = next_task())
            return_result(integrate_orbit(years[task]));
    finish_job(job, total);
}
