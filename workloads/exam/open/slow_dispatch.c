/* With two workers, the master checks each result before it answers. */
#include "farm.h"

enum { TASKS = 160 };

FUNCTION void check_result(void) { usleep(4000); }
FUNCTION void run_task(int task) { WORK(8 + 4 * noise(task)); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int task = 0; rank == 0 && task < TASKS + 2; task++) {
        int worker = await_request();
        if (!fixed) check_result();
        send_to(worker, task < TASKS ? task : NO_TASK);
        if (fixed) check_result();
    }
    for (int task; rank > 0 && (task = request_task()) != NO_TASK;) run_task(task);
    return MPI_Finalize();
}
