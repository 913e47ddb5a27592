/* Each rank reads a table through an unbuffered stream. The remedy leaves the stream its buffer. */
#include "../open/exam.h"

enum { ROWS = 20000 };
static double table[ROWS][4];

FUNCTION void read_table(FILE *file) {
    rewind(file);
    for (int row = 0; row < ROWS; row++)
        if (fread(table[row], sizeof *table, 1, file) != 1) abort();
}

FUNCTION void advance(void) { WORK(10); }

int main(int argc, char **argv) {
    start(argc, argv);
    FILE *file = fopen(rank == 0 ? "table0" : "table1", "w+");
    if (!fixed) setvbuf(file, NULL, _IONBF, 0);
    fwrite(table, sizeof table, 1, file);
    for (int step = 0; step < 30; step++) {
        read_table(file);
        advance();
        sum_residual();
    }
    fclose(file);
    return MPI_Finalize();
}
