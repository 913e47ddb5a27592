/* Each rank logs through a buffered stream, and all write a few collective checkpoints. */
#include "../open/exam.h"

enum { CELLS = 1 << 17 };
static double field[CELLS];

FUNCTION void write_checkpoint(MPI_File file) {
    MPI_File_write_at_all(file, rank * sizeof field, field, CELLS, MPI_DOUBLE, MPI_STATUS_IGNORE);
}

FUNCTION void advance(void) { WORK(4); }

int main(int argc, char **argv) {
    start(argc, argv);
    FILE *log = fopen(rank == 0 ? "log0" : "log1", "w");
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "checkpoint", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int step = 1; step <= 200; step++) {
        advance();
        for (int line = 0; line < 50; line++) fputs("a line of the log\n", log);
        fflush(log);
        if (step % 50 == 0) write_checkpoint(file);
        sum_residual();
    }
    MPI_File_close(&file);
    fclose(log);
    return MPI_Finalize();
}
