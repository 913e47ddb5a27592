/* The ranks own alternate rows of an array, and write them one by one. The remedy writes them
 * collectively, through a view. */
#include "../open/exam.h"

enum { ROWS = 3000, COLUMNS = 16 };
static double rows[ROWS][COLUMNS];

FUNCTION void write_field(MPI_File file) {
    if (fixed) MPI_File_write_at_all(file, 0, rows, ROWS * COLUMNS, MPI_DOUBLE, MPI_STATUS_IGNORE);
    for (int row = 0; !fixed && row < ROWS; row++)
        MPI_File_write_at(file, (row * ranks + rank) * sizeof *rows, rows[row], COLUMNS, MPI_DOUBLE,
                          MPI_STATUS_IGNORE);
}

FUNCTION void advance(void) { WORK(10); }

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "field", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Datatype own_rows;
    MPI_Type_vector(ROWS, COLUMNS, ranks * COLUMNS, MPI_DOUBLE, &own_rows);
    MPI_Type_commit(&own_rows);
    if (fixed)
        MPI_File_set_view(file, rank * sizeof *rows, MPI_DOUBLE, own_rows, "native", MPI_INFO_NULL);
    for (int step = 0; step < 30; step++) {
        advance();
        write_field(file);
        sum_residual();
    }
    MPI_File_close(&file);
    return MPI_Finalize();
}
