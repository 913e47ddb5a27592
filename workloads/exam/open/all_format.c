/* At every tenth step, all ranks write their fields as text. The remedy writes them as they are. */
#include "exam.h"

enum { CELLS = 200000 };
static double field[CELLS];

FUNCTION void write_snapshot(void) {
    FILE *file = fopen(rank == 0 ? "snapshot0" : "snapshot1", "w");
    if (fixed) fwrite(field, sizeof *field, CELLS, file);
    for (int cell = 0; !fixed && cell < CELLS; cell++) fprintf(file, "%.15e\n", field[cell]);
    fclose(file);
}

FUNCTION void advance(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int cell = 0; cell < CELLS; cell++) field[cell] = noise(cell);
    for (int step = 1; step <= 100; step++) {
        advance();
        if (step % 10 == 0) write_snapshot();
        sum_residual();
    }
    return MPI_Finalize();
}
