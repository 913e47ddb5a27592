// Each step starts two threads and joins them. One has most of the rays.
#include "threads.h"
#include <thread>

FUNCTION void trace_rays(int rays) { WORK(rays); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int step = 0; step < 30; step++) {
        std::thread first(trace_rays, fixed ? 18 : 30);
        std::thread second(trace_rays, fixed ? 18 : 6);
        first.join();
        second.join();
        sum_residual();
    }
    return MPI_Finalize();
}
