/* The longest task is handed out last. */
#include "farm.h"

enum { TASKS = 61 };

FUNCTION void render_tile(int task) { WORK(task == (fixed ? 0 : TASKS - 1) ? 700 : 16); }

int main(int argc, char **argv) {
    start(argc, argv);
    if (rank == 0) {
        /* So that the label can name a rank, the last task always goes to rank 2. */
        for (int task = 0, done = 0; done < 2;) {
            int worker = await_request();
            int has_task = task < TASKS - 1 || (task == TASKS - 1 && worker == 2);
            send_to(worker, has_task ? task++ : NO_TASK);
            done += !has_task;
        }
    } else {
        for (int task; (task = request_task()) != NO_TASK;) render_tile(task);
    }
    return MPI_Finalize();
}
