/* Makes and frees a window at every step. */
#include "../open/exam.h"

FUNCTION void relax(void) { WORK(0.1); }

FUNCTION void open_window(MPI_Win *window) {
    void *base;
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, window);
}

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_Win window;
    open_window(&window);
    for (int step = 0; step < 1500; step++) {
        if (!fixed) {
            MPI_Win_free(&window);
            open_window(&window);
        }
        relax();
    }
    MPI_Win_free(&window);
    MPI_Finalize();
}
