/* A task farm whose master idles, with many tasks of different lengths. */
#include "farm.h"

FUNCTION void render_tile(int task) { WORK(6 + 12 * noise(task)); }

int main(int argc, char **argv) {
    start(argc, argv);
    if (rank == 0) hand_out(200);
    for (int task; rank > 0 && (task = request_task()) != NO_TASK;) render_tile(task);
    return MPI_Finalize();
}
