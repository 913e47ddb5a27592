/* Rank 0 flushes each line of its log, and the other rank waits. The remedy does not flush. */
#include "../open/exam.h"
#include <fstream>

FUNCTION void log_events(std::ofstream &log) {
    for (int event = 0; event < 8000; event++) {
        log << "collision\n";
        if (!fixed) log.flush();
    }
}

FUNCTION void advance() { WORK(12); }

int main(int argc, char **argv) {
    start(argc, argv);
    std::ofstream log;
    if (rank == 0) log.open("events.log");
    for (int step = 0; step < 30; step++) {
        advance();
        if (rank == 0) log_events(log);
        sum_residual();
    }
    return MPI_Finalize();
}
